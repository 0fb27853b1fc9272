"""Subjects: whatever answers the messages of the vet protocol."""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Self

import msgspec
from msgspec import Struct

from lmwire import Dialect
from lmwire_conformance import vet
from lmwire_conformance.case import Case, Json
from lmwire_conformance.compare import shallow
from lmwire_conformance.outcome import (
    SubjectFault,
    Unsupported,
    address,
    facts_of,
    message_for,
    op_for,
    read_reply,
)
from lmwire_conformance.process import START_SECONDS, Process

OWN_COMMAND = [sys.executable, "-P", "-m", "lmwire_conformance.vet"]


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
        self.need(case.dialect, op_for(case), *case.extensions)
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
            return facts_of(case, shallow(self._answer(message_for(case))))
        except SubjectFault as fault:
            return fault

    def need(self, dialect: str, op: str, *extensions: str) -> None:
        """Raises Unsupported unless the subject has all of these."""
        has = self.capabilities
        needs = [("dialect", dialect, has.dialects), ("op", op, has.ops)]
        for kind, name, known in needs + [("extension", e, has.extensions) for e in extensions]:
            if name not in known:
                raise Unsupported(f"the subject lacks the {kind} {name!r}")


class Program(Process):
    """A subject's `answer`, through a child process."""

    def __init__(self, command: str | list[str], timeout: float = 10.0) -> None:
        super().__init__(command)
        self._timeout = timeout
        self._sent = 0

    def __call__(self, message: Json) -> Json:
        if not self.is_started:
            self._exchange({"op": "capabilities"}, max(self._timeout, START_SECONDS))
        return self._exchange(message, self._timeout)

    def _exchange(self, message: Json, timeout: float) -> Json:
        self._sent += 1
        id = str(self._sent)
        self.send({"id": id, **message})
        line = self.reply(timeout)
        with suppress(ValueError, RecursionError):
            if isinstance(reply := json.loads(line), dict) and reply.get("id") == id:
                return reply
        why = f"the output is not the reply to message {id}: {line[:100]!r}"
        raise SubjectFault(why + self.stop())
