"""Undoes a response's content encoding, a bounded piece at a time.

An HTTP library may inflate a whole read at once, so that a few kilobytes become gigabytes before
any limit can apply. The sources therefore take the raw bytes from the library, and offer the server
only the encodings that zlib can undo piece by piece.
"""

import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping

from lmwire import ProviderError, TransportError

ACCEPT_ENCODING = "gzip, deflate"
_OFFERED = {"gzip", "x-gzip", "deflate"}
_NOT_OFFERED = {"br", "zstd", "compress"}
_PIECE_SIZE = 64 << 10


def decompressed(headers: Mapping[str, str], reads: Iterator[bytes]) -> Iterator[bytes]:
    """The body's reads with any encoding undone. A plain body's reads are returned as they are."""
    if encodings := _encodings(headers):
        inflater = _Inflater(encodings)
        return (piece for data in reads for piece in inflater.feed(data))
    return reads


def adecompressed(headers: Mapping[str, str], reads: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """The same as `decompressed`, for async reads."""
    if encodings := _encodings(headers):
        return _inflate_async(_Inflater(encodings), reads)
    return reads


async def _inflate_async(
    inflater: "_Inflater", reads: AsyncIterator[bytes]
) -> AsyncGenerator[bytes, None]:
    from anyio.lowlevel import checkpoint

    try:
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
    names = (name.strip() for name in headers.get("content-encoding", "").lower().split(","))
    return [name for name in names if name in _OFFERED or name in _NOT_OFFERED]


class _Inflater:
    def __init__(self, encodings: list[str]) -> None:
        self._encodings = encodings
        self._stream: zlib._Decompress | None = None

    def feed(self, data: bytes) -> Iterator[bytes]:
        while data:
            if self._stream is None or self._stream.eof:  # gzip members may follow one another
                self._stream = self._begin(data[0])
            stream = self._stream
            try:
                while piece := stream.decompress(data, _PIECE_SIZE):
                    yield piece
                    if stream.eof:
                        break
                    data = stream.unconsumed_tail
            except zlib.error as error:
                raise TransportError(f"the compressed body is damaged: {error}") from None
            data = stream.unused_data

    def _begin(self, first_byte: int) -> "zlib._Decompress":
        encoding = ", ".join(self._encodings)
        if encoding not in _OFFERED:
            raise ProviderError(f"the body is encoded as {encoding}, which was not asked for")
        if encoding == "deflate" and first_byte & 0xF != 8:  # some servers omit zlib's header
            return zlib.decompressobj(-zlib.MAX_WBITS)
        return zlib.decompressobj(zlib.MAX_WBITS | 32)  # which takes gzip's header or zlib's
