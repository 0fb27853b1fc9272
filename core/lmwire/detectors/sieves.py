"""Where in a long text each detector can match at all.

A pattern takes some 30 ns a character, and an agent's request has hundreds of thousands. These
searches begin with a fixed string, in a copy of the text that has one byte for each kind of
character, and so take about one. They only save work: each must cover every match of its detector,
with the characters that the pattern looks at after it.
"""

import re
import string
from collections.abc import Iterator

Stretches = Iterator[tuple[int, int]]

_ASCII = bytes(range(128))
_DIGIT = re.compile(r"\d")


def kinds(**characters: str) -> bytes:
    """A table that turns each of these characters into its keyword, and any other into a space."""
    kind_of = {ord(each): ord(kind) for kind, some in characters.items() for each in some}
    return bytes([kind_of.get(byte, ord(" ")) for byte in range(256)])


def as_ascii(text: str) -> bytes:
    """One byte a character. Any that is not ASCII becomes `?`."""
    return text.encode("ascii", "replace")


def line_around(text: str, start: int, end: int) -> tuple[int, int]:
    """The whole lines that a stretch touches."""
    line_end = text.find("\n", end)
    return text.rfind("\n", 0, start) + 1, len(text) if line_end < 0 else line_end


_AFTER_MAILBOX = {sign: re.compile(rf"{sign}(?<=\S{sign})\S+") for sign in ("@", "%40")}
_LONGEST_MAILBOX = 192


def around_at_signs(text: str) -> Stretches:
    for sign, after_mailbox in _AFTER_MAILBOX.items():
        first = text.find(sign[0])  # which is quicker than a pattern's search
        for found in after_mailbox.finditer(text, first) if first >= 0 else ():
            earliest = max(found.start() - _LONGEST_MAILBOX, 0)
            yield max(text.rfind(" ", earliest, found.start()), earliest), found.end()


_KINDS = kinds(d=string.digits, a=string.ascii_letters, n="\n")
_FIVE_DIGITS = re.compile(rb"d(?: {0,3}d){4,}")
# It begins at the check digits, since letters are far more common.
_IBAN = re.compile(rb"dd(?<=[a ]add)[ad ]{8,}")


def around_numbers(text: str) -> Stretches:
    """Five digits or more with little between them, any `(+` before, and any extension after."""
    if not text.isascii():
        others = text.encode(errors="replace").translate(None, _ASCII).decode()
        if _DIGIT.search(others):
            text = _DIGIT.sub("0", text)
    for found in _FIVE_DIGITS.finditer(as_ascii(text).translate(_KINDS)):
        yield found.start() - 2, found.end() + 16


def around_ibans(text: str) -> Stretches:
    for found in _IBAN.finditer(as_ascii(text).translate(_KINDS)):
        yield found.start() - 2, found.end()
