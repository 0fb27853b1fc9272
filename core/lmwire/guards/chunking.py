"""Cutting text into chunks, losslessly and the same way however it arrives."""

import re
from abc import ABC, abstractmethod
from functools import cache
from typing import Any


class ChunkingStrategy(ABC):
    """Stateless. A chunk keeps its trailing separator, so the chunks joined begin the text."""

    @abstractmethod
    def split(self, text: str) -> list[str]:
        """The chunks that no further text could change. The tail is withheld."""


class AlteredText(ValueError):
    """A strategy's chunks, joined, are not the start of the text."""


class _AtSeparators(ChunkingStrategy):
    """Ends chunks after some of the matches of `separator`, a verbose pattern for `regex`."""

    separator: str
    marks: str | None = None  # a character class; if given, every separator has one of these

    def split(self, text: str) -> list[str]:
        chunks: list[str] = []
        search = _compile(self.separator).search
        start, found = 0, search(text)
        # A separator that reaches the end of the text may still grow.
        while found is not None and (end := found.end()) < len(text):
            if self.ends_chunk(text, start, found):
                chunks.append(text[start:end])
                start = end
            found = search(text, end)
        return chunks

    def ends_chunk(self, text: str, start: int, found: Any) -> bool:
        """White space that opens the text joins the first chunk."""
        return found.start() > start or not found[0].isspace()


class WordChunking(_AtSeparators):
    """Ends a chunk after white space, or after each character of a script that has no spaces.

    Finding the words of Chinese or Thai takes a dictionary. Unicode's default is followed
    instead: a character, with its marks and closing punctuation, counts as a word.
    """

    separator = r"""
        \s+
      | (?: [\p{Katakana}ー]+
          | (?![\p{Logical_Order_Exception}])  # a Thai vowel that is written before its consonant
            [\p{Han}\p{Hiragana}\p{Line_Break=Complex_Context}\u0f0b]
        )
        (?: [\u17d2\u1039]\S  # in Khmer and Burmese, a consonant that is stacked below
          | [\p{M}\p{Po}\p{Pe}\p{Pf}\p{Line_Break=CJ}\u0e33\u0eb3]
        )* \s*
    """


class ParagraphChunking(_AtSeparators):
    """Ends a chunk after a run of blank lines."""

    marks = r"[\n]"
    separator = r"\n (?:[ \t\r]*\n)+ (?:[ \t\r]+\Z)?"


class SentenceChunking(_AtSeparators):
    """Ends a chunk after a sentence's closing mark and its space, or after a blank line."""

    # Unicode's list lacks the ellipsis, and the marks of Greek and Tibetan.
    _terminals = r"\p{Sentence_Terminal}…\u037e\u0f0d\u0f0e"
    _closers = r""" "'”’»\p{Pe}*_""".strip()
    _thai_and_lao = r"\u0e01-\u0eff"
    marks = rf"[{_terminals}\n{_thai_and_lao}]"
    # One opening character class lets the search skip ahead in C.
    separator = rf"""{marks} (?:
        (?<=\n) [ \t\r]* \n \s*
      | (?<=[{_thai_and_lao}]) [ ]+ (?=[{_thai_and_lao}])  # here a space is the only mark
      | (?<=[.!?…‼⁇⁈⁉․]) [{_closers}]* \s+  # these also occur in numbers, addresses and code
      | (?<=[!?．]) (?=[\p{{Han}}\p{{Hiragana}}\p{{Katakana}}])
      | (?<![.!?…‼⁇⁈⁉․．\n{_thai_and_lao}]) [{_terminals}”’»\p{{Pe}}]* (?:["'*_]*(?:\s+|\Z))?
      | (?<=．) \s+
    )"""
    _abbreviation = re.compile(
        r"(?<![\w.])(?:Mrs?|Ms|Dr|Prof|Sr|Jr|St|Mt|Gen|Sen|Rev|Capt|Lt|Col|Sgt|Fig|vs|cf|approx"
        r"|(?:[^\W\d]\.-?)+[^\W\d]|Ph\.D)\Z"
    )
    _number = re.compile(r"(?:(^|[\n:])|\s)[ \t#*>]*\d{1,3}\Z")

    def ends_chunk(self, text: str, start: int, found: Any) -> bool:
        at: int = found.start()
        if text[at] != "." or found[0].count("\n") > 1:
            return at > start or text[at] != "\n"
        before = text[max(start, at - 16) : at]
        if before[-1:].isdigit() and (number := self._number.search(before)):
            return number[1] is None and not text[found.end()].islower()  # else a list's marker
        if _ends_in_initial(before):
            return text[at : found.end()] != ". "
        return not self._abbreviation.search(before, before.rfind(" ") + 1)


def _ends_in_initial(text: str) -> bool:
    """Whether the last word is one capital letter, and is not the "I" of "so do I"."""
    if not text[-1:].isupper() or text[-2:-1] not in ' \n(["“*_':
        return False
    return not (text[-2:] == " I" and text[-3:-2].islower())


@cache
def _compile(pattern: str) -> Any:
    import regex  # it knows Unicode's properties, and is slow to import

    return regex.compile(pattern, regex.VERBOSE)


@cache
def _characters(character_class: str) -> frozenset[str]:
    first_two_planes = "".join(map(chr, range(0x20000)))
    return frozenset(_compile(character_class).findall(first_two_planes))


Chunking = str | ChunkingStrategy
"""How text is cut for checks: "word", "sentence", "paragraph", or a strategy of your own."""

_ALIASES = {
    "sentence": SentenceChunking(),
    "word": WordChunking(),
    "paragraph": ParagraphChunking(),
}
_MARKS: dict[type, str | None] = {type(each): each.marks for each in _ALIASES.values()}
_SHORT = 1024  # up to here the whole fragment is split on every delta
_WINDOW = 64


def resolve(chunking: Chunking) -> ChunkingStrategy:
    """The strategy with this name, or the one given."""
    if not isinstance(chunking, str):
        if isinstance(chunking, type) or not hasattr(chunking, "split"):
            raise TypeError("chunking is a name or a ChunkingStrategy instance")
        return chunking
    if chunking not in _ALIASES:
        raise ValueError(f"unknown chunking {chunking!r}; known: {', '.join(_ALIASES)}")
    return _ALIASES[chunking]


def is_built_in(strategy: ChunkingStrategy | None) -> bool:
    """Whether it is one of lmwire's own, which never raise and never alter the text."""
    return type(strategy) in _MARKS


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
        self._false_alarms = 0  # how often the window has promised a chunk since the last one
        # A subclass may split in other places, so only the built-in strategies' marks count.
        marks = _MARKS.get(type(self.strategy))
        self._marks = None if marks is None else _characters(marks)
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
            raise AlteredText(
                f"{type(self.strategy).__name__}.split altered the text: joined, its chunks must "
                "begin the text, with every separator kept"
            )
        rest = text[len(whole) :]
        if len(rest) > _SHORT:
            self._settled, self._tail, self._unmarked = [rest[:-_WINDOW]], rest[-_WINDOW:], None
            if chunks:
                self._false_alarms = 0
            self._patience = len(rest) // 8
        else:
            marks = self._marks
            self._settled, self._tail, self._false_alarms = [], rest, 0
            # After a letter or a digit, no earlier mark can still become a separator.
            quiet = marks is not None and (rest[-1:].isalnum() or marks.isdisjoint(rest))
            self._unmarked = marks if quiet else None
        return chunks
