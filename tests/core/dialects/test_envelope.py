import json

import pytest

from lmwire import InvalidRequestError, get_dialect, kit

ENVELOPE = kit.Envelope("anthropic", ("model",), {"version": "1"}, {"anthropic-beta": "betas"})


def test_a_dialect_speaks_what_its_envelope_is_around():
    inner = get_dialect("anthropic")
    assert kit.Dialect("hosted", inner.reader, envelope=ENVELOPE).speaks == inner.speaks


def test_only_the_named_fields_change_and_a_second_fitting_changes_nothing():
    body = b'{"model": "m", "new": {"n": 1.50}, "betas": ["a"]}'
    headers, fitted = ENVELOPE.fit({"anthropic-beta": "b, a,c", "other": "x"}, body)
    assert headers == {"other": "x"}
    assert json.loads(fitted) == {"new": {"n": 1.5}, "version": "1", "betas": ["a", "b", "c"]}
    assert b'{"n": 1.50}' in fitted
    assert ENVELOPE.fit(headers, fitted) == (headers, fitted)


def test_a_list_that_cannot_be_added_to_is_named():
    with pytest.raises(InvalidRequestError, match="betas is invalid"):
        ENVELOPE.fit({"anthropic-beta": "a"}, b'{"betas": 5}')
