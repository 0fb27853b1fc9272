"""The rules that a server can break, and the gathering of what breaks them."""

import json
from collections.abc import Iterable

from lmwire_conformance.reports.results import Finding

# Each rule, with what breaking it does to clients.
# A rule is an error only if a real client trips on it, or the wire's published schema forbids it.
# The tests hold each error to that. Everything else is a warning.

ERRORS = {
    "no-answer": "Clients fail to parse the body, or return an empty answer as if it were one.",
    "framing": "Clients skip what they cannot frame, or fail on it.",
    "not-json": "Clients parse every frame as strict JSON, and fail on this one.",
    "unreadable": "Clients that validate frames fail on this one.",
    "event-name": "The anthropic SDK goes by the `event:` line, and drops or misreads the frame.",
    "missing-field": "Clients that need the field fail, or silently drop what it belongs to.",
    "wrong-type": "Clients that validate frames, such as the Vercel AI SDK, refuse this one.",
    "wrong-value": "The published schema forbids the value, and code that tests it goes wrong.",
    "order": "Clients build the answer event by event, and fail or lose a part of it.",
    "index": "Clients use the index as a place in a list, and fail or mix two parts up.",
    "cut": "Clients fail, or pass off part of an answer as the whole.",
    "hidden-cut": "Clients keep the last finish reason, and so take a cut answer for a whole one.",
    "second-response": "Clients fail, or join the two answers into one.",
    "repeated-content": "Clients show the text twice, or run the call twice.",
    "contradiction": "Clients that read the deltas and clients that read the copy get two answers.",
    "call-identity": "Clients cannot run the call, or cannot match its result to it.",
    "call-arguments": "Clients fail to parse the arguments, or run the tool with the wrong ones.",
    "lost-usage": "The vendors' SDKs keep the last usage that they see, and so lose the counts.",
    "no-usage": "A caller that asked for the token counts gets none, or zeros.",
    "error-status": "Clients go by the status: 2xx is an answer, and 5xx is worth sending again.",
    "not-served": "A client gets no answer to an ordinary request.",
    "ignored-setting": "The caller gets an answer that its request ruled out.",
}

WARNINGS = {
    "optional-field": "The clients that were tried cope, but one made from the schema may not.",
    "odd-value": "The clients that were tried cope, but the vendor's own server does not do this.",
    "odd-framing": "The clients that were tried cope, but one with its own parser may not.",
    "odd-order": "The clients that were tried cope, but one that follows the events may not.",
    "unknown-content": "Clients ignore what they do not know, so their users may never see it.",
    "unmapped": "Nothing, if the wire documents it. Otherwise clients are likely to ignore it.",
    "content-type": "The vendors' SDKs ignore it, but browsers and proxies go by it.",
    "no-terminator": "A client cannot tell the end of the stream from a dropped connection.",
    "early-finish": "A client that stops reading at the first finish reason loses the rest.",
    "finish-reason": "A tool loop that goes by the finish reason stops too soon or too late.",
    "unstable-id": "Clients that group frames by id see several answers.",
    "repeated-start": "A client that begins again at this event loses what came before it.",
    "repeated-role": "The openai SDK's stream helper joins them, and gives a role of nonsense.",
    "usage": "Clients report no cost, or a wrong one.",
    "cut-call": "Nothing, on the wire. The call cannot be run, since a limit or a filter cut it.",
    "reported-error": "Nothing, on the wire. The server reports a failure in place of an answer.",
    "error-shape": "Clients raise an error, but without its message or its kind.",
    "not-checked": "Nothing that this file can show. Save the raw body to check this too.",
}

# For a rule that only a third party's reader knows.
TOLERATED = "This dialect's reader copes, but other clients may not."


_LONGEST_QUOTE = 60


class Findings:
    """Gathers findings about the frame that `frame` names. One that recurs is only counted."""

    def __init__(self) -> None:
        self.frame: int | None = None
        self._found: dict[tuple[str, str], Finding] = {}
        self._seen: set[tuple[int | None, str, str]] = set()
        self._rules: dict[int | None, set[str]] = {}  # by frame

    def add(self, rule: str, what: str, line: int | None = None) -> None:
        """Note that the current frame breaks `rule`, or that this line of the file does."""
        if (self.frame, rule, what) in self._seen:
            return
        self._seen.add((self.frame, rule, what))
        self._rules.setdefault(self.frame, set()).add(rule)
        if known := self._found.get((rule, what)):
            known.count += 1
        else:
            self._found[rule, what] = finding(rule, what, self.frame)
            self._found[rule, what].line = line

    def has(self, rules: Iterable[str]) -> bool:
        """Whether the current frame is already known to break one of these rules."""
        return not self._rules.get(self.frame, set()).isdisjoint(rules)

    def in_order(self) -> list[Finding]:
        """Errors first, and each kind in the order of the frames."""
        return sorted(self._found.values(), key=lambda found: (found.severity, found.frame or 0))


def finding(rule: str, what: str, frame: int | None = None) -> Finding:
    """A finding with its rule's severity and consequence."""
    if rule in ERRORS:
        return Finding(what, frame=frame, rule=rule, breaks=ERRORS[rule])
    breaks = WARNINGS.get(rule, TOLERATED)
    return Finding(what, frame=frame, severity="warning", rule=rule, breaks=breaks)


def quoted(value: object) -> str:
    """A server's value, short enough to stand in a sentence."""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."
