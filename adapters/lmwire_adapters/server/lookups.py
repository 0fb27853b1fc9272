"""Asks a source for its models, a count of tokens or a compacted conversation."""

from functools import partial
from inspect import isawaitable
from typing import cast

from anyio import to_thread

from lmwire import (
    ClientRequest,
    Failure,
    LimitError,
    LMWireError,
    PreparedRequest,
    Request,
    RunCheck,
    StreamMachine,
    UnsupportedFeatureError,
    get_provider,
)
from lmwire.guards.request.guard import RequestGuard
from lmwire.guards.requirements import Requirement, enforced
from lmwire.server.read_request.problems import NO_MODEL, invalid
from lmwire.server.relay.guarded import GuardedBody
from lmwire.server.relay.lookups import (
    compact_reply,
    compact_request,
    count_reply,
    count_request,
    models_request,
    read_models,
)
from lmwire.server.relay.replies import WholeReply
from lmwire_adapters.driver.backend import awaited_outcome_of, outcome_of
from lmwire_adapters.recording.recognise import UNKNOWN_REQUEST
from lmwire_adapters.server.route import Route
from lmwire_adapters.sources.protocol import AsyncSource, explained

_MAX_BYTES = 16 << 20


async def list_models(route: Route) -> list[str]:
    """The names of the source's models. There are none if its provider has no list."""
    prepared = models_request(get_provider(route.source.provider))
    return [] if prepared is None else read_models(await _fetch(route, prepared))


class GuardedCount:
    """A request for a count carries the whole conversation, so it gets the request's guards."""

    def __init__(self, client: ClientRequest, route: Route) -> None:
        requirements = route.options["requirements"]
        self._body = GuardedBody(client, _read_if_possible, requirements)
        self._guard = RequestGuard(self._body.request, requirements, self._body.rewrite)
        self.matches = self._guard.log.matches

    async def passed(self) -> ClientRequest:
        """What may be sent. Raises the failure of a guard that lets nothing be."""
        guard = self._guard
        while guard.fault is None and not guard.has_passed:
            for check in guard.advance():
                if isinstance(check, RunCheck) and guard.fault is None:
                    guard.verdict(check, await self._run(check))
        if guard.fault is not None:
            raise guard.fault.failure.exception()
        return self._body.client

    async def _run(self, check: RunCheck) -> object:
        call = partial(outcome_of, partial(self._guard.run_check, check))
        outcome = await to_thread.run_sync(call, abandon_on_cancel=True)
        return await awaited_outcome_of(outcome) if isawaitable(outcome) else outcome


def prepare_count(client: ClientRequest, route: Route) -> PreparedRequest:
    """The request that asks the source how many tokens the client's request has."""
    return count_request(client, get_provider(route.source.provider), _model(client, route))


async def count_tokens(dialect: str, route: Route, prepared: PreparedRequest) -> WholeReply:
    """The source's answer to that request, for a client of `dialect`."""
    return count_reply(dialect, await _fetch(route, prepared))


def prepare_compaction(client: ClientRequest, route: Route) -> PreparedRequest:
    """The request that asks the source to compact the client's conversation."""
    if enforced(route.options["requirements"]):
        message = "a compacted conversation holds a model's words, which no guard can search there"
        raise UnsupportedFeatureError(message, feature="compact")
    return compact_request(client, get_provider(route.source.provider), _model(client, route))


async def compact(route: Route, prepared: PreparedRequest) -> WholeReply:
    """The source's answer to that request."""
    return compact_reply(await _fetch(route, prepared))


def _read_if_possible(client: ClientRequest) -> Request:
    try:
        return client.read().request
    except LMWireError:
        return UNKNOWN_REQUEST


def _answer_patterns(route: Route) -> list[Requirement]:
    """The guards that a machine takes. It uses them to mask an error's message."""
    return RequestGuard(UNKNOWN_REQUEST, route.options["requirements"]).for_the_answer()


def _model(client: ClientRequest, route: Route) -> str:
    if not (model := route.model or client.model):
        raise invalid("model", NO_MODEL)
    return model


async def _fetch(route: Route, prepared: PreparedRequest) -> bytes:
    """The body of a good reply. A machine reads any other, so its message is masked as usual."""
    source = cast(AsyncSource, route.source)  # as every source of a gateway is
    body, error = bytearray(), None
    try:
        async with source.aopen(prepared) as (head, reads):
            async for data in reads:
                body += data
                if len(body) > _MAX_BYTES:
                    raise LimitError(f"the upstream's reply is over {_MAX_BYTES:,} bytes")
        if 200 <= head.status < 300:
            return bytes(body)
    except Exception as raised:
        error = explained(source, raised)
    machine = StreamMachine(
        source.provider,
        UNKNOWN_REQUEST,
        requirements=_answer_patterns(route),
        secrets=getattr(source, "secrets", ()),
    )
    machine.start()
    if error is None:
        machine.receive_head(*head)
        machine.receive(bytes(body))
        machine.receive_eof()
    else:
        machine.abort(error)
    assert isinstance(machine.error, Failure)
    raise machine.error.exception()
