"""One hook reports on several streams at once: the stream's id tells them apart."""

import asyncio
from collections import Counter
from pathlib import Path

from lmwire import ChunkEvent, CompletedEvent, Forbid, LifecycleEvent, Message, Request
from lmwire_adapters import Replay, stream

REQUEST = Request("smol", [Message.user("What is the capital of France?")])
SOURCE = Replay(Path(__file__).with_name("answer.sse"))
chunks: Counter[str] = Counter()


def report(stream_id: str, event: LifecycleEvent) -> None:
    if isinstance(event, ChunkEvent):
        chunks[stream_id] += 1
    elif isinstance(event, CompletedEvent):
        print(f"{stream_id}: {event.outcome} after {chunks.pop(stream_id, 0)} words")


async def ask(name: str, forbidden: str) -> None:
    async with stream(
        REQUEST,
        SOURCE,
        stream_id=name,
        hooks=[report],
        chunking="word",
        requirements=[Forbid(forbidden)],
        on_reject="stop",
    ) as answer:
        async for _ in answer:
            await asyncio.sleep(0)


async def main() -> None:
    await asyncio.gather(ask("lax", "London"), ask("firm", "Paris"), ask("strict", "capital"))


if __name__ == "__main__":
    asyncio.run(main())
