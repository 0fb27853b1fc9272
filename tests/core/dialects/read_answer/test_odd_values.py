"""Whatever stands in a field of a real frame, a reader raises no exception but lmwire's own."""

import copy
from contextlib import suppress

import msgspec
import pytest

from lmwire import Limits, LMWireError
from lmwire.dialects.read_answer.lenient import convert_loosely
from lmwire.dialects.registry import get_dialect
from tests.core.dialects.read_answer.corpus import frames_of
from tests.support import HARD_CASES, RECORDINGS, body_of

ODD_VALUES = [None, True, -1, 1.5, "x", [None], ["x"], [{}], {}, {"type": []}]


def fields(value, place=()):
    """Each field within a JSON value: its object, its key, and what kind of place it is in."""
    if isinstance(value, list):
        for member in value:
            yield from fields(member, place)
    elif isinstance(value, dict):
        for key, member in list(value.items()):
            inner = (*place, str(value.get("type")), key)
            yield value, key, inner
            if key not in ("tools", "input", "args"):  # the caller's own JSON
                yield from fields(member, inner)


def read(dialect, frames, is_body):
    reader = get_dialect(dialect).reader(Limits())
    kind = (is_body and reader.body_type) or reader.frame_type
    with suppress(LMWireError, msgspec.ValidationError):
        for frame in frames:
            decoded = convert_loosely(frame, kind, reader.skip)
            reader.read_body(decoded) if is_body else reader.read(decoded)
        reader.close()
        if reader.counts is not None:
            reader.usage()


@pytest.mark.parametrize("dialect", sorted({case["dialect"] for case in HARD_CASES + RECORDINGS}))
def test_no_value_trips_a_reader(dialect):
    tried = set()
    for case in HARD_CASES + RECORDINGS:
        if case["dialect"] != dialect or len(body_of(case)) > 20_000:
            continue
        frames, is_body = frames_of(case), case["kind"] != "stream"
        for holder, key, place in fields(frames, (is_body,)):
            if place in tried:
                continue
            tried.add(place)
            original = holder.pop(key)
            read(dialect, frames, is_body)
            for holder[key] in copy.deepcopy(ODD_VALUES):
                read(dialect, frames, is_body)
            holder[key] = original
    assert tried
