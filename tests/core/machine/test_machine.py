"""The machine's contract: every state and input, and the invariants under any order of inputs."""

import logging
from collections import Counter, UserDict
from types import SimpleNamespace

import pytest
import transitions
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from lmwire import (
    CleanupWarningEvent,
    CloseSource,
    Dialect,
    FinalCheck,
    Forbid,
    MisuseError,
    Phase,
    RunCheck,
    SpanEnd,
    SpanStart,
    StreamEndEvent,
    StreamMachine,
)
from lmwire.dialects.openai_chat import wire
from lmwire.kit import Reader
from lmwire.machine import machine_chart as statechart
from lmwire.machine.table import Transition, load_table
from tests.support import REQUEST, chat_reads, chunk, of_type, run, sse, text_of

TEXT, ENDING = chat_reads("Hi. ")
FRAME = wire.Chunk(choices=[wire.Choice(delta=wire.Delta(content="Hi"))])
INPUTS = {
    "start": lambda m, check: m.start(),
    "head": lambda m, check: m.receive_head(200, {}),
    "bytes": lambda m, check: m.receive(TEXT),
    "frame": lambda m, check: m.receive_frame(FRAME),
    "eof": lambda m, check: m.receive_eof(),
    "verdict": lambda m, check: m.verdict(check, True),
    "break": lambda m, check: m.abort(OSError("reset")),
    "abort": lambda m, check: m.abort(),
    "time_out": lambda m, check: m.time_out(),
}
# What each input leads to, in the order above. "!" raises, and "-" changes and outputs nothing.
EXPECTED = {
    "idle": "awaiting_head ! ! ! ! ! failed failed failed",
    "awaiting_head": "! awaiting_frame reading reading failed ! failed failed failed",
    "awaiting_frame": "! ! reading reading failed ! failed failed failed",
    "reading_error_body": "! ! - - failed ! failed failed failed",
    "reading": "! ! reading reading failed ! failed failed failed",
    "waiting_for_verdicts": "! ! - - settling reading failed failed failed",
    "draining": "! ! failed failed final_checks ! final_checks failed failed",
    "chunk_checks": "! ! - - - final_checks - failed failed",
    "final_checks": "! ! - - - done - failed failed",
    "settling": "! ! - - - failed failed failed failed",
    "done": "! ! - - - - - - -",
    "failed": "! ! - - - - - - -",
}
# The inputs that lead to each phase.
ROUTES = {
    "idle": [],
    "awaiting_head": ["start"],
    "awaiting_frame": ["start", "head"],
    "reading_error_body": ["start", "error_head"],
    "reading": ["start", "bytes"],
    "waiting_for_verdicts": ["start", "bytes"],
    "draining": ["start", "bytes", "ending"],
    "chunk_checks": ["start", "bytes", "ending", "eof"],
    "final_checks": ["start", "bytes", "ending", "eof"],
    "settling": ["start", "bytes", "eof"],
    "done": ["start", "bytes", "ending", "eof", "verdict"],
    "failed": ["start", "abort"],
}
STEPS = {
    **INPUTS,
    "error_head": lambda m, check: m.receive_head(500),
    "ending": lambda m, check: m.receive(ENDING),
}


def machine_in(phase):
    """A machine in that phase, and the last check that it asked for."""
    phase = {"started": "awaiting_head", "streaming": "reading"}.get(phase, phase)
    waits = phase in ("waiting_for_verdicts", "chunk_checks", "settling")
    machine = StreamMachine(
        "openai_chat", REQUEST, requirements=[bool] * waits + [FinalCheck(bool)]
    )
    check = RunCheck(99, "unknown")
    for step in ROUTES[phase]:
        check = next(iter(of_type(STEPS[step](machine, check), RunCheck)), check)
    assert machine.phase == phase
    return machine, check


@pytest.fixture(params=["fast classes", "stock classes"])
def either_classes(request, monkeypatch):
    if request.param == "stock classes":
        table = load_table(
            StreamMachine, Phase, statechart.TABLE + statechart.INPUTS, transitions.Machine
        )
        monkeypatch.setattr(StreamMachine, "_triggers", table)


@pytest.mark.parametrize("phase", Phase)
def test_every_phase_and_input(phase, either_classes):
    for name, expected in zip(INPUTS, EXPECTED[phase].split(), strict=True):
        machine, check = machine_in(phase)
        if expected == "!":
            with pytest.raises(MisuseError):
                INPUTS[name](machine, check)
        else:
            assert INPUTS[name](machine, check) == [] or expected != "-", name
        assert machine.phase == (phase if expected in "!-" else expected), name
        assert machine.phase in statechart.PHASES[machine.state]


@pytest.mark.parametrize("classes", [(), (transitions.Machine,)], ids=["fast", "stock"])
def test_a_row_whose_condition_is_false_does_not_fire(classes):
    rows = [
        Transition("go", (Phase.IDLE,), Phase.DONE, condition="is_ready"),
        Transition("go", (Phase.IDLE,), Phase.FAILED),
        Transition("go", (Phase.FAILED,), Phase.DONE, condition="is_ready"),
    ]

    class Stream(SimpleNamespace):
        def _is_ready(self, ready):
            return ready

    stream = Stream(phase=Phase.IDLE, path=[])
    go = load_table(Stream, Phase, rows, *classes)["go"]
    assert go(stream, False)
    assert not go(stream, False)
    assert stream.phase is Phase.FAILED
    assert go(stream, True)
    assert stream.phase is Phase.DONE
    assert stream.path == [(Phase.IDLE, "go"), (Phase.FAILED, "go")]


def test_every_action_in_the_tables_is_a_method():
    rows = statechart.TABLE + statechart.INPUTS
    assert all(hasattr(StreamMachine, f"_{action}") for row in rows for action in row.actions)


def test_the_order_of_outputs():
    machine, outputs = run("openai_chat", chat_reads("Hi"))
    assert [output.type for output in outputs] == [
        *("span_start", "span_start", "start", "span_event", "delta", "close_source"),
        *("span_end", "streaming_done", "end", "span_end", "completed"),
    ]
    assert [span.span for span in of_type(outputs, SpanStart | SpanEnd)] == [
        *("stream", "generation", "generation", "stream")
    ]
    assert machine.triggers == ["start", "first_frame", "end_of_input", "all_passed"]


def test_a_head_comes_once_and_before_any_bytes():
    for first in (lambda m: m.receive_head(200), lambda m: m.receive(b"da")):
        machine, _ = machine_in("started")
        first(machine)
        with pytest.raises(MisuseError):
            machine.receive_head(200)


def test_nor_does_it_come_after_a_frame_or_an_empty_read_that_follows_bytes():
    for inputs in (lambda m: m.receive_frame(FRAME), lambda m: m.receive(b"da") + m.receive(b"")):
        machine, _ = machine_in("started")
        inputs(machine)
        with pytest.raises(MisuseError):
            machine.receive_head(200)


def test_a_machine_with_no_requirements_knows_no_check():
    machine = StreamMachine("openai_chat", REQUEST)
    machine.start()
    for call in (machine.run_check, lambda check: machine.verdict(check, True)):
        with pytest.raises(MisuseError):
            call(RunCheck(1, "unknown"))
    assert machine.wants_data
    assert machine.streaming_failures == machine.final_validations == []


def test_only_a_frame_starts_the_streaming():
    machine, _ = machine_in("started")
    machine.receive(TEXT[:9])
    assert machine.state == "started" and machine.wants_data


def test_an_error_body_ends_at_a_mebibyte_or_with_the_connection():
    for ending in (lambda m: m.receive(b"x" * (1 << 20)), lambda m: m.abort(OSError())):
        machine, _ = machine_in("started")
        machine.receive_head(429)
        machine.receive(b"slow down")
        ending(machine)
        assert machine.error.code == "rate_limit"


@pytest.mark.parametrize(("error", "trigger"), [(None, "abort"), (OSError(), "error")])
def test_an_abort_does_not_wait_for_checks(error, trigger):
    machine = StreamMachine("openai_chat", REQUEST, requirements=[bool])
    machine.start()
    machine.receive(TEXT)
    machine.abort(error)
    assert (machine.state, machine.triggers[-1]) == ("failed", trigger)


def test_the_first_fault_is_the_streams():
    machine = StreamMachine("openai_chat", REQUEST, requirements=[bool])
    machine.start()
    machine.receive(TEXT + sse({"error": "no"}))
    machine.abort(OSError())
    assert machine.error.code == "provider"


@pytest.mark.parametrize("passed", [True, False])
def test_a_read_error_while_validating_is_a_warning_if_the_answer_stands(passed):
    machine, _ = machine_in("streaming")
    machine.receive(sse(chunk("stop")))
    (check,) = of_type(machine.receive_eof(), RunCheck)
    outputs = machine.abort(OSError()) + machine.verdict(check, passed)
    assert len(of_type(outputs, CleanupWarningEvent)) == passed


def test_a_read_error_after_the_terminator_of_a_broken_answer_is_no_warning():
    call = chunk(
        "tool_calls", tool_calls=[{"id": "c", "function": {"name": "f", "arguments": "{"}}]
    )
    machine = StreamMachine("openai_chat", REQUEST)
    outputs = machine.start() + machine.receive(sse(call, b"[DONE]")) + machine.abort(OSError())
    assert machine.error.rule == "LW-1" and not of_type(outputs, CleanupWarningEvent)


def test_a_fault_closes_the_source_at_once_and_waits_for_the_text_before_it():
    machine = StreamMachine("openai_chat", REQUEST, requirements=[bool])
    outputs = machine.start() + machine.receive(TEXT + sse({"error": "no"}))
    assert (machine.state, machine.phase, machine.wants_data) == ("validating", "settling", False)
    assert of_type(outputs, CloseSource) and of_type(outputs, SpanEnd)[0].error == "no"
    assert text_of(machine.verdict(of_type(outputs, RunCheck)[0], True)) == "Hi. "
    assert (machine.error.message, machine.error.partial.text) == ("no", "Hi. ")


@pytest.mark.parametrize("method", ["read", "usage", "close", "provider_data"])
def test_a_bug_in_a_dialect_is_not_the_providers_fault(method):
    class Careless(Reader):
        frame_type = dict

        def read(self, frame):
            self.text(0, "Hi")
            self.count(frame)
            self.finish("stop")

        def usage(self):
            return None

    setattr(Careless, method, lambda *args: {}["oops"])
    machine, _ = run(Dialect("careless", Careless), sse({}))
    assert machine.error.code == "dialect_error" and "careless" in machine.error.message
    assert type(machine.cause) is KeyError and machine.cause.__traceback__


@pytest.mark.parametrize("status", [200, 502])
@pytest.mark.parametrize("padding", [0, 100, 115, 390])
def test_a_key_is_masked_before_a_preview_is_cut(status, padding):
    key = "sk-" + "Q7/" * 200
    for filler in (b"x", b" "):
        body = b"<p>" + filler * padding + key.encode()
        error = run("openai_chat", body, head=(status, {}), secrets=[key])[0].error
        assert "sk-" not in error.message and "Q7" not in error.message


@pytest.mark.parametrize("secrets", [[""], "not this key"])
def test_secrets_that_could_match_anywhere_leave_messages_whole(secrets):
    assert run("openai_chat", sse({"error": "no"}), secrets=secrets)[0].error.message == "no"


@pytest.mark.parametrize("kind", [list, dict, UserDict])
def test_headers_may_be_reused_by_the_caller(kind):
    headers = kind([("Content-Encoding", "GZIP")])
    machine = StreamMachine("openai_chat", REQUEST)
    machine.start()
    machine.receive_head(200, headers)
    headers.clear()
    assert machine.headers == {"content-encoding": "GZIP"}
    assert machine.is_compressed


@pytest.mark.parametrize("kind", [list, dict, iter])
def test_headers_may_be_bytes(kind):
    headers = kind([(b"Retry-After", b"7"), (b"x-request-id", b"r1")])
    error = run("openai_chat", b"", head=(429, headers))[0].error
    assert (error.retry_after, error.request_id) == (7, "r1")


@pytest.mark.parametrize("body", [TEXT, b""])
def test_a_failed_generation_span_names_the_response_if_one_began(body):
    span = of_type(run("openai_chat", body)[1], SpanEnd)[0]
    assert ("gen_ai.response.model" in span.attributes) == bool(body)


@pytest.mark.parametrize("options", [{}, {"chunking": "word"}])
def test_the_start_event_leaves_at_once_and_before_the_first_chunks_mark(options):
    machine = StreamMachine("openai_chat", REQUEST, **options)
    machine.start()
    assert [output.type for output in machine.receive(TEXT)][:2] == ["start", "span_event"]


def test_what_the_provider_did_not_say():
    machine, outputs = run("openai_chat", chat_reads("Hi"))
    assert of_type(outputs, StreamEndEvent)[0].usage is None
    assert machine.response.model == REQUEST.model
    assert machine.snapshot() == machine.response


def test_a_frame_of_another_type_is_misuse():
    machine, _ = machine_in("streaming")
    with pytest.raises(MisuseError, match="Chunk"):
        machine.receive_frame({"choices": []})
    assert machine.state == "streaming"


def test_decoded_frames_give_the_answer():
    machine = StreamMachine("openai_chat", REQUEST)
    last = wire.Chunk(choices=[wire.Choice(finish_reason="stop")])
    outputs = machine.start() + [o for f in (FRAME, FRAME, last) for o in machine.receive_frame(f)]
    machine.receive_eof()
    assert text_of(outputs) == machine.response.text == "HiHi"


def test_any_buffer_is_taken_and_not_kept():
    buffer = bytearray(TEXT)
    machine, _ = machine_in("started")
    machine.receive(memoryview(buffer)[:20])
    machine.receive(buffer[20:])
    buffer.clear()
    assert machine.snapshot().text == "Hi. "


def test_a_buffer_is_taken_in_mid_stream_too():
    machine, _ = machine_in("streaming")
    assert text_of(machine.receive(memoryview(TEXT))) == "Hi. "


def test_a_read_error_after_the_terminator_is_a_warning():
    machine = StreamMachine("openai_chat", REQUEST)
    machine.start()
    machine.receive(TEXT + ENDING)
    outputs = machine.abort(ConnectionResetError("gone"))
    assert machine.response.text == "Hi. "
    assert of_type(outputs, CleanupWarningEvent)[0].message == "ConnectionResetError: gone"


def test_a_read_error_after_a_mere_finish_reason_is_a_failure():
    machine = StreamMachine("openai_chat", REQUEST)
    machine.start()
    machine.receive(TEXT + sse(chunk("stop")))
    machine.abort(TimeoutError())
    error = machine.error
    assert (error.code, error.retryable, error.partial.finish_reason) == ("timeout", True, "error")


def test_a_snapshot_has_the_usage_so_far_even_after_an_abort():
    machine = StreamMachine("anthropic", REQUEST)
    machine.start()
    machine.receive(sse({"type": "message_start", "message": {"usage": {"input_tokens": 7}}}))
    machine.abort()
    assert machine.error.code == "aborted"
    assert machine.snapshot().usage.input_tokens == machine.error.partial.usage.input_tokens == 7


def test_nothing_is_logged(caplog):
    with caplog.at_level(logging.DEBUG):
        run("openai_chat", chat_reads("Hi"))
    assert not caplog.records


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"anthropic.*groq"):
        StreamMachine("antropic", REQUEST)


READS = [TEXT, ENDING, TEXT[:9], sse(chunk(content="bad ")), sse({"error": "no"}), b"\xff\n\n", b""]


class AnyOrder(RuleBasedStateMachine):
    @initialize(guarded=st.booleans(), hold=st.booleans())
    def make(self, guarded, hold):
        checks = [bool, len, FinalCheck(bool), Forbid("bad")] if guarded else []
        self.machine = StreamMachine("openai_chat", REQUEST, requirements=checks, hold=hold)
        self.outputs = []

    def attempt(self, method, *args):
        before = self.machine.state
        try:
            self.outputs += method(*args)
        except MisuseError:
            assert self.machine.state == before

    @rule()
    def start(self):
        self.attempt(self.machine.start)

    @rule(status=st.sampled_from([200, 200, 429]))
    def head(self, status):
        self.attempt(self.machine.receive_head, status)

    @rule(reads=st.lists(st.sampled_from(READS[:2] * 4 + READS), max_size=3))
    def receive(self, reads):
        for data in reads:
            self.attempt(self.machine.receive, data)

    @rule()
    def eof(self):
        self.attempt(self.machine.receive_eof)

    @rule(back=st.integers(1, 3), result=st.sampled_from([True] * 6 + [None, False, OSError()]))
    def verdict(self, back, result):
        for check in of_type(self.outputs, RunCheck)[-back:]:
            self.attempt(self.machine.verdict, check, result)

    @rule(error=st.sampled_from([None, OSError(), *[False] * 8]))
    def abort(self, error):
        if error is not False:
            self.attempt(self.machine.abort, error)

    @invariant()
    def holds(self):
        machine, kinds = self.machine, Counter(output.type for output in self.outputs)
        over = machine.state in ("done", "failed")
        assert kinds["end"] == (machine.state == "done") == (machine.response is not None)
        assert kinds["error"] == (machine.state == "failed") == (machine.error is not None)
        assert kinds["completed"] == over
        assert len(of_type(self.outputs, CloseSource)) == (over or machine.state == "validating")
        assert kinds["start"] <= 1 and (kinds["start"] or not kinds["delta"])
        assert text_of(self.outputs) == machine.snapshot().text
        if over:
            assert kinds["span_start"] == kinds["span_end"]
            assert self.outputs[-1].type == "completed"
            assert not machine.wants_data


TestAnyOrder = AnyOrder.TestCase


@pytest.mark.parametrize(("stream", "code"), [(True, "stream_assembly"), (False, "provider")])
def test_a_nameless_call_voids_a_complete_call_but_not_a_stream(stream, code):
    call = chunk("tool_calls", content="Hi", tool_calls=[{"id": "c", "function": {}}])
    error = run("openai_chat", sse(call), stream=stream)[0].error
    assert (error.code, error.partial is not None) == (code, stream)
