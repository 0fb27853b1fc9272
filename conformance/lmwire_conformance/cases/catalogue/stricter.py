"""lmwire's own rules for reading: no caller gets what looks like a finished answer and is not."""

from lmwire_conformance.cases.case import Json
from lmwire_conformance.cases.catalogue.answers import ECHO, SEARCH, SEARCHING, STOP_AT_7
from lmwire_conformance.cases.catalogue.any_dialect import no_answer
from lmwire_conformance.cases.catalogue.errors import envelope
from lmwire_conformance.cases.catalogue.making import (
    ALL,
    ANTHROPIC,
    BEDROCK,
    CALL,
    CHAT,
    FAILED,
    FILTERING,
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
from lmwire_conformance.cases.compare import Want, anything_but, exactly, holding
from lmwire_conformance.cases.wires import WIRES, chat, gemini
from lmwire_conformance.cases.wires.turn import ID, MODEL, Turn, TurnPart, call, text

OVERLOADED: dict[str, Json] = {
    CHAT: envelope(CHAT, "server_error", "Overloaded."),
    RESPONSES: {"type": "error", "code": "server_error", "message": "Overloaded."},
    ANTHROPIC: envelope(ANTHROPIC, "overloaded_error", "Overloaded."),
    GEMINI: envelope(GEMINI, "UNAVAILABLE", "Overloaded."),
    BEDROCK: {"serviceUnavailableException": {"message": "Overloaded."}},
    OLLAMA: {"error": "Overloaded."},
    INTERACTIONS: {"event_type": "error", **envelope(CHAT, "service_unavailable", "Overloaded.")},
    INVOKE: {"serviceUnavailableException": {"message": "Overloaded."}},
}
_PARTIAL = {"partial": {"text": TEXT.whole, "finish_reason": anything_but("stop")}}


def arguments() -> Cases:
    cut, garbled = call("call-a", "tide", *CALL.pieces[:2]), call("call-a", "tide", "{port: ", "1}")
    for name, block, finish in [("cut", cut, "length"), ("garbled", garbled, "tool_call")]:
        reason = {"finish_reason": "length"} if finish == "length" else {}
        expect = {**UNASSEMBLED, "partial": {"text": TEXT.whole, "tool_calls": [], **reason}}
        turn = Turn((TEXT, block), finish)
        yield from turns("LW-1", name, FRAGMENTING, turn, expect, ("stream",))
        yield from turns("LW-1", name, (CHAT, RESPONSES), turn, UNASSEMBLED, ("complete",))
    null = Turn((call("call-a", "now", "null"),), "tool_call")
    yield from turns("LW-1", "null", [CHAT], null, {"tool_calls": [{"input": exactly({})}]})


def early_ends() -> Cases:
    for dialect in ALL:
        content, closing = halves(dialect)
        yield streamed("LW-2", "partial-is-no-stop", dialect, content, FAILED | _PARTIAL)
        torn = WIRES[dialect].join(closing[:1])[:-9]
        yield streamed("LW-2", "mid-frame", dialect, [*content, torn], UNASSEMBLED | _PARTIAL)
        if dialect not in (BEDROCK, INVOKE):
            unended = WIRES[dialect].stream(PLAIN).rstrip()
            yield streamed("LW-2", "no-last-line-end", dialect, [unended], said(PLAIN))
    content, closing = halves(CHAT)
    yield streamed("LW-2", "usage-is-no-end", CHAT, [*content, closing[1]], UNASSEMBLED | _PARTIAL)


def no_answers() -> Cases:
    for dialect in ALL:
        yield from no_answer(dialect)
        other = WIRES[ANTHROPIC if dialect == CHAT else CHAT].stream(PLAIN)
        yield streamed("LW-3", "another-dialect", dialect, [other], FAILED)


def hidden_errors() -> Cases:
    cause = {**FAILED, "message": holding("Overloaded.")}
    for dialect, error in OVERLOADED.items():
        content, _ = halves(dialect)
        frames = [*content, error, *([chat.DONE] if dialect == CHAT else [])]
        code = "provider" if dialect == OLLAMA else "server"
        yield streamed("LW-4", "error-frame", dialect, frames, {**cause, "error_code": code})
    content, (last,) = halves(RESPONSES)
    body = {**last["response"], "status": "failed", **OVERLOADED[CHAT]}
    frames = [*content, {"type": "response.failed", "response": body}]
    yield streamed("LW-4", "response-failed", RESPONSES, frames, {**cause, "error_code": "server"})
    words = {CHAT: "error", GEMINI: "MALFORMED_FUNCTION_CALL", BEDROCK: "malformed_model_output"}
    words[INTERACTIONS] = "failed"
    for dialect, word in words.items():
        yield from turns("LW-4", "failing-finish-reason", [dialect], Turn((TEXT,), word), FAILED)


def endings() -> Cases:
    for dialect in (each for each in ALL if each != GEMINI):  # which has no terminator
        frames, lost = WIRES[dialect].frames(PLAIN), {"read_error": True}
        yield streamed("LW-5", "late-read-error", dialect, frames, said(PLAIN), extensions=lost)
    yield from turns("LW-6", "safety-stop", FILTERING, Turn((TEXT,), "content_filter"))
    yield from turns("LW-7", "pause", [ANTHROPIC, INVOKE], Turn((TEXT,), "pause"))
    refusal = Turn((TurnPart("refusal", ("I will ", "not.")),))
    yield from turns(
        "LW-8", "refusal", (CHAT, RESPONSES), refusal, {"parts": [{"type": "refusal"}]}
    )


def sizes() -> Cases:
    limit = {**FAILED, "error_code": "limit"}
    calls = tuple(call(f"call-{n}", "now", "{}") for n in range(5))
    deep = call("call-a", "tide", '{"a": ' * 9, "1", "}" * 9)
    rows: list[tuple[str, int, Turn]] = [
        ("frame_bytes", 1000, Turn((text("x" * 2000),))),
        ("response_bytes", 2000, Turn((text(*["tide "] * 40),))),
        ("parts", 3, Turn(calls, "tool_call")),
        ("nesting", 4, Turn((deep,), "tool_call")),
    ]
    for dialect in ALL:
        for name, most, turn in rows:
            frames, limits = WIRES[dialect].frames(turn), {"limits": {name: most}}
            yield streamed("LW-9", name, dialect, frames, limit, extensions=limits)
    endless = Turn(
        (call("call-a", "tide", '{"a": ', "[" * 50_000 + "]" * 50_000, "}"),), "tool_call"
    )
    yield streamed("LW-9", "default-nesting", CHAT, WIRES[CHAT].frames(endless), FAILED)
    long = Turn((text("tide " * 40_000),))
    yield streamed("LW-9", "long-frame-within-limits", CHAT, WIRES[CHAT].frames(long), said(long))


def more_is_read() -> Cases:
    yield from turns("LW-11", "identity", (CHAT, GEMINI), PLAIN, {"id": ID, "model": MODEL})
    for dialect in ALL:
        yield streamed("LW-14", "whole-body", dialect, [WIRES[dialect].body(PLAIN)], said(PLAIN))
        content, closing = halves(dialect)
        news: Json = {"hologram": {"n": 1}}
        if dialect != BEDROCK:
            news["event_type" if dialect == INTERACTIONS else "type"] = "hologram"
        yield streamed("LW-16", "new-event", dialect, [*content, news, *closing], said(PLAIN))
    listed = {**said(PLAIN), "unmapped": Want("an entry", bool)}
    odd = {"type": "hologram", "id": "h"}
    for dialect, frame in {
        RESPONSES: {"type": "response.output_item.done", "output_index": 1, "item": odd},
        ANTHROPIC: {"type": "content_block_start", "index": 1, "content_block": odd},
        GEMINI: gemini.chunk([{"hologram": {}}]),
        BEDROCK: {"contentBlockDelta": {"contentBlockIndex": 1, "delta": {"hologram": {}}}},
        INTERACTIONS: {"event_type": "step.start", "index": 1, "step": odd},
        INVOKE: {"type": "content_block_start", "index": 1, "content_block": odd},
    }.items():
        content, closing = halves(dialect)
        yield streamed("LW-16", "new-content", dialect, [*content, frame, *closing], listed)


def nothing_is_lost() -> Cases:
    for reason in ("length", "content_filter"):
        turn = Turn((TEXT,), reason)
        content, closing = halves(CHAT, turn)
        frames = [*content, closing[0], chat.chunk("stop"), *closing[1:]]
        yield streamed("LW-18", f"stop-after-{reason}", CHAT, frames, said(turn))
    turn = Turn((CALL,), "tool_call")
    frames = WIRES[CHAT].frames(turn)
    frames[3] = chat.call_chunk(0, CALL.pieces[1], "", "")
    yield streamed("LW-18", "empty-id-and-name", CHAT, frames, said(turn))
    kept = {"response": {"message": {"continuation": holding("tides")}}}
    yield from turns("LW-19", "provider-run-block", SEARCHING, Turn((SEARCH, TEXT)), kept)
    frames = WIRES[CHAT].frames(turn)
    frames[1]["choices"][0]["delta"]["tool_calls"][0]["extra_content"] = {
        "google": {"thought_signature": "sig=="}
    }
    yield streamed("LW-19", "extra-content", CHAT, frames, {**said(turn), "keeps": "sig=="})
    content, closing = halves(CHAT)
    details = chat.chunk(reasoning_details=[{"type": "reasoning.encrypted", "data": "sig=="}])
    frames = [content[0], details, *content[1:], *closing]
    yield streamed("LW-19", "reasoning-details", CHAT, frames, {**said(PLAIN), "keeps": "sig=="})
    # Responses takes no stop sequences, so a client cuts there, in a step that a subject may
    # keep out of `replay_stream`.
    for dialect in (each for each in ALL if each != RESPONSES):
        expect, frames = {**said(ECHO), "text": "5 6"}, WIRES[dialect].frames(ECHO)
        yield streamed("LW-20", "echoed-stop", dialect, frames, expect, request=STOP_AT_7)


GROUPS = (
    arguments,
    early_ends,
    no_answers,
    hidden_errors,
    endings,
    sizes,
    more_is_read,
    nothing_is_lost,
)
