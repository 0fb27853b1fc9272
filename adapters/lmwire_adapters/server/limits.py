"""How much one client may ask of a gateway, so that none can stall or exhaust it for the others."""

from collections.abc import Mapping, Sequence

from lmwire import Failure, InvalidRequestError

MAX_HEAD = 64 << 10  # bytes of the path and the headers
MAX_BODY = 32 << 20  # as much as Anthropic takes
MAX_VALUES = 500_000  # in a body's JSON. They cost microseconds each, whereas text is nearly free.
MAX_STOPS = 256
MAX_STOP_LENGTH = 1_000
CLIENT_TIMEOUT = 60.0  # seconds that a client may keep the gateway waiting, to send or to read

# Bodies are held while their requests last. What goes past `SMALL_BODY` counts towards a total,
# so large requests cannot fill the memory, and small ones are served even when it is reached.
SMALL_BODY = 1 << 20
LARGEST_BODIES_AT_ONCE = 8

HEAD_TOO_LARGE = f"the request's head is over the limit of {MAX_HEAD:,} bytes"


def check_head(path: str, headers: Mapping[str, str]) -> None:
    """Raise InvalidRequestError for a head past the limit."""
    if len(path) + sum(len(name) + len(value) for name, value in headers.items()) > MAX_HEAD:
        raise InvalidRequestError(HEAD_TOO_LARGE, status=431)


def check_values(body: bytes) -> None:
    """Raise InvalidRequestError for JSON of too many values, without decoding it.

    A bracket or a comma comes before each value. Brackets count even inside a string, since a
    tool call's arguments are JSON in a string, and are decoded too.
    """
    if len(body) <= MAX_VALUES:
        return
    room = MAX_VALUES - body.count(b"[") - body.count(b"{")
    if body.count(b",") > room and not _commas_between_strings_fit(body, room):
        message = f"the body is over the limit of {MAX_VALUES:,} JSON values"
        raise InvalidRequestError(message, status=413)


def _commas_between_strings_fit(body: bytes, room: int) -> bool:
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    if unescaped.count(b'"') > 4 * room:  # a value and its key have four quotes at most
        return False
    return b"".join(unescaped.split(b'"')[::2]).count(b",") <= room


def check_stops(stops: Sequence[str]) -> None:
    """Raise InvalidRequestError for too many stop sequences, or one that is too long."""
    if len(stops) > MAX_STOPS or any(len(stop) > MAX_STOP_LENGTH for stop in stops):
        limit = f"{MAX_STOPS} sequences of {MAX_STOP_LENGTH:,} characters"
        raise InvalidRequestError(f"stop is over the limit of {limit}", feature="stop", status=400)


class BodyBudget:
    """The bytes of large bodies that a gateway holds, over all of its open requests."""

    def __init__(self, max_body: int) -> None:
        self.max_body = max_body
        self._room = LARGEST_BODIES_AT_ONCE * max_body

    def check_size(self, size: float) -> None:
        """Raise InvalidRequestError for a body that is too large by itself."""
        if size > self.max_body:
            message = f"the body is over the limit of {self.max_body:,} bytes"
            raise InvalidRequestError(message, status=413)

    def grow(self, held: int, size: int) -> None:
        """A body of which `held` bytes are counted has come to `size`. Raises if it may not."""
        self.check_size(size)
        more = _counted(size) - _counted(held)
        if more > self._room:
            message = "the gateway holds too many large requests: try again shortly"
            raise Failure.of("server", message, status=503, retry_after=1).exception()
        self._room -= more

    def release(self, held: int) -> None:
        """The request of a body of `held` bytes is over."""
        self._room += _counted(held)


def _counted(size: int) -> int:
    return max(0, size - SMALL_BODY)
