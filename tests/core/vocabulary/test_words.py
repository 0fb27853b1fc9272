"""The closed sets of words, as a type checker and as stored JSON see them."""

from typing import get_args

import pytest

import lmwire
from lmwire import ErrorCode, Failure, LMWireError, from_dict, to_dict


def test_the_error_codes_are_those_of_the_exceptions():
    exported = [getattr(lmwire, name) for name in lmwire.__all__]
    errors = [each for each in exported if isinstance(each, type) and issubclass(each, LMWireError)]
    assert {error.default_code for error in errors} == set(get_args(ErrorCode))


@pytest.mark.parametrize("code", ["rate_limit", "a_later_versions_code"])
def test_stored_json_keeps_its_code(code):
    stored = {"type": "error", "error": {"code": code, "message": "no"}}
    event = from_dict(stored)
    assert to_dict(event) == stored
    assert Failure.from_detail(event.error).exception().code == code
