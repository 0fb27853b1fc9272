"""A fast path may only skip work. The frames here are made from the wire structs' own fields, so
a field that is added later is tested without anyone thinking of it."""

import copy
from itertools import product

import msgspec
import pytest
from msgspec import inspect

from lmwire import Limits, LMWireError
from lmwire.dialects.anthropic import wire as anthropic
from lmwire.dialects.anthropic.read_answer import AnthropicReader
from lmwire.dialects.bedrock import wire as bedrock
from lmwire.dialects.bedrock.read_answer import BedrockReader
from lmwire.dialects.gemini import wire as gemini
from lmwire.dialects.gemini.read_answer import GeminiReader
from lmwire.dialects.openai_chat import wire as chat
from lmwire.dialects.openai_chat.read_answer import ChatReader


def samples(kind, depth=0):
    """JSON values of a type: blank ones, and ones with each field set in turn."""
    if isinstance(kind, inspect.UnionType):
        return [value for member in kind.types for value in samples(member, depth)]
    if isinstance(kind, inspect.StructType):
        if depth > 3:
            return []
        fields = [(field.encode_name, samples(field.type, depth + 1)) for field in kind.fields]
        return [{name: value} for name, values in fields for value in values]
    if isinstance(kind, inspect.ListType | inspect.VarTupleType):
        return [[], *([value] for value in samples(kind.item_type, depth))]
    if isinstance(kind, inspect.DictType):
        return [{}, {"text": "x", "signature": "x"}]
    plain = {inspect.StrType: ["", "x"], inspect.IntType: [0, 1], inspect.AnyType: ["", "x", 1]}
    plain[inspect.BoolType] = [False, True]
    return plain.get(type(kind), [])


def merged(base, extra):
    if isinstance(base, list) and isinstance(extra, list) and extra:
        return [merged(base[0], extra[0])]
    if isinstance(base, dict) and isinstance(extra, dict):
        return base | {key: merged(base.get(key), value) for key, value in extra.items()}
    return extra


def outcome(reader_class, read, frames):
    """All that a reader has to show for some frames, the last of which it read twice."""
    reader = reader_class(Limits())
    try:
        for frame in [*frames, frames[-1]]:
            getattr(reader, read)(msgspec.convert(copy.deepcopy(frame), reader.frame_type))
        reader.close()
    except (LMWireError, msgspec.ValidationError) as error:
        return reader.events, str(error)
    return reader.events, reader.unmapped, reader.finish_reason, reader.counts, reader.terminated


class Text(str):
    """The same text, which a fast path does not take for a plain string."""


def chat_call(**function):
    return {"tool_calls": [{"index": 0, "function": function}]}


def chat_pairs():
    """Frames as the fast paths may take them, and as only the general path can."""
    deltas = [{"content": "Hi"}, {"reasoning_content": "Hm"}, {"reasoning": "Hm"}]
    deltas += [chat_call(arguments=text) for text in ("1", '{"a":1}')]
    deltas += [{"tool_calls": chat_call(arguments="1")["tool_calls"] * 2}]
    openings = [{"role": "assistant"}, *(chat_call(name="f", arguments=a) for a in ('{"a"', "{}"))]
    bases = [{"delta": delta} for delta in deltas]
    bases += [{"delta": {"content": "Hi"}, "message": {"content": "Hi there"}}]
    extras = [{}, *samples(inspect.type_info(chat.Choice))]
    for opening, base, extra in product(openings, bases, extras):
        fast = merged(base, extra)
        general = {"logprobs": {}} | fast  # it scores nothing, but no fast path takes it
        yield [[{"choices": [{"delta": opening}]}, {"choices": [c]}] for c in (fast, general)]


def gemini_pairs():
    def frame(parts, **more):
        return {"candidates": [{"content": {"parts": parts}, **more}]}

    kinds = [{"text": "Hi"}, {"text": "Hm", "thought": True}]
    scored = {"logprobsResult": {"chosenCandidates": [{"token": "Hi"}]}}
    extras = [{}, *samples(inspect.type_info(gemini.Part))]
    for opening, base, extra, more in product(kinds, kinds, extras, [{}, scored]):
        part = merged(base, extra)
        general = [part, {"text": ""}]  # it adds nothing, but no fast path takes two parts
        yield [[frame([opening]), frame(parts, **more)] for parts in ([part], general)]


def anthropic_pairs():
    for extra in samples(inspect.type_info(anthropic.Delta)):
        deltas = [merged({"type": kind, "text": "Hi"}, extra) for kind in ("text_delta", None)]
        yield [[{"type": "content_block_delta", "delta": delta}] for delta in deltas]


def bedrock_pairs():
    for extra in [{}, *samples(inspect.type_info(bedrock.Content)), {"novel": "x"}]:
        deltas = [merged({"text": text}, extra) for text in ("Hi", Text("Hi"))]
        yield [[{"contentBlockDelta": {"delta": delta}}] for delta in deltas]


@pytest.mark.parametrize(
    ("reader_class", "read", "pairs"),
    [
        (ChatReader, "read", chat_pairs),
        (ChatReader, "read_body", chat_pairs),
        (GeminiReader, "read", gemini_pairs),
        (AnthropicReader, "read", anthropic_pairs),
        (BedrockReader, "read", bedrock_pairs),
    ],
)
def test_the_fast_path_equals_the_general_path(reader_class, read, pairs):
    for fast, general in pairs():
        assert outcome(reader_class, read, fast) == outcome(reader_class, read, general), fast
