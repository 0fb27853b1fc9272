"""The fields of each kind of continuation state, to check state that a client sends back."""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

import msgspec
from msgspec.structs import replace

from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.parts import ContinuationState


def _shape(required: dict[str, Any], **optional: Any) -> Any:
    fields = required | {name: NotRequired[type] for name, type in optional.items()}
    return TypedDict("State", fields)  # type: ignore[operator]


_SERVER_BLOCK = _shape({"block": Json})
_CLAUDE = {
    "thinking_signature": _shape({"signature": str}),
    "redacted_thinking": _shape({"data": str}),
}
# What the built-in request writers rely on, by provider and kind. Other fields are removed.
_SHAPES: Mapping[str, Mapping[str, Any]] = {
    "anthropic": {
        **_CLAUDE,
        "server_block": _SERVER_BLOCK,
        "caller": Json,
        "toolset": _shape({"toolset_name": str}),
        "container": _shape({"id": str}, expires_at=str),
    },
    "bedrock": {**_CLAUDE, "server_block": _SERVER_BLOCK},
    "gemini": {"thought_signature": _shape({"value": str}), "server_block": _SERVER_BLOCK},
    "ollama": {},
    "openai": {
        "reasoning_item": _shape({}, id=str, encrypted_content=str, content=list[None]),
        "message_id": _shape({"id": str}),
        "message_phase": _shape({"phase": str}),
        "call_item": _shape(
            {"type": str},
            caller=Json | None,
            **dict.fromkeys(("id", "call_id", "name", "namespace", "status", "execution"), Any),
        ),
        "server_block": _SERVER_BLOCK,
    },
    "openai_chat": {
        **_CLAUDE,
        "reasoning_details": _shape({"details": list[Json]}),
        "extra_content": Json,
        "call_item": _shape({"type": str}),
    },
}


def checked_state(state: ContinuationState) -> ContinuationState:
    """State with only the fields of its kind. Raises ValueError if no reader would have made it."""
    shapes = _SHAPES.get(state.provider)
    if shapes is None:  # a third party's dialect, whose request writer must check its own state
        return state
    if state.kind not in shapes:
        raise ValueError(f"{state.provider} has no state of the kind {state.kind!r}")
    return replace(state, data=msgspec.convert(state.data, shapes[state.kind]))
