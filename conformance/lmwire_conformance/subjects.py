"""Subjects: whatever answers the messages of the vet protocol."""

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from typing import Self

import msgspec
from msgspec import Struct

from lmwire import Dialect
from lmwire_conformance import vet
from lmwire_conformance.case import Case, Json
from lmwire_conformance.outcome import (
    OPS,
    SubjectFault,
    Unsupported,
    address,
    facts_of,
    message_for,
    read_reply,
)

OWN_COMMAND = [sys.executable, "-P", "-m", "lmwire_conformance.vet"]
_START_SECONDS = 30.0  # a runtime may take far longer to start than to answer
_LONGEST_REPLY = 1 << 28


class Capabilities(Struct):
    ops: list[str]
    impl_version: str = ""
    dialects: list[str] = msgspec.field(
        default_factory=lambda: ["openai_chat", "openai_responses", "anthropic", "gemini"]
    )
    extensions: list[str] = []


class Subject:
    """`answer` takes a message and returns the reply. Raises ValueError if it cannot begin."""

    def __init__(self, name: str, answer: Callable[[Json], Json]) -> None:
        self.name, self._answer = name, answer
        try:
            result = answer({"op": "capabilities"}).get("result")
            self.capabilities = msgspec.convert(result, Capabilities)
        except (SubjectFault, msgspec.ValidationError) as error:
            raise ValueError(f"the subject {name!r} gives no capabilities: {error}") from None
        # Several checks look at one reply, and a hang is worth waiting for only once.
        self._attempt = lru_cache(maxsize=64)(self._try)

    @classmethod
    def of(cls, *dialects: Dialect) -> Self:
        """lmwire in this process, with these dialects beside the registered ones."""
        return cls("lmwire", partial(vet.answer, dialects={d.name: d for d in dialects}))

    def read(self, case: Case) -> Json:
        """The facts of the subject's answer. Raises SubjectFault or Unsupported."""
        self.need(case.dialect, OPS[case.kind], *case.extensions)
        if isinstance(facts := self._attempt(case), SubjectFault):
            raise facts
        return facts

    def write(self, case: Case, events: list[Json]) -> tuple[bytes, list[str]]:
        """The events as a stream of the case's dialect, and what that lost."""
        self.need(case.dialect, "write_stream")
        reply = self._answer({"op": "write_stream", **address(case), "events": events})
        ok, fields = read_reply(reply)
        if not ok:
            raise (Unsupported if fields.code == "unsupported_feature" else SubjectFault)(
                fields.message
            )
        return fields.body_b64 or b"", fields.losses

    def _try(self, case: Case) -> Json | SubjectFault:
        try:
            return facts_of(case, self._answer(message_for(case)))
        except SubjectFault as fault:
            return fault

    def need(self, dialect: str, op: str, *extensions: str) -> None:
        """Raises Unsupported unless the subject has all of these."""
        has = self.capabilities
        needs = [("dialect", dialect, has.dialects), ("op", op, has.ops)]
        for kind, name, known in needs + [("extension", e, has.extensions) for e in extensions]:
            if name not in known:
                raise Unsupported(f"the subject lacks the {kind} {name!r}")


class Program:
    """Answers through a child process, which is started afresh after a crash or a hang."""

    def __init__(self, command: str | list[str], timeout: float = 10.0) -> None:
        if isinstance(command, str) and os.name != "nt":  # Windows takes the line as it is
            command = shlex.split(command)
        if not command:
            raise ValueError("a subject's command cannot be empty")
        self._command, self._timeout = command, timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._sent = 0

    def __call__(self, message: Json) -> Json:
        if self._process is None:
            self._start()
            self._exchange({"op": "capabilities"}, max(self._timeout, _START_SECONDS))
        return self._exchange(message, self._timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()

    def _start(self) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process
        try:
            self._process = subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                start_new_session=True,  # so that a wrapper script's children can be ended too
            )
        except OSError as error:
            self._errors.close()
            raise SubjectFault(f"it cannot be started: {error}") from None
        self._worker = ThreadPoolExecutor(1)  # writing can block as well as reading

    def _exchange(self, message: Json, timeout: float) -> Json:
        self._sent += 1
        id = str(self._sent)
        try:
            line = self._worker.submit(self._converse, {"id": id, **message}).result(timeout)
        except TimeoutError:
            raise self._lost(f"no reply within {timeout:g} s") from None
        if not line:
            raise self._lost("the process ended without a reply")
        with suppress(ValueError, RecursionError):
            if isinstance(reply := json.loads(line), dict) and reply.get("id") == id:
                return reply
        raise self._lost(f"the output is not the reply to message {id}: {line[:100]!r}")

    def _converse(self, message: Json) -> bytes:
        process = self._process
        assert process and process.stdin and process.stdout
        with suppress(OSError):  # it may have said why it left
            process.stdin.write(json.dumps(message).encode() + b"\n")
            process.stdin.flush()
        return process.stdout.readline(_LONGEST_REPLY)

    def _lost(self, why: str) -> SubjectFault:
        self._errors.seek(max(0, self._errors.seek(0, os.SEEK_END) - 200))
        last_words = self._errors.read(200).decode(errors="replace").strip()
        self._stop()
        return SubjectFault(
            why + (f"; its standard error ends: {last_words}" if last_words else "")
        )

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
        process.wait()
        # Queued, because a pipe cannot be closed while the worker is blocked on it.
        self._worker.submit(process.__exit__, None, None, None)
        self._worker.shutdown(wait=False)
        self._errors.close()
