"""What works through httpx. It has its own module because httpx is slow to import."""

from typing import TYPE_CHECKING

from lmwire.vocabulary.lazy import lazy_names
from lmwire_adapters.sources.credentials import ApiKey, Auth
from lmwire_adapters.sources.httpx import HttpxSource

# The transport brings in the server role, which a program that only reads streams has no use for.
_LAZY = {"lmwire_adapters.server.transport": ("GuardedTransport",)}

if TYPE_CHECKING:
    from lmwire_adapters.server.transport import GuardedTransport
else:
    __getattr__, __dir__ = lazy_names(globals(), _LAZY)

__all__ = ["ApiKey", "Auth", "GuardedTransport", "HttpxSource"]
