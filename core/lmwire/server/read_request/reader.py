"""The base class of each dialect's request reader, and what reading a request gives."""

from collections.abc import Iterable, Mapping
from typing import ClassVar, Literal, cast, get_args

from msgspec import Struct

from lmwire.dialects.write_request.draft import ONE_ANSWER
from lmwire.dialects.write_request.settings import EFFORTS
from lmwire.server.edit_request.editor import RequestEditor
from lmwire.server.loss import Loss
from lmwire.server.packed_state import unpack_state
from lmwire.server.read_request.conversation import SYSTEM, Conversation
from lmwire.server.read_request.problems import NO_MODEL, Losses, invalid, refusal
from lmwire.server.read_request.tools import Tools
from lmwire.vocabulary.config import (
    SETTING_RANGES,
    CacheConfig,
    Config,
    Effort,
    Reasoning,
    ReasoningSummary,
    ToolChoice,
    ToolChoiceMode,
)
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.shorthand import check_range

Trust = Literal["system", "urls", "state"]
"""What a server may take from a browser: instructions, files by address, and state of any kind."""

# Codex's word for its highest level, and the words of Groq and of routers for no particular one.
_OTHER_EFFORTS = {"ultra": "max", "default": "on", "auto": "on"}


def checked_trust(trust: Iterable[Trust]) -> frozenset[Trust]:
    """Raises ValueError for a word that is none of them."""
    words = frozenset([trust] if isinstance(trust, str) else trust)
    if words and not words.issubset(get_args(Trust)):
        raise ValueError(f"trust is a list of {', '.join(get_args(Trust))}, not {trust!r}")
    return cast(frozenset[Trust], words)


class IncomingRequest(Struct, frozen=True):
    """A client's request, whether it asks for a stream, and what has no place in `request`.

    Some of a client's tools, such as those that take free text, are offered as plain functions.
    `call_items` gives, by the function's name, the form in which the client expects its calls.
    `marked_parts` is how many parts of the message at `prefix_until_index` its cache mark covers.
    `marks` has the message's index and that count for each of the conversation's marks.
    """

    request: Request
    stream: bool
    losses: tuple[Loss, ...] = ()
    call_items: Mapping[str, Json] = {}
    marked_parts: int | None = None
    marks: tuple[tuple[int, int], ...] = ()


class RequestOutline(Struct, frozen=True):
    """What a relay must know about a request that it passes on untranslated."""

    model: str | None
    stream: bool
    stop: tuple[str, ...] = ()
    include_usage: bool = True  # whether the client expects a stream to report usage
    answers: int = 1  # how many alternative answers it asks for


class RequestReader:
    """Reads one request. A dialect implements `outline` and `read`.

    `read` parses the body into Shapes, fills `conversation` and `tools`, and calls the `set`
    methods. What it cannot map it adds to `losses`, or refuses.
    """

    label: ClassVar[str]  # the `provider` of its continuation state
    messages_field: ClassVar[str] = "messages"
    answers_field: ClassVar[str] = "n"
    model_field: ClassVar[str] = "model"
    no_model: ClassVar[str] = NO_MODEL  # the message, if nobody names one
    # What changes a body for an upstream of its own dialect. The base class only readdresses it.
    editor: ClassVar[type[RequestEditor]] = RequestEditor

    def __init__(self) -> None:
        self.trust: frozenset[Trust] = frozenset()  # which only a browser's dialect looks at
        self.losses = Losses()
        self.conversation = Conversation(self.label)
        self.tools = Tools(self.losses)
        self.cache: Json = {}  # fields of a CacheConfig, besides those that the marks give
        self._settings: Json = {}

    @classmethod
    def outline(cls, body: Json, path: str) -> RequestOutline:
        """The few facts that a relay needs, from a body that may be impossible to translate."""
        raise NotImplementedError

    def read(self, body: Json) -> None:
        """Map everything else in the body."""
        raise NotImplementedError

    def translate(self, body: Json, path: str, model: str | None, packed: bool) -> IncomingRequest:
        """Read a whole body. `packed` says whether it may carry another dialect's state."""
        outline = self.outline(body, path)
        if not (model := model or outline.model):
            raise invalid(self.model_field, self.no_model)
        if outline.answers < 1:
            raise invalid(self.answers_field, "it must be at least 1")
        if outline.answers > 1:
            raise refusal(self.answers_field, ONE_ANSWER)
        self.read(body)
        system, messages = self.conversation.finish(self.messages_field)
        if packed:
            messages, damaged = unpack_state(messages)
            for loss in damaged:
                self.losses.add(loss.what, loss.why)
        config = Config(stop=outline.stop, cache=self._cache_config(), **self._settings)
        request = Request(model, messages, system, tuple(self.tools.by_name.values()), config)
        marked_parts = self.conversation.marked_parts.get(self.cache.get("prefix_until_index", ""))
        marks = tuple(self.conversation.message_marks)
        return IncomingRequest(
            request, outline.stream, self.losses.all(), self.tools.call_items, marked_parts, marks
        )

    def set(self, setting: str, value: object, field: str | None = None) -> None:
        """Set one of Config's fields unless `value` is None. `field` is the wire's name for it."""
        if value is None:
            return
        try:
            if setting in SETTING_RANGES and isinstance(value, (int, float)):
                check_range(setting, value, *SETTING_RANGES[setting])
            else:
                Config(**{setting: value})  # type: ignore[arg-type]
        except ValueError as error:
            raise invalid(field or setting, str(error)) from None
        self._settings[setting] = value

    def copy(self, shape: Struct, *settings: str) -> None:
        """Set each setting from the field of `shape` that has its name."""
        for setting in settings:
            if (value := getattr(shape, setting)) is not None:
                self.set(setting, value)

    def set_tool_choice(
        self, field: str, mode: str | None, allowed: list[str], parallel: bool | None = None
    ) -> None:
        """Call this after the tools have been added. `mode` is None if the client gave none."""
        if mode not in (None, "auto", "required", "none"):
            raise invalid(field, "expected auto, required or none")
        if not all(name in self.tools.by_name for name in allowed):
            raise invalid(field, "it names a tool that the request does not have")
        if mode is not None or allowed or parallel is not None:
            checked = cast(ToolChoiceMode, mode or "auto")
            self._settings["tool_choice"] = ToolChoice(checked, allowed, parallel)

    def set_reasoning(
        self,
        field: str,
        effort: str | None,
        budget: int | None = None,
        summary: ReasoningSummary | None = None,
    ) -> None:
        """`effort` is "none" or "off" for no reasoning, and "on" if the client names no level."""
        if effort in ("none", "off") or budget == 0:
            self._settings["reasoning"] = Reasoning("off")
            return
        effort = _OTHER_EFFORTS.get(effort or "", effort)
        if effort == "on" and budget:
            effort = None  # `Reasoning` works it out from the budget
        elif effort == "on":
            effort = "medium"
            self.losses.add(field, "it gives no level of effort, so medium is asked for")
        if effort not in (None, *EFFORTS):
            raise invalid(field, f"expected an effort of none, {', '.join(EFFORTS[1:])}")
        if budget is not None and budget < 0:
            raise invalid(field, "a budget cannot be negative")
        if effort or budget:
            self._settings["reasoning"] = Reasoning(cast(Effort | None, effort), budget, summary)
        elif summary:
            self.losses.add(field, "a summary of the reasoning is asked for only with an effort")

    def is_long(self, ttl: str | None) -> bool:
        """Whether a cache mark's lifetime is a long one. A Request knows only short and long."""
        if ttl not in (None, "5m", "1h"):  # Anthropic's two, which those stand for
            self.losses.add("cache mark's ttl", "the upstream's short or long lifetime is used")
        return ttl is not None and ttl.endswith("h")

    def _cache_config(self) -> CacheConfig | None:
        """A CacheConfig marks the system prompt and one message, so the last mark stands."""
        cache, marks = self.cache, self.conversation.marks
        if not cache and not marks:
            return None
        if any(marks.values()):
            cache["retention"] = "long"
        if count := self.conversation.fixed_system_parts():
            cache["system_parts"] = count
        places = [place for place in marks if place != SYSTEM]
        if places and "prefix" not in cache:
            cache["prefix_until_index"] = places.pop()
        elif marks:
            cache.setdefault("prefix", "stable")
        if places:
            field = f"{self.messages_field}[*] cache marks"
            self.losses.add(field, "not all are kept, but the last covers the others")
        return CacheConfig(**cache)
