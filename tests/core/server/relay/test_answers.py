"""What a client gets of an answer: from its own dialect all of it, and from another what it can."""

import json
import re

import pytest

import lmwire as lw
from lmwire import Forbid, Redact, Relay, Requirement, Upstream, Verdict
from tests.core.server.relay.answers import ask, events, frames_in, hop, text_stream, writes
from tests.core.server.relay.hops import WIRES, calling, objects
from tests.core.server.write_answer.sdks import read_with_sdk
from tests.support import REQUEST, deltas, of_type, run, text_of

each_wire = pytest.mark.parametrize("wire", WIRES)
each_pair = pytest.mark.parametrize(("wire", "upstream"), [(a, b) for a in WIRES for b in WIRES])
KEY = r"sk-\w{12}"
GUARDS = pytest.mark.parametrize("guards", [[], [Forbid(KEY)]], ids=["plain", "guarded"])
ENDINGS = ("finish_reason", "finishReason", "message_delta", "response.completed", "[DONE]")


def text_in(wire, reply):
    return text_of(run(wire, reply)[1])


def looks_whole(reply):
    return any(ending.encode() in reply for ending in ENDINGS)


def across(wire, upstream, frames, **options):
    relay, written = writes(ask(wire, True), upstream, events(upstream, frames), **options)
    return relay, b"".join(written)


def lost(relay):
    return " ".join(loss.what for loss in relay.losses)


# Streaming, and endings


@each_wire
@GUARDS
def test_text_leaves_as_it_arrives(wire, guards):
    reads = events(wire, text_stream(wire, "One, ", "two, ", "three s", "o far."))
    _, written = writes(ask(wire, True), wire, reads, requirements=guards)
    third = next(at for at, read in enumerate(reads) if b"three" in read)
    assert text_in(wire, b"".join(written[:third])) == "One, two, "
    assert text_in(wire, b"".join(written[: third + 1])).startswith("One, two, three ")
    assert text_in(wire, b"".join(written)) == "One, two, three so far."


@each_wire
@pytest.mark.parametrize("reads", [list, lambda each: [b"".join(each)]], ids=["apart", "together"])
def test_frames_that_differ_only_in_their_text_keep_their_bytes(wire, reads):
    texts = ["a", "b", "c", "text_delta", "text_delta", "model", "model", ",", "é\n", "d", "d", "e"]
    frames = text_stream(wire, *texts)
    frames[len(frames) // 2]["novel"] = 1
    sent = events(wire, frames)
    assert b"".join(writes(ask(wire, True), wire, reads(sent))[1]) == b"".join(sent)


@each_wire
@GUARDS
def test_a_cut_stream_never_looks_whole(wire, guards):
    reads = events(wire, text_stream(wire, "One, ", "two."))
    last = next(at for at, read in enumerate(reads) if looks_whole(read))
    for cut in range(1, last + 1):
        relay, written = writes(ask(wire, True), wire, reads[:cut], requirements=guards)
        assert relay.reply_error and not looks_whole(b"".join(written))
        assert b'"error"' in written[-1]


@each_wire
def test_an_ending_waits_for_the_final_checks(wire):

    relay, reply = hop(wire, text_stream(wire, "One, ", "two."), requirements=[Refuse()])
    assert relay.reply_error.code == "rejected" and not looks_whole(reply)
    assert text_in(wire, reply) == "One, two."


class Refuse(Requirement):
    def check_final(self, response):
        return False


@GUARDS
def test_text_beside_a_failed_ending_still_arrives(guards):
    frames = text_stream("gemini", "One, ", "two.")[:2]
    frames[1]["candidates"][0]["finishReason"] = "MALFORMED_FUNCTION_CALL"
    relay, reply = hop("gemini", frames, requirements=guards)
    assert relay.reply_error and text_in("gemini", reply) == "One, two."
    assert b"finishReason" not in reply


@pytest.mark.parametrize(
    ("wire", "fields", "word"),
    [
        ("openai_chat", {"stop": "END"}, b'"stop"'),
        ("anthropic", {"stop_sequences": ["END"]}, b'"stop_sequence":"END"'),
        ("gemini", {"generationConfig": {"stopSequences": ["END"]}}, b'"STOP"'),
    ],
)
def test_a_stop_sequence_that_the_server_passed_over_still_applies(wire, fields, word):
    frames = text_stream(wire, "One, E", "ND two", "three", ending="max_tokens", cost=0.5)
    _, reply = hop(wire, frames, client=ask(wire, True, **fields))
    assert text_in(wire, reply) == "One, " and b"two" not in reply
    assert word in reply and b"max_tokens" not in reply and b'"cost":0.5' in reply


@each_wire
def test_think_tags_still_apply_and_the_usage_stays(wire):
    frames = text_stream(wire, "<think>Hm.</th", "ink>Yes.", cost=0.5)
    relay, reply = hop(wire, frames, think_tags=True)
    response = run(wire, reply)[0].response
    assert (response.thinking, response.text) == ("Hm.", "Yes.")
    assert b'"cost":0.5' in reply and b"think>" not in reply and relay.losses


@each_wire
def test_a_stream_that_answers_a_plain_call_keeps_its_usage(wire):
    reads = events(wire, text_stream(wire, "Yes.", cost=0.5))
    _, written = writes(ask(wire, False), wire, reads)
    assert text_in(wire, written[-1]) == "Yes." and b'"cost":0.5' in written[-1]


def test_a_keep_alive_leaves_the_sequence_numbers_in_order():
    wire = "openai_responses"
    relay = lw.Relay(ask(wire, True), Upstream(wire))
    relay.start()
    reply = b""
    for read in events(wire, text_stream(wire, "a", "b")):
        reply += b"".join(map(relay.write, relay.receive(read)))
        reply += relay.keep_alive() if reply else b""
    reply += b"".join(map(relay.write, relay.receive_eof()))
    numbers = [frame["sequence_number"] for frame in frames_in(reply)]
    assert numbers == list(range(len(numbers))) and len(numbers) > 8


# Guards


@each_wire
def test_a_rejection_lets_out_the_text_before_the_match_and_no_more(wire):
    frames = text_stream(wire, "key sk-abc", "defghijkl", " ok")
    relay, reply = hop(wire, frames, requirements=[Forbid(KEY)])
    assert relay.reply_error.code == "rejected" and not looks_whole(reply)
    assert text_in(wire, reply) == "key " and b"sk-" not in reply


@each_wire
@pytest.mark.parametrize("guard", [Forbid, Redact])
def test_a_match_that_is_split_over_unknown_deltas_leaves_in_no_part(wire, guard):
    frames = text_stream(wire, "One, ", "two.")
    at = next(at for at, frame in enumerate(frames) if "two." in json.dumps(frame))
    for piece in reversed(["key sk-QZ", "QZQZQ", "ZQZQZ ok"]):
        novel = {"type": "novel_delta", "novel": piece}
        shapes = {
            "openai_chat": {"id": "c", "choices": [{"index": 0, "delta": {"novel": piece}}]},
            "gemini": {"candidates": [{"content": {"parts": [{"novel": piece}]}}]},
            "anthropic": {"type": "content_block_delta", "index": 0, "delta": novel},
        }
        frames.insert(at, shapes.get(wire, novel))
    relay, reply = hop(wire, frames, requirements=[guard(KEY)])
    said = "".join(each.get("novel", "") for each in objects(frames_in(reply)))
    assert said.startswith("key [") and said.endswith("] ok") and b"QZ" not in reply
    assert "novel" in lost(relay) and text_in(wire, reply) == "One, two."


class Shorten(Requirement):
    on = ("text", "tool_calls")

    def check(self, chunk):
        return Verdict(True, replacement=chunk.replace("Brest", "B."))


@pytest.mark.parametrize("guard", [Shorten(), Redact("Brest", "B.")], ids=["check", "pattern"])
def test_quotations_tokens_and_offsets_follow_a_rewritten_text(guard):
    note = {"url": "https://a.example", "start_index": 10, "end_index": 14, "content": "To Bre"}
    tokens = [
        {"token": token, "logprob": -1, "bytes": [*token.encode()]} for token in ("Bre", "st")
    ]
    message = {
        "content": "To Brest, then home.",
        "annotations": [{"type": "url_citation", "url_citation": note}],
        "novel": ["To Brest, then home.", "About Brest"],
    }
    choice = {"message": message, "logprobs": {"content": tokens}, "finish_reason": "stop"}
    relay, reply = hop("openai_chat", [{"choices": [choice]}], False, requirements=[guard])
    assert b"Bre" not in reply and b"66," not in reply and "Bre" not in repr(relay.response)
    message = json.loads(reply)["choices"][0]["message"]
    note = message["annotations"][0]["url_citation"]
    assert message["content"][note["start_index"] : note["end_index"]] == "then"


def test_a_citation_that_ends_inside_a_match_does_not_quote_it():
    note = {"url_citation": {"url": "https://a.example", "start_index": 0, "end_index": 12}}
    delta = {"content": "key sk-abcdefghijkl ok", "annotations": [note]}
    frames = [{"choices": [{"delta": delta, "finish_reason": "stop"}]}]
    machine, outputs = run("openai_chat", events("openai_chat", frames), requirements=[Redact(KEY)])
    assert machine.response.citations and "sk-" not in repr(outputs)


@each_wire
@pytest.mark.parametrize("guard", [Shorten(), Redact("Brest", "B.")], ids=["check", "pattern"])
def test_a_rewritten_call_is_the_one_that_arrives(wire, guard):
    _, reply = hop(wire, [calling(wire)[1]], False, requirements=[guard])
    assert run(wire, reply)[0].response.tool_calls[0].input == {"port": "B."}
    assert b"Brest" not in reply


def test_of_two_calls_with_equal_arguments_only_one_may_be_rewritten():
    class Second(Requirement):
        on = "tool_calls"
        seen = 0

        def check(self, chunk):
            self.seen += 1
            return Verdict(True, replacement=chunk.replace("1", str(self.seen)))

    calls = [{"type": "tool_use", "id": id, "name": "f", "input": {"n": 1}} for id in "ab"]
    body = {"type": "message", "content": calls, "stop_reason": "tool_use"}
    _, reply = hop("anthropic", [body], False, requirements=[Second()])
    assert [call["input"] for call in json.loads(reply)["content"]] == [{"n": 1}, {"n": 2}]


def free_text_call():
    item = {"type": "custom_tool_call", "id": "ctc_1", "call_id": "c1", "name": "sh", "input": ""}
    done = item | {"input": "go to Brest", "status": "completed"}
    stem = "response.custom_tool_call_input"
    return [
        {"type": "response.created", "response": {"id": "r"}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        {"type": f"{stem}.delta", "output_index": 0, "delta": "go to Br"},
        {"type": f"{stem}.delta", "output_index": 0, "delta": "est"},
        {"type": f"{stem}.done", "output_index": 0, "input": "go to Brest"},
        {"type": "response.output_item.done", "output_index": 0, "item": done},
        {"type": "response.completed", "response": {"status": "completed", "output": [done]}},
    ]


def test_a_free_text_call_does_not_stream_past_its_check():
    class Never(Requirement):
        def check_call(self, call):
            return False

    assert b"go to" not in hop("openai_responses", free_text_call(), requirements=[Never()])[1]
    frames = frames_in(hop("openai_responses", free_text_call(), requirements=[Shorten()])[1])
    assert "".join(frame.get("delta", "") for frame in frames) == "go to B."
    assert {each["input"] for each in objects(frames) if each.get("input")} == {"go to B."}


def test_arguments_that_vertex_streams_are_rewritten_too():
    pieces = [{"jsonPath": "$.port", "stringValue": "Br", "willContinue": True}]
    pieces.append({"jsonPath": "$.port", "stringValue": "est"})
    calls = [{"name": "f", "willContinue": True}]
    calls += [{"partialArgs": [piece], "willContinue": True} for piece in pieces] + [{}]
    frames = [{"candidates": [{"content": {"parts": [{"functionCall": c}]}}]} for c in calls]
    frames[-1]["candidates"][0]["finishReason"] = "STOP"
    _, reply = hop("gemini", frames, requirements=[Shorten()])
    assert run("gemini", reply)[0].response.tool_calls[0].input == {"port": "B."}
    assert b"Br" not in reply


@each_wire
def test_a_mask_gives_back_its_values_in_the_frames(wire):
    guards = [lw.Mask("low tide", label="WHAT", key=b"k" * 32), Forbid(KEY)]
    relay = lw.Relay(ask(wire, True), Upstream(wire), requirements=guards)
    (sent,) = of_type(relay.start(), lw.SendRequest)
    name = re.search(r"WHAT_\w+", sent.prepared.body.decode())[0]
    frames = text_stream(wire, "At ", name[:3], name[3:9], name[9:], " now.", asked=f"on {name}")
    relay, reply = hop(wire, frames, requirements=guards)
    assert run(wire, reply)[0].response.text == "At low tide now."
    assert name.encode() not in reply and not relay.losses
    call = json.loads(json.dumps(calling(wire)[1]).replace("Brest", name))
    _, reply = hop(wire, [call], False, requirements=guards)
    assert run(wire, reply)[0].response.tool_calls[0].input == {"port": "low tide"}
    assert (b"U0lHTkVE" in reply) == (wire != "openai_chat")


def test_rewritten_thinking_loses_its_signature():
    _, reply = hop("anthropic", [calling("anthropic")[1]], False, requirements=[Redact("Ask")])
    assert json.loads(reply)["content"][0]["signature"] == ""


@each_wire
def test_a_pattern_that_matches_the_wires_own_words_leaves_the_frames_readable(wire):
    guards = [Redact(r"text|content|delta|stop|type|message|response|\d+", "x")]
    _, reply = hop(wire, text_stream(wire, "A text, ", "so stop."), requirements=guards)
    response = run(wire, reply)[0].response
    assert (response.text, response.finish_reason) == ("A x, so x.", "stop")
    assert response.usage.output_tokens == 2


def test_a_choice_that_no_guard_judged_is_withheld():
    frames = text_stream("openai_chat", "One.")
    frames.insert(1, {"id": "c", "choices": [{"index": 1, "delta": {"content": "Brest"}}]})
    assert b"Brest" in hop("openai_chat", frames)[1]
    relay, reply = hop("openai_chat", frames, requirements=[Shorten()])
    assert b"Brest" not in reply and "choices" in lost(relay)


# What a client acts on, on every pair of wires


@each_pair
def test_a_cost_arrives_or_is_listed(wire, upstream):
    relay, reply = across(wire, upstream, text_stream(upstream, "Yes.", cost=0.5))
    assert (b'"cost":0.5' in reply) == (wire == upstream)
    assert ("cost" in lost(relay)) == (wire != upstream)


def cut_call(wire):
    arguments = '{"text": "Once upon'
    if wire == "openai_chat":
        call = {"index": 0, "id": "c1", "function": {"name": "f", "arguments": arguments}}
        return [{"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "length"}]}]
    if wire == "anthropic":
        frames = text_stream(wire, "", ending="max_tokens")
        frames[1]["content_block"] = {"type": "tool_use", "id": "c1", "name": "f", "input": {}}
        frames[2]["delta"] = {"type": "input_json_delta", "partial_json": arguments}
        return frames
    item = {"type": "function_call", "call_id": "c1", "name": "f", "arguments": arguments}
    why = {"reason": "max_output_tokens"}
    response = {"status": "incomplete", "incomplete_details": why, "output": [item]}
    return [
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.incomplete", "response": response},
    ]


@each_wire
@pytest.mark.parametrize("upstream", ["openai_chat", "anthropic", "openai_responses"])
def test_a_call_that_the_limit_cut_is_not_an_error_to_retry(wire, upstream):
    _, reply = across(wire, upstream, cut_call(upstream))
    if wire == upstream:
        assert frames_in(reply) == cut_call(upstream)
    else:
        failure = run(wire, reply)[0].error
        assert failure.code == "invalid_request" and "token limit" in failure.message


@pytest.mark.parametrize("upstream", WIRES)
@pytest.mark.parametrize("streamed", [True, False])
def test_a_client_that_offers_functions_gets_a_function_call(upstream, streamed):
    client = ask("openai_chat", streamed, tools=None, functions=[{"name": "tide"}])
    _, written = writes(client, upstream, [json.dumps(calling(upstream)[1]).encode()])
    reply = b"".join(written)
    if upstream != "openai_chat":  # which answers in the form that it was asked in
        assert b'"finish_reason":"function_call"' in reply and b"tool_calls" not in reply
    assert run("openai_chat", reply)[0].response.tool_calls[0].input == {"port": "Brest"}


@pytest.mark.parametrize("upstream", WIRES)
def test_a_gemini_stream_fails_in_bare_json(upstream):
    frames = text_stream(upstream, "One, ", "two.")
    cut = next(at for at, frame in enumerate(frames) if "two." in json.dumps(frame))
    _, written = writes(ask("gemini", True), upstream, events(upstream, frames)[:cut])
    assert json.loads(written[-1])["error"]["code"] == 502
    with pytest.raises(Exception, match="ended early"):
        read_with_sdk("gemini", b"".join(written))


@each_wire
def test_an_error_body_arrives_whole_but_for_keys_and_matches(wire):
    def reply_to(error, **options):
        upstream = Upstream(wire, secrets=["hunter2"])
        relay, written = writes(
            ask(wire, True), upstream, [json.dumps(error).encode()], 429, **options
        )
        assert relay.reply_status == 429
        return json.loads(b"".join(written))

    def error(detail):
        return {"error": {"message": "Slow down.", "param": "n", "details": [{"why": detail}]}}

    assert reply_to(error("quota")) == error("quota")
    assert reply_to(error("key hunter2")) == error("key [key]")
    assert reply_to(error("sk-abcdefghijkl"), requirements=[Forbid(KEY)]) == error("[withheld]")
    assert "unjudged" not in str(reply_to(error("unjudged"), requirements=[Shorten()]))


@each_wire
@pytest.mark.parametrize(
    ("status", "message", "expected"),
    [
        (500, "the request exceeds the available context size", 400),
        (413, "prompt is too long", 400),
        (529, "Busy.", 503),
        (503, "Busy.", 503),
        (429, "Slow down.", 429),
    ],
)
def test_a_translated_error_has_the_status_that_the_client_acts_on(wire, status, message, expected):
    relay, written = writes(
        ask(wire, True), "ollama", [b'{"error": "%b"}' % message.encode()], status
    )
    assert relay.reply_status == (529 if (wire, status) == ("anthropic", 529) else expected)
    assert (b"overloaded_error" in written[-1]) == (wire == "anthropic" and message == "Busy.")


@pytest.mark.parametrize("upstream", ["gemini", "openai_chat"])
def test_an_anthropic_client_gets_the_input_count_as_early_as_the_upstream_gave_it(upstream):
    frames = text_stream(upstream, "Yes.")
    frames[0] |= {key: value for key, value in frames[-1].items() if key.startswith("usage")}
    start = frames_in(across("anthropic", upstream, frames)[1])[0]
    assert start["message"]["usage"]["input_tokens"] == 3


def test_a_refusal_does_not_reach_an_anthropic_client_as_an_answer():
    frames = [{"choices": [{"delta": {"refusal": "No."}, "finish_reason": "stop"}]}]
    assert b'"stop_reason":"refusal"' in across("anthropic", "openai_chat", frames)[1]


@each_wire
def test_a_key_that_an_answer_echoes_is_masked(wire):
    key = "k" * 20
    reads = events(wire, text_stream(wire, "Yes.", debug=key))
    relay, written = writes(ask(wire, True), Upstream(wire, secrets=[key]), reads)
    assert key.encode() not in b"".join(written) and key not in repr(relay.response.extras)


# For a library's caller


@each_wire
@GUARDS
def test_the_response_has_the_extras_and_they_survive_as_json(wire, guards):
    reads = events(wire, text_stream(wire, "One, ", "two.", cost=0.5))
    machine, outputs = run(wire, reads, verbatim=True, requirements=guards)
    response = machine.response
    assert response.extras.dialect == wire and "two." not in repr(response.extras)
    assert response.extras.fields["usageMetadata" if wire == "gemini" else "usage"]["cost"] == 0.5
    assert lw.from_dict(lw.to_dict(response, provider_data=True)) == response
    for event in outputs:
        if isinstance(event, lw.StreamEvent):
            assert lw.from_dict(json.loads(json.dumps(lw.to_dict(event)))) == event
    assert not deltas(outputs, "continuation") or wire == "openai_responses"
    plain, outputs = run(wire, reads, requirements=guards)
    assert plain.response.extras is None and not deltas(outputs, "frame")


WEB = {"type": "web_search_result_location", "url": "u", "cited_text": "q", "encrypted_index": "RQ"}
PAGE = {"type": "page_location", "cited_text": "q", "document_index": 0, "start_page_number": 4}


@pytest.mark.parametrize("has_document", [True, False])
def test_the_next_turn_has_the_citations_whose_sources_it_has(has_document):
    block = {"type": "text", "text": "Yes.", "citations": [WEB, PAGE | {"file_id": None}]}
    body = {"type": "message", "content": [block], "stop_reason": "end_turn"}
    answer = run("anthropic", json.dumps(body).encode())[0].response.message
    asked = lw.Message.user(["Is it?", *[lw.DocumentPart(data="AAAA")] * has_document])
    messages = [asked, lw.from_dict(lw.to_dict(answer)), *REQUEST.messages]
    sent = json.loads(lw.prepare("anthropic", lw.Request("claude-sonnet-4-5", messages)).body)
    assert sent["messages"][1]["content"][0]["citations"] == [WEB, PAGE][: 1 + has_document]


def beside_the_text(wire, pieces):
    """A stream in which each frame of text has the next piece in an unknown field."""
    frames = text_stream(wire, *(f"<{at}>" for at in range(len(pieces))))
    text = json.dumps(frames)
    for at, piece in enumerate(pieces):
        text = text.replace(f': "<{at}>"', f': "<{at}>", "novel": "{piece}"', 1)
    return json.loads(text)


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("guard", [Forbid, Redact])
def test_a_match_that_is_split_beside_the_text_leaves_in_no_part(wire, guard):
    frames = beside_the_text(wire, ["key sk-QZ", "QZQZ", "QZQZ ok", " fine"])
    reads = events(wire, frames)
    relay, written = writes(ask(wire, True), wire, reads, requirements=[guard(r"sk-[A-Z]{10,}")])
    reply = b"".join(written)
    assert b"QZ" not in reply and b"fine" in reply and relay.losses
    assert run(wire, reply)[0].response.text == "<0><1><2><3>"
    last_text = next(at for at, data in enumerate(reads) if b"<3>" in data)
    assert b"<3>" in written[last_text]  # the text does not wait


@pytest.mark.parametrize("wire", WIRES)
def test_fragments_beside_the_text_all_arrive_in_order(wire):
    frames = beside_the_text(wire, ["n1", "n2", "n2", "n3"])
    relay, reply = hop(wire, frames, requirements=[Forbid("never")])
    assert re.findall(rb'"(n\d)"', reply) == [b"n1", b"n2", b"n2", b"n3"] and not relay.losses


@pytest.mark.parametrize(
    ("wire", "upstream", "time"),
    [
        ("openai_responses", "openai_chat", "created_at"),
        ("openai_chat", "openai_responses", "created"),
    ],
)
def test_the_tier_and_the_time_cross_between_the_openai_wires(wire, upstream, time):
    frames = text_stream(upstream, "Hi")
    last = frames[-1].get("response", frames[-1])
    last |= {"service_tier": "flex", "created" if time == "created_at" else "created_at": 1700}
    relay, written = writes(ask(wire, False), upstream, events(upstream, frames), created=5)
    body = json.loads(b"".join(written))
    assert (body["service_tier"], body[time]) == ("flex", 1700)
    assert "service_tier" not in [loss.what for loss in relay.losses]


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("guards", [[], [Redact("b")]])
@pytest.mark.parametrize("kept", [None, -2])
def test_write_all_gives_what_write_gives(wire, guards, kept):
    reads = events(wire, text_stream(wire, *"aabaacaa"))[:kept]
    _, expected = writes(ask(wire, True), wire, reads, requirements=guards)
    relay = Relay(ask(wire, True), Upstream(wire), retries=0, seed="s", requirements=guards)
    relay.write_all(relay.start() + relay.receive_head(200, {}))
    written = [relay.write_all(relay.receive(data)) for data in reads]
    assert [*written, relay.write_all(relay.receive_eof())] == expected
    assert relay.reply_ended
