"""`--trace` marks what the machine did."""

import io
import json

import pytest

from lmwire import ChunkCheck, Forbid
from lmwire_adapters.cli import main
from lmwire_statecharts import FORMATS
from lmwire_statecharts.trace import trace
from tests.support import HARD_CASES, ROOT, chat_reads, each_case, run

ANSWER = ROOT / "docs" / "examples" / "answer.sse"
DONE = ["start", "first_frame", "end_of_input", "all_passed"]
HELLO = chat_reads("Hello", " there")


def triggers(*args, **options):
    return [row.trigger for row in trace(*args, **options)]


def exchange(n, status, body, how="eof", **request):
    names = {"provider": "openai_chat", "dialect": "openai_chat", "model": "m"}
    sent = {"method": "POST", "path": "/", "headers": {}, "body": {}}
    return [
        {"type": "request", "n": n, **names, **sent, **request},
        {"type": "head", "n": n, "at": 0, "status": status, "headers": {}},
        {"type": "read", "n": n, "at": 0, "text": body.decode()},
        {"type": "end", "n": n, "at": 0, "how": how, "code": "transport"},
    ]


def recording(*lines):
    return "\n".join(map(json.dumps, [{"lmwire_recording": 1}, *lines])).encode()


def test_a_whole_answer_goes_to_done():
    assert triggers(ANSWER) == DONE


def test_a_cut_answer_fails_while_streaming():
    assert triggers(HELLO[0]) == ["start", "first_frame", "error"]


def test_an_empty_body_never_streams():
    assert triggers(b"", "anthropic") == ["start", "error"]


def test_a_match_is_a_rejection_where_it_is_confirmed():
    body = b"".join(HELLO)
    assert triggers(body, requirements=[Forbid("Hello")]) == [*DONE[:2], "rejection"]
    assert triggers(body, requirements=[Forbid("there$")]) == [*DONE[:3], "rejection"]


def test_each_exchange_of_a_recording_is_traced():
    file = recording(
        *exchange(0, 429, b"{}"),
        *exchange(1, 200, HELLO[0], how="error"),
        *exchange(2, 200, b"".join(HELLO)),
    )
    assert triggers(file) == ["start", "error", "start", "first_frame", "error", *DONE]


def test_a_retry_shows_on_the_supervisors_chart_with_its_cause():
    busy = b'{"error": {"message": "try again in 3000s"}}'
    file = recording(*exchange(0, 429, busy), *exchange(1, 200, b"".join(HELLO), retry_of=0))
    fired = trace(file)
    steps = [step.trigger for step in fired.steps if step.chart == "supervisor"]
    assert steps == ["start", "retry", "backoff_over", "release", "succeed"]
    assert [(chart, cause.code) for chart, (cause,) in fired.causes.items()] == [
        ("machine", "rate_limit")
    ]


def test_back_pressure_shows_among_the_phases():
    steps = trace(b"".join(HELLO), requirements=[ChunkCheck(bool)]).steps
    assert "waiting_for_verdicts" in {step.dest for step in steps}


def test_a_recorded_stop_sequence_still_cuts():
    stop = {"field": "config.stop", "action": "client_side", "reason": ""}
    file = recording(*exchange(0, 200, HELLO[0], how="closed", stop=["ll"], adaptations=[stop]))
    assert triggers(file) == DONE


@each_case([case for case in HARD_CASES if case["status"] == 200])
def test_the_path_is_unbroken_and_ends_where_the_machine_does(case):
    rows = trace(case["path"], case["dialect"])
    machine, _ = run(case["dialect"], case["path"].read_bytes())
    assert [*(row.source for row in rows), machine.state] == ["idle", *(row.dest for row in rows)]


@pytest.mark.parametrize("format", ["mermaid", "dot", "scxml"])
def test_the_command_draws_the_trace(format, capsys):
    options = ["--trace", str(ANSWER), "--dialect", "openai_chat", "--forbid", "capital"]
    assert main(["chart", "--format", format, *options]) == 0
    fired = trace(ANSWER, requirements=[Forbid("capital")])
    assert fired[-1].trigger == "rejection"
    assert capsys.readouterr().out == FORMATS[format](fired, None, "states")


def test_the_trace_may_come_from_standard_input(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(HELLO[0])))
    assert main(["chart", "--trace", "-"]) == 0
    assert 'streaming ==>|"rejection, abort, <b>▶ error</b>' in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--forbid", "x"], "need --trace"),
        (["--trace", "absent.sse"], "absent.sse"),
        (["--trace", str(ROOT / "LICENSE")], "cannot tell the body's dialect"),
        (["--trace", str(ANSWER), "--dialect", "morse"], "unknown"),
        (["--trace", str(ANSWER), "--forbid", "("], "missing )"),
    ],
)
def test_bad_input_gets_a_message_and_no_chart(options, message, capsys):
    assert main(["chart", *options]) == 1
    out, err = capsys.readouterr()
    assert out == ""
    assert message in err
