"""A check that searches JSON as text finds a value that an escape touches."""

import json
import re

import pytest

from lmwire import ChunkCheck, MaxLength, Requirement, TextDelta, ToolCallDelta, Verdict
from tests.core.guards.helpers import through

DATA = {"note": "Call\n555-0100,\t555-0101 or 555-0102 in C:\\new"}
HIDDEN = {"note": "Call\n[phone],\t[phone] or [phone] in C:\\new"}


def hide(chunk):
    return Verdict(True, replacement=re.sub(r"\b555-\d{4}\b", "[phone]", chunk))


def in_a_call(data, *requirements):
    return through(ToolCallDelta(json.dumps(data), 0, "c", "f"), requirements=requirements)[0]


def test_a_value_after_an_escape_is_replaced_in_a_call():
    machine = in_a_call(DATA, ChunkCheck(hide, on="tool_calls"))
    assert machine.response.tool_calls[0].input == HIDDEN


@pytest.mark.parametrize("chunking", ["sentence", "word"])
def test_and_in_json_that_was_not_asked_for(chunking):
    check = ChunkCheck(hide, chunking=chunking)
    machine, _ = through(*map(TextDelta, json.dumps(DATA)), requirements=[check])
    assert machine.response.text == json.dumps(HIDDEN)


def test_a_value_after_an_escape_is_rejected():
    check = ChunkCheck(lambda chunk: not re.search(r"\b555-0100", chunk), on="tool_calls")
    assert in_a_call(DATA, check).error.code == "rejected"


def test_the_call_itself_is_shown_first_and_is_rewritten_once():
    seen = []

    def confine(chunk):
        seen.append(arguments := json.loads(chunk))
        return Verdict(
            True, replacement=json.dumps(arguments | {"path": "/box" + arguments["path"]})
        )

    given = {"path": "/a", "text": "one\ntwo"}
    limit = MaxLength(len(json.dumps(given)) + 4, on="tool_calls")
    machine = in_a_call(given, ChunkCheck(confine, on="tool_calls"), limit)
    assert seen[0] == given
    assert machine.response.tool_calls[0].input == {"path": "/box/a", "text": "one\ntwo"}


def test_prose_is_shown_once():
    seen = []
    through(TextDelta(r"Write a\nb."), requirements=[seen.append])
    assert seen == [r"Write a\nb."]


def test_a_subclass_finds_the_value_and_counts_each_chunk_once():
    seen = []

    class Budget(Requirement):
        on = "tool_calls"

        def __init__(self):
            self.chunks = []

        def check(self, chunk):
            self.chunks.append(chunk)
            seen.append(len(self.chunks))
            return hide(chunk)

    calls = [ToolCallDelta(json.dumps(DATA), slot, f"c{slot}", "f") for slot in range(2)]
    machine, _ = through(*calls, requirements=[Budget()])
    assert [call.input for call in machine.response.tool_calls] == [HIDDEN, HIDDEN]
    assert seen == [1, 1, 2, 2]
