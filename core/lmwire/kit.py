"""What a dialect's author needs beside `lmwire` itself (docs/writing-a-dialect.md)."""

from lmwire.dialects import Dialect
from lmwire.framing.base import Frame, Framer
from lmwire.framing.eventstream import EventStreamFramer
from lmwire.framing.json_array import JsonArrayFramer
from lmwire.framing.ndjson import NdjsonFramer
from lmwire.framing.sse import SseFramer
from lmwire.reading.reader import Reader, json_text
from lmwire.reading.usage import checked_usage
from lmwire.requests.draft import Draft
from lmwire.requests.history import Accepts, Result, Turn, read_turns, system_text
from lmwire.requests.tools import declare, offer_tools
from lmwire.writing.blocks import Block
from lmwire.writing.writer import StreamWriter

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
    "StreamWriter",
    "Turn",
    "checked_usage",
    "declare",
    "json_text",
    "offer_tools",
    "read_turns",
    "system_text",
]
