"""`Forbid` and `Redact`. They need no code of the caller's, so the machine applies them itself."""

import re
from collections.abc import Callable, Container, Iterable
from typing import Any

from lmwire.guards.patterns.pattern import compile_pattern
from lmwire.guards.patterns.syntax import may_be_empty
from lmwire.guards.requirements import EVERYTHING, Requirement, Where, read_where


class PatternRequirement(Requirement):
    """What `Forbid` and `Redact` have in common."""

    def __init__(
        self,
        pattern: object,
        flags: int,
        on: Where | Iterable[Where] | None,
        enforce: bool,
        name: str | None,
    ) -> None:
        try:
            self.compiled = compile_pattern(pattern, flags)
        except ValueError as error:
            raise ValueError(f"{type(self).__name__} {error}") from None
        # With no `on`, a pattern covers the answer, while a subclass's `check` keeps its default.
        self.searches = EVERYTHING
        if on is not None:
            places = read_where(on)
            self.guards_request = "request" in places
            self.searches = frozenset(content for content in EVERYTHING if content in places)
            self.on = self.searches or self.on
        self.enforce = enforce
        if name is not None:
            self.name = name

    @property
    def withholds(self) -> bool:
        """One that is only for the request does not, unless a subclass has added checks."""
        return bool(self.searches) or super().checks_anything()

    def checks_anything(self) -> bool:
        """The pattern is enough, whatever methods a subclass writes."""
        return True


class Forbid(PatternRequirement):
    """Rejects an answer in which the pattern matches. No character of the match is released.

    `pattern` is a string, with the `regex` package's `flags`, a compiled pattern or a detector.
    `on` names some of "request", "text", "thinking" and "tool_calls", and by default all but the
    first. With `enforce=False`, matches are only reported.
    """

    def __init__(
        self,
        pattern: Any,
        flags: int = 0,
        *,
        on: Where | Iterable[Where] | None = None,
        enforce: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(pattern, flags, on, enforce, name)


class Redact(PatternRequirement):
    """Replaces each match as `regex.sub` would on the whole text, while the text streams.

    `replacement` is a template, in which `\\1` is a group, or a function of the match. A match
    that it leaves unchanged is no match. The other arguments are `Forbid`'s.
    """

    def __init__(
        self,
        pattern: Any,
        replacement: str | Callable[[Any], str] = "[redacted]",
        flags: int = 0,
        *,
        on: Where | Iterable[Where] | None = None,
        enforce: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(pattern, flags, on, enforce, name)
        if may_be_empty(self.compiled.outline):
            raise ValueError("Redact cannot honour a pattern that matches the empty string")
        if isinstance(replacement, str):
            self.compiled.check_template(replacement)
        elif not callable(replacement):
            raise TypeError("Redact's replacement is a string or a function of the match")
        self.replacement = replacement

    @property
    def is_constant(self) -> bool:
        """Whether the replacement is the same for every match, and so keeps nothing of one."""
        return isinstance(self.replacement, str) and "\\" not in self.replacement

    def replace(self, match: Any) -> str:
        """The text that takes a match's place."""
        if not isinstance(self.replacement, str):
            return "".join([self.replacement(match)])  # raises unless it is a string
        if self.is_constant:
            return self.replacement
        return str(match.expand(self.replacement))


class Shield(Redact):
    """Keeps other patterns out of a mask's placeholders, which the caller will never see."""

    def __init__(self, shape: re.Pattern[str], placeholders: Container[str]) -> None:
        super().__init__(shape, lambda match: str(match[0]))
        self.placeholders = placeholders


# These keep a stream's state elsewhere, and check nothing else. A subclass may do both.
STATELESS = (Forbid, Redact)
