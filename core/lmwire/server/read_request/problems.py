"""The three ways in which a field can fail to reach the Request: lost, refused or invalid."""

import re
from collections.abc import Mapping

from lmwire.server.loss import Loss
from lmwire.vocabulary.errors import InvalidRequestError, UnsupportedFeatureError

NO_PLACE = "a Request has no place for it"
HELD_BY_ORIGIN = "it names state that only the provider which made it holds"
TEXT_ONLY = "a Request cannot ask for an answer in speech or pictures"
UNCHECKED = "the answer would go without the check that it asks for"
NO_MODEL = "the request names no model"
_MAX_LOSSES = 100
_MAX_FIELD = 200
_INDEX = re.compile(r"\[\d+\]")
_NOT_IN_A_NAME = re.compile(r"[^\w.\[\]*:/$ -]", re.ASCII)


class Losses:
    """Collects what a request loses as it is read.

    Each field is listed once, with `[*]` for its indexes, however many messages have it.
    """

    def __init__(self) -> None:
        self._by_field: dict[str, Loss] = {}

    def add(self, field: str, why: str = NO_PLACE) -> None:
        """List a field that does not reach the Request as it was sent."""
        field = _INDEX.sub("[*]", field)
        if field in self._by_field:
            return
        if len(self._by_field) >= _MAX_LOSSES:
            field, why = "other fields", f"only the first {_MAX_LOSSES} losses are listed"
        self._by_field[field] = Loss(_printable(field), why)

    def all(self) -> tuple[Loss, ...]:
        """The losses so far, in the order in which they were found."""
        return tuple(self._by_field.values())


def refusal(field: str, reason: str) -> UnsupportedFeatureError:
    """The error for a field that cannot be translated, when the answer depends on it."""
    field = _printable(field)
    return UnsupportedFeatureError(f"{field} cannot be translated: {reason}", feature=field)


def refuse_fields(
    holder: Mapping[str, object], reasons: Mapping[str, str], prefix: str = ""
) -> None:
    """Refuse the first key of `reasons` that is set in `holder`."""
    for key, reason in reasons.items():
        if holder.get(key):
            raise refusal(prefix + key, reason)


def invalid(field: str, reason: str) -> InvalidRequestError:
    """The error for a field that breaks the rules of its own wire."""
    field = _printable(field)
    return InvalidRequestError(f"{field} is invalid: {reason}", feature=field, status=400)


def _printable(field: str) -> str:
    """A client chooses its own keys and types, and their names go into logs."""
    return _NOT_IN_A_NAME.sub("?", field[:_MAX_FIELD])
