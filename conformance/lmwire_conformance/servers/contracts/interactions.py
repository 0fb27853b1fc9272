"""Google's Interactions API. The fields that are needed are those that its SDK's types require."""

from lmwire_conformance.servers.contracts.base import (
    ByType,
    Contract,
    Expected,
    Json,
    Needed,
    Shape,
)
from lmwire_conformance.servers.findings import Findings, quoted

_UNFINISHED = ("in_progress", "queued")
_CUT_SHORT = ("incomplete", "budget_exceeded", "requires_continuation")
_STATUSES = {
    *_UNFINISHED,
    *_CUT_SHORT,
    "completed",
    "requires_action",
    "failed",
    "cancelled",
    "idle",
}
_COUNTS = ("input_", "output_", "thought_", "cached_", "tool_use_", "")
_TEXT = {"text": {"text": Needed(str), "annotations": [dict]}}
_CALL = {"id": Needed(str), "name": Needed(str)}
_OPENING_STEPS = {
    "model_output": {"content": [ByType(_TEXT)]},
    "thought": {"signature": str, "summary": [ByType(_TEXT)]},
    "function_call": {**_CALL, "arguments": Expected(dict)},
}
_WHOLE_STEPS = {**_OPENING_STEPS, "function_call": {**_CALL, "arguments": Needed(dict)}}
_DELTAS = {
    **_TEXT,
    "thought_summary": {"content": ByType(_TEXT)},
    "thought_signature": {"signature": str},
    "arguments_delta": {"arguments": str},
}
_STEP_OF = {"thought_summary": "thought", "arguments_delta": "_call"}  # how the step's type ends
_INTERACTION = {
    "id": Expected(str),
    "model": str,
    "status": Needed(_STATUSES),
    "steps": [ByType(_WHOLE_STEPS)],
    "usage": {f"total_{name}tokens": int for name in _COUNTS},
}
_EVENTS: dict[str, Json] = {
    "interaction.created": {"interaction": Needed(_INTERACTION)},
    "interaction.status_update": {"interaction_id": Expected(str), "status": Needed(_STATUSES)},
    "step.start": {"index": Needed(int), "step": Needed(ByType(_OPENING_STEPS))},
    "step.delta": {"index": Needed(int), "delta": Needed(ByType(_DELTAS))},
    "step.stop": {"index": Needed(int)},
    "interaction.completed": {"interaction": Needed(_INTERACTION)},
}
_ERROR = {"error": Needed({"message": Needed(str)})}


class InteractionsContract(Contract):
    body_shape = _INTERACTION
    error_shape = _ERROR

    def __init__(self, findings: Findings) -> None:
        super().__init__(findings)
        self._started = self._completed = False
        self._status: str | None = None
        self._steps: dict[int, Json] = {}  # as each began
        self._open: set[int] = set()
        self._arguments: dict[int, list[str]] = {}  # the fragments of each call

    def is_error(self, frame: Json) -> bool:
        return frame.get("event_type") == "error" or super().is_error(frame)

    def shape_of(self, frame: Json) -> Shape:
        return {"event_type": Needed(str), **_EVENTS.get(str(frame.get("event_type")), {})}

    def read_frame(self, event: Json) -> None:
        kind = event.get("event_type")
        if kind not in _EVENTS:
            if kind is not None:
                self.add("unknown-content", f"the event type {quoted(kind)} is not known")
            return
        if self._completed:
            self.add("order", f"{kind} follows the end")
        elif not self._started and kind != "interaction.created":
            self.add("odd-order", f"{kind} comes before interaction.created")
        self._started = True
        if kind == "interaction.completed":
            self._completed = True
            self._status = event.get("interaction", {}).get("status")
        elif kind.startswith("step.") and "index" in event:
            self._read_step_event(kind, event["index"], event)

    def read_body(self, body: Json) -> None:
        self._steps, self._status = dict(enumerate(body.get("steps", ()))), body.get("status")
        self._check_calls()

    def end(self) -> None:
        if not self._completed:
            self.add("cut", "the stream ends without interaction.completed")
        elif self._open:
            self.add("odd-order", f"step {min(self._open)} has no step.stop")
        if self._status not in (None, *_CUT_SHORT):
            for fragments in self._arguments.values():
                self.check_arguments("".join(fragments))
        self._check_calls()

    def _read_step_event(self, kind: str, index: int, event: Json) -> None:
        if kind == "step.start":
            if index in self._steps:
                self.add("index", f"step {index} begins twice")
            self._steps[index] = event.get("step", {})
            self._open.add(index)
        elif index not in self._open:
            self.add("order", f"{kind} comes for step {index}, which is not open")
        elif kind == "step.stop":
            self._open.remove(index)
        else:
            self._read_delta(index, event.get("delta", {}))

    def _read_delta(self, index: int, delta: Json) -> None:
        kind, step_type = delta.get("type", ""), self._steps[index].get("type")
        if step_type is not None and not step_type.endswith(_STEP_OF.get(kind, "")):
            self.add("order", f"a {kind} comes for a step of the type {quoted(step_type)}")
        elif kind == "arguments_delta" and delta.get("arguments"):
            self._arguments.setdefault(index, []).append(delta["arguments"])

    def _check_calls(self) -> None:
        calls = [step for step in self._steps.values() if step.get("type") == "function_call"]
        self.check_call_ids(call.get("id") for call in calls)
        self.check_finish(self._status, bool(calls), "completed")
