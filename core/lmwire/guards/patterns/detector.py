"""A kind of value, such as an address or a card's number. It goes wherever a pattern does."""

import re
from collections.abc import Callable, Iterable

from msgspec import Struct

FindValues = Callable[[str], Iterable[tuple[int, int]]]
"""Given the text of a pattern's match, the start and end of each true value in it, in order."""

Sieve = Callable[[str], Iterable[tuple[int, int]]]
"""Given a long text, stretches of it that cover every match."""

_LABEL = re.compile(r"[A-Z][A-Z0-9_]{0,39}")


class Detector(Struct, frozen=True):
    """A label, a pattern for the candidates, and a function that finds the true values in one.

    Without `values`, each match is a value. With it, a match in which it finds none is no match,
    as when a checksum fails. It may be asked about one match more than once. `pattern` is in the
    `regex` package's syntax, with any flags inline, and is compiled when it is first used.

    `sieve` makes the search of a request quicker. Only the stretches that it gives are searched,
    each as if the text ended with it. They may overlap, and need be in no order.

    `reads_keys` says that a word before a value can give it away. A value in JSON is then also
    searched after its key, as in `"password": "..."`.
    """

    label: str
    pattern: str
    values: FindValues | None = None
    sieve: Sieve | None = None
    reads_keys: bool = False

    def __post_init__(self) -> None:
        if not _LABEL.fullmatch(self.label):
            raise ValueError(f"a label is up to 40 capitals, digits and '_', not {self.label!r}")

    def __repr__(self) -> str:
        return f"<Detector {self.label}>"
