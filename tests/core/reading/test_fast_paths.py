"""A fast path may only skip work. The frames here are made from the wire structs' own fields, so
a field that is added later is tested without anyone thinking of it."""

import copy

import msgspec
import pytest
from msgspec import inspect

from lmwire import Limits, LMWireError
from lmwire.dialects.anthropic import wire as anthropic
from lmwire.dialects.anthropic.reader import AnthropicReader
from lmwire.dialects.bedrock import wire as bedrock
from lmwire.dialects.bedrock.reader import BedrockReader
from lmwire.dialects.openai_chat import wire as chat
from lmwire.dialects.openai_chat.reader import ChatReader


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
    return plain.get(type(kind), [])


def merged(base, extra):
    if isinstance(base, dict) and isinstance(extra, dict):
        return base | {key: merged(base.get(key), value) for key, value in extra.items()}
    return extra


def outcome(reader_class, read, frame):
    """All that a reader has to show for a frame that it read twice."""
    reader = reader_class(Limits())
    try:
        for _ in range(2):
            getattr(reader, read)(msgspec.convert(copy.deepcopy(frame), reader.frame_type))
        reader.close()
    except (LMWireError, msgspec.ValidationError) as error:
        return reader.events, str(error)
    return reader.events, reader.unmapped, reader.finish_reason, reader.counts, reader.terminated


class Text(str):
    """The same text, which a fast path does not take for a plain string."""


def chat_pairs():
    """Each frame as the fast path may take it, and as only the general path can."""
    for extra in samples(inspect.type_info(chat.Choice)):
        for base in ({}, {"message": {"content": "Hi there"}}):
            choices = [merged({**base, "delta": {"content": t}}, extra) for t in ("Hi", Text("Hi"))]
            yield [{"choices": [choice]} for choice in choices]


def anthropic_pairs():
    for extra in samples(inspect.type_info(anthropic.Delta)):
        deltas = [merged({"type": kind, "text": "Hi"}, extra) for kind in ("text_delta", None)]
        yield [{"type": "content_block_delta", "delta": delta} for delta in deltas]


def bedrock_pairs():
    for extra in [{}, *samples(inspect.type_info(bedrock.Content)), {"novel": "x"}]:
        deltas = [merged({"text": text}, extra) for text in ("Hi", Text("Hi"))]
        yield [{"contentBlockDelta": {"delta": delta}} for delta in deltas]


@pytest.mark.parametrize(
    ("reader_class", "read", "pairs"),
    [
        (ChatReader, "read", chat_pairs),
        (ChatReader, "read_body", chat_pairs),
        (AnthropicReader, "read", anthropic_pairs),
        (BedrockReader, "read", bedrock_pairs),
    ],
)
def test_the_fast_path_equals_the_general_path(reader_class, read, pairs):
    for fast, general in pairs():
        assert outcome(reader_class, read, fast) == outcome(reader_class, read, general), fast
