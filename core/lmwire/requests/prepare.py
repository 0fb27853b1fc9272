"""`prepare`: a Request as the HTTP request that a provider takes."""

from msgspec import Struct

from lmwire.providers import Provider
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Adaptation


class PreparedRequest(Struct, frozen=True):
    """`path` has its query and follows the base URL. No credential is in here."""

    method: str
    path: str
    headers: dict[str, str]
    body: bytes
    adaptations: tuple[Adaptation, ...] = ()


def prepare(provider: str | Provider, request: Request, *, stream: bool = True) -> PreparedRequest:
    raise NotImplementedError
