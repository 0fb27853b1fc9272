"""Cutting text into chunks, losslessly and the same way however it arrives."""

import re
from abc import ABC, abstractmethod


class ChunkingStrategy(ABC):
    """Stateless. A chunk keeps its trailing separator, so the chunks joined begin the text."""

    @abstractmethod
    def split(self, text: str) -> list[str]:
        """The chunks that no further text could change. The tail is withheld."""


class _AtSeparators(ChunkingStrategy):
    separator: re.Pattern[str]
    marks: frozenset[str] | None = None  # if given, every separator opens with one of these

    def split(self, text: str) -> list[str]:
        chunks: list[str] = []
        start, found = 0, self.separator.search(text)
        # A separator that reaches the end of the text may still grow.
        while found is not None and (end := found.end()) < len(text):
            if self.ends_chunk(text, start, found):
                chunks.append(text[start:end])
                start = end
            found = self.separator.search(text, end)
        return chunks

    def ends_chunk(self, text: str, start: int, found: re.Match[str]) -> bool:
        return found.start() > start  # space that opens the text joins the first chunk


class WordChunking(_AtSeparators):
    separator = re.compile(r"\s+")


class ParagraphChunking(_AtSeparators):
    """Ends a chunk after a run of blank lines."""

    marks = frozenset("\n")
    separator = re.compile(r"\n(?:[ \t\r]*\n)+(?:[ \t\r]+\Z)?")


class SentenceChunking(_AtSeparators):
    """Ends a chunk after a sentence's closing mark and its space, or after a blank line."""

    marks = frozenset(".!?…।؟。！？｡\n")
    # One opening character class lets the search skip ahead in C.
    separator = re.compile(
        r"""[.!?…।؟。！？｡\n](?:
            (?<=[.!?…।؟]) ["'”’»)\]*_]* \s+
          | (?<=[。！？｡]) [。！？!?”’」』）】》]* \s*
          | (?<=\n) [ \t\r]* \n \s*
        )""",
        re.VERBOSE,
    )
    _abbreviation = re.compile(
        r"(?<![\w.])(?:Mrs?|Ms|Dr|Prof|Sr|Jr|St|Mt|Gen|Sen|Rev|Capt|Lt|Col|Sgt|Fig|vs|cf|approx"
        r"|(?:[A-Za-z]\.)+[A-Za-z]|Ph\.D)\Z"
    )
    _number = re.compile(r"(?:(^|[\n:])|\s)[ \t#*>]*\d{1,3}\Z")

    def ends_chunk(self, text: str, start: int, found: re.Match[str]) -> bool:
        at = found.start()
        if text[at] != "." or found[0].count("\n") > 1:
            return at > start or text[at] != "\n"
        before = text[max(start, at - 16) : at]
        if before[-1:].isdigit() and (number := self._number.search(before)):
            return number[1] is None and not text[found.end()].islower()  # else a list's marker
        return not self._abbreviation.search(before, before.rfind(" ") + 1)


Chunking = str | ChunkingStrategy
_ALIASES = {
    "sentence": SentenceChunking(),
    "word": WordChunking(),
    "paragraph": ParagraphChunking(),
}
_MARKS: dict[type, frozenset[str] | None] = {type(s): s.marks for s in _ALIASES.values()}
_SHORT = 1024  # up to here the whole fragment is split on every delta
_WINDOW = 64


def resolve(chunking: Chunking) -> ChunkingStrategy:
    if not isinstance(chunking, str):
        if isinstance(chunking, type) or not hasattr(chunking, "split"):
            raise TypeError("chunking is a name or a ChunkingStrategy instance")
        return chunking
    if chunking not in _ALIASES:
        raise ValueError(f"unknown chunking {chunking!r}; known: {', '.join(_ALIASES)}")
    return _ALIASES[chunking]


class Chunker:
    """Feeds a strategy, and holds only the pending fragment.

    Splitting a long fragment on every delta would be quadratic. So a long one is split when
    its last characters alone seem to end a chunk, and whenever it has grown by an eighth.
    """

    def __init__(self, strategy: Chunking) -> None:
        self.strategy = resolve(strategy)
        self._settled: list[str] = []  # a long fragment, but for its last characters
        self._tail = ""
        self._patience = 0  # how many more characters may come before the next full split
        self._false_alarms = 0
        # A subclass may split in other places, so only the built-in strategies' marks count.
        self._marks = _MARKS.get(type(self.strategy))
        self._unmarked = self._marks  # None while a mark is undecided, or the fragment is long

    def feed(self, delta: str) -> list[str]:
        """The chunks that `delta` completes. Raises ValueError if the strategy alters the text."""
        text = self._tail + delta
        if self._unmarked is not None and len(text) <= _SHORT and self._unmarked.isdisjoint(delta):
            self._tail = text
            return []
        if self._settled:
            self._patience -= len(delta)
            if self._patience > 0 and not self._seems_to_end(text):
                self._settled.append(text[:-_WINDOW])
                self._tail = text[-_WINDOW:]
                return []
        return self._split(text)

    def flush(self) -> list[str]:
        """What is left, as the last chunk."""
        chunks = self._split(self._tail)
        rest = "".join(self._settled) + self._tail
        self._settled, self._tail = [], ""
        return [*chunks, rest] if rest else chunks

    def _seems_to_end(self, window: str) -> bool:
        if self._false_alarms > 8:
            return False
        seems = sum(map(len, self.strategy.split(window))) >= _WINDOW - 8
        self._false_alarms += seems
        return seems

    def _split(self, tail: str) -> list[str]:
        text = "".join(self._settled) + tail if self._settled else tail
        chunks = self.strategy.split(text) if text else []
        if "" in chunks:
            chunks = [chunk for chunk in chunks if chunk]
        if not text.startswith(whole := "".join(chunks)):
            raise ValueError(
                f"{type(self.strategy).__name__}.split altered the text: joined, its chunks must "
                "begin the text, with every separator kept"
            )
        rest = text[len(whole) :]
        if len(rest) > _SHORT:
            self._settled, self._tail, self._unmarked = [rest[:-_WINDOW]], rest[-_WINDOW:], None
            self._false_alarms *= not chunks
            self._patience = len(rest) // 8
        else:
            marks = self._marks
            self._settled, self._tail, self._false_alarms = [], rest, 0
            # After a letter or a digit, no earlier mark can still become a separator.
            quiet = marks is not None and (rest[-1:].isalnum() or marks.isdisjoint(rest))
            self._unmarked = marks if quiet else None
        return chunks
