"""Makes asyncio read a connection in smaller pieces.

asyncio makes a 256 KB buffer for each read. That is so large that the C library may map fresh
pages for it every time, which costs about as much as lmwire spends on the frame. No library has a
setting for the size, so this sets asyncio's own attribute, and does nothing where there is none.
"""

from typing import Any

READ_SIZE = 64 << 10
# What wraps the object that reads: httpcore's stream, anyio's TLS and socket, and asyncio's TLS.
_WRAPPERS = ("_stream", "transport_stream", "_transport", "_ssl_protocol")


def shrink_reads(connection: Any) -> None:
    """`connection` is an asyncio transport, or httpx's network stream."""
    for inner in _WRAPPERS:
        connection = getattr(connection, inner, connection)
    if hasattr(connection, "max_size"):
        connection.max_size = READ_SIZE
