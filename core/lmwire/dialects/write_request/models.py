"""All that is inferred from a model's name (MAP-7.10), as one table.

A name gives a family and a version. Every rule that matches them then applies, in order, so a
later rule overrides an earlier one. A name of no known family gets `Model()`, which claims
nothing: its settings go out as they were given.
"""

import re
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from lmwire.dialects.write_request.draft import Draft

Version = tuple[int, int]


class Model(Struct, frozen=True, kw_only=True):
    """What one model takes, wherever it is hosted. How a host differs is in its provider's row."""

    family: str | None = None
    open_weights: bool = False  # it takes its earlier thinking back as text, with no signature
    output_limit: int | None = None  # in tokens, thinking included
    # Reasoning
    can_think: bool = True
    thinks_unasked: bool = False
    efforts: tuple[str, ...] | None = None  # in rising order
    takes_effort: bool = False  # Claude and Gemini: an effort rather than a budget
    budget_range: tuple[int, int] | None = None
    signs_calls: bool = False  # Gemini: an earlier call must carry a signature
    # Settings
    sampling: Literal["free", "unless_thinking", "fixed"] = "free"
    temperature_with_top_p: bool = True
    takes_stop: bool = True
    cache_marks: bool = False  # the request can say where the cached prefix ends
    long_cache: bool = False  # on Bedrock: a mark can last an hour
    searches: bool = False  # on Chat: it takes `web_search_options`
    # Messages
    late_system: bool | None = None  # system messages in mid-conversation; None: as its wire does
    result_media: bool | None = None  # media inside a tool result; None: as its wire does

    def thinks(self, effort: str | None) -> bool:
        """Whether it reasons when it is sent this effort, or none."""
        return self.thinks_unasked if effort is None else effort != "off"


class _Rule(Struct, frozen=True):
    family: str
    since: Version
    pattern: str  # searched for in the name
    traits: dict[str, Any]


def _rule(family: str, since: Version = (0, 0), pattern: str = "", **traits: Any) -> _Rule:
    return _Rule(family, since, pattern, traits)


# The pattern that is found earliest in a name gives its family. A version may follow the match.
_FAMILIES = {
    "claude": r"claude(?:-[a-z]+)?",
    "gemini": "gemini",
    "gpt-oss": "gpt-oss",
    "gpt": r"(?:^|[/._-]|chat)gpt(?=-\d)|(?:^|/)o(?=[134](?:-|$))",
    "grok": "grok",
    "nova": r"(?:^|[./])nova",
    "deepseek": "deepseek",
    "qwen": "qwen|qwq",
    "glm": "glm",
    "kimi": "kimi",
    "minimax": "minimax",
    "mistral": "(?:mis|mix|minis|magis|codes|devs|pix|vox)tral",
    "gemma": "gemma",
    "llama": r"(?<!o)llama(?![-._]?cpp)",
}
# The minor number has one or two digits and no "b" after it, so a date or a size is not one.
_VERSION = r"-?(\d{1,2})(?:[-.](\d{1,2}))?(?![\db])"
_NEWEST = (99, 0)  # the version of a Claude whose name has no number

_WIRE_MAKERS = {"anthropic": "claude", "openai": "gpt"}  # by the label of the wire's state

_LOW_TO_HIGH = ("low", "medium", "high")
_LOW_TO_XHIGH = (*_LOW_TO_HIGH, "xhigh")
_LOW_TO_MAX = (*_LOW_TO_XHIGH, "max")
_OPEN_FAMILIES = ("gpt-oss", "deepseek", "qwen", "glm", "kimi", "minimax", "mistral", "gemma")

_RULES = (
    *(_rule(family, open_weights=True) for family in _OPEN_FAMILIES),
    _rule("claude", output_limit=4096, can_think=False, cache_marks=True, result_media=True),
    _rule("claude", (3, 5), output_limit=8192),
    _rule("claude", (3, 7), output_limit=64_000, can_think=True),
    _rule("claude", (4, 0), "opus", output_limit=32_000),
    _rule("claude", (4, 1), temperature_with_top_p=False),
    _rule("claude", (4, 5), output_limit=64_000, long_cache=True),
    _rule("claude", (4, 6), output_limit=128_000, takes_effort=True),
    _rule("claude", (4, 6), efforts=("off", *_LOW_TO_HIGH, "max")),
    _rule("claude", (4, 7), efforts=("off", *_LOW_TO_MAX), sampling="fixed"),
    _rule("claude", (4, 8), late_system=True),
    _rule("claude", (5, 0), thinks_unasked=True),
    _rule("claude", (5, 5), "^(?!.*haiku)", efforts=_LOW_TO_MAX),
    _rule("claude", (4, 6), "fable|mythos", efforts=_LOW_TO_MAX),
    _rule("claude", _NEWEST, sampling="free", late_system=None),  # it may be an older one's alias
    _rule("gemini", efforts=("off", "minimal", *_LOW_TO_XHIGH)),
    _rule("gemini", pattern="-pro", efforts=("minimal", *_LOW_TO_MAX)),
    _rule("gemini", pattern="gemini-[a-z-]+-latest", signs_calls=True),
    _rule("gemini", (1, 0), can_think=False, result_media=False),
    _rule("gemini", (2, 5), can_think=True, budget_range=(1, 24_576)),
    _rule("gemini", (2, 5), "-lite", budget_range=(512, 24_576)),
    _rule("gemini", (2, 5), "-pro", budget_range=(128, 32_768)),
    _rule("gemini", (3, 0), takes_effort=True, signs_calls=True, result_media=True),
    _rule("gemini", (3, 0), efforts=("minimal", *_LOW_TO_HIGH), budget_range=None),
    _rule("gemini", (3, 0), "-pro", efforts=("low", "high")),
    _rule("gemini", (3, 1), "-pro", efforts=_LOW_TO_HIGH),
    _rule("gemini", (3, 7), efforts=_LOW_TO_HIGH),
    _rule("gpt", can_think=False),
    _rule("gpt", pattern=r"(^|/)o\d", can_think=True, efforts=_LOW_TO_HIGH),
    _rule("gpt", pattern=r"(^|/)o\d", sampling="fixed", takes_stop=False),
    _rule("gpt", (5, 0), can_think=True, efforts=("minimal", *_LOW_TO_HIGH)),
    _rule("gpt", (5, 0), sampling="fixed", takes_stop=False),
    _rule("gpt", (5, 1), efforts=("off", *_LOW_TO_HIGH), sampling="unless_thinking"),
    _rule("gpt", (5, 2), efforts=("off", *_LOW_TO_XHIGH)),
    _rule("gpt", (5, 5), thinks_unasked=True),
    _rule("gpt", (5, 6), efforts=("off", *_LOW_TO_MAX), cache_marks=True),
    _rule("gpt", (5, 0), "codex", efforts=_LOW_TO_HIGH, sampling="fixed"),
    _rule("gpt", (5, 1), "codex-max", efforts=_LOW_TO_XHIGH),
    _rule("gpt", (5, 2), "codex", efforts=_LOW_TO_XHIGH),
    _rule("gpt", (5, 0), "-pro(-|$)", efforts=("high",), sampling="fixed"),
    _rule("gpt", (5, 2), "-pro(-|$)", efforts=("medium", "high", "xhigh")),
    _rule("gpt", (5, 1), r"gpt-5\.\d-chat", efforts=("medium",), sampling="fixed"),
    _rule("gpt", pattern="gpt-5-chat", can_think=False, sampling="free", takes_stop=True),
    _rule("gpt", pattern="-search", searches=True),
    _rule("gpt-oss", efforts=_LOW_TO_HIGH),
    _rule("grok", efforts=_LOW_TO_XHIGH),
    _rule("grok", pattern="grok-3-mini", efforts=("low", "high")),
    _rule("grok", pattern=r"grok-4\.3", efforts=("off", *_LOW_TO_HIGH)),
    _rule("grok", pattern=r"grok-4\.5", efforts=_LOW_TO_HIGH),
    _rule("grok", (3, 0), "^(?!.*(non-reasoning|grok-3(?!-mini)))", takes_stop=False),
    _rule("grok", pattern="non-reasoning", can_think=False),
    _rule("nova", can_think=False, cache_marks=True, result_media=True),
    _rule("nova", (2, 0), can_think=True, efforts=("off", *_LOW_TO_HIGH)),
    _rule("qwen", (3, 5), late_system=False),
    _rule("kimi", pattern="k2-instruct", can_think=False),
    _rule("mistral", late_system=False),
    _rule("mistral", pattern=r"(codes|devs|pix|vox)tral|mistral-large-(latest|2)", can_think=False),
    _rule("mistral", pattern=r"ministral-\d+b-(latest|2)", can_think=False),
    _rule("gemma", pattern="gemma-?[23]", late_system=False, can_think=False),
    _rule("llama", pattern="-(versatile|instant|instruct)", can_think=False),
)


@lru_cache(maxsize=256)
def get_model(name: str) -> Model:
    """What is known of the model with this name, which may have a host's prefix and suffix."""
    name = name.lower()
    family = _family(name.rpartition("/")[2]) or _family(name)
    return _apply_rules(name, family, _version(name, family)) if family else Model()


def model_of(draft: Draft) -> Model:
    """The model that a request is for. If its name says nothing, the row may know its family."""
    model = get_model(draft.request.model)
    if model.family is None and draft.quirks.family:
        return get_model(draft.quirks.family)
    return model


def guest_family(label: str, name: str) -> str | None:
    """The family of a model that speaks another maker's wire, and so labels its state the same.

    Its answers record this family, since the wire's own maker would reject their signatures.
    """
    family = get_model(name).family
    return family if _WIRE_MAKERS.get(label, family) != family else None


def _family(name: str) -> str | None:
    """A distilled model names its teacher after itself, as "qwen3-14b-claude-4.5-distill" does."""
    starts = {
        family: found.start()
        for family, pattern in _FAMILIES.items()
        if (found := re.search(pattern, name))
    }
    return min(starts, key=starts.__getitem__, default=None)


def _version(name: str, family: str) -> Version:
    if found := re.search(f"(?:{_FAMILIES[family]}){_VERSION}", name):
        major = int(found[1])
        if major >= 15:  # a deployment's name may leave out the dot, as "gpt-41-mini" does
            return divmod(major, 10)
        return major, int(found[2] or 0)
    return _NEWEST if family == "claude" else (0, 0)


def _apply_rules(name: str, family: str, version: Version) -> Model:
    model = Model(family=family)
    for rule in _RULES:
        if rule.family == family and version >= rule.since and re.search(rule.pattern, name):
            model = replace(model, **rule.traits)
    return model
