"""Judges of what a conversation needs to go on: state is read, and the next request carries it.

They know nothing of the wire. They only look for the same strings in what came in and what
goes out, so they work for any dialect.
"""

import json
import re
from collections.abc import Iterator

from msgspec.structs import replace

from lmwire_conformance.cases.case import Case, Json, request
from lmwire_conformance.cases.compare import clip, holding, spell
from lmwire_conformance.cases.frames import split_frames, wire_text
from lmwire_conformance.dialects.judges import answer_to, as_expected
from lmwire_conformance.dialects.subjects import Subject
from lmwire_conformance.harness import SubjectFault, Unsupported
from lmwire_conformance.reports.results import Finding

# A JSON member whose name says that the provider wants its value back.
_SIGNATURE = re.compile(
    rb'(?<!\\)"(\w*signature|(?:\w+_)?sig|(?:encrypted|redacted)_?(?:content|data|thinking)?)"'
    rb'\s*:\s*("(?:[^"\\]|\\.)+")',
    re.I,
)
# State may note when it expires, which is for the caller to know and not for the wire.
_DATE = re.compile(r"\d{4}-\d\d-\d\dT")
_FOLLOW_UP = "And tomorrow?"


def signatures(body: bytes) -> dict[str, list[bytes]]:
    """The JSON strings in a body that look like state, by the name of their member."""
    found: dict[str, list[bytes]] = {}
    for name, value in _SIGNATURE.findall(body):
        found.setdefault(name.decode(), []).append(value)
    return found


def keeps_signatures(subject: Subject, case: Case) -> list[Finding]:
    """One value of each name is enough, since a wire may replace a value by a later one."""
    response = json.dumps(answer_to(subject, case)["response"], ensure_ascii=False)
    findings = []
    for name, values in signatures(case.body).items():
        if any(holding(json.loads(value, strict=False)).holds(response) for value in values):
            continue
        finding = Finding(f"the state in {name!r}", "kept in the response", "lost")
        for number, frame in enumerate(split_frames(case.body), 1):
            if values[-1] in frame:
                finding = replace(finding, frame=number, wire=wire_text(frame))
        findings.append(finding)
    return findings


def need_a_writer(subject: Subject, dialect: str) -> None:
    """Raises Unsupported if the dialect only reads."""
    try:
        facts = subject.read(Case("MAP-10", dialect, "question", "request", {}))
    except SubjectFault:
        return  # it has a writer, and a broken one
    if facts["error_code"] == "unsupported_feature" and facts["feature"] == "request":
        raise Unsupported("the dialect has no request writer")


def sends_the_request(subject: Subject, case: Case) -> list[Finding]:
    """A case with no expected outcome may be refused, or have its setting adapted."""
    need_a_writer(subject, case.dialect)
    facts = subject.read(case)
    is_adapted = any(
        f"config.{name}" in facts["adaptations"] for name in case.request.get("config", ())
    )
    if not case.is_done and (is_adapted or facts["error_code"] == "unsupported_feature"):
        return []
    return as_expected(subject, replace(case, expect={"outcome": "done", **case.expect}))


def sends_the_answer_back(subject: Subject, case: Case) -> list[Finding]:
    """The case's answer goes into a conversation, and the request for that must hold it."""
    answer = answer_to(subject, case)
    need_a_writer(subject, case.dialect)
    asked = replace(case, kind="request", body=b"", request=_next_request(case, answer))
    facts = subject.read(asked)
    thinking_dropped = "messages[*].parts[thinking]" in facts["adaptations"]
    state = dict(_state(answer["response"]["message"], thinking_dropped))
    if facts["outcome"] == "failed":
        # The tools and their results are made up here, so a wire may have reason to refuse them.
        excused = not state or "tool" in str(facts["feature"])
        if facts["error_code"] == "unsupported_feature" and excused:
            raise Unsupported(f"the next request is refused: {facts['message']}")
        return [Finding("the next request", "written", clip(facts["message"] or ""), sent=asked)]
    sent = [facts["url"], facts["headers"], facts["body"]]
    return [
        Finding(f"{what}, in the next request", clip(spell(text)), "missing", sent=asked)
        for text, what in (dict(_content(answer)) | state).items()
        if not holding(text).holds(sent)
    ]


def _next_request(case: Case, answer: Json) -> Json:
    calls = answer["tool_calls"]
    results = [
        {"type": "tool_result", "id": call["id"], "content": [_text(_result(at))]}
        for at, call in enumerate(calls)
    ]
    reply = {"role": "user", "parts": [_text(_FOLLOW_UP)]}
    if calls:
        reply = {"role": "tool", "parts": results}
    names = dict.fromkeys(call["name"] for call in calls)
    tools = [{"type": "function", "name": name, "parameters": {"type": "object"}} for name in names]
    messages = [*case.request["messages"], answer["response"]["message"], reply]
    # A router may have served another model than was asked for, and the state is that one's.
    model = answer["response"].get("model") or case.request["model"]
    return request(model, messages=messages, tools=tools)


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _result(at: int) -> str:
    return f"The result of call {at + 1}."


def _content(answer: Json) -> Iterator[tuple[str, str]]:
    """Strings that any wire must send, each with what it is."""
    for part in answer["parts"]:
        if part["type"] == "text" and part["text"].strip():
            yield part["text"].strip(), "the answer's text"
    for at, call in enumerate(answer["tool_calls"]):
        for text in _strings(call["input"]):
            # Arguments may go as JSON inside JSON, where other characters are escaped twice.
            if re.fullmatch(r"[\w ]+", text, re.A):
                yield text, f"an argument of {call['name']}"
        yield _result(at), f"the result of {call['name']}"
    if not answer["tool_calls"]:
        yield _FOLLOW_UP, "the user's next message"


def _state(message: Json, thinking_dropped: bool) -> Iterator[tuple[str, str]]:
    """The strings of state that must go back, each with what it is."""
    parts, closing = list(message["parts"]), []
    while parts and parts[-1]["type"] == "thinking":
        closing.append(parts.pop())
    # Several wires reject thinking that nothing follows. A writer may drop it on the record,
    # or send it without the id by which the server would look for its follower.
    if thinking_dropped and not parts:
        return
    states = [state for holder in (message, *parts) for state in holder.get("continuation", ())]
    if not thinking_dropped:
        for state in (state for part in closing for state in part.get("continuation", ())):
            states.append({**state, "data": {**state.get("data", {}), "id": None}})
    # Reasoning that led to an image can go back only with the image's item, which is not kept.
    has_image = any(part["type"] == "image" for part in parts)
    for state in states:
        if state["kind"] == "origin" or (has_image and state["kind"] == "reasoning_item"):
            continue
        for text in _strings(state.get("data")):
            if not _DATE.match(text):
                yield text, f"the state {state['kind']!r}"


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif isinstance(value, str) and value:
        yield value
