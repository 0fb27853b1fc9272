"""A client's request, as the guards on it leave it."""

from collections.abc import Callable, Iterable

from lmwire.guards.request.body import Rewrite
from lmwire.guards.requirements import RequestCheck, RequirementLike
from lmwire.server.relay.client import ClientRequest, Rewriting
from lmwire.vocabulary.request import Request


class GuardedBody:
    """`client` is what may be sent, and `request` is what `read` makes of that.

    Guards search the body itself, since it may hold text that a `Request` has no place for.
    """

    def __init__(
        self,
        client: ClientRequest,
        read: Callable[[ClientRequest], Request],
        requirements: Iterable[RequirementLike],
    ) -> None:
        self._rewriting = Rewriting(client)
        self.request = read(client)
        self._read = read
        if any(isinstance(each, RequestCheck) for each in requirements):
            client.read()  # raises if `request` only stands in for the body, and cannot be judged

    @property
    def client(self) -> ClientRequest:
        return self._rewriting.result()

    def rewrite(self, function: Rewrite) -> Request:
        """Apply a function to each text of the original, and go on with the result."""
        if self._rewriting.apply(function):
            self.request = self._read(self.client)
        return self.request
