"""The cases that clients are served. Their expected values are model-labelled.

They differ from the built-in cases of subjects in two ways. Each stream has every field and event
that its vendor sends, so that a strict client has no cause to refuse it. And they ask only for
what any library owes its user, such as an error, and never for one of lmwire's codes.
"""

import os
from collections.abc import Iterable, Iterator
from functools import cache

from msgspec.structs import replace

from lmwire_conformance.cases.case import TOLERANCE, Case, Json, load_folders, request
from lmwire_conformance.cases.catalogue.answers import SEARCH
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
    MODELS,
    PLAIN,
    RESPONSES,
    TEXT,
    Cases,
    said,
    streamed,
)
from lmwire_conformance.cases.catalogue.stricter import OVERLOADED
from lmwire_conformance.cases.frames import damaged, reframings, split_frames
from lmwire_conformance.cases.wires import WIRES, chat, responses
from lmwire_conformance.cases.wires.turn import (
    Frame,
    Turn,
    TurnPart,
    call,
    dumps,
    sse,
    text,
    thinking,
)
from lmwire_conformance.checks import Check

# Short ways to write them.

OTHER_CALL = call("call-b", "wind", '{"port": ', '"Cork", "gust": null}')


def frames_of(dialect: str, turn: Turn) -> list[Frame]:
    """The turn's frames, with everything that the dialect's own vendor sends."""
    frames = WIRES[dialect].frames(turn)
    return responses.in_full(frames) if dialect == RESPONSES else frames


def meaning(turn: Turn) -> Json:
    """What a client must make of a turn that has the wires' usual counts."""
    return {**said(turn), "usage": {"input_tokens": 12, "output_tokens": 7}}


def answers(rule: str, name: str, dialects: Iterable[str], turn: Turn) -> Cases:
    """A sound turn on each wire, streamed and whole."""
    for dialect in dialects:
        yield streamed(rule, f"{name}.stream", dialect, frames_of(dialect, turn), meaning(turn))
        body = WIRES[dialect].body(turn)
        yield Case(rule, dialect, f"{name}.complete", "complete", meaning(turn), body)


# The cases about the rules.

_ONE_CALL = Turn((CALL,), "tool_call")


def collect(folders: Iterable[str | os.PathLike[str]] = ()) -> list[Check]:
    """The checks for clients, with one for each case of the folders."""
    checks = [Check(case.rule, case) for case in _built_in()]
    for case in load_folders(folders):
        checks.append(Check(TOLERANCE if case.broken_server else case.rule, case))
    return checks


def control(case: Case) -> Case | None:
    """The plain answer that a client must be able to read before this case says anything."""
    name = "text.complete" if case.kind == "complete" else "text.stream"
    return next((c for c in _built_in() if (c.dialect, c.name) == (case.dialect, name)), None)


@cache
def _built_in() -> tuple[Case, ...]:
    groups = (_content, _endings, _framing, _early_ends, _errors, broken_servers)
    cases = [case for group in groups for case in group()]
    # Libraries choose what to do by the model's name, so it is one that they know.
    return tuple(replace(case, request=request(MODELS[case.dialect])) for case in cases)


def _content() -> Cases:
    yield from answers("MAP-9", "text", ALL, PLAIN)
    yield from answers("MAP-9", "one-call", ALL, _ONE_CALL)
    yield from answers("MAP-9", "no-arguments", ALL, Turn((call("call-a", "now"),), "tool_call"))
    yield from answers("MAP-9", "two-calls", ALL, Turn((TEXT, CALL, OTHER_CALL), "tool_call"))
    thought = thinking("Check the ", "table.", signature="c2ln")
    yield from answers("MAP-7", "thinking", ALL, Turn((thought, TEXT)))
    hidden = Turn((thinking(signature="c2ln"), TEXT))
    yield from answers("MAP-7", "hidden-thinking", (RESPONSES, ANTHROPIC, BEDROCK), hidden)
    searching = (RESPONSES, ANTHROPIC, BEDROCK)
    search = replace(SEARCH, id="srvtoolu_1")  # some clients go by the prefix
    yield from answers("MAP-1", "provider-run-tool", searching, Turn((search, TEXT)))
    refusal = Turn((TurnPart("refusal", ("I will ", "not.")),))
    for case in answers("LW-8", "refusal", (CHAT, RESPONSES), refusal):
        # The wire says `stop`, but `content_filter` is as true of a refusal.
        yield replace(case, expect={**case.expect, "finish_reason": None})
    for dialect in (RESPONSES, ANTHROPIC):  # these two vendors say that new events may appear
        frames = frames_of(dialect, PLAIN)
        frames.insert(-WIRES[dialect].closing, {"type": "hologram"})
        yield streamed("LW-16", "new-event", dialect, frames, meaning(PLAIN))


def _endings() -> Cases:
    yield from answers("MAP-9", "token-limit", ALL, Turn((TEXT,), "length"))
    yield from answers("LW-6", "safety-stop", FILTERING, Turn((TEXT,), "content_filter"))
    yield from answers("LW-7", "pause", [ANTHROPIC], Turn((TEXT,), "pause"))
    cut = Turn((TEXT, call("call-a", "tide", *CALL.pieces[:2])), "length")
    for dialect in FRAGMENTING:
        before, _, _ = _around(dialect, cut, "days")
        expect = {**FAILED, "partial": {"finish_reason": "length"}, "frame": len(before) + 1}
        yield streamed("LW-1", "call-cut-by-token-limit", dialect, frames_of(dialect, cut), expect)


def _framing() -> Cases:
    # JSON allows these two in a string unescaped, and SSE does not end a line at them.
    separators = Turn((text("One\u2028", "two\x85three."),))
    for dialect in ALL:
        plain = streamed("MAP-20", "", dialect, frames_of(dialect, PLAIN), meaning(PLAIN))
        yield replace(plain, name="one-byte-reads", extensions={"read_sizes": [1]})
        for name, body in reframings(plain.body).items():
            yield replace(plain, name=name, body=body)
        frames = frames_of(dialect, separators)
        yield streamed("MAP-20", "unicode-line-separators", dialect, frames, meaning(separators))


def _early_ends() -> Cases:
    for dialect in ALL:
        before, last_text, after = _around(dialect, PLAIN, TEXT.pieces[-1])
        yield streamed("LW-2", "ends-between-frames", dialect, before, FAILED)
        torn = last_text[: len(last_text) * 2 // 3]
        yield streamed("LW-2", "ends-inside-a-frame", dialect, [*before, torn], FAILED)
        dropped = streamed("MAP-3", "connection-drops", dialect, before, FAILED)
        yield replace(dropped, extensions={"read_error": True})
        # A client may also mend the text from a final copy, which Responses sends.
        spoilt = [*before, damaged(last_text), *after]
        expect = {**FAILED, "unless": meaning(PLAIN), "frame": len(before) + 1}
        yield streamed("LW-10", "damaged-frame", dialect, spoilt, expect)
    for dialect in FRAGMENTING:
        before, _, _ = _around(dialect, _ONE_CALL, CALL.pieces[-1])
        yield streamed("LW-2", "ends-inside-a-call", dialect, before, FAILED)


def _around(dialect: str, turn: Turn, piece: str) -> tuple[list[bytes], bytes, list[bytes]]:
    """A stream's frames: those before the one that first holds a piece, that one, and the rest."""
    values = frames_of(dialect, turn)
    at = next(at for at, value in enumerate(values) if piece.encode() in dumps(value))
    frames = split_frames(WIRES[dialect].join(values))
    return frames[:at], frames[at], frames[at + 1 :]


def _errors() -> Cases:
    for dialect in ALL:
        before, _, _ = _around(dialect, PLAIN, TEXT.pieces[-1])
        error = OVERLOADED[dialect]
        if dialect == RESPONSES:
            error = {**error, "param": None, "sequence_number": len(before)}
        if dialect == GEMINI:
            error = {"error": {**error["error"], "code": 503}}
        yield streamed("LW-4", "error-frame", dialect, [*before, error], FAILED)
        yield streamed("LW-3", "empty-body", dialect, [], FAILED)
        page = streamed("LW-3", "web-page", dialect, [b"<html><h1>Sign in</h1></html>\n"], FAILED)
        yield replace(page, headers={"content-type": "text/html"})
        bad_key = dumps(envelope(dialect, "authentication_error", "Bad key."))
        yield Case("MAP-18", dialect, "status-401", "error", FAILED, bad_key, 401)
    *content, last = frames_of(RESPONSES, PLAIN)
    response = {**last["response"], "status": "failed", **OVERLOADED[CHAT]}
    failed = {**last, "type": "response.failed", "response": response}
    yield streamed("LW-4", "response-failed", RESPONSES, [*content, failed], FAILED)
    for dialect, word in {GEMINI: "MALFORMED_FUNCTION_CALL", BEDROCK: "malformed_tool_use"}.items():
        frames = frames_of(dialect, Turn((TEXT,), word))
        yield streamed("LW-4", "failing-finish-reason", dialect, frames, FAILED)


# Ways in which real servers stray from their wire. A client that copes with them is tolerant.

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
