"""Real answers, with made-up fields, blocks and events put in at random, go through a hop."""

import json
import os
import re
from copy import deepcopy
from itertools import count
from random import Random

import pytest

from lmwire import Forbid, Redact, Requirement, Verdict
from tests.core.server.relay.answers import frames_in, hop, real_answers
from tests.core.server.relay.hops import WIRES
from tests.support import needs_exchanges, run

pytestmark = [needs_exchanges, pytest.mark.parametrize("wire", WIRES)]
EVERY = int(os.environ.get("LMWIRE_TEST_EVERY", 23))
SECRET = "sk-QZQZQZQZQZQZ"
REPEATED_ID = "a call's id"  # which a hop mends, since OpenAI's SDKs would join the copies
# What a model wrote, where a new member would be new content.
WRITTEN = {"input", "args", "arguments", "item", "output", "action", "operation"}


def objects(value, key=None):
    if isinstance(value, dict) and key not in WRITTEN - {"item", "output"}:
        if key not in WRITTEN or value.get("type") in ("message", "reasoning", "function_call"):
            yield value
            for name, member in value.items():
                yield from objects(member, name)
    elif isinstance(value, list):
        for member in value:
            yield from objects(member, key)


def with_novelties(wire, frames, streamed, random, value):
    """The frames with new things in them, each of which has a string from `value()`."""
    frames = deepcopy(frames)
    for number in range(4):
        holder = random.choice([*objects(random.choice(frames))])
        holder[f"novel_{number}"] = random.choice([lambda: value(), lambda: {"a": [value()]}])()
    at = random.randrange(1, len(frames)) if len(frames) > 1 else None
    novel = {"type": "novel_thing", "novel": value()}
    if wire in ("anthropic", "openai_responses") and streamed:
        frames.insert(at, novel)
    elif wire in ("anthropic", "openai_responses"):
        frames[0]["content" if wire == "anthropic" else "output"].append(novel)
    elif wire == "gemini":
        candidate = random.choice(frames).setdefault("candidates", [{}])[0]
        candidate.setdefault("content", {}).setdefault("parts", []).append({"novel": novel})
    else:
        frames[0]["novel"] = novel
    return frames


def novel_answers(wire, value):
    for name, frames, streamed in real_answers(wire, EVERY):
        yield name, with_novelties(wire, frames, streamed, Random(name), value), streamed


def content(response):
    return response.text, response.thinking, [(c.name, c.input) for c in response.tool_calls]


def assert_is_what_was_released(wire, relay, reply, name):
    assert relay.response, (name, relay.error)
    again, _ = run(wire, reply)
    assert again.response, (name, again.error)
    assert content(again.response) == content(relay.response), name


def test_every_frame_arrives_as_it_was_sent(wire):
    for name, frames, streamed in novel_answers(wire, lambda: "new"):
        relay, reply = hop(wire, frames, streamed)
        if [loss.what for loss in relay.losses] == [REPEATED_ID]:
            assert_is_what_was_released(wire, relay, reply, name)
            continue
        assert [*map(unnumbered, frames_in(reply))] == [*map(unnumbered, frames)], name
        assert not relay.losses, name


def unnumbered(frame):
    return frame | {"sequence_number": None}


class Judge(Requirement):
    def check(self, chunk):
        return True

    def check_call(self, call):
        return True

    def check_final(self, response):
        return True


@pytest.mark.parametrize(
    "options",
    [
        {"requirements": [Forbid(r"e\w{70}!")]},  # it holds back the end of many deltas
        {"requirements": [Judge()], "chunking": "sentence"},
        {"requirements": [Forbid(SECRET)], "hold": True},
    ],
    ids=["pattern", "checks", "hold"],
)
def test_guards_that_find_nothing_lose_nothing(wire, options):
    numbers = count()
    for name, frames, streamed in novel_answers(wire, lambda: f"new{next(numbers)}."):
        relay, reply = hop(wire, frames, streamed, **options)
        assert_is_what_was_released(wire, relay, reply, name)
        if not relay.losses:
            assert re.findall(r"new\d+\.", reply.decode()) == re.findall(
                r"new\d+\.", json.dumps(frames)
            ), name
        expected = f"logprobs|after the first|{REPEATED_ID}"
        if '"arguments": "null"' in json.dumps(frames):  # guards make an object of that
            expected += "|arguments"
        assert all(re.search(expected, loss.what) for loss in relay.losses), name


@pytest.mark.parametrize("guard", [Forbid, Redact])
def test_a_pattern_finds_a_secret_wherever_it_is_carried(wire, guard):
    for name, frames, streamed in novel_answers(wire, lambda: f"key {SECRET}"):
        relay, reply = hop(wire, frames, streamed, requirements=[guard(r"sk-\w{12}")])
        assert b"QZQZ" not in reply and "QZQZ" not in repr(relay.response), name
        assert_is_what_was_released(wire, relay, reply, name)
        assert relay.losses, name


class Replace(Requirement):
    """A check, of which the search of frames knows only what it releases."""

    on = ("text", "thinking", "tool_calls")

    def __init__(self, word):
        self.word = word

    def check(self, chunk):
        return Verdict(True, replacement=chunk.replace(self.word, "other"))


@pytest.mark.parametrize("guard", ["pattern", "check"])
def test_no_copy_of_a_rewritten_word_is_left(wire, guard):
    rewritten = 0
    for name, frames, streamed in real_answers(wire, EVERY):
        response = hop(wire, frames, streamed)[0].response
        values = [value for call in response.tool_calls for value in call.input.values()]
        said = " ".join([response.text, response.thinking, *map(str, values)])
        words = re.findall(r"(?<![\w\\@.+-])[A-Z][a-z]{4,}(?![\w@+-]|\.\w)", said)
        if not words:
            continue
        word = Random(name).choice(words)
        requirement = Redact(word) if guard == "pattern" else Replace(word)
        relay, reply = hop(wire, frames, streamed, requirements=[requirement], chunking="sentence")
        assert_is_what_was_released(wire, relay, reply, name)
        # The request's echo and a search's results are no copies, and come before the text.
        elsewhere = [content(relay.response), response.message.continuation, frames[:streamed]]
        if word not in repr(elsewhere):
            assert not re.search(rf"(?<![\w@.+-]){word}(?![\w@+-]|\.\w)", reply.decode()), name
            rewritten += 1
    assert rewritten > 5
