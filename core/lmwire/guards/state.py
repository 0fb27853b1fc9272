"""What guards need to know of continuation state: what is opaque, and what vouches for text."""

import re
from collections.abc import Container
from typing import Any

from msgspec.structs import replace

from lmwire.vocabulary.events import ContinuationDelta, Delta
from lmwire.vocabulary.parts import ContinuationState

_BASE64 = re.compile(r"[A-Za-z0-9+/=_-]*")
# Where readers keep a signature or encrypted reasoning, by the kind of state.
_OPAQUE_KEY_OF = {
    "thinking_signature": "signature",
    "thought_signature": "value",
    "redacted_thinking": "data",
    "reasoning_item": "encrypted_content",
}
# Where providers' own objects have those, or media bytes: by the key, or by the type and the key.
_OPAQUE_KEY = re.compile(r"thought_?[sS]ignature|encrypted_(?:content|index|stdout)")
_OPAQUE_FIELDS = (
    ("reasoning.text", "signature"),
    ("reasoning.encrypted", "data"),
    ("thinking", "signature"),
    ("signature_delta", "signature"),
    ("redacted_thinking", "data"),
    ("base64", "data"),
    ("response.image_generation_call.partial_image", "partial_image_b64"),
    ("image_generation_call", "result"),
)
_MEDIA_TYPE = re.compile(r"(?:image|audio|video)/.*|application/pdf")
# OpenAI looks its items up by these, and a run of their digits can look like a phone number.
_ITEM_ID = re.compile(r"(?:rs|msg|ws|fs|ci|ig|mcp[lr]?|cntr)_[0-9a-f]{32,}")
_DATA_URL = re.compile(r"data:(?:image|audio|video|application)/[\w.+-]{1,20};base64,[\w+/=]*")
_SHORTEST_BLOB = 200
# The state with which Anthropic, Gemini and OpenAI's Responses close a part of thinking.
_SIGNATURES = ("thinking_signature", "thought_signature", "reasoning_item")


def is_base64(text: str) -> bool:
    return _BASE64.fullmatch(text) is not None


def is_opaque(kind: str, holder: dict[str, Any], key: str, value: str) -> bool:
    """Whether a string means nothing to a reader, so that there is no point in searching it.

    `holder` is the object that has it, in state of that kind. Only known places count, since many
    secrets look like base64. A tool can imitate those, so in its activity it must also be long.
    """
    if key.endswith("id"):
        return _ITEM_ID.fullmatch(value) is not None
    if kind == "server_block" and len(value) < _SHORTEST_BLOB:
        return False
    if _DATA_URL.fullmatch(value):
        return True
    return _is_opaque_place(kind, holder, key) and is_base64(value)


def _is_opaque_place(kind: str, holder: dict[str, Any], key: str) -> bool:
    if _OPAQUE_KEY_OF.get(kind) == key or _OPAQUE_KEY.fullmatch(key):
        return True
    if key == "data" and _MEDIA_TYPE.fullmatch(str(holder.get("mimeType"))):
        return True
    return (holder.get("type"), key) in _OPAQUE_FIELDS


def repeats_thinking(state: ContinuationDelta) -> bool:
    """Whether the state holds a copy of the answer's thinking."""
    return state.kind == "reasoning_details"


def is_signature(state: ContinuationState) -> bool:
    """Whether the state vouches for the text of the thinking that has it."""
    if state.kind == "reasoning_item":
        return bool(state.data.get("encrypted_content"))
    return state.kind in _SIGNATURES


def signs(delta: Delta, slot: int | None) -> bool:
    """Whether the delta is the signature of the thinking in that slot."""
    return delta.type == "continuation" and delta.kind in _SIGNATURES and delta.part_index == slot


def without_thinking(state: ContinuationDelta) -> ContinuationDelta | None:
    """What is left of a state that `repeats_thinking` without that copy and its signatures."""
    entries = state.data.get("details", ())
    kept = [entry for entry in entries if not (entry.get("text") or entry.get("summary"))]
    return replace(state, data={"details": kept}) if kept else None


def without_signatures(
    state: ContinuationDelta, rewritten_slots: Container[int], thinking_rewritten: bool
) -> ContinuationDelta | None:
    """Drops what vouches for text that has changed. A provider would refuse the two together."""
    if repeats_thinking(state):
        return without_thinking(state) if thinking_rewritten else state
    if state.kind == "citations":  # they may quote the text as it was
        return None
    if state.kind.endswith("signature") and state.part_index in rewritten_slots:
        return None
    return state
