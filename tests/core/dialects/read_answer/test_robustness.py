"""Whatever is done to the bytes, the machine neither raises nor passes off a wrong answer."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmwire import Limits, StreamMachine, dialect_names, get_dialect, to_dict
from tests.inputs import STREAMS
from tests.support import (
    HARD_CASES,
    RECORDINGS,
    REQUEST,
    chat_reads,
    chunk,
    cut_at,
    each_case,
    run,
    run_case,
    sliced,
    sse,
    text_of,
)

CASES = [case for case in HARD_CASES + RECORDINGS if case["path"].stat().st_size < 30_000]
# Here a finish reason comes early, so no reader could tell a cut after it from the end.
EARLY_FINISH = {"gemini/stop-on-every-chunk.sse"}
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 10**20)
    | st.floats()
    | st.text("a{\ud800", max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("type"), inner),
    max_leaves=3,
)


def content(response):
    return response.text, response.thinking, response.tool_calls


def assert_sound(machine, outputs):
    assert machine.state in ("done", "failed")
    assert text_of(outputs) == machine.snapshot().text or machine.response is not None
    json.dumps(to_dict(machine.snapshot()), ensure_ascii=False).encode()
    assert machine.error is None or machine.error.message.encode()


@given(st.sampled_from(CASES), st.lists(st.integers(0, 30_000), max_size=20))
def test_any_slicing_gives_the_same_outputs(case, points):
    assert run_case(case, cut_at(case["path"].read_bytes(), points))[1] == run_case(case)[1]


@each_case(
    [c for c in CASES if c["expect"].get("outcome") == "done" and c["file"] not in EARLY_FINISH]
)
def test_a_cut_fails_with_a_partial_or_loses_nothing(case):
    body, whole = case["path"].read_bytes(), run_case(case)[0].response
    line_ends = [at + 1 for at, byte in enumerate(body) if byte == 10]
    for at in {*range(0, len(body), 1 + len(body) // 40), *line_ends[-24:]}:
        machine, _ = run_case(case, body[:at])
        if machine.response is not None:
            assert content(machine.response) == content(whole)
            continue
        partial = machine.error.partial
        assert partial.finish_reason != "stop"
        assert whole.text.startswith(partial.text)
        assert all(
            a.input == b.input for a, b in zip(partial.tool_calls, whole.tool_calls, strict=False)
        )


@given(st.sampled_from(CASES), st.integers(0, 30_000), st.integers(0, 30), st.binary(max_size=4))
def test_damaged_bytes_never_raise(case, at, size, patch):
    body = case["path"].read_bytes()
    at %= len(body)
    assert_sound(*run_case(case, body[:at] + patch + body[at + size :]))


@given(st.sampled_from([c for c in CASES if c["file"].endswith(".sse")]), JSON, st.data())
def test_a_value_of_any_type_anywhere_never_raises(case, value, data):
    lines = case["path"].read_bytes().splitlines(True)
    if frames := [n for n, line in enumerate(lines) if line.startswith(b'data: {"')]:
        n = data.draw(st.sampled_from(frames))
        holder = frame = json.loads(lines[n][6:])
        while True:
            key = data.draw(
                st.sampled_from([*holder] if type(holder) is dict else range(len(holder)))
            )
            if type(holder[key]) not in (dict, list) or not holder[key] or data.draw(st.booleans()):
                break
            holder = holder[key]
        holder[key] = value
        lines[n] = sse(frame)[:-1]
    assert_sound(*run_case(case, lines))


@given(st.sampled_from(dialect_names()), st.sampled_from([b"", b"data: ", b"{", b"["]), st.binary())
def test_arbitrary_bytes_fail(dialect, opening, data):
    machine, outputs = run(dialect, opening + data)
    assert_sound(machine, outputs)
    assert machine.state == "failed"


@pytest.mark.parametrize("dialect", STREAMS)
def test_what_is_not_this_dialect_fails(dialect):
    own = (dialect, get_dialect(dialect).speaks)
    foreign = [b"".join(make(["Hi"])) for name, make in STREAMS.items() if name not in own]
    for body in (*foreign, b"", b"{}", b"[]", sse({}), sse(b"[DONE]"), b"<html>Hello</html>"):
        assert run(dialect, body)[0].state == "failed"
    for page in (b"<!doctype html>\n<p>Hello</p>\n", b"<p>Bad gateway</p>", b"<p>a: {b}</p>"):
        assert "HTML" in run(dialect, page)[0].error.message


@pytest.mark.parametrize("dialect", STREAMS)
@pytest.mark.parametrize("size", [1, 100, 10_000])
def test_the_size_limits(dialect, size):
    body = b"".join(STREAMS[dialect](["a", "b" * 2000, "c"]))
    for name in ("frame_bytes", "response_bytes"):
        error = run(dialect, sliced(body, size), limits=Limits(**{name: 1900}))[0].error
        assert (error.code, error.partial.text) == ("limit", "a")
        assert name in error.message


@pytest.mark.parametrize("dialect", STREAMS)
def test_an_endless_line_is_refused_at_the_limit(dialect):
    machine = StreamMachine(dialect, REQUEST, limits=Limits(frame_bytes=1000))
    machine.start()
    for _ in range(11):
        machine.receive(b"x" * 100)
    assert machine.error.code == "limit"


def test_endless_parts():
    calls = [{"index": n, "id": f"c{n}", "function": {"name": "f"}} for n in range(4)]
    starts = [{"type": "content_block_start", "index": n, "content_block": {}} for n in range(4)]
    added = [{"type": "response.output_item.added", "output_index": n} for n in range(4)]
    parts = {"candidates": [{"content": {"parts": [{"text": "a"}] * 4}}]}
    bodies = {
        "openai_chat": sse(chunk(tool_calls=calls)),
        "anthropic": sse(*starts),
        "openai_responses": sse(*added),
        "gemini": sse(parts),
    }
    for dialect, body in bodies.items():
        assert "Limits.parts" in run(dialect, body, limits=Limits(parts=3))[0].error.message


@pytest.mark.parametrize(("depth", "state"), [(256, "done"), (257, "failed"), (100_000, "failed")])
def test_nesting_of_arguments(depth, state):
    call = {"id": "c", "function": {"name": "f", "arguments": '{"a":' * depth + "1" + "}" * depth}}
    machine, _ = run("openai_chat", sse(chunk("tool_calls", tool_calls=[call])))
    assert machine.state == state
    assert state == "done" or "nesting" in machine.error.message


def test_nesting_of_a_frame():
    depth = 2_000_000  # from Python 3.14, only the size of the C stack bounds a decoder's depth
    deep = sse(b'{"x":' + b"[" * depth + b"]" * depth + b"}")
    error = run("openai_chat", [chat_reads("a")[0], deep])[0].error
    assert (error.code, error.frame, error.partial.text) == ("limit", 2, "a")
