"""What a dialect's author needs beside `lmwire` itself (docs/writing-a-dialect.md)."""

from typing import TYPE_CHECKING

from lmwire.dialects.dialect import Dialect
from lmwire.dialects.envelope import Envelope
from lmwire.dialects.framing.base import Frame, Framer
from lmwire.dialects.framing.eventstream import EventStreamFramer
from lmwire.dialects.framing.plain_json import JsonArrayFramer, NdjsonFramer
from lmwire.dialects.framing.sse import SseFramer
from lmwire.dialects.read_answer.reader import Reader
from lmwire.dialects.read_answer.usage import checked_usage
from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.history import read_turns, system_text
from lmwire.dialects.write_request.tools import Offer, declare, offer_tools
from lmwire.dialects.write_request.turns import Accepts, Result, Turn
from lmwire.vocabulary.jsontext.text import json_text
from lmwire.vocabulary.lazy import lazy_names

# Only a server needs these, and a dialect that is only read should not load the server role.
_LAZY = {
    "lmwire.server.read_request.problems": ("Losses",),
    "lmwire.server.read_request.reader": ("RequestReader",),
    "lmwire.server.read_request.shapes": ("Shape", "check", "parse"),
    "lmwire.server.write_answer.blocks": ("Block",),
    "lmwire.server.write_answer.format": ("StreamFormat",),
}

if TYPE_CHECKING:
    from lmwire.server.read_request.problems import Losses
    from lmwire.server.read_request.reader import RequestReader
    from lmwire.server.read_request.shapes import Shape, check, parse
    from lmwire.server.write_answer.blocks import Block
    from lmwire.server.write_answer.format import StreamFormat
else:  # a type checker that saw `__getattr__` would accept any name
    __getattr__, __dir__ = lazy_names(globals(), _LAZY)

__all__ = [
    "Accepts",
    "Block",
    "Dialect",
    "Draft",
    "Envelope",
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
