"""One pattern, compiled into the searches that can judge a text whose end has not come.

A search is decided by the text so far unless the engine touches the text's end, which `regex`
reports as a partial match. Assertions such as `\\b` look at the end without reporting it, so
they are rewritten to touch it first. So are groups, since the engine peeks in the same way before
it repeats one.
"""

from __future__ import annotations

import re
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from lmwire.guards.patterns import syntax
from lmwire.guards.patterns.detector import Detector

if TYPE_CHECKING:
    import regex

_ANY = r"[\s\S]"
_TOUCH = rf"(?={_ANY})"
# Each is a lookahead and not a `(?:`, inside which `regex` forgets an enclosing `(?a:` or `(?u:`.
# A lookahead also keeps its order inside a lookbehind, which is matched from right to left.
_REWRITES = {
    **{mark: f"(?={_TOUCH}{mark})" for mark in (r"\b", r"\B", r"\m", r"\M", r"\Z", r"\z")},
    "$": rf"(?={_TOUCH}(?:(?=\n{_ANY})|)$)",  # it also holds before a last newline
}
_GROUP_OPENING = re.compile(r"\((?:\?(?:[>|]|P?<\w+>|[a-zA-Z-]*:))?")
# A pattern that opens with one class repeated without bound: its flags, and that class.
_OPENING_RUN = re.compile(
    rf"(\(\?[a-z]+\))?+(\\[wWdDsS]|\\[pP]\{{[^}}]*\}}|\.|{syntax.CHARACTER_CLASS})"
    r"(?=[*+]|\{\d*,\})",
    re.S,
)
_REFUSED_FLAGS = ("REVERSE", "WORD", "POSIX", "VERSION1", "FULLCASE", "BESTMATCH", "ENHANCEMATCH")


def compile_regex(source: str, flags: int = 0) -> regex.Pattern[str]:
    """`regex.compile`. The package is slow to import, and most programs use no pattern."""
    import regex

    return regex.compile(source, flags)


class Pattern:
    """It holds no stream's state, so all streams share it."""

    def __init__(self, source: str, flags: int, detector: Detector | None = None) -> None:
        import regex

        self.values = detector.values if detector else None
        self.sieve = detector.sieve if detector else None
        try:
            self.whole = regex.compile(_once_a_run(source), flags)
        except regex.error as error:
            raise ValueError(f"cannot compile its pattern: {error}") from None
        # The flags in force at the pattern's end. They include the `(?i)` of `key-(?i)[a-z]+`.
        self.flags: int = self.whole.flags
        # Those in force at its start. Only the choice of alphabet reaches backwards.
        self._first_flags = flags | self.flags & (regex.ASCII | regex.LOCALE)
        for name in _REFUSED_FLAGS:
            if self.flags & getattr(regex, name):
                raise ValueError(f"cannot honour the flag {name} on a stream")
        if any(not m[0] for text in ("", "a", " a ") for m in self.whole.finditer(text)):
            raise ValueError("cannot honour a pattern that matches the empty string")
        self._tokens = tokens = syntax.tokenize(source, bool(flags & regex.VERBOSE))
        self.outline = syntax.outline(tokens, bool(self.flags & regex.VERBOSE))
        self.inner_flags = syntax.inner_flags(tokens)
        ignores_case = self.flags & regex.IGNORECASE or "i" in self.inner_flags
        literals = [""] if ignores_case else syntax.literals(self.outline)
        # Strings that every match opens with, and has in it. Each is "" if none is known.
        self.opening, self.literal = literals[0], max(literals, key=len)
        # How many characters before a match it may look at.
        self.context = 1 + syntax.lookbehind_reach(tokens)
        # Whether a match depends on the text around it, and so on where that text begins and ends.
        self.looks_around = not {*syntax.ASSERTIONS, *syntax.LOOKAROUNDS}.isdisjoint(tokens)
        # Whether it was written with JSON's quotes in mind.
        self.has_quote = '"' in source
        # Whether a value in JSON must also be searched after its key.
        self.reads_keys = detector.reads_keys if detector else self.has_quote
        self.is_detector = detector is not None

    def values_in(self, found: regex.Match[str]) -> list[regex.Match[str]]:
        """The true values in one of its matches, each as a match in the same text."""
        if self.values is None:
            return [found]
        at, text = found.start(), found[0]
        spans = [(at + max(start, 0), at + min(end, len(text))) for start, end in self.values(text)]
        values = [self._anything.fullmatch(found.string, *span) for span in spans]
        return [value for value in values if value]

    @cached_property
    def _anything(self) -> regex.Pattern[str]:
        return compile_regex("(?s).+")

    def check_template(self, template: str) -> None:
        """Raises ValueError unless `template` can be filled in from a match."""
        import regex

        if "\\" not in template:
            return
        # An empty pattern with the same groups matches anything, so the template gets filled in.
        names = {index: f"?P<{name}>" for name, index in self.whole.groupindex.items()}
        groups = "".join(f"({names.get(index + 1, '')})" for index in range(self.whole.groups))
        if self.values is not None:
            groups = ""  # a value that a detector finds inside a match has none
        try:
            regex.sub(groups, template, "")
        except (regex.error, IndexError) as error:
            raise ValueError(f"the replacement is not a valid template: {error}") from None

    @cached_property
    def undecided(self) -> regex.Pattern[str]:
        """It never matches. Its partial match starts where more text could change the result."""
        impossible = f"(?<!{_ANY})(?<={_ANY})"
        return compile_regex(f"(?>{self._touching()}){impossible}", self._first_flags)

    @cached_property
    def certain(self) -> regex.Pattern[str] | None:
        """It matches where more text can lengthen a match but not undo it. None if unknowable."""
        if self.values is not None or any(map(_looks_far, self._tokens)):
            return None
        return compile_regex(f"(?:{self._touching()}){_TOUCH}", self._first_flags)

    def _touching(self) -> str:
        return _once_a_run("".join(map(_touching_token, self._tokens)))


def compile_pattern(pattern: object, flags: int) -> Pattern:
    """From a string, a compiled pattern or a detector. ValueError if a stream cannot honour it."""
    import regex

    if isinstance(pattern, Detector):
        return _shared(pattern.pattern, flags, pattern)
    if isinstance(pattern, re.Pattern):  # the two modules number their flags differently
        flags |= sum(getattr(regex, flag.name or "") for flag in re.RegexFlag(pattern.flags))
        pattern = pattern.pattern
    elif isinstance(pattern, regex.Pattern):
        flags |= pattern.flags
        pattern = pattern.pattern
    if not isinstance(pattern, str):
        raise TypeError(f"a pattern is a string or a compiled one, not {type(pattern).__name__}")
    return _shared(pattern, flags)


_shared = lru_cache(maxsize=2048)(Pattern)


def _touching_token(token: str) -> str:
    if _GROUP_OPENING.fullmatch(token):
        return token + _TOUCH
    return _REWRITES.get(token, token)


def _once_a_run(source: str) -> str:
    r"""Where `\w+@` fails at a word's first letter it fails at the others, so skip them."""
    if (run := _OPENING_RUN.match(source)) is None:
        return source
    return rf"{run[1] or ''}(?:\G|(?<!{run[2]})){source[run.start(2) :]}"


def _looks_far(token: str) -> bool:
    """Whether a token can make a match depend on more than its next character."""
    possessive = len(token) > 1 and token[0] in "*+?{" and token[-1] == "+"
    return possessive or token in ("(?=", "(?!", "(?>", "(?(", "$")
