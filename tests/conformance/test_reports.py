"""Every kind of subject has all four forms of report, and a new kind brings only its results."""

import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from lmwire_adapters.cli import main
from lmwire_conformance.reports import Report
from lmwire_conformance.reports.results import Finding, Result, Rule, Run
from tests.conformance.servers.samples import answer, written

NASTY = "<script>alert(1)</script>]]>&\x1b[2J\x00\r\nok FORGED\ud800\uffff\u202e"
CHAT = written("openai_chat", answer("openai_chat"))


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_a_new_kind_of_subject_needs_only_its_rules_and_results(tmp_path, capfd):
    rules = {"TIMERS": Rule("Timers fire", "A driver keeps each timer."), "CLOSE": Rule("Closes")}
    results = [
        Result("CLOSE/once", "CLOSE", "pass"),
        Result("CLOSE/late", "CLOSE", "unsupported", reason="it has no close"),
        Result("TIMERS/deadline", "TIMERS", "fail", [Finding("the deadline", "fired", NASTY)]),
    ]
    report = Report()
    report.add(Run("my-loop", rules=rules, planned=3), iter(results))
    paths = {form: tmp_path / form for form in ("json", "junit", "html")}
    report.write(**paths)

    data = json.loads(paths["json"].read_text())
    assert report.exit_status == 1
    assert data["rules"] == {"TIMERS": "Timers fire", "CLOSE": "Closes"}
    assert data["subjects"][0]["totals"] == {"pass": 1, "fail": 1, "unsupported": 1}
    (suite,) = ElementTree.parse(paths["junit"]).getroot()
    assert suite.attrib == {"name": "my-loop", "tests": "3", "failures": "1", "skipped": "1"}
    page = Page(paths["html"].read_text("utf-8"))
    for text in (capfd.readouterr().out, page.text, "".join(suite.itertext())):
        assert "A driver keeps each timer." in text
        assert NASTY.encode("unicode_escape").decode() in text


@pytest.mark.parametrize(
    ("command", "content", "status", "element", "words"),
    [
        (
            ["lint"],
            CHAT.replace(b'"tool_calls":[{"index":0,', b'"tool_calls":[{'),
            1,
            "failure",
            "error missing-field, frame",
        ),
        (["lint", "--json"], CHAT + b"data: <script>\x1b\n\n", 1, "failure", r"<script>\x1b"),
        (
            ["lint"],
            CHAT.replace(b"data: [DONE]\n\n", b""),
            0,
            "system-out",
            "warning no-terminator",
        ),
        (["conform", "--trace"], b'{"type": "start"}', 1, "failure", "MAP-3 at event 2"),
    ],
    ids=["error", "markup", "warning", "trace"],
)
def test_a_file_is_reported_in_junit_and_html(tmp_path, command, content, status, element, words):
    file, junit, html = tmp_path / "saved", tmp_path / "r.xml", tmp_path / "r.html"
    file.write_bytes(content)
    assert main([*command, str(file), "--junit", str(junit), "--html", str(html)]) == status
    assert words in ElementTree.parse(junit).findtext(f"testsuite/testcase/{element}")
    assert words in Page(html.read_text("utf-8")).text


def test_a_report_that_cannot_be_written_is_not_success(tmp_path, capfd):
    (file := tmp_path / "saved").write_bytes(CHAT)
    assert main(["lint", str(file), "--html", str(tmp_path)]) == 2
    assert str(tmp_path) in capfd.readouterr().err
