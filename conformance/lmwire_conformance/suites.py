"""The checks as tests, for the pytest plugin."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import pytest

from lmwire import Dialect, get_dialect
from lmwire_conformance.cases.case import COVERAGE, Case
from lmwire_conformance.cases.wires import WIRES
from lmwire_conformance.dialects.checks import JudgedCheck, collect, rules_with_no_case, run
from lmwire_conformance.dialects.subjects import Subject
from lmwire_conformance.drivers import duties
from lmwire_conformance.drivers.driver import DUTIES, Driver
from lmwire_conformance.drivers.rig import Drive
from lmwire_conformance.reports.results import MAPPING_RULES, Result, Rule, explain
from lmwire_conformance.sources import MakeSource, source_checks

Tests = list[tuple[str, Callable[[], None]]]


def dialect_tests(
    dialect: str | Dialect, cases: str | os.PathLike[str] | None = None, *, relative_to: Path
) -> Tests:
    unregistered = isinstance(dialect, Dialect)
    dialect = dialect if isinstance(dialect, Dialect) else get_dialect(dialect)
    subject = Subject.of(dialect)
    checks = [
        check
        for check in collect([relative_to / cases] if cases else [], dialects=[dialect.name])
        # The built-in cases about requests need the provider rows, which go by a dialect's name.
        if not (unregistered and dialect.name in WIRES and check.case.kind == "request")
        and (dialect.writer or check.rule != "ROUND-TRIP")
    ]
    tests: Tests = [(check.id, partial(_assert_passes, check, subject)) for check in checks]
    for check in checks:
        if check.variant == "cut":  # one for each stream that is a whole answer
            id = JudgedCheck("MAP-20", check.case, "random").id
            tests.append((id, partial(_assert_at_random, check.case, subject)))
    if dialect.name not in WIRES:
        note = rules_with_no_case(dialect.name, [check.rule for check in checks])
        tests.append((f"{COVERAGE}/{dialect.name}/other-rules", partial(pytest.skip, note)))
    return tests


def source_tests(make: MakeSource) -> Tests:
    return list(source_checks(make).items())


def driver_tests(drive: Drive, timeout: float = 10.0) -> Tests:
    driver = Driver(drive, timeout)
    return [(duty.id, partial(_assert_does, duty, driver)) for duty in DUTIES]


def _assert_does(duty: duties.Duty, driver: Driver) -> None:
    _tell_pytest(driver.check(duty), duties.RULES)


def _assert_passes(check: JudgedCheck, subject: Subject) -> None:
    _tell_pytest(run(check, subject), MAPPING_RULES)


def _tell_pytest(result: Result, rules: Mapping[str, Rule]) -> None:
    if result.verdict == "unsupported":
        pytest.skip(result.reason)
    if result.verdict == "fail":
        pytest.fail(explain(result, rules), pytrace=False)


def _assert_at_random(case: Case, subject: Subject) -> None:
    pytest.importorskip("hypothesis", reason="random slicings and cuts need lmwire[testing]")
    from hypothesis import HealthCheck, given, settings

    from lmwire_conformance.strategies import checks_on

    @settings(max_examples=20, deadline=None, suppress_health_check=list(HealthCheck))
    @given(checks_on(case))
    def holds(check: JudgedCheck) -> None:
        result = run(check, subject)
        assert result.verdict != "fail", f"{check.id}\n{explain(result)}"

    _assert_passes(
        JudgedCheck("MAP-20", case, after=case), subject
    )  # skips if the case itself fails
    holds()
