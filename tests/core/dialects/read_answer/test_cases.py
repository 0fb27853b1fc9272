"""Every case gives its expected values, under any slicing."""

import pytest

from lmwire import StreamEvent, from_dict, materialize_response, response_to_events, to_dict
from tests.inputs import STREAMS
from tests.support import (
    HARD_CASES,
    RECORDINGS,
    SHARED,
    assert_expected,
    each_case,
    exchanges,
    load_cases,
    needs_exchanges,
    needs_recordings,
    of_type,
    run_case,
    sliced,
)


def check(case):
    machine, outputs = run_case(case)
    assert_expected(machine, case["expect"])
    body = case["path"].read_bytes()
    for reads in (sliced(body, 1 + len(body) // 3000), sliced(body, 5000), body.splitlines(True)):
        assert run_case(case, reads)[1] == outputs
    if response := machine.response:
        assert from_dict(to_dict(response, provider_data=True)) == response
        for events in (outputs, response_to_events(response)):
            assert materialize_response(of_type(events, StreamEvent), machine.request) == response
    return machine


@each_case(HARD_CASES)
def test_hard_case(case):
    check(case)


@needs_recordings
def test_the_hard_cases_that_are_kept_outside_the_project():
    for case in load_cases(SHARED / "hard-cases"):
        assert_expected(run_case(case)[0], case["expect"])


@each_case(RECORDINGS)
def test_recording(case):
    check(case)


@needs_exchanges
@pytest.mark.parametrize("dialect", STREAMS)
def test_exchanges(dialect):
    for case in exchanges(dialect):
        machine, _ = run_case(case)
        try:
            assert_expected(machine, case["expect"])
        except AssertionError as error:
            error.add_note(case["file"])
            raise
