"""What the guard stages need to know about the stream that they guard."""

from collections.abc import Sequence

from msgspec import Struct

from lmwire.guards.json_answer import keys_of
from lmwire.guards.requirements import DecodesAs, Requirement
from lmwire.vocabulary.config import Config
from lmwire.vocabulary.limits import Limits
from lmwire.vocabulary.request import Request


class Setting(Struct, frozen=True):
    model: str  # that was asked for
    limits: Limits
    hold: bool  # nothing leaves before the final checks have passed
    is_live: bool  # somebody is waiting for each piece of the text
    formats: Sequence[object]  # each `response_format` or type that says the answer is JSON

    @classmethod
    def of(
        cls,
        request: Request,
        requirements: Sequence[Requirement],
        limits: Limits,
        hold: bool,
        stream: bool,
    ) -> "Setting":
        formats = [each.type for each in requirements if isinstance(each, DecodesAs)]
        if request.config.response_format is not None:
            formats.append(request.config.response_format)
        return cls(request.model, limits, hold, stream and not hold, formats)

    def own_keys(self) -> frozenset[str]:
        """The keys that the caller's schemas name."""
        return keys_of([_as_format(each) for each in self.formats])


def _as_format(given: object) -> object:
    try:
        return Config(response_format=given).response_format  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None  # a type that can be decoded but has no schema, so checks see all its keys
