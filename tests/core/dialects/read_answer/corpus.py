"""Every real response that is at hand, and its frames as plain JSON."""

import json

from lmwire import Limits
from lmwire.dialects.framing.choose import SniffingFramer
from lmwire.dialects.registry import get_dialect
from tests.support import HARD_CASES, RECORDINGS, body_of, exchanges


def all_cases(dialect):
    stored = [case for case in HARD_CASES + RECORDINGS if case["dialect"] == dialect]
    return stored + exchanges(dialect)


def frames_of(case):
    """The frames that are JSON objects."""
    framer = SniffingFramer(get_dialect(case["dialect"]).framer, Limits())
    frames = framer.feed(body_of(case))
    frames += (framer.chosen or framer).flush()
    return [json.loads(payload, strict=False) for _, payload in frames if is_object(payload)]


def is_object(payload):
    try:
        return isinstance(json.loads(payload, strict=False), dict)
    except ValueError:
        return False
