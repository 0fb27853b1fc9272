"""The cases that clients are served. Their expected values are model-labelled.

They differ from the built-in cases of subjects in two ways. Each stream has every field and event
that its vendor sends, so that a strict client has no cause to refuse it. And they ask only for
what any library owes its user, such as an error, and never for one of lmwire's codes.
"""

import os
from collections.abc import Iterable
from functools import cache

from msgspec.structs import replace

from lmwire_conformance.case import Case, load_folders, request
from lmwire_conformance.catalogue.answers import SEARCH
from lmwire_conformance.catalogue.asking import MODELS
from lmwire_conformance.catalogue.errors import envelope
from lmwire_conformance.catalogue.making import (
    ALL,
    ANTHROPIC,
    BEDROCK,
    CALL,
    CHAT,
    FAILED,
    FRAGMENTING,
    GEMINI,
    PLAIN,
    RESPONSES,
    TEXT,
    Cases,
    streamed,
)
from lmwire_conformance.catalogue.stricter import OVERLOADED
from lmwire_conformance.checks import Check
from lmwire_conformance.clients.broken_servers import broken_servers
from lmwire_conformance.clients.making import OTHER_CALL, answers, frames_of, meaning
from lmwire_conformance.frames import damaged, reframings, split_frames
from lmwire_conformance.rules import TOLERANCE
from lmwire_conformance.wires import WIRES
from lmwire_conformance.wires.turn import Turn, TurnPart, call, dumps, text, thinking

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
    yield from answers(
        "LW-6", "safety-stop", (*FRAGMENTING, GEMINI), Turn((TEXT,), "content_filter")
    )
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
    frames = split_frames(WIRES[dialect].join(frames_of(dialect, turn)))
    at = next(at for at, frame in enumerate(frames) if piece.encode() in frame)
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
