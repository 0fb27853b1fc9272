"""Edits a generateContent body for an upstream that speaks generateContent too."""

from collections.abc import Mapping
from typing import ClassVar

from lmwire.dialects.write_request.turns import UNSIGNED
from lmwire.server.edit_request.body import objects, spelling, value_at
from lmwire.server.edit_request.editor import FOREIGN_STATE, RequestEditor
from lmwire.server.gemini.wire import as_list
from lmwire.server.packed_state import is_packed
from lmwire.vocabulary.jsontext.text import Json


def _generation(*names: str) -> tuple[str, ...]:
    return tuple([f"generationConfig.{name}" for name in names])


class GeminiEditor(RequestEditor):
    """Gemini rejects a signature that is not its own, and Gemini 3 a call that has none."""

    messages_field = "contents"
    places: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "max_tokens": _generation("maxOutputTokens"),
        "temperature": _generation("temperature"),
        "top_p": _generation("topP"),
        "top_k": _generation("topK"),
        "stop": _generation("stopSequences"),
        "seed": _generation("seed"),
        "frequency_penalty": _generation("frequencyPenalty"),
        "presence_penalty": _generation("presencePenalty"),
        "logprobs": _generation("responseLogprobs", "logprobs"),
        "reasoning": _generation("thinkingConfig"),
        "response_format": _generation("responseMimeType", "responseSchema", "responseJsonSchema"),
        "tool_choice": ("toolConfig.functionCallingConfig",),
        "service_tier": ("serviceTier",),
        "store": ("store",),
    }

    def is_answer(self, message: Json) -> bool:
        return message.get("role") == "model"

    def messages(self) -> list[Json]:
        contents: list[Json] = as_list(self.body.fields.get("contents"))
        return contents

    def mend(self) -> None:
        if self.body.may_hold_packed_state or not self.model.reads_sealed:
            answers = filter(self.is_answer, objects(self.messages()))
            self.remove([answer for answer in answers if not self._unsign(answer)])
        if self.model.signs_calls:
            self._sign_turn_in_progress()
        if self.quirks.publisher:
            self._drop_call_ids()

    def fit(self, written: Json) -> None:
        place = "generationConfig.thinkingConfig"
        level = self.body.get(f"{place}.thinkingLevel")
        if level and self.model.family == "gemini" and not self.model.takes_effort:
            self.take_setting("reasoning", written)
            budget = value_at(written, f"{place}.thinkingBudget")
            reason = "the model takes a budget, not a level"
            self.draft.adapt("config.reasoning", "substituted", reason, level, budget)

    def _is_foreign(self, part: Json) -> bool:
        signature = _signature(part)
        return bool(signature) and (is_packed(signature) or not self.model.reads_sealed)

    def _unsign(self, answer: Json) -> bool:
        """Take others' signatures off an answer. Returns False if the answer held nothing else."""
        foreign = list(filter(self._is_foreign, objects(answer.get("parts"))))
        if not foreign:
            return True
        self.note("continuation", "dropped", FOREIGN_STATE)
        for part in foreign:
            del part[spelling(part, "thoughtSignature")]
        answer["parts"] = [part for part in objects(answer["parts"]) if not _is_empty(part)]
        if self.model.signs_calls:
            self._sign_first_call(answer["parts"])
        return bool(answer["parts"])

    def _sign_turn_in_progress(self) -> None:
        """Google checks the first call of each step since the user last spoke, and no others."""
        step: list[Json] = []  # a client may keep each piece of a stream as a content of its own
        for content in objects(self.messages()[::-1]):
            parts = objects(as_list(content.get("parts")))
            if self.is_answer(content):
                step[:0] = parts
                continue
            self._sign_first_call(step)
            step = []
            if not any(map(_result, parts)):
                return
        self._sign_first_call(step)

    def _sign_first_call(self, parts: list[Json]) -> None:
        call = next(filter(_call, parts), None)
        if call is not None and not _signature(call):
            call[spelling(call, "thoughtSignature")] = UNSIGNED
            self.note("parts[tool_call]", "defaulted", "the model needs calls signed")

    def _drop_call_ids(self) -> None:
        """Vertex rejects them, and the calls of a fallback have them."""
        for content in objects(self.messages()):
            for part in objects(content.get("parts")):
                held = _call(part) or _result(part)
                if isinstance(held, dict) and held.pop("id", None):
                    self.note("parts[tool_call].id", "satisfied", "results are matched by order")


def _call(part: Json) -> object:
    return part.get("functionCall") or part.get("function_call")


def _result(part: Json) -> object:
    return part.get("functionResponse") or part.get("function_response")


def _signature(part: Json) -> object:
    return part.get("thoughtSignature") or part.get("thought_signature")


def _is_empty(part: Json) -> bool:
    return not any(value for key, value in part.items() if key != "thought")
