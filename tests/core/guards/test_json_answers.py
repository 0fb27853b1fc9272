"""An answer that is JSON is guarded as its reader will see it, and stays JSON."""

import json
from dataclasses import dataclass

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from lmwire import (
    ChunkCheck,
    Config,
    DecodesAs,
    Forbid,
    MaxLength,
    Redact,
    Request,
    StreamMachine,
    Verdict,
)
from tests.support import REQUEST, answer_checks, chat_reads, run, sliced, text_of


@dataclass
class Ticket:
    note: str


AS_JSON = Request("m", REQUEST.messages, config=Config(response_format={"type": "json_object"}))
AS_TICKET = Request("m", REQUEST.messages, config=Config(response_format=Ticket))
CARD, URL = r"\b\d{16}\b", r"https?://\S+"

STRINGS = st.lists(st.sampled_from([*'ab1 .\n"\\{é😀', "12", "http://x"]), max_size=6).map("".join)
KEYS = STRINGS.filter(lambda key: not key.lstrip().startswith(('"', "{")))  # not JSON themselves
VALUES = st.recursive(
    STRINGS | st.sampled_from([0, 12, -1.25, 3120, 1e21, True, None]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
STYLES = st.sampled_from([{}, {"indent": 1}, {"separators": (",", ":"), "ensure_ascii": False}])
FENCES = st.sampled_from([("", ""), ("```json\n", "\n```")])
PATTERNS = st.sampled_from(
    ["12", r"\b\d+\b", r"^\d+$", URL, r"\S{4,}", r"(?s)a.*", r"\W", r"\d[\d,]*", "[a-z]+", r"\n"]
)
CHUNKINGS = st.sampled_from([None, "word", "sentence"])
SIZES = st.sampled_from([1, 2, 5, 999])


def read(text, *guards, size=1, request=AS_JSON, **options):
    reads = chat_reads(*sliced(text, size))
    return run("openai_chat", reads, request, requirements=guards, **options)


def rewriter(pattern, new, **options):
    return ChunkCheck(lambda text: Verdict(True, "", regex.sub(pattern, new, text)), **options)


def scalars(value):
    """Every key, string and number, as text."""
    if isinstance(value, dict):
        return [text for key, item in value.items() for text in [key, *scalars(item)]]
    if isinstance(value, list):
        return [text for item in value for text in scalars(item)]
    return [] if value is None or isinstance(value, bool) else [str(value)]


@given(VALUES, STYLES, FENCES, PATTERNS, SIZES, st.sampled_from([AS_JSON, REQUEST]))
def test_each_value_is_redacted_as_by_regex_sub(value, style, fence, pattern, size, request):
    def redacted(value):
        if isinstance(value, dict):
            return [[redacted(key), redacted(item)] for key, item in value.items()]
        if isinstance(value, list):
            return [redacted(item) for item in value]
        if scalars(value) and regex.search(pattern, str(value)):
            return regex.sub(pattern, '<"\n>', str(value))
        return value

    def as_pairs(pairs):
        assert len(dict(pairs)) == len(pairs)
        return [[key, item] for key, item in pairs]

    if pattern in (r"\S{4,}", r"(?s)a.*", r"\W", "[a-z]+", r"\n"):
        fence = "", ""  # these match in the fence too, which is prose
    text = json.dumps({"k": value}, **style).join(fence)
    answer = read(text, Redact(pattern, '<"\n>'), size=size, request=request)[0].response.text
    answer = answer.removeprefix(fence[0]).removesuffix(fence[1])
    got, expected = json.loads(answer, object_pairs_hook=as_pairs), redacted({"k": value})
    assert got == expected or regex.search(r' \d":', answer)  # two keys were kept apart


@given(VALUES, STYLES, CHUNKINGS, CHUNKINGS, SIZES)
def test_checks_see_all_values_decoded_and_no_syntax(value, style, chunking, usual, size):
    seen, text = [], json.dumps([value], **style)
    check = ChunkCheck(seen.append, chunking=chunking)
    machine, outputs = read(text, check, MaxLength(len(text)), size=size, chunking=usual)
    assert "".join(seen) == "".join(scalars(value)) and all(seen)
    assert machine.response.text == text_of(outputs) == text


@given(VALUES, STYLES, st.tuples(CHUNKINGS, CHUNKINGS, CHUNKINGS), st.integers(1, 3), SIZES)
def test_replacements_leave_valid_json(value, style, chunkings, concurrency, size):
    guards = [
        Redact("é", "a"),
        rewriter("[1a]", 'Q"\n', chunking=chunkings[0]),
        MaxLength(9999),
        rewriter("Q", r"\\", chunking=chunkings[1], concurrency=concurrency),
    ]
    text = json.dumps([value], **style)
    answer = read(text, *guards, size=size, chunking=chunkings[2])[0].response.parse_json()
    expected = [regex.sub("[1aé]", r'\\"\n', each) for each in scalars(value)]
    assert len(scalars(answer)) == len(expected)
    for got, wanted in zip(scalars(answer), expected, strict=True):
        assert got.startswith(wanted)  # a key may have been numbered


BROKEN = st.lists(st.sampled_from([*'"\\[]{}:, \nt-', "```", "777", r"\u00", "true"]), min_size=1)


@given(BROKEN, CHUNKINGS, SIZES, st.sampled_from([AS_JSON, REQUEST]))
def test_json_that_is_cut_or_broken_is_guarded_and_loses_nothing(pieces, chunking, size, request):
    text = "".join(pieces)
    for guard in (rewriter("Z", "", chunking=chunking), Redact("Z"), Forbid("Z")):
        assert read(text, guard, size=size, request=request)[0].response.text == text
    for guard in (rewriter("7", "#", chunking=chunking), Redact("7", "#")):
        if r"\u00777" not in text:
            assert "7" not in read(text, guard, size=size, request=request)[0].response.text
    whole = read(text, Redact(r'77\S*|t"'), size=999, request=request)[0].response.text
    assert read(text, Redact(r'77\S*|t"'), size=size, request=request)[0].response.text == whole


@pytest.mark.parametrize("guard", [Redact(CARD, "#"), rewriter(CARD, "#", chunking="sentence")])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r'{"note": "Card:\nCARD"}', r'{"note": "Card:\n#"}'),
        ('{"note": CARD, "CARD": [1, CARD]}', '{"note": "#", "#": [1, "#"]}'),
        ('{"CARD": 1, "5500000000000004": 2}', '{"#": 1, "# 2": 2}'),
        ('So CARD:\n```json\n["\\tCARD", CARD]\n```', 'So #:\n```json\n["\\t#", "#"]\n```'),
        ("CARD", '"#"'),
        ("CARD is the card.", "# is the card."),
        (r'{"note": "\nCARD', r'{"note": "\n#'),
        ('{"CARD', '{"#"'),
        ('{\'note\': card CARD, "a": "\\nCARD",}', '{\'note\': card #, "a": "\\n#",}'),
    ],
)
def test_numbers_keys_fences_and_cuts(guard, text, expected):
    for size in (1, 4, 999):
        machine, _ = read(text.replace("CARD", "4111111111111111"), guard, size=size)
        assert machine.response.text == expected


@pytest.mark.parametrize("text", ["[1] has 12", "{name} 12", "[Note] [12]", "12", "```py\n[12]"])
def test_prose_that_opens_with_a_bracket_is_prose(text):
    pattern = r"\[\w+\]|\d+"
    machine, _ = read(text, Redact(pattern, "#"), request=REQUEST)
    assert machine.response.text == regex.sub(pattern, "#", text)


@pytest.mark.parametrize(
    ("pattern", "new", "expected"),
    [
        (r'"pin": "\w+"', "#", {"pin": "#", "n": 12}),
        (r'"pin": "\w+"', '"pin": "***"', {"pin": "***", "n": 12}),
        (r'(?<="pin": ")\w+', '"', {"pin": '"', "n": 12}),
        (r'"n": \d', "#", {"pin": "ab", "n": "#"}),
    ],
)
@pytest.mark.parametrize("others", [[], [Redact(URL)]])
def test_a_pattern_with_a_quote_replaces_the_values_that_it_touches(pattern, new, expected, others):
    machine, _ = read('{"pin": "ab", "n": 12}', Redact(pattern, new), *others)
    assert machine.response.json == expected


@pytest.mark.parametrize("pattern", [r"^\d{4}$", r'"n": 4', r"\b4111"])
def test_a_forbid_releases_none_of_a_number(pattern):
    machine, outputs = read('{"n": 4111}', Redact(URL), Forbid(pattern))
    assert machine.error.code == "rejected" and "4" not in text_of(outputs)


@pytest.mark.parametrize(
    "guards", [[Redact(URL)], [Redact(URL), Forbid("sk-1")], [ChunkCheck(bool, chunking="word")]]
)
def test_it_streams(guards):
    machine = StreamMachine("openai_chat", AS_JSON, requirements=guards)
    outputs = machine.start()
    for data in chat_reads(*'{"u":"http://x","t":"One,two. Z')[:31]:
        outputs += answer_checks(machine, machine.receive(data))
    assert '"t":"One,two. ' in text_of(outputs)


@pytest.mark.parametrize(("asked", "more"), [(AS_TICKET, []), (REQUEST, [DecodesAs(Ticket)])])
def test_a_check_is_not_shown_the_keys_of_the_callers_schema(asked, more):
    machine, _ = read('{"note": "a", "x": 1}', rewriter("[a-z]", "Z"), *more, request=asked)
    assert machine.response.json == {"note": "Z", "Z": 1}


def test_a_match_that_is_left_unchanged_leaves_a_number_a_number():
    text = '{"12": [12, "12", 34]}'
    guard = Redact(r"\d+", lambda match: match[0].replace("34", "#"))
    assert read(text, guard)[0].response.text == text.replace("34", '"#"')


def test_a_match_that_a_replacement_makes_is_redacted_as_json():
    guards = [Redact(URL, '"'), rewriter("~", "", chunking="word")]
    assert read('{"u":"ht~tp://x","n":1}', *guards)[0].response.json == {"u": '"', "n": 1}
