"""What the sync sources share: reads that another thread can end, and safety across a fork."""

import os
import socket
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, Self, TypeVar
from weakref import WeakSet

from lmwire import PreparedRequest
from lmwire_adapters.sources.endpoint import HttpSource
from lmwire_adapters.sources.protocol import Opening

C = TypeVar("C")
_READ_GRACE = 1.0  # seconds for a blocked read to notice that its socket was shut down


class BlockingSource(HttpSource, ABC):
    """An HTTP source that sync code can use."""

    def open(self, prepared: PreparedRequest) -> Opening:
        """Send the request on entry, and let go of the connection on exit.

        Another thread may exit while a read is blocked, and that read then ends.
        """
        return self.open_within(prepared, None)

    @abstractmethod
    def open_within(self, prepared: PreparedRequest, seconds: float | None) -> Opening:
        """Like `open`, but hang up if the server takes this long over any step up to its head."""

    @abstractmethod
    def close(self) -> None:
        """Close the source's own connections."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class ProcessLocal(Generic[C]):
    """A client for each process, since a fork may copy a lock that is held."""

    def __init__(self, make: Callable[[], C]) -> None:
        self._make = make
        self._clients: dict[int, C] = {}

    def get(self) -> C:
        """The client of this process, which is made on first use."""
        process = os.getpid()
        # If two threads race, both get the first one's client. The other has no connection yet.
        return self._clients.get(process) or self._clients.setdefault(process, self._make())

    def pop(self) -> C | None:
        """Give up the client of this process, if it has one."""
        return self._clients.pop(os.getpid(), None)


def dropped_after_a_fork(drop: Callable[[C], object]) -> WeakSet[C]:
    """A set of connections that a forked child drops, or it would read its parent's answers.

    Closing the child's copy leaves the parent's open, and the child's pool then discards the
    connection as it would any dead one. This covers clients that callers pass in, too.
    """
    connections: WeakSet[C] = WeakSet()

    def drop_all() -> None:
        for inherited in list(connections):
            with suppress(OSError):
                drop(inherited)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=drop_all)
    return connections


def at_most(limit: float | None, seconds: float | None) -> float | None:
    """The shorter of two time limits, where None is for ever."""
    if limit is None or seconds is None:
        return limit or seconds
    return min(limit, seconds)


class BlockingBody:
    """A response's raw reads, which one thread may end while another is blocked in a read.

    A subclass reads while it holds `_reading`, and not once `_released` is set.
    """

    def __init__(self, own_socket: socket.socket | None) -> None:
        self._own_socket = own_socket  # None if it is unknown, or carries other responses too
        self._reading = threading.Lock()
        self._released = False

    def __iter__(self) -> Self:
        return self

    def _end_reads(self) -> bool:
        """Returns whether a read had to be broken off, which leaves the connection useless."""
        self._released = True
        if not self._reading.locked() or self._own_socket is None:
            return False
        # Closing would not wake a reader. SSLSocket's own `shutdown` would turn TLS off.
        with suppress(OSError):
            socket.socket.shutdown(self._own_socket, socket.SHUT_RDWR)
        # Wait for the reader, which could otherwise read the next socket to get this number.
        if self._reading.acquire(timeout=_READ_GRACE):
            self._reading.release()
        return True
