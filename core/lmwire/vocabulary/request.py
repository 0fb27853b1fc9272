"""What a caller asks a model for."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, get_args

from msgspec import Struct, field
from msgspec.structs import force_setattr

from lmwire.vocabulary.message import Message
from lmwire.vocabulary.parts import PromptPart, freeze

Effort = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]


def _one_of(name: str, value: object, *choices: object) -> None:
    if value not in choices:
        raise ValueError(f"{name} is one of {', '.join(map(repr, choices))}, not {value!r}")


def _within(name: str, value: float | None, low: float, high: float = float("inf")) -> None:
    if value is not None and not low <= value <= high:
        raise ValueError(f"{name} must lie between {low} and {high}, not at {value}")


class FunctionTool(Struct, frozen=True, tag="function"):
    """A tool that the caller runs. `parameters` is a JSON Schema."""

    type: ClassVar[Literal["function"]] = "function"
    name: str
    description: str | None = None
    parameters: dict[str, Any] = field(default_factory=lambda: {"type": "object", "properties": {}})


class BuiltinTool(Struct, frozen=True, tag="builtin"):
    """A tool that the provider runs, such as `web_search`."""

    type: ClassVar[Literal["builtin"]] = "builtin"
    name: str
    config: dict[str, Any] | None = None


Tool = FunctionTool | BuiltinTool


class ToolChoice(Struct, frozen=True):
    mode: Literal["auto", "required", "none"] = "auto"
    allowed: Sequence[str] = ()
    parallel: bool | None = None

    def __post_init__(self) -> None:
        _one_of("tool_choice.mode", self.mode, "auto", "required", "none")
        if isinstance(self.allowed, str):
            force_setattr(self, "allowed", (self.allowed,))
        freeze(self, "allowed")


class Reasoning(Struct, frozen=True):
    """How hard the model thinks. Give an effort, a budget in tokens, or both."""

    effort: Effort | None = None
    thinking_budget: int | None = None
    summary: Literal["auto", "concise", "detailed"] | None = None

    def __post_init__(self) -> None:
        _within("reasoning.thinking_budget", self.thinking_budget, 1)
        _one_of("reasoning.summary", self.summary, None, "auto", "concise", "detailed")
        if self.effort is None and self.thinking_budget is not None:
            reached = [e for e, n in THINKING_BUDGETS.items() if n <= self.thinking_budget]
            force_setattr(self, "effort", reached[-1] if reached else "minimal")
        _one_of("reasoning.effort", self.effort, *get_args(Effort))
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
    mode: Literal["auto", "off"] = "auto"
    retention: Literal["short", "long"] | None = None
    key: str | None = None
    prefix_until_index: int | None = None
    prefix: Literal["stable", "history"] | None = None
    resource: str | None = None

    def __post_init__(self) -> None:
        _one_of("cache.mode", self.mode, "auto", "off")
        _one_of("cache.retention", self.retention, None, "short", "long")
        _one_of("cache.prefix", self.prefix, None, "stable", "history")
        _within("cache.prefix_until_index", self.prefix_until_index, 0)


class Config(Struct, frozen=True):
    """Settings. `extensions` goes into the provider's request body as it is."""

    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    stop: Sequence[str] = ()
    response_format: dict[str, Any] | None = None
    tool_choice: ToolChoice | None = None
    reasoning: Reasoning | None = None
    cache: CacheConfig | None = None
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
        force_setattr(self, "stop", (self.stop,) if isinstance(self.stop, str) else (*self.stop,))
        if "" in self.stop:
            raise ValueError("a stop sequence cannot be empty")
        _within("max_tokens", self.max_tokens, 1)
        _within("temperature", self.temperature, 0, 2)
        _within("top_p", self.top_p, 0, 1)
        _within("frequency_penalty", self.frequency_penalty, -2, 2)
        _within("presence_penalty", self.presence_penalty, -2, 2)
        _within("logprobs", self.logprobs, 0)
        if self.response_format is not None:
            kind = self.response_format.get("type")
            _one_of("response_format's type", kind, "json_object", "json_schema")
            if kind == "json_schema" and "schema" not in self.response_format:
                raise ValueError("a json_schema response_format needs its 'schema'")


class Request(Struct, frozen=True):
    model: str
    messages: Sequence[Message]
    system: str | Sequence[PromptPart] | None = None
    tools: Sequence[Tool] = ()
    config: Config = Config()

    def __post_init__(self) -> None:
        freeze(self, "messages", "system", "tools")
        if not self.model:
            raise ValueError("a request needs a model")
        if not self.messages:
            raise ValueError("a request needs at least one message")
        if not all(isinstance(message, Message) for message in self.messages):
            raise TypeError("messages is a list of Message, such as [Message.user('hi')]")
        names = {tool.name for tool in self.tools}
        if len(names) != len(self.tools):
            raise ValueError("tool names must be unique")
        if (choice := self.config.tool_choice) and (unknown := set(choice.allowed) - names):
            raise ValueError(f"tool_choice allows tools that are not given: {sorted(unknown)}")
