"""A child process that answers a line of JSON with a line of output."""

import json
import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Self

from lmwire_conformance.case import Json
from lmwire_conformance.outcome import SubjectFault

START_SECONDS = 60.0  # a runtime may take far longer to start than to answer
_LONGEST_LINE = 1 << 28
_LAST_WORDS = 200  # bytes of output that a report shows


class Hung(SubjectFault):
    """The process gave no reply in time."""


class Ended(SubjectFault):
    """The process closed its output without a reply."""

    def __init__(self, why: str, status: int) -> None:
        super().__init__(why)
        self.status = status


class Process:
    """Starts when it is first asked, and afresh after a crash or a hang."""

    def __init__(
        self,
        command: str | list[str],
        folder: str | None = None,
        environment: dict[str, str] | None = None,
    ) -> None:
        if isinstance(command, str) and os.name != "nt":  # Windows takes the line as it is
            command = shlex.split(command)
        if not command:
            raise ValueError("a command cannot be empty")
        self._command, self._folder = command, folder
        # A Python program that forgets to flush its reply would seem to hang.
        self._environment = {**os.environ, "PYTHONUNBUFFERED": "1", **(environment or {})}
        self._child: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def is_started(self) -> bool:
        return self._child is not None

    def send(self, message: Json, is_reply: Callable[[bytes], bool] = bool) -> None:
        """The reply will be the first line of output that `is_reply` accepts."""
        child = self._child or self._start()
        self._stray = b""
        self._reply = self._worker.submit(self._converse, child, message, is_reply)

    def wait(self, timeout: float, is_ready: Callable[[], bool]) -> None:
        """Wait until the process replies or ends, or `is_ready` says so."""
        deadline = time.monotonic() + timeout
        while not (self._reply.done() or is_ready()) and time.monotonic() < deadline:
            wait([self._reply], 0.01)

    def reply(self, timeout: float) -> bytes:
        """The reply to what was last sent. Raises Hung or Ended."""
        child = self._child
        assert child is not None
        try:
            line = self._reply.result(timeout)
        except TimeoutError:
            raise Hung(f"no reply within {timeout:g} s{self.stop()}") from None
        if line:
            return line
        with suppress(subprocess.TimeoutExpired):
            child.wait(1)  # for its own exit status, which ending it would replace
        how = f" on signal {-child.returncode}" if (child.returncode or 0) < 0 else ""
        raise Ended(f"the process ended{how} without a reply{self.stop()}", child.returncode)

    def stop(self) -> str:
        """End the process. Returns clauses that quote what it said in place of a reply, or ""."""
        child, self._child = self._child, None
        if child is None:
            return ""
        with suppress(OSError):
            if os.name == "posix":
                os.killpg(child.pid, signal.SIGKILL)
            else:
                child.kill()
        child.wait()
        # Queued, because a pipe cannot be closed while the worker is blocked on it.
        self._worker.submit(child.__exit__, None, None, None)
        self._worker.shutdown(wait=False)
        with self._errors as errors:
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - _LAST_WORDS))
            last_words = errors.read(_LAST_WORDS).decode(errors="replace").strip()
        stray = self._stray[:_LAST_WORDS].decode(errors="replace")
        said = {"it printed": stray, "its standard error ends": last_words}
        return "".join(f"; {how}: {words}" for how, words in said.items() if words)

    def _start(self) -> subprocess.Popen[bytes]:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process
        try:
            self._child = subprocess.Popen(
                self._command,
                cwd=self._folder,
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                start_new_session=True,  # so that a wrapper script's children can be ended too
            )
        except OSError as error:
            self._errors.close()
            raise SubjectFault(f"it cannot be started: {error}") from None
        self._worker = ThreadPoolExecutor(1)  # writing can block as well as reading
        return self._child

    def _converse(
        self, child: subprocess.Popen[bytes], message: Json, is_reply: Callable[[bytes], bool]
    ) -> bytes:
        assert child.stdin and child.stdout
        with suppress(OSError):  # it may have said why it left
            child.stdin.write(json.dumps(message).encode() + b"\n")
            child.stdin.flush()
        while (line := child.stdout.readline(_LONGEST_LINE)) and not is_reply(line):
            self._stray = line.strip() or self._stray
        return line
