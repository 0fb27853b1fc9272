"""One check's way through the chunks of one channel."""

from collections import deque
from collections.abc import Callable
from itertools import islice

from msgspec import Struct

from lmwire.guards.edits import Edit, apply_edits, overlapping, to_json
from lmwire.guards.json_answer import Kind, NewKeys, decode, decode_whole, encode
from lmwire.guards.releaser import Channel
from lmwire.guards.requirements import Requirement, Verdict
from lmwire.guards.verdicts import VerdictLog
from lmwire.pipeline.reports import RunCheck


class Chunk(Struct):
    """A chunk that has not been passed yet."""

    start: int
    end: int
    text: str  # as the answer has it, so in JSON it is not decoded
    kind: Kind
    syntax_end: int  # where the JSON syntax that follows it ends. No check is asked about that.
    check: RunCheck | None = None
    seen_edits: list[Edit] = []  # other checks' rewriting that this check was shown
    in_part: bool = False  # the first of those was left out, having come with an earlier chunk
    verdict: Verdict | None = None


class ChunkQueue:
    """Asks about up to `concurrency` chunks at once, and passes them in order.

    A check is shown a chunk only when those listed before it have passed that chunk, since any of
    them may rewrite it. It does not wait for one that has `rewrites=False`, but even then its
    pass counts only after that one's.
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
        self._rewriters = [queue for queue in earlier if queue.requirement.rewrites]
        self._last_seen: Edit | None = None
        self._log = log
        self._chunks: deque[Chunk] = deque()
        self._new_keys = NewKeys()

    def is_full(self) -> bool:
        """Whether reading on would only pile up text that cannot be asked about yet."""
        return bool(self.outstanding) and len(self._chunks) >= self.requirement.concurrency

    def add(self, start: int, text: str, kind: Kind) -> None:
        end = start + len(text)
        if kind != "syntax":
            self._chunks.append(Chunk(start, end, text, kind, end))
        elif self._chunks:
            self._chunks[-1].syntax_end = end
        else:
            self.passed = end

    def ask(self, matters: Callable[[Channel, int], bool]) -> None:
        """Ask about the chunks that there is room for, if their verdict still `matters`."""
        for chunk in islice(self._chunks, self.requirement.concurrency):
            if chunk.check is not None:
                continue
            if self._is_gone(chunk) or _any_behind(self._rewriters, chunk):
                return
            if not matters(self.channel, chunk.start):
                return
            text = _as_read(self._text_to_show(chunk), chunk.kind)
            chunk.check = self._log.ask_about_chunk(self.requirement, text)
            self.outstanding[chunk.check.id] = chunk

    def _text_to_show(self, chunk: Chunk) -> str:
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
        # The padding stands for text before the chunk, all of which the first edit replaces.
        return apply_edits(chunk.text.rjust(chunk.end - start), start, edits)

    def advance(self) -> tuple[Chunk, Verdict] | None:
        """Pass the chunks at the front whose verdicts are in, or of which nothing is left.

        Returns a rejection, once all that comes before it has passed.
        """
        while self._chunks:
            chunk = self._chunks[0]
            verdict = chunk.verdict
            if verdict is None:
                if chunk.check is not None or not self._is_gone(chunk):
                    break
            elif _any_behind(self._earlier, chunk):
                break
            elif self._is_stale(chunk, verdict):
                chunk.seen_edits, chunk.in_part = self._edits(chunk), False
                chunk.check = chunk.verdict = None  # so it is asked about again
                continue
            elif verdict.passed is False:
                chunk.verdict = None
                return chunk, verdict
            elif verdict.replacement is not None:
                self._replace(chunk, verdict.replacement)
            self._chunks.popleft()
            self.passed = chunk.syntax_end
            if verdict is not None:
                self._log.passed(self.name, verdict, chunk.end)
        return None

    def rejects_at_once(self, chunk: Chunk, verdict: Verdict) -> bool:
        """Whether a rejection stands already, so that no other verdict need be waited for."""
        if verdict.reason and _any_behind(self._earlier, chunk):
            return False  # the reason may quote what an earlier check is about to refuse
        return self._edits(chunk) == chunk.seen_edits and not chunk.in_part

    def _is_stale(self, chunk: Chunk, verdict: Verdict) -> bool:
        """Whether the verdict is on other text than it would now apply to.

        That happens where the chunk shares an earlier check's edit with the chunk before it.
        """
        if self._edits(chunk) != chunk.seen_edits:
            return True
        return chunk.in_part and (verdict.passed is False or verdict.replacement is not None)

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
        assert chunk.check is not None and chunk.check.chunk is not None
        shown = chunk.check.chunk
        if replacement == shown:
            return
        if chunk.kind == "key":
            replacement = self._new_keys.rename(shown, replacement)
        start, end = chunk.start, chunk.end
        if seen := chunk.seen_edits:
            start, end = min(start, seen[0].start), max(end, seen[-1].end)
        edits = self.channel.edits
        self._last_seen = Edit(start, end, _as_written(replacement, chunk.kind))
        edits[overlapping(edits, start, end)] = [self._last_seen]


def _as_read(text: str, kind: Kind) -> str:
    """A chunk as the answer's reader will see it."""
    if kind == "prose":
        return text
    return decode(text) if kind == "string" else decode_whole(text)


def _as_written(text: str, kind: Kind) -> str:
    """A replacement as the answer must have it. That of a number is a string."""
    if kind == "prose":
        return text
    return encode(text) if kind == "string" else to_json(text)


def _any_behind(queues: list[ChunkQueue], chunk: Chunk) -> bool:
    """Whether one of these checks has yet to pass the chunk."""
    return bool(queues) and any(queue.passed < chunk.end for queue in queues)
