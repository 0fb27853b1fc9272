"""One HTTP request and its reply, over ASGI."""

from collections.abc import Awaitable, Callable, Coroutine, Mapping, MutableMapping
from typing import Any
from urllib.parse import quote

import anyio

from lmwire import InvalidRequestError
from lmwire.server.relay.replies import WholeReply

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Job = Callable[[], Coroutine[Any, Any, None]]
Send = Callable[[Message], Awaitable[None]]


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
        self.send, self._receive = send, receive

    async def read_body(self, limit: int) -> bytes | None:
        """None if the client left first. A body past the limit is refused as soon as that shows."""
        if self.headers.get("content-encoding", "identity") != "identity":
            raise InvalidRequestError("the body must be sent with no content-encoding", status=415)
        declared = self.headers.get("content-length", "")
        too_large = declared.isdecimal() and float(declared) > limit
        body = bytearray()
        while not too_large:
            message = await self._receive()
            if message["type"] != "http.request":
                return None
            body += message.get("body", b"")
            too_large = len(body) > limit
            if not (too_large or message.get("more_body")):
                return bytes(body)
        raise InvalidRequestError(f"the body is over the limit of {limit:,} bytes", status=413)

    async def send_head(self, status: int, headers: Mapping[str, str]) -> None:
        """Begin the reply."""
        self.status = status
        pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self.send({"type": "http.response.start", "status": status, "headers": pairs})

    async def send_whole(self, reply: WholeReply) -> None:
        """Send a reply that is not streamed."""
        await self.send_head(reply.status, reply.headers)
        await self.send({"type": "http.response.body", "body": reply.body})

    async def while_connected(self, work: Job, *helpers: Job) -> None:
        """Do `work`, with `helpers` beside it, but cancel all if the client leaves.

        The work gets a task of its own, since each wake-up resumes every coroutine above it.
        """

        async def work_and_stop() -> None:
            await work()
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            for job in (work_and_stop, *helpers):
                tasks.start_soon(job)
            while (await self._receive())["type"] != "http.disconnect":
                await anyio.sleep(0.1)  # a middleware may repeat the body's end, and never block
            tasks.cancel_scope.cancel()
