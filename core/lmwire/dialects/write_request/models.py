"""All that is inferred from a model's name (MAP-7.10), as one table.

A name gives a family and a version. Every rule that matches them then applies, in order, so a
later rule overrides an earlier one. Only a version that is listed here gets the rules that change
or refuse a setting. Any other is sent what the caller asked, and `refit` learns from its errors.

Each group of rows names its sources: pydantic-ai 2.85's `profiles`, litellm 1.115's table of
models, the vendor's SDK, the recorded exchanges, or a public report.
"""

import re
from functools import lru_cache
from math import inf
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

Version = tuple[int, int]


class StrictLimits(Struct, frozen=True):
    """How much Claude's strict decoding takes, counted over all the schemas of a request."""

    tools: float = 20
    optional: float = 24  # parameters that are not required
    unions: float = 16  # parameters that have several types


NO_STRICT_TOOLS = StrictLimits(tools=0)


class Model(Struct, frozen=True, kw_only=True, cache_hash=True):
    """What one model takes, on a wire. How one host of that wire differs is in its row."""

    family: str | None = None
    known: bool = False  # whether the table lists this version
    open_weights: bool = False  # it takes its earlier thinking back as text, with no signature
    output_limit: int | None = None  # in tokens, thinking included
    # Reasoning
    can_think: bool = True
    thinks_unasked: bool = False
    efforts: tuple[str, ...] | None = None  # in rising order
    takes_effort: bool = False  # Claude and Gemini: an effort rather than a budget
    budget_as_effort: bool = False  # it takes no budget, even if the caller gives one
    off_word: str = "disabled"  # Claude: the type of thinking that turns it off
    budget_range: tuple[int, int] | None = None
    signs_calls: bool = False  # Gemini: an earlier call must carry a signature
    binds_thinking: bool = False  # Claude: a signature also covers all that came before it
    stale_thinking: bool = False  # Claude has said that what came before a signature has changed
    reads_sealed: bool = True  # False: the conversation's sealed reasoning is another host's
    # Tools
    takes_forced_call: bool = True
    thinks_when_forced: bool = True
    # On OpenAI's Chat, functions go with any effort, with none set, or only with reasoning off.
    effort_with_tools: Literal["any", "unset", "off"] = "any"
    mixes_tools: bool = True  # Gemini: functions together with builtin tools or a JSON answer
    strict_limits: StrictLimits | None = None
    takes_bounds: bool = True  # False: it cannot compile a parameter's pattern, format or length
    # Settings
    rejects: tuple[str, ...] = ()  # by their names in Config
    ranges: tuple[tuple[str, float, float], ...] = ()  # a setting, its least value and its most
    limit_field: str | None = None  # on Chat: its own name for `max_tokens`
    sampling: Literal["free", "unless_thinking", "fixed"] = "free"
    temperature_with_top_p: bool = True
    takes_stop: bool = True
    cache_marks: bool = False  # the request can say where the cached prefix ends
    long_cache: bool = False  # on Bedrock: a mark can last an hour
    searches: bool = False  # on Chat: it takes `web_search_options`
    # Messages
    takes_prefill: bool = True  # the conversation may end with an answer for it to continue
    takes_system: bool = True
    user_after_results: bool = True  # False: an answer must come between them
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

_WIRE_MAKERS = {"anthropic": "claude", "openai": "gpt"}  # by the label of the wire's state

_LOW_TO_HIGH = ("low", "medium", "high")
_LOW_TO_XHIGH = (*_LOW_TO_HIGH, "xhigh")
_LOW_TO_MAX = (*_LOW_TO_XHIGH, "max")
_OPEN_FAMILIES = ("gpt-oss", "deepseek", "qwen", "glm", "kimi", "minimax", "mistral", "gemma")

_PENALTIES = ("frequency_penalty", "presence_penalty")
_EFFORT = ("reasoning.effort",)
_GROK_WITHOUT_EFFORT = r"grok-(4\.20(?!-multi)|code|build|4(-1)?(-fast)?(-latest)?$)"

# The versions that the rules were checked for: a family, a pattern in the name, and the numbers.
# fmt: off
_KNOWN = (
    ("claude", "", "3.0 3.5 3.7 4.0 4.5"),
    ("claude", "opus", "4.1 4.6 4.7 4.8 5.0 5.5 5.6"),
    ("claude", "sonnet", "4.6 5.0 5.5 5.6"),
    ("claude", "haiku", "5.5"),
    ("claude", "fable|mythos", "5.0 5.1 5.2"),
    ("gemini", "-(pro|flash)", "1.0 1.5 2.0 2.5 3.0 3.1"),
    ("gemini", "-flash", "3.5 3.6 3.7 3.8"),
    ("gemini", "argon|carbon|hydrogen|neon", "4.0"),
    ("gpt", "", "3.5 4.0 4.1 4.5 5.0 5.1 5.2 5.3 5.4 5.5 5.6"),
    ("gpt", r"(^|/)o[134](-|$)", "1.0 3.0 4.0"),
    ("gpt", "astra|sol|luna", "6.0"),
    ("gpt", "sol|terra", "6.1"),
    ("gpt", "astra|sol", "6.2"),
    ("gpt", "astra", "6.3"),
    ("grok", "", "2.0 3.0 4.0 4.1 4.20 4.3 4.5 4.6 4.7"),
    ("grok", "grok-(code-fast|build-0)", "0.0"),
    ("nova", "nova-(micro|lite|pro|premier)", "0.0"),
    ("nova", "nova-2-(lite|pro)", "2.0"),
    ("gemma", "", "2.0 3.0 4.0"),
)
# fmt: on
# These families have no line of versions, so each of their rules names the models that it is for.
_NAMED_BY_RULE = ("gpt-oss", "deepseek", "qwen", "glm", "kimi", "minimax", "mistral", "llama")

# How a family spells things, which holds for versions that are not known too. No setting is lost.
_MANNERS = (
    *(_rule(family, open_weights=True) for family in _OPEN_FAMILIES),
    _rule("claude", cache_marks=True, long_cache=True, result_media=True),
    _rule("claude", takes_effort=True, thinks_unasked=True),  # so that "off" is said outright
    _rule("gemini", pattern="gemini-([a-z-]+-latest|helium)", signs_calls=True),
    _rule("gemini", (3, 0), takes_effort=True, signs_calls=True, result_media=True),
    _rule("gpt", (5, 6), cache_marks=True),
    _rule("gpt", pattern="-search", searches=True),
    _rule("nova", cache_marks=True, result_media=True),
    _rule("qwen", (3, 5), late_system=False),
    _rule("mistral", late_system=False),
)

_RULES = (
    # Claude up to 4.1: Anthropic's SDK and the recorded exchanges.
    _rule("claude", output_limit=4096, can_think=False, takes_effort=False, thinks_unasked=False),
    _rule("claude", long_cache=False, thinks_when_forced=False, sampling="unless_thinking"),
    _rule("claude", strict_limits=NO_STRICT_TOOLS),
    _rule("claude", (3, 5), output_limit=8192),
    _rule("claude", (3, 7), output_limit=64_000, can_think=True),
    _rule("claude", (4, 0), "opus", output_limit=32_000),
    _rule("claude", (4, 1), temperature_with_top_p=False, strict_limits=StrictLimits()),
    # Later Claude: pydantic-ai. litellm agrees, and is the source for prefills.
    _rule("claude", (4, 5), output_limit=64_000, long_cache=True),
    _rule("claude", (4, 6), output_limit=128_000, takes_effort=True, budget_as_effort=True),
    _rule("claude", (4, 6), takes_prefill=False, thinks_when_forced=True),
    _rule("claude", (4, 6), efforts=("off", *_LOW_TO_HIGH, "max")),
    _rule("claude", (4, 7), efforts=("off", *_LOW_TO_MAX), sampling="fixed"),
    _rule("claude", (4, 8), late_system=True),
    _rule("claude", (5, 0), thinks_unasked=True),
    _rule("claude", (5, 0), "fable|mythos", efforts=_LOW_TO_MAX),
    _rule("claude", (5, 1), binds_thinking=True, takes_forced_call=False),
    _rule("claude", (5, 1), r"mythos-5[-.]1", binds_thinking=False),
    _rule("claude", (5, 5), "opus", efforts=_LOW_TO_MAX),
    _rule("claude", (5, 5), "haiku", takes_forced_call=True),
    _rule("claude", (5, 5), "sonnet", off_word="between_tools"),
    _rule("claude", (5, 6), efforts=_LOW_TO_MAX, strict_limits=StrictLimits(256, inf, inf)),
    # Sonnet 5 and 5.5 take a late system message and then ignore it: pydantic-ai, against litellm.
    _rule("claude", (5, 0), "sonnet", late_system=None),
    _rule("claude", (5, 6), "sonnet", late_system=True),
    # Gemini: pydantic-ai. Limits are litellm's, and prefills are from LibreChat's reports.
    _rule("gemini", can_think=False, result_media=False, mixes_tools=False, output_limit=8192),
    _rule("gemini", efforts=("off", "minimal", *_LOW_TO_XHIGH)),
    _rule("gemini", (2, 5), can_think=True, budget_range=(1, 24_576), output_limit=65_536),
    _rule("gemini", (2, 5), "-lite", budget_range=(512, 24_576)),
    _rule("gemini", (2, 5), "-pro", budget_range=(128, 32_768), efforts=("minimal", *_LOW_TO_MAX)),
    _rule("gemini", (3, 0), result_media=True, mixes_tools=True),
    _rule("gemini", (3, 0), efforts=("minimal", *_LOW_TO_HIGH), budget_range=None),
    _rule("gemini", (3, 0), "-pro", efforts=("low", "high")),
    _rule("gemini", (3, 1), "-pro", efforts=_LOW_TO_HIGH),
    _rule("gemini", (3, 1), "-lite-image", efforts=("minimal", "high")),
    _rule("gemini", (2, 5), "-image", output_limit=32_768),
    _rule("gemini", (3, 5), "-lite", takes_prefill=False, rejects=_PENALTIES),
    _rule("gemini", (3, 6), takes_prefill=False, rejects=_PENALTIES),
    _rule("gemini", (3, 7), efforts=_LOW_TO_HIGH),
    _rule("gemini", (4, 0), output_limit=1_048_576),
    _rule("gemini", (4, 0), "hydrogen|neon", efforts=_LOW_TO_XHIGH),
    # GPT: pydantic-ai for efforts and sampling, litellm for limits, the exchanges for `stop`.
    _rule("gpt", can_think=False),
    _rule("gpt", pattern=r"gpt-(3\.?5|4)-turbo", output_limit=4096),
    _rule("gpt", pattern="gpt-4o", output_limit=16_384),
    _rule("gpt", pattern="gpt-4o-2024-05-13", output_limit=4096),
    _rule("gpt", (4, 1), r"gpt-4\.?1", output_limit=32_768),
    _rule("gpt", pattern=r"(^|/)o\d", can_think=True, efforts=_LOW_TO_HIGH, output_limit=100_000),
    _rule("gpt", pattern=r"(^|/)o\d", sampling="fixed", takes_stop=False),
    _rule("gpt", pattern="o1-(mini|preview)", takes_system=False, rejects=_EFFORT),
    _rule("gpt", pattern="o1-mini", output_limit=65_536),
    _rule("gpt", (5, 0), can_think=True, efforts=("minimal", *_LOW_TO_HIGH), output_limit=128_000),
    _rule("gpt", (5, 0), sampling="fixed", takes_stop=False),
    _rule("gpt", (5, 1), efforts=("off", *_LOW_TO_HIGH), sampling="unless_thinking"),
    _rule("gpt", (5, 2), efforts=("off", *_LOW_TO_XHIGH)),
    _rule("gpt", (5, 5), thinks_unasked=True),
    _rule("gpt", (5, 6), efforts=("off", *_LOW_TO_MAX)),
    _rule("gpt", (6, 0), "astra", efforts=_LOW_TO_MAX, sampling="fixed"),
    _rule("gpt", (6, 1), "sol", efforts=_LOW_TO_MAX, sampling="fixed"),
    _rule("gpt", (5, 0), "codex", efforts=_LOW_TO_HIGH, sampling="fixed"),
    _rule("gpt", (5, 1), "codex-max", efforts=_LOW_TO_XHIGH),
    _rule("gpt", (5, 2), "codex", efforts=_LOW_TO_XHIGH),
    _rule("gpt", (5, 3), "codex", efforts=("off", *_LOW_TO_XHIGH), sampling="unless_thinking"),
    _rule("gpt", (5, 0), "-pro(-|$)", efforts=("high",), sampling="fixed"),
    _rule("gpt", (5, 0), "gpt-5-pro(-|$)", output_limit=272_000),
    _rule("gpt", (5, 2), "-pro(-|$)", efforts=("medium", "high", "xhigh")),
    _rule("gpt", (5, 1), r"gpt-5\.\d-chat", efforts=("medium",), sampling="fixed"),
    _rule("gpt", pattern="gpt-5-chat", can_think=False, sampling="free", takes_stop=True),
    _rule("gpt", (5, 0), r"gpt-5(\.\d)?-chat", output_limit=16_384),
    # Functions on Chat: OpenAI's error, as reported to openai-openapi and to litellm.
    _rule("gpt", (5, 4), effort_with_tools="unset"),
    _rule("gpt", (5, 6), effort_with_tools="off"),
    _rule("gpt-oss", efforts=_LOW_TO_HIGH),  # Groq's SDK
    # Grok and Gemma: pydantic-ai. Grok's penalties are from xAI's error, as reported to LobeHub.
    _rule("grok", efforts=_LOW_TO_XHIGH),
    _rule("grok", pattern="grok-3-mini", efforts=("off", "low", "high")),
    _rule("grok", pattern=r"grok-4\.3", efforts=("off", *_LOW_TO_HIGH)),
    _rule("grok", pattern=r"grok-4\.[56]", efforts=_LOW_TO_HIGH),
    _rule("grok", pattern=r"^(?!.*grok-(2|4\.20.*non-reasoning))", takes_stop=False),
    _rule("grok", pattern="grok-(?!2)", rejects=_PENALTIES),
    _rule("grok", pattern=_GROK_WITHOUT_EFFORT, rejects=_PENALTIES + _EFFORT),
    _rule("grok", pattern="non-reasoning", can_think=False),
    _rule("gemma", pattern="gemma-?[23]", late_system=False, can_think=False),
    _rule("gemma", (4, 0), takes_effort=True, budget_as_effort=True),
    # The rest: litellm.
    _rule("nova", can_think=False, output_limit=10_000),
    _rule("nova", (2, 0), can_think=True, efforts=("off", *_LOW_TO_HIGH), output_limit=64_000),
    _rule("deepseek", pattern="^deepseek-chat$", output_limit=8192),
    _rule("deepseek", pattern="^deepseek-reasoner$", output_limit=65_536),
    _rule("kimi", pattern="k2-instruct", can_think=False),
    _rule("mistral", pattern=r"(codes|pix|vox)tral|mistral-large-2", can_think=False),
    _rule("mistral", pattern="devstral(?!.*latest)", can_think=False),
    _rule("mistral", pattern=r"ministral-\d+b-(latest|2)", can_think=False),
    _rule("llama", pattern=r"llama-?[234].*-(versatile|instant|instruct)", can_think=False),
)

# What a wire's own service withholds from a model that has it elsewhere. Bedrock's rows are from
# pydantic-ai, and Gemini's is from its error.
_ON_BEDROCK = (
    *(_rule(family, takes_stop=False) for family in ("gpt-oss", "qwen", "gemma", "minimax")),
    _rule("deepseek", pattern="v3", takes_stop=False),
    _rule("mistral", pattern="(devs|magis|minis|vox)tral|large-3", takes_stop=False),
    _rule("mistral", pattern="mistral-7b|mixtral", takes_system=False),
    _rule("claude", pattern=r"opus-4-1|fable-5", strict_limits=NO_STRICT_TOOLS),
    _rule("nova", strict_limits=NO_STRICT_TOOLS),
    _rule("llama", strict_limits=NO_STRICT_TOOLS),
)
_RULES_BY_DIALECT = {
    "bedrock": _ON_BEDROCK,
    "bedrock_anthropic": _ON_BEDROCK,
    "gemini": (_rule("gemma", pattern="gemma-?[23]", takes_system=False),),
}


@lru_cache(maxsize=256)
def get_model(name: str, dialect: str = "") -> Model:
    """What is known of the model with this name, which may have a host's prefix and suffix."""
    name = name.lower()
    family = _family(name.rpartition("/")[2]) or _family(name)
    if family is None:
        return Model()
    version = _version(name, family)
    known = _is_known(name, family, version)
    model = Model(family=family, known=known)
    rules = _MANNERS
    if known:
        rules += _RULES + _RULES_BY_DIALECT.get(dialect, ())
    for rule in rules:
        if rule.family == family and version >= rule.since and re.search(rule.pattern, name):
            model = replace(model, **rule.traits)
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
    return 0, 0


def _is_known(name: str, family: str, version: Version) -> bool:
    number = f"{version[0]}.{version[1]}"
    return family in _NAMED_BY_RULE or any(
        family == listed and number in numbers.split() and re.search(pattern, name)
        for listed, pattern, numbers in _KNOWN
    )
