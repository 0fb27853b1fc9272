"""Every case, in every target, as lmwire and the vendor's SDK read it."""

import pytest

from lmwire import ContinuationDelta
from lmwire.dialects.writers import stream_writer
from tests.core.writing.sdks import TARGETS, read_with_sdk, sdk_error
from tests.support import HARD_CASES, RECORDINGS, deltas, each_case, run, run_case

CASES = HARD_CASES + RECORDINGS
pytestmark = pytest.mark.parametrize("target", TARGETS)


def rewrite(case, target):
    machine, outputs = run_case(case)
    writer = stream_writer(target)
    return machine, outputs, writer, b"".join(map(writer.write, outputs))


def content(response):
    calls = [(call.name, call.input) for call in response.tool_calls]
    return response.text, response.thinking, calls


def states(outputs, label):
    kept: list[ContinuationDelta] = deltas(outputs, "continuation")
    return [(s.kind, {**s.data, "before": 0}) for s in kept if s.provider == label]


@each_case(CASES)
def test_lmwire_reads_the_same_answer(case, target):
    machine, outputs, writer, data = rewrite(case, target)
    lost = " ".join(loss.what for loss in writer.losses)
    for body in (data, writer.body()):
        again, read = run(target, body)
        assert again.state == machine.state, again.error
        if machine.error:
            assert machine.error.message in again.error.message
            continue
        was, now = machine.response, again.response
        assert content(now) == content(was)
        assert now.finish_reason == was.finish_reason or "finish reason" in lost
        for name in was.usage.__struct_fields__:
            same = (getattr(now.usage, name) or 0) == (getattr(was.usage, name) or 0)
            assert same or "usage." in lost
        for state in states(outputs, writer.label):
            assert state in states(read, writer.label)
    for state in deltas(outputs, "continuation"):
        assert state.provider == writer.label or f"{state.provider} {state.kind}" in lost


@pytest.mark.filterwarnings("ignore:Pydantic serializer")  # recorded blocks that it finds odd
@each_case([case for case in CASES if case["kind"] == "stream"])
def test_the_sdk_reads_the_same_answer(case, target):
    machine, _, writer, data = rewrite(case, target)
    if machine.error:
        with pytest.raises(sdk_error(target)):
            read_with_sdk(target, data)
        return
    calls = machine.response.tool_calls
    if target == case["dialect"] == "openai_responses":  # other calls go back to their own types
        calls = [c for c in calls if all(s.data["type"] == "function_call" for s in c.continuation)]
    expected = machine.response.text, [(call.name, call.input) for call in calls]
    assert read_with_sdk(target, data) == expected
    assert read_with_sdk(target, writer.body(), streamed=False) == expected
