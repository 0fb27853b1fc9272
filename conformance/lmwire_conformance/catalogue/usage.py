"""Token counts: MAP-19, and where lmwire reads more than it asks."""

from lmwire_conformance.case import Json
from lmwire_conformance.catalogue.making import (
    ANTHROPIC,
    BEDROCK,
    CHAT,
    GEMINI,
    OLLAMA,
    PLAIN,
    RESPONSES,
    TEXT,
    Cases,
    said,
    streamed,
    turns,
)
from lmwire_conformance.wires import WIRES
from lmwire_conformance.wires.turn import Turn


def _counts(
    input: int | None, output: int | None, total: int | None, **subsets: int | None
) -> Json:
    named = {"input": input, "output": output, "total": total, **subsets}
    return {"usage": {f"{name}_tokens": count for name, count in named.items()}}


def _chat(prompt: int, completion: int, total: int, read: Json, written: Json) -> Json:
    details = {"prompt_tokens_details": read, "completion_tokens_details": written}
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": total,
    } | details


def _case(
    rule: str, name: str, dialect: str, usage: Json, expect: Json, provider: str | None = None
) -> Cases:
    return turns(rule, name, [dialect], Turn((TEXT,), usage=usage), expect, provider=provider)


_CACHED, _REASONED = {"cached_tokens": 60, "cache_write_tokens": 30}, {"reasoning_tokens": 15}
_APART = _chat(100, 5, 120, {}, _REASONED)
# On every wire: 100 tokens in, of which 60 from the cache, and 20 out.
_SUBSETS: dict[str, tuple[Json, dict[str, int | None]]] = {
    CHAT: (_chat(100, 20, 120, _CACHED, _REASONED), {"cache_write": 30, "reasoning": 15}),
    RESPONSES: (
        {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
        | {"input_tokens_details": _CACHED, "output_tokens_details": _REASONED},
        {"cache_write": 30, "reasoning": 15},
    ),
    ANTHROPIC: (
        {"input_tokens": 10, "output_tokens": 20}
        | {"cache_read_input_tokens": 60, "cache_creation_input_tokens": 30},
        {"cache_write": 30, "reasoning": None},
    ),
    GEMINI: (
        {"promptTokenCount": 90, "toolUsePromptTokenCount": 10, "cachedContentTokenCount": 60}
        | {"candidatesTokenCount": 5, "thoughtsTokenCount": 15, "totalTokenCount": 120},
        {"cache_write": None, "reasoning": 15},
    ),
    BEDROCK: (
        {"inputTokens": 10, "outputTokens": 20, "totalTokens": 120}
        | {"cacheReadInputTokens": 60, "cacheWriteInputTokens": 30},
        {"cache_write": 30, "reasoning": None},
    ),
}


def counters() -> Cases:
    for dialect, (usage, subsets) in _SUBSETS.items():
        expect = _counts(100, 20, 120, cache_read=60, **subsets)
        yield from _case("MAP-19", "subsets", dialect, usage, expect)
    audio = {"audio_tokens": 4}
    flat = {**WIRES[CHAT].usage, "cached_tokens": 8}
    for name, dialect, usage, expect in [
        (
            "audio",
            CHAT,
            _chat(9, 5, 14, audio, audio),
            _counts(9, 5, 14, input_audio=4, output_audio=4),
        ),
        ("flat-cache-counter", CHAT, flat, _counts(12, 7, 19, cache_read=8, reasoning=None)),
        (
            "cache-over-input",
            CHAT,
            _chat(9, 5, 14, _CACHED, {}),
            _counts(None, 5, 14, cache_read=60),
        ),
        (
            "reasoning-over-output",
            CHAT,
            _chat(9, 5, 14, {}, _REASONED),
            _counts(9, None, 14, reasoning=15),
        ),
        ("total-disagrees", CHAT, _chat(9, 5, 99, {}, {}), _counts(None, None, 99)),
        (
            "missing-is-zero",
            GEMINI,
            {"promptTokenCount": 9, "totalTokenCount": 9},
            _counts(9, 0, 9),
        ),
        ("missing-term", OLLAMA, {"eval_count": 7}, _counts(None, 7, None)),
    ]:
        yield from _case("MAP-19", name, dialect, usage, expect)
    yield from _case("MAP-19", "reasoning-apart-xai", CHAT, _APART, _counts(100, 20, 120), "xai")


def stricter_counters() -> Cases:
    yield from _case("LW-13", "reasoning-apart", CHAT, _APART, _counts(100, 20, 120, reasoning=15))
    bare = {"input_tokens": 12, "output_tokens": 7}
    yield from _case("LW-12", "no-cache-counters", ANTHROPIC, bare, _counts(12, 7, 19))
    frames = WIRES[ANTHROPIC].frames(PLAIN)
    frames[-2]["usage"] = {"output_tokens": 7}
    yield streamed("LW-12", "input-at-start", ANTHROPIC, frames, said(PLAIN) | _counts(12, 7, 19))


GROUPS = (counters, stricter_counters)
