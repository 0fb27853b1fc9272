"""What a dialect's author needs beside `lmwire` itself (docs/writing-a-dialect.md)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lmwire.jsontext.text import json_text
from lmwire.kit.dialect import Dialect
from lmwire.kit.framing.base import Frame, Framer
from lmwire.kit.framing.eventstream import EventStreamFramer
from lmwire.kit.framing.json_array import JsonArrayFramer
from lmwire.kit.framing.ndjson import NdjsonFramer
from lmwire.kit.framing.sse import SseFramer
from lmwire.kit.incoming.problems import Losses
from lmwire.kit.reading.reader import Reader
from lmwire.kit.reading.usage import checked_usage
from lmwire.kit.requests.draft import Draft
from lmwire.kit.requests.history import read_turns, system_text
from lmwire.kit.requests.tools import Offer, declare, offer_tools
from lmwire.kit.requests.turns import Accepts, Result, Turn
from lmwire.kit.writing.blocks import Block
from lmwire.kit.writing.format import StreamFormat

if TYPE_CHECKING:
    from lmwire.kit.incoming.reader import RequestReader
    from lmwire.kit.incoming.shapes import Shape, check, parse

# Only a server reads requests, so these are loaded when they are first asked for.
_LAZY = {"RequestReader": "reader", "Shape": "shapes", "check": "shapes", "parse": "shapes"}

StreamWriter = StreamFormat  # the name under which released dialects subclass it
"""Another name for `StreamFormat`. It is not `lmwire.StreamWriter`."""

__all__ = [
    "Accepts",
    "Block",
    "Dialect",
    "Draft",
    "EventStreamFramer",
    "Frame",
    "Framer",
    "JsonArrayFramer",
    "Losses",
    "NdjsonFramer",
    "Offer",
    "Reader",
    "RequestReader",
    "Result",
    "Shape",
    "SseFramer",
    "StreamFormat",
    "StreamWriter",
    "Turn",
    "check",
    "checked_usage",
    "declare",
    "json_text",
    "offer_tools",
    "parse",
    "read_turns",
    "system_text",
]

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"lmwire.kit.incoming.{_LAZY[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_LAZY]
