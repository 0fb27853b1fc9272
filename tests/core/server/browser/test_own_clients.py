"""The protocols' own clients judge the replies, and write the next requests."""

import json
import os
import re
from itertools import count

from msgspec.structs import replace

from lmwire import (
    CitationPart,
    DataPart,
    Message,
    ReplyWriter,
    Request,
    ToolCallPart,
    UnsupportedFeatureError,
    prepare,
    read_request,
)
from tests.core.server.browser.pages import each_page, events_of, play, signed, written
from tests.support import HARD_CASES, RECORDINGS, body_of, exchanges, run_case

HI = Message.user("hi")
FORGEABLE = "a browser could have forged it"


def real_answers():
    """The exchanges take half a minute, so they are played only on request."""
    more = exchanges() if os.environ.get("LMWIRE_TEST_EXCHANGES") else []
    for case in HARD_CASES + RECORDINGS + more:
        machine, outputs = run_case(case)
        yield case, machine, outputs


def next_body(case, messages):
    """The upstream's next request, with the calls numbered: some upstreams leave ids to us."""
    numbers = {"tool_call": count(), "tool_result": count()}

    def numbered(part):
        return replace(part, id=f"c{next(numbers[part.type])}") if part.type in numbers else part

    messages = [replace(each, parts=tuple(map(numbered, each.parts))) for each in messages]
    try:
        body = prepare(case["dialect"], Request(case["model"], messages)).body.decode()
    except UnsupportedFeatureError as error:  # a call that takes no text for its result
        return error.message
    body = re.sub(r"(?<=\d)\.0\b", "", body)  # JavaScript has one kind of number
    return body.replace('"},{"type":"text","text":"', "")  # neighbouring texts may be joined


def assert_arrives(response, shown):
    assert shown["error"] is None
    assert (shown["text"], shown["thinking"]) == (response.text, response.thinking)
    assert shown["calls"] == [[call.name, call.input] for call in response.tool_calls]
    is_other = shown["finish"] == "other" and response.finish_reason in ("pause", "unknown")
    assert is_other or shown["finish"] == response.finish_reason
    assert shown["tokens"] == [response.usage.input_tokens, response.usage.output_tokens]
    links = [part.url or "" for part in response.message.parts_of(CitationPart)]
    assert shown["links"] == [link for link in links if link.startswith("http")]


def uncited(message):
    """A page shows citations, and does not send them back."""

    def plain(part):
        kept = [state for state in part.continuation if state.kind != "citations"]
        return replace(part, continuation=tuple(kept))

    return replace(message, parts=tuple(map(plain, message.parts)))


def assert_comes_back(page, case, response, body):
    """The upstream is sent what a program that kept the Response would send it."""
    incoming = read_request(page, body, model="m", trust=["state"])
    assert incoming.losses == ()
    assert {loss.why for loss in read_request(page, body, model="m").losses} <= {FORGEABLE}
    if any(part.type in ("audio", "image", "refusal") for part in response.message.parts):
        return  # which a page does not hold as they were
    results = [Message.tool(call.id, "done") for call in response.tool_calls]
    direct = [HI, uncited(response.message), *(results or [Message.user("more")])]
    assert next_body(case, incoming.request.messages) == next_body(case, direct)


@each_page
def test_real_answers_arrive_and_come_back(page):
    answers = list(real_answers())
    seen = play(page, [written(page, outputs, nonce="n") for _, _, outputs in answers])
    for (case, machine, _), shown in zip(answers, seen, strict=True):
        print(case["file"])
        if machine.error:
            assert shown["error"].startswith(f"{machine.error.code}: ") and "finish" not in shown
        else:
            assert_arrives(machine.response, shown)
            assert_comes_back(page, case, machine.response, shown["next"])


@each_page
def test_a_cut_is_an_error_and_the_conversation_goes_on(page):
    cuts = []
    for case in HARD_CASES + RECORDINGS:
        body = body_of(case)
        machine, outputs = run_case(case, body[: len(body) * 2 // 3])
        if case.get("kind") == "stream" and machine.error:
            cuts.append((case, machine.error.code, written(page, outputs, nonce="n")))
    assert cuts
    seen = play(page, [data for _, _, data in cuts])
    for (case, code, _), shown in zip(cuts, seen, strict=True):
        assert shown["error"].startswith(f"{code}: ") and "finish" not in shown, case["file"]
        assert prepare(case["dialect"], read_request(page, shown["next"], model="m").request)


@each_page
def test_a_tool_loop_is_one_reply_and_comes_back_as_its_turns(page):
    def call(place):
        return ToolCallPart("call_0", "tides", {"at": place})  # as some servers name every call

    turns = [
        [signed("Two ports.", "MQ=="), "Looking.", call("Hull"), signed("And.", "Mg=="), "Wait."],
        [signed("Again.", "Mw=="), call("Leith")],
        ["At noon."],
    ]
    results = [Message.tool("call_0", "no data", is_error=True), Message.tool("call_0", {"h": 12})]
    writer, data = ReplyWriter(page, nonce="n"), b""
    for turn, result in zip(turns, [*results, None], strict=True):
        data += b"".join(map(writer.write, events_of(*turn)))
        data += writer.keep_alive() + (writer.write_results(result) if result else b"")
    [shown] = play(page, [data + writer.finish()])
    assert (shown["error"], shown["finish"], shown["tokens"]) == (None, "stop", [21, 15])
    _, first, failed, second, found, last, _ = read_request(
        page, shown["next"], model="m"
    ).request.messages
    assert [first, failed, last] == [
        Message.assistant(turns[0]),
        results[0],
        Message.assistant(turns[2]),
    ]
    assert second.parts[0] == turns[1][0] and second.parts[1].input == {"at": "Leith"}
    assert second.parts[1].id == found.parts[0].id != "call_0"
    [output] = found.parts[0].content
    assert output == DataPart({"h": 12}) or json.loads(output.text) == {"h": 12}
