"""Each fast path gives the same outputs at the same steps as the general path that it skips."""

import json
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from lmwire import DecodesAs, Forbid, Redact, TextDelta, ThinkingDelta, ToolCallDelta, ToolCheck
from lmwire.detectors import EMAIL, PHONE, SECRET
from lmwire.guards.calls import CallBuffer
from lmwire.guards.check_stage import CheckStage
from lmwire.guards.patterns import automaton, readings
from lmwire.guards.patterns.automaton import Automaton
from lmwire.guards.patterns.json_search import JsonSearch
from lmwire.guards.patterns.readings import JsonStrings
from lmwire.guards.patterns.scanner import Scanner
from lmwire.guards.patterns.stage import PatternStage
from tests.core.guards.helpers import ANN, steps
from tests.support import chunk, run, sliced, sse

BITS = [*'ab .\n"\\{}é😀', "12", " plain words", ANN, "http://x", "hunter22", "2125550123"]
STRINGS = st.lists(st.sampled_from(BITS), max_size=10).map("".join)
KEYS = STRINGS | st.sampled_from(["password", "pin"])
VALUES = st.recursive(
    STRINGS | st.sampled_from([12, 2125550123, None]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)
DOCUMENTS = st.builds(
    lambda key, value, ascii: json.dumps({key: value}, ensure_ascii=ascii),
    KEYS,
    VALUES,
    st.booleans(),
)
PATTERNS = st.sampled_from(
    [r"\b\d+\b", r"^ab", r"\S{9,}", r"(?s)b\..*", r"a[ .]{0,30}é", r'"pin": "\w+"']
) | st.sampled_from([EMAIL, PHONE, SECRET])
GUARDS = st.lists(st.builds(Redact, PATTERNS) | st.builds(Forbid, PATTERNS), min_size=1, max_size=3)
SIZES = st.sampled_from([1, 3, 7, 30])


def _out_of_step(search, has_skipped, take_stock=JsonSearch._take_stock):
    take_stock(search, has_skipped)
    search._hits_in_step = -1


def _streamed(scanner, text):
    scanner.feed(text)
    return scanner.matches + scanner.matches_if_ended()


def _every_rule(self, text):
    return list(range(len(self._nfa.of_rule)))


GENERAL_PATHS = [
    (JsonSearch, "_take_stock", _out_of_step),
    (JsonStrings, "is_in_step_with", lambda strings, raw: False),
    (Scanner, "find_all", _streamed),
    (readings, "_VALUES", readings._LEXEME),
    (Automaton, "rules_for", _every_rule),
    (automaton, "_follow", lambda quiet, text: None),
    (PatternStage, "_goes_on", lambda stage, delta: False),
    (CallBuffer, "extend", lambda buffer, event, delta: False),
    (CheckStage, "_forward", lambda stage, event: None),
]


@contextmanager
def no_fast_paths():
    with ExitStack() as stack:
        for owner, name, general in GENERAL_PATHS:
            stack.enter_context(patch.object(owner, name, general))
        yield


def assert_same(deltas, **options):
    with no_fast_paths():  # first, so that the automaton has its edges
        _, general = steps(*deltas, **options)
    _, fast = steps(*deltas, **options)
    assert fast == general


@given(st.just("") | STRINGS, DOCUMENTS, STRINGS, GUARDS, SIZES, st.booleans())
def test_strings_that_are_skipped(before, document, after, guards, size, is_asked_for):
    deltas = map(TextDelta, sliced(before + document + after, size))
    assert_same([*deltas], requirements=guards + [DecodesAs(dict)] * is_asked_for)


@given(STRINGS, DOCUMENTS, GUARDS | st.just([ToolCheck(bool)]), SIZES)
def test_the_fragments_of_a_call(text, arguments, guards, size):
    fragments = [ToolCallDelta(piece, 1) for piece in sliced(arguments + " ", size)]
    assert_same([TextDelta(text), ToolCallDelta("", 1, "c", "f"), *fragments], requirements=guards)


TEXTS = st.builds(TextDelta, STRINGS, st.integers(0, 1), refusal=st.booleans())


@given(
    st.lists(TEXTS | TEXTS | st.builds(ThinkingDelta, STRINGS, st.just(2))),
    st.just([]) | GUARDS,
    st.sampled_from(["word", "sentence", "paragraph"]),
)
def test_text_that_is_only_cut_into_chunks(deltas, guards, chunking):
    assert_same(deltas, requirements=guards, chunking=chunking)


FIELDS = st.sampled_from(["content", "content", "reasoning_content", "refusal"])


@given(st.lists(st.tuples(FIELDS, STRINGS | DOCUMENTS), max_size=4), GUARDS, SIZES)
def test_several_frames_in_one_read(parts, guards, size):
    frames = [chunk(**{field: piece}) for field, text in parts for piece in sliced(text, 3)]
    reads = [sse(*some) for some in sliced([*frames, chunk("stop")], size)]
    with no_fast_paths():
        _, general = run("openai_chat", reads, requirements=guards)
    assert run("openai_chat", reads, requirements=guards)[1] == general
