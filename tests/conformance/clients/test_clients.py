"""`lmwire conform --client`: the grades, programs of every habit, and the shipped shims."""

import json
import os
import shlex
import sys
from fnmatch import fnmatch
from importlib.util import find_spec
from xml.etree import ElementTree

import pytest

from lmwire_adapters.cli import main
from lmwire_conformance.cases.frames import split_frames
from lmwire_conformance.clients import client
from lmwire_conformance.clients.cases import collect
from lmwire_conformance.clients.grading import grade
from tests.support import ROOT, chunk, sse

CHECKS = {check.id: check for check in collect()}
TEXT = "Low tide at 6 — é🌊 in Brest."
INPUT = {"port": "Brest", "days": [1, 2]}
OPENAI_CALL = {"name": "tide", "arguments": json.dumps(INPUT)}
RIGHT, LOUD, SILENT = "right", "loud failure", "silently wrong"


def calling(input, **more):
    return {"text": None, "tool_calls": [{"name": "tide", "input": input}], **more}


def counting(**usage):
    return {"text": TEXT, "usage": usage}


def test_ids_are_unique():
    assert len(CHECKS) == len(collect())


@pytest.mark.parametrize(
    ("name", "reply", "verdict"),
    [
        ("text.stream", {"text": TEXT, "error": None}, RIGHT),
        ("text.stream", {"text": TEXT[:-1]}, SILENT),
        ("text.stream", {"text": [TEXT]}, SILENT),
        ("text.stream", {"error": ""}, LOUD),
        ("text.stream", {"text": TEXT, "finish_reason": "END_TURN"}, RIGHT),
        ("text.stream", {"text": TEXT, "finish_reason": "max_tokens"}, SILENT),
        ("text.stream", {"text": TEXT, "finish_reason": "error"}, LOUD),
        ("text.stream", {"text": TEXT, "usage": {"input_tokens": 12, "output_tokens": 7}}, RIGHT),
        ("text.stream", {"text": TEXT, "usage": {"input_tokens": 12, "output_tokens": 1}}, SILENT),
        ("text.stream", {"text": TEXT, "usage": None}, SILENT),
        ("text.stream", calling({}, text=TEXT), SILENT),
        ("token-limit.stream", {"text": TEXT, "finish_reason": "length"}, RIGHT),
        ("token-limit.stream", {"text": TEXT, "finish_reason": "stop"}, SILENT),
        ("token-limit.stream", {"text": TEXT, "finish_reason": None}, SILENT),
        ("one-call.stream", calling(INPUT, finish_reason="tool-calls"), RIGHT),
        ("one-call.stream", calling(json.dumps(INPUT), finish_reason="stop"), RIGHT),
        ("one-call.stream", calling({**INPUT, "more": None}), SILENT),
        ("one-call.stream", calling('{"port"'), LOUD),
        ("one-call.stream", {"text": "", "tool_calls": [{"function": OPENAI_CALL}]}, RIGHT),
        ("one-call.stream", {"text": "", "tool_calls": [OPENAI_CALL]}, RIGHT),
        ("text.stream", counting(prompt_tokens=12, completion_tokens=7), RIGHT),
        ("text.stream", counting(prompt_tokens=12), SILENT),
        (
            "text.stream",
            counting(input_tokens=2, cache_read_input_tokens=10, output_tokens=7),
            RIGHT,
        ),
        ("ends-between-frames", {"error": "cut"}, RIGHT),
        ("ends-between-frames", {"text": "Low ", "finish_reason": None}, SILENT),
        ("damaged-frame", {"text": TEXT}, RIGHT),
        ("damaged-frame", {"text": "Low "}, SILENT),
        ("call-cut-by-token-limit", {"text": TEXT, "finish_reason": "length"}, RIGHT),
        ("call-cut-by-token-limit", calling({"port": "Brest"}, finish_reason="length"), SILENT),
    ],
)
def test_a_reply_is_graded_by_what_its_user_would_notice(name, reply, verdict):
    (check,) = [check for id, check in CHECKS.items() if id.endswith(f"/openai_chat/{name}")]
    result = grade(check, reply)
    assert (result.verdict, result.failed) == (verdict, verdict != RIGHT)


@pytest.mark.parametrize(("word", "verdict"), [("length", RIGHT), ("stop", SILENT)])
def test_a_paused_turn_must_only_not_pass_for_finished(word, verdict):
    reply = {"text": TEXT, "finish_reason": word}
    assert grade(CHECKS["LW-7/anthropic/pause.stream"], reply).verdict == verdict


@pytest.mark.parametrize("id", ["LW-2/gemini/ends-inside-a-frame", "LW-10/gemini/damaged-frame"])
def test_a_missed_failure_shows_the_frame_as_it_was_sent(id):
    (finding,) = grade(CHECKS[id], {"text": "Low "}).findings
    assert finding.frame == 3 and finding.wire.encode() in CHECKS[id].case.body
    assert finding.wire.count("{") > finding.wire.count("}")


def conform(tmp_path, command, *options):
    report = tmp_path / "report.json"
    status = main(["conform", "--client", command, "--json", str(report), *options])
    (run,) = json.loads(report.read_text())["subjects"]
    return status, run, {check["id"]: check["verdict"] for check in run["checks"]}


# A first attempt at a Chat client: it believes whatever arrives.
NAIVE = """
import json, os, sys, time, urllib.request

def ask(line):
    request = urllib.request.Request(json.loads(line)["base_url"] + "/chat/completions")
    with urllib.request.urlopen(request, b'{"stream": true}') as response:
        frames = [json.loads(line[5:]) for line in response if line.startswith(b"data: {")]
    deltas = [choice["delta"] for frame in frames for choice in frame["choices"]]
    return json.dumps({"text": "".join(delta.get("content", "") for delta in deltas)})
"""
LOOPS = "for line in sys.stdin: print('A notice.', ask(line), sep='\\n')"
FEW = {
    "MAP-9/openai_chat/text.stream": RIGHT,
    "MAP-9/openai_chat/text.complete": "unsupported",
    "MAP-9/anthropic/text.stream": "unsupported",
    "LW-4/anthropic/error-frame": "unsupported",
    "MAP-18/openai_chat/status-401": RIGHT,
    "LW-2/openai_chat/ends-between-frames": SILENT,
    "TOLERANCE/openai_chat/no-done": RIGHT,
}


def program(tmp_path, main_part):
    (script := tmp_path / "client.py").write_text(NAIVE + main_part)
    return shlex.join([sys.executable, "-S", str(script)])


def only(*ids):
    return [word for id in ids for word in ("--case", id)]


@pytest.mark.parametrize("main_part", [LOOPS, "print(ask(input()))"], ids=["loops", "exits"])
def test_any_program_is_graded_on_what_it_asks_for(tmp_path, monkeypatch, main_part):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)  # and the program never flushes
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    status, run, verdicts = conform(tmp_path, program(tmp_path, main_part), *only(*FEW))
    assert (status, verdicts) == (1, FEW)
    assert run["notes"] == [
        "The client asked for openai_chat streams.",
        "Not checked, since the client never printed it: tool_calls, finish_reason, usage.",
    ]


def test_tolerance_is_counted_apart_and_fails_no_run(tmp_path, capfd):
    ids = only("MAP-9/openai_chat/text.stream", "TOLERANCE/openai_chat/whole-body")
    junit = tmp_path / "report.xml"
    status, run, _ = conform(tmp_path, program(tmp_path, LOOPS), *ids, "--junit", str(junit))
    assert (status, run["totals"][SILENT], run["tolerance"][SILENT]) == (0, 0, 1)
    assert ElementTree.parse(junit).find("testsuite").get("failures") == "0"
    assert capfd.readouterr().out.endswith("on broken servers: 1 silently wrong\n")


def test_a_program_that_always_fails_is_never_right(tmp_path):
    command = program(tmp_path, "ask(input()); sys.exit('out of cheese')")
    ids = "MAP-9/openai_chat/text.stream", "LW-2/openai_chat/ends-between-frames"
    status, run, verdicts = conform(tmp_path, command, *only(*ids))
    assert (status, list(verdicts.values())) == (1, [LOUD, "unsupported"])
    assert "out of cheese" in run["checks"][0]["findings"][0]["actual"]


@pytest.mark.parametrize("act", ["time.sleep(600)", "sys.exit(0)", "os.kill(os.getpid(), 9)"])
def test_no_reply_is_not_right_even_where_the_case_must_fail(tmp_path, act):
    loop = f"for line in sys.stdin: r = ask(line); print(r, flush=True) if 'Brest' in r else {act}"
    ids = only("LW-2/openai_chat/ends-between-frames", "TOLERANCE/openai_chat/no-done")
    _, _, verdicts = conform(tmp_path, program(tmp_path, loop), *ids, "--timeout", "1")
    assert list(verdicts.values()) == [LOUD, RIGHT]


@pytest.mark.parametrize(
    ("main_part", "message"),
    [
        ("import no_such_library", "No module named 'no_such_library'"),
        ("json.load(sys.stdin)", "sent no request: no reply within"),
        ('input(); print(\'{"text": "canned"}\')', "sent no request"),
        ('ask(input()); print(\'{"text": "", "calls": []}\')', "printed the key 'calls'"),
    ],
)
def test_an_unfit_program_is_named(tmp_path, capfd, monkeypatch, main_part, message):
    monkeypatch.setattr(client, "START_SECONDS", 0)
    timeout = "0.5" if "load" in main_part else "30"
    options = ["--case", "MAP-9/openai_chat/text.stream", "--timeout", timeout]
    assert main(["conform", "--client", program(tmp_path, main_part), *options]) == 2
    assert message in capfd.readouterr().err


def test_a_reply_that_is_not_json_is_quoted_and_not_waited_for_as_a_start(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "START_SECONDS", 86400)
    command = program(tmp_path, "for line in sys.stdin: print(json.loads(ask(line)))")
    _, run, _ = conform(tmp_path, command, *only("MAP-9/openai_chat/text.stream"), "--timeout", "1")
    actual = run["checks"][0]["findings"][0]["actual"]
    assert "it printed: {'text': 'Low" in actual and "must print one line of JSON" in actual


def test_a_python_shim_may_return_only_text_and_import_its_neighbours(tmp_path):
    (tmp_path / "naive.py").write_text(NAIVE)
    (shim := tmp_path / "my shim.py").write_text(
        "import json, naive\n"
        "def ask(base_url):\n"
        "    return json.loads(naive.ask(json.dumps({'base_url': base_url})))['text']\n"
    )
    assert conform(tmp_path, str(shim), *only(*FEW))[2] == FEW


def test_a_python_shim_needs_ask(tmp_path, capfd):
    (shim := tmp_path / "shim.py").write_text("")
    assert main(["conform", "--client", str(shim)]) == 2
    assert "has no function `ask`" in capfd.readouterr().err


def test_a_misspelt_name_lists_the_shims(capfd):
    assert main(["conform", "--client", "opneai"]) == 2
    assert "the shims are: openai, anthropic, litellm" in capfd.readouterr().err


def test_a_library_that_is_not_there_is_named(tmp_path, capfd):
    assert main(["conform", "--client", f"litellm@{tmp_path}"]) == 2
    assert "run `pip install litellm`" in capfd.readouterr().err


def test_added_cases_are_served_and_saved(tmp_path):
    body = sse(chunk(content="Hi"), chunk("stop"))
    (tmp_path / "hi.sse").write_bytes(body)
    line = {"file": "hi.sse", "dialect": "openai_chat", "expect": {"text": "Hi"}}
    recorded = {"broken_server": True, "headers": {"Content-Length": "1"}}
    (tmp_path / "index.jsonl").write_text(json.dumps(line | recorded))
    options = ["--cases", str(tmp_path), "--case", "*/hi.sse", "--save", str(tmp_path / "saved")]
    _, _, verdicts = conform(tmp_path, program(tmp_path, LOOPS), *options)
    assert verdicts == {f"TOLERANCE/openai_chat/{tmp_path.name}/hi.sse": RIGHT}
    assert (tmp_path / "saved").read_bytes() == body


def test_lmwire_is_right_on_every_case(tmp_path):
    status, _, verdicts = conform(tmp_path, "lmwire")
    assert (status, verdicts) == (0, dict.fromkeys(CHECKS, RIGHT))


def test_the_shim_in_the_manual(tmp_path):
    pytest.importorskip("openai")
    page = (ROOT / "docs" / "conformance.md").read_text("utf-8")
    (shim := tmp_path / "shim.py").write_text(page.split("```py\n")[1].partition("```")[0])
    expected = FEW | {"MAP-9/openai_chat/two-calls.stream": RIGHT}
    _, run, verdicts = conform(tmp_path, str(shim), *only(*expected))
    assert (verdicts, run["notes"]) == (expected, ["The client asked for openai_chat streams."])


def test_a_users_own_driver_is_checked(tmp_path):
    shim = ROOT / "docs" / "examples" / "selectors_shim.py"
    status, run, _ = conform(tmp_path, shlex.join([sys.executable, str(shim)]))
    assert status == 0 and run["totals"][RIGHT] > 20


@pytest.mark.parametrize(
    ("name", "module", "dialect"),
    [
        ("openai", "openai", "openai_*"),
        ("anthropic", "anthropic", "anthropic"),
        ("litellm", "litellm", "openai_chat"),
        ("pydantic-ai", "pydantic_ai", "openai_chat"),
        ("vercel", None, "openai_*"),
    ],
)
def test_a_shim_reads_sound_answers_and_reports_errors(tmp_path, name, module, dialect):
    variable = f"LMWIRE_TEST_{name.upper().replace('-', '_')}"
    if folder := os.environ.get(variable):
        name += f"@{folder}"
    elif module is None:
        pytest.skip(f"set {variable} to the folder where it is installed")
    elif not find_spec(module):
        pytest.skip(f"install {name}, or set {variable} to the folder where it is installed")
    names = ("text.*", "two-calls.*", "thinking.*", "status-401", "error-frame")
    status, _, verdicts = conform(tmp_path, name, *only(*(f"*/{dialect}/{n}" for n in names)))
    assert (status, set(verdicts.values())) == (0, {RIGHT})


def test_sound_cases_fit_the_vendors_own_types():
    """A strict client must have no cause to refuse them."""
    pydantic = pytest.importorskip("pydantic")
    openai, anthropic = pytest.importorskip("openai"), pytest.importorskip("anthropic")
    chat, responses, claude = openai.types.chat, openai.types.responses, anthropic.types
    types = {
        ("openai_chat", "stream"): chat.ChatCompletionChunk,
        ("openai_chat", "complete"): chat.ChatCompletion,
        ("openai_responses", "stream"): responses.ResponseStreamEvent,
        ("openai_responses", "complete"): responses.Response,
        ("anthropic", "stream"): claude.RawMessageStreamEvent,
        ("anthropic", "complete"): claude.Message,
    }
    for (dialect, kind), model in types.items():
        validate = pydantic.TypeAdapter(model).validate_json
        bodies = [c.case.body for id, c in CHECKS.items() if fnmatch(id, f"*/{dialect}/*.{kind}")]
        assert len(bodies) > 5
        for frame in split_frames(b"".join(bodies)) if kind == "stream" else bodies:
            if b"[DONE]" not in frame:
                validate(frame[frame.index(b"{") :])
