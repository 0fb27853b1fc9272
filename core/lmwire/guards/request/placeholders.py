"""The placeholders of one request. They live as long as its stream does, and nowhere else."""

import hmac
import re
from collections.abc import Iterable
from functools import cached_property
from itertools import count

from lmwire.guards.json_answer import encode
from lmwire.guards.patterns.readings import JsonLexer
from lmwire.guards.request.search import Literals
from lmwire.guards.requirements import Content

DIGEST_LENGTH = 10
DIGEST_CHARACTER = "[0-9a-f]"
DIGEST = re.compile(f"_{DIGEST_CHARACTER * DIGEST_LENGTH}")  # quicker to find than a label


def placeholder(key: bytes, label: str, value: str, variant: int = 0) -> str:
    """The label and a keyed digest, as one word."""
    message = f"{label} {variant} {value}".encode(errors="surrogatepass")
    return f"{label}_{hmac.digest(key, message, 'sha256').hex()[:DIGEST_LENGTH]}"


def shape_of(labels: Iterable[str]) -> re.Pattern[str]:
    """It matches all that looks like a placeholder with one of these labels."""
    return re.compile(f"(?:{'|'.join(sorted(labels))})_{DIGEST_CHARACTER}{{{DIGEST_LENGTH}}}")


class Hidden:
    """What one placeholder stands for."""

    __slots__ = ("in_json", "label", "restores", "rule", "value")

    def __init__(self, label: str, value: str, rule: int, restores: frozenset[Content]) -> None:
        self.label, self.value = label, value
        self.in_json: str | None = None  # how the request spells it inside a JSON string
        self.rule = rule  # the mask at whose place in the list it comes back
        self.restores = restores

    @property
    def json_spelling(self) -> str:
        return self.in_json or encode(self.value)


class Placeholders:
    """`hidden` is filled while the request is masked, and only read after that."""

    def __init__(self) -> None:
        self.hidden: dict[str, Hidden] = {}

    def add(self, key: bytes, new: Hidden) -> str:
        """The placeholder for a value.

        An edit of a file has to repeat the file's own escapes. So a second way of escaping one
        value gets a placeholder of its own, as does a value whose digest is taken.
        """
        for variant in count():
            name = placeholder(key, new.label, new.value, variant)
            known = self.hidden.setdefault(name, new)
            known.in_json = known.in_json or (new.in_json if known.value == new.value else None)
            if known.value == new.value and new.in_json in (None, known.in_json):
                known.rule = max(known.rule, new.rule)
                known.restores &= new.restores
                break
        return name

    def hide(self, text: str) -> str:
        """Text that has had its values back, with their placeholders again."""
        pieces: list[str] = []
        done = 0
        found = sorted(self._literals.find(text), key=lambda each: (each[0], -len(each[1])))
        for start, spelling in found:
            if start >= done:
                pieces += text[done:start], self._names[spelling]
                done = start + len(spelling)
        return "".join(pieces) + text[done:]

    @cached_property
    def _names(self) -> dict[str, str]:
        names = {name: name for name in self.hidden}  # so that no short value is found inside one
        for name, hidden in self.hidden.items():
            for spelling in (hidden.value, hidden.json_spelling, encode(hidden.value)):
                names.setdefault(spelling, name)
        return names

    @cached_property
    def _literals(self) -> Literals:
        return Literals(self._names)


def reaches_json_string(lexer: JsonLexer, text: str) -> bool:
    """Whether a placeholder that follows this text, which follows the last, is in a JSON string."""
    *_, (kind, _) = lexer.read(text + "X", flush=True)
    return kind == "characters"
