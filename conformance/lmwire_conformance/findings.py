"""Words a fault for a report, and finds the frame by which it shows."""

import re
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from lmwire_conformance.case import Case, Json
from lmwire_conformance.compare import Difference, spell
from lmwire_conformance.frames import split_frames
from lmwire_conformance.outcome import SubjectFault
from lmwire_conformance.rules import CASES
from lmwire_conformance.subjects import Subject
from lmwire_conformance.trace import Violation, check_trace

# Which rule a folder's case, being written for none, has most likely met.
_RULE_OF_KEY = {
    **dict.fromkeys(("text", "tool_calls", "finish_reason"), "MAP-9"),
    **dict.fromkeys(("thinking", "response"), "MAP-7"),
    "usage": "MAP-19",
}
_SHOWN = 300  # characters of one value


class Finding(Struct, frozen=True, omit_defaults=True):
    """One thing that is wrong with a reply."""

    what: str
    expected: str
    actual: str
    frame: int | None = None  # the first by which the fault shows, counted from 1
    wire: str | None = None  # that frame, as it was sent
    sent: Case | None = None  # what the subject was given, if that is not the check's own case


def fault_finding(fault: SubjectFault) -> Finding:
    return Finding("reply", "a result, or an error with a canonical code", clip(str(fault)))


def wire_text(data: bytes, most: int = _SHOWN) -> str:
    """Bytes as a report shows them. A long frame keeps its end, which is where a cut shows."""
    text = data.decode(errors="backslashreplace").strip()
    if len(text) <= most:
        return text
    return f"{text[: most * 2 // 3]} ... {text[-most // 3 :]}"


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


def spelt(difference: Difference) -> tuple[str, str]:
    """Long values are shown from shortly before the place where they part."""
    expected, actual = spell(difference.expected), spell(difference.actual)
    pairs = enumerate(zip(expected, actual, strict=False))
    parting = next((at for at, (a, b) in pairs if a != b), min(len(expected), len(actual)))
    if parting > _SHOWN // 2:
        expected, actual = ("..." + text[parting - 40 :] for text in (expected, actual))
    return clip(expected), clip(actual)


def clip(text: str) -> str:
    """A value, short enough for a report."""
    return text if len(text) <= _SHOWN else text[:_SHOWN] + "..."


# Finding the frame. The protocol has no frame numbers, so the subject is given ever shorter
# starts of the body, until the fault no longer shows.

_Shows = Callable[[Json], bool]


def _so_far(key: str, facts: Json) -> object:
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
    key, expected, actual = _key(difference), difference.expected, difference.actual
    if key in ("text", "thinking") and isinstance(expected, str):
        if not expected.startswith(actual):
            return lambda early: not expected.startswith(str(_so_far(key, early)))
        return None  # something is missing, and no frame shows that
    return (
        same_value(key, facts) if actual and key in (*_RULE_OF_KEY, "parts", "error_code") else None
    )


def trace_finding(subject: Subject, case: Case, violation: Violation) -> Finding:
    finding = Finding(
        f"event {violation.event}", f"a trace that keeps {violation.rule}", violation.message
    )
    return located(
        finding, subject, case, lambda early: violation in check_trace(early["events"] or ())
    )


def located(finding: Finding, subject: Subject, case: Case, shows: _Shows | None) -> Finding:
    if shows is None or case.kind != "stream":
        return finding
    frames = split_frames(case.body)

    def shows_after(count: int) -> bool:
        return shows(subject.read(replace(case, body=b"".join(frames[:count]))))

    with suppress(SubjectFault):
        if number := bisect_left(range(len(frames)), True, key=shows_after):
            return replace(finding, frame=number, wire=wire_text(frames[number - 1]))
    return finding
