"""One frame on its way out: where its content lies, and what goes there in its place."""

from collections import deque
from collections.abc import Mapping

from msgspec import Raw

from lmwire.pipeline.carry.content import (
    PLACES,
    Content,
    Holder,
    Kind,
    Leaf,
    arguments_of,
    as_text,
    counterpart,
    leaves_of,
    may_hold,
    moved,
    streams,
)
from lmwire.pipeline.carry.waiting import WaitingFrame
from lmwire.vocabulary.jsontext.text import Json, same_json

_SIGNATURES = ("signature", "thoughtSignature", "thought_signature")
_OFFSETS = ("start_index", "end_index", "startIndex", "endIndex")


class Answer:
    """What is known of the answer so far."""

    def __init__(self) -> None:
        self.contents: dict[tuple[Kind, int], Content] = {}
        self.diverged: list[Content] = []
        self.names: dict[str, str] = {}  # of calls: the released one, by the one that was read
        self.signatures: set[str] = set()  # that the guards have released
        # The contents that came last, which a frame may be about without saying so.
        self.last: Content | None = None
        self.last_text: Content | None = None
        self.last_call: Content | None = None


class Placing:
    """The filling of one frame. `fresh` is what was released in place of what the frame said."""

    def __init__(
        self,
        frame: WaitingFrame,
        fresh: Mapping[Content, str],
        answer: Answer,
    ) -> None:
        self.placed: set[Content] = set()  # those for which the frame had a place
        self._answer = answer
        self._frame = frame
        self._fresh = fresh
        self._unclaimed = dict(frame.said)
        self._by_text: dict[tuple[Kind, str], deque[Content]] | None = None
        self._filled: set[tuple[int, object]] = set()  # by the id of an object, and a key
        self._streamed: dict[Content, list[Holder]] = {}

    def fill(self) -> list[Leaf]:
        """Put in what was released, and return the frame's values."""
        frame, call = self._frame, self._answer.last_call
        changed_calls = self._changed_calls()
        if changed_calls:
            if call is not None and call in changed_calls:
                self._fill_unstreamed_call(call)
            self._fill_items(changed_calls)
            frame.changed()
        leaves = frame.leaves
        signatures, offsets = [], []
        for leaf in leaves:
            is_filled = self._filled and (id(leaf.holder), leaf.key) in self._filled
            if is_filled or (leaf.parent is not None and leaf.parent.is_content):
                leaf.is_content = True
            elif leaf.path[-1] in PLACES:
                self._fill_leaf(leaf)
            elif leaf.key in _SIGNATURES:
                signatures.append((leaf, self._answer.last))
            elif leaf.key in _OFFSETS and type(leaf.value) is int:
                offsets.append(leaf)
            elif leaf.key == "name":
                self._rename(leaf)
        for leaf, before in signatures:
            self._check_signature(leaf, (leaf.parent and leaf.parent.holds) or before)
        for leaf in offsets:
            self._move_offset(leaf)
        for content, places in self._streamed.items():
            content.model, content.template = (frame.name, frame.fields, places), []
        return leaves

    def _fill_leaf(self, leaf: Leaf) -> None:
        text = as_text(leaf)
        if text is None:
            return
        if (fragment := self._new_end_of(leaf, text)) is not None:
            text = fragment
            self._put(leaf, text)
        if content := self._fragment_of(leaf, text):
            said = self._frame.said[content]
            if text == said and streams(leaf):
                self._streamed.setdefault(content, []).append((leaf.holder, leaf.key))
            new = text
            if self._fresh[content] != said:
                new = counterpart(text, said, self._fresh[content])
        elif text and (content := self._copy_of(leaf, text)):
            content.is_restated = True
            new = _copy(text, content)
        else:
            return
        self.placed.add(content)
        self._answer.last = content
        if content.kind == "text":
            self._answer.last_text = content
        leaf.mark_content(content)
        if new != text:
            if content.kind == "tool_call" and not content.original.lstrip().startswith("{"):
                self._frame.withheld.append(leaf.path[-1])  # guards make an object of "null"
            is_object = content.kind == "tool_call" and type(leaf.value) is not str
            self._put(leaf, _one_line(new) if is_object else new)

    def _new_end_of(self, leaf: Leaf, text: str) -> str | None:
        """Some servers send all the arguments so far, which would undo a rewrite of them."""
        for call, said in self._frame.said.items():
            is_rewritten = call.kind == "tool_call" and call.has_diverged
            if not (is_rewritten and said and text != said and may_hold(leaf, call.kind)):
                continue
            if streams(leaf) and text == call.original[: self._frame.read_to[call]]:
                return said
        return None

    def _fragment_of(self, leaf: Leaf, text: str) -> Content | None:
        """Equal values go to the contents in their order. Some servers give one value twice."""
        for content, said in self._unclaimed.items():
            if text == said and (text or not content.read_length) and may_hold(leaf, content.kind):
                del self._unclaimed[content]
                return content
        for content, said in self._frame.said.items():
            is_piece = content.kind != "tool_call" and type(leaf.value) is str and text in said
            if text and (text == said or is_piece) and may_hold(leaf, content.kind):
                return content
        return None

    def _copy_of(self, leaf: Leaf, text: str) -> Content | None:
        kinds: list[Kind] = ["tool_call"]
        if "delta" not in leaf.path and type(leaf.value) is str:
            kinds.append("thinking" if leaf.in_thinking else "text")
        for kind in kinds:
            if may_hold(leaf, kind) and (content := self._find_copied(kind, text)):
                return content
        return None

    def _find_copied(self, kind: Kind, text: str) -> Content | None:
        index = self._frame.fields.get("output_index")  # on Responses, that is the slot
        named = self._answer.contents.get((kind, index)) if type(index) is int else None
        if named is not None and _is_copy(text, named):
            return named
        if self._by_text is None:
            self._by_text = {}
            for content in self._answer.contents.values():
                self._by_text.setdefault((content.kind, content.original), deque()).append(content)
        if equals := self._by_text.get((kind, text)):
            equals.rotate(-1)  # two calls may have the same arguments, and only one be rewritten
            return equals[-1]
        diverged = self._answer.diverged
        return next((each for each in diverged if each.kind == kind and _is_copy(text, each)), None)

    def _changed_calls(self) -> list[Content]:
        calls = self._answer.diverged
        return [call for call in calls if call.kind == "tool_call" and call.is_changed()]

    def _fill_unstreamed_call(self, call: Content) -> None:
        """Some calls come in pieces that are not JSON text. The first piece gets all of it."""
        fields = self._frame.fields
        free_text = arguments_of(call.result).get("input", "")
        is_of_call = fields.get("output_index") == call.slot
        if is_of_call and "function_call" not in str(fields.get("type")):  # on Responses
            if "delta" in fields:
                self._set(fields, "delta", "" if call.is_restated else free_text)
                call.is_restated = True
            if "input" in fields:
                self._set(fields, "input", free_text)
        for leaf, piece in _objects(fields):
            if leaf.key == "custom" and piece.get("input") and "delta" in leaf.path:  # on Chat
                self._set(piece, "input", "" if call.is_restated else free_text)
                call.is_restated = True
            elif leaf.key == "functionCall" and piece.keys() & {"partialArgs", "willContinue"}:
                piece.pop("partialArgs", None)  # on Vertex
                self._set(piece, "args", None if call.is_restated else arguments_of(call.result))
                call.is_restated = True

    def _fill_items(self, calls: list[Content]) -> None:
        """A call that is not to a function has its input as fields of its own object."""
        by_id = {call.id: call for call in calls}
        for _, item in _objects(self._frame.fields):
            if item.get("type") in (None, "function_call", "tool_use"):
                continue
            call = by_id.get(str(item.get("call_id") or item.get("id")))
            fields = item.get("custom", item)
            if call is None or type(fields) is not dict:
                continue
            original = arguments_of(call.original)
            if original and all(fields.get(key) == value for key, value in original.items()):
                for key in original:
                    del fields[key]
                for key, value in arguments_of(call.result).items():
                    self._set(fields, key, value)
                call.is_restated = self._frame.is_edited = True

    def _rename(self, leaf: Leaf) -> None:
        name = self._answer.names.get(leaf.value) if type(leaf.value) is str else None
        leaf.is_content = name is not None
        if name not in (None, leaf.value):
            self._put(leaf, name)

    def _check_signature(self, leaf: Leaf, signed: Content | None) -> None:
        """A provider would refuse a signature beside content that it was not made for."""
        if signed is None or type(leaf.value) is not str or leaf.value in self._answer.signatures:
            return
        if leaf.value and signed.is_changed():
            self._put(leaf, "")
            self._frame.withheld.append(str(leaf.key))

    def _move_offset(self, leaf: Leaf) -> None:
        """A citation points into the text beside it, or else into the latest."""
        outer = leaf.parent
        while outer is not None and (outer.holds is None or outer.holds.kind != "text"):
            outer = outer.parent
        text = outer.holds if outer else self._answer.last_text
        if text is None or leaf.value < 0 or not text.is_changed():
            return
        original, result = text.original, text.result
        if leaf.key.endswith("_index"):
            self._put(leaf, moved(leaf.value, original, result))
            return
        characters = len(original.encode()[: leaf.value].decode(errors="ignore"))  # Gemini's bytes
        self._put(leaf, len(result[: moved(characters, original, result)].encode()))

    def _put(self, leaf: Leaf, value: object) -> None:
        leaf.put(value)
        self._frame.is_edited = True

    def _set(self, holder: Json, key: str, value: object) -> None:
        """Fill a place before the frame's values are gone through."""
        holder[key] = value
        self._filled.add((id(holder), key))
        self._frame.is_edited = True


def _objects(frame: Json) -> list[tuple[Leaf, Json]]:
    return [(leaf, leaf.value) for leaf in leaves_of(frame) if type(leaf.value) is dict]


def _is_copy(text: str, content: Content) -> bool:
    if content.kind != "tool_call":
        return text in content.original
    # A final copy may space the arguments otherwise.
    return text == content.original or (content.has_diverged and same_json(text, content.original))


def _copy(text: str, content: Content) -> str:
    if not content.is_changed():
        return text
    if content.kind == "tool_call":
        return content.result
    return counterpart(text, content.original, content.result)


def _one_line(arguments: str) -> Raw:
    """Parsing and encoding them could round a number."""
    return Raw(arguments.replace("\n", " ").replace("\r", " ").encode(errors="backslashreplace"))
