"""A tool call cannot be recalled, so it waits for every check that can refuse it."""

import pytest

from lmwire import (
    ChunkCheck,
    ContinuationDelta,
    FinalCheck,
    MaxLength,
    Redact,
    RunCheck,
    StreamMachine,
    TextDelta,
    ToolCallDelta,
    ToolCallPart,
    ToolCheck,
    Verdict,
)
from tests.core.guards.helpers import call_frames, steps, through
from tests.support import (
    HARD_CASES,
    RECORDINGS,
    REQUEST,
    chat_reads,
    deltas,
    of_type,
    run_case,
    text_of,
)

NO_SHELL = ToolCheck(lambda call: call.name != "shell", name="no shell")
SHELL = [ToolCallDelta('{"cmd": "rm', 1, "a", "shell"), ToolCallDelta(' -rf"}', 1)]


def test_a_check_gets_each_real_call_as_the_response_has_it():
    for case in HARD_CASES + RECORDINGS:
        if case["expect"].get("tool_calls") and (plain := run_case(case)[0].response):
            machine, outputs = run_case(case, requirements=[ToolCheck(bool)])
            asked = {check.call.id: check.call.input for check in of_type(outputs, RunCheck)}
            assert machine.response.message == plain.message, case["file"]
            assert asked == {call.id: call.input for call in plain.tool_calls}, case["file"]


@pytest.mark.parametrize(
    "check",
    [
        NO_SHELL,
        ToolCheck(lambda call: None),
        FinalCheck(lambda response: not response.tool_calls),
        ChunkCheck(lambda arguments: "rm -rf" not in arguments, on="tool_calls"),
        MaxLength(10, on="tool_calls"),
    ],
)
@pytest.mark.parametrize("chunking", [None, "sentence"])
def test_a_refused_call_never_leaves_and_the_text_before_it_does(check, chunking):
    state = ContinuationDelta("p", "k", {"about": "rm"}, 1)
    given = [TextDelta("Wait."), SHELL[0], state, SHELL[1]]
    machine, outputs = through(*given, requirements=[check], chunking=chunking)
    assert (machine.error.code, machine.error.requirement) == ("rejected", check.name)
    assert (machine.error.partial.text, machine.error.partial.tool_calls) == ("Wait.", [])
    assert "'rm" not in repr([output for output in outputs if output.type != "run_check"])
    assert not deltas(outputs, "tool_call")


def test_only_the_call_waits():
    machine = StreamMachine("openai_chat", REQUEST, requirements=[NO_SHELL])
    machine.start()
    first, last = (machine.receive(data) for data in call_frames('{"a":', " 1}"))
    (check,) = of_type(last, RunCheck)
    assert check.call == ToolCallPart("tool_call_0", "send", {"a": 1})
    assert not deltas(first + last, "tool_call") and machine.wants_data
    assert text_of(machine.receive(chat_reads("Meanwhile")[0])) == "Meanwhile"
    assert len(deltas(machine.verdict(check, True), "tool_call")) == 2


def test_under_a_final_check_text_is_live_and_calls_come_last():
    outputs = steps(*SHELL, TextDelta("Hi", 2), requirements=[FinalCheck(bool)])[1]
    assert [len(deltas(step, "tool_call")) for step in outputs] == [0, 0, 0, 2]
    assert text_of(outputs[2]) == "Hi"


def test_calls_keep_their_order_when_the_first_has_no_arguments():
    given = [ToolCallDelta("", 0, "a", "f"), ToolCallDelta("{}", 1, "b", "g")]
    _, outputs = through(*given, requirements=[NO_SHELL])
    assert [delta.name for delta in deltas(outputs, "tool_call")] == ["f", "g"]


def test_a_call_that_is_renamed_after_it_passed_is_judged_again():
    given = [ToolCallDelta("{}", 0, "a", "safe"), ToolCallDelta("", 0, name="shell")]
    machine, outputs = through(*given, requirements=[NO_SHELL])
    assert machine.error.code == "rejected"
    assert [delta.name for delta in deltas(outputs, "tool_call")] == ["safe"]


def test_a_tool_check_judges_the_call_that_will_leave():
    seen = []
    requirements = [
        ToolCheck(lambda call: not seen.append(call.input)),
        ChunkCheck(
            lambda text: Verdict(True, replacement=text.replace("rm", "ls")), on="tool_calls"
        ),
        Redact("-rf", "-l"),
    ]
    response = through(*SHELL, requirements=requirements)[0].response
    assert seen == [{"cmd": "rm -l"}, {"cmd": "ls -l"}]
    assert response.tool_calls[0].input == seen[-1]
    seen.clear()
    through(*SHELL, requirements=requirements[::-1])
    assert seen == [{"cmd": "ls -l"}]


@pytest.mark.parametrize(
    ("kind", "options", "replacement"),
    [
        (ChunkCheck, {"on": "tool_calls"}, "[removed]"),
        (ChunkCheck, {"on": "tool_calls"}, ""),
        (ToolCheck, {}, "{}"),
        (FinalCheck, {}, "text"),
    ],
)
def test_a_replacement_that_cannot_be_used_fails_the_stream(kind, options, replacement):
    check = kind(lambda _: Verdict(True, replacement=replacement), **options)
    machine, outputs = through(*SHELL, requirements=[check])
    assert (machine.error.code, deltas(outputs, "tool_call")) == ("check_error", [])


@pytest.mark.parametrize("others", [[], [Redact("secret")], [NO_SHELL]])
@pytest.mark.parametrize("filler", ["and so on ", "\n" * 10])
def test_arguments_that_run_away_are_stopped_while_they_arrive(others, filler):
    requirements = [*others, MaxLength(50, on="tool_calls")]
    machine = StreamMachine("openai_chat", REQUEST, requirements=requirements)
    machine.start()
    for data in [chat_reads("Wait.")[0], *call_frames('{"a": "', *[filler] * 5)]:
        machine.receive(data)
    assert machine.error.message.endswith("MaxLength: the output is longer than 50 characters")
    assert (machine.error.partial.text, machine.error.partial.tool_calls) == ("Wait.", [])
