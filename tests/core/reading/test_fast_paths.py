"""A fast path may only skip work. The frames here are made from the wire structs' own fields, so
a field that is added later is tested without anyone thinking of it."""

import copy

import msgspec
import pytest
from msgspec import inspect

from lmwire import Limits, LMWireError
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


def chat_frames():
    for extra in samples(inspect.type_info(chat.Choice)):
        for text in ("Hi", ""):
            for base in ({}, {"message": {"content": "Hi there"}}):
                yield {"choices": [merged({**base, "delta": {"content": text}}, extra)]}


def bedrock_frames():
    for extra in [*samples(inspect.type_info(bedrock.Content)), {"novel": "x"}]:
        yield {"contentBlockDelta": {"delta": merged({"text": "Hi"}, extra)}}


@pytest.mark.parametrize(
    ("reader_class", "read", "frames"),
    [
        (ChatReader, "read", chat_frames),
        (ChatReader, "read_body", chat_frames),
        (BedrockReader, "read", bedrock_frames),
    ],
)
def test_the_fast_path_equals_the_general_path(reader_class, read, frames):
    taken = []

    class Watched(reader_class):
        def _read_plain_text(self, *args):
            taken.append(super()._read_plain_text(*args))
            return taken[-1]

    class General(reader_class):
        def _read_plain_text(self, *args):
            return False

    for frame in frames():
        assert outcome(Watched, read, frame) == outcome(General, read, frame), frame
    assert set(taken) == {True, False}
