"""The Interactions API, judged by the requests that Google accepted and by its SDK's types."""

import json
import typing

import pytest

from lmwire import (
    AudioPart,
    BinaryPart,
    BuiltinTool,
    Config,
    DocumentPart,
    FunctionTool,
    ImagePart,
    Message,
    Provider,
    Reasoning,
    Request,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolChoice,
    ToolResultPart,
    UnsupportedFeatureError,
    VideoPart,
    prepare,
    read_request,
    stream_writer,
)
from tests.core.dialects.new_wires import needs_new_wires, recorded
from tests.core.dialects.read_answer import test_odd_values as odd
from tests.support import run, run_case, sse

NAME, MODEL = "gemini_interactions", "gemini-3-flash-preview"
ASK = Message.user("Low tide?")
TIDE = FunctionTool("tide", "Tides.", {"type": "object", "properties": {}})
WIND = FunctionTool("wind", "Winds.", {"type": "object", "properties": {}})
SEARCH = BuiltinTool("web_search")
CALL = {"type": "function_call", "id": "c1", "name": "tide", "arguments": {}}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def output(*content):
    return {"type": "model_output", "content": list(content)}


def body(*steps, status="completed", **more):
    return json.dumps({"id": "v1", "status": status, "steps": steps, **more}).encode()


def events(*steps, status="completed", **more):
    """Each step is its start and then its deltas."""
    frames = [{"event_type": "interaction.created", "interaction": {"id": "v1"}}]
    for index, (start, *deltas) in enumerate(steps):
        frames.append({"event_type": "step.start", "index": index, "step": start})
        frames += [{"event_type": "step.delta", "index": index, "delta": each} for each in deltas]
        frames.append({"event_type": "step.stop", "index": index})
    ended = {"id": "v1", "status": status, **more}
    return [*frames, {"event_type": "interaction.completed", "interaction": ended}]


def stream(*steps, **more):
    return sse(*events(*steps, **more), b"[DONE]")


def read(data):
    machine, _ = run(NAME, data)
    assert machine.response, machine.error
    return machine.response


def sent(messages=(ASK,), model=MODEL, tools=(), **config):
    """The body, which must come through the SDK's types with nothing unknown and nothing lost."""
    request = Request(model, messages, tools=tools, config=Config(**config))
    written = json.loads(prepare(NAME, request).body)
    parsed = sdk().CreateModelInteraction.model_validate(written)
    assert list(unknown_to_sdk(parsed)) == []
    assert parsed.model_dump(mode="json", by_alias=True, exclude_none=True) == written
    return written


def sdk():
    return pytest.importorskip("google.genai._gaos.types.interactions")


def unknown_to_sdk(value):
    if type(value).__name__.startswith(("Unknown", "Unrecognized")):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from unknown_to_sdk(item)
    elif hasattr(value, "model_extra"):
        yield from value.model_extra or ()
        yield from unknown_to_sdk(list(vars(value).values()))


def sent_back(response):
    results = [Message.tool(call.id, "6") for call in response.tool_calls]
    steps = sent([ASK, response.message, *(results or [ASK])])["input"]
    return steps[1 : -max(len(results), 1)]


# Answers


def test_every_status_of_the_sdk_has_its_ending():
    endings = {"completed": "stop", "idle": "unknown", "requires_action": "tool_call"}
    endings |= dict.fromkeys(("incomplete", "budget_exceeded", "requires_continuation"), "length")
    for status in typing.get_args(typing.get_args(sdk().InteractionStatus)[0]):
        step = CALL if status == "requires_action" else output(text("Six"))
        for data in (body(step, status=status), stream([step], status=status)):
            response = run(NAME, data)[0].response
            assert (response and response.finish_reason) == endings.get(status), status


def test_every_step_of_googles_tools_in_the_sdk_is_kept_and_makes_no_part():
    union = typing.get_args(typing.get_args(sdk().Step)[0])
    kinds = {each.model_fields["type"].default for each in union}
    tools = [
        kind for kind in kinds if kind.endswith(("_call", "_result")) and "function" not in kind
    ]
    assert len(tools) >= 18
    for kind in tools:
        step = {"type": kind, "id": "s", "signature": "c2ln", "result": [{"n": 1}, {"n": 2}]}
        start = {"type": kind, "id": "s", "signature": ""}
        first, second = {"type": kind, "result": [{"n": 1}]}, {**step, "result": [{"n": 2}]}
        for response in map(read, (body(step), stream([start, first, second]))):
            assert [state.data["block"] for state in response.message.continuation] == [step]
            assert (response.text, response.tool_calls, response.unmapped) == ("", [], ())


def test_an_answer_of_every_kind_goes_back_as_it_came():
    draft = {"type": "image", "mime_type": "image/png", "data": "AAAA"}
    sound = {"type": "audio", "mime_type": "audio/l16", "data": "AAAA", "sample_rate": 24000}
    code = {"type": "code_execution_call", "id": "s", "arguments": {"code": "6"}}
    steps = [
        {"type": "thought", "signature": "c2ln", "summary": [text("Hm."), draft]},
        code,
        {"type": "code_execution_result", "call_id": "s", "result": "6\n"},
        {"type": "thought", "signature": "bW9yZQ=="},
        output(text("Look:"), draft, draft, text("And hear:"), sound),
        output({"type": "video", "mime_type": "video/mp4", "uri": "https://x.example/v"}),
        {**CALL, "arguments": {"port": "Brest"}},
    ]
    pieces = [{"type": "arguments_delta", "arguments": each} for each in ('{"port": ', '"Brest"}')]
    summary = [{"type": "thought_summary", "content": each} for each in steps[0]["summary"]]
    streamed = stream(
        [{"type": "thought"}, *summary, {"type": "thought_signature", "signature": "c2ln"}],
        [{**code, "arguments": {}}, {"type": code["type"], "arguments": code["arguments"]}],
        [steps[2]],
        [steps[3]],
        *([output(), *step["content"]] for step in steps[4:6]),
        [CALL, *pieces],
        status="requires_action",
    )
    response = read(body(*steps, status="requires_action"))
    assert read(streamed).message == response.message
    assert [each.type for each in response.unmapped] == ["image", "video"]
    assert sent_back(response) == steps


def test_a_citation_has_the_passage_that_its_bytes_name():
    page = {"type": "url_citation", "url": "https://a.example", "start_index": 6, "end_index": 9}
    file = {"type": "file_citation", "file_name": "f", "document_uri": "u", "source": "quote"}
    place = {"type": "place_citation", "name": "Brest", "url": "https://b.example"}
    notes = {"type": "text_annotation_delta", "annotations": [page, page, file, place]}
    for data in (
        body(output(text("Café six", annotations=notes["annotations"]))),
        stream([output(), text("Café"), text(" six"), notes]),
        stream([output(), notes, text("Café six")]),
        stream([output(), text("Café six")], [output(), notes]),
    ):
        cited = [(part.text, part.url, part.title) for part in read(data).message.parts[1:]]
        assert cited == [
            ("six", page["url"], None),
            ("quote", "u", "f"),
            (None, place["url"], "Brest"),
        ]


def test_an_answer_stands_without_citations_that_cannot_be_read():
    response = read(body(output(text("Six", annotations=[{"end_index": "x"}]))))
    assert (response.text, len(response.unmapped)) == ("Six", 1)


def test_a_call_with_no_arguments_is_whole_unless_the_limit_came_next():
    assert read(stream([CALL], status="requires_action")).tool_calls[0].input == {}
    assert run(NAME, stream([CALL], status="incomplete"))[0].error.rule == "LW-1"


def test_a_call_that_is_sent_twice_fails_rather_than_run_twice():
    created, *step, last = events([CALL], status="requires_action")
    assert run(NAME, sse(created, *step, *step, last))[0].error.rule == "MAP-4"


def test_steps_in_the_last_event_count_only_if_none_was_streamed():
    six = output(text("Six"))
    assert read(stream(steps=[six])).text == read(stream([six], steps=[six])).text == "Six"


@pytest.mark.parametrize("status", ["completed", "requires_action", "requires_continuation"])
def test_only_the_last_event_ends_an_answer(status):
    update = {"event_type": "interaction.status_update", "status": status}
    machine, _ = run(NAME, sse(*events([output(text("Six"))])[:-1], update, b"[DONE]"))
    assert (machine.error.rule, machine.error.partial.text) == ("LW-2", "Six")


@pytest.mark.parametrize(
    ("code", "expected"),
    [("quota_exceeded", "rate_limit"), ("gateway_timeout", "timeout"), ("safety", "provider")],
)
def test_an_error_has_its_class_and_its_message_wherever_it_comes(code, expected):
    error = {"code": code, "message": "No."}
    for data in (
        sse(events()[0], {"event_type": "error", "error": error}),
        body(status="failed", errors=[error]),
        body({**output(), "error": error}),
    ):
        failure = run(NAME, data)[0].error
        assert (failure.code, failure.message, failure.provider_code) == (expected, "No.", code)


def test_the_previews_outputs_do_not_pass_for_an_empty_answer():
    delta = {"event_type": "content.delta", "index": 0, "delta": text("Six")}
    for data in (body(outputs=[text("Six")]), sse(delta, events()[-1])):
        error = run(NAME, data)[0].error
        assert "preview" in error.message and not error.retryable


def test_a_call_never_runs_without_arguments_that_came_in_another_shape():
    for delta in (
        {"type": "arguments", "partial_arguments": '{"at": 6}'},
        {"type": "function_call", "arguments": {"at": 6}},
    ):
        assert read(stream([CALL, delta])).tool_calls[0].input == {"at": 6}
    assert run(NAME, stream([CALL, {"type": "patch", "set": {"at": 6}}]))[0].state == "failed"


def test_internal_tokens_in_the_total_do_not_hide_the_counts():
    counts = {"total_input_tokens": 5, "total_tool_use_tokens": 2, "total_output_tokens": 3}
    usage = read(body(usage={**counts, "total_thought_tokens": 4, "total_tokens": 20})).usage
    assert (usage.input_tokens, usage.output_tokens, usage.reasoning_tokens) == (7, 7, 4)


def test_no_value_in_any_field_trips_the_reader():
    note = {"type": "url_citation", "url": "u", "start_index": 0, "end_index": 1}
    sound = {"type": "audio", "mime_type": "audio/l16", "data": "AAAA", "sample_rate": 1}
    thought = {"type": "thought", "signature": "s", "summary": [text("Hm.")]}
    search = {"type": "google_search_call", "arguments": {"queries": []}}
    said = output(text("Six", annotations=[note]), sound)
    usage = {"total_tokens": 1, "input_tokens_by_modality": [{"modality": "audio", "tokens": 1}]}
    frames = events(
        [thought, {"type": "thought_summary", "content": text("More.")}],
        [search, search],
        [said, text("!")],
        [CALL, {"type": "arguments_delta", "arguments": "{}"}],
        usage=usage,
        errors=[{"code": "x"}],
    )
    frames = json.loads(json.dumps(frames))
    for holder, key, _ in odd.fields(frames):
        original = holder[key]
        for holder[key] in odd.ODD_VALUES:
            odd.read(NAME, frames, is_body=False)
        holder[key] = original


# Requests


def as_messages(steps):
    for step in steps:
        item = step["content"][0]
        if item["type"] == "function_result":
            result = item["result"]
            said = result if isinstance(result, str) else json.dumps(result)
            yield Message.tool(ToolResultPart(item["call_id"], [TextPart(said)], name=item["name"]))
        else:
            role = "user" if step["type"] == "user_input" else "assistant"
            yield Message(role, [TextPart(each["text"]) for each in step["content"]])


@needs_new_wires
def test_the_requests_that_google_accepted_are_written_again():
    for case in recorded(NAME):
        wanted = json.loads(json.dumps(case["request"]))
        generation = wanted.get("generation_config", {})
        if generation.get("thinking_summaries") == "none":  # which is the default
            del generation["thinking_summaries"]
        level, held = generation.get("thinking_level"), wanted.get("previous_interaction_id")
        config = Config(
            max_tokens=generation.get("max_output_tokens"),
            temperature=generation.get("temperature"),
            reasoning=level and Reasoning(level, summary=generation.get("thinking_summaries")),
            tool_choice=ToolChoice("required") if "tool_choice" in generation else None,
            store=wanted.get("store"),
            extensions=held and {"previous_interaction_id": held},
        )
        tools = [
            FunctionTool(t["name"], t["description"], t["parameters"]) if "name" in t else SEARCH
            for t in wanted.get("tools", ())
        ]
        messages, system = list(as_messages(wanted["input"])), wanted.get("system_instruction")
        if messages[0].role == "tool":  # the SDK's types have a result as a step of its own
            said = messages[0].parts[0].content[0].text
            wanted["input"] = [{**wanted["input"][0]["content"][0], "result": said}]
        request = Request(case["model"], messages, system=system, tools=tools, config=config)
        prepared = prepare(NAME, request, stream=wanted["stream"])
        assert (prepared.path, json.loads(prepared.body)) == (case["path"], wanted)
        assert prepared.adaptations == ()


@needs_new_wires
def test_real_answers_go_back_with_their_steps_unchanged():
    for case in recorded(NAME):
        if case["kind"] == "complete":
            steps = json.loads(case["body"])["steps"]
            for step in steps:
                for item in step.get("content", ()):
                    item.pop("annotations", None)
            assert sent_back(run_case(case)[0].response) == steps


def test_calls_made_elsewhere_get_the_stand_in_signature_and_lose_their_thinking():
    answer = Message.assistant([ThinkingPart("Hm."), ToolCallPart("c1", "tide", {})])
    result = ToolResultPart("c1", [TextPart("Map:"), ImagePart(data="AAAA")], is_error=True)
    user, thought, call, returned = sent([answer, Message.tool(result)])["input"]
    assert user["type"] == "user_input"
    assert thought == {"type": "thought", "signature": "skip_thought_signature_validator"}
    assert call == CALL
    assert [item["type"] for item in returned["result"]] == ["text", "image"]
    assert (returned["name"], returned["is_error"]) == ("tide", True)


def test_a_result_may_come_alone_only_if_the_server_holds_its_call():
    alone = [Message.tool(ToolResultPart("c1", (TextPart("6"),), name="tide"))]
    assert sent(alone, extensions={"previous_interaction_id": "v1"})["input"][0]["call_id"] == "c1"
    with pytest.raises(UnsupportedFeatureError):
        sent(alone)


def test_a_result_that_comes_alone_gets_a_name_only_if_there_is_one_function():
    held = Config(extensions={"previous_interaction_id": "v1"})

    def written(*tools):
        return prepare(NAME, Request(MODEL, [Message.tool("c1", "6")], tools=tools, config=held))

    assert json.loads(written(TIDE).body)["input"][0]["name"] == "tide"
    for tools in ([], [TIDE, WIND]):
        assert "name" not in json.loads(written(*tools).body)["input"][0]


def test_media_go_by_their_kind():
    parts = [
        ImagePart(data="AAAA", detail="high"),
        AudioPart("audio/L16;codec=pcm;rate=24000", data="AAAA"),
        VideoPart(url="https://x.example/v.mp4"),
        DocumentPart(file_id="https://generativelanguage.googleapis.com/v1beta/files/a"),
        BinaryPart("image/webp", data="AAAA"),
        DocumentPart("text/plain", data="U2l4"),
    ]
    content = sent([Message.user(parts)])["input"][0]["content"]
    kinds = ["image", "audio", "video", "document", "image", "text"]
    assert [item["type"] for item in content] == kinds
    assert (content[0]["resolution"], content[1]["sample_rate"]) == ("high", 24000)


@pytest.mark.parametrize(
    ("tools", "choice", "declared", "expected"),
    [
        ([TIDE], ToolChoice("none"), 1, "none"),
        ([TIDE, WIND], ToolChoice("required", ["tide"]), 2, {"mode": "any", "tools": ["tide"]}),
        ([TIDE, WIND], ToolChoice("auto", ["tide"]), 2, {"mode": "validated", "tools": ["tide"]}),
        ([TIDE, SEARCH], None, 2, "validated"),
        ([TIDE, SEARCH], ToolChoice("none"), 0, None),
        ([TIDE, SEARCH], ToolChoice("required", ["tide"]), 1, "any"),
        ([TIDE, SEARCH], ToolChoice("auto", ["web_search"]), 1, None),
        ([BuiltinTool(name) for name in ("web_fetch", "code_execution")], None, 2, None),
    ],
)
def test_a_tool_choice_is_kept(tools, choice, declared, expected):
    written = sent(tools=tools, tool_choice=choice)
    if isinstance(expected, dict):
        expected = {"allowed_tools": expected}
    assert written.get("generation_config", {}).get("tool_choice") == expected
    assert len(written.get("tools", ())) == declared


def test_settings_go_where_the_sdk_has_them():
    schema = {"type": "object", "properties": {"port": {"type": "string"}}}
    format = {"type": "json_schema", "schema": schema}
    written = sent(response_format=format, seed=1, stop=["."], top_p=0.5, service_tier="default")
    assert written["response_format"]["schema"] == schema
    assert written["generation_config"] == {"seed": 1, "stop_sequences": ["."], "top_p": 0.5}
    for model, level in {MODEL: "minimal", "gemini-2.5-flash": "low"}.items():
        config = sent(model=model, reasoning=Reasoning("off"))["generation_config"]
        assert config == {"thinking_level": level}


@pytest.mark.parametrize("client", ["openai_chat", "openai_responses", "anthropic", "gemini"])
def test_signatures_and_googles_steps_survive_a_trip_through_another_dialects_client(client):
    search = {"type": "google_search_call", "id": "s", "arguments": {"queries": ["tide"]}}
    steps = [search, {"type": "thought", "signature": "c2ln"}, output(text("Look.")), CALL]
    writer = stream_writer(client, source=NAME, carry_state=True)
    outputs = run(NAME, body(*steps, status="requires_action"))[1]
    seen = run(client, b"".join(map(writer.write, outputs)))[0].response
    messages = [ASK, seen.message, Message.tool(seen.tool_calls[0].id, "6")]
    row = Provider("client", client)  # OpenAI's own row would shorten the id that holds the state
    asked = prepare(row, Request("m", messages))
    incoming = read_request(client, asked.body, path=asked.path)
    assert sent(incoming.request.messages)["input"][1:-1] == steps
