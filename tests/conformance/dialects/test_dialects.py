"""A third party's dialect: its folder of cases, the checks that follow, and the plugin."""

import json
import os
import subprocess
import sys
from functools import partial

import pytest

from lmwire import Dialect
from lmwire_conformance.cases.case import load_cases
from lmwire_conformance.dialects.checks import collect, run
from lmwire_conformance.dialects.subjects import Subject
from tests.conformance.dialects import toy
from tests.support import ROOT


@pytest.fixture
def folder(tmp_path):
    return toy.write_cases(tmp_path / "cases")


def failures(dialect, folder):
    subject = Subject.of(dialect)
    results = [run(check, subject) for check in collect([folder], dialects=["toy"])]
    return {r.id: r.findings[0] for r in results if r.verdict == "fail"}


def test_a_sound_dialect_passes(folder):
    assert failures(toy.TOY, folder) == {}


@pytest.mark.parametrize(
    ("reader", "id", "what", "frame"),
    [
        (toy.ThinksAloud, "CASES/toy/cases/tide.sse", "text (MAP-9)", 1),
        (toy.ForgetsTheName, "CASES/toy/cases/tide.sse", "outcome", 4),
        (toy.SwapsTheCounts, "CASES/toy/cases/tide.sse", "usage.input_tokens (MAP-19)", 6),
        (toy.AlwaysFinished, "LW-2/toy/cases/tide.sse:cut", "cut after the frame", 1),
        (toy.WrongTotal, "MAP-19/toy/cases/tide.sse:trace", "event 8", 6),
        (toy.NamesOnlyStreams, "PARITY/toy/cases/tide.sse", "id", None),
    ],
)
def test_a_planted_fault_is_named_with_its_frame(folder, reader, id, what, frame):
    finding = failures(Dialect("toy", reader), folder)[id]
    assert (finding.what[: len(what)], finding.frame) == (what, frame)


@pytest.mark.parametrize(
    ("reader", "writer", "id", "actual"),
    [
        (toy.LosesSignatures, None, "LW-19/toy/cases/tide.sse:signatures", "lost"),
        (toy.IgnoresErrors, None, "LW-4/toy/cases/error.sse:cause", "stream_assembly"),
        (toy.LosesTheErrorsWords, None, "LW-4/toy/cases/error.sse:cause", "provider: "),
        (toy.TripsOnErrors, None, "CASES/toy/cases/error.sse", "TypeError"),
        (toy.AlwaysSaysStop, None, "CASES/toy/cases/long.sse", '"stop"'),
        (toy.ToyReader, toy.raises, "MAP-10/toy/question", "KeyError"),
        (toy.ToyReader, toy.forgets_signatures, "MAP-7/toy/cases/tide.sse:next-turn", "missing"),
        (
            toy.ToyReader,
            partial(toy.write_request, label="misspelt"),
            "MAP-7/toy/cases/tide.json:next-turn",
            "missing",
        ),
        (toy.ToyReader, toy.forgets_the_system_prompt, "MAP-10/toy/system", "low tide"),
        (toy.ToyReader, toy.forgets_a_setting_that_it_took, "MAP-10/toy/setting", "low tide"),
        (toy.ToyReader, toy.refuses_conversations, "MAP-7/toy/cases/tide.sse:next-turn", "takes"),
    ],
)
def test_a_fault_that_happy_answers_hide_is_caught(folder, reader, writer, id, actual):
    assert actual in failures(Dialect("toy", reader, write_request=writer), folder)[id].actual


@pytest.mark.parametrize("reader", [toy.ToyReader, toy.IgnoresErrors, toy.AlwaysSaysStop])
def test_happy_cases_alone_are_no_clean_pass(tmp_path, reader):
    folder = toy.write_cases(tmp_path / "cases", only_happy=True)
    found = failures(Dialect("toy", reader), folder)
    assert list(found) == ["COVERAGE/toy/errors", "COVERAGE/toy/endings"]


def test_a_writer_that_no_answer_reaches_is_untested(folder):
    dialect = Dialect("toy", toy.LosesSignatures, write_request=toy.refuses_conversations)
    assert "is refused" in failures(dialect, folder)["COVERAGE/toy/request-writer"].actual


def test_a_dialect_that_only_reads_passes(folder):
    assert failures(Dialect("toy", toy.ToyReader), folder) == {}


def test_a_framer_that_minds_the_slicing_is_caught(folder):
    found = failures(Dialect("toy", toy.ToyReader, toy.ForgetsBetweenReads), folder)
    assert list(found) == ["MAP-20/toy/cases/tide.sse:rechunk"]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", " \n\n"),
        str.rstrip,
    ],
)
def test_an_index_as_editors_save_it(folder, save):
    index = folder / "index.jsonl"
    index.write_bytes(save(index.read_text()).encode())
    names = ["cases/tide.sse", "cases/tide.json", "cases/long.sse", "cases/error.sse"]
    assert [case.name for case in load_cases(folder)] == names


def line(**fields):
    return json.dumps({"file": "tide.sse", "dialect": "toy", "expect": {}, **fields}).encode()


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (b"\n", "lists no case"),
        (line().decode().encode("utf-16"), "not UTF-8"),
        (b"\n" + line()[:-1], "line 2"),
        (line(expect={"txet": "a"}), "line 1.*txet"),
        (line(file="gone.sse"), "line 1.*gone.sse"),
        (line(file="../elsewhere"), "outside the folder"),
        (line(kind="error"), "cannot have status 200"),
    ],
)
def test_a_bad_index_is_named(folder, index, message):
    (folder / "index.jsonl").write_bytes(index)
    with pytest.raises(ValueError, match=message):
        load_cases(folder)


def run_pytest(tmp_path, source):
    (tmp_path / "test_mine.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-qra", "-p", "no:cacheprovider", "--strict-markers"]
    command += ["--assert=plain", "-p", "no:hypothesispytest", "-p", "no:anyio"]  # to start quickly
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
    return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)


def test_the_plugin_runs_the_suite(folder, tmp_path):
    done = run_pytest(
        tmp_path,
        """
import pytest
from lmwire import Dialect
from tests.conformance.dialects import toy

@pytest.mark.lmwire_dialect(toy.TOY, cases="cases")
def test_sound(lmwire_check):
    lmwire_check()

@pytest.mark.lmwire_dialect(Dialect("toy", toy.WrongTotal), cases="cases")
def test_broken(lmwire_check):
    lmwire_check()
""",
    )
    assert "FAILED test_mine.py::test_broken[MAP-19/toy/cases/tide.sse:trace]" in done.stdout
    assert "the total is 99 tokens, not 3 + 5" in done.stdout
    assert "\n1 failed, " in done.stdout
    assert "Rules with no case for toy: MAP-1, MAP-2, " in done.stdout
    assert "test_sound" not in done.stdout


@pytest.mark.parametrize(
    ("marker", "body", "message"),
    [
        ("lmwire_dialect(toy.TOY)", "lmwire_check()", "no case is for the dialect 'toy'"),
        ("lmwire_dialect(toy.TOY, cases='cases')", "pass", "must call lmwire_check()"),
        ("filterwarnings('error')", "lmwire_check()", "needs one of the markers"),
    ],
)
def test_the_plugin_never_passes_on_nothing(folder, tmp_path, marker, body, message):
    imports = "import pytest\nfrom tests.conformance.dialects import toy\n"
    done = run_pytest(tmp_path, f"{imports}@pytest.mark.{marker}\ndef test(lmwire_check): {body}")
    assert done.returncode != 0 and message in done.stdout


def test_the_plugin_imports_nothing_until_it_is_used(tmp_path):
    source = """
import sys
from functools import partial
def test_light():
    ours = sorted(name for name in sys.modules if name.startswith("lmwire"))
    assert ours == ["lmwire_conformance", "lmwire_conformance.pytest_plugin"]
"""
    assert "1 passed" in run_pytest(tmp_path, source).stdout
