"""Finds an answer's content inside a frame, and puts what was released in its place.

No wire is described here. A value is content if its key is one that wires use for content, and the
reader did read that value: as this frame's own fragment, or earlier, which makes it a copy.
"""

import re
from bisect import bisect_left
from collections.abc import Callable
from typing import Any, Literal

import msgspec

from lmwire.vocabulary.jsontext.text import Json, joined, json_text

Kind = Literal["text", "thinking", "tool_call"]
Holder = tuple[Any, Any]  # an object and a key, or a list and an index

_WORD_KEYS = frozenset(
    {"content", "text", "delta", "refusal", "transcript", "summary", "thinking"}
    | {"reasoning", "reasoning_content", "reasoning_text"}
)
_CALL_KEYS = frozenset({"arguments", "partial_json", "delta", "args", "input"})
PLACES = _WORD_KEYS | _CALL_KEYS  # the keys under which a wire could have any content
_ABOUT_THINKING = re.compile("reasoning|thinking")
_SCORES = frozenset({"logprobs", "logprobsResult", "token_id", "token_ids", "tokens"})
# What a frame needs besides a fragment, to say where that belongs.
_ADDRESS = frozenset(
    {"type", "index", "format", "thought", "object", "created", "model", "sequence_number"}
    | {"item_id", "output_index", "content_index", "summary_index", "responseId", "modelVersion"}
    | {"system_fingerprint", "service_tier"}
)
# What changes from frame to frame and says nothing, or is said again by the last frame.
# It begins with a literal, which makes the search several times faster.
_PADDING = re.compile(
    rb'":(?:(?:(?<=_number":)|(?<=okenCount":)|(?<="created":)) ?\d+'
    rb'|(?:(?<="obfuscation":)|(?<="p":)) ?"\w*")'
)
_ANCHOR = 12  # characters, which are taken to be the same text if each side has them once
_FURTHEST_ANCHOR = 64
HOLE = msgspec.Raw(b"\0")  # encoded JSON never holds a NUL


class Content:
    """One slot's text, thinking or arguments: as it was read, and as it was released."""

    def __init__(self, kind: Kind, slot: int) -> None:
        self.kind, self.slot = kind, slot
        self.read: list[str] = []
        self.read_length = 0
        self.released: list[str] = []
        self.released_length = 0
        self.sent = 0  # how much of what was released has left in a frame
        self.compared = (0, 0)  # how far the two have been set side by side
        self.has_diverged = False
        self.is_restated = False  # a frame has had all of it, as a final copy does
        self.id: str | None = None  # of a call
        self.name: str | None = None
        self.model: tuple[str, Json, list[Holder]] | None = None  # the latest frame to stream it
        self.template: list[str] = []  # made from that frame when it is first needed

    @property
    def original(self) -> str:
        return joined(self.read)

    @property
    def result(self) -> str:
        return joined(self.released)

    def is_changed(self) -> bool:
        """Thinking that was only overtaken is unchanged again once all of it has left."""
        return self.has_diverged and self.original != self.result


class Leaf(msgspec.Struct):
    """A value inside a frame."""

    holder: Any
    key: Any
    value: Any  # change it with `put`
    path: tuple[str, ...]  # of keys, without the indices of lists
    in_thinking: bool
    scores: Holder | None  # the log probabilities or token ids that it is part of
    parent: "Leaf | None"
    is_content: bool = False
    holds: Content | None = None  # the last content inside it

    def put(self, value: Any) -> None:
        self.holder[self.key] = self.value = value

    def mark_content(self, content: Content) -> None:
        self.is_content = True
        outer = self.parent
        while outer is not None:
            outer.holds, outer = content, outer.parent


def leaves_of(frame: Json) -> list[Leaf]:
    """Every value, in order. An object or a list comes before its members."""
    found: list[Leaf] = []
    _visit_object(Leaf(None, None, frame, (), False, None, None), found)
    return found


def _visit_object(outer: Leaf, found: list[Leaf]) -> None:
    holder = outer.value
    is_thinking = outer.in_thinking or _is_thinking(holder)
    for key, value in holder.items():
        scores = outer.scores or ((holder, key) if key in _SCORES else None)
        in_thinking = is_thinking or key.startswith(("reasoning", "thinking"))
        leaf = Leaf(holder, key, value, (*outer.path, key), in_thinking, scores, outer)
        found.append(leaf)
        if visit := _VISITS.get(type(value)):
            visit(leaf, found)


def _visit_list(outer: Leaf, found: list[Leaf]) -> None:
    for index, value in enumerate(outer.value):
        leaf = Leaf(outer.value, index, value, outer.path, outer.in_thinking, outer.scores, outer)
        found.append(leaf)
        if visit := _VISITS.get(type(value)):
            visit(leaf, found)


_VISITS: dict[type, Callable[[Leaf, list[Leaf]], None]] = {dict: _visit_object, list: _visit_list}


def _is_thinking(holder: Json) -> bool:
    kind = holder.get("type")
    return bool(holder.get("thought") or (type(kind) is str and _ABOUT_THINKING.search(kind)))


def may_hold(leaf: Leaf, kind: Kind) -> bool:
    """Whether a wire could have that kind of content there."""
    if kind == "tool_call":
        return leaf.path[-1] in _CALL_KEYS
    return leaf.path[-1] in _WORD_KEYS and leaf.in_thinking == (kind == "thinking")


def as_text(leaf: Leaf) -> str | None:
    """A value as a reader would pass it on. Arguments may be an object, and Workers AI's text."""
    value, key = leaf.value, leaf.path[-1]
    if type(value) is str:
        return value
    if value is None or key not in ("arguments", "args", "input", "content"):
        return None
    if key == "content" and leaf.path[0] != "choices":
        return None
    return json_text(value)


def streams(leaf: Leaf) -> bool:
    """Whether a frame like this one can be sent again with the next fragment."""
    if type(leaf.value) is not str:
        return False
    return "delta" in leaf.path or leaf.path == ("candidates", "content", "parts", "text")


def counterpart(piece: str, original: str, result: str) -> str:
    """What became of a piece of `original`. Pieces that made up the one make up the other."""
    if piece == original:
        return result
    start = original.find(piece)
    return result[moved(start, original, result) : moved(start + len(piece), original, result)]


def moved(offset: int, original: str, result: str) -> int:
    """Where a place in `original` is in `result`. One inside an edit goes to the end of that."""
    same_start = _common_start(original, result)
    if offset <= same_start and offset < len(original):
        return offset
    same_end = _common_start(original[same_start:][::-1], result[same_start:][::-1])
    rest = max(len(original) - offset, 0)
    if rest <= same_end:
        return len(result) - rest
    # It lies between two edits, or in one. The nearest text that is left as it was says where.
    before = original[max(offset - _ANCHOR, 0) : offset]
    if original.count(before) == result.count(before) == 1:
        return result.find(before) + len(before)
    for start in range(offset, min(offset + _FURTHEST_ANCHOR, len(original) - same_end)):
        after = original[start : start + _ANCHOR]
        if original.count(after) == result.count(after) == 1:
            return result.find(after)
    return len(result) - same_end


def _common_start(one: str, other: str) -> int:
    """How many characters the two begin with alike. Halving leaves the comparing to C."""
    lengths = range(1, min(len(one), len(other)) + 1)
    return bisect_left(lengths, True, key=lambda length: one[:length] != other[:length])


def arguments_of(text: str) -> Json:
    """A call's arguments as an object, which is empty if they are not whole."""
    try:
        return msgspec.json.decode(text, type=Json)
    except msgspec.DecodeError:
        return {}


def unpadded(shape: bytes) -> bytes:
    """A frame without what may differ between two that are alike."""
    return _PADDING.sub(b"", shape.rstrip(b" }"))  # Anthropic pads before the last brace


def bare_frame(frame: Json, places: list[Holder]) -> Json:
    """A frame with a `HOLE` at each of these places, and nothing else but its address."""
    holes = {(id(holder), key) for holder, key in places}

    def pruned(value: Any) -> Any:
        if type(value) is list:
            return [kept for kept in map(pruned, value) if kept] or None
        if type(value) is not dict:
            return None
        kept, has_hole = {}, False
        for key, member in value.items():
            if (id(value), key) in holes:
                kept[key], has_hole = HOLE, True
            elif type(member) in (dict, list):
                if inner := pruned(member):
                    kept[key], has_hole = inner, True
            elif member is not None and _is_address(value, key, is_top=value is frame):
                kept[key] = member
        return kept if has_hole else None

    bare: Json = pruned(frame)
    if type(frame.get("logprobs")) is list:  # Responses requires it of each delta
        bare["logprobs"] = []
    return bare


def _is_address(holder: Json, key: str, is_top: bool) -> bool:
    # OpenAI's SDK joins a call's id or a role that comes twice. Gemini has its role every time.
    return key in _ADDRESS or (key == "id" and is_top) or (key == "role" and "parts" in holder)
