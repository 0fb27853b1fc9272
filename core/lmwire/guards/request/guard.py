"""All the guards on one request. The supervisor holds one, and sends nothing until it has passed.

    Forbid and Redact → masks → RequestCheck

What needs none of the caller's code is done as the guard is made. Masks' functions and checks are
asked for with `RunCheck`, as checks of an answer are, so any driver can run them.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from copy import copy
from math import inf
from operator import index

from msgspec.structs import replace

from lmwire.guards.edits import apply_edits
from lmwire.guards.patterns.redactor import Redactor, is_declined
from lmwire.guards.patterns.requirements import PatternRequirement, Redact
from lmwire.guards.patterns.rules import Forbidden, PatternError, Rules
from lmwire.guards.patterns.scanner import Match
from lmwire.guards.patterns.stage import pattern_fault
from lmwire.guards.request.body import Member, Rewrite
from lmwire.guards.request.mask import Mask, as_label
from lmwire.guards.request.masking import Found, Masking
from lmwire.guards.request.placeholders import Placeholders
from lmwire.guards.request.restore import Restore
from lmwire.guards.request.search import Corpus, Reading, Value
from lmwire.guards.request.texts import models_own_texts, rewrite_message, rewrite_request
from lmwire.guards.requirements import RequestCheck, Requirement, RequirementLike, as_requirement
from lmwire.guards.verdicts import VerdictLog, evaluation
from lmwire.pipeline.reports import Report, RunCheck, Validation
from lmwire.pipeline.stage import Fault
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Response

RewriteRequest = Callable[[Rewrite], Request]
"""Applies a function to each text of what will be sent, and returns the request that results."""

_AT_ONCE = 8  # texts that a mask's async function may be searching


class RequestGuard:
    """`request` is what may be sent once `has_passed`. `fault` is why nothing may be."""

    def __init__(
        self,
        request: Request,
        requirements: Iterable[RequirementLike],
        rewrite: RewriteRequest | None = None,
    ) -> None:
        self.request = request
        self.is_rewritten = False  # `request` will not change any more
        self.fault: Fault | None = None
        self._rewrite = rewrite or (lambda function: rewrite_request(request, function))
        self._placeholders = Placeholders()
        self._all = own = [as_requirement(each) for each in requirements]
        self.log = VerdictLog(own, self._placeholders.hide)
        self._masks = [each for each in own if isinstance(each, Mask)]
        self._checks = deque(each for each in own if isinstance(each, RequestCheck))
        self._texts: dict[str, str] = {}  # each text of the request, and what is left of it
        self._keys: dict[str, dict[str, None]] = {}  # those that a text stands under in JSON
        self._corpus = Corpus(())  # of what is left
        self._noted: dict[str, list[Requirement]] = {}  # for each match in a text of the request
        # What the masks' functions are to be asked, what they are being asked, and their answers.
        self._unasked: deque[tuple[int, Reading]] = deque()
        self._asked: dict[int, tuple[int, Reading]] = {}
        self._answers: list[dict[Reading, list[Value]]] = [{} for _ in self._masks]
        self._attempt(self._search)

    @property
    def has_passed(self) -> bool:
        return self.is_rewritten and not (self.fault or self._checks or self.log.outstanding)

    def advance(self) -> list[Report]:
        """Ask what can be asked now, and return that with the news so far."""
        log = self.log
        while self._unasked and len(self._asked) < _AT_ONCE and not self.fault:
            question = self._unasked.popleft()
            self._asked[log.ask_about_request(self._masks[question[0]], None).id] = question
        if self.is_rewritten and self._checks and not (self.fault or log.outstanding):
            log.ask_about_request(self._checks.popleft(), self.request)
        return [output for output in log.take_outputs() if isinstance(output, Report)]

    def awaits(self, check: RunCheck) -> bool:
        return self.log.awaits(check)

    def run_check(self, check: RunCheck) -> object:
        """Call the check's function. It changes nothing here, so any thread may do it."""
        _, requirement = self.log.outstanding[check.id]
        assert isinstance(requirement, Mask | RequestCheck) and requirement.function is not None
        if isinstance(requirement, Mask):
            spans = requirement.function(self._asked[check.id][1].text)
            return list(spans) if isinstance(spans, Iterator) else spans
        return requirement.function(check.request)

    def verdict(self, check: RunCheck, result: object) -> None:
        """Take the answer to a `RunCheck`. A request cannot be recalled, so it needs a pass."""
        if check.request is None:
            self._take_spans(check, result)
            return
        verdict = self.log.answer(check, result)
        if isinstance(verdict, Fault):
            self.fault = verdict
        elif not verdict.passed:
            self.fault = self.log.reject(check.requirement, verdict, 0)
        else:
            self.log.passed(check.requirement, verdict, 0)
            self.log.outputs.append(evaluation(Validation(check.requirement, True, verdict.reason)))

    def for_the_answer(self) -> list[Requirement]:
        """The guards for each attempt's machine, under the names that they have here."""
        found: list[Requirement] = []
        for each in self._all:
            if isinstance(each, Mask):
                found.append(Restore(self._placeholders, self._masks.index(each)))
            elif each.withholds:
                twin = copy(each)
                twin.name, twin.guards_request = self.log.name(each), False
                found.append(twin)
        # Whoever gives guards reads ChunkEvents, which a machine with none does not emit.
        return found or [Restore(self._placeholders, None)]

    def hide(self, response: Response) -> Response:
        """An answer with its placeholders again, for a span."""
        return replace(response, message=rewrite_message(response.message, self._placeholders.hide))

    def _attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except PatternError as error:
            fault = pattern_fault(error, "request", self.log, 0)
            self.fault = replace(fault, cause=None)  # whose message may quote a value

    # Forbid and Redact

    def _search(self) -> None:
        if any(each.guards_request and not isinstance(each, RequestCheck) for each in self._all):
            self._rewrite(self._collect)
        self._corpus = self._corpus_of(self._texts)
        patterns = [each for each in self._all if isinstance(each, PatternRequirement)]
        patterns = [each for each in patterns if each.guards_request]
        for pattern in patterns:
            if not pattern.enforce:
                self._watch(pattern)
        if patterns := [each for each in patterns if each.enforce]:
            self._enforce(Rules(patterns))
        for rule, mask in enumerate(self._masks):
            if mask.function is not None:
                self._unasked += [
                    (rule, each) for each in self._corpus.readings if each.text.strip()
                ]
        if not self._unasked:
            self._finish()

    def _collect(self, text: str) -> str:
        if type(text) is Member:
            key, text = text.key, str(text)
            self._keys.setdefault(text, {})[key] = None
        self._texts[text] = text
        return text

    def _corpus_of(self, texts: Collection[str]) -> Corpus:
        """What is left of these texts."""
        left = self._texts
        members = [(key, left[text]) for text in texts for key in self._keys.get(text, ())]
        return Corpus([left[text] for text in texts], members)

    def _watch(self, pattern: PatternRequirement) -> None:
        rules = Rules([pattern])
        with suppress(PatternError):  # a rule that only watches must not stop the request
            for text, found in _matches(rules, self._corpus).items():
                seen = [pattern for match in found if not is_declined(rules, match)]
                self._noted.setdefault(text, []).extend(seen)

    def _enforce(self, rules: Rules) -> None:
        """Raises a PatternError."""
        for text, found in _matches(rules, self._corpus).items():
            rules.on_redaction = self._noted.setdefault(text, []).append
            redactor = Redactor(rules)
            redactor.add(self._not_excused(rules, text, found))
            self._texts[text] = apply_edits(text, 0, redactor.edits(inf))
            if redactor.forbidden is not None:
                raise Forbidden(rules.requirements[redactor.forbidden.rule])
        changed = [left for text, left in self._texts.items() if left != text]
        if not changed:
            return
        self._corpus = self._corpus_of(self._texts)
        if rules.is_mixed:  # a redaction can make a forbidden match
            forbids = Rules([each for each in rules.requirements if not isinstance(each, Redact)])
            for text, found in _matches(forbids, Corpus(changed)).items():
                for match in self._not_excused(forbids, text, found):
                    raise Forbidden(forbids.requirements[match.rule])

    def _not_excused(self, rules: Rules, text: str, found: list[Match]) -> list[Match]:
        """A `Forbid` overlooks a match that the pattern of a mask listed before it covers."""
        covered: dict[int, int] = {}  # for each offset in a value, the first such mask's place
        corpus = Corpus([text], [(key, text) for key in self._keys.get(text, ())])
        for rule, mask in reversed([*enumerate(self._masks)]):
            if mask.enforce and mask.compiled is not None:
                for value in self._values(rule, corpus).get(text, ()):
                    covered |= dict.fromkeys(range(value.start, value.end), self._all.index(mask))

        def is_excused(match: Match) -> bool:
            requirement = rules.requirements[match.rule]
            place = self._all.index(requirement)
            is_covered = all(covered.get(at, inf) < place for at in range(match.start, match.end))
            return is_covered and not isinstance(requirement, Redact)

        return [match for match in found if not is_excused(match)]

    # Masks

    def _take_spans(self, check: RunCheck, result: object) -> None:
        del self.log.outstanding[check.id]
        rule, reading = self._asked.pop(check.id)
        mask = self._masks[rule]
        try:
            self._answers[rule][reading] = _as_values(result, reading.text, rule, mask)
        except (TypeError, ValueError, AttributeError):
            why = "it must return the (start, end, label) of each value in the text"
            if isinstance(result, BaseException):  # which is not kept, as it may quote a value
                why = f"it raised {type(result).__name__}"
            fault = self.log.broken(check.requirement, why)
            if mask.enforce:
                self.fault = fault
                return
        if not (self._unasked or self._asked):
            self._attempt(self._finish)

    def _values(self, rule: int, corpus: Corpus) -> Found:
        mask = self._masks[rule]
        if mask.compiled is None:
            return corpus.by_text(self._answers[rule])
        label = mask.label or "VALUE"
        found = corpus.by_text(corpus.search(mask, mask.compiled, rule))
        return {
            text: [Value(each.start, each.end, rule, label, _value(text, each)) for each in matches]
            for text, matches in found.items()
        }

    def _finish(self) -> None:
        """Mask what was found, and rewrite the request."""
        found: Found = {}
        seen: dict[str, list[Requirement]] = {}  # by what is left of a text
        for rule, mask in enumerate(self._masks):
            if mask.enforce:
                for text, values in self._values(rule, self._corpus).items():
                    found.setdefault(text, []).extend(values)
                continue
            with suppress(PatternError):
                for text, values in self._values(rule, self._corpus).items():
                    seen.setdefault(text, []).extend([mask] * len(values))
        masked = {}
        if any(found.values()):
            own = {self._texts.get(text, text) for text in models_own_texts(self.request.messages)}
            masked = Masking(self._masks, self._corpus, own, self._placeholders).apply(found)

        def rewritten(text: str) -> str:
            left = self._texts[text]
            if not (left in masked or left in seen or text in self._noted):
                return left
            new, rules = masked.get(left, (left, ()))
            for each in (*self._noted.get(text, ()), *seen.get(left, ())):
                self.log.matched(each, "request", "redacted" if each.enforce else "seen")
            for rule in rules:
                self.log.matched(self._masks[rule], "request", "masked")
            return new

        if masked or seen or any(self._noted.values()):
            self.request = self._rewrite(rewritten)
        self.is_rewritten = True


def _matches(rules: Rules, corpus: Corpus) -> dict[str, list[Match]]:
    """Every rule's, by the text that they are in."""
    matches: dict[str, list[Match]] = {}
    for rule, guard in enumerate(rules.requirements):
        for text, found in corpus.by_text(corpus.search(guard, guard.compiled, rule)).items():
            matches.setdefault(text, []).extend(found)
    return matches


def _value(text: str, match: Match) -> str:
    """The match with its escapes decoded, and without any key that it took in."""
    return min(match.found[0], text[match.start : match.end], key=len)


def _as_values(result: object, text: str, rule: int, mask: Mask) -> list[Value]:
    """Raises unless `result` is what a mask's function should return."""
    if not isinstance(result, Iterable) or isinstance(result, str):
        raise TypeError
    values = []
    for start, end, *label in result:
        start, end = index(start), index(end)
        if not 0 <= start <= end <= len(text):
            raise ValueError
        if start < end:
            name = mask.label or as_label(label[0] if label else "")
            values.append(Value(start, end, rule, name, text[start:end]))
    return values
