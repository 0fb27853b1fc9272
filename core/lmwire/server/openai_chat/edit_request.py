"""Edits a Chat Completions body for an upstream that speaks Chat Completions too."""

from collections.abc import Mapping
from typing import ClassVar

from lmwire.dialects.openai_chat.write_messages import sign_calls, signed_blocks, text_blocks
from lmwire.dialects.write_request.turns import Turn
from lmwire.server.edit_request.body import objects
from lmwire.server.edit_request.editor import FOREIGN_STATE, CallIdMender, RequestEditor
from lmwire.server.packed_state import is_packed, packed_thinking, split_call_id
from lmwire.vocabulary.jsontext.text import Json

_SAME = ("temperature", "top_p", "top_k", "stop", "store", "service_tier")
_THINKING_FIELDS = ("reasoning_content", "reasoning")
_STATE_FIELDS = ("reasoning_details", "extra_content")  # OpenRouter's and Google's


class ChatEditor(RequestEditor):
    """Packed state rides on a call's id here, and each host has its own field for thinking."""

    places: ClassVar[Mapping[str, tuple[str, ...]]] = {
        **{name: (name,) for name in (*_SAME, "frequency_penalty", "presence_penalty")},
        "max_tokens": ("max_tokens", "max_completion_tokens"),
        "seed": ("seed", "random_seed"),
        "user_id": ("user", "safety_identifier", "user_id"),
        "logprobs": ("logprobs", "top_logprobs"),
        "tool_choice": ("tool_choice", "parallel_tool_calls"),
        "response_format": ("response_format",),
        "cache": ("prompt_cache_key", "prompt_cache_retention"),
        "reasoning": (
            *("reasoning_effort", "reasoning", "thinking", "enable_thinking"),
            *("chat_template_kwargs.enable_thinking", "chat_template_kwargs.reasoning_effort"),
        ),
    }

    def mend(self) -> None:
        # The row of OpenAI also serves for unknown hosts, which have no rule for ids.
        has_rule = self.model.family == "gpt" or not self.quirks.takes_state
        ids = CallIdMender(self, (has_rule and self.quirks.call_id) or "(?s).*")
        # In most requests none of these holds, and only the ids need a look.
        may_be_packed = self.body.may_hold_packed_state
        mends_answers = may_be_packed or not self._takes_state() or self.quirks.needs_thinking
        for message in objects(self.messages()):
            if message.get("role") == "assistant":
                if mends_answers:
                    self._mend_answer(message)
                for call in objects(message.get("tool_calls")):
                    ids.call(call, "id")
            elif "tool_call_id" in message:
                if may_be_packed:
                    self._unpack_id(message, "tool_call_id")
                ids.result(message, "tool_call_id")
        if self.model.signs_calls and sign_calls(self.draft, objects(self.messages())):
            self.body.touch("messages")

    def fit(self, written: Json) -> None:
        is_openais = self.model.family == "gpt"
        is_strict_host = not self.quirks.takes_state
        # OpenAI's reasoning models reject the old name of the limit, and Mistral the new one.
        if is_strict_host or self.model.limit_field or (is_openais and self.model.can_think):
            for setting in ("max_tokens", "seed"):
                if any(place in written for place in self.places[setting]):
                    self.take_setting(setting, written)
        if not self.quirks.stream_usage:
            self.body.put("stream_options", None)
        if is_strict_host:
            for message in objects(self.messages()):
                if message.get("role") == "developer":
                    message["role"] = "system"
                    self.note("role", "satisfied", "the server's name for the role is system")

    def _takes_state(self) -> bool:
        return self.quirks.takes_state and self.model.reads_sealed

    def _mend_answer(self, message: Json) -> None:
        packed = self._unpack(message)
        if packed or not self.quirks.takes_state:
            self._move_thinking(message)
        if not self._takes_state():
            for holder in (message, *objects(message.get("tool_calls"))):
                for field in _STATE_FIELDS:
                    if holder.pop(field, None):
                        self.note("continuation", "dropped", FOREIGN_STATE)
        if packed and self._takes_state():
            self._restore_signed_thinking(message, packed)
        if self.quirks.needs_thinking and (packed or self._thinks()):
            self._add_empty_thinking(message)

    def _unpack(self, message: Json) -> list[str]:
        """Take the packed strings off an answer, and return them."""
        packed = []
        for call in objects(message.get("tool_calls")):
            packed += self._unpack_id(call, "id")
        if "reasoning_details" in message:
            details = objects(message["reasoning_details"])
            if found := [each["data"] for each in details if is_packed(each.get("data"))]:
                packed += found
                del message["reasoning_details"]
                if others := [each for each in details if not is_packed(each.get("data"))]:
                    message["reasoning_details"] = others
                self.body.touch("messages")
        return packed

    def _unpack_id(self, holder: Json, key: str) -> list[str]:
        id, packed = split_call_id(str(holder.get(key)))
        if not packed:
            return []
        holder[key] = id
        self.body.touch("messages")
        return [packed]

    def _restore_signed_thinking(self, message: Json, packed: list[str]) -> None:
        """Databricks wants Claude's signed thinking back as a block, which no client holds."""
        thinking = packed_thinking(packed, "openai_chat")
        signed = thinking and signed_blocks(Turn(0, "assistant", [*thinking]))
        if not signed:
            self.note("continuation", "dropped", FOREIGN_STATE)
            return
        content = message.get("content")
        message["content"] = signed + (
            content if isinstance(content, list) else text_blocks(content)
        )

    def _move_thinking(self, message: Json) -> None:
        """Groq and Mistral reject a field for thinking that is not their own."""
        own = self.quirks.thinking_field
        for field in _THINKING_FIELDS:
            if field != own and field in message:
                thinking = message.pop(field)
                if own in _THINKING_FIELDS:
                    message.setdefault(own, thinking)
                    self.body.touch("messages")
                else:
                    self.note("parts[thinking]", "dropped", "the server has no such field for it")

    def _thinks(self) -> bool:
        switch = self.body.get("thinking.type")
        return switch == "enabled" or (switch is None and self.model.thinks_unasked)

    def _add_empty_thinking(self, message: Json) -> None:
        """While it thinks, DeepSeek rejects a call that comes back without the field."""
        field = self.quirks.thinking_field
        if field and message.get("tool_calls") and message.get(field) is None:
            message[field] = ""
            self.note("parts[thinking]", "defaulted", "the server needs the field")
