"""`lmwire conform`, with subjects that are real processes."""

import json
import os
import shlex
import sys
from xml.etree import ElementTree

import pytest

from lmwire_adapters.cli import main
from lmwire_conformance.cases.compare import differences, shallow, spell
from tests.conformance.dialects.toy import write_cases
from tests.conformance.test_reports import NASTY, Page
from tests.support import ROOT


def subject(tmp_path, act, when='message.get("provider") == "gemini"'):
    """lmwire, but for one act that replaces some replies."""
    script = tmp_path / "subject.py"
    script.write_text(
        "import os, sys, time\nfrom lmwire_conformance import vet\n"
        f"def respond(message):\n    if {when}:\n        {act}\n    return vet.answer(message)\n"
        "vet.serve(respond)\n"
    )
    return shlex.join([sys.executable, str(script)])


def conform(tmp_path, *arguments):
    status = main(["conform", "--json", str(tmp_path / "out" / "r.json"), *arguments])
    return status, json.loads((tmp_path / "out" / "r.json").read_text())["subjects"]


def test_the_default_subject_is_lmwire(tmp_path, capfd):
    status, (run,) = conform(tmp_path, "--rule", "map-2", "--dialect", "gemini")
    assert [(check["id"], check["verdict"]) for check in run["checks"]] == [
        ("MAP-2/gemini/no-content.stream", "pass"),
        ("MAP-2/gemini/no-content.complete", "pass"),
    ]
    assert status == 0 and capfd.readouterr().out.endswith("lmwire: 2 pass\n")


@pytest.mark.parametrize(
    ("act", "message"),
    [
        ("time.sleep(600)", "no reply within 2 s"),
        ("sys.exit('out of cheese')", "ended without a reply; its standard error ends: out of"),
        ("os.write(1, b'hello\\n')", "not the reply"),
        ("return {'id': message['id'], 'ok': True, 'result': {'events': 7}}", "protocol's form"),
        ("return {'id': message['id'], 'ok': False, 'error': {'type': 'Oops'}}", "Oops"),
    ],
)
def test_a_subject_that_misbehaves_costs_one_case(tmp_path, act, message):
    when = 'message.get("provider") == "gemini" and message["op"] == "replay_stream"'
    command = subject(tmp_path, act, when)
    status, (run,) = conform(tmp_path, "--subject", command, "--rule", "MAP-2", "--timeout", "2")
    (failure,) = [check for check in run["checks"] if check["verdict"] != "pass"]
    assert (status, failure["id"]) == (1, "MAP-2/gemini/no-content.stream")
    assert message in failure["findings"][0]["actual"]


def test_a_deeply_nested_reply_can_be_compared_and_shown():
    actual = shallow(json.loads('{"a":' * 800 + "1" + "}" * 800))
    assert not any(differences(actual, actual, whole=True))
    assert "nested too deeply" in spell(actual)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--rule", "MAP-11"], "no case is for the rule 'MAP-11'"),
        (["--dialect", "acme"], "no case is for the dialect 'acme'"),
        (["--rule", "LW-7", "--dialect", "gemini"], "no check of LW-7 is for gemini"),
        (["--case", "MAP-2/gemini/nothing"], "no check has the id"),
        (["--rule", "MAP-2", "--skip", "*"], "every check is skipped"),
        (["--rule", "MAP-2", "--save", "body"], "selects one check, not 16"),
        (["--cases", "no-such-folder"], "cannot read"),
        (["--subject", "no-such-program"], "cannot be started"),
        (["--subject", ""], "cannot be empty"),
        (["--subject", shlex.join([sys.executable, "-c", "pass"])], "ended without a reply"),
    ],
)
def test_checking_nothing_is_not_success(arguments, message, capfd):
    assert main(["conform", *arguments]) == 2
    assert message in capfd.readouterr().err


def test_supporting_nothing_is_not_success(tmp_path, capfd):
    command = subject(tmp_path, "return {'id': message['id'], 'result': {'ops': []}}", "True")
    assert main(["conform", "--subject", command, "--rule", "MAP-2"]) == 2
    assert "supports none of the checks" in capfd.readouterr().err


@pytest.mark.parametrize("more", [["--rule", "CASES"], []])
def test_cases_of_a_dialect_that_is_not_installed_are_not_success(tmp_path, capfd, more):
    cases = str(write_cases(tmp_path / "cases"))
    assert main(["conform", "--cases", cases, "--rule", "LW-3", *more]) == 2
    assert "lacks the dialect 'toy'" in capfd.readouterr().err


def test_a_registered_dialect_that_prints_and_hangs_costs_one_case(tmp_path, monkeypatch):
    (info := tmp_path / "toy-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toy\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[lmwire.dialects]\ntoy = tests.conformance.dialects.toy:STUCK\n"
    )
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(ROOT)]), os.pathsep)
    cases = str(write_cases(tmp_path / "cases"))
    status, (run,) = conform(tmp_path, "--cases", cases, "--rule", "CASES", "--timeout", "2")
    assert (status, [check["verdict"] for check in run["checks"]]) == (1, ["fail"] + ["pass"] * 3)
    assert "no reply within" in run["checks"][0]["findings"][0]["actual"]


def test_reports_agree_and_keep_a_subjects_text_as_text(tmp_path, capfd):
    error = {"code": "server", "message": NASTY}
    command = subject(tmp_path, f"return {{'id': message['id'], 'ok': False, 'error': {error!a}}}")
    html, junit = tmp_path / "r.html", tmp_path / "r.xml"
    options = ["--rule", "MAP-2", "--html", str(html), "--junit", str(junit)]
    status, runs = conform(tmp_path, "--subject", "lmwire", "--subject", command, *options)
    assert (status, [run["totals"]["fail"] for run in runs]) == (1, [0, 2])

    suites, page = ElementTree.parse(junit).getroot(), Page(html.read_text("utf-8"))
    assert [len(suite.findall("testcase/failure")) for suite in suites] == [0, 2]
    assert [a["class"] for tag, a in page.tags if tag == "td" and a] == ["pass", "fail"]
    links = {a["href"] for _, a in page.tags if "href" in a}
    assert links == {"#" + a["id"] for _, a in page.tags if "id" in a} == {"#s1-MAP-2"}
    for text in (capfd.readouterr().out, page.text, "".join(suites.itertext())):
        assert NASTY.encode("unicode_escape").decode() in text


def test_a_cut_case_shows_and_saves_the_bytes_that_were_sent(tmp_path, capfd):
    command = subject(
        tmp_path,
        "return {'id': message['id'], 'ok': False, 'error': {'type': 'JSONDecodeError'}}",
        '0 < len(message.get("body_b64", "")) < 150',
    )
    saved, html = tmp_path / "cut.sse", tmp_path / "r.html"
    options = ["--case", "LW-2/gemini/text.stream:cut", "--save", str(saved), "--html", str(html)]
    status, (run,) = conform(tmp_path, "--subject", command, *options)
    (check,) = run["checks"]
    sent = saved.read_text()
    assert (status, check["findings"][0]["wire"]) == (1, sent.strip())
    assert sent.startswith('data: {"candidates"') and sent.count("{") > sent.count("}")
    assert "STOP" not in Page(html.read_text("utf-8")).text
    assert f"frame 1:  {sent.strip()}\n" in capfd.readouterr().out


def test_failures_come_first_with_the_rules_text(tmp_path, capfd):
    act = "return {'id': message['id'], 'ok': False, 'error': {'code': 'server'}}"
    command = subject(tmp_path, act, 'message.get("provider") == "anthropic"')
    html = tmp_path / "r.html"
    options = ["--case", "MAP-2/gemini/*", "--case", "LW-7/anthropic/*", "--html", str(html)]
    _, (run,) = conform(tmp_path, "--subject", command, *options)
    assert [check["verdict"] for check in run["checks"]] == ["fail", "fail", "pass", "pass"]
    for text in (capfd.readouterr().out, Page(html.read_text("utf-8")).text):
        assert text.index("`pause_turn` becomes") < text.index("MAP-2")


def test_a_run_names_the_rules_that_had_no_case(tmp_path, capfd):
    status, (run,) = conform(tmp_path, "--dialect", "ollama")
    (note,) = run["notes"]
    assert status == 0 and " LW-7," in note and " LW-2," not in note
    assert "Rules with no case for ollama: " in capfd.readouterr().out


def test_list_prints_ids_that_case_takes(capfd):
    assert main(["conform", "--list", "--case", "LW-7/a*", "--skip", "*.complete"]) == 0
    assert capfd.readouterr().out == "LW-7/anthropic/pause.stream\n"


def test_a_trace_file(tmp_path, capfd):
    trace = tmp_path / "events.jsonl"
    trace.write_bytes(b'\xef\xbb\xbf{"type": "start"}\r\n\r\n{"type": "end"}')
    assert main(["conform", "--trace", str(trace)]) == 0
    trace.write_text('{"type": "start"}\n{"type": "start"}\n{"type": "end"}\n')
    assert main(["conform", "--trace", str(trace)]) == 1
    assert "MAP-4 at event 2: a second start" in capfd.readouterr().out
    trace.write_text("data: {}\n")
    assert main(["conform", "--trace", str(trace)]) == 2
