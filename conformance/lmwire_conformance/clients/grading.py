"""Grades a client on a case: right, loud failure, or silently wrong.

Libraries differ in their words and in what they raise, so only meaning is compared. The question
is always whether a careful user of the library would be misled.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from lmwire_conformance.cases.case import Case, Json
from lmwire_conformance.cases.compare import Difference, clip, differences, shallow, spell, spelt
from lmwire_conformance.cases.frames import split_frames, wire_text
from lmwire_conformance.checks import Check
from lmwire_conformance.clients.cases import control
from lmwire_conformance.clients.client import ANSWER_KEYS, Client, response_kind
from lmwire_conformance.harness import SubjectFault, Unsupported
from lmwire_conformance.reports.results import Finding, Result

# A turn with calls counts as finished like any other, since Gemini has one word for both.
_ENDINGS = {
    "finished": "stop|end_turn|stop_sequence|completed|tool_calls?|tool_use|function_call",
    "length": "length|max_(output_)?tokens|model_context_window_exceeded",
    "content_filter": "content_filter(ed)?|refusal|safety|guardrail_intervened",
    "pause": "pause(_turn)?|suspended",
    "error": ".*(error|fail|abort|cancel|malformed|incomplete|interrupted).*",
}


class Grader:
    """Grades one client. It first makes sure that the client can read a plain answer at all.

    Without that, a program that always prints an error would be right on every case that fails.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._controls: dict[str, Result] = {}

    def run(self, check: Check) -> Result:
        """The client's grade on one check."""
        if plain := control(check.case):
            key = response_kind(plain)
            if key not in self._controls:
                self._controls[key] = self._grade(Check(plain.rule, plain))
            first = self._controls[key]
            if check.id == first.id or first.verdict == "unsupported":
                return check.result(first.verdict, first.findings, first.reason)
            if first.verdict == "loud failure":
                reason = f"the client fails on a plain answer: {first.findings[0].actual}"
                return check.result("unsupported", reason=reason)
        return self._grade(check)

    def notes(self) -> list[str]:
        """What the run has covered so far, and which parts of an answer it could not check."""
        notes = []
        if asked := [kind for kind, r in self._controls.items() if r.verdict != "unsupported"]:
            notes.append(f"The client asked for {', '.join(asked)}.")
        given = self._client.keys_given
        missing = [key for key in ANSWER_KEYS if key not in given]
        if missing and "text" in given:
            notes.append(f"Not checked, since the client never printed it: {', '.join(missing)}.")
        return notes

    def _grade(self, check: Check) -> Result:
        try:
            return grade(check, self._client.read(check.case))
        except Unsupported as reason:
            return check.result("unsupported", reason=str(reason))
        except SubjectFault as fault:  # never right, even where the case must fail
            finding = Finding("reply", "an answer or an error", clip(str(fault)))
            return check.result("loud failure", [finding])


def grade(check: Check, reply: Json) -> Result:
    """The grade for what a client printed."""
    case, error = check.case, _error(reply)
    if case.kind == "error" or case.expect.get("outcome") == "failed":
        if error or _admits_the_cut(case, reply) or _recovers(case, reply):
            return check.result("right")
        return check.result("silently wrong", [_missed_failure(case, reply)])
    if error:
        return check.result("loud failure", [Finding("outcome", "an answer", clip(error))])
    findings = [Finding(found.path, *spelt(found)) for found in _differences(case.expect, reply)]
    return check.result("silently wrong" if findings else "right", findings)


def _missed_failure(case: Case, reply: Json) -> Finding:
    """Shows the frame that the case names, or else the last, which is where a cut is."""
    answer: Json = {key: reply[key] for key in ("finish_reason", "text") if key in reply}
    if calls := _calls(reply):
        answer["tool_calls"] = calls
    finding = Finding("outcome", "an error", clip(f"an answer: {spell(answer)}"))
    if not (frames := split_frames(case.body)):
        return finding
    number = case.expect.get("frame", len(frames))
    return replace(finding, frame=number, wire=wire_text(frames[number - 1]))


def _error(reply: Json) -> str | None:
    """How the user would learn that something went wrong, if at all."""
    if reply.get("error") not in (None, False):
        return str(reply["error"]) or "an error"
    if _ending(reply.get("finish_reason")) == "error":
        return f"the finish reason {reply['finish_reason']}"
    for call in _calls(reply):
        if isinstance(call.get("input"), str):
            return f"arguments that do not parse: {call['input']}"
    return None


def _admits_the_cut(case: Case, reply: Json) -> bool:
    """Where the token limit cuts a call, saying so and offering no call is as good as failing."""
    reason = (case.expect.get("partial") or {}).get("finish_reason")
    says_so = _ending(reply.get("finish_reason")) == "length"
    return reason == "length" and says_so and not _calls(reply)


def _recovers(case: Case, reply: Json) -> bool:
    """Whether the client gives the one answer that the case allows in place of an error."""
    return "unless" in case.expect and not any(_differences(case.expect["unless"], reply))


def _ending(word: object) -> str | None:
    """None if there is no finish reason, and `other` for a word that claims nothing."""
    if not word:
        return None
    lowered = str(word).lower().replace("-", "_")
    for ending, pattern in _ENDINGS.items():
        if re.fullmatch(pattern, lowered):
            return ending
    return "other"


def _calls(reply: Json) -> list[Json]:
    """The calls, with arguments that came as JSON text parsed if they can be."""
    calls = reply.get("tool_calls") or []
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise ValueError(f"tool_calls must be a list of objects, not {clip(spell(calls))}")
    return [_call(call) for call in calls]


def _call(call: Json) -> Json:
    """A call may come as OpenAI's wires spell it, so that a shim need not convert it."""
    if isinstance(call.get("function"), dict):
        call = call["function"]
    return {"name": call.get("name"), "input": _arguments(call.get("input", call.get("arguments")))}


def _counts(usage: object) -> object:
    """The usage may come as Chat spells it, or as Anthropic does, with cached input apart."""
    if not isinstance(usage, dict):
        return usage or {}
    if (prompt := usage.get("prompt_tokens")) is not None:
        return {"input_tokens": prompt, "output_tokens": usage.get("completion_tokens")}
    names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    inputs = [usage[name] for name in names if isinstance(usage.get(name), int)]
    if not inputs:
        return usage
    return {**usage, "input_tokens": sum(inputs)}


def _arguments(input: object) -> object:
    if isinstance(input, str):
        with suppress(ValueError, RecursionError):
            return shallow(json.loads(input or "{}"))
    return {} if input is None else input


def _differences(expect: Json, reply: Json) -> Iterator[Difference]:
    """What the program leaves out of its reply is not checked."""
    if "text" in expect:
        yield from differences(expect["text"], reply.get("text") or "", "text")
    if "tool_calls" in expect and "tool_calls" in reply:
        # Ids are not compared, because several libraries make their own.
        wanted = [{"name": call["name"], "input": call["input"]} for call in expect["tool_calls"]]
        yield from differences(wanted, _calls(reply), "tool_calls")
    if "finish_reason" in reply and _misleads(expect.get("finish_reason"), reply["finish_reason"]):
        yield Difference("finish_reason", expect["finish_reason"], reply["finish_reason"])
    if "usage" in reply:
        counts = expect.get("usage", {})
        wanted_counts = {k: counts[k] for k in ("input_tokens", "output_tokens") if counts.get(k)}
        yield from differences(wanted_counts, _counts(reply["usage"]), "usage")


def _misleads(expected: object, actual: object) -> bool:
    wanted, said = _ending(expected), _ending(actual)
    if wanted in (None, "other") or said == "other":
        return False
    if (wanted, said) == ("pause", "length"):
        return False  # a library with Chat's words has no nearer one for an unfinished turn
    return wanted != (said or "finished")  # with no reason given, an answer passes for whole
