"""What reading a client's request gives."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from lmwire.server.loss import Loss
from lmwire.vocabulary.request import Request


class IncomingRequest(Struct, frozen=True):
    """A client's request, whether it asks for a stream, and what has no place in `request`.

    Some of a client's tools, such as those that take free text, are offered as plain functions.
    `call_items` gives, by the function's name, the form in which the client expects its calls.
    """

    request: Request
    stream: bool
    losses: tuple[Loss, ...] = ()
    call_items: Mapping[str, dict[str, Any]] = {}


class RequestOutline(Struct, frozen=True):
    """What a relay must know about a request that it passes on untranslated."""

    model: str | None
    stream: bool
    stop: tuple[str, ...] = ()
    include_usage: bool = True  # whether the client expects a stream to report usage
    answers: int = 1  # how many alternative answers it asks for
