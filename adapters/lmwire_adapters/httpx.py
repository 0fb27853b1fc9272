"""What works through httpx. It has its own module because httpx is slow to import."""

from lmwire_adapters.server.transport import GuardedTransport
from lmwire_adapters.sources.endpoint import ApiKey
from lmwire_adapters.sources.httpx import HttpxSource

__all__ = ["ApiKey", "GuardedTransport", "HttpxSource"]
