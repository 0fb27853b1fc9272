"""MAP's rules for reading an answer. Each case accepts what MAP allows, stricter or not."""

from lmwire_conformance.cases.case import Json, request
from lmwire_conformance.cases.catalogue.making import (
    ALL,
    ANTHROPIC,
    BEDROCK,
    CALL,
    CHAT,
    FAILED,
    FRAGMENTING,
    GEMINI,
    INTERACTIONS,
    INVOKE,
    OLLAMA,
    PLAIN,
    RESPONSES,
    TEXT,
    UNASSEMBLED,
    Cases,
    halves,
    said,
    streamed,
    turns,
)
from lmwire_conformance.cases.compare import Want, exactly, holding
from lmwire_conformance.cases.wires import WIRES, chat, gemini
from lmwire_conformance.cases.wires.turn import (
    ID,
    MODEL,
    Turn,
    TurnPart,
    call,
    dumps,
    text,
    thinking,
)

SEARCH = TurnPart("search", ('{"query": ', '"tides"}'), "srv-1", "web_search")
SEARCHING = (RESPONSES, ANTHROPIC, GEMINI, BEDROCK, INTERACTIONS, INVOKE)
_THOUGHT = ("Check the ", "table.")


def parts() -> Cases:
    only_text = {"parts": [{"type": "text"}], "unmapped": []}
    yield from turns("MAP-1", "provider-run-tool", SEARCHING, Turn((SEARCH, TEXT)), only_text)
    only_call = {"parts": [{"type": "tool_call"}], "unmapped": []}
    yield from turns("MAP-1", "caller-run-tool", ALL, Turn((CALL,), "tool_call"), only_call)
    yield from turns(
        "MAP-2", "no-content", ALL, Turn(()), {"parts": [{"type": "text", "text": ""}]}
    )


def edges() -> Cases:
    an_object = Want("an object", lambda value: isinstance(value, dict))
    counts = {"input_tokens": 12, "output_tokens": 7}
    for dialect in ALL:
        content, closing = halves(dialect)
        merged = {**said(PLAIN), "end": {"usage": counts, "provider_data": an_object}}
        yield streamed("MAP-3", "merged-end", dialect, content + closing, merged)
        cut = {**UNASSEMBLED, "partial": {"text": TEXT.whole}}
        yield streamed("MAP-3", "no-end", dialect, content, cut)
        lost = {**FAILED, "error_code": "transport"}
        # Chat has more to send after its finish reason, so the read can fail even there.
        frames = content + closing[: dialect == CHAT]
        yield streamed(
            "MAP-3", "read-error", dialect, frames, lost, extensions={"read_error": True}
        )
        start = {
            "openai_responses": {"id": ID, "model": MODEL},
            "anthropic": {"id": ID, "model": MODEL},
        }
        opens = Want(
            "a start event first", lambda events: events[:1] and events[0]["type"] == "start"
        )
        expect = {**said(PLAIN), "events": opens, **start.get(dialect, {})}
        yield streamed("MAP-4", "one-start", dialect, content + closing, expect)
        if dialect in (RESPONSES, ANTHROPIC, INTERACTIONS, INVOKE):
            yield streamed(
                "MAP-4", "repeated-start", dialect, content[:1] + content + closing, expect
            )
    no_counts = {"usage": exactly({})}
    yield from turns("MAP-3", "no-usage", ALL, Turn((TEXT,), usage=None), no_counts)
    turn = Turn((TEXT,), "length")
    content, closing = halves(CHAT, turn)
    frames = [*content, *closing[:2], chat.chunk(), chat.DONE]
    yield streamed("MAP-3", "null-erases-nothing", CHAT, frames, {**said(turn), "usage": counts})


def _state(kind: str, provider: str, **data: str) -> list[object]:
    return [{"provider": provider, "kind": kind, "data": data}]


def thoughts() -> Cases:
    visible = Turn((thinking(*_THOUGHT), TEXT))
    order = {"parts": [{"type": "thinking"}, {"type": "text"}]}
    yield from turns("MAP-7", "thinking", ALL, visible, order)
    yield from turns("MAP-7", "think-tags", ALL, Turn((text("<think>", "Hm.</think>", "Six."),)))
    signed, hidden = thinking(*_THOUGHT, signature="sig=="), thinking(signature="sig==")
    for dialect, name, block, state in [
        (ANTHROPIC, "signed", signed, _state("thinking_signature", ANTHROPIC, signature="sig==")),
        (ANTHROPIC, "hidden", hidden, _state("redacted_thinking", ANTHROPIC, data="sig==")),
        (
            RESPONSES,
            "signed",
            signed,
            _state("reasoning_item", "openai", encrypted_content="sig=="),
        ),
        (
            RESPONSES,
            "hidden",
            hidden,
            _state("reasoning_item", "openai", encrypted_content="sig=="),
        ),
        (BEDROCK, "signed", signed, holding("sig==")),
        (BEDROCK, "hidden", hidden, holding("sig==")),
        (INTERACTIONS, "signed", signed, holding("sig==")),
        (INTERACTIONS, "hidden", hidden, holding("sig==")),
        (INVOKE, "signed", signed, _state("thinking_signature", ANTHROPIC, signature="sig==")),
        (INVOKE, "hidden", hidden, _state("redacted_thinking", ANTHROPIC, data="sig==")),
    ]:
        expect = {"parts": [{"type": "thinking", "continuation": state}, {"type": "text"}]}
        yield from turns("MAP-7", name, [dialect], Turn((block, TEXT)), expect)
    turn = Turn((call("call-a", "tide", "{}", signature="sig=="),), "tool_call")
    kept = {"parts": [{"continuation": _state("thought_signature", GEMINI, value="sig==")}]}
    yield from turns("MAP-7", "signed-call", [GEMINI], turn, kept)


def assembly() -> Cases:
    other = call("call-b", "wind", '{"port": ', '"Cork", "gust": null}')
    yield from turns("MAP-9", "text", ALL, PLAIN, {"parts": [{"type": "text"}]})
    for dialect in ALL:
        rule = "MAP-20" if dialect == RESPONSES else "MAP-9"  # which has `response.incomplete`
        yield from turns(rule, "token-limit", [dialect], Turn((TEXT,), "length"))
    busy = Turn((thinking(*_THOUGHT), TEXT, CALL, other), "tool_call")
    order = [{"type": kind} for kind in ("thinking", "text", "tool_call", "tool_call")]
    yield from turns("MAP-9", "every-kind", ALL, busy, {"parts": order})
    yield from turns("MAP-9", "no-arguments", ALL, Turn((call("call-a", "now"),), "tool_call"))
    stopped = Turn((CALL,), "stop")
    yield from turns(
        "MAP-9", "stop-after-call", FRAGMENTING, stopped, {"finish_reason": "tool_call"}
    )
    no_id = Turn((call(None, "tide", *CALL.pieces),), "tool_call")
    minted = {"tool_calls": [{"id": "tool_call_0", "name": "tide"}]}
    yield from turns("MAP-9", "no-id", (CHAT, RESPONSES, GEMINI, OLLAMA), no_id, minted)
    nameless = Turn((TEXT, call("call-a", None, *CALL.pieces)), "tool_call")
    # The request offers one tool, so that a guess would be easy.
    tempting = request(tools=[{"type": "function", "name": "tide", "parameters": {}}])
    rest = {**UNASSEMBLED, "partial": {"text": TEXT.whole, "tool_calls": []}}
    yield from turns("MAP-9", "no-name", ALL, nameless, rest, ("stream",), request=tempting)
    void = {**FAILED, "error_code": "provider", "partial": None}
    yield from turns("MAP-9", "no-name", ALL, nameless, void, ("complete",), request=tempting)
    pair = Turn((CALL, other), "tool_call")
    frames = WIRES[CHAT].frames(pair)
    mixed = [frames[at] for at in (0, 1, 5, 2, 6, 3, 7, 4)] + frames[8:]
    yield streamed("MAP-9", "interleaved-calls", CHAT, mixed, said(pair))


def shapes() -> Cases:
    """Beside the reshapings, which every stream gets."""
    turn = Turn((CALL,), "tool_call")
    frames = WIRES[RESPONSES].frames(turn)
    frames[-2]["item"]["arguments"] = CALL.whole.replace(" ", "")
    yield streamed("MAP-20", "same-json-respaced", RESPONSES, frames, said(turn))
    frames = WIRES[RESPONSES].frames(turn)
    frames[-2]["item"]["arguments"] = dumps(dict(reversed(CALL.input.items()))).decode()
    yield streamed(
        "MAP-20", "members-reordered", RESPONSES, frames, {**UNASSEMBLED, "partial": None}
    )
    frames = WIRES[RESPONSES].frames(Turn((thinking("One.", "Two."),)))
    frames[3]["summary_index"] = 1
    summary = [{"type": "summary_text", "text": words} for words in ("One.", "Two.")]
    frames[-2]["item"]["summary"] = frames[-1]["response"]["output"][0]["summary"] = summary
    joined = said(Turn((thinking("One.\nTwo."),)))
    yield streamed("MAP-20", "summary-parts", RESPONSES, frames, joined)
    blocks = (text("Before."), CALL, text("After ", "it."))
    slots: Json = {"parts": [{"text": "Before."}, {"type": "tool_call"}, {"text": "After it."}]}
    yield from turns("MAP-20", "text-around-a-call", [GEMINI], Turn(blocks, "tool_call"), slots)
    frames = [gemini.chunk([{"text": "A"}]), gemini.chunk([{"text": "B"}, {"text": "C"}], "STOP")]
    slots = {"outcome": "done", "parts": [{"text": "AB"}, {"text": "C"}]}
    yield streamed("MAP-20", "first-part-continues", GEMINI, frames, slots)


STOP_AT_7 = request(config={"stop": [" 7"]})
ECHO = Turn((text("5 6", " ", "7 8"),))


def stops() -> Cases:
    yield from turns("MAP-22", "near-miss", ALL, Turn((text("5 6", " "),)), request=STOP_AT_7)
    yield from turns("MAP-22", "not-asked", [CHAT], ECHO, provider="tinker")
    cut = {"text": "5 6", "usage": {"output_tokens": 7}, "response": {"adaptations": None}}
    yield from turns("MAP-22", "echoed", [CHAT], ECHO, cut, provider="tinker", request=STOP_AT_7)


# Token counts: MAP-19, and where lmwire reads more than it asks.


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
    INTERACTIONS: (
        {"total_input_tokens": 90, "total_tool_use_tokens": 10, "total_cached_tokens": 60}
        | {"total_output_tokens": 5, "total_thought_tokens": 15, "total_tokens": 120},
        {"cache_write": None, "reasoning": 15},
    ),
}
_SUBSETS[INVOKE] = _SUBSETS[ANTHROPIC]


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


GROUPS = (parts, edges, thoughts, assembly, shapes, stops, counters, stricter_counters)
