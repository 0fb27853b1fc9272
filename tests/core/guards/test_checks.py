from typing import Literal

import msgspec
import pytest

from lmwire import (
    ChunkCheck,
    ChunkEvent,
    ChunkingStrategy,
    DecodesAs,
    FinalCheck,
    Forbid,
    FullValidationEvent,
    MaxLength,
    MisuseError,
    QuickCheckEvent,
    Requirement,
    RunCheck,
    SpanEvent,
    StreamAccumulator,
    StreamMachine,
    Validation,
    Verdict,
)
from tests.support import (
    HARD_CASES,
    RECORDINGS,
    REQUEST,
    chat_reads,
    chunk,
    each_case,
    of_type,
    run,
    run_case,
    sse,
    text_of,
)

STORY = ("One is ", "fine. Two is b", "ad. Three.")


def no_bad(text):
    return Verdict("bad" not in text, "it is bad" * ("bad" in text))


def read(*texts, **options):
    return run("openai_chat", chat_reads(*texts), **options)


BESIDE = ChunkCheck(bool, rewrites=False)  # later checks start beside it


def started(**options):
    machine = StreamMachine("openai_chat", REQUEST, **options)
    machine.start()
    return machine


@each_case([c for c in HARD_CASES + RECORDINGS[::3] if c["expect"].get("outcome") == "done"])
def test_guards_that_pass_everything_change_nothing(case):
    checks = [ChunkCheck(bool, chunking="word"), Forbid("s[e-t]+@@")]
    machine, outputs = run_case(case, chunking="sentence", requirements=checks)
    accumulator = StreamAccumulator(machine.request)
    for output in outputs:
        accumulator.push(output)
    plain = run_case(case)[0].response
    assert accumulator.response() == machine.response
    assert (machine.response.message, machine.response.usage) == (plain.message, plain.usage)


@pytest.mark.parametrize("one_read", [False, True])
def test_a_failed_chunk_stops_the_stream_after_the_chunks_before_it(one_read):
    reads = chat_reads(*STORY)
    reads = b"".join(reads) if one_read else reads
    machine, outputs = run("openai_chat", reads, chunking="sentence", requirements=[no_bad])
    assert of_type(outputs, ChunkEvent) == [ChunkEvent("One is fine. ", 0)]
    assert of_type(outputs, QuickCheckEvent) == [
        QuickCheckEvent("no_bad", True, "", 13),
        QuickCheckEvent("no_bad", False, "it is bad", 25),
    ]
    assert machine.error.message == "rejected by no_bad: it is bad"
    assert machine.streaming_failures == [Validation("no_bad", False, "it is bad")]
    assert of_type(outputs, SpanEvent)[-1].attributes == {
        "gen_ai.evaluation.name": "no_bad",
        "gen_ai.evaluation.score.label": "fail",
        "gen_ai.evaluation.explanation": "it is bad",
    }


def test_one_check_a_requirement_is_outstanding_and_text_waits_for_all():
    machine = started(chunking="word", requirements=[BESIDE, len])
    first, second = of_type(machine.receive(chat_reads("a b c")[0]), RunCheck)
    assert (first.chunk, second.chunk, machine.wants_data) == ("a ", "a ", False)
    outputs = machine.verdict(first, True)
    assert (text_of(outputs), [c.chunk for c in of_type(outputs, RunCheck)]) == ("", ["b "])
    assert text_of(machine.verdict(second, None)) == "a "
    for stale in (first, RunCheck(3, "bool", "other")):
        with pytest.raises(MisuseError):
            machine.verdict(stale, True)


def test_validating_settles_what_is_still_open():
    machine = started(requirements=[bool])
    (check,) = of_type(machine.receive(b"".join(chat_reads("a"))), RunCheck)
    assert machine.receive_eof() and machine.state == "validating"
    assert text_of(machine.verdict(check, True)) == "a"
    assert machine.state == "done"


def test_a_rejection_does_not_wait_for_another_check_of_the_same_chunk():
    machine = started(requirements=[BESIDE, len])
    first, second = of_type(machine.receive(chat_reads("a")[0]), RunCheck)
    machine.verdict(second, False)
    assert machine.state == "failed"
    assert machine.verdict(first, True) == []


def test_a_requirement_brings_its_own_chunking():
    checks = [ChunkCheck(no_bad, chunking="paragraph")]
    _, outputs = read("A b.\n", "\nC bad.", chunking="word", requirements=checks)
    assert [c.chunk for c in of_type(outputs, RunCheck)] == ["A b.\n\n", "C bad."]
    assert [c.text for c in of_type(outputs, ChunkEvent)] == ["A ", "b.\n\n"]


@pytest.mark.parametrize(
    ("ending", "code"), [(chunk(content="secret! "), "rejected"), ({"error": "no"}, "provider")]
)
def test_text_before_a_failure_in_the_same_read_is_still_checked_and_released(ending, code):
    body = sse(chunk(content="One. Two. T"), ending, chunk(content="Later. "))
    checks = [Forbid("secret"), no_bad]
    machine, outputs = run("openai_chat", body, chunking="sentence", requirements=checks)
    assert (machine.error.code, text_of(outputs)) == (code, "One. Two. ")
    assert "secret" not in repr(outputs)


def test_the_earliest_failure_in_the_text_is_the_streams():
    body = sse(chunk(content="So bad. A secret! "))
    machine, _ = run(
        "openai_chat", body, chunking="sentence", requirements=[Forbid("secret"), no_bad]
    )
    assert "no_bad" in machine.error.message


def test_chunking_alone_loses_nothing_when_the_stream_breaks():
    machine = started(chunking="sentence")
    machine.receive(chat_reads("One. Tw")[0])
    assert of_type(machine.abort(OSError()), ChunkEvent) == [ChunkEvent("Tw", 1)]
    assert machine.error.partial.text == "One. Tw"


def test_other_events_keep_their_place_behind_held_text():
    call = {"id": "c", "function": {"name": "f", "arguments": '{"a":1}'}}
    body = sse(chunk(content="Wait"), chunk(tool_calls=[call]), chunk("stop", content=". Go"))
    _, outputs = run("openai_chat", body, chunking="sentence")
    assert [o.delta.type for o in outputs if o.type == "delta"] == [
        "text",
        "tool_call",
        "text",
        "text",
    ]
    assert [c.text for c in of_type(outputs, ChunkEvent)] == ["Wait. ", "Go"]


@pytest.mark.parametrize("check", [lambda text: {}[text], lambda text: text])
def test_a_check_that_gives_no_verdict_fails_the_stream_without_quoting(check):
    machine, outputs = read("hidden", requirements=[check])
    assert machine.error.code == "check_error"
    assert "hidden" not in repr([o for o in outputs if o.type != "run_check"])


@pytest.mark.parametrize("kind", [ChunkCheck, FinalCheck])
@pytest.mark.parametrize(
    ("check", "why"), [(lambda _: 1 / 0, "raised ZeroDivisionError"), (repr, "returned a str")]
)
def test_a_broken_check_is_named_in_the_error_and_the_span(kind, check, why):
    machine, outputs = read("a", requirements=[kind(check, name="judge")])
    assert machine.error.message == f"the check judge gave no verdict: it {why}"
    assert of_type(outputs, SpanEvent)[-1].attributes["error.type"] == "check_error"


def test_text_before_a_broken_check_still_waits_for_the_others():
    machine = started(chunking="word", requirements=[BESIDE, len])
    quick, slow = of_type(machine.receive(chat_reads("a b c")[0]), RunCheck)
    (second,) = of_type(machine.verdict(quick, True), RunCheck)
    machine.verdict(second, OSError())
    assert machine.receive(chat_reads("d ")[0]) == []
    outputs = machine.verdict(slow, True)
    assert (text_of(outputs), of_type(outputs, RunCheck), machine.state) == ("a ", [], "failed")


def test_text_waits_for_the_slowest_and_nothing_is_read_after_a_rejection():
    machine = started(chunking="word", requirements=[BESIDE, len, Forbid("secret")])
    quick, slow = of_type(machine.receive(chat_reads("a b c d")[0]), RunCheck)
    outputs = machine.verdict(quick, True)
    assert text_of(outputs) == ""
    machine.verdict(*of_type(outputs, RunCheck), False)
    assert machine.receive(chat_reads("secret ")[0]) == machine.receive_eof() == []
    assert text_of(machine.verdict(slow, True)) == "a "
    assert [failure.requirement for failure in machine.streaming_failures] == ["bool"]


def test_a_match_is_reported_once_even_if_its_body_then_ends():
    body = msgspec.json.encode({"choices": [{"message": {"content": "One. A secret."}}]})
    for reads in (body, sse(chunk(content="One. A secret."), {"error": "no"})):
        machine, outputs = run(
            "openai_chat", reads, chunking="sentence", requirements=[Forbid("secret"), bool]
        )
        assert (len(machine.streaming_failures), text_of(outputs)) == (1, "One. ")


def test_with_hold_a_rejection_waits_for_nothing():
    machine = started(chunking="word", requirements=[BESIDE, len], hold=True)
    quick, _ = of_type(machine.receive(chat_reads("a b c")[0]), RunCheck)
    machine.verdict(*of_type(machine.verdict(quick, True), RunCheck), False)
    assert machine.state == "failed"


@pytest.mark.parametrize("verdict", [(False,), (0,), ([], None)])
def test_whatever_is_false_fails(verdict):
    machine, outputs = read(
        "a", requirements=[Forbid("z"), ChunkCheck(lambda _: Verdict(*verdict), name="n")]
    )
    assert (machine.error.message, text_of(outputs)) == ("rejected by n: it did not pass", "")


def test_no_check_sees_what_a_forbid_has_not_passed():
    checks = [ChunkCheck(bool, chunking="word"), Forbid("top secret")]
    _, outputs = read("A top s", "ecret.", chunking="paragraph", requirements=checks)
    assert [check.chunk for check in of_type(outputs, RunCheck)] == ["A "]


@pytest.mark.parametrize("own", [False, True])
def test_a_chunk_moves_on_as_soon_as_a_forbid_lets_go_of_it(own):
    checks = [Forbid("top secret"), *[ChunkCheck(bool, chunking="word")] * own]
    machine = started(chunking="paragraph" if own else "word", requirements=checks)
    outputs = [machine.receive(data) for data in chat_reads("top s", "p")[:2]]
    assert [bool(of_type(step, RunCheck | ChunkEvent)) for step in outputs] == [False, True]


def test_a_strategy_that_raises_at_the_end_fails_the_stream_without_quoting():
    class Once(ChunkingStrategy):
        calls = 0

        def split(self, text):
            self.calls += 1
            return [] if self.calls == 1 else {}[text]

    error = read("hidden", chunking=Once())[0].error
    assert error.message == "the chunking strategy failed: it raised KeyError"


def test_a_strategy_that_alters_the_text_fails_the_stream():
    class Lossy(ChunkingStrategy):
        def split(self, text):
            return text.split(" ")[:-1]

    error = read("a b c", chunking=Lossy())[0].error
    assert error.code == "check_error" and "Lossy.split altered" in error.message


@pytest.mark.parametrize("hold", [False, True])
@pytest.mark.parametrize("result", [True, False, None])
def test_final_checks(hold, result):
    judge = FinalCheck(lambda response: response.text == "a b" and result, name="judge")
    machine, outputs = read("a ", "b", requirements=[judge], hold=hold)
    kinds = [output.type for output in outputs]
    assert machine.final_validations == [Validation("judge", result)]
    assert of_type(outputs, FullValidationEvent)[0].passed == bool(result) == ("end" in kinds)
    assert text_of(outputs) == machine.snapshot().text == ("" if hold and not result else "a b")
    assert outputs[kinds.index("streaming_done")].full_text == ("" if hold else "a b")
    if result:
        assert (kinds.index("delta") > kinds.index("full_validation")) == hold
    else:
        assert machine.error.partial.finish_reason == "error"
        assert machine.error.message.endswith("undecided") == (result is None)


def test_hold_alone_releases_at_the_end():
    kinds = [output.type for output in read("a", hold=True)[1]]
    assert kinds.index("delta") > kinds.index("streaming_done")
    assert "full_validation" not in kinds


@pytest.mark.parametrize("check", [FinalCheck(lambda _: False), MaxLength(1)])
def test_a_rejected_answer_does_not_keep_the_providers_finish_reason(check):
    machine, _ = run("openai_chat", sse(chunk("length", content="ab")), requirements=[check])
    assert machine.error.partial.finish_reason == "error"


@pytest.mark.parametrize(("text", "reason"), [("a", "length"), ("a s", "error")])
def test_nor_does_a_snapshot_while_text_is_held(text, reason):
    machine = started(requirements=[Forbid("secret")])
    machine.receive(sse(chunk(content=text[:2]), chunk("length", content=text[2:])))
    assert machine.snapshot().finish_reason == reason


@pytest.mark.parametrize(
    "options", [{"hold": True}, {"requirements": [bool]}, {"chunking": "word"}]
)
def test_bytes_that_no_check_saw_leave_only_if_nothing_is_guarded(options):
    choices = [{"index": i, "message": {"content": text}} for i, text in enumerate(["a", "QQ"])]
    for body in (b"<p>QQ</p>\n", msgspec.json.encode({"choices": choices})):
        _, outputs = run("openai_chat", body, **options)
        assert ("QQ" in repr(outputs)) == ("chunking" in options)


def test_max_length_starts_afresh_with_each_stream():
    limit = MaxLength(4)
    assert [read("ab", "cd", requirements=[limit])[0].state for _ in range(2)] == ["done"] * 2
    assert read("ab", "cd", "e", requirements=[limit])[0].error.partial.text == "abcd"


def test_containers_do_not_carry_over_and_other_objects_are_shared():
    class NoRepeats:
        def __init__(self):
            self.seen, self.client = {"chunks": []}, object()

        def check(self, chunk):
            self.seen["chunks"].append(chunk)
            return self.seen["chunks"].count(chunk) == 1

        __call__ = check

    subclass = type("Subclass", (NoRepeats, Requirement), {})()
    assert subclass.fresh().client is subclass.client
    for check in (subclass, NoRepeats()):
        assert [read("a", requirements=[check])[0].state for _ in range(2)] == ["done"] * 2
        assert read("a", "a", requirements=[check])[0].state == "failed"


def test_decodes_as():
    kind = msgspec.defstruct("Tide", [("height", int)], forbid_unknown_fields=True)
    assert read('{"height": 3}', requirements=[DecodesAs(kind)])[0].state == "done"
    wrong = read('{"height": "3"}', requirements=[DecodesAs(kind)])[0].error
    assert wrong.message.endswith("Expected `int`, got `str` - at `$.height`")
    assert "hidden" not in read('{"hidden": 3}', requirements=[DecodesAs(kind)])[0].error.message


@pytest.mark.parametrize(
    ("kind", "text", "why"),
    [
        (Literal["a"], '"x - at hidden"', "Invalid enum value"),
        (list[Literal["a"]], '["it\'s hidden"]', "Invalid enum value - at `$[0]`"),
        (Literal[1], "4711", "Invalid enum value"),
    ],
)
def test_decodes_as_says_where_and_never_quotes(kind, text, why):
    assert read(text, requirements=[DecodesAs(kind)])[0].error.message.endswith(f"decode: {why}")


@pytest.mark.parametrize("given", [MaxLength, "text", Requirement()])
def test_what_would_check_nothing_is_refused(given):
    with pytest.raises(TypeError):
        started(requirements=[given])
