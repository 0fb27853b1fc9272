"""OpenAI's Chat Completions."""

from msgspec import Struct

from lmwire_conformance.servers.contracts.base import (
    ByType,
    Contract,
    Expected,
    Json,
    Needed,
    Shape,
)
from lmwire_conformance.servers.findings import Findings, quoted

OPENAI_ERROR = {"error": Needed({"message": Needed(str), "type": Expected(str)})}

_FINISH_REASONS = ("stop", "length", "tool_calls", "content_filter", "function_call")
_ENVELOPE = {
    "id": Expected(str),
    "created": Expected(int),
    "model": Expected(str),
    "usage": {
        "prompt_tokens": Needed(int),
        "completion_tokens": Needed(int),
        "total_tokens": Expected(int),
        "prompt_tokens_details": {"cached_tokens": int},
        "completion_tokens_details": {"reasoning_tokens": int},
    },
}
_FRAGMENT = {
    "index": Needed(int),
    "id": str,
    "type": {"function", "custom"},
    "function": {"name": str, "arguments": str},
    "custom": {"name": str, "input": str},
}
_DELTA = {"role": {"assistant"}, "content": str, "refusal": str, "tool_calls": [_FRAGMENT]}
_CHUNK = {
    **_ENVELOPE,
    "object": Needed({"chat.completion.chunk"}),
    "choices": Needed(
        [{"index": Needed(int), "delta": Needed(_DELTA), "finish_reason": str, "logprobs": dict}]
    ),
}
_FUNCTION = {"name": Needed(str), "arguments": Needed(str)}
_CALL = ByType(
    {
        "function": {"id": Needed(str), "function": Needed(_FUNCTION)},
        "custom": {"id": Needed(str), "custom": Needed({"name": Needed(str)})},
    }
)
_MESSAGE = {"role": Needed({"assistant"}), "content": str, "refusal": str, "tool_calls": [_CALL]}
_CHOICE = {"index": Needed(int), "message": Needed(_MESSAGE), "finish_reason": Needed(str)}
_BODY = {
    **_ENVELOPE,
    "object": Expected({"chat.completion"}),
    "choices": Needed([_CHOICE]),
}


class _Choice(Struct):
    has_role: bool = False
    numbers_calls: bool = True  # or else they cannot be followed, which has been reported
    finish_reason: str | None = None
    call_ids: dict[int, str | None] = {}  # by index
    arguments: dict[int, list[str]] = {}  # the fragments of each function's call
    lists: set[str] = set()  # the other fields that have had a list of objects


class ChatContract(Contract):
    frame_shape = _CHUNK
    body_shape = _BODY
    error_shape = OPENAI_ERROR
    no_data_rule = "framing"

    def __init__(self, findings: Findings) -> None:
        super().__init__(findings)
        self._choices: dict[int, _Choice] = {}
        self._had_usage = self._ends_with_usage = False

    def shape_of(self, frame: Json) -> Shape:
        return {} if _is_filter_result(frame) else _CHUNK

    def read_frame(self, chunk: Json) -> None:
        if _is_filter_result(chunk):
            return
        if "usage" in chunk:
            self._had_usage = self._ends_with_usage = True
        elif not chunk.get("moderation"):  # which OpenAI itself sends after the usage
            self._ends_with_usage = False
        for position, choice in enumerate(chunk.get("choices", ())):
            index = choice.get("index", position)
            if index not in self._choices and index != len(self._choices):
                self.add("index", f"choice {index} begins where {len(self._choices)} is next")
            self._read_choice(self._choices.setdefault(index, _Choice()), choice)

    def read_body(self, body: Json) -> None:
        if "usage" not in body:
            self.add("usage", "the body has no usage")
        for choice in body.get("choices", ()):
            calls = choice.get("message", {}).get("tool_calls", ())
            self.check_call_ids(call.get("id") for call in calls)
            for call in calls:
                if call.get("type", "function") not in _CALL.shapes:
                    self.add("wrong-value", f"a call's type is {quoted(call['type'])}")
                elif "function" in call and choice.get("finish_reason") != "length":
                    self.check_arguments(call["function"].get("arguments", "{}"))
            if "finish_reason" in choice:
                self._check_reason(choice["finish_reason"])
            self.check_finish(choice.get("finish_reason"), bool(calls), "stop")

    def end(self) -> None:
        for index, choice in self._choices.items():
            if not choice.has_role:
                self.add("missing-field", f"no delta of choice {index} has a role")
            if choice.finish_reason is None:
                self.add("cut", f"the stream ends, and choice {index} has had no finish_reason")
            elif choice.numbers_calls and choice.finish_reason != "length":
                for fragments in choice.arguments.values():
                    self.check_arguments("".join(fragments))
            self.check_call_ids(choice.call_ids.values())
            self.check_finish(choice.finish_reason, bool(choice.call_ids), "stop")
        if self._had_usage and not self._ends_with_usage:
            self.add("lost-usage", "a chunk with no usage follows the one that has it")

    def _read_choice(self, state: _Choice, choice: Json) -> None:
        delta = choice.get("delta", {})
        if "role" in delta:
            if state.has_role:
                self.add("repeated-role", "a later delta has the role again")
            state.has_role = True
        if state.finish_reason and (delta.get("content") or delta.get("tool_calls")):
            self.add("early-finish", "more content follows a finish reason")
        for name, value in delta.items():
            if name != "tool_calls" and isinstance(value, list):
                self._read_list(state, name, value)
        for fragment in delta.get("tool_calls", ()):
            state.numbers_calls &= "index" in fragment
            if state.numbers_calls:
                self._read_fragment(state, fragment)
        if reason := choice.get("finish_reason"):
            self._check_reason(reason)
            state.finish_reason = reason
        elif reason == "":
            self.add("odd-value", "finish_reason is an empty string, not null")

    def _read_list(self, state: _Choice, name: str, entries: list[object]) -> None:
        """The openai SDK merges any list of objects into the earlier one, by their indexes."""
        objects = [entry for entry in entries if isinstance(entry, dict)]
        if name in state.lists and any("index" not in entry for entry in objects):
            self.add("missing-field", f"{quoted(name)} is in a second delta, with no index")
        if objects:
            state.lists.add(name)

    def _read_fragment(self, state: _Choice, fragment: Json) -> None:
        index, id = fragment["index"], fragment.get("id")
        tool = fragment.get("function", fragment.get("custom"))
        if tool is None:
            self.add("missing-field", "a fragment of a call has no function")
            tool = {}
        if "function" in fragment:
            state.arguments.setdefault(index, []).append(tool.get("arguments", ""))
        if index not in state.call_ids:
            if index != len(state.call_ids):
                self.add("index", f"call {index} begins where {len(state.call_ids)} is next")
            state.call_ids[index] = id
            opening = {"id": id, "type": fragment.get("type"), "name": tool.get("name")}
            for name, value in opening.items():
                if not value:
                    self.add("call-identity", f"the first fragment of a call has no {name}")
        elif id and state.call_ids[index] not in (id, None):
            self.add("index", f"a call with another id takes the index {index} again")
        elif id or tool.get("name"):
            what = "a later fragment has the call's id or name, and the openai SDK appends it"
            self.add("call-identity", what)

    def _check_reason(self, reason: str) -> None:
        if reason not in _FINISH_REASONS:
            allowed = ", ".join(_FINISH_REASONS)
            self.add("wrong-value", f"finish_reason is {quoted(reason)}, not one of {allowed}")


def _is_filter_result(chunk: Json) -> bool:
    """Azure sends its filter's verdicts in chunks that are marked for the SDKs to skip."""
    choices = chunk.get("choices")
    if chunk.get("object") != "" or chunk.get("usage") or not isinstance(choices, list):
        return False
    return all(
        isinstance(choice, dict) and not (choice.get("delta") or choice.get("finish_reason"))
        for choice in choices
    )
