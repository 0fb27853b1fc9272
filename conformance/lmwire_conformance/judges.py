"""The ways of judging a case. Each returns what it found wrong."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import accumulate

from msgspec import Struct
from msgspec.structs import replace

from lmwire_conformance.case import Case, Json
from lmwire_conformance.compare import Difference, anything_but, differences, holding, spell
from lmwire_conformance.frames import damaged, split_frames, spread
from lmwire_conformance.outcome import SubjectFault, Unsupported
from lmwire_conformance.subjects import Subject
from lmwire_conformance.trace import Violation, assembled, check_trace

_CONTENT = ("text", "thinking", "tool_calls", "finish_reason")
# Which rule a folder's case, being written for none, has most likely met.
_RULE_OF_KEY = {
    **dict.fromkeys(("text", "tool_calls", "finish_reason"), "MAP-9"),
    **dict.fromkeys(("thinking", "response"), "MAP-7"),
    "usage": "MAP-19",
}
_FINISH_REASON = re.compile(rb'finish_?reason"\s*:\s*"\w', re.I)
_SHOWN = 300  # characters of one value


class Finding(Struct, frozen=True, omit_defaults=True):
    what: str
    expected: str
    actual: str
    frame: int | None = None  # the first by which the fault shows, counted from 1
    wire: str | None = None  # that frame


Judge = Callable[[Subject, Case], list[Finding]]


def as_expected(subject: Subject, case: Case) -> list[Finding]:
    facts = subject.read(case)
    found = _differences(case.expect, facts)
    if found and found[0].path == "outcome":
        shows = _cause(facts) if facts["outcome"] == "failed" else None
        return [_located(_finding(case, found[0], facts), subject, case, shows)]
    return [_located(_finding(case, d, facts), subject, case, _symptom(d, facts)) for d in found]


def passes(subject: Subject, case: Case) -> bool:
    with suppress(SubjectFault):
        return not _differences(case.expect, subject.read(case))
    return False


def keeps_trace_rule(rule: str, subject: Subject, case: Case) -> list[Finding]:
    facts = _answer(subject, case)
    if "violations" not in facts:  # the checks of five rules share them
        facts["violations"] = check_trace(facts["events"])
    violations = facts["violations"]
    if rule == "MAP-9" and not any(violation.rule == rule for violation in violations):
        found = differences(assembled(facts["events"]), facts)
        return [Finding(f"{d.path}, against the events", *_spelt(d)) for d in found]
    broken = [violation for violation in violations if violation.rule == rule]
    return [_trace_finding(subject, case, violation) for violation in broken[:3]]


def same_as_complete(complete: Case, subject: Subject, case: Case) -> list[Finding]:
    omitted = {"openai_chat": ("id", "model"), "gemini": ("id",)}.get(case.dialect, ())
    keys = [k for k in ("id", "model", "message", "finish_reason", "usage") if k not in omitted]
    responses = (_answer(subject, each)["response"] for each in (complete, case))
    whole, streamed = ({key: response.get(key) for key in keys} for response in responses)
    found = differences(whole, streamed, whole=True)
    return [Finding(f"{d.path}, against the complete body", *_spelt(d)) for d in found]


def survives_writing(subject: Subject, case: Case) -> list[Finding]:
    body, losses = subject.write(case, _answer(subject, case)["events"])
    keys = ("outcome", "text") if losses else ("outcome", *_CONTENT)
    expect = {key: case.expect[key] for key in keys if key in case.expect}
    return as_expected(subject, replace(case, body=body, expect=expect))


def notices_cuts(subject: Subject, case: Case) -> list[Finding]:
    """The body ends after a frame, or in the middle of one."""

    def cuts() -> Iterator[tuple[str, int, bytes, bytes]]:
        for number, start, frame in _sample(case.body):
            middle = start + len(frame.rstrip()) * 2 // 3
            yield "cut in", number, frame, case.body[:middle]
            yield "cut after", number, frame, case.body[: start + len(frame)]

    return _first_harm(subject, case, cuts())


def notices_damage(subject: Subject, case: Case) -> list[Finding]:
    bodies = (
        ("damage in", number, frame, case.body[:start] + broken + case.body[start + len(frame) :])
        for number, start, frame in _sample(case.body)
        if (broken := damaged(frame))
    )
    return _first_harm(subject, case, bodies)


def harmless(subject: Subject, case: Case, body: bytes) -> list[Finding]:
    """A spoilt body must fail, unless the whole answer got through."""
    facts = subject.read(replace(case, body=body))
    if facts["outcome"] == "failed":
        expect: Json = {"partial": facts["partial"] and {"finish_reason": anything_but("stop")}}
    elif case.body.startswith(body) and _FINISH_REASON.search(body):
        return []  # some servers put one on every frame, and then no reader can tell
    else:
        expect = {key: case.expect[key] for key in _CONTENT if key in case.expect}
    note = "" if facts["outcome"] == "failed" else "no failure, and "
    return [Finding(note + d.path, *_spelt(d)) for d in differences(expect, facts)]


def _first_harm(
    subject: Subject, case: Case, spoilt: Iterable[tuple[str, int, bytes, bytes]]
) -> list[Finding]:
    for how, number, frame, body in spoilt:
        try:
            findings = harmless(subject, case, body)
        except SubjectFault as fault:
            findings = [fault_finding(fault)]
        if findings:
            place = {"frame": number, "wire": wire_text(frame)}
            return [replace(f, what=f"{how} the frame: {f.what}", **place) for f in findings]
    return []


def fault_finding(fault: SubjectFault) -> Finding:
    return Finding("reply", "a result, or an error with a canonical code", _clip(str(fault)))


def wire_text(data: bytes, most: int = _SHOWN) -> str:
    return _clip(data.decode(errors="backslashreplace").strip(), most)


def _sample(body: bytes) -> list[tuple[int, int, bytes]]:
    """Frames with their numbers and offsets: all of a short body's, some of a long one's."""
    frames = split_frames(body)
    starts = list(accumulate(map(len, frames), initial=0))
    numbered = [(at + 1, starts[at], frame) for at, frame in enumerate(frames)]
    return spread(numbered, 24 if len(body) < 8192 else 4)


def _answer(subject: Subject, case: Case) -> Json:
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


def _finding(case: Case, difference: Difference, facts: Json) -> Finding:
    what, (expected, actual) = difference.path, _spelt(difference)
    if what == "outcome" and facts["outcome"] == "failed":
        actual += f" with {facts['error_code']}: {facts['message']}"
    elif what == "outcome" and facts["response"]:
        actual += f" with {spell(facts['finish_reason'])} and {spell(facts['parts'])}"
    elif case.rule == "CASES" and (rule := _RULE_OF_KEY.get(_key(difference))):
        what += f" ({rule})"
    return Finding(what, expected, _clip(actual))


def _key(difference: Difference) -> str:
    return re.split(r"[.\[]", difference.path)[0]


def _spelt(difference: Difference) -> tuple[str, str]:
    """Long values are shown from shortly before the place where they part."""
    expected, actual = spell(difference.expected), spell(difference.actual)
    pairs = enumerate(zip(expected, actual, strict=False))
    parting = next((at for at, (a, b) in pairs if a != b), min(len(expected), len(actual)))
    if parting > _SHOWN // 2:
        expected, actual = ("..." + text[parting - 40 :] for text in (expected, actual))
    return _clip(expected), _clip(actual)


def _clip(text: str, most: int = _SHOWN) -> str:
    return text if len(text) <= most else text[:most] + "..."


# Finding the frame. The protocol has no frame numbers, so the subject is given ever shorter
# starts of the body, until the fault no longer shows.

_Shows = Callable[[Json], bool]


def _so_far(key: str, facts: Json) -> object:
    return (facts["partial"] or facts).get(key, facts[key])


def _same(key: str, facts: Json) -> _Shows:
    return lambda early: _so_far(key, early) == facts[key]


def _cause(facts: Json) -> _Shows:
    """A call with no name fails the stream at its end, but goes wrong where it begins."""

    def has_nameless_call(early: Json) -> bool:
        events = [*(early["events"] or ()), {"type": "end"}]
        return any(violation.rule == "MAP-9" for violation in check_trace(events))

    return has_nameless_call if has_nameless_call(facts) else _same("message", facts)


def _symptom(difference: Difference, facts: Json) -> _Shows | None:
    key, expected, actual = _key(difference), difference.expected, difference.actual
    if key in ("text", "thinking") and isinstance(expected, str):
        if not expected.startswith(actual):
            return lambda early: not expected.startswith(str(_so_far(key, early)))
        return None  # something is missing, and no frame shows that
    return _same(key, facts) if actual and key in (*_RULE_OF_KEY, "parts", "error_code") else None


def _trace_finding(subject: Subject, case: Case, violation: Violation) -> Finding:
    finding = Finding(
        f"event {violation.event}", f"a trace that keeps {violation.rule}", violation.message
    )
    return _located(
        finding, subject, case, lambda early: violation in check_trace(early["events"] or ())
    )


def _located(finding: Finding, subject: Subject, case: Case, shows: _Shows | None) -> Finding:
    if shows is None or case.kind != "stream":
        return finding
    frames = split_frames(case.body)

    def shows_after(count: int) -> bool:
        return shows(subject.read(replace(case, body=b"".join(frames[:count]))))

    with suppress(SubjectFault):
        if number := bisect_left(range(len(frames)), True, key=shows_after):
            return replace(finding, frame=number, wire=wire_text(frames[number - 1]))
    return finding
