"""What every framer has in common."""

from lmwire.vocabulary.errors import LMWireError
from lmwire.vocabulary.limits import Limits

Frame = tuple[bytes, bytes]
"""A name and a payload. The name is an SSE event's, or else empty."""

# No event's name can hold a line end, so these cannot be forged.
BODY = b"\nbody"  # a whole JSON document in place of a stream
STRAY = b"\nstray"  # lines outside the framing
ERROR = b"error"


class Framer:
    """Subclass this for a framing of your own.

    `feed` sets `fault` rather than raising, so that the frames before a fault still arrive.
    """

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.fault: LMWireError | None = None

    def __init_subclass__(cls) -> None:
        # A parent's shortcut would go round the `feed` that a subclass has written.
        if "feed" in vars(cls) and "sole_payload" not in vars(cls):
            cls.sole_payload = Framer.sole_payload  # type: ignore[method-assign]

    def feed(self, data: bytes) -> list[Frame]:
        """The frames that `data` completes."""
        raise NotImplementedError

    def sole_payload(self, data: bytes) -> bytes | None:
        """Optional, for speed: the payload, if `data` is exactly one frame and is not an error.

        Models send a frame at a time, so most reads are like that. This consumes nothing, and the
        caller may still go on to `feed` the same bytes.
        """
        return None

    def sole_name(self) -> bytes:
        """The name of the frame whose payload `sole_payload` has just given."""
        return b""

    def flush(self) -> list[Frame]:
        """What is left at the end of input. Unless it parses, the body counts as cut."""
        raise NotImplementedError

    def fits(self, size: int) -> bool:
        """Whether a frame may be this large. If not, that is the fault."""
        if size > self.limits.frame_bytes:
            self.fault = self.limits.exceeded("frame_bytes", "a frame")
        return self.fault is None


class BodyFramer(Framer):
    """The whole body as one frame."""

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._body: bytes | bytearray = b""

    def feed(self, data: bytes) -> list[Frame]:
        if self.fits(len(self._body) + len(data)):
            if self._body and type(self._body) is bytes:  # most bodies come in one read, uncopied
                self._body = bytearray(self._body)
            self._body += data
        return []

    def flush(self) -> list[Frame]:
        return [(BODY, bytes(self._body))]
