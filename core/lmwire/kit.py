"""What a dialect's author needs beside `lmwire` itself (docs/writing-a-dialect.md)."""

from typing import TYPE_CHECKING

from lmwire.dialects.dialect import Dialect
from lmwire.dialects.envelope import Envelope
from lmwire.dialects.framing.base import Frame, Framer
from lmwire.dialects.framing.eventstream import EventStreamFramer
from lmwire.dialects.framing.plain_json import JsonArrayFramer, NdjsonFramer
from lmwire.dialects.framing.sse import SseFramer
from lmwire.dialects.provider import ChoiceLevel
from lmwire.dialects.read_answer.reader import Reader
from lmwire.dialects.read_answer.spans import Spans
from lmwire.dialects.read_answer.usage import checked_usage
from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.fit_tools import fit_tools
from lmwire.dialects.write_request.history import read_turns, stand_in_for_blank
from lmwire.dialects.write_request.limits import fit_max_tokens, fit_stop
from lmwire.dialects.write_request.models import Model, StrictLimits
from lmwire.dialects.write_request.settings import (
    path_segment,
    take_format,
    take_model_effort,
    take_service_tier,
    take_summary,
)
from lmwire.dialects.write_request.system import system_text
from lmwire.dialects.write_request.tools import (
    Offer,
    builtin_options,
    builtin_type,
    declare,
    offer_tools,
)
from lmwire.dialects.write_request.turns import UNSIGNED, Accepts, Content, Result, Turn
from lmwire.vocabulary.jsontext.text import json_text
from lmwire.vocabulary.lazy import lazy_names

# Only a server needs these, and a dialect that is only read should not load the server role.
_LAZY = {
    "lmwire.server.edit_request.body": ("Body",),
    "lmwire.server.edit_request.editor": ("RequestEditor",),
    "lmwire.server.read_request.browser": ("BrowserRequestReader",),
    "lmwire.server.read_request.problems": ("Losses", "invalid", "refusal"),
    "lmwire.server.read_request.reader": ("RequestReader",),
    "lmwire.server.read_request.shapes": ("Shape", "check", "parse"),
    "lmwire.server.write_answer.blocks": ("Block",),
    "lmwire.server.write_answer.browser": ("BrowserFormat",),
    "lmwire.server.write_answer.format": ("StreamFormat",),
    "lmwire.server.write_answer.frames": ("PLACEHOLDER", "data_event", "present", "template"),
}

if TYPE_CHECKING:
    from lmwire.server.edit_request.body import Body
    from lmwire.server.edit_request.editor import RequestEditor
    from lmwire.server.read_request.browser import BrowserRequestReader
    from lmwire.server.read_request.problems import Losses, invalid, refusal
    from lmwire.server.read_request.reader import RequestReader
    from lmwire.server.read_request.shapes import Shape, check, parse
    from lmwire.server.write_answer.blocks import Block
    from lmwire.server.write_answer.browser import BrowserFormat
    from lmwire.server.write_answer.format import StreamFormat
    from lmwire.server.write_answer.frames import PLACEHOLDER, data_event, present, template
else:  # a type checker that saw `__getattr__` would accept any name
    __getattr__, __dir__ = lazy_names(globals(), _LAZY)

__all__ = [
    "PLACEHOLDER",
    "UNSIGNED",
    "Accepts",
    "Block",
    "Body",
    "BrowserFormat",
    "BrowserRequestReader",
    "ChoiceLevel",
    "Content",
    "Dialect",
    "Draft",
    "Envelope",
    "EventStreamFramer",
    "Frame",
    "Framer",
    "JsonArrayFramer",
    "Losses",
    "Model",
    "NdjsonFramer",
    "Offer",
    "Reader",
    "RequestEditor",
    "RequestReader",
    "Result",
    "Shape",
    "Spans",
    "SseFramer",
    "StreamFormat",
    "StrictLimits",
    "Turn",
    "builtin_options",
    "builtin_type",
    "check",
    "checked_usage",
    "data_event",
    "declare",
    "fit_max_tokens",
    "fit_stop",
    "fit_tools",
    "invalid",
    "json_text",
    "offer_tools",
    "parse",
    "path_segment",
    "present",
    "read_turns",
    "refusal",
    "stand_in_for_blank",
    "system_text",
    "take_format",
    "take_model_effort",
    "take_service_tier",
    "take_summary",
    "template",
]
