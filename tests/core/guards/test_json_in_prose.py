"""JSON is searched as a program will read it, wherever in the text it stands."""

import json

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from lmwire import Forbid, Redact
from tests.support import chat_reads, run, sliced, text_of

KEY = r"\bsk-\d+"
BEFORE = [
    "Here it is:\n```json\n",
    "Here it is: ",
    'A 5" nail, and "so on:\n~~~\n',
    'In [0, 1), "no\n```\n',
    '```json\n{"a": 1}\n```\nA 5" nail.\n```json\n',
    '{"a": 1}\n',
    '"Well," she said. 5" of it: ',
    '[1] is 5" long: ',
]
VALUES = [
    (r'{"a": "key:\nsk-12"}', {"a": 'key:\n"#"'}),
    (r'[1, true, {"b": ["x", "s\u006b-12 \"q\""]}]', [1, True, {"b": ["x", '"#" "q"']}]),
    ('[\n  "```",\n  "\\tsk-12"\n]', ["```", '\t"#"']),
    ('{"a": "sk-12"}', {"a": '"#"'}),
]


def read(requirement, text, size):
    return run("openai_chat", chat_reads(*sliced(text, size)), requirements=[requirement])


@pytest.mark.parametrize("before", BEFORE)
@pytest.mark.parametrize(("value", "expected"), VALUES)
def test_json_after_prose_is_searched_decoded_and_stays_json(before, value, expected):
    for size in (1, 3, 1000):
        text = read(Redact(KEY, '"#"'), f"{before}{value}\n```", size)[0].response.text
        assert json.loads(text.removeprefix(before).removesuffix("```")) == expected
        machine, outputs = read(Forbid(KEY), f"{before}{value}\n```", size)
        assert machine.error.code == "rejected" and "-" not in text_of(outputs)


def test_a_fenced_string_is_json_too():
    text = read(Redact(KEY, "#"), 'So:\n```json\n"a\\nsk-12"\n```', 2)[0].response.text
    assert text == 'So:\n```json\n"a\\n#"\n```'


@pytest.mark.parametrize(
    "text",
    [r'She said, "theta\theta".', r"So \frac{\theta}{2} [a](b) " + '"theta"', r'{"a": 1} "\theta"'],
)
def test_prose_is_not_taken_for_json(text):
    expected = regex.sub("theta", '"#"', text)
    assert read(Redact("theta", '"#"'), text, 2)[0].response.text == expected


@given(
    st.lists(st.sampled_from([*'"\\[]{}:, \nna', "```", "sk-1", r"\u0073"]), min_size=1),
    st.sampled_from([KEY, r"^s\w", r'a"', r"1$"]),
    st.integers(1, 5),
)
def test_slicing_makes_no_difference(pieces, pattern, size):
    texts = [read(Redact(pattern, '"'), "".join(pieces), n)[0].response.text for n in (size, 9999)]
    assert texts[0] == texts[1]
