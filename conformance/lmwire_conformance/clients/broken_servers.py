"""Ways in which real servers stray from their wire. A client that copes with them is tolerant."""

from collections.abc import Iterator

from lmwire_conformance.case import Case, Json
from lmwire_conformance.catalogue.making import (
    ANTHROPIC,
    CALL,
    CHAT,
    FAILED,
    GEMINI,
    PLAIN,
    RESPONSES,
    TEXT,
    Cases,
    streamed,
)
from lmwire_conformance.catalogue.stricter import OVERLOADED
from lmwire_conformance.clients.making import OTHER_CALL, frames_of, meaning
from lmwire_conformance.rules import TOLERANCE
from lmwire_conformance.wires import WIRES, chat
from lmwire_conformance.wires.turn import Frame, Turn, call, dumps, sse

_ONE_CALL = Turn((CALL,), "tool_call")
_TWO_CALLS = Turn((CALL, OTHER_CALL), "tool_call")


def broken_servers() -> Cases:
    """Every case of tolerance."""
    for group in (_chat_calls, _chat_endings, _responses, _anthropic, _gemini):
        yield from group()
    for dialect in (CHAT, RESPONSES, ANTHROPIC):
        why = "The server ignores `stream` and sends one JSON body."
        yield _case("whole-body", dialect, why, [WIRES[dialect].body(PLAIN)], meaning(PLAIN))


def _case(name: str, dialect: str, why: str, frames: list[Frame], expect: Json) -> Case:
    return streamed(TOLERANCE, name, dialect, frames, expect, why=why)


def _call_deltas(frames: list[Frame]) -> Iterator[Json]:
    for frame in frames[: -chat.WIRE.closing]:
        yield from frame["choices"][0]["delta"].get("tool_calls", ())


def _chat_calls() -> Cases:
    frames = frames_of(CHAT, _TWO_CALLS)
    for delta in _call_deltas(frames):
        del delta["index"]
    yield _case("calls-without-index", CHAT, "No call has an index.", frames, meaning(_TWO_CALLS))

    whole = [chat.call_chunk(0, each.whole, each.id, each.name) for each in _TWO_CALLS.blocks]
    opening, *_, finish, usage, done = frames_of(CHAT, _TWO_CALLS)
    closing = [finish, usage, done]
    why = "Two whole calls, each with its own id, both have the index 0."
    yield _case("calls-share-an-index", CHAT, why, [opening, *whole, *closing], meaning(_TWO_CALLS))

    def one_call(name: str, why: str, deltas: list[Frame]) -> Case:
        return _case(name, CHAT, why, [opening, *deltas, *closing], meaning(_ONE_CALL))

    deltas = [chat.call_chunk(0, piece, CALL.id, CALL.name) for piece in CALL.pieces]
    yield one_call("id-and-name-repeated", "Every fragment restates the id and name.", deltas)
    rest = [chat.call_chunk(0, piece, "", "") for piece in CALL.pieces[1:]]
    yield one_call("id-and-name-empty", "Later fragments have an empty name.", [deltas[0], *rest])
    deltas = [*frames_of(CHAT, _ONE_CALL)[1:-3], chat.call_chunk(0, CALL.whole)]
    yield one_call("arguments-sent-twice", "The whole arguments follow their fragments.", deltas)
    deltas = frames_of(CHAT, Turn((call(None, "tide", *CALL.pieces),)))[1:-3]
    yield one_call("call-without-id", "The call has no id.", deltas)
    delta = chat.call_chunk(0, "", CALL.id, CALL.name)
    delta["choices"][0]["delta"]["tool_calls"][0]["function"]["arguments"] = CALL.input
    yield one_call("arguments-as-object", "The arguments are an object, not JSON text.", [delta])


def _chat_endings() -> Cases:
    *content, finish, usage, done = frames_of(CHAT, PLAIN)
    why = "The body ends after the finish reason and the usage."
    yield _case("no-done", CHAT, why, [*content, finish, usage], meaning(PLAIN))
    why = "[DONE] comes, but no finish reason did."
    expect = {"outcome": "done", "text": TEXT.whole}
    yield _case("no-finish-reason", CHAT, why, [*content, usage, done], expect)
    why = "A closing `stop` follows the finish reason `length`."
    frames = [*content, chat.chunk("length"), finish, usage, done]
    yield _case("stop-after-length", CHAT, why, frames, meaning(Turn((TEXT,), "length")))
    gives_up = {**FAILED, "frame": len(content)}
    for word in ("error", "abort"):
        why = f"The server gives up with the finish reason `{word}`."
        frames = [*content[:-1], chat.chunk(word), done]
        yield _case(f"finish-reason-{word}", CHAT, why, frames, gives_up)
    why = "The error comes in an SSE field named `error`, and [DONE] follows."
    field = b"error: %s\n\n" % dumps(OVERLOADED[CHAT]["error"])
    yield _case("error-as-sse-field", CHAT, why, [*content[:-1], field, done], gives_up)
    why = "Azure's filter opens with a frame that has no choice, id or model."
    note = {"id": "", "object": "", "created": 0, "model": "", "choices": []}
    frames = [{**note, "prompt_filter_results": []}, *content, finish, usage, done]
    yield _case("filter-frame-first", CHAT, why, frames, meaning(PLAIN))
    why = "The usage sits in the last choice."
    inside = {**finish, "choices": [{**finish["choices"][0], "usage": usage["usage"]}]}
    yield _case("usage-inside-choice", CHAT, why, [*content, inside, done], meaning(PLAIN))


def _responses() -> Cases:
    why = "There are no events for content parts, and no sequence numbers."
    yield _case("few-events", RESPONSES, why, WIRES[RESPONSES].frames(PLAIN), meaning(PLAIN))
    why = "A call's arguments come only in its closing events."
    frames = [frame for frame in frames_of(RESPONSES, _ONE_CALL) if "delta" not in frame]
    yield _case("arguments-only-at-the-end", RESPONSES, why, frames, meaning(_ONE_CALL))
    why = "`response.completed` has an empty output, after a streamed message."
    frames = frames_of(RESPONSES, PLAIN)
    frames[-1]["response"]["output"] = []
    yield _case("final-output-empty", RESPONSES, why, frames, meaning(PLAIN))


def _anthropic() -> Cases:
    frames = frames_of(ANTHROPIC, PLAIN)
    why = "The body ends after the stop reason, with no `message_stop`."
    yield _case("no-message-stop", ANTHROPIC, why, frames[:-1], meaning(PLAIN))
    why = "The frames have no `event:` line."
    yield _case("no-event-lines", ANTHROPIC, why, list(map(sse, frames)), meaning(PLAIN))
    why = "A gateway retries, and a second message begins inside the first."
    again = {**frames[0], "message": {**frames[0]["message"], "id": "resp-8"}}
    spliced = [*frames[:3], again, *frames[1:]]
    yield _case("second-message", ANTHROPIC, why, spliced, {**FAILED, "frame": 4})
    why = "The whole input is in `content_block_start`, and no fragment follows."
    frames = [f for f in frames_of(ANTHROPIC, _ONE_CALL) if f["type"] != "content_block_delta"]
    frames[1]["content_block"]["input"] = CALL.input
    yield _case("input-in-block-start", ANTHROPIC, why, frames, meaning(_ONE_CALL))


def _gemini() -> Cases:
    frames = frames_of(GEMINI, PLAIN)
    why = "A JSON error, outside the SSE framing, ends the body."
    error = dumps({"error": {**OVERLOADED[GEMINI]["error"], "code": 503}})
    yield _case("bare-error-at-the-end", GEMINI, why, [*frames[:2], error + b"\n"], FAILED)
    for frame in frames:
        frame["candidates"][0]["finishReason"] = "STOP"
    yield _case("stop-on-every-chunk", GEMINI, "Every chunk says STOP.", frames, meaning(PLAIN))
