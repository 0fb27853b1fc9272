"""Turns cases into checks. Most checks are derived: a case is cut, resliced or sent back."""

import os
from collections.abc import Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from lmwire_conformance import coverage, judges, next_turn
from lmwire_conformance.case import Case, load_folders
from lmwire_conformance.catalogue import any_dialect, built_in_cases
from lmwire_conformance.checks import Check, select
from lmwire_conformance.frames import reframings
from lmwire_conformance.rules import CASES
from lmwire_conformance.wires import WIRES

_TRACE_RULES = ("MAP-3", "MAP-4", "MAP-7", "MAP-9", "MAP-19")
_NO_WRITER = ("bedrock", "ollama")
_CONTRADICTED = {"outcome": "failed", "error_code": "stream_assembly", "partial": None}


def collect(
    folders: Iterable[str | os.PathLike[str]] = (),
    rules: Iterable[str] = (),
    dialects: Iterable[str] = (),
) -> list[Check]:
    """The checks of the built-in cases and the folders'. Raises ValueError if none is left."""
    added = load_folders(folders)
    checks = _checks_of([*built_in_cases(), *added])
    for dialect in dict.fromkeys(case.dialect for case in added if case.dialect not in WIRES):
        checks += _on_a_new_dialect(dialect, [case for case in added if case.dialect == dialect])
    return select(checks, rules, dialects)


def _on_a_new_dialect(dialect: str, cases: list[Case]) -> Iterator[Check]:
    """The suite has no cases for this wire, so the author's own must be enough."""
    for case in any_dialect.no_answer(dialect):
        yield from _checks_of([case])
    for case in any_dialect.requests(dialect):
        yield Check(case.rule, case, judge=next_turn.sends_the_request)
    yield from coverage.checks(dialect, cases)


def _checks_of(cases: list[Case]) -> list[Check]:
    completes = {_stem(case): case for case in cases if case.kind == "complete" and case.is_done}
    checks = []
    for case in cases:
        checks.append(Check(case.rule, case))
        if case.rule == CASES:
            checks += _on_an_added_case(case)
        if case.kind != "stream" or case.extensions:
            continue
        # Where we are stricter than MAP, so is parity: those cases check both paths themselves.
        if (twin := completes.get(_stem(case))) and case.is_done and case.rule[:2] != "LW":
            checks.append(Check("PARITY", case, "", partial(judges.same_as_complete, twin)))
        if case.is_done:
            checks += _on_an_answer(case)
        checks += _reshapings(case)
    return checks


def _stem(case: Case) -> tuple[str, str]:
    return case.dialect, os.path.splitext(case.name)[0]


def _on_an_added_case(case: Case) -> Iterator[Check]:
    """These catch what an author is likely to leave out of both the reader and `expect`."""
    if case.is_done:
        if "keeps" not in case.expect and next_turn.signatures(case.body):
            yield Check("LW-19", case, "signatures", next_turn.keeps_signatures, case)
        yield Check("MAP-7", case, "next-turn", next_turn.sends_the_answer_back, case)
    elif case.kind == "stream" and case.expect.get("outcome") == "failed":
        may_be_the_providers = case.expect.get("error_code") not in judges.READERS_OWN_CODES
        if may_be_the_providers and judges.error_frame(case):
            yield Check("LW-4", case, "cause", judges.reads_the_error_frame, case)


def _on_an_answer(case: Case) -> Iterator[Check]:
    for rule in _TRACE_RULES:
        yield Check(rule, case, "trace", partial(judges.keeps_trace_rule, rule))
    yield Check("LW-2", case, "cut", judges.notices_cuts, case)
    yield Check("LW-10", case, "damaged", judges.notices_damage, case)
    if case.dialect not in _NO_WRITER and not case.request.get("config"):
        yield Check("ROUND-TRIP", case, "", judges.survives_writing, case)


def _reshapings(case: Case) -> Iterator[Check]:
    bodies = dict(case.reshaped)
    if case.is_done:  # a failure may depend on the framing, as when an error comes outside it
        bodies |= reframings(case.body)
    variants = {name: replace(case, body=body) for name, body in bodies.items()}
    sizes = [1] if len(case.body) < 8192 else [1, 2, 3, 61, 509]
    variants["rechunk"] = replace(case, extensions={"read_sizes": sizes})
    if case.contradicted:
        variants["contradict"] = replace(case, body=case.contradicted, expect=_CONTRADICTED)
    return (Check("MAP-20", each, name, after=case) for name, each in variants.items())
