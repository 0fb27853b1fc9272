"""One requirement's way through the chunks of one channel."""

from collections import deque
from collections.abc import Callable
from itertools import islice

from msgspec import Struct

from lmwire.outputs import RunCheck
from lmwire.pipeline.guards.edits import Edit, apply_edits, overlapping
from lmwire.pipeline.guards.releaser import Channel
from lmwire.pipeline.guards.requirements import Requirement, Verdict
from lmwire.pipeline.guards.verdicts import VerdictLog


class Chunk(Struct):
    """A chunk that has not been passed yet."""

    start: int
    end: int
    text: str
    check: RunCheck | None = None
    seen_edits: list[Edit] = []  # other checks' rewriting that this check was shown
    verdict: Verdict | None = None


class ChunkQueue:
    """Asks about up to `concurrency` chunks at once, and passes them in order.

    Checks run side by side, so two may rewrite the same text. The one listed first goes first,
    and the other is then asked again about the result.
    """

    def __init__(
        self,
        requirement: Requirement,
        channel: Channel,
        earlier: list["ChunkQueue"],
        log: VerdictLog,
    ) -> None:
        self.passed = 0
        self.channel = channel
        self.requirement = requirement
        self.name = log.name(requirement)
        self.outstanding: dict[int, Chunk] = {}
        self._earlier = earlier
        self._log = log
        self._threaded = requirement.concurrency > 1 and not requirement.is_async()
        self._chunks: deque[Chunk] = deque()

    def is_full(self) -> bool:
        """Whether reading on would only pile up text that cannot be asked about yet."""
        return bool(self.outstanding) and len(self._chunks) >= self.requirement.concurrency

    def add(self, start: int, text: str) -> None:
        self._chunks.append(Chunk(start, start + len(text), text))

    def ask(self, matters: Callable[[Channel, int], bool]) -> None:
        """Ask about the chunks that there is room for, if their verdict still `matters`."""
        for chunk in islice(self._chunks, self.requirement.concurrency):
            if chunk.check is None and matters(self.channel, chunk.start):
                text = self.text_to_show(chunk)
                chunk.check = self._log.ask(self.requirement, chunk=text, threaded=self._threaded)
                self.outstanding[chunk.check.id] = chunk

    def text_to_show(self, chunk: Chunk) -> str:
        """The chunk as the checks before this one have rewritten it so far."""
        edits = self._edits(chunk)
        if not edits:
            return chunk.text
        # An edit may reach past the chunk. Showing all of it would show some text twice, so
        # that is done only when asking again.
        if chunk.seen_edits or (chunk.start <= edits[0].start and edits[-1].end <= chunk.end):
            chunk.seen_edits = edits
            start = min(chunk.start, edits[0].start)
            return apply_edits(chunk.text.rjust(chunk.end - start), start, edits)
        return chunk.text

    def ask_again_if_stale(self, chunk: Chunk) -> bool:
        """Forget the verdict if the chunk has been rewritten since, and say whether it has."""
        edits = self._edits(chunk)
        if edits == chunk.seen_edits:
            return False
        chunk.seen_edits, chunk.check, chunk.verdict = edits, None, None
        return True

    def advance(self) -> None:
        """Pass the chunks at the front whose verdicts are in."""
        while self._chunks and (verdict := self._chunks[0].verdict) is not None:
            chunk = self._chunks[0]
            if verdict.replacement is not None:
                if any(queue.passed < chunk.end for queue in self._earlier):
                    return
                if self.ask_again_if_stale(chunk):
                    return
                self._replace(chunk, verdict.replacement)
            self._chunks.popleft()
            self.passed = chunk.end
            self._log.passed(self.name, verdict, chunk.end)

    def _edits(self, chunk: Chunk) -> list[Edit]:
        edits = self.channel.edits
        return edits[overlapping(edits, chunk.start, chunk.end)] if edits else []

    def _replace(self, chunk: Chunk, replacement: str) -> None:
        start, end = chunk.start, chunk.end
        if seen := chunk.seen_edits:
            start, end = min(start, seen[0].start), max(end, seen[-1].end)
        elif replacement == chunk.text:
            return
        edits = self.channel.edits
        edits[overlapping(edits, start, end)] = [Edit(start, end, replacement)]
