"""`stream`, `complete` and their sync twins: from a caller's options to a driver."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, Unpack

from lmwire import Config, Request, Response, Retry, StreamSupervisor, Upstream
from lmwire.guards.requirements import guards_request
from lmwire.machine.options import MachineOptions, refuse_unknown_options
from lmwire_adapters.driver.backend import Backend, Reads, Source
from lmwire_adapters.driver.driver import Driver
from lmwire_adapters.driver.handles import AsyncStream, SyncStream
from lmwire_adapters.driver.outbox import Hook, Outbox
from lmwire_adapters.driver.sync_backend import SyncBackend
from lmwire_adapters.driver.tracing import Meter, Tracer, Tracing
from lmwire_adapters.sources.protocol import AsyncSource, SyncSource, prepare_for, with_files


class Fallback(NamedTuple):
    """A source to ask when those before it have failed. `model` replaces the request's.

    The settings that `config` gives are laid over the request's.
    """

    source: SyncSource | AsyncSource
    model: str | None = None
    config: Config | None = None


class StreamOptions(MachineOptions, total=False):
    """The keyword arguments of `stream`, `stream_sync`, `complete` and `complete_sync`."""

    fallbacks: Sequence[Fallback | SyncSource | AsyncSource]
    retries: int | Retry
    repair: int
    first_token_timeout: float | None
    deadline: float | None
    on_reject: Literal["raise", "stop"]
    hooks: Sequence[Hook]
    tracer: Tracer | None
    meter: Meter | None
    stream_id: str | None


def stream(request: Request, source: AsyncSource, **options: Unpack[StreamOptions]) -> AsyncStream:
    """Use it with `async with`, which sends the request; then iterate for text."""
    return AsyncStream(*_set_up("stream", request, source, async_backend(), options))


def stream_sync(
    request: Request, source: SyncSource, **options: Unpack[StreamOptions]
) -> SyncStream:
    """Use it with `with`, which sends the request; then iterate for text."""
    return SyncStream(*_set_up("stream_sync", request, source, SyncBackend(), options))


async def complete(
    request: Request, source: AsyncSource, **options: Unpack[StreamOptions]
) -> Response:
    """A call that is not streamed, with the same checks, retries and spans."""
    parts = _set_up("complete", request, source, async_backend(), options, streamed=False)
    async with AsyncStream(*parts) as handle:
        return await handle.finish()


def complete_sync(
    request: Request, source: SyncSource, **options: Unpack[StreamOptions]
) -> Response:
    """A call that is not streamed, with the same checks, retries and spans."""
    parts = _set_up("complete_sync", request, source, SyncBackend(), options, streamed=False)
    with SyncStream(*parts) as handle:
        return handle.finish()


def async_backend() -> Backend[AsyncIterator[bytes]]:
    """A backend for the running event loop."""
    # Imported here so that sync programs never pay for asyncio and anyio.
    from lmwire_adapters.driver.async_backend import AsyncBackend

    return AsyncBackend()


def _set_up(
    function: str,
    request: Request,
    source: Source,
    backend: Backend[Reads],
    options: Any,
    streamed: bool = True,
) -> tuple[Driver[Reads], str, bool]:
    guards = options["requirements"] = tuple(options.get("requirements") or ())
    if guards and guards_request(guards):  # which could not search a file by its path
        request = with_files(request)
    new_supervisor = partial(StreamSupervisor, request=request, stream=streamed)
    return set_up(function, new_supervisor, Fallback(source), backend, options)


def set_up(
    function: str,
    new_supervisor: Callable[..., StreamSupervisor],
    first_choice: Fallback,
    backend: Backend[Reads],
    options: Any,
) -> tuple[Driver[Reads], str, bool]:
    """A handle's arguments: its driver, its id, and whether a rejection raises.

    The options that are the driver's are taken out of `options`, and the supervisor gets the rest.
    """
    refuse_unknown_options(function, options, StreamOptions)
    on_reject = options.pop("on_reject", "raise")
    if on_reject not in ("raise", "stop"):
        raise ValueError(f"on_reject is 'raise' or 'stop', not {on_reject!r}")
    seed = os.urandom(8).hex()  # the core has no randomness of its own for the waits to retry
    id = options.pop("stream_id", None) or seed
    tracer, meter = options.pop("tracer", None), options.pop("meter", None)
    tracing = None if tracer is None and meter is None else Tracing(tracer, meter, id)
    options["requirements"] = tuple(options.get("requirements") or ())
    guarded = any(map(options.get, ("chunking", "requirements", "hold", "repair")))
    outbox = Outbox(id, options.pop("hooks", ()), guarded, backend)

    choices = [first_choice, *map(as_fallback, options.pop("fallbacks", ()))]
    first, *others = [_upstream(function, choice, backend) for choice in choices]
    supervisor = new_supervisor(
        first, fallbacks=others, seed=seed, traced=tracing is not None, **options
    )
    sources = [choice.source for choice in choices]
    return Driver(supervisor, sources, backend, outbox, tracing), id, on_reject == "raise"


def as_fallback(given: Fallback | Source) -> Fallback:
    """An item of `fallbacks`, which may be a bare source."""
    return given if isinstance(given, Fallback) else Fallback(given)


def _upstream(function: str, choice: Fallback, backend: Backend) -> Upstream:
    source = choice.source
    if not hasattr(source, backend.open_method):
        need = f"{function}() needs a source with {backend.open_method}()"
        raise TypeError(f"{need}, which {type(source).__name__} does not have")
    return Upstream(
        source.provider,
        choice.model,
        _SecretsOf(source),
        partial(prepare_for, source),
        getattr(source, "address", None),
        getattr(source, "retryable", True),
        config=choice.config,
        refits=getattr(source, "refits", None),
    )


class _SecretsOf:
    """A source's secrets as they are at the moment of a failure, since a key can be renewed."""

    def __init__(self, source: object) -> None:
        self._source = source

    def __iter__(self) -> Iterator[str]:
        return iter(getattr(self._source, "secrets", ()))
