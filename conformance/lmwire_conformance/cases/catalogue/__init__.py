"""The built-in cases. Their expected values are written from the rules, and model-labelled."""

from functools import cache

from lmwire_conformance.cases.case import Case
from lmwire_conformance.cases.catalogue import answers, errors, incoming, requests, stricter


@cache
def built_in_cases() -> tuple[Case, ...]:
    modules = (answers, errors, requests, incoming, stricter)
    return tuple(case for module in modules for group in module.GROUPS for case in group())
