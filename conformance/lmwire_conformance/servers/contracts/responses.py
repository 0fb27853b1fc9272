"""OpenAI's Responses API."""

from msgspec import Struct

from lmwire.vocabulary.jsontext.text import same_json
from lmwire_conformance.servers.contracts.base import ByType, Contract, Expected, Json, Needed
from lmwire_conformance.servers.contracts.chat import OPENAI_ERROR
from lmwire_conformance.servers.findings import Findings, quoted

# The fields of OpenAI's Responses API.

OPENING = ("response.created", "response.queued", "response.in_progress")
CLOSING = {"response.completed": "completed", "response.incomplete": "incomplete"}  # the status

_USAGE = {
    "input_tokens": Needed(int),
    "output_tokens": Needed(int),
    "total_tokens": Needed(int),
    "input_tokens_details": Expected({"cached_tokens": Needed(int)}),
    "output_tokens_details": Expected({"reasoning_tokens": Needed(int)}),
}


def _part(annotations: Needed | Expected) -> ByType:
    text = {"text": Needed(str), "annotations": annotations}
    return ByType({"output_text": text, "refusal": {"refusal": Needed(str)}})


def _item(part: ByType) -> ByType:
    message = {"id": Needed(str), "role": Needed({"assistant"}), "content": Needed([part])}
    call = dict.fromkeys(("id", "call_id", "name", "arguments"), Needed(str))
    reasoning = {"id": Needed(str), "summary": Needed(list)}
    return ByType({"message": message, "function_call": call, "reasoning": reasoning})


_PART = _part(Expected(list))
_ITEM = _item(_PART)
_RESPONSE: Json = {
    "id": Needed(str),
    "object": Expected({"response"}),
    "created_at": Expected(float),
    "model": Expected(str),
    "status": Expected(str),
    "output": Expected([_ITEM]),
    "incomplete_details": {"reason": Needed(str)},
    "usage": _USAGE,
}
# The Vercel AI SDK insists on annotations only where it reads them, in a whole body.
BODY = {**_RESPONSE, "status": Needed(str), "output": Needed([_item(_part(Needed(list)))])}

_OF_ITEM = {"output_index": Needed(int), "item_id": Needed(str)}
_OF_PART = {**_OF_ITEM, "content_index": Needed(int)}
_AT_INDEX = {"output_index": Needed(int), "item": Needed(_ITEM)}
EVENT = ByType(
    {
        **{kind: {"response": Needed(_RESPONSE)} for kind in (*OPENING, *CLOSING)},
        "response.output_item.added": _AT_INDEX,
        "response.output_item.done": _AT_INDEX,
        "response.content_part.added": {**_OF_PART, "part": Needed(_PART)},
        "response.output_text.delta": {**_OF_PART, "delta": Needed(str)},
        "response.output_text.done": {**_OF_PART, "text": Needed(str)},
        "response.refusal.delta": {**_OF_PART, "delta": Needed(str)},
        "response.function_call_arguments.delta": {**_OF_ITEM, "delta": Needed(str)},
        "response.function_call_arguments.done": {**_OF_ITEM, "arguments": Needed(str)},
        "response.reasoning_summary_text.delta": {
            **_OF_ITEM,
            "summary_index": Needed(int),
            "delta": Needed(str),
        },
    }
)


# The order of its events.

# The type of the item that each kind of delta belongs in.
_ITEM_OF = {
    "response.output_text.delta": "message",
    "response.output_text.done": "message",
    "response.refusal.delta": "message",
    "response.function_call_arguments.delta": "function_call",
    "response.reasoning_summary_text.delta": "reasoning",
}
_STATUSES = ("queued", "in_progress", "completed", "incomplete", "failed", "cancelled")
_ANSWERS = ("message", "function_call")


class _Item(Struct):
    added: Json
    done: Json | None = None
    parts: list[str | None] = []  # the types of a message's content
    deltas: list[str] = []


class ResponsesContract(Contract):
    frame_shape = EVENT
    body_shape = BODY
    error_shape = OPENAI_ERROR
    event_name_rule = "odd-framing"
    no_data_rule = "framing"

    def __init__(self, findings: Findings) -> None:
        super().__init__(findings)
        self._started = self._closed = False
        self._id: str | None = None
        self._sequence_number = -1
        self._items: dict[int, _Item] = {}
        self._follows_items = True  # until a fault, reported once, makes that impossible
        # A background response can be resumed at any event, and only its copies say that it is one.
        self._in_background = False
        self._resumed_at: int | None = None  # the frame

    def is_error(self, frame: Json) -> bool:
        return frame.get("type") in ("error", "response.failed") or super().is_error(frame)

    def read_frame(self, event: Json) -> None:
        if (kind := event.get("type")) is None:
            return
        self._check_sequence(event.get("sequence_number"))
        if not self._started and kind != "response.created":
            if self._sequence_number > 0:
                self._resumed_at, self._follows_items = self.findings.frame, False
            else:
                self.add("order", f"{quoted(kind)} comes before response.created")
        elif self._closed:
            self.add("odd-order", f"{quoted(kind)} follows the closing event")
        self._started = True
        if kind in OPENING or kind in CLOSING:
            self._read_response(kind, event.get("response", {}))
        elif kind in EVENT.shapes and self._follows_items:
            self._read_item_event(kind, event)

    def read_body(self, body: Json) -> None:
        calls = [item for item in body.get("output", ()) if item.get("type") == "function_call"]
        self.check_call_ids(call.get("call_id") for call in calls)
        if body.get("status") == "completed":
            if "usage" not in body:
                self.add("usage", "the response has no usage")
            for call in calls:
                self.check_arguments(call.get("arguments", "{}"))
        elif body.get("status") == "incomplete" and "incomplete_details" not in body:
            self.add("optional-field", "an incomplete response has no incomplete_details")
        elif body.get("status", "completed") not in _STATUSES:
            self.add("odd-value", f"the status {quoted(body['status'])} is not known")

    def end(self) -> None:
        if not self._closed:
            self.add("cut", "the stream ends without response.completed, .incomplete or .failed")
        if self._resumed_at is not None and not self._in_background:
            self.findings.frame = self._resumed_at
            self.add("order", "the stream does not begin with response.created")

    def _check_sequence(self, number: object) -> None:
        if type(number) is not int:
            self.add("optional-field", "sequence_number is missing")
            return
        if number <= self._sequence_number:
            self.add("odd-order", "sequence_number does not rise")
        self._sequence_number = number

    def _read_response(self, kind: str, response: Json) -> None:
        self._in_background |= response.get("background") is True
        self._id = self._id or response.get("id")
        if response.get("id", self._id) != self._id:
            self.add("second-response", f"{kind} has another id than the response began with")
        if kind not in CLOSING:
            return
        self._closed = True
        self.read_body(response)
        if (status := response.get("status", CLOSING[kind])) != CLOSING[kind]:
            # The Vercel AI SDK goes by the event's type and by the details, never by the status.
            is_hidden = status in _STATUSES and "incomplete_details" not in response
            what = f"{kind} has the status {quoted(status)}"
            self.add("hidden-cut" if is_hidden else "odd-value", what)
        if kind == "response.completed" and self._follows_items:
            self._check_all_done(response.get("output", []))
            if "output" in response and not self.findings.has(["order"]):
                self._compare_output(response["output"])

    def _check_all_done(self, output: list[Json]) -> None:
        """OpenAI leaves the items of its own tools open at times, but has them in the output."""
        copied = {str(item.get("id")) for item in output if item.get("type") not in _ANSWERS}
        for index, item in self._items.items():
            if item.done is None:
                rule = "odd-order" if str(item.added.get("id")) in copied else "order"
                self.add(rule, f"item {index} has no response.output_item.done")

    def _compare_output(self, output: list[Json]) -> None:
        """The openai SDK's final answer is this copy alone, and Codex's is the items alone."""
        items = [item.done or item.added for item in self._items.values()]
        streamed = [item for item in items if item.get("type") in _ANSWERS]
        copies = [item for item in output if item.get("type") in _ANSWERS]
        if len(copies) != len(streamed):
            counts = f"{len(copies)} messages and calls, but {len(streamed)} were streamed"
            self.add("contradiction", f"the final output has {counts}")
            return
        for item, copy in zip(streamed, copies, strict=True):
            if not _same_content(item, copy):
                self.add("contradiction", "an item of the final output is not what was streamed")
            elif item["type"] == "function_call" and _identity(item) != _identity(copy):
                self.add("call-identity", "a call has another id or name in the final output")

    def _read_item_event(self, kind: str, event: Json) -> None:
        if (index := event.get("output_index")) is None:
            self._follows_items = False
        elif kind == "response.output_item.added":
            if index in self._items:
                self.add("index", "an item takes the output_index of an earlier one")
            elif index != len(self._items):
                self.add("odd-order", f"item {index} begins where {len(self._items)} is next")
            self._items[index] = _Item(event.get("item", {}))
        elif (item := self._items.get(index)) is None:
            self.add("order", f"{kind} comes for item {index}, which was not added")
            self._follows_items = False
        elif kind == "response.output_item.done":
            self._finish_item(item, event.get("item", {}))
        else:
            self._read_content(kind, item, event)

    def _read_content(self, kind: str, item: _Item, event: Json) -> None:
        item_type = item.added.get("type")
        if item_type is None:
            return
        if _ITEM_OF.get(kind, item_type) != item_type:
            self.add("index", f"{kind} comes for an item of the type {quoted(item_type)}")
            return
        if kind.endswith(".delta") and item.done is not None:
            self.add("order", f"{kind} comes for an item that is done")
        if kind.endswith(".delta") and item_type in _ANSWERS:
            item.deltas.append(event.get("delta", ""))
        if event.get("item_id", item.added.get("id")) != item.added.get("id"):
            rule = "odd-value" if item_type == "function_call" else "index"
            self.add(rule, "item_id is not the id of the item at that output_index")
        if kind == "response.content_part.added":
            item.parts.append(event.get("part", {}).get("type"))
        elif kind.startswith("response.output_text.") and "content_index" in event:
            self._check_part(kind, item, event["content_index"])

    def _check_part(self, kind: str, item: _Item, index: int) -> None:
        opening = [part.get("type") for part in item.added.get("content", ())]
        if index < 0 or (opening + item.parts)[index : index + 1] != ["output_text"]:
            self.add("order", f"{kind} comes before a response.content_part.added for its text")

    def _finish_item(self, item: _Item, done: Json) -> None:
        if item.done is not None:
            self.add("repeated-content", "response.output_item.done is sent again")
        item.done = done
        if _identity(done) != _identity(item.added):
            rule = "call-identity" if done.get("type") == "function_call" else "index"
            self.add(rule, "an item is done with another type, id or name than it was added with")
        elif done.get("type") in _ANSWERS:
            self._compare_deltas("".join(item.deltas), done)

    def _compare_deltas(self, streamed: str, done: Json) -> None:
        if done["type"] == "message":
            if streamed != _content(done):
                self.add("contradiction", "a message's final text is not the sum of its deltas")
        elif not streamed:
            self.add("odd-order", "a call's arguments come in no delta")
        elif not _same_content({**done, "arguments": streamed}, done):
            self.add("contradiction", "a call's final arguments are not the sum of its deltas")


def _identity(item: Json) -> list[object]:
    keys = ("type", "id", "call_id", "name") if item.get("type") in _ANSWERS else ("type", "id")
    return [item.get(key) for key in keys]


def _content(item: Json) -> str:
    """A call's arguments, or a message's text."""
    if item["type"] == "function_call":
        return str(item.get("arguments", ""))
    parts = item.get("content", ())
    return "".join(str(part.get("text") or part.get("refusal") or "") for part in parts)


def _same_content(item: Json, copy: Json) -> bool:
    if item["type"] != copy["type"]:
        return False
    one, other = _content(item), _content(copy)
    return one == other or (item["type"] == "function_call" and same_json(one, other))
