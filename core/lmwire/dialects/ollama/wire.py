"""Ollama's native API on the wire. A streamed line and a whole body share one shape."""

from typing import Any

from msgspec import Struct

from lmwire.dialects.read_answer.logprobs import WireLogprob


class Function(Struct, gc=False):
    name: str | None = None
    arguments: Any = None


class ToolCall(Struct, gc=False):
    id: str | None = None
    function: Function | None = None


class Message(Struct, gc=False, forbid_unknown_fields=True):
    """An unknown field sends the line down the slow path, which lists it in `unmapped`."""

    content: str | None = None
    thinking: str | None = None
    tool_calls: list[ToolCall] | None = None
    images: list[str] | None = None
    role: str | None = None


class Line(Struct, gc=False):
    model: str | None = None
    message: Message | None = None
    done: bool | None = None
    done_reason: str | None = None
    prompt_eval_count: int | None = None
    prompt_eval_cached_count: int | None = None
    eval_count: int | None = None
    logprobs: list[WireLogprob] | None = None
    response: str | None = None  # /api/generate has this and `thinking` in place of a message
    thinking: str | None = None
    error: Any = None
