"""The built-in cases. Their expected values are written from the rules, and model-labelled."""

from functools import cache

from lmwire_conformance.case import Case
from lmwire_conformance.catalogue import (
    answers,
    errors,
    incoming,
    reasoning,
    requests,
    stricter,
    usage,
)


@cache
def built_in_cases() -> tuple[Case, ...]:
    modules = (answers, usage, errors, reasoning, requests, incoming, stricter)
    return tuple(case for module in modules for group in module.GROUPS for case in group())
