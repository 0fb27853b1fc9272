"""Edits a Responses body for an upstream that speaks Responses too."""

import re
from collections.abc import Mapping
from typing import ClassVar

from lmwire.server.edit_request.body import objects
from lmwire.server.edit_request.editor import FOREIGN_STATE, CallIdMender, RequestEditor
from lmwire.server.openai_responses.wire import COMPACTIONS, plain_summary
from lmwire.server.packed_state import is_packed
from lmwire.vocabulary.jsontext.text import Json

# An id that a stream writer made up, because the upstream's wire has none. No provider holds it.
_MADE_UP = re.compile("(rs|msg|fc)_[0-9a-f]{24}")
# How OpenAI requires the id of each kind of item to start.
_PREFIXES = {"message": "msg", "function_call": "fc", "custom_tool_call": "ctc"}


class ResponsesEditor(RequestEditor):
    """OpenAI rejects reasoning that it did not make, and an id that it cannot find or pair."""

    messages_field = "input"
    places: ClassVar[Mapping[str, tuple[str, ...]]] = {
        **{name: (name,) for name in ("temperature", "top_p", "service_tier", "store")},
        "max_tokens": ("max_output_tokens",),
        "user_id": ("safety_identifier", "user"),
        "logprobs": ("top_logprobs",),
        "tool_choice": ("tool_choice", "parallel_tool_calls"),
        "response_format": ("text.format",),
        "reasoning": ("reasoning.effort", "reasoning.summary", "reasoning.generate_summary"),
        "cache": ("prompt_cache_key", "prompt_cache_retention"),
    }

    def messages(self) -> list[Json]:
        given = self.body.fields.get("input")
        if isinstance(given, str):
            return [{"role": "user", "content": given}]
        return super().messages()

    def mend(self) -> None:
        ids = CallIdMender(self, "(?s).{0,64}" if self.model.family == "gpt" else "(?s).*")
        rejected = []
        has_lost_reasoning = False  # whether the answer so far has
        for item in objects(self.messages()):
            kind = str(item.get("type", "message"))
            if kind == "reasoning" or _refers_to_made_up_reasoning(item):
                has_lost_reasoning = not self._keeps(item)
                if has_lost_reasoning:
                    rejected.append(item)
            elif kind in COMPACTIONS:
                self._mend_compaction(item)
            elif kind.endswith("_output"):
                ids.result(item, "call_id")
                has_lost_reasoning = False
            elif kind in _PREFIXES:
                ids.call(item, "call_id")
                if item.get("role") == "user":
                    has_lost_reasoning = False
                elif "id" in item:
                    self._mend_id(item, kind, has_lost_reasoning)
        if rejected:
            self.note("parts[thinking]", "dropped", "the server could not take this reasoning back")
            self.remove(rejected)

    def take_setting(self, setting: str, written: Json) -> None:
        super().take_setting(setting, written)
        if setting == "logprobs":
            self._include("message.output_text.logprobs", "top_logprobs" in written)

    def fit(self, written: Json) -> None:
        if not self.model.can_think:  # Codex always asks for it, and such a model rejects that
            self._include("reasoning.encrypted_content", False)
            self.body.put("reasoning", None)
            if self.body.get("text.verbosity"):
                self.body.put("text.verbosity", None)
                self.draft.adapt("text.verbosity", "dropped", "the model has one level of it")

    def _include(self, name: str, wanted: bool) -> None:
        included = self.body.get("include") or []
        if wanted != (name in included):
            others = [each for each in included if each != name]
            self.body.put("include", [*others, name] if wanted else others or None)

    def _keeps(self, item: Json) -> bool:
        if is_packed(item.get("encrypted_content")):
            self.note("continuation", "dropped", FOREIGN_STATE)
            return False
        if item.get("encrypted_content") and not self.model.reads_sealed:
            return False
        is_openais = self.model.family == "gpt"
        if is_openais and item.get("content"):  # only open models show their reasoning
            return False
        if item.get("encrypted_content") or item.get("content"):
            return True
        # With nothing but an id, the server has to look the reasoning up.
        if _MADE_UP.fullmatch(str(item.get("id"))):
            return self.model.open_weights and item.get("type") == "reasoning"
        return not (is_openais and self.body.fields.get("store") is False)

    def _mend_compaction(self, item: Json) -> None:
        """OpenAI cannot decrypt the plain summary that another provider's model wrote."""
        if self.model.family == "gpt" and (summary := plain_summary(item)):
            item.clear()
            item.update(type="message", role="user", content=summary)
            self.note("compaction", "substituted", "its summary goes as the user's text")

    def _mend_id(self, item: Json, kind: str, has_lost_reasoning: bool) -> None:
        """OpenAI takes an item's id only along with the reasoning that came before it."""
        id = item["id"]
        if not isinstance(id, str) or self.model.open_weights:
            return
        is_foreign = self.model.family == "gpt" and not id.startswith(_PREFIXES[kind])
        if has_lost_reasoning or is_foreign or _MADE_UP.fullmatch(id):
            del item["id"]
            self.note("id", "satisfied", "the server does not hold an item with this id")


def _refers_to_made_up_reasoning(item: Json) -> bool:
    if item.get("type") != "item_reference":
        return False
    found = _MADE_UP.fullmatch(str(item.get("id")))
    return found is not None and found[1] == "rs"
