"""A secret that is planted in any string of a response comes out by no route."""

import json
import re

import msgspec
import pytest

from lmwire import (
    CitationDelta,
    ContinuationDelta,
    Forbid,
    Redact,
    StreamEndEvent,
    StreamStartEvent,
    TextDelta,
    TokenLogprob,
    TopLogprob,
    Usage,
    stream_writer,
)
from lmwire.vocabulary.response import Unmapped
from tests.core.guards.helpers import through
from tests.inputs import aws_message
from tests.support import (
    HARD_CASES,
    RECORDINGS,
    body_of,
    chunk,
    needs_recordings,
    run,
    run_case,
    sse,
)

SECRET = "sk-QZQZQZQZQZQZQZQZQZQZQZQZ"
PATTERN = r"\bsk-\w{20,}"
STRING = re.compile(rb'"((?:[^"\\]|\\.)*)"(\s*:)?')


def split_body(case):
    """The body's stretches of JSON, and a function that makes a body of them again."""
    body = body_of(case)
    if b":event-type" not in body:
        return [body], b"".join
    payloads, heads = [], []
    while len(body) >= 16:
        size, head = int.from_bytes(body[:4]), 12 + int.from_bytes(body[4:8])
        kind = re.search(rb":e\w+-type\x07\x00(.)", body[:head], re.S)
        heads.append(body[kind.end() : kind.end() + kind[1][0]].decode())
        payloads.append(body[head : size - 4])
        body = body[size:]
    headers = [{":event-type": kind, ":message-type": "event"} for kind in heads]
    return payloads, lambda changed: b"".join(map(aws_message, changed, headers))


def plantings(case, seen):
    """Bodies with the secret in one string, after a line break: once for each new field."""
    stretches, join = split_body(case)
    for index, text in enumerate(stretches):
        keys = (b"", b"")
        for found in STRING.finditer(text):
            if found[2]:
                keys = keys[1], found[1]
            elif (field := (case["dialect"], case["kind"], keys)) not in seen:
                seen.add(field)
                planted = text[: found.end(1)] + b"\\n" + SECRET.encode() + text[found.end(1) :]
                yield field, join([*stretches[:index], planted, *stretches[index + 1 :]])


def all_that_comes_out(case, body, guard):
    machine, outputs = run_case(case, body, requirements=[guard], record_content=True)
    seen = [outputs, machine.error, machine.snapshot()]
    if case["dialect"] not in ("bedrock", "ollama"):
        writer = stream_writer(case["dialect"], source=case["dialect"])
        seen += [writer.write(o) for o in outputs if o.type in ("start", "delta", "end", "error")]
    return repr(seen)


@pytest.mark.parametrize(
    "cases", [HARD_CASES, pytest.param(RECORDINGS, marks=needs_recordings)], ids=["own", "real"]
)
def test_a_secret_in_any_field_never_comes_out(cases):
    seen, leaks = set(), []
    for case in sorted(cases, key=lambda case: len(body_of(case))):
        for field, body in plantings(case, seen):
            for guard in (Forbid(PATTERN), Redact(PATTERN)):
                if "QZQZ" in all_that_comes_out(case, body, guard):
                    leaks.append((case["file"], field, guard.name))
    assert len(seen) > 100 and not leaks


@pytest.mark.parametrize("guard", [Forbid(PATTERN), Redact(PATTERN)])
@pytest.mark.parametrize(
    "body",
    [json.dumps({"output": f"bad\n{SECRET}"}), *("x " * n + SECRET for n in range(40, 260, 5))],
)
def test_an_error_body_is_searched_before_it_is_cut(guard, body):
    machine, outputs = run("openai_chat", body.encode(), head=(400, {}), requirements=[guard])
    assert machine.error.status == 400 and "sk-" not in repr(outputs)


def test_so_is_the_name_of_something_unmapped():
    for name in ("x " * n + SECRET for n in range(50)):
        body = sse(chunk(name, content=[{"type": name}], **{name: "value"}))
        assert "sk-" not in repr(run("openai_chat", body, requirements=[Forbid(PATTERN)])[1])


def test_a_provider_run_tool_keeps_its_place_with_the_match_masked():
    def block(text):
        result = {"type": "tool_result", "tool_use_id": "srvtoolu_1", "content": {"data": text}}
        return {"before": 0, "block": result}

    state = ContinuationDelta("anthropic", "server_block", block(SECRET))
    response = through(state, TextDelta("Done"), requirements=[Forbid(PATTERN)])[0].response
    assert response.message.continuation[0].data == block("[withheld]")


def test_what_is_opaque_is_not_searched():
    states = [
        ContinuationDelta("p", "thinking_signature", {"signature": "ab/0123456789+c="}),
        ContinuationDelta("p", "reasoning_item", {"id": "rs_" + "0123456789ab" * 4}),
        ContinuationDelta("p", "server_block", {"url": "data:image/png;base64," + "0" * 400}),
    ]
    response = through(*states, requirements=[Forbid(r"\d{10}")])[0].response
    assert [each.data for each in response.message.continuation] == [s.data for s in states]


def test_alternatives_that_match_are_dropped_and_the_others_kept():
    top = (
        TopLogprob("yes", -2),
        TopLogprob(SECRET, -3),
        TopLogprob("?", -4, tuple(SECRET.encode())),
    )
    delta = TextDelta("no", 0, (TokenLogprob("no", -1, top=top),))
    assert through(delta, requirements=[Forbid(PATTERN)])[0].response.logprobs[0].top == top[:1]


def test_tokens_that_spell_a_match_which_the_text_lacks_are_dropped():
    tokens = tuple(TokenLogprob(piece, -1) for piece in (SECRET[:9], SECRET[9:]))
    machine, outputs = through(TextDelta("no", 0, tokens), requirements=[Forbid(PATTERN)])
    assert "QZ" not in repr(outputs) and not machine.response.logprobs_complete


@pytest.mark.parametrize(
    "event",
    [
        StreamStartEvent("id", "model", ("adaptation",), Usage(1)),
        StreamEndEvent("stop", Usage(1), {"a": "b"}, (Unmapped("a", "b"),), "x", "model"),
        CitationDelta("text", "url", "title", 1),
    ],
)
def test_the_lists_of_what_may_leave_name_every_field(event):
    """A new field is withheld until it is listed. This test says when one has been added."""
    from lmwire.guards.patterns import fields
    from lmwire.guards.patterns.rules import Rules

    rules = Rules([Forbid(PATTERN)])
    unset = {name for name, value in msgspec.structs.asdict(event).items() if not value}
    assert unset <= {"frames", "extras"}  # these are added after the guards
    clean = getattr(fields, f"clean_{event.type}")
    assert clean(rules, event, *["m"] * (event.type == "start")) == event


@pytest.mark.parametrize("kind", ["extra_content", "caller", "server_block"])
@pytest.mark.parametrize("key", ["data", "value", "result", "bytes", "signature", "not_encrypted"])
@pytest.mark.parametrize("secret", [SECRET, SECRET + "QZ" * 200])
def test_a_keys_name_does_not_make_a_secret_opaque(kind, key, secret):
    state = ContinuationDelta("p", kind, {"block": {"type": "tool_result", key: secret}})
    assert "QZQZ" not in repr(through(state, requirements=[Forbid(PATTERN)])[1])
