"""Where a client's request goes, and the relay that takes it there."""

import time
from collections.abc import Awaitable, Callable
from typing import Any, Unpack

from lmwire import ClientRequest, Relay, StreamSupervisor, Upstream
from lmwire.machine.options import refuse_unknown_options
from lmwire_adapters.driver.backend import Backend
from lmwire_adapters.driver.calls import Fallback, StreamOptions, as_fallback, set_up
from lmwire_adapters.driver.handles import AsyncStream, SyncStream
from lmwire_adapters.sources.protocol import AsyncSource, SyncSource


class Route:
    """A source for one request. `model` replaces the client's, and the options are `stream`'s."""

    def __init__(
        self,
        source: AsyncSource | SyncSource,
        model: str | None = None,
        **options: Unpack[StreamOptions],
    ) -> None:
        self.source, self.model = source, model
        self.options = checked_options("Route", options)

    def under(self, model: str | None, options: dict[str, Any]) -> "Route":
        """This route, with its server's model and options as defaults.

        Guards and hooks add up, so that no route can switch off the server's guards.
        """
        merged = {**options, **self.options}
        for name in ("requirements", "hooks"):
            merged[name] = options[name] + self.options[name]
        return Route(self.source, self.model or model, **merged)


Router = Callable[[ClientRequest], Route | Awaitable[Route]]
"""A function, plain or async, that chooses the route for each client's request."""


def checked_options(function: str, given: Any) -> dict[str, Any]:
    """Options that can serve many requests: an iterator among them would guard only the first."""
    refuse_unknown_options(function, given, StreamOptions)
    options = dict(given)
    for name in ("requirements", "hooks"):
        options[name] = tuple(options.get(name) or ())
    if "fallbacks" in options:  # a route that does not name any gets its server's
        options["fallbacks"] = tuple(options["fallbacks"] or ())
    return options


class Relayed:
    """One request on its way: the relay, and the stream that drives it."""

    def __init__(self, client: ClientRequest, route: Route, backend: Backend) -> None:
        # Clients retry by themselves, and the two counts would multiply.
        options: dict[str, Any] = {"retries": 0, **route.options}
        # A fallback that had to refuse the request would hide why the first choice failed.
        fallbacks = map(as_fallback, options.get("fallbacks", ()))
        options["fallbacks"] = [
            each for each in fallbacks if client.can_go_to(each.source.provider)
        ]
        self.has_hooks = bool(options["hooks"])

        def new_supervisor(upstream: Upstream, **options: Any) -> StreamSupervisor:
            self.relay = Relay(client, upstream, created=int(time.time()), **options)
            return self.relay.supervisor

        first = Fallback(route.source, route.model)
        self._parts = set_up("Relay", new_supervisor, first, backend, options)
        self.driver = self._parts[0]

    def async_stream(self) -> AsyncStream:
        """The handle to enter and to read events from, under an async backend."""
        return AsyncStream(*self._parts)

    def sync_stream(self) -> SyncStream:
        """The same under the sync backend."""
        return SyncStream(*self._parts)

    def write(self, event: object) -> bytes:
        """The reply's bytes for `event` and for all that is ready after it, to send in one go."""
        relay, outbox = self.relay, self.driver.outbox
        if not outbox.queue:
            return relay.write(event)
        return relay.write_all([event, *iter(outbox.take, None)])
