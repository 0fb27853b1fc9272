"""One requirement's way through the chunks of one channel."""

from collections import deque
from collections.abc import Callable
from itertools import islice

from msgspec import Struct

from lmwire.guards.edits import Edit, apply_edits, overlapping
from lmwire.guards.releaser import Channel
from lmwire.guards.requirements import MaxLength, Requirement, Verdict
from lmwire.guards.verdicts import VerdictLog
from lmwire.pipeline.reports import RunCheck


class Chunk(Struct):
    """A chunk that has not been passed yet."""

    start: int
    end: int
    text: str
    check: RunCheck | None = None
    seen_edits: list[Edit] = []  # other checks' rewriting that this check was shown
    in_part: bool = False  # the first of those was left out, having come with an earlier chunk
    verdict: Verdict | None = None


class ChunkQueue:
    """Asks about up to `concurrency` chunks at once, and passes them in order.

    A check waits for those listed before it, since any of them may rewrite the text. Only checks
    of the very same chunk start side by side, and only until one of them is known to rewrite. Even
    then a pass counts only after the earlier ones, and is asked for again if the text changed.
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
        self.rewrites = requirement.rewrites
        self._earlier = earlier
        self._last_seen: Edit | None = None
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
            if chunk.check is not None:
                continue
            if self._is_gone(chunk) or self._must_wait(chunk):
                return
            if not matters(self.channel, chunk.start):
                return
            text = self.text_to_show(chunk)
            chunk.check = self._log.ask(self.requirement, chunk=text, threaded=self._threaded)
            self.outstanding[chunk.check.id] = chunk

    def text_to_show(self, chunk: Chunk) -> str:
        """The chunk as the checks before this one have rewritten it so far.

        An edit may reach over several chunks. Its replacement comes with the first of them.
        """
        edits = self._edits(chunk)
        if not edits:
            return chunk.text
        if edits != chunk.seen_edits:
            chunk.in_part = edits[0].start < chunk.start and edits[0] is self._last_seen
            chunk.seen_edits, self._last_seen = edits, edits[-1]
        start = chunk.start if chunk.in_part else min(chunk.start, edits[0].start)
        return apply_edits(chunk.text.rjust(chunk.end - start), start, edits)

    def ask_again_if_stale(self, chunk: Chunk) -> bool:
        """Forget the verdict unless it is on all of the present text, and say whether it was."""
        edits = self._edits(chunk)
        if edits == chunk.seen_edits and not chunk.in_part:
            return False
        chunk.seen_edits, chunk.in_part, chunk.check, chunk.verdict = edits, False, None, None
        return True

    def is_ahead(self, chunk: Chunk) -> bool:
        """Whether an earlier check has yet to pass the chunk, and so may still rewrite it."""
        return bool(self._earlier) and any(queue.passed < chunk.end for queue in self._earlier)

    def advance(self) -> tuple[Chunk, Verdict] | None:
        """Pass the chunks at the front whose verdicts are in, or of which nothing is left.

        Returns a rejection that was waiting for the earlier checks, and now stands.
        """
        while self._chunks:
            chunk = self._chunks[0]
            verdict = chunk.verdict
            if verdict is None:
                if chunk.check is not None or not self._is_gone(chunk):
                    break
            elif self.is_ahead(chunk):
                break
            elif verdict.passed is not False and verdict.replacement is None:
                if self._edits(chunk) != chunk.seen_edits and self.ask_again_if_stale(chunk):
                    continue
            elif self.ask_again_if_stale(chunk):
                continue
            elif verdict.passed is False:
                chunk.verdict = None
                return chunk, verdict
            elif verdict.replacement is not None:
                self._replace(chunk, verdict.replacement)
            self._chunks.popleft()
            self.passed = chunk.end
            if verdict is not None:
                self._log.passed(self.name, verdict, chunk.end)
        return None

    def _must_wait(self, chunk: Chunk) -> bool:
        for queue in self._earlier:
            if queue.passed < chunk.end and not self._starts_beside(queue, chunk):
                return True
        return False

    def _starts_beside(self, earlier: "ChunkQueue", chunk: Chunk) -> bool:
        if (
            earlier.rewrites
            or max(self.requirement.concurrency, earlier.requirement.concurrency) > 1
        ):
            return False
        if isinstance(self.requirement, MaxLength) and earlier.requirement.is_async():
            return False  # were it asked again, it would count the chunk twice
        first = earlier._chunks[0] if earlier._chunks else None
        if first is None or first.check is None:
            return False
        return (first.start, first.end) == (chunk.start, chunk.end)

    def _is_gone(self, chunk: Chunk) -> bool:
        """Whether the chunk lies inside an edit that this check has seen whole."""
        edit = self._last_seen
        if edit is None or not (edit.start < chunk.start and chunk.end <= edit.end):
            return False
        return self._edits(chunk) in ([], [edit])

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
        self._last_seen = Edit(start, end, replacement)
        edits[overlapping(edits, start, end)] = [self._last_seen]
