"""One attempt of a supervised stream."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from lmwire.machine import spans
from lmwire.machine.machine import StreamMachine
from lmwire.machine.options import Upstream
from lmwire.pipeline.secrets import shows_secrets
from lmwire.pipeline.stage import Fault
from lmwire.vocabulary.errors import Failure
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Response, Usage


class Attempt(Struct, frozen=True):
    """One request that a stream made. `failure` is None if it succeeded or is still under way."""

    provider: str
    model: str
    failure: Failure | None
    usage: Usage


class AttemptMachine(StreamMachine):
    """A machine that leaves the beginning and the end of the stream to its supervisor."""

    def __init__(self, upstream: Upstream, request: Request, traced: bool, **options: Any) -> None:
        super().__init__(upstream.provider, request, secrets=upstream.secrets, **options)
        self.draft: Response | None = None  # the answer, if it was rejected
        self._upstream = upstream
        self._traced = traced

    def summary(self) -> Attempt:
        return Attempt(self._provider.name, self.request.model, self.error, self.snapshot().usage)

    def keep_item_ids(self) -> None:
        self._pipeline.keep_item_ids()

    def _fail(self, fault: Fault) -> None:
        self.draft = fault.draft
        if shows_secrets(fault.cause, self._upstream.secrets):
            fault = replace(fault, cause=None)  # the message has its type and its masked text
        super()._fail(fault)

    def _start_generation_span(self) -> None:
        if self._traced:
            provider, content = self._provider, self._record_content
            start = spans.generation_start(
                provider, self.request, self._stream, content, self._adaptations
            )
            start.attributes.update(spans.server(self._upstream.address))
            self._out.append(start)

    def _end_generation_span(self) -> None:
        if self._traced:
            super()._end_generation_span()

    def _leave_to_supervisor(self) -> None:
        """These actions concern the whole stream, which may have other attempts."""

    _start_stream_span = _end_stream_span = _leave_to_supervisor
    _emit_warning = _emit_end = _emit_error = _emit_completed = _leave_to_supervisor
