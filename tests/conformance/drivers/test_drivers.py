"""Sound drivers pass every check, and each check fails a driver with a fault of its kind."""

import json
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

import pytest

from lmwire_adapters.cli import main
from lmwire_conformance.drivers.driver import DUTIES, Driver, load
from lmwire_conformance.drivers.rig import Rig
from lmwire_conformance.reports.results import evidence
from tests.conformance.drivers import planted, shipped
from tests.support import ROOT

BY_ID = {duty.id: duty for duty in DUTIES}
EXAMPLES = ROOT / "docs/examples"

FAULTS = {
    "loses text": ["ORDER/plain-answer"],
    "loses the start": ["ORDER/events-among-checks"],
    "jumps the queue": ["ORDER/actions-among-checks"],
    "gives verdicts from a worker": ["ORDER/one-thread-at-a-time"],
    "sends no headers": ["SEND/request"],
    "has one upstream": ["SEND/fallback"],
    "resends the first": ["SEND/refit", "SEND/repair"],
    "retries by itself": ["SEND/retry", "SEND/no-retry-of-its-own"],
    "sends before it is asked": ["GUARD/passed"],
    "buffers the body": ["READ/as-it-comes"],
    "decodes each read": ["READ/any-slicing"],
    "does not decompress": ["READ/compression"],
    "drops the headers": ["READ/error-status"],
    "reports no end": ["READ/ends-with-the-connection"],
    "takes a drop for the end": ["READ/dropped-before-the-head", "READ/dropped-in-the-body"],
    "never pauses": ["READ/pauses-for-a-check"],
    "closes nothing": [
        "CLOSE/after-a-bad-frame",
        "CLOSE/after-a-rejection",
        "CLOSE/between-attempts",
    ],
    "reports after a close": ["CLOSE/no-bytes-from-a-closed-source"],
    "has no timers": [
        "TIMERS/before-the-head",
        "TIMERS/in-the-body",
        "TIMERS/during-a-check",
        "TIMERS/during-a-backoff",
        "TIMERS/first-token",
        "TIMERS/drain",
        "GUARD/timed-out",
    ],
    "times only silence": ["TIMERS/while-bytes-keep-coming"],
    "does not wait": ["TIMERS/backoff"],
    "cancels no timer": ["TIMERS/cancelled"],
    "passes everything": ["GUARD/masked", "CHECKS/plain", "CHECKS/after-the-source-is-closed"],
    "awaits nothing": ["CHECKS/async", "GUARD/rejected"],
    "passes a check that raised": ["CHECKS/raises"],
    "pairs verdicts by order": ["CHECKS/verdicts-out-of-order"],
    "gives up on a late verdict": ["CHECKS/late-verdict"],
    "shares a requirement": ["CHECKS/one-of-a-requirement-at-a-time"],
    "leaves without abort": [id for id in BY_ID if id.startswith("CANCEL/")],
    "hides failures": ["GUARD/over-at-the-start", "FAILURE/cut", "FAILURE/rejected"],
    "drops the outputs of abort": ["SPANS/cancelled"],
    "ends spans twice": [id for id in BY_ID if id.startswith("SPANS/")],
}


def failures(drive):
    """What keeps a driver from passing. Checks mostly wait, so several run at once."""
    driver = Driver(drive, patience=30)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(driver.check, DUTIES))
    return {r.id: r.reason or evidence(r) for r in results if r.verdict != "pass"}


def test_the_asyncio_driver():
    assert failures(shipped.on_asyncio) == {}


def test_the_trio_driver():
    pytest.importorskip("trio")
    assert failures(shipped.on_trio) == {}


def test_the_sync_driver():
    assert set(failures(shipped.on_a_thread)) == {duty.id for duty in DUTIES if duty.cancels}


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="it needs POSIX signals")
@pytest.mark.parametrize("id", [duty.id for duty in DUTIES if duty.cancels])
def test_the_sync_driver_under_ctrl_c(id, request):
    """The driver gets the main thread, where signals go, and the check another."""
    patience = 30
    if id == "CANCEL/before-the-head-under-a-timer":
        reason = "a worker thread holds the connection until the head comes or the timer runs out"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
        patience = 1
    trials, is_over = SimpleQueue(), Future()

    def drive(trial):
        trial.cancel = partial(signal.pthread_kill, threading.main_thread().ident, signal.SIGUSR1)
        trials.put(trial)
        is_over.result()

    rig = Rig(drive, patience)
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with ThreadPoolExecutor(1) as pool:
            shown = pool.submit(BY_ID[id].show, rig)
            with pytest.raises(KeyboardInterrupt):
                shipped.on_a_thread(trials.get())
            is_over.set_result(None)
    finally:
        signal.signal(signal.SIGUSR1, before)
    shown.result()
    assert rig.findings == []


@pytest.mark.parametrize("name", ["selectors", "twisted"])
def test_an_example(name, monkeypatch):
    pytest.importorskip(name)
    monkeypatch.syspath_prepend(EXAMPLES)  # so that what `load` adds is undone
    assert failures(load(str(EXAMPLES / f"{name}_driver.py"))) == {}


def test_the_driver_with_no_fault_planted():
    assert failures(planted.drive) == {}


def test_each_check_has_a_planted_fault():
    assert {id for ids in FAULTS.values() for id in ids} == set(BY_ID)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found(fault):
    def is_found(id):
        # On a busy machine a fault that lies in a race may slip through, so it gets three tries.
        for _ in range(3):
            rig = Rig(partial(planted.drive, fault=fault), patience=0.7)
            BY_ID[id].show(rig)
            with suppress(RuntimeError):  # its loop is closed, unless it hangs
                rig.trial.cancel()
            if rig.findings:
                return True
        return False

    with ThreadPoolExecutor(8) as pool:
        found = dict(zip(FAULTS[fault], pool.map(is_found, FAULTS[fault]), strict=True))
    while planted.LEAKED:
        planted.LEAKED.pop().close()
    assert found == dict.fromkeys(FAULTS[fault], True)


def test_a_driver_that_fails_a_plain_answer_is_asked_no_more():
    def drive(trial):
        raise OSError("no such loop")

    driver = Driver(drive)
    first, *others = map(driver.check, DUTIES)
    assert first.failed
    assert "no such loop" in evidence(first)
    assert {result.verdict for result in others} == {"unsupported"}


def test_a_driver_that_ignores_spans_is_not_judged_on_them():
    def drive(trial):
        tell = trial.on_output
        trial.on_output = lambda output: "span" in output.type or tell(output)
        planted.drive(trial)

    assert Driver(drive).check(BY_ID["SPANS/retried"]).verdict == "unsupported"


def test_a_driver_that_runs_checks_itself_is_not_judged_on_what_happens_meanwhile():
    result = Driver(partial(planted.drive, fault="jumps the queue")).check(
        BY_ID["TIMERS/during-a-check"]
    )
    assert (result.verdict, "its own thread" in result.reason) == ("unsupported", True)


# The ways in


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text(
        "from functools import partial\n"
        "from tests.conformance.drivers.planted import drive\n"
        "faulty = partial(drive, fault='hides failures')\n"
        "async def unrun(trial): ...\n"
    )
    return str(tmp_path / "mine.py")


def test_the_command(script, tmp_path, capfd):
    report = tmp_path / "report.json"
    files = ["--json", str(report), "--html", f"{report}.html", "--junit", f"{report}.xml"]
    chosen = ["--rule", "failure", "--skip", "*/rejected", *files]
    assert main(["conform", "--driver", script, *chosen]) == 0
    assert main(["conform", "--driver", script, "--driver", f"{script}:faulty", *chosen]) == 1
    assert "FAIL FAILURE/cut" in capfd.readouterr().out
    subjects = json.loads(report.read_text())["subjects"]
    assert [[check["verdict"] for check in s["checks"]] for s in subjects] == [["pass"], ["fail"]]


def test_the_command_lists_the_ids(script, capfd):
    assert main(["conform", "--driver", script, "--list"]) == 0
    assert capfd.readouterr().out.split() == list(BY_ID)


@pytest.mark.parametrize(
    ("suffix", "more", "message"),
    [
        ("x", [], "is no file"),
        (":absent", [], "has no function 'absent'"),
        (":unrun", [], "a plain function"),
        ("", ["--case", "TIMERS/none"], "no check has the id"),
        ("", ["--client", "openai"], "--client does not go with --driver"),
    ],
)
def test_checking_nothing_is_not_success(script, suffix, more, message, capfd):
    assert main(["conform", "--driver", script + suffix, *more]) == 2
    assert message in capfd.readouterr().err


def test_the_plugin_makes_a_test_of_each_check(script, tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import pytest\nfrom mine import faulty\n\n"
        "@pytest.mark.lmwire_driver(drive=faulty)\n"
        "def test_driver(lmwire_check):\n    lmwire_check()\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "-k", "FAILURE or SEND", str(tmp_path)]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert "2 failed, 6 passed" in output
    assert "FAILURE: A failure reaches the caller" in output


def test_the_manual_names_each_check_and_no_other():
    page = (ROOT / "docs/checking-drivers.md").read_text("utf-8")
    rows = re.findall(r"^\| `([A-Z]+)` \|(.*)", page, re.M)
    named = {f"{rule}/{name}" for rule, row in rows for name in re.findall(r"`([a-z-]+)`", row)}
    assert named == set(BY_ID)
