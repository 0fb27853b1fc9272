"""Takes an answer that is JSON apart as it streams, so that guards can treat it as its reader will.

A program that parses the answer sees decoded strings, and fails if a quote or a brace is lost. So
guards are shown strings, keys and numbers, and never the syntax between them. Models also write
fences, remarks and broken JSON. All of that is prose, so that no character goes unguarded.
"""

import json
import re
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct

from lmwire.guards.edits import to_json

Kind = Literal["string", "escape", "key", "number", "syntax", "prose"]

_HEX = "[0-9a-fA-F]"
_HIGH_SURROGATE = rf"\\u[dD][89abAB]{_HEX}{{2}}"
_WHOLE_ESCAPE = re.compile(
    rf'{_HIGH_SURROGATE}\\u[dD][c-fC-F]{_HEX}{{2}}|\\u{_HEX}{{4}}|\\["\\/bfnrt]'
)
# Half of a surrogate pair is unfinished too, since the two halves are one character.
ESCAPE = re.compile(
    rf"(?P<unfinished>(?:{_HIGH_SURROGATE})?(?:\\(?:u{_HEX}{{0,3}})?)?\Z)"
    rf"|(?P<escape>{_WHOLE_ESCAPE.pattern})"
)
_AROUND_ESCAPE = re.compile(f"({_WHOLE_ESCAPE.pattern})")
_RUN = re.compile(r'[^"\\]+')
_PROSE = re.compile(r'[^"\[\]{}]+|"')
_BARE = re.compile(r'[^"\[\]{},:]+')
_SPACE = re.compile(r"[\s\ufeff]+")
_MARK_AND_SPACE = re.compile(r".[\s\ufeff]*")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")
_MAY_BE_NUMBER = re.compile(r"[-\d][-+.\deE]{0,400}\s{0,400}")
_LITERALS = ("true", "false", "null")


class Token(Struct, frozen=True, gc=False):
    """A stretch of the answer.

    A key, with its quotes, and a number come whole, since each can only be replaced whole. Any
    other string comes as it arrives, in runs of characters and single escapes. Its quotes are
    syntax.
    """

    kind: Kind
    start: int
    end: int
    text: str


class JsonAnswerLexer:
    """The tokens, joined, are the text. It checks no grammar, and so no text can fail it.

    With `anywhere`, any bracket in the prose opens JSON. Otherwise only one does that opens the
    text or follows other JSON.
    """

    def __init__(self, anywhere: bool) -> None:
        self.length = 0  # of the tokens so far. What has come after them is held.
        self.in_string = False
        self.unread = ""  # the start of an escape, a number or a literal
        self.key: list[str] = []  # the string so far, if it is a key
        self._anywhere = anywhere
        self._brackets: list[str] = []  # that are open
        self._last = ""  # the last bracket, comma, colon or quote
        self._in_prose = False

    def feed(self, text: str, is_last: bool = False) -> list[Token]:
        text, self.unread = self.unread + text, ""
        if self.in_string and not self.key and _RUN.fullmatch(text):  # the fast path
            start = self.length
            self.length += len(text)
            return [Token("string", start, self.length, text)]
        tokens = []
        at = 0
        while at < len(text):
            if self.in_string:
                piece = self._read_string(text, at, is_last)
            else:
                piece = self._read_outside(text, at, is_last)
            if piece is None:
                self.unread = text[at:]
                break
            kind, source = piece
            at += len(source)
            if kind == "key" or self.key:
                self.key.append(source)
                if not self.in_string:
                    tokens.append(self._end_key())
            else:
                start = self.length
                self.length += len(source)
                tokens.append(Token(kind, start, self.length, source))
        if is_last and self.key:  # the answer was cut inside it
            tokens.append(self._end_key())
        return tokens

    def _end_key(self) -> Token:
        start, key, self.key = self.length, "".join(self.key), []
        self.length += len(key)
        return Token("key", start, self.length, key)

    def _read_string(self, text: str, at: int, is_last: bool) -> tuple[Kind, str] | None:
        if run := _RUN.match(text, at):
            return "string", run[0]
        if text[at] == '"':
            self.in_string = False
            return "syntax", '"'
        escape = ESCAPE.match(text, at)
        if escape and escape.lastgroup == "escape":
            return "escape", escape[0]
        if escape and not is_last:
            return None
        return "string", "\\"  # a backslash that begins no escape is only a character

    def _read_outside(self, text: str, at: int, is_last: bool) -> tuple[Kind, str] | None:
        character = text[at]
        if self._is_punctuation(character):
            return self._read_punctuation(text, at)
        if self._in_prose:
            return "prose", _matched(_PROSE, text, at) or character
        if space := _SPACE.match(text, at):
            return "syntax", space[0]
        if self._brackets or not self._last:  # or else the JSON is over
            return self._read_bare(text, at, is_last)
        self._in_prose = True
        return self._read_outside(text, at, is_last)

    def _is_punctuation(self, character: str) -> bool:
        if self._brackets:
            return character in '"[]{}' or (character in ",:" and not self._in_prose)
        if character in "[{":
            return self._anywhere or not self._in_prose
        return character == '"' and not (self._last or self._in_prose)  # the answer is one string

    def _read_punctuation(self, text: str, at: int) -> tuple[Kind, str]:
        character, before = text[at], self._last
        self._last, self._in_prose = character, False
        if character == '"':
            self.in_string = True
            is_key = before in "{," and self._brackets[-1:] == ["{"]
            return "key" if is_key else "syntax", character
        if character in "[{":
            self._brackets.append(character)
        elif character in "]}":
            self._brackets.pop()
        return "syntax", _matched(_MARK_AND_SPACE, text, at)

    def _read_bare(self, text: str, at: int, is_last: bool) -> tuple[Kind, str] | None:
        """A number, a literal, or the start of prose. `4111 1111` is prose, and not two numbers."""
        bare = _matched(_BARE, text, at)
        word = bare.rstrip()
        is_closed = at + len(bare) < len(text)
        if not (is_closed or is_last) and _may_become_value(bare):
            return None
        # Outside brackets, as in "1,000 people came", a value would have to end the text.
        if (self._brackets or not is_closed) and _may_become_value(bare):
            if word in _LITERALS:
                return "syntax", word
            if _NUMBER.fullmatch(word):
                return "number", word
        self._in_prose = True
        return "prose", bare or text[at]


def _matched(pattern: re.Pattern[str], text: str, at: int) -> str:
    found = pattern.match(text, at)
    return found[0] if found else ""


def _may_become_value(bare: str) -> bool:
    if bare.rstrip() in _LITERALS:
        return len(bare) < 400
    return bool(_MAY_BE_NUMBER.fullmatch(bare)) or any(each.startswith(bare) for each in _LITERALS)


def decode(source: str) -> str:
    """The inside of a string, with its escapes decoded. An escape that is broken stays as it is."""
    if "\\" not in source:
        return source
    pieces = split_at_escapes(source)
    pieces[1::2] = map(decode_escape, pieces[1::2])
    return "".join(pieces)


def split_at_escapes(source: str) -> list[str]:
    """Plain runs, which may be empty, with one escape between each two."""
    return _AROUND_ESCAPE.split(source)


@lru_cache(maxsize=4096)
def decode_escape(escape: str) -> str:
    """The one character that a whole escape stands for."""
    return str(json.loads(f'"{escape}"'))


def encode(text: str) -> str:
    """The inside of a string that has this text."""
    return to_json(text)[1:-1]


def decode_whole(source: str) -> str:
    """The text of a key, of a number, or of the string that has replaced a number."""
    if not source.startswith('"'):
        return source
    return decode(source[1:].removesuffix('"'))


class NewKeys:
    """Numbers the replacements of keys, so that two keys do not become one."""

    def __init__(self) -> None:
        self._new: dict[str, str] = {}
        self._times_used: dict[str, int] = {}

    def rename(self, key: str, replacement: str) -> str:
        if key not in self._new:
            times = self._times_used[replacement] = self._times_used.get(replacement, 0) + 1
            self._new[key] = f"{replacement} {times}" if times > 1 else replacement
        return self._new[key]


def keys_of(schema: Any) -> frozenset[str]:
    """The keys that a JSON Schema names, at any depth."""
    keys: set[str] = set()
    values = [schema]
    for value in values:  # the list grows as it is read
        if isinstance(value, dict):
            if isinstance(properties := value.get("properties"), dict):
                keys.update(properties)
            values += value.values()
        elif isinstance(value, list | tuple):
            values += value
    return frozenset(keys)
