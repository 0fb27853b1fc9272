"""What the machine has released, on its way to the consumer and the hooks, in order."""

import logging
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from lmwire import ChunkEvent, CompletedEvent, LifecycleEvent, StreamDeltaEvent, TextDelta
from lmwire_adapters.driver.worlds import AsyncWorld

Hook = Callable[[str, LifecycleEvent], object]
log = logging.getLogger("lmwire")


class Outbox:
    def __init__(self, id: str, hooks: Sequence[Hook], gated: bool, world: AsyncWorld) -> None:
        self.queue: deque[Any] = deque()
        self.jobs: deque[Callable[[], Awaitable[object]]] = deque()  # before the consumer's turn
        self.wants_events = False  # rather than text
        self.has_hooks = bool(hooks)
        self.chunked = gated or bool(hooks)  # text comes from ChunkEvents rather than from deltas
        self._id, self._hooks, self._gated, self._world = id, tuple(hooks), gated, world
        self._chunks = 0
        self.dropped = 0  # characters that were released after the consumer had left

    def put(self, output: object) -> None:
        self.queue.append(output)
        if self._hooks and not self._gated and (text := _delta_text(output)):
            # With no gate there are no chunks, so hooks hear of each delta as one.
            self.queue.append(ChunkEvent(text, self._chunks))
            self._chunks += 1

    def take(self) -> Any:
        """The consumer's next item. None if there is none, or if a job must come first."""
        queue = self.queue
        while queue and not self.jobs:
            item = queue.popleft()
            if type(item) is StreamDeltaEvent:
                if self.wants_events:
                    return item
                if not self.chunked and type(delta := item.delta) is TextDelta and delta.text:
                    return delta.text
            elif type(item) is ChunkEvent and not self._hooks:
                if not self.wants_events:
                    return item.text
            elif isinstance(item, LifecycleEvent):
                self._announce(item)
                if type(item) is ChunkEvent and not self.wants_events:
                    queue.appendleft(item.text)
            elif self.wants_events or type(item) is str:
                return item
        return None

    def seen_of(self, released: str) -> str:
        """The part of the released text that the consumer has been given."""
        return released[: len(released) - self.dropped - self._queued_text()]

    def abandon(self) -> None:
        """The consumer has left. Hooks still hear how the stream ended, but of no more text."""
        self.dropped += self._queued_text()
        items = list(self.queue)
        self.queue.clear()
        for item in items:
            if isinstance(item, CompletedEvent):
                self._announce(replace(item, full_text=self.seen_of(item.full_text)))
            elif isinstance(item, LifecycleEvent) and not isinstance(item, ChunkEvent):
                self._announce(item)

    def _queued_text(self) -> int:
        if self.wants_events or not self.chunked:
            return sum(len(_delta_text(item)) for item in self.queue)
        texts = (item.text if type(item) is ChunkEvent else item for item in self.queue)
        return sum(len(text) for text in texts if type(text) is str)

    def _announce(self, event: LifecycleEvent) -> None:
        for hook in self._hooks:
            self.jobs.append(partial(self._call, hook, event))

    async def _call(self, hook: Hook, event: LifecycleEvent) -> None:
        try:
            result: Any = hook(self._id, event)
            if hasattr(result, "__await__"):
                await self._world.wait(result)
        except Exception:
            log.exception("a hook of stream %s raised on %s", self._id, type(event).__name__)


def _delta_text(item: object) -> str:
    if type(item) is StreamDeltaEvent and type(item.delta) is TextDelta:
        return item.delta.text
    return ""
