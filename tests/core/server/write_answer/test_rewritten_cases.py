"""Every case, in every target, as lmwire, the vendor's SDK and the published schema judge it."""

import json
from functools import cache

import pytest

from lmwire import stream_writer
from tests.core.server.write_answer.schemas import frames_of, violations
from tests.core.server.write_answer.sdks import TARGETS, read_with_sdk, sdk_error
from tests.support import HARD_CASES, RECORDINGS, deltas, run, run_case

pytestmark = pytest.mark.parametrize("target", TARGETS)


@cache
def read_cases():
    return [(case, *run_case(case)) for case in HARD_CASES + RECORDINGS]


def check_each(check, target, **options):
    """Write each case in the target, and run a check on the result."""
    for case, machine, outputs in read_cases():
        writer = stream_writer(target, **options)
        data = b"".join(map(writer.write, outputs))
        try:
            check(case, machine, outputs, writer, data)
        except BaseException as error:
            error.add_note(f"in {case['file']}")
            raise


def content(response):
    calls = [(call.name, call.input) for call in response.tool_calls]
    return response.text, response.thinking, calls


def states(outputs, label):
    kept = [state for state in deltas(outputs, "continuation") if state.kind != "origin"]
    return [(s.kind, {**s.data, "before": 0}) for s in kept if s.provider == label]


def test_lmwire_reads_the_same_answer(target):
    def check(case, machine, outputs, writer, data):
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
            carried = state.provider == writer.label or state.kind == "origin"
            assert carried or f"{state.provider} {state.kind}" in lost

    check_each(check, target)


@pytest.mark.filterwarnings("ignore:Pydantic serializer")  # recorded blocks that it finds odd
def test_the_sdk_reads_the_same_answer(target):
    seen = set()

    def check(case, machine, outputs, writer, data):
        # The SDKs are slow, so they read one stream of each arrangement of blocks and state.
        blocks = [
            (block.kind, *block.state, bool(block.citations)) for block in writer.format.blocks
        ]
        shape = case["dialect"], writer.format.finish_word, writer.status, *blocks
        if case["kind"] != "stream" or shape in seen:
            return
        seen.add(shape)
        if machine.error:
            with pytest.raises(sdk_error(target)):
                read_with_sdk(target, data)
            return
        calls = machine.response.tool_calls
        if target == case["dialect"] == "openai_responses":  # other calls keep their own types
            calls = [c for c in calls if all(map(is_of_a_function, c.continuation))]
        expected = machine.response.text, [(call.name, call.input) for call in calls]
        assert read_with_sdk(target, data) == expected
        assert read_with_sdk(target, writer.body(), streamed=False) == expected

    check_each(check, target, carry_state=True)


def is_of_a_function(state):
    return state.data["type"] == "function_call"


@pytest.mark.parametrize("carry_state", [False, True])
def test_the_schema_allows_all_that_is_written(target, carry_state):
    def check(case, machine, outputs, writer, data):
        # These go out as the provider sent them, and may be newer than the schema.
        if {"server_block", "call_item"} & {kind for kind, _ in states(outputs, writer.label)}:
            return
        for frame in frames_of(data):
            assert violations(target, frame, streamed=True) == []
        assert violations(target, json.loads(writer.body()), streamed=False) == []

    check_each(check, target, carry_state=carry_state)
