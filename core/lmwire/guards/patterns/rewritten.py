"""Searches a channel again as the checks have rewritten it.

The patterns have passed the original. But a replacement may hold a match, or make one with the
text on either side of it, so what leaves is searched joined, just as the original was.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from msgspec import Struct

from lmwire.guards.edits import Edit, apply_edits, overlapping
from lmwire.guards.patterns.channel import ChannelSearch, Part
from lmwire.guards.patterns.rules import Forbidden, Rules
from lmwire.guards.releaser import Channel
from lmwire.guards.requirements import Content
from lmwire.guards.setting import Setting


class _Stretch(Struct):
    """Text that all the checks have passed, and that the search has not."""

    start: int
    end: int
    text: str  # as the checks left it
    offset: int  # of `text`, in the rewritten channel


class RewrittenSearch:
    """The last guard of a channel.

    It runs before any check has rewritten, since a later replacement may complete a match that
    begins in the present text.
    """

    def __init__(self, rules: Rules, channel: Channel, content: Content, setting: Setting) -> None:
        self.passed = 0
        self.channel = channel
        self.deltas: deque[tuple[Part, str]] = deque()  # the channel's text, for the caller to add
        self._checks = list(channel.guards)
        channel.guards.append(self)
        self._rewritten = Channel()
        self._search = ChannelSearch(rules, self._rewritten, content, setting)
        self._read_to = 0
        self._used = 0  # characters of the first delta that have been read
        self._waiting: deque[_Stretch] = deque()
        # Where the rewritten channel differs from the original.
        self._change_starts: list[int] = []
        self._change_ends: list[int] = []

    def advance(self, may_go_on: bool) -> None:
        """Search what the checks have passed. Raises a PatternError, and must then be dropped."""
        self._read(self.channel.passed(self._checks))
        if not may_go_on:
            if not self._change_starts:  # it is the text that the patterns have already passed
                self._pass_up_to(self._rewritten.length)
                return
            self._search.end()
        try:
            self._search.update()
        except Forbidden:
            self._pass_up_to(self._search.passed)
            raise
        self._pass_up_to(self._search.passed)

    def is_up_to_date(self) -> bool:
        """Whether the checks have passed all of the channel."""
        return self.channel.passed(self._checks) == self.channel.length

    def _read(self, end: int) -> None:
        start, edits = self._read_to, self.channel.edits
        if end <= start:
            return
        original, rewritten = [], []
        for part, pieces in groupby(self._take(end - start), key=itemgetter(0)):
            at, text = self._read_to, "".join([piece for _, piece in pieces])
            self._read_to += len(text)
            original.append(text)
            rewritten.append(apply_edits(text, at, edits[overlapping(edits, at, self._read_to)]))
            self._search.enter(part)
            self._search.feed(rewritten[-1])
        stretch = _Stretch(start, end, "".join(rewritten), self._rewritten.length)
        self._note_changes(stretch, "".join(original))
        self._rewritten.length += len(stretch.text)
        self._waiting.append(stretch)

    def _take(self, count: int) -> Iterator[tuple[Part, str]]:
        """The next `count` characters of the deltas."""
        while count:
            part, text = self.deltas[0]
            piece = text[self._used : self._used + count]
            count -= len(piece)
            self._used += len(piece)
            if self._used == len(text):
                self.deltas.popleft()
                self._used = 0
            yield part, piece

    def _note_changes(self, stretch: _Stretch, original: str) -> None:
        edits, shift = self.channel.edits, stretch.offset - stretch.start
        for edit in edits[overlapping(edits, stretch.start, stretch.end)]:
            old = original[edit.start - stretch.start : edit.end - stretch.start]
            new = edit.replacement
            same_start = _common_length(old, new)
            same_end = _common_length(old[same_start:][::-1], new[same_start:][::-1])
            self._change_starts.append(edit.start + shift + same_start)
            self._change_ends.append(edit.start + shift + len(new) - same_end)
            shift += len(new) - len(old)

    def _pass_up_to(self, searched: int) -> None:
        found, edits = self._rewritten.edits, self.channel.edits
        while self._waiting:
            stretch = self._waiting[0]
            end = stretch.offset + len(stretch.text)
            if end > searched:
                return
            self._waiting.popleft()
            self.passed, self._rewritten.released = stretch.end, end
            new = [*filter(self._touches_change, found[overlapping(found, stretch.offset, end)])]
            if new:
                text = apply_edits(stretch.text, stretch.offset, new)
                whole = Edit(stretch.start, stretch.end, text)
                edits[overlapping(edits, stretch.start, stretch.end)] = [whole]

    def _touches_change(self, edit: Edit) -> bool:
        """Any other match is in what a `Redact` itself wrote, and must not be replaced twice."""
        index = bisect_left(self._change_ends, edit.start)
        return index < len(self._change_ends) and self._change_starts[index] <= edit.end


def _common_length(one: str, other: str) -> int:
    """How many characters the two begin with alike."""
    differences = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))
