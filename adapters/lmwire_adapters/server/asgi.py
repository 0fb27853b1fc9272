"""One HTTP request and its reply, over ASGI."""

from collections.abc import Awaitable, Callable, Coroutine, Mapping, MutableMapping
from typing import Any, NamedTuple
from urllib.parse import quote

import anyio

from lmwire import Failure, InvalidRequestError
from lmwire.server.relay.replies import WholeReply
from lmwire_adapters.server.limits import BodyBudget

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Job = Callable[[], Coroutine[Any, Any, None]]
Send = Callable[[Message], Awaitable[None]]


class Timer(NamedTuple):
    """A job that is to begin so many seconds after the work that it goes with."""

    seconds: float
    job: Job


class HttpCall:
    """`path` is percent-encoded and has its query. `status` is 0 until the reply has begun."""

    def __init__(self, scope: Message, receive: Receive, send: Send) -> None:
        self.method: str = scope["method"]
        self.path = quote(scope["path"], safe="/:@", errors="replace")
        if query := scope.get("query_string"):
            self.path += "?" + query.decode("latin-1")
        self.headers: dict[str, str] = {}
        for raw_name, raw_value in scope["headers"]:
            name, value = raw_name.decode("latin-1").lower(), raw_value.decode("latin-1")
            self.headers[name] = f"{self.headers[name]},{value}" if name in self.headers else value
        self.peer: str | None = (scope.get("client") or [None])[0]
        self.status = 0
        self.body_size = 0  # of what has been read
        self.interruptible = anyio.CancelScope()  # around all the work on this request
        self.interruption: Failure | None = None
        self.send, self._receive = send, receive

    def interrupt(self, why: Failure) -> None:
        """Stop the work on this request, wherever it is waiting. The client is told `why`."""
        self.interruption = why
        self.interruptible.cancel()

    async def read_body(self, budget: BodyBudget, timeout: float) -> bytes | None:
        """None if the client left first. A body past a limit is refused as soon as that shows."""
        if self.headers.get("content-encoding", "identity") != "identity":
            raise InvalidRequestError("the body must be sent with no content-encoding", status=415)
        if (declared := self.headers.get("content-length", "")).isdecimal():
            budget.check_size(float(declared))  # `int` would refuse thousands of digits
        body = bytearray()
        while True:
            message = await self._receive_within(timeout)
            if message["type"] != "http.request":
                return None
            body += message.get("body", b"")
            budget.grow(self.body_size, len(body))
            self.body_size = len(body)
            if not message.get("more_body"):
                return bytes(body)

    async def _receive_within(self, seconds: float) -> Message:
        with anyio.move_on_after(seconds):
            return await self._receive()
        raise InvalidRequestError(f"no more of the body came for {seconds:g} s", status=408)

    async def send_head(self, status: int, headers: Mapping[str, str]) -> None:
        """Begin the reply."""
        self.status = status
        pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self.send({"type": "http.response.start", "status": status, "headers": pairs})

    async def send_whole(self, reply: WholeReply) -> None:
        """Send a reply that is not streamed."""
        await self.send_head(reply.status, reply.headers)
        await self.send_last(reply.body)

    async def send_more(self, data: bytes) -> None:
        """Send a piece of the reply's body."""
        await self.send({"type": "http.response.body", "body": data, "more_body": True})

    async def send_last(self, data: bytes = b"") -> None:
        """End the reply. Without this, a server drops the connection, which clients notice."""
        await self.send({"type": "http.response.body", "body": data})

    async def while_connected(self, work: Job, *timers: Timer) -> None:
        """Do `work`, with `timers` beside it, but cancel all if the client leaves.

        The work gets a task of its own, since each wake-up resumes every coroutine above it.
        """

        async def work_and_stop() -> None:
            await work()
            tasks.cancel_scope.cancel()

        async def start_timers() -> None:  # a task each would be wasted on most requests
            began = anyio.current_time()
            for timer in sorted(timers, key=lambda timer: timer.seconds):
                await anyio.sleep_until(began + timer.seconds)
                tasks.start_soon(timer.job)

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(work_and_stop)
            if timers:
                tasks.start_soon(start_timers)
            while (await self._receive())["type"] != "http.disconnect":
                await anyio.sleep(0.1)  # a middleware may repeat the body's end, and never block
            tasks.cancel_scope.cancel()
