"""The ways of judging a subject on a case, and of finding the frame by which a fault shows."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import accumulate

from msgspec.structs import replace

from lmwire_conformance.cases.case import CASES, Case, Json
from lmwire_conformance.cases.compare import (
    Difference,
    anything_but,
    clip,
    differences,
    holding,
    spell,
    spelt,
)
from lmwire_conformance.cases.frames import damaged, split_frames, spread, wire_text
from lmwire_conformance.dialects.subjects import Subject
from lmwire_conformance.harness import SubjectFault, Unsupported
from lmwire_conformance.reports.results import Finding
from lmwire_conformance.trace import Violation, assembled, check_trace

# Wording a fault for a report.

# Which rule a folder's case, being written for none, has most likely met.
_RULE_OF_KEY = {
    **dict.fromkeys(("text", "tool_calls", "finish_reason"), "MAP-9"),
    **dict.fromkeys(("thinking", "response"), "MAP-7"),
    "usage": "MAP-19",
}


def fault_finding(fault: SubjectFault) -> Finding:
    return Finding("reply", "a result, or an error with a canonical code", clip(str(fault)))


def difference_finding(case: Case, difference: Difference, facts: Json) -> Finding:
    what, (expected, actual) = difference.path, spelt(difference)
    if what == "outcome" and facts["outcome"] == "failed":
        actual += f" with {facts['error_code']}: {facts['message']}"
    elif what == "outcome" and facts["response"]:
        actual += f" with {spell(facts['finish_reason'])} and {spell(facts['parts'])}"
    elif case.rule == CASES and (rule := _RULE_OF_KEY.get(_key(difference))):
        what += f" ({rule})"
    return Finding(what, expected, clip(actual))


def _key(difference: Difference) -> str:
    return re.split(r"[.\[]", difference.path)[0]


# Finding the frame. The protocol has no frame numbers, so the subject is given ever shorter
# starts of the body, until the fault no longer shows.

_Shows = Callable[[Json], bool]


def _so_far(key: str, facts: Json) -> object:
    """A start of a body mostly fails as a cut, so what it said is in the partial response."""
    return (facts["partial"] or facts).get(key, facts[key])


def same_value(key: str, facts: Json) -> _Shows:
    return lambda early: _so_far(key, early) == facts[key]


def cause_of(facts: Json) -> _Shows:
    """A call with no name fails the stream at its end, but goes wrong where it begins."""

    def has_nameless_call(early: Json) -> bool:
        events = [*(early["events"] or ()), {"type": "end"}]
        return any(violation.rule == "MAP-9" for violation in check_trace(events))

    return has_nameless_call if has_nameless_call(facts) else same_value("message", facts)


def symptom_of(difference: Difference, facts: Json) -> _Shows | None:
    """How to tell that a start of the body already shows this difference. None if none can."""
    key, expected, actual = _key(difference), difference.expected, difference.actual
    if key in ("text", "thinking") and isinstance(expected, str):
        if not expected.startswith(str(actual)):
            return lambda early: not expected.startswith(str(_so_far(key, early)))
        return None  # something is missing, and no frame shows that
    if actual and key in (*_RULE_OF_KEY, "parts", "error_code"):
        return same_value(key, facts)
    return None


def trace_finding(subject: Subject, case: Case, violation: Violation) -> Finding:
    finding = Finding(
        f"event {violation.event}", f"a trace that keeps {violation.rule}", violation.message
    )
    return located(
        finding, subject, case, lambda early: violation in check_trace(early["events"] or ())
    )


def located(finding: Finding, subject: Subject, case: Case, shows: _Shows | None) -> Finding:
    """The finding, with the first frame after which `shows` holds."""
    if shows is None or case.kind != "stream":
        return finding
    frames = split_frames(case.body)

    def shows_after(count: int) -> bool:
        return shows(subject.read(replace(case, body=b"".join(frames[:count]))))

    with suppress(SubjectFault):
        if number := bisect_left(range(len(frames)), True, key=shows_after):
            return replace(finding, frame=number, wire=wire_text(frames[number - 1]))
    return finding


# The ways of judging a case. Each returns what it found wrong.

_CONTENT = ("text", "thinking", "tool_calls", "finish_reason")
_FINISH_REASON = re.compile(rb'finish_?reason"\s*:\s*"\w', re.I)
# How wires mark an error: as an SSE event, as a frame's type, or as a member that is not blank.
_ERROR_FRAME = re.compile(
    rb'^event: ?error\b|"(type|event)"\s*:\s*"error"|(?<!\\)"error"\s*:\s*("[^"]|\{\s*")', re.M
)
# The start of an error's message, as far as no reader would respell it.
_ERROR_WORDS = re.compile(rb'"(?:message|error)"\s*:\s*"(\w+(?: \w+){0,5})')
# The codes of failures that the reading side finds by itself, with no word from the provider.
READERS_OWN_CODES = ("stream_assembly", "limit", "transport")


Judge = Callable[[Subject, Case], list[Finding]]


def as_expected(subject: Subject, case: Case) -> list[Finding]:
    """The usual judge. A wrong outcome is reported alone, since all else follows from it."""
    facts = subject.read(case)
    found = _differences(case.expect, facts)
    if found and found[0].path == "outcome":
        shows = cause_of(facts) if facts["outcome"] == "failed" else None
        return [located(difference_finding(case, found[0], facts), subject, case, shows)]
    return [
        located(difference_finding(case, d, facts), subject, case, symptom_of(d, facts))
        for d in found
    ]


def passes(subject: Subject, case: Case) -> bool:
    with suppress(SubjectFault):
        return not _differences(case.expect, subject.read(case))
    return False


def keeps_trace_rule(rule: str, subject: Subject, case: Case) -> list[Finding]:
    facts = answer_to(subject, case)
    if "violations" not in facts:  # the checks of five rules share them
        facts["violations"] = check_trace(facts["events"])
    violations = facts["violations"]
    if rule == "MAP-9" and not any(violation.rule == rule for violation in violations):
        found = differences(assembled(facts["events"]), facts)
        return [Finding(f"{d.path}, against the events", *spelt(d)) for d in found]
    broken = [violation for violation in violations if violation.rule == rule]
    return [trace_finding(subject, case, violation) for violation in broken[:3]]


def same_as_complete(complete: Case, subject: Subject, case: Case) -> list[Finding]:
    # Whether a stream of these wires keeps them is for LW-11 to check.
    omitted = {"openai_chat": ("id", "model"), "gemini": ("id",)}.get(case.dialect, ())
    keys = [k for k in ("id", "model", "message", "finish_reason", "usage") if k not in omitted]
    responses = (answer_to(subject, each)["response"] for each in (complete, case))
    whole, streamed = ({key: response.get(key) for key in keys} for response in responses)
    found = differences(whole, streamed, whole=True)
    return [Finding(f"{d.path}, against the complete body", *spelt(d)) for d in found]


def survives_writing(subject: Subject, case: Case) -> list[Finding]:
    body, losses = subject.write(case, answer_to(subject, case)["events"])
    keys = ["outcome", *_CONTENT]
    if losses:  # the writer has said that not all fits its wire, but the text always must
        keys = ["outcome", "text"]
    expect = {key: case.expect[key] for key in keys if key in case.expect}
    if "tool_calls" in expect:
        expect["tool_calls"] = [_without_stand_in_id(call) for call in expect["tool_calls"]]
    written = replace(case, body=body, expect=expect)
    return [replace(finding, sent=written) for finding in as_expected(subject, written)]


def _without_stand_in_id(call: dict[str, object]) -> dict[str, object]:
    """A writer gives a call that had no id one that is unique across turns."""
    if re.fullmatch(r"tool_call_\d+", str(call.get("id"))):
        return {key: value for key, value in call.items() if key != "id"}
    return call


def error_frame(case: Case) -> tuple[int, bytes] | None:
    """The first frame that looks like the provider's error, with its number."""
    for number, frame in enumerate(split_frames(case.body), 1):
        if _ERROR_FRAME.search(frame):
            return number, frame
    return None


def reads_the_error_frame(subject: Subject, case: Case) -> list[Finding]:
    """A reader that skips an error frame often fails too, but without the provider's words."""
    facts, found = subject.read(case), error_frame(case)
    if found is None:
        return []
    number, frame = found
    words = [text.decode() for text in _ERROR_WORDS.findall(frame)]
    message = facts["message"] or ""
    if facts["error_code"] in READERS_OWN_CODES:
        expected = "the provider's own error"
    elif words and not any(text in message for text in words):
        expected = f"the provider's message, {spell(words[0])}"
    else:
        return []
    actual = clip(f"{facts['error_code']}: {message}")
    return [Finding("the error", expected, actual, number, wire_text(frame))]


def notices_cuts(subject: Subject, case: Case) -> list[Finding]:
    """The body ends after a frame, or in the middle of one."""

    def cuts() -> Iterator[tuple[str, int, bytes, bytes]]:
        for number, start, frame in _sample(case.body):
            torn = frame[: len(frame.rstrip()) * 2 // 3]
            yield "cut in", number, torn, case.body[:start] + torn
            yield "cut after", number, frame, case.body[: start + len(frame)]

    return _first_harm(subject, case, cuts())


def notices_damage(subject: Subject, case: Case) -> list[Finding]:
    bodies = (
        ("damage in", number, broken, case.body[:start] + broken + case.body[start + len(frame) :])
        for number, start, frame in _sample(case.body)
        if (broken := damaged(frame))
    )
    return _first_harm(subject, case, bodies)


def harmless(subject: Subject, case: Case, body: bytes) -> list[Finding]:
    """A spoilt body must fail, unless the whole answer got through."""
    facts = subject.read(replace(case, body=body))
    note = ""
    if facts["outcome"] == "failed":  # what it salvaged must not look like a whole answer
        expect: Json = {"partial": facts["partial"] and {"finish_reason": anything_but("stop")}}
    elif case.body.startswith(body) and _FINISH_REASON.search(body):
        return []  # some servers put one on every frame, and then no reader can tell
    else:
        expect = {key: case.expect[key] for key in _CONTENT if key in case.expect}
        note = "no failure, and "
    return [Finding(note + d.path, *spelt(d)) for d in differences(expect, facts)]


def _first_harm(
    subject: Subject, case: Case, spoilt: Iterable[tuple[str, int, bytes, bytes]]
) -> list[Finding]:
    for how, number, frame, body in spoilt:
        try:
            findings = harmless(subject, case, body)
        except SubjectFault as fault:
            findings = [fault_finding(fault)]
        if findings:
            place = {"frame": number, "wire": wire_text(frame), "sent": replace(case, body=body)}
            return [replace(f, what=f"{how} the frame: {f.what}", **place) for f in findings]
    return []


def _sample(body: bytes) -> list[tuple[int, int, bytes]]:
    """Frames with their numbers and offsets: all of a short body's, some of a long one's."""
    frames = split_frames(body)
    starts = list(accumulate(map(len, frames), initial=0))
    numbered = [(at + 1, starts[at], frame) for at, frame in enumerate(frames)]
    return spread(numbered, 24 if len(body) < 8192 else 4)


def answer_to(subject: Subject, case: Case) -> Json:
    """The facts of a case whose own check reports it if the subject cannot answer."""
    with suppress(SubjectFault):
        if (facts := subject.read(case))["outcome"] == "done":
            return facts
    raise Unsupported(f"the case itself fails: {case.name}")


def _differences(expect: Json, facts: Json) -> list[Difference]:
    """The outcome first, since the other differences follow from a wrong one."""
    expect = {"outcome": facts["outcome"], **expect}
    if "keeps" in expect:
        expect["response"] = holding(expect.pop("keeps"))
    return list(differences(expect, facts))
