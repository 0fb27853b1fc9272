"""The relay: it holds a supervisor, whose request comes from a client and whose events go back.

It uses only what any program can. Each `Upstream` that it gives the supervisor has a `prepare` of
the relay's, which makes the request from the client's. The supervisor's outputs come back by way of
the driver, through `write`.

The reply is always written from the events that were released, and never from the upstream's bytes.
That is why a guard holds for every pair of wires, and why a stream that was cut never looks whole.
"""

import re
from collections.abc import Iterable, Mapping
from enum import StrEnum
from functools import partial
from typing import Any, Generic, TypeVar, cast

from msgspec.structs import replace

from lmwire.dialects.prepare import PreparedRequest, in_envelope, prepare
from lmwire.dialects.providers import dialect_of, get_provider
from lmwire.guards.requirements import can_withhold
from lmwire.machine.attempt import Attempt, as_upstream
from lmwire.machine.machine_chart import State
from lmwire.machine.options import Upstream
from lmwire.machine.supervisor import StreamSupervisor
from lmwire.pipeline.reports import MatchEvent, Validation
from lmwire.server.loss import Loss
from lmwire.server.read_request.problems import invalid
from lmwire.server.relay.client import ClientRequest
from lmwire.server.relay.guarded import GuardedBody
from lmwire.server.relay.other_dialect import Translation
from lmwire.server.relay.own_dialect import Hop, can_edit
from lmwire.server.relay.replies import (
    JsonArray,
    WholeReply,
    error_reply,
    is_plain,
    json_reply,
    without_keys,
)
from lmwire.server.wires import decode_body, request_reader, stream_writer
from lmwire.server.write_answer.writer import StreamWriter
from lmwire.vocabulary.errors import Failure
from lmwire.vocabulary.events import StreamEndEvent, StreamEvent, StreamStartEvent
from lmwire.vocabulary.limits import DEFAULT_LIMITS, Limits
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Adaptation, Response, Usage

T = TypeVar("T")

_PASSED_BACK = re.compile(r"(x-)?request-id|(x|anthropic)-ratelimit-[a-z0-9-]+")


class _OfSupervisor(Generic[T]):
    """A read-only attribute of a relay that is its supervisor's attribute of the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, relay: "Relay | None", owner: type) -> T:
        # `help()` looks attributes up on the class, where there is no relay.
        return cast(T, self if relay is None else getattr(relay.supervisor, self._name))


class Relay:
    """Answers one client's request from `upstream`. The options are those of `StreamSupervisor`.

    Drive it as you would its `supervisor`, whose inputs and results it has too.
    Give `write` each output. When it or `keep_alive` first returns bytes, send `reply_status` and
    `reply_headers`, and then those bytes. The reply is over when `reply_ended` is true. A request
    that is refused raises here, and `error_reply` makes the reply for that.

    `created` is the time in Unix seconds, and `seed` must be new for each request.
    """

    state = _OfSupervisor[State]()
    finished = _OfSupervisor[bool]()
    wants_data = _OfSupervisor[bool]()
    response = _OfSupervisor[Response | None]()
    end = _OfSupervisor[StreamEndEvent | None]()
    error = _OfSupervisor[Failure | None]()
    cause = _OfSupervisor[BaseException | None]()
    warning = _OfSupervisor[str | None]()
    path = _OfSupervisor[list[tuple[StrEnum, str]]]()
    attempts = _OfSupervisor[list[Attempt]]()
    usage = _OfSupervisor[Usage]()
    matches = _OfSupervisor[Mapping[MatchEvent, int]]()
    streaming_failures = _OfSupervisor[list[Validation]]()
    final_validations = _OfSupervisor[list[Validation]]()

    def __init__(
        self,
        client: ClientRequest,
        upstream: Upstream,
        *,
        fallbacks: Iterable[Upstream] = (),
        created: int = 0,
        seed: str = "",
        **options: Any,
    ) -> None:
        if not (client.model or upstream.model):
            raise invalid("model", request_reader(client.dialect).no_model)
        self.client = client
        self.reply_status = 0  # until the reply begins
        self.reply_headers: dict[str, str] = {}
        self.reply_ended = False
        self.reply_error: Failure | None = None
        self._writer: StreamWriter | None = None
        self._unsent: list[bytes] = []
        self._array = JsonArray() if client.wants_array else None
        # The writer again, from when the reply begins until it ends, if its bytes go as they are.
        self._streaming: StreamWriter | None = None
        options["requirements"] = tuple(options.get("requirements") or ())
        self._is_guarded = can_withhold(options["requirements"])
        limits: Limits = options.get("limits", DEFAULT_LIMITS)
        self._writer_for = partial(stream_writer, created=created, nonce=seed, limits=limits)
        self._adaptations: tuple[Adaptation, ...] = ()  # of the latest request
        self._translation: Translation | None = None  # which made that request, if one did
        self._serving = get_provider(upstream.provider)
        read = partial(ClientRequest.request_for, provider=upstream.provider)
        self._body = GuardedBody(client, read, options["requirements"])
        self.request = self._body.request
        first = self._relayed(upstream, is_fallback=False)
        others = [self._relayed(each, is_fallback=True) for each in fallbacks]
        self._secrets = [each.secrets for each in (first, *others)]
        if any(each.verbatim for each in (first, *others)):  # or else only `request` is sent
            options["rewrite"] = self._body.rewrite
        self.supervisor = supervisor = StreamSupervisor(
            first, self.request, fallbacks=others, stream=client.stream, seed=seed, **options
        )
        # The inputs are the supervisor's own methods, so a frame pays for no call in between.
        self.start = supervisor.start
        self.receive_head = supervisor.receive_head
        self.receive = supervisor.receive
        self.receive_frame = supervisor.receive_frame
        self.receive_eof = supervisor.receive_eof
        self.verdict = supervisor.verdict
        self.abort = supervisor.abort
        self.timer_fired = supervisor.timer_fired
        self.awaits = supervisor.awaits
        self.run_check = supervisor.run_check
        self.snapshot = supervisor.snapshot

    @property
    def losses(self) -> list[Loss]:
        """What the request lost on its way to the upstream, and the answer on its way back."""
        losses: list[Loss] = []
        if self._translation:
            losses += self._translation.losses
        for adaptation in self._adaptations:
            if adaptation.action in ("dropped", "clamped", "substituted"):
                losses.append(Loss(adaptation.field, adaptation.action))
        if self._writer is not None:
            losses += self._writer.losses
        return losses

    def write(self, output: object) -> bytes:
        """The bytes of the reply's body that an output adds, which are often none."""
        writer = self._writer
        if writer is None:
            if not isinstance(output, StreamEvent):
                return b""
            writer = self._writer = self._new_writer()
            if self.reply_status and not self._array:  # a keep-alive has begun the reply
                self._streaming = writer
        elif self.reply_ended:
            return b""
        data = writer.write(output)
        if writer is self._streaming and not writer.finished:
            return data
        self._unsent.append(data)
        if writer.finished:
            return self._end_reply(writer)
        # A start event alone does not begin the reply, so that an error can still have its status.
        if not self.client.stream or not data or type(output) is StreamStartEvent:
            return b""
        return self._take_unsent()

    def write_all(self, outputs: Iterable[object]) -> bytes:
        """What `write` returns for each of these, joined. It costs less than a call for each."""
        writer = self._streaming
        if writer is None:
            return b"".join(map(self.write, outputs))
        data = writer.write_all(outputs)
        return data + self._end_reply(writer) if writer.finished else data

    def keep_alive(self) -> bytes:
        """Filler for a quiet stream. If the reply has not begun, this begins it, as a 200."""
        if not self.client.stream or self.reply_ended:
            return b""
        self._unsent.append((self._writer or stream_writer(self.client.dialect)).keep_alive())
        return self._take_unsent() or b"\n"

    # The request

    def _relayed(self, upstream: Upstream, is_fallback: bool) -> Upstream:
        upstream = as_upstream(upstream)
        same_dialect = self.client.goes_unchanged_to(upstream.provider)
        prepare = partial(self._prepare_for, upstream, is_fallback)
        # A client that asks its own dialect and model, in its own words, gets the provider's error.
        # Only a signature is mended even then: it may be from a host that an earlier turn went to.
        is_as_asked = upstream.model in (None, self.client.model) and upstream.config is None
        refittable = upstream.refittable
        if refittable and same_dialect and is_as_asked:
            refittable = "state"
        return replace(upstream, prepare=prepare, verbatim=same_dialect, refittable=refittable)

    def _prepare_for(
        self, upstream: Upstream, is_fallback: bool, request: Request, stream: bool
    ) -> PreparedRequest:
        """The client's own body with what has to change, or else a translation of `request`."""
        client, provider = self._body.client, get_provider(upstream.provider)
        self._serving, self._translation, self._adaptations = provider, None, ()

        def write(request: Request) -> PreparedRequest:
            if upstream.prepare is None:
                return prepare(provider, request, stream=stream)
            return upstream.prepare(request, stream)

        same_dialect = client.goes_unchanged_to(provider)
        if same_dialect and can_edit(client.dialect, self._body.request, request):
            hop = Hop(client.dialect, client.editable_body(), client.headers, provider, write)
            prepared = hop.prepare(self._body.request, request, is_fallback)
        else:
            self._translation = Translation(client, provider, request)
            prepared = self._translation.prepare(write)
            if same_dialect:
                prepared = in_envelope(dialect_of(provider), client.with_body_headers(prepared))
        self._adaptations = prepared.adaptations
        return prepared

    # The reply

    def _new_writer(self) -> StreamWriter:
        """No event leaves before the last attempt, so by now the upstream is known."""
        return self._writer_for(
            self.client.dialect,
            source=self._serving,
            carry_state=True,
            call_items=self.client.read().call_items if self._translation else None,
            config=self.request.config,
            request_body=self._body_to_echo(),
            one_call=bool(self._translation and self._translation.one_call),
            guarded=self._is_guarded,
            stream=self.client.stream,
        )

    def _body_to_echo(self) -> dict[str, Any]:
        """Only Responses and chat pages repeat the request, so no other wire pays to decode it."""
        if not dialect_of(self.client.dialect).has_reader:  # a chat page's
            return decode_body(self.client.body)
        if self.client.dialect == "openai_chat" and b'"functions"' in self.client.body:
            return self.client.fields_except("messages")  # for the form that calls must have
        if self.client.dialect != "openai_responses":
            return {}
        body = self.client.fields_except("input")
        if not self.client.goes_unchanged_to(self._serving):
            body["store"] = False  # nobody holds this response, whatever the client asked
        return body

    def _upstream_headers(self) -> dict[str, str]:
        """The request's id and the rate limits, which SDKs show and act on."""
        if self._is_guarded:  # no guard searches headers
            return {}
        headers = self.supervisor.machine.headers
        passed = filter(_PASSED_BACK.fullmatch, headers)
        return {name: headers[name] for name in passed if is_plain(headers[name])}

    def _set_head(self, status: int, headers: Mapping[str, str]) -> None:
        keys = [key for secrets in self._secrets for key in secrets]
        self.reply_status, self.reply_headers = status, without_keys(headers, keys)

    def _take_unsent(self) -> bytes:
        if not self.reply_status:
            writer = self._writer or stream_writer(self.client.dialect)
            self._set_head(200, writer.headers | self._upstream_headers())
            if self._array:
                self.reply_headers["content-type"] = "application/json"
            elif not self.reply_ended:
                self._streaming = self._writer
        data = b"".join(self._unsent)
        self._unsent.clear()
        return self._array.write(data) if self._array else data

    def _end_reply(self, writer: StreamWriter) -> bytes:
        self.reply_ended, self._streaming = True, None
        if writer.error:
            self.reply_error = self.error or Failure.from_detail(writer.error)
        if self.reply_error and not self.reply_status:
            return self._whole(error_reply(self.client.dialect, self.reply_error, self._serving))
        if not self.client.stream:
            return self._whole(json_reply(writer.body()))
        return self._take_unsent() + (self._array.close() if self._array else b"")

    def _whole(self, reply: WholeReply) -> bytes:
        self._set_head(reply.status, self._upstream_headers() | reply.headers)
        return reply.body
