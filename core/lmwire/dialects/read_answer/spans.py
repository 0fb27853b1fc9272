"""The passage that a citation names by its offsets into the answer."""

from typing import Literal

Unit = Literal["characters", "bytes"]

# In each of these encodings a unit has a fixed width, so an offset is a place in a buffer.
_ENCODINGS = {"characters": ("utf-32-le", 4), "bytes": ("utf-8", 1)}


class Spans:
    """Cuts passages from a text that is still growing. OpenAI counts characters, and Gemini bytes.

    The reader only appends to `fragments`, so an answer that cites nothing pays for no more.
    """

    def __init__(self, fragments: list[str], unit: Unit) -> None:
        self._fragments = fragments
        self._encoding, self._width = _ENCODINGS[unit]
        self._buffer = bytearray()
        self._encoded = 0  # how many fragments are in the buffer

    def has_reached(self, end: int | None) -> bool:
        """Whether the text up to this offset has arrived."""
        if not end:
            return True
        fresh = "".join(self._fragments[self._encoded :])
        self._buffer += fresh.encode(self._encoding, "replace")
        self._encoded = len(self._fragments)
        return end * self._width <= len(self._buffer)

    def passage(self, start: int | None, end: int | None) -> str | None:
        """The text between two offsets, or None if they name none. Gemini omits a start of 0."""
        start = start or 0
        if end is None or not 0 <= start < end or not self.has_reached(end):
            return None
        try:
            return self._buffer[start * self._width : end * self._width].decode(self._encoding)
        except UnicodeDecodeError:  # an offset inside a character, so neither can be trusted
            return None
