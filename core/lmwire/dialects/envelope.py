"""How a host carries another dialect's bodies."""

from collections.abc import Mapping

import msgspec
from msgspec import Struct

from lmwire.vocabulary.errors import InvalidRequestError


class Envelope(Struct, frozen=True):
    """Says that a dialect's requests and events are those of the dialect `around`.

    Only the address, the framing and a few top-level fields differ, so a gateway has nothing to
    translate between the two.
    """

    around: str
    omitted: tuple[str, ...] = ()  # the body's fields that the host rejects
    added: Mapping[str, object] = {}  # the fields that it requires, with their defaults
    header_lists: Mapping[str, str] = {}  # a header of words and commas: the list that holds them
    header_values: Mapping[str, str] = {}  # a header: the field that holds its value instead
    spellings: Mapping[str, str] = {}  # such a value: the host's own name for it

    def fit(self, headers: Mapping[str, str], body: bytes) -> tuple[dict[str, str], bytes]:
        """A request of the inner dialect as the host takes it. A second fitting changes nothing.

        The names in `headers` are in lower case. All other values in the body keep their bytes.
        """
        given = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
        fields: dict[str, object] = {key: given[key] for key in given if key not in self.omitted}
        fields = {**self.added, **fields}
        for header, field in self.header_values.items():
            if value := headers.get(header):
                fields[field] = self.spellings.get(value, value)
        for header, field in self.header_lists.items():
            if words := headers.get(header, "").replace(",", " ").split():
                fields[field] = list(dict.fromkeys(_words_in(given, field) + words))
        moved = {*self.header_values, *self.header_lists}
        rest = {name: value for name, value in headers.items() if name not in moved}
        return rest, msgspec.json.encode(fields)


def _words_in(fields: Mapping[str, msgspec.Raw], name: str) -> list[str]:
    try:
        return msgspec.json.decode(fields.get(name, b"[]"), type=list[str])
    except ValueError:
        raise InvalidRequestError(f"{name} is invalid: it must be a list of strings") from None
