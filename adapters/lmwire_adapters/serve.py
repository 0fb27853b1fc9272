"""The ASGI applications."""

from lmwire_adapters.server import Fault, ReplayApp

__all__ = ["Fault", "ReplayApp"]
