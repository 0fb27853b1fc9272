"""Runs a driver on one stream from a scripted server, and judges what every stream must show."""

import json
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from lmwire import Message, Output, Request, SendRequest, StreamSupervisor, TimerName
from lmwire_conformance.cases.compare import clip
from lmwire_conformance.drivers.watch import SOON, WatchedSupervisor
from lmwire_conformance.harness import Received, Script, ScriptServer, Unsupported
from lmwire_conformance.reports.results import Finding

REQUEST = Request("m", [Message.user("Marée basse à Brest ?")])
_EVENTS = ("start", "delta", "end", "error")
_UPSTREAMS = ("/first", "/fallback")


class CallerLeft(Exception):
    """What `Trial.on_output` raises when the caller's own code fails."""


class Trial:
    """One stream for a driver to run.

    The driver obeys `supervisor`, which has not been started. `base_urls` has the address of its
    provider and that of its fallback. They speak plain HTTP on loopback, and take any key or none.
    """

    def __init__(
        self,
        supervisor: StreamSupervisor,
        base_urls: list[str],
        on_output: Callable[[Output], None],
    ) -> None:
        self.supervisor, self.base_urls = supervisor, base_urls
        self.on_output = on_output  # stands for the caller, the hooks and the tracer
        self.cancel: Callable[[], object] | None = None  # set it: another thread will call it


Drive = Callable[[Trial], object]
"""Runs a trial's stream with the driver. It returns when that is over, and raises if it failed."""

Reply = Script | Callable[[Received], Script]


class _Server(ScriptServer):
    """Each upstream gives its replies in order, and then repeats the last."""

    def __init__(self, patience: float) -> None:
        super().__init__(Script(()))
        self.patience = 3 * patience  # so that it never ends a wait before the rig does
        self.replies: dict[str, list[Reply]] = {}
        self.stalled = self.closed = 0  # connections that only the driver can end, and has
        self._lock = threading.Lock()

    def script_for(self, request: Received) -> Script:
        upstream = _UPSTREAMS[_UPSTREAMS[1] in request.path]
        with self._lock:
            replies = self.replies.get(upstream) or [Script((), status=404)]
            reply = replies.pop(0) if len(replies) > 1 else replies[0]
            script = reply if isinstance(reply, Script) else reply(request)
            self.stalled += script.then == "wait"
        return script

    def note_client_left(self) -> None:
        with self._lock:
            self.closed += 1


class Rig:
    """A check says what to `serve`, calls `run` once, and then says what to `expect`."""

    supervisor: WatchedSupervisor
    trial: Trial

    def __init__(self, drive: Drive, patience: float) -> None:
        self.findings: list[Finding] = []
        self.given: list[Output] = []  # to `on_output`
        self.raised: BaseException | None = None
        self.server = _Server(patience)
        self._drive, self._patience = drive, patience
        self._leave_at: str | None = None
        self._over = threading.Event()
        self._blocked_its_thread = False

    def serve(self, *replies: Reply, fallback: Reply | None = None) -> None:
        self.server.replies[_UPSTREAMS[0]] = list(replies)
        if fallback is not None:
            self.server.replies[_UPSTREAMS[1]] = [fallback]

    def run(
        self,
        request: Request = REQUEST,
        *,
        hurry: TimerName | None = None,
        linger: float = 0.0,
        cancel_when: Callable[[], object] | None = None,
        leave_at: str | None = None,
        **options: Any,
    ) -> None:
        """`on_output` raises at the first output of the type `leave_at`."""
        if _UPSTREAMS[1] in self.server.replies:
            options["fallbacks"] = ["openai_chat"]
        options.setdefault("retries", 0)
        self.supervisor = WatchedSupervisor(request, hurry, linger, **options)
        urls = [self.server.url + path for path in _UPSTREAMS]
        self.trial, self._leave_at = Trial(self.supervisor, urls, self._on_output), leave_at
        # On a thread that can be left behind, so that a driver which hangs costs one check.
        driver = threading.Thread(target=self._run_driver, daemon=True)
        with self.server:
            driver.start()
            if cancel_when is not None:
                self._cancel(cancel_when, driver)
            driver.join(self._patience)
            self._judge(has_hung=driver.is_alive())
            self._over.set()
        if self._blocked_its_thread and not self.findings:
            raise Unsupported(
                "the driver runs plain checks on its own thread, which must then serve one stream"
            )

    def _run_driver(self) -> None:
        try:
            self._drive(self.trial)
        except BaseException as error:  # a cancellation, too
            self.raised = error

    def _on_output(self, output: Output) -> None:
        self.given.append(output)
        if output.type == self._leave_at:
            self._leave_at = None
            raise CallerLeft

    def _cancel(self, when: Callable[[], object], driver: threading.Thread) -> None:
        self.until(lambda: (when() and self.trial.cancel) or not driver.is_alive())
        time.sleep(SOON / 4)  # for the driver to reach its wait
        if driver.is_alive() and self.trial.cancel is not None:
            try:
                self.trial.cancel()
            except Exception as error:
                self.findings.append(Finding(f"trial.cancel() raised {error!r}"))

    # For the server's scripts and the guards' functions, which run on other threads

    @property
    def is_over(self) -> bool:
        return self._over.is_set()

    def until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """Wait for something to happen, at most until the trial is over. Returns whether it has."""
        deadline = time.monotonic() + (seconds or 2 * self._patience)
        while not condition() and time.monotonic() < deadline and not self._over.wait(0.002):
            pass
        return bool(condition())

    def block_until(self, condition: Callable[[], object], seconds: float | None = None) -> None:
        """In a plain check. If the driver's own thread is what would wait, nothing is shown."""
        if threading.current_thread() is self.supervisor.home:
            self._blocked_its_thread = True
        else:
            self.until(condition, seconds)

    # Judging

    def expect(self, what: str, expected: object, actual: object) -> None:
        if expected != actual:
            self.findings.append(Finding(what, clip(repr(expected)), clip(repr(actual))))

    def expect_answer(self, text: str) -> None:
        self._expect_outcome("done")
        self.expect("the text that on_output got", text, self.text)
        self.expect("what the driver raised", None, self.raised)

    def expect_failure(self, code: str, text: str | None = None) -> None:
        self._expect_outcome(code)
        if text is not None:
            self.expect("the text that on_output got", text, self.text)

    def expect_requests(self) -> None:
        """The server got just what each SendRequest had, in that order."""
        asked = [output for output in self.supervisor.said if isinstance(output, SendRequest)]
        received = self.server.received
        paths = [f"/v1{_UPSTREAMS[each.upstream]}{each.prepared.path}" for each in asked]
        self.expect("the paths that were asked for", paths, [each.path for each in received])
        for number, (action, got) in enumerate(zip(asked, received, strict=False), 1):
            wanted = action.prepared
            self.expect(f"the body of request {number}", json.loads(wanted.body), got.json)
            headers = {name: got.headers.get(name) for name in wanted.headers}
            self.expect(f"the headers of request {number}", wanted.headers, headers)

    def expect_events(self) -> None:
        said, given = _events(self.supervisor.said), _events(self.given)
        self.expect("the events' types", [e.type for e in said], [e.type for e in given])
        for number, (expected, actual) in enumerate(zip(said, given, strict=False), 1):
            if expected != actual:
                self.expect(f"event {number}", expected, actual)
                break

    @property
    def text(self) -> str:
        deltas = [output.delta for output in self.given if output.type == "delta"]
        return "".join(delta.text for delta in deltas if delta.type == "text")

    def _expect_outcome(self, code: str) -> None:
        error = self.supervisor.error
        if error is not None and error.code != code:
            self.expect("the outcome", code, f"{error.code}: {error.message}")
        elif self.supervisor.response is not None:
            self.expect("the outcome", code, "done")

    def _judge(self, has_hung: bool) -> None:
        supervisor, server = self.supervisor, self.server
        self.findings += map(Finding, dict.fromkeys(supervisor.faults))
        where = f"the supervisor is {supervisor.phase} and its attempt {supervisor.machine.phase}"
        if has_hung:
            self.findings.append(Finding(f"it still ran after {self._patience:g} s: {where}"))
        elif not supervisor.finished:
            how = "returned" if self.raised is None else f"raised {self.raised!r}"
            self.findings.append(Finding(clip(f"it {how} with no call of abort(): {where}")))
        elif not self.until(lambda: server.closed == server.stalled, self._patience):
            self.findings.append(Finding("a connection stayed open after its CloseSource"))


def _events(outputs: Iterable[Output]) -> list[Output]:
    return [output for output in outputs if output.type in _EVENTS]
