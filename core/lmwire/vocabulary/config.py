"""A request's settings, and the shorthands that stand for some of them."""

import re
from collections.abc import Sequence
from math import inf
from typing import Any, Literal, cast, get_args

from msgspec import Struct
from msgspec.structs import astuple, force_setattr

from lmwire.vocabulary.parts import freeze
from lmwire.vocabulary.schema import (
    can_be_strict,
    is_type,
    strict_schema,
    type_schema,
)
from lmwire.vocabulary.shorthand import NONE, Or, check_choice, check_range, check_types

Effort = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]
"""How hard the model should think, from not at all to as hard as it can."""

ToolChoiceMode = Literal["auto", "required", "none"]
"""Whether the model may call a tool, must call one, or must not."""

ReasoningSummary = Literal["auto", "concise", "detailed"]
"""How full a summary of its thinking the model gives."""

CacheRetention = Literal["short", "long"]
"""How long the provider keeps a cached prompt."""


class ToolChoice(Struct, frozen=True):
    """Whether the model must call a tool, which ones it may call, and whether several at once."""

    mode: ToolChoiceMode = "auto"
    allowed: Sequence[str] = ()
    parallel: bool | None = None

    def __post_init__(self) -> None:
        check_choice("tool_choice.mode", self.mode, *get_args(ToolChoiceMode))
        if isinstance(self.allowed, str):
            force_setattr(self, "allowed", (self.allowed,))
        freeze(self, "allowed")
        check_types(self, parallel=bool)


class Reasoning(Struct, frozen=True):
    """How hard the model thinks. Give an effort, a budget in tokens, or both."""

    effort: Effort | None = None
    thinking_budget: int | None = None
    summary: ReasoningSummary | None = None

    def __post_init__(self) -> None:
        check_types(self, thinking_budget=int)
        check_range("reasoning.thinking_budget", self.thinking_budget, 1)
        check_choice("reasoning.summary", self.summary, None, *get_args(ReasoningSummary))
        if self.effort is None and self.thinking_budget is not None:
            # A model that takes only levels gets the highest that the budget pays for.
            reached = [e for e, n in THINKING_BUDGETS.items() if n <= self.thinking_budget]
            force_setattr(self, "effort", reached[-1] if reached else "minimal")
        check_choice("reasoning.effort", self.effort, *get_args(Effort))
        if self.effort == "off" and (self.thinking_budget or self.summary):
            raise ValueError("reasoning that is off takes no budget and no summary")


# MAP-7.3: what each effort means to a model that takes a budget.
THINKING_BUDGETS: dict[str, int] = {
    "minimal": 1024,
    "low": 2048,
    "medium": 8192,
    "high": 16384,
    "xhigh": 24576,
    "max": 32768,
}


class CacheConfig(Struct, frozen=True):
    """Prompt caching. By default the tools and the system prompt are cached.

    `prefix="history"` caches the messages too, and `prefix_until_index` those up to an index.
    With both, Claude gets a mark at each place.
    `resource` names a cache that is already stored with Gemini. `system_parts` puts the system
    prompt's mark after that many of its parts, for a prompt whose end changes.
    """

    mode: Literal["auto", "off"] = "auto"
    retention: CacheRetention | None = None
    key: str | None = None
    prefix_until_index: int | None = None
    prefix: Literal["stable", "history"] | None = None
    resource: str | None = None
    system_parts: int | None = None

    def __post_init__(self) -> None:
        check_types(self, key=str, prefix_until_index=int, resource=str, system_parts=int)
        check_choice("cache.mode", self.mode, "auto", "off")
        check_choice("cache.retention", self.retention, None, *get_args(CacheRetention))
        check_choice("cache.prefix", self.prefix, None, "stable", "history")
        check_range("cache.prefix_until_index", self.prefix_until_index, 0)
        check_range("cache.system_parts", self.system_parts, 1)


def _stop_sequences(given: object) -> tuple[str, ...]:
    stop = (given,) if isinstance(given, str) else given or ()
    if not isinstance(stop, list | tuple | set) or not all(isinstance(s, str) for s in stop):
        raise TypeError(f"Config.stop takes a string or a list of strings, not {given!r}")
    if "" in stop:
        raise ValueError("a stop sequence cannot be empty")
    return tuple(stop)


# Each of these expands the shorthands of one setting. Any other value is left for `check_types`.


def _expand_response_format(given: object) -> object:
    if not is_type(given):
        return given
    schema = type_schema(given)
    # OpenAI takes only these characters in a format's name, and at most 64.
    name = re.sub("[^a-zA-Z0-9_-]", "_", getattr(given, "__name__", "response"))[:64]
    if not can_be_strict(schema):
        return {"type": "json_schema", "name": name, "schema": schema}
    return {"type": "json_schema", "name": name, "schema": strict_schema(schema), "strict": True}


def _expand_tool_choice(given: object) -> object:
    if not isinstance(given, str):
        return given
    if given in get_args(ToolChoiceMode):
        return ToolChoice(cast(ToolChoiceMode, given))
    return ToolChoice("required", given)  # a tool's name


def _expand_reasoning(given: object) -> object:
    if isinstance(given, bool):  # before int, since a bool is one
        return Reasoning("medium" if given else "off")
    if isinstance(given, int):
        return Reasoning(thinking_budget=given)
    if isinstance(given, str):
        return Reasoning(cast(Effort, given))
    return given


def _expand_cache(given: object) -> object:
    if isinstance(given, bool):
        return CacheConfig("auto" if given else "off")
    if isinstance(given, str):
        check_choice("cache", given, *_CACHE_WORDS)
        return _CACHE_WORDS[given]
    return given


_CACHE_WORDS = {
    "auto": CacheConfig("auto"),
    "off": CacheConfig("off"),
    "stable": CacheConfig(prefix="stable"),
    "history": CacheConfig(prefix="history"),
}
_SHORTHANDS = {
    "response_format": _expand_response_format,
    "tool_choice": _expand_tool_choice,
    "reasoning": _expand_reasoning,
    "cache": _expand_cache,
}
_SETTING_TYPES: dict[str, type] = {
    **dict.fromkeys(("max_tokens", "top_k", "seed", "logprobs"), int),
    **dict.fromkeys(("temperature", "top_p", "frequency_penalty", "presence_penalty"), float),
    **dict.fromkeys(("service_tier", "user_id"), str),
    **dict.fromkeys(("response_format", "extensions"), dict),
    "store": bool,
    "tool_choice": ToolChoice,
    "reasoning": Reasoning,
    "cache": CacheConfig,
}
SETTING_RANGES: dict[str, tuple[float, float]] = {
    "max_tokens": (1, inf),
    "temperature": (0, 2),
    "top_p": (0, 1),
    "frequency_penalty": (-2, 2),
    "presence_penalty": (-2, 2),
    "logprobs": (0, inf),
}


class Config(Struct, frozen=True):
    """Settings. `extensions` goes into the provider's request body as it is.

    Four of them take shorthands: `response_format=Person`, `tool_choice="required"` or a tool's
    name, `reasoning="high"` or a budget in tokens, and `cache=True` or `"history"`.
    """

    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    stop: Sequence[str] = ()
    response_format: Or[dict[str, Any] | None, type[Any]] = NONE
    tool_choice: Or[ToolChoice | None, str] = NONE
    reasoning: Or[Reasoning | None, Effort | int] = NONE
    cache: Or[CacheConfig | None, bool | Literal["auto", "off", "stable", "history"]] = NONE
    seed: int | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    service_tier: str | None = None
    user_id: str | None = None
    store: bool | None = None
    logprobs: int | None = None
    probabilities: Literal["off", "if_available", "required"] | None = None
    extensions: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if astuple(self) == Config.__struct_defaults__:  # nothing is set
            return
        force_setattr(self, "stop", _stop_sequences(self.stop))
        for name, expand in _SHORTHANDS.items():
            if (value := getattr(self, name)) is not None:
                force_setattr(self, name, expand(value))
        check_types(self, **_SETTING_TYPES)
        check_choice("probabilities", self.probabilities, None, "off", "if_available", "required")
        for name, bounds in SETTING_RANGES.items():
            if (value := getattr(self, name)) is not None:
                check_range(name, value, *bounds)
        if self.response_format is not None:
            kind = self.response_format.get("type")
            check_choice("response_format's type", kind, "json_object", "json_schema")
            if kind == "json_schema" and not isinstance(self.response_format.get("schema"), dict):
                raise ValueError("a json_schema response_format needs its 'schema', as a dict")
