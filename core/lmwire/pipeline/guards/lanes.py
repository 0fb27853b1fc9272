"""Each requirement's own way through the text."""

from collections import deque
from collections.abc import Callable

from lmwire.pipeline.guards.chunking import Chunker, ChunkingStrategy
from lmwire.pipeline.guards.requirements import Requirement


class Lane:
    """One requirement's unchecked chunks. It has passed the text before `passed`."""

    def __init__(self, requirement: Requirement) -> None:
        self.requirement = requirement
        self.chunks: deque[str] = deque()
        self.passed = 0
        self.busy = False  # a check is outstanding, or one has failed

    @property
    def next_end(self) -> int:
        return self.passed + len(self.chunks[0])


class Cutter:
    """Cuts the text once for all who use one strategy. With none, each delta is a chunk."""

    def __init__(self, strategy: ChunkingStrategy | None) -> None:
        self.lanes: list[Lane] = []
        self.ends: list[deque[int]] = []  # who wants to know where chunks end
        self._chunker = None if strategy is None else Chunker(strategy)
        self.cut: Callable[[str], list[str]] = self._chunker.feed if self._chunker else _whole
        self._offset = 0

    def flush(self) -> None:
        if self._chunker is not None:
            self.deal(self._chunker.flush())

    def deal(self, chunks: list[str]) -> None:
        for lane in self.lanes:
            lane.chunks += chunks
        for chunk in chunks:
            self._offset += len(chunk)
            for ends in self.ends:
                ends.append(self._offset)


def _whole(text: str) -> list[str]:
    return [text]
