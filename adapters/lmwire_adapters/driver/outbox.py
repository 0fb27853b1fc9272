"""What the supervisor has released, on its way to the consumer and the hooks, in order."""

import logging
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from lmwire import ChunkEvent, CompletedEvent, LifecycleEvent, Output, StreamDeltaEvent, TextDelta
from lmwire.vocabulary.jsontext.text import joined
from lmwire_adapters.driver.backend import Backend

Hook = Callable[[str, LifecycleEvent], object]
"""A function, plain or async, of the stream's id and each lifecycle event."""

log = logging.getLogger("lmwire")


class Outbox:
    """`guarded` says that the outputs have ChunkEvents, which are then the consumer's text."""

    def __init__(self, id: str, hooks: Sequence[Hook], guarded: bool, backend: Backend) -> None:
        self.queue: deque[Output | str] = deque()  # outputs, and text that hooks have heard of
        self.jobs: deque[Callable[[], Awaitable[object]]] = deque()  # before the consumer's turn
        self.wants_events = False  # rather than text
        self.dropped_text = False  # some was released after the consumer had left
        self.put: Callable[[Output], None] = self.queue.append
        self._id, self._hooks, self._backend = id, tuple(hooks), backend
        self._chunked = guarded or bool(self._hooks)
        self._given: list[str] = []
        self._chunks = 0
        if self._hooks and not guarded:
            self.put = self._put_as_chunk

    @property
    def given_text(self) -> str:
        """The text that the consumer has been given."""
        return joined(self._given)

    def take(self) -> Any:
        """The consumer's next item. None if there is none, or if a job must come first."""
        queue = self.queue
        while queue and not self.jobs:
            item = queue.popleft()
            if type(item) is StreamDeltaEvent:
                delta = item.delta
                if self.wants_events:
                    if type(delta) is TextDelta:
                        self._given.append(delta.text)
                    return item
                if not self._chunked and type(delta) is TextDelta and delta.text:
                    self._given.append(delta.text)
                    return delta.text
            elif type(item) is ChunkEvent and not self._hooks:  # nobody to tell, so no job
                if not self.wants_events:
                    self._given.append(item.text)
                    return item.text
            elif not (self._hooks or self.wants_events):  # it is no text, and nobody wants more
                continue
            elif isinstance(item, LifecycleEvent):
                self._announce(item)
                if type(item) is ChunkEvent and not self.wants_events:
                    queue.appendleft(item.text)  # to come after the hooks' jobs
            elif type(item) is str:
                self._given.append(item)
                return item
            elif self.wants_events:
                return item
        return None

    def abandon(self) -> None:
        """The consumer has left. Hooks still hear how the stream ended, but of no more text."""
        items = list(self.queue)
        self.queue.clear()
        for item in items:
            if isinstance(item, str | ChunkEvent) or _delta_text(item):
                # A consumer of events has had the text of a ChunkEvent already, as a delta.
                self.dropped_text |= not (self.wants_events and type(item) is ChunkEvent)
            elif isinstance(item, CompletedEvent):
                self._announce(replace(item, full_text=self.given_text))
            elif isinstance(item, LifecycleEvent):
                self._announce(item)

    def _put_as_chunk(self, output: Output) -> None:
        """With no guards there are no chunks, so hooks hear of each delta as one."""
        self.queue.append(output)
        if text := _delta_text(output):
            self.queue.append(ChunkEvent(text, self._chunks))
            self._chunks += 1

    def _announce(self, event: LifecycleEvent) -> None:
        for hook in self._hooks:
            self.jobs.append(partial(self._call, hook, event))

    async def _call(self, hook: Hook, event: LifecycleEvent) -> None:
        try:
            result = hook(self._id, event)
            if hasattr(result, "__await__"):
                await self._backend.run(result)
        except Exception:
            log.exception("a hook of stream %s raised on %s", self._id, type(event).__name__)


def _delta_text(item: object) -> str:
    if type(item) is StreamDeltaEvent and type(item.delta) is TextDelta:
        return item.delta.text
    return ""
