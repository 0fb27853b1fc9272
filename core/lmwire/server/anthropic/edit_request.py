"""Edits a Messages body for an upstream that speaks Messages too."""

import re
from collections.abc import Mapping
from typing import ClassVar

from lmwire.dialects.write_request.claude import BINDING_BETA
from lmwire.server.anthropic.wire import without_billing_line
from lmwire.server.edit_request.body import objects, value_at
from lmwire.server.edit_request.editor import FOREIGN_STATE, CallIdMender, RequestEditor
from lmwire.server.packed_state import is_packed
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.response import Adaptation

_THINKING = ("thinking", "redacted_thinking")
# Other hosts of this wire sign with a digest or a UUID, and proxies with OpenAI's sealed reasoning.
_NOT_CLAUDES = re.compile("[0-9a-f-]{16,}|gAAAAA.*")


class AnthropicEditor(RequestEditor):
    """Claude takes back only thinking that it signed, and only ids of certain letters."""

    places: ClassVar[Mapping[str, tuple[str, ...]]] = {
        **{name: (name,) for name in ("max_tokens", "temperature", "top_p", "top_k")},
        "stop": ("stop_sequences",),
        "service_tier": ("service_tier",),
        "user_id": ("metadata.user_id",),
        "tool_choice": ("tool_choice",),
        "response_format": ("output_config.format", "output_format"),
        "reasoning": (
            "thinking.type",
            "thinking.budget_tokens",
            "thinking.display",
            "output_config.effort",
        ),
    }

    def mend(self) -> None:
        is_claude = self.model.family == "claude"
        ids = CallIdMender(self, "[a-zA-Z0-9_-]+" if is_claude else "(?s).*", unique=is_claude)
        emptied = []
        for message in objects(self.messages()):
            rejected = []
            for block in objects(message.get("content")):
                kind = block.get("type")
                if kind == "tool_result":
                    ids.result(block, "tool_use_id")
                elif kind == "tool_use":
                    ids.call(block, "id")
                elif kind in _THINKING and not self._keeps(block):
                    rejected.append(block)
            if rejected and not self._drop(message, rejected):
                emptied.append(message)
        self.remove(emptied)
        if (
            is_claude
            and self.body.get("thinking.type") == "enabled"
            and not self.model.takes_effort
        ):
            self._mend_turn_in_progress()
        if self.model.stale_thinking:
            self._allow_stale_thinking()
        if self.on_cloud:
            self._drop_cache_scopes()
        if self.model.family not in (None, "claude"):
            self._drop_billing_line()

    def already_meets(self, adaptation: Adaptation, written: Json) -> bool:
        has_only_budget = self.body.get("thinking.budget_tokens") and not self.body.get(
            "output_config.effort"
        )
        if adaptation.field.startswith("config.reasoning") and self.model.budget_as_effort:
            return bool(has_only_budget) and self._takes_budget()
        # `prepare` adds the budget to the limit, which a client's limit covers already.
        limit = self.body.get("max_tokens")
        is_clamp = (adaptation.field, adaptation.action) == ("config.max_tokens", "clamped")
        return is_clamp and isinstance(limit, int) and limit <= written["max_tokens"]

    def take_setting(self, setting: str, written: Json) -> None:
        if setting == "reasoning":
            self._take_reasoning(written)
        else:
            super().take_setting(setting, written)

    def _take_reasoning(self, written: Json) -> None:
        has_only_effort = self.body.get("output_config.effort") and not self.body.get("thinking")
        super().take_setting("reasoning", written)
        wanted = value_at(written, "thinking.type")
        if wanted not in ("enabled", "adaptive"):
            self._stop_thinking(written.get("thinking"))
        elif has_only_effort:  # which does not ask for thinking
            self.body.put("thinking", None)
        budget, limit = self.body.get("thinking.budget_tokens"), self.body.get("max_tokens")
        if budget and isinstance(limit, int) and limit <= budget:  # the limit covers the budget
            self.take_setting("max_tokens", written)

    def fit(self, written: Json) -> None:
        if self.model.family != "claude":
            return
        if self.model.known and not self.model.late_system:
            self._give_instructions_as_user()
        sent, wanted = self.body.get("thinking.type"), value_at(written, "thinking.type")
        lacks_adaptive = (sent, wanted) == ("adaptive", "enabled")
        lacks_budget = (sent, wanted) == ("enabled", "adaptive") and not self._takes_budget()
        lacks_off = (sent, wanted) == ("disabled", "between_tools")
        if lacks_adaptive or lacks_budget or lacks_off:
            self.take_setting("reasoning", written)
            reason = "the model is told to think in another way"
            self.draft.adapt("config.reasoning", "substituted", reason, sent, wanted)
        elif (
            wanted == "enabled"
            and not self.model.takes_effort
            and (effort := self.body.get("output_config.effort"))
        ):
            self.body.put("output_config.effort", None)
            self.draft.adapt(
                "config.reasoning.effort", "dropped", "the model has no levels", effort
            )

    def _give_instructions_as_user(self) -> None:
        """Claude Code puts system messages in the conversation, which older models reject."""
        instructions = [each for each in objects(self.messages()) if each.get("role") == "system"]
        for message in instructions:
            message["role"] = "user"
            message.pop("output_config", None)
            if isinstance(message.get("content"), list):
                message["content"] = _blocks(message, "text")
            self.note("role", "substituted", "the model takes no system message but the first")
        self.remove([message for message in instructions if not message.get("content")])

    def _takes_budget(self) -> bool:
        """The models that fixed their sampling also gave up budgets. 4.6 takes both forms."""
        return self.model.known and self.model.sampling != "fixed"

    def _keeps(self, block: Json) -> bool:
        signature = block.get("signature") or block.get("data")
        if is_packed(signature):
            self.note("continuation", "dropped", FOREIGN_STATE)
            if not self.model.open_weights or "thinking" not in block:
                return False
            block["signature"] = ""
        if self.model.open_weights:  # which takes its thinking back as text
            return True
        if self.model.family == "claude" and _NOT_CLAUDES.fullmatch(str(signature)):
            return False
        return bool(signature) and self.model.reads_sealed

    def _drop(self, message: Json, thinking: list[Json]) -> bool:
        """Returns whether the message still has content."""
        self.note("parts[thinking]", "dropped", "the model takes back only thinking that it signed")
        gone = set(map(id, thinking))
        message["content"] = [block for block in message["content"] if id(block) not in gone]
        return bool(message["content"])

    def _mend_turn_in_progress(self) -> None:
        """A Claude that thinks on a budget cannot go on with a tool loop that began without."""
        answers = self._answers_in_progress()
        if not answers or not _blocks(answers[0], "tool_use"):
            return
        if objects(answers[0]["content"])[0].get("type") in _THINKING:
            return
        reason = "the model cannot start to think in the middle of a tool loop"
        self.draft.adapt("config.reasoning.effort", "dropped", reason)
        self._stop_thinking(None)
        for answer in answers:
            if thinking := _blocks(answer, *_THINKING):
                self._drop(answer, thinking)

    def _answers_in_progress(self) -> list[Json]:
        """The answers since the user last spoke, which Claude counts as one turn."""
        answers = []
        for message in objects(self.messages()[::-1]):
            if self.is_answer(message):
                answers.append(message)
            elif message.get("role") == "user" and not _blocks(message, "tool_result"):
                break
        return answers[::-1]

    def _stop_thinking(self, setting: Json | None) -> None:
        """Claude Code asks for old thinking to be cleared, which is an error with thinking off."""
        self.body.put("thinking", setting)
        edits = objects(self.body.get("context_management.edits"))
        kept = [edit for edit in edits if not str(edit.get("type")).startswith("clear_thinking")]
        if kept != edits:
            self.body.put("context_management.edits", kept or None)

    def _allow_stale_thinking(self) -> None:
        """Claude has said that what came before a signature has changed. Let it drop the block."""
        if self.body.get("thinking.type") in (None, "adaptive"):
            self.body.put("thinking.type", "adaptive")
            self.body.put("thinking.block_binding.prefix_mismatch_behavior", "drop_block")
            self.draft.headers["anthropic-beta"] = BINDING_BETA
            reason = "what came before it has changed, so the model may leave it out"
            self.note("parts[thinking].binding", "substituted", reason)

    def _drop_cache_scopes(self) -> None:
        """Only Anthropic's own host shares a cached prefix between organisations."""
        for field in ("system", "tools"):
            for block in objects(self.body.get(field)):
                if value_at(block, "cache_control.scope") is not None:
                    del block["cache_control"]["scope"]
                    self.body.touch(field)
                    self.draft.adapt("cache_control.scope", "dropped", "this host has no scopes")

    def _drop_billing_line(self) -> None:
        system = self.body.get("system")
        first = next(iter(objects(system)), {}).get("text")
        if isinstance(first, str) and not without_billing_line(first) and first:
            self.body.put("system", system[1:] or None)
            self.draft.adapt("system[0]", "dropped", "Claude Code's billing line defeats a cache")


def _blocks(message: Json, *kinds: str) -> list[Json]:
    return [block for block in objects(message.get("content")) if block.get("type") in kinds]
