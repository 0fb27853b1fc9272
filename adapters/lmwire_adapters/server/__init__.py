"""A server that answers any client from recordings (docs/serve.md)."""

from lmwire_adapters.server.app import ReplayApp
from lmwire_adapters.server.command import add_command
from lmwire_adapters.server.reply import Fault

__all__ = ["Fault", "ReplayApp", "add_command"]
