"""A live server: sends it one request, and lints what comes back."""

import time

from msgspec import Struct
from msgspec.structs import replace

from lmwire import (
    Failure,
    LMWireError,
    Message,
    PreparedRequest,
    Request,
    Response,
    StreamMachine,
    prepare,
)
from lmwire_adapters import Head
from lmwire_adapters.httpx import HttpxSource
from lmwire_adapters.recording.masking import Masker
from lmwire_conformance.servers.findings import Finding
from lmwire_conformance.servers.lint import Reply, lint

_LONGEST_REPLY = 16 << 20  # bytes; the probes ask for a few hundred tokens
_OF_A_CUT = ("cut", "no-answer", "not-json", "no-terminator")  # the rules that a cut body breaks


class Answer(Struct):
    """What came of one request. It has either a response or a failure."""

    reply: Reply | None  # None if not even a head came
    findings: list[Finding]
    response: Response | None
    failure: Failure | None
    stop_sequence: str | None = None  # that the wire says ended it

    @property
    def status(self) -> int | None:
        return self.reply.head.status if self.reply and self.reply.head else None


class Server:
    """Asks one model in one dialect. Nothing is retried, and no redirect is followed."""

    def __init__(self, source: HttpxSource, model: str, timeout: float) -> None:
        self.model, self.provider = model, source.resolved_provider
        self._source, self._timeout = source, timeout

    @property
    def masker(self) -> Masker:
        """Masks the keys that this server has been sent."""
        return Masker(self._source.secrets)

    def prepare(self, request: Request, streamed: bool) -> PreparedRequest:
        return prepare(self.provider, request, stream=streamed)

    def send(self, prepared: PreparedRequest, streamed: bool) -> Answer:
        head, body, broken = self._exchange(prepared)
        if head is None:
            return Answer(None, [], None, broken)
        secrets = self._source.secrets
        head = Head(head.status, self.masker.headers(head.headers))
        reply = Reply(self.provider.dialect, body, head, streamed, secrets=secrets)
        report = lint(reply)
        machine = report.machine or self._read_error(head, body)
        if broken is not None:
            # After a timeout it was lmwire that hung up, so the cut is not the server's.
            ours = _OF_A_CUT if broken.code == "timeout" else ()
            return Answer(reply, [f for f in report.findings if f.rule not in ours], None, broken)
        stop_sequence = machine.end.stop_sequence if machine.end else None
        return Answer(reply, report.findings, machine.response, machine.error, stop_sequence)

    def _exchange(self, prepared: PreparedRequest) -> tuple[Head | None, bytes, Failure | None]:
        """All that arrives, and the transport's failure if there is one."""
        head, body, deadline = None, bytearray(), time.monotonic() + self._timeout
        try:
            with self._source.open(prepared) as (head, reads):
                for data in reads:
                    body += data
                    if len(body) > _LONGEST_REPLY or time.monotonic() > deadline:
                        limits = f"{self._timeout:g} seconds or {_LONGEST_REPLY >> 20} MB"
                        return head, bytes(body), Failure("timeout", f"it went on past {limits}")
        except Exception as error:  # each HTTP library has its own
            if isinstance(error, LMWireError) and error.failure.code == "not_configured":
                raise ValueError(str(error)) from None
            failure = Failure.from_exception(self._source.explain(error))
            return head, bytes(body), replace(failure, message=self.masker.text(failure.message))
        finally:
            # A server may close an idle connection just as it is used again, which is no fault.
            self._source.close()
        return head, bytes(body), None

    def _read_error(self, head: Head, body: bytes) -> StreamMachine:
        request = Request(self.model, [Message.user("")])
        machine = StreamMachine(self.provider, request, secrets=self._source.secrets)
        machine.start()
        machine.receive_head(*head)
        machine.receive(body)
        machine.receive_eof()
        return machine
