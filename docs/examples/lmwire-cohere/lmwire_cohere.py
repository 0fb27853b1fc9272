"""Cohere's v2 chat API as an lmwire dialect: text, thinking and function calls."""

from typing import Any

from msgspec import Struct

from lmwire import (
    FunctionTool,
    Limits,
    RefusalPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    Usage,
    kit,
)

Json = dict[str, Any]


class Event(Struct):
    """A streamed event. Its `delta` has the last four fields, and so has a whole body."""

    type: str | None = None
    id: str | None = None
    index: int | None = None
    delta: "Event | None" = None
    message: Json | None = None
    finish_reason: str | None = None
    error: str | None = None
    usage: Json | None = None


class CohereReader(kit.Reader[Event]):
    frame_type = Event
    label = "cohere"

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._began = False
        self._numbers: dict[tuple[str, int], int] = {}

    def read(self, event: Event) -> None:
        if event.type == "message-start":
            if self._began:
                raise self.spliced()
            self._began = True
            self.start(event.id)
        elif event.error:
            raise self.error({"message": event.error})
        elif event.delta:
            self._read_fields(event.delta, event.index or 0)

    def read_body(self, body: Event) -> None:
        if body.finish_reason:  # else it is not Cohere's, and the machine will say so
            self.start(body.id)
        self._read_fields(body, 0)

    def usage(self) -> Usage:
        tokens = self.counts.get("tokens") or {}  # `billed_units` leaves out the prompt's template
        counts = tokens.get("input_tokens"), tokens.get("output_tokens")
        return kit.checked_usage(*(None if n is None else int(n) for n in counts))

    def _read_fields(self, fields: Event, index: int) -> None:
        if fields.error:
            raise self.error({"message": fields.error, "code": fields.finish_reason})
        if fields.message:
            self._read_message(fields.message, index)
        if fields.usage:
            self.count(fields.usage)
        if fields.finish_reason:
            self.finish(fields.finish_reason)
            self.terminate()

    def _read_message(self, message: Json, index: int) -> None:
        if plan := message.get("tool_plan"):
            self.thinking(self._number("plan", 0), plan)
        for at, item in enumerate(_items(message.get("content")), index):
            if item.get("thinking"):
                self.thinking(self._number("content", at), item["thinking"])
            elif item.get("text"):
                self.text(self._number("content", at), item["text"])
            elif item.get("type") not in (None, "text", "thinking"):
                self.skip("message.content", item["type"])
        for at, call in enumerate(_items(message.get("tool_calls")), index):
            function = call.get("function") or {}
            arguments, name = function.get("arguments") or "", function.get("name")
            self.call(self._number("call", at), arguments, call.get("id"), name)
        if message.get("citations"):
            self.skip("message.citations", "citation")

    def _number(self, kind: str, index: int) -> int:
        """The slot. Cohere counts content and calls apart, and each from 0."""
        return self._numbers.setdefault((kind, index), len(self._numbers))


def _items(value: Any) -> list[Json]:
    """A body has a list where an event has one object."""
    return [value] if isinstance(value, dict) else value or []


def write_request(draft: kit.Draft) -> None:
    draft.path = "/v2/chat"
    draft.body.update(model=draft.request.model, stream=draft.stream)
    draft.copy({name: name for name in ("max_tokens", "temperature", "seed")})
    draft.copy({"top_p": "p", "top_k": "k", "stop": "stop_sequences"})
    offer = kit.offer_tools(draft, "mode")
    draft.put("tool_choice", {"required": "REQUIRED", "none": "NONE"}.get(offer.mode or ""))
    for tool in offer.tools:
        if not isinstance(tool, FunctionTool):
            draft.refuse(f"tools[{tool.name}]", "it runs no tools itself")
        declared = {"type": "function", "function": kit.declare(tool, "parameters")}
        draft.body.setdefault("tools", []).append(declared)
    system = kit.system_text(draft)
    messages = draft.body["messages"] = [{"role": "system", "content": system}] if system else []
    for turn in kit.read_turns(draft, kit.Accepts("cohere", media={})):
        messages += map(_result, turn.results) if turn.role == "tool" else [_message(turn)]


def _result(result: kit.Result) -> Json:
    return {"role": "tool", "tool_call_id": result.id, "content": result.marked_text()}


def _message(turn: kit.Turn) -> Json:
    message: Json = {"role": "system" if turn.role == "developer" else turn.role}
    for part in turn.parts:
        if isinstance(part, ToolCallPart):
            function = {"name": part.name, "arguments": kit.json_text(part.input)}
            call = {"id": part.id, "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
        elif isinstance(part, TextPart | RefusalPart | ThinkingPart):
            kind = "thinking" if isinstance(part, ThinkingPart) else "text"
            message.setdefault("content", []).append({"type": kind, kind: part.text})
    return message


DIALECT = kit.Dialect("cohere", CohereReader, write_request=write_request)
