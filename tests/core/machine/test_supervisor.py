"""The supervisor, with no IO: its policy, and its invariants under any order of inputs."""

import json
from collections import Counter

import pytest
import transitions
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from lmwire import (
    CancelTimer,
    CloseSource,
    FinalCheck,
    Forbid,
    Message,
    MisuseError,
    Request,
    Retry,
    RetryEvent,
    RunCheck,
    SendRequest,
    SetTimer,
    SpanEnd,
    SpanStart,
    StreamSupervisor,
    TransportError,
    UnsupportedFeatureError,
    Upstream,
    Usage,
    Verdict,
)
from lmwire.machine import supervisor_chart as chart
from lmwire.machine.table import load_table
from tests.support import REQUEST, chat_reads, chunk, of_type, sse, text_of

GOOD = (200, b"".join(chat_reads("Good.")))
BUSY, NO_KEY = (503, b"busy"), (401, b"who?")
KIND = FinalCheck(lambda response: Verdict("Good" in response.text, "be kind"), name="kind")


def play(*replies, request=REQUEST, **options):
    """Answer each request with the next reply. Back-offs pass at once."""
    supervisor, replies = StreamSupervisor("openai_chat", request, **options), list(replies)
    outputs = supervisor.start()
    for output in outputs:  # grows as it goes
        if isinstance(output, SendRequest) and replies:
            status, body, *headers = replies.pop(0)
            outputs += supervisor.receive_head(status, *headers)
            outputs += (caused := supervisor.receive(body))
            if not of_type(caused, CloseSource):
                outputs += supervisor.receive_eof()
        elif isinstance(output, RunCheck):
            outputs += supervisor.verdict(output, supervisor.run_check(output))
        elif isinstance(output, SetTimer) and output.name == "backoff" and replies:
            outputs += supervisor.timer_fired("backoff")
    return supervisor, outputs


def sent(outputs):
    return [json.loads(action.prepared.body) for action in of_type(outputs, SendRequest)]


def endings(supervisor):
    return [attempt.failure and attempt.failure.code for attempt in supervisor.attempts]


def answer(text, tokens):
    usage = {"choices": [], "usage": {"prompt_tokens": tokens, "completion_tokens": 1}}
    return 200, sse(chunk("stop", content=text), usage, b"[DONE]")


def test_every_action_and_condition_is_a_method():
    names = [
        name for row in chart.TABLE + chart.INPUTS for name in (*row.actions, row.condition) if name
    ]
    assert all(hasattr(StreamSupervisor, f"_{name}") for name in names)


@pytest.mark.parametrize(
    "body",
    [b"", b": ping\n\n", sse(chunk(role="assistant")), b'data: {"id": "c', b'{"choices": [{"mess'],
)
def test_a_stream_cut_before_any_content_is_retried_however_it_ended(body):
    assert play((200, body), GOOD)[0].response.text == "Good."


def test_text_that_was_held_back_does_not_stand_in_the_way_of_a_retry():
    supervisor, outputs = play((200, chat_reads("Bad")[0]), GOOD, hold=True)
    assert text_of(outputs) == supervisor.response.text == "Good."


def test_state_that_came_before_any_content_is_not_released_with_another_answer():
    start = sse({"type": "message_start", "message": {"id": "first"}})
    block = {"type": "redacted_thinking", "data": "opaque"}
    hidden = [
        {"type": "content_block_start", "content_block": block},
        {"type": "content_block_stop"},
    ]
    supervisor = StreamSupervisor("anthropic", REQUEST)
    outputs = supervisor.start() + supervisor.receive(start + sse(*hidden))
    outputs += supervisor.abort(OSError())
    assert supervisor.phase == "backing_off" and supervisor.state == "started"
    assert not {"start", "delta", "error"} & {output.type for output in outputs}


def test_each_upstream_gets_its_own_retries_and_model():
    fallbacks = [Upstream("groq", "other")]
    supervisor, outputs = play(BUSY, BUSY, BUSY, GOOD, fallbacks=fallbacks, retries=1)
    assert [(a.provider, a.model) for a in supervisor.attempts] == [
        *[("openai_chat", "m")] * 2,
        *[("groq", "other")] * 2,
    ]
    assert [action.upstream for action in of_type(outputs, SendRequest)] == [0, 0, 1, 1]
    assert [body["model"] for body in sent(outputs)] == ["m", "m", "other", "other"]
    assert [event.kind for event in of_type(outputs, RetryEvent)] == ["retry", "fallback", "retry"]


def test_the_table_runs_the_same_on_the_stock_classes(monkeypatch):
    replies = BUSY, NO_KEY, answer("Bad.", 1), GOOD
    options = {"fallbacks": ["groq"], "repair": 1, "requirements": [KIND]}
    supervisor, outputs = play(*replies, **options)
    assert [trigger for _, trigger in supervisor.path] == [
        *("start", "retry", "backoff_over", "fall_back", "repair", "release", "succeed")
    ]
    table = load_table(
        StreamSupervisor, chart.SupervisorPhase, chart.TABLE + chart.INPUTS, transitions.Machine
    )
    monkeypatch.setattr(StreamSupervisor, "_triggers", table)
    assert play(*replies, **options)[1] == outputs


def test_a_wait_that_is_too_long_goes_to_the_fallback():
    limited = (429, b"", {"retry-after": "3600"})
    assert endings(play(limited, GOOD, fallbacks=["groq"])[0]) == ["rate_limit", None]


def test_a_wait_that_would_outlast_the_deadline_goes_to_the_fallback():
    limited = (429, b"", {"retry-after": "6"})
    supervisor, _ = play(limited, limited, GOOD, fallbacks=["groq"], deadline=10)
    assert [attempt.provider for attempt in supervisor.attempts] == [*["openai_chat"] * 2, "groq"]


@pytest.mark.parametrize("timer", ["drain", "first_token"])
@pytest.mark.parametrize(
    ("status", "body", "code"),
    [(401, b"", "auth"), (401, b"who?", "auth"), (*answer("", 1), None)],
)
def test_a_body_that_stays_open_does_not_turn_its_outcome_into_a_timeout(timer, status, body, code):
    supervisor = StreamSupervisor("openai_chat", REQUEST, first_token_timeout=1)
    supervisor.start(), supervisor.receive_head(status), supervisor.receive(body)
    supervisor.timer_fired(timer)
    assert supervisor.finished and endings(supervisor) == [code]


def test_retry_after_zero_backs_off_and_seeds_spread_the_waits():
    now = (429, b"", {"retry-after": "0"})
    waits = {of_type(play(now, seed=seed)[1], SetTimer)[-1].seconds for seed in "abcd"}
    assert len(waits) == 4 and all(0.375 <= wait <= 0.5 for wait in waits)


def test_a_rejection_is_not_the_providers_failure():
    supervisor, _ = play(
        answer("Bad.", 1), GOOD, fallbacks=["groq"], requirements=[KIND], hold=True
    )
    assert endings(supervisor) == ["rejected"]


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (UnsupportedFeatureError("no"), "unsupported_feature"),
        (TransportError("retryable, but nothing would prepare it again"), "transport"),
        (FileNotFoundError("a.png"), "not_configured"),
    ],
)
def test_a_fallback_that_cannot_take_the_request_is_passed_over(error, code):
    def refuse(request, stream):
        raise error

    supervisor, outputs = play(NO_KEY, GOOD, fallbacks=[Upstream("groq", prepare=refuse), "groq"])
    assert endings(supervisor) == ["auth", code, None]
    assert len(of_type(outputs, SendRequest)) == len(of_type(outputs, CloseSource)) == 2


def test_repair_shows_the_draft_and_the_reasons_and_sums_the_usage():
    supervisor, outputs = play(
        answer("Bad.", 10), answer("Good.", 20), repair=1, requirements=[KIND]
    )
    _, draft, feedback = sent(outputs)[1]["messages"]
    assert (draft["role"], draft["content"], feedback["role"]) == ("assistant", "Bad.", "user")
    assert "kind: be kind" in feedback["content"]
    assert text_of(outputs) == "Good." and "Bad." not in repr(of_type(outputs, RetryEvent))
    assert (supervisor.usage, supervisor.response.usage) == (Usage(30, 2), Usage(20, 1))


def test_repair_answers_each_call_of_the_draft():
    call = {"id": "c1", "function": {"name": "rm", "arguments": "{}"}}
    calling = 200, sse(chunk("tool_calls", tool_calls=[call]), b"[DONE]")
    _, outputs = play(calling, GOOD, repair=1, requirements=[KIND])
    result = sent(outputs)[1]["messages"][-1]
    assert (result["role"], result["tool_call_id"]) == ("tool", "c1")
    assert "be kind" in result["content"]


@pytest.mark.parametrize("draft", ["", " ", "Bad from the start", "Fine, then Bad"])
@pytest.mark.parametrize("prefill", [[], [Message.assistant("Well:")]])
def test_the_roles_of_a_repair_alternate_however_little_is_left_of_the_draft(draft, prefill):
    request = Request("m", [Message.user("hi"), *prefill])
    options = {"repair": 1, "requirements": [Forbid("Bad"), KIND]}
    _, outputs = play(answer(draft, 1), GOOD, request=request, **options)
    messages = sent(outputs)[1]["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant", "user"]
    assert messages[1]["content"] and ("Well:" in str(messages[1])) == bool(prefill)
    assert ("It was stopped" in messages[2]["content"]) == ("Bad" in draft)


def test_a_draft_that_was_cut_does_not_end_in_thinking():
    blocks = [{"type": "text", "text": "Hello. "}, {"type": "redacted_thinking", "data": "opaque"}]
    body = {"type": "message", "content": [*blocks, {"type": "text", "text": "Bad"}]}
    supervisor = StreamSupervisor("anthropic", REQUEST, repair=1, requirements=[Forbid("Bad")])
    outputs = supervisor.start() + supervisor.receive(json.dumps(body).encode())
    outputs += supervisor.receive_eof()
    assert sent(outputs)[1]["messages"][1]["content"] == blocks[:1]


def test_repairs_run_out():
    supervisor, outputs = play(*[answer("Bad.", 1)] * 4, repair=2, requirements=[KIND])
    assert (endings(supervisor), text_of(outputs)) == (["rejected"] * 3, "")


def test_the_deadline_in_a_back_off_names_the_failure_before_it():
    supervisor, _ = play(BUSY, deadline=1)
    outputs = supervisor.timer_fired("deadline")
    assert supervisor.error.code == "timeout" and "busy" in supervisor.error.message
    assert of_type(outputs, SpanEnd)[0].attributes["error.type"] == "timeout"
    assert CancelTimer("backoff") in outputs


def test_the_deadline_covers_checks_but_spares_an_answer_that_is_whole():
    for requirements, state in (([KIND], "failed"), ([], "done")):
        supervisor = StreamSupervisor("openai_chat", REQUEST, requirements=requirements, deadline=1)
        supervisor.start(), supervisor.receive(GOOD[1]), supervisor.timer_fired("deadline")
        assert supervisor.state == state


def test_content_stops_the_first_token_timer_though_a_guard_holds_it():
    supervisor = StreamSupervisor("openai_chat", REQUEST, hold=True, first_token_timeout=1)
    supervisor.start()
    assert not supervisor.receive(b": ping\n\n" + sse(chunk(role="assistant", content="")))
    assert CancelTimer("first_token") in supervisor.receive(chat_reads("Hi")[0])
    assert supervisor.timer_fired("first_token") == []


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"dedline": 1}, TypeError, r"StreamSupervisor\(\).*dedline"),
        ({"deadline": "1"}, TypeError, "deadline"),
        ({"first_token_timeout": -1}, ValueError, "first_token_timeout"),
        ({"retries": -1}, ValueError, "retries"),
        ({"fallbacks": ["grok"]}, ValueError, "grok"),
    ],
)
def test_bad_options_are_refused_by_name(options, error, words):
    with pytest.raises(error, match=words):
        StreamSupervisor("openai_chat", REQUEST, **options)


@pytest.mark.parametrize("secrets", [["sk-1"], "sk-1", iter(["sk-1"])])
def test_a_cause_is_kept_unless_its_traceback_would_show_a_key(secrets):
    plain, wrapper = OSError("reset"), OSError("not HTTP")
    wrapper.__cause__ = ValueError("illegal status line: sk-1")
    upstream = Upstream("groq", secrets=secrets)
    supervisor = StreamSupervisor(upstream, REQUEST, retries=3)
    supervisor.start()
    for error in (plain, OSError("sk-1"), wrapper, OSError("sk-1")):
        supervisor.timer_fired("backoff"), supervisor.abort(error)
    assert [machine.cause for machine in supervisor.machines] == [plain, None, None, None]
    assert supervisor.cause is None and "sk-1" not in repr(supervisor.attempts)


def test_an_upstream_does_not_show_its_secrets():
    assert "sk-1" not in repr(Upstream("groq", secrets=["sk-1"]))


class AnyOrder(RuleBasedStateMachine):
    """Each attempt's text is its own number, so a splice would show."""

    @initialize(
        guards=st.sampled_from([[], [Forbid("bad")], [bool, FinalCheck(bool), Forbid("bad")]]),
        repair=st.sampled_from([0, 0, 2]),
    )
    def make(self, guards, repair):
        self.supervisor = StreamSupervisor(
            "openai_chat",
            REQUEST,
            fallbacks=["groq"],
            retries=Retry(1),
            repair=repair,
            requirements=guards,
            first_token_timeout=1,
            deadline=2,
        )
        self.outputs, self.timers, self.open, self.over = [], set(), False, False
        self.give(self.supervisor.start)

    def give(self, method, *args):
        outputs = method(*args)
        assert not (self.over and outputs)
        self.outputs += outputs
        for output in outputs:
            if isinstance(output, SendRequest | CloseSource):
                assert self.open == isinstance(output, CloseSource)
                self.open = not self.open
            elif isinstance(output, SetTimer | CancelTimer):
                assert (output.name in self.timers) == isinstance(output, CancelTimer)
                self.timers ^= {output.name}

    @rule(status=st.sampled_from([200, 401, 503]))
    def head(self, status):
        phase = self.supervisor.machine.phase
        try:
            self.give(self.supervisor.receive_head, status)
        except MisuseError:
            assert self.supervisor.machine.phase == phase

    @rule(kinds=st.lists(st.sampled_from(["role", "text", "bad", "end", "error"]), max_size=3))
    def receive(self, kinds):
        reads = {
            "role": sse(chunk(role="assistant")),
            "text": sse(chunk(content=str(len(self.supervisor.attempts)))),
            "bad": sse(chunk(content="bad")),
            "end": sse(chunk("stop"), b"[DONE]"),
            "error": sse({"error": {"code": 503}}),
        }
        self.give(self.supervisor.receive, b"".join(reads[kind] for kind in kinds))

    @rule()
    def eof(self):
        self.give(self.supervisor.receive_eof)

    @rule(back=st.integers(1, 4), result=st.sampled_from([True] * 5 + [False, False, OSError()]))
    def verdict(self, back, result):
        for check in of_type(self.outputs, RunCheck)[-back:]:
            self.give(self.supervisor.verdict, check, result)

    @precondition(lambda self: self.timers)
    @rule(name=st.sampled_from(["backoff"] * 6 + ["first_token", "drain"] * 2 + ["deadline"]))
    def timer(self, name):
        was_set, before = name in self.timers, len(self.outputs)
        was_open = self.open
        self.timers.discard(name)
        self.give(self.supervisor.timer_fired, name)
        if was_set and was_open:  # drivers rely on this to interrupt a read for good
            assert of_type(self.outputs[before:], CloseSource)

    @rule(error=st.sampled_from([None, OSError(), OSError(), *[False] * 8]))
    def abort(self, error):
        if error is not False:
            self.give(self.supervisor.abort, error)

    @invariant()
    def holds(self):
        supervisor, outputs = self.supervisor, self.outputs
        kinds = Counter(output.type for output in outputs)
        assert supervisor.finished >= self.over
        over = self.over = supervisor.finished
        assert over == (supervisor.state in ("done", "failed"))
        assert kinds["end"] + kinds["error"] == kinds["completed"] == over
        assert kinds["end"] == (supervisor.response is not None)
        assert kinds["error"] == (supervisor.error is not None)
        assert kinds["start"] <= 1 and (kinds["start"] or not (kinds["delta"] or kinds["end"]))
        assert kinds["send_request"] == len(supervisor.attempts)
        digits = {character for character in text_of(outputs) if character.isdigit()}
        assert digits <= {str(len(supervisor.attempts))}
        assert text_of(outputs) == supervisor.snapshot().text
        open_spans = []
        for action in of_type(outputs, SpanStart | SpanEnd):
            if isinstance(action, SpanStart):
                open_spans.append(action.span)
            else:
                assert open_spans.pop() == action.span
            assert open_spans in ([], ["stream"], ["stream", "generation"])
        assert [span.span for span in of_type(outputs, SpanStart)].count("stream") == 1
        if over:
            assert not (open_spans or self.open or self.timers or supervisor.wants_data)
            assert outputs[-1].type == "completed"


TestAnyOrder = AnyOrder.TestCase
