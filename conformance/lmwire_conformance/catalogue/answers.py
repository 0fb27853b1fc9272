"""MAP's rules for reading an answer. Each case accepts what MAP allows, stricter or not."""

from lmwire_conformance.case import Json, request
from lmwire_conformance.catalogue.making import (
    ALL,
    ANTHROPIC,
    BEDROCK,
    CALL,
    CHAT,
    FAILED,
    FRAGMENTING,
    GEMINI,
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
from lmwire_conformance.compare import Want, exactly, holding
from lmwire_conformance.wires import WIRES, chat, gemini
from lmwire_conformance.wires.turn import ID, MODEL, Turn, TurnPart, call, dumps, text, thinking

SEARCH = TurnPart("search", ('{"query": ', '"tides"}'), "srv-1", "web_search")
SEARCHING = (RESPONSES, ANTHROPIC, GEMINI, BEDROCK)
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
        if dialect in (RESPONSES, ANTHROPIC):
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


GROUPS = (parts, edges, thoughts, assembly, shapes, stops)
