"""A server that answers any client from recordings (docs/serve.md)."""

from lmwire_adapters.serve.app import ReplayApp
from lmwire_adapters.serve.command import add_command
from lmwire_adapters.serve.reply import Fault

__all__ = ["Fault", "ReplayApp", "add_command"]
