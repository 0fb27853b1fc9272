"""Undoes a response's content encoding, a bounded piece at a time.

An HTTP library may inflate a whole read at once, so that a few kilobytes become gigabytes before
any limit can apply. The sources therefore take the raw bytes from the library, and offer the server
only the encodings that zlib can undo piece by piece.
"""

import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping

from lmwire import ProviderError, TransportError
from lmwire.machine.machine import DAMAGED

ACCEPT_ENCODING = "gzip, deflate"
_OFFERED = {"gzip", "x-gzip", "deflate"}
_NOT_OFFERED = {"br", "zstd", "compress"}
_PIECE_SIZE = 64 << 10
_FLUSHED = b"\0\0\xff\xff"  # the empty block with which a compressor sends what it has so far


def decompressed(headers: Mapping[str, str], reads: Iterator[bytes]) -> Iterator[bytes]:
    """The body's reads with any encoding undone. A plain body's reads are returned as they are."""
    if encodings := _encodings(headers):
        return _inflate(_Inflater(encodings), reads)
    return reads


def adecompressed(headers: Mapping[str, str], reads: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """The same as `decompressed`, for async reads."""
    if encodings := _encodings(headers):
        return _inflate_async(_Inflater(encodings), reads)
    return reads


def _inflate(inflater: "_Inflater", reads: Iterator[bytes]) -> Iterator[bytes]:
    with inflater:
        for data in reads:
            yield from inflater.feed(data)


async def _inflate_async(
    inflater: "_Inflater", reads: AsyncIterator[bytes]
) -> AsyncGenerator[bytes, None]:
    from anyio.lowlevel import checkpoint

    try:
        with inflater:
            async for data in reads:
                for piece in inflater.feed(data):
                    yield piece
                    if len(piece) == _PIECE_SIZE:  # thousands may follow, so let other tasks run
                        await checkpoint()
    finally:
        if hasattr(reads, "aclose"):
            await reads.aclose()


def _encodings(headers: Mapping[str, str]) -> list[str]:
    """Other words, such as the "utf-8" of a confused server, mean that nothing was encoded."""
    if not (header := headers.get("content-encoding")):
        return []
    names = (name.strip() for name in header.lower().split(","))
    return [name for name in names if name in _OFFERED or name in _NOT_OFFERED]


class _Inflater:
    """gzip and deflate put their checksum last, so text is given out before it can be trusted."""

    def __init__(self, encodings: list[str]) -> None:
        self._encodings = encodings
        self._stream: zlib._Decompress | None = None
        self._unchecked = False  # some bytes have been given out ahead of their checksum
        self._last_bytes = b""

    def feed(self, data: bytes) -> Iterator[bytes]:
        size = len(_FLUSHED)
        self._last_bytes = (self._last_bytes + data[-size:])[-size:]
        while data:
            if self._stream is None or self._stream.eof:  # gzip members may follow one another
                self._stream = self._begin(data[0])
            yield from self._pieces(self._stream, data)
            data = self._stream.unused_data

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """The body has ended, or its connection has.

        Either counts, since damage can make zlib take the checksum for more of the text.
        """
        # A server may flush after each frame and never close its compressor. It sends no checksum.
        if not self._unchecked or self._last_bytes == _FLUSHED:
            return
        if error is None:
            raise self._damaged("it ends before its checksum")
        is_reported = isinstance(error, TransportError) and error.provider_code == DAMAGED
        if isinstance(error, Exception) and not is_reported:  # its text may quote the body
            raise self._damaged(f"{type(error).__name__} came before its checksum") from None

    def _pieces(self, stream: "zlib._Decompress", data: bytes) -> Iterator[bytes]:
        try:
            while not stream.eof and (piece := stream.decompress(data, _PIECE_SIZE)):
                self._unchecked = True
                yield piece
                data = stream.unconsumed_tail
        except zlib.error as error:
            raise self._damaged(str(error)) from None
        if stream.eof:
            self._unchecked = False

    def _damaged(self, how: str) -> TransportError:
        message = f"the compressed body is damaged: {how}"
        if self._unchecked:
            return TransportError(message, provider_code=DAMAGED)
        return TransportError(message)  # such as padding after the checksum, which harms no text

    def _begin(self, first_byte: int) -> "zlib._Decompress":
        encoding = ", ".join(self._encodings)
        if encoding not in _OFFERED:
            raise ProviderError(f"the body is encoded as {encoding}, which was not asked for")
        if encoding == "deflate" and first_byte & 0xF != 8:  # some servers omit zlib's header
            return zlib.decompressobj(-zlib.MAX_WBITS)
        return zlib.decompressobj(zlib.MAX_WBITS | 32)  # which takes gzip's header or zlib's
