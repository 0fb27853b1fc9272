"""What a dialect's author needs beside `lmwire` itself (docs/writing-a-dialect.md)."""

from lmwire.jsontext.text import json_text
from lmwire.kit.dialect import Dialect
from lmwire.kit.framing.base import Frame, Framer
from lmwire.kit.framing.eventstream import EventStreamFramer
from lmwire.kit.framing.json_array import JsonArrayFramer
from lmwire.kit.framing.ndjson import NdjsonFramer
from lmwire.kit.framing.sse import SseFramer
from lmwire.kit.reading.reader import Reader
from lmwire.kit.reading.usage import checked_usage
from lmwire.kit.requests.draft import Draft
from lmwire.kit.requests.history import read_turns, system_text
from lmwire.kit.requests.tools import declare, offer_tools
from lmwire.kit.requests.turns import Accepts, Result, Turn
from lmwire.kit.writing.blocks import Block
from lmwire.kit.writing.format import StreamFormat

StreamWriter = StreamFormat  # the name under which released dialects subclass it

__all__ = [
    "Accepts",
    "Block",
    "Dialect",
    "Draft",
    "EventStreamFramer",
    "Frame",
    "Framer",
    "JsonArrayFramer",
    "NdjsonFramer",
    "Reader",
    "Result",
    "SseFramer",
    "StreamFormat",
    "StreamWriter",
    "Turn",
    "checked_usage",
    "declare",
    "json_text",
    "offer_tools",
    "read_turns",
    "system_text",
]
