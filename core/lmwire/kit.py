"""What a dialect's author needs beside `lmwire` itself (docs/writing-a-dialect.md)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lmwire.dialects.dialect import Dialect
from lmwire.dialects.framing.base import Frame, Framer
from lmwire.dialects.framing.eventstream import EventStreamFramer
from lmwire.dialects.framing.json_array import JsonArrayFramer
from lmwire.dialects.framing.ndjson import NdjsonFramer
from lmwire.dialects.framing.sse import SseFramer
from lmwire.dialects.read_answer.reader import Reader
from lmwire.dialects.read_answer.usage import checked_usage
from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.history import read_turns, system_text
from lmwire.dialects.write_request.tools import Offer, declare, offer_tools
from lmwire.dialects.write_request.turns import Accepts, Result, Turn
from lmwire.server.read_request.problems import Losses
from lmwire.server.write_answer.blocks import Block
from lmwire.server.write_answer.format import StreamFormat
from lmwire.vocabulary.jsontext.text import json_text

if TYPE_CHECKING:
    from lmwire.server.read_request.reader import RequestReader
    from lmwire.server.read_request.shapes import Shape, check, parse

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
        return getattr(import_module(f"lmwire.server.read_request.{_LAZY[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_LAZY]
