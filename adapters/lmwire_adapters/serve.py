"""The ASGI applications."""

from lmwire_adapters.server.access import Access
from lmwire_adapters.server.gateway import Gateway
from lmwire_adapters.server.replay import Fault, ReplayApp
from lmwire_adapters.server.route import Route, Router

__all__ = ["Access", "Fault", "Gateway", "ReplayApp", "Route", "Router"]
