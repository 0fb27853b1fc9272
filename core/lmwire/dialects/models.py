"""All that is inferred from a model's name (MAP-7.10). `extensions` overrides the outcome."""

import re

Version = tuple[int, int]

# The first version to have each limit on output tokens (MAP-7.6).
_CLAUDE_CEILINGS = (((4, 6), 128_000), ((3, 7), 64_000), ((3, 5), 8192), ((0, 0), 4096))
_NEWEST = (99, 0)


def _version(family: str, model: str) -> Version | None:
    """The minor number is one or two digits, so a date is never taken for it."""
    found = re.search(family + r"-(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)", model.lower())
    return (int(found[1]), int(found[2] or 0)) if found else None


def _claude_version(model: str) -> Version | None:
    """None for another maker's model. A Claude whose name has no number counts as the newest."""
    if "claude" not in model.lower():
        return None
    return _version("claude(?:-[a-z]+)?", model) or _NEWEST


def claude_ceiling(model: str) -> int | None:
    if (version := _claude_version(model)) is None:
        return None
    if "opus" in model.lower() and (4, 0) <= version < (4, 5):
        return 32_000
    return next(ceiling for since, ceiling in _CLAUDE_CEILINGS if version >= since)


def claude_is_adaptive(model: str) -> bool:
    """Whether it takes an effort rather than a budget."""
    return (_claude_version(model) or (0, 0)) >= (4, 6)


def claude_thinks_unasked(model: str) -> bool:
    return (_claude_version(model) or (0, 0)) >= (5, 0)


def claude_efforts(model: str) -> tuple[str, ...]:
    """Of one that is adaptive."""
    version = _claude_version(model) or _NEWEST
    always = re.search("fable|mythos", model) or (version >= (5, 5) and "haiku" not in model)
    off = () if always else ("off",)
    return (*off, "low", "medium", "high", *(("xhigh",) if version >= (4, 7) else ()), "max")


def claude_rejects_sampling(model: str) -> bool:
    return (4, 7) <= (_claude_version(model) or (0, 0)) < _NEWEST


def gemini_has_levels(model: str) -> bool:
    return (_version("gemini", model) or (0, 0)) >= (3, 0)


def gemini_efforts(model: str) -> tuple[str, ...]:
    version, pro = _version("gemini", model) or (0, 0), "-pro" in model
    middle = ("low", "medium", "high")
    if not gemini_has_levels(model):  # Pro cannot stop thinking, and only Pro takes max's budget
        return ("minimal", *middle, "xhigh", "max") if pro else ("off", "minimal", *middle, "xhigh")
    if pro and version == (3, 0):
        return ("low", "high")
    return middle if pro or version >= (3, 7) else ("minimal", *middle)


def gemini_checks_signatures(model: str) -> bool:
    return gemini_has_levels(model) or bool(re.search("gemini-[a-z-]+-latest", model))


def gpt_has_cache_marks(model: str) -> bool:
    return (5, 6) <= (_version("gpt", model) or (0, 0)) < (35, 0)  # Azure's GPT-3.5 is "gpt-35"


def bedrock_family(model: str) -> str | None:
    """An application profile's ARN names no model, so it has no family."""
    families = ("claude", "nova-2", "nova", "gpt-oss", "gpt")
    return next((name for name in families if name in model), None)
