"""A path that came from JSON is not read unless the caller asks for that."""

import copy
import pickle

import msgspec
import pytest

from lmwire import (
    DocumentPart,
    ImagePart,
    Message,
    Request,
    ToolCallPart,
    ToolResultPart,
    UnsupportedFeatureError,
    from_dict,
    to_dict,
)
from lmwire_adapters.sources.protocol import prepare_for
from tests.adapters.fakes import Scripted


@pytest.fixture
def image(tmp_path):
    (tmp_path / "a.png").write_bytes(b"\1\2\3")
    return ImagePart(path=str(tmp_path / "a.png"))


def body(request):
    source = Scripted()
    source.provider = "anthropic"
    return prepare_for(source, request, True).body


def requests_with(image):
    call = Message.assistant(ToolCallPart("c", "look", {}))
    result = Message("tool", (ToolResultPart("c", (image,)),))
    return [Request("m", [Message.user(image)]), Request("m", [Message.user("hi"), call, result])]


def test_a_loaded_request_opens_whole_but_its_files_are_not_read(image):
    for request in requests_with(image):
        stored = msgspec.json.encode(to_dict(request))
        loaded = from_dict(msgspec.json.decode(stored))
        assert loaded == request and msgspec.json.encode(to_dict(loaded)) == stored
        for same in (loaded, copy.deepcopy(loaded), pickle.loads(pickle.dumps(loaded))):
            with pytest.raises(UnsupportedFeatureError, match="read_files=True"):
                body(same)
        assert b"AQID" in body(from_dict(to_dict(request), read_files=True)) == body(request)


def test_a_loaded_part_or_message_stays_unread_in_the_callers_own_request(image):
    messages = [from_dict(to_dict(Message.user(image))), Message.user(from_dict(to_dict(image)))]
    for message in messages:
        with pytest.raises(UnsupportedFeatureError, match="read_files=True"):
            body(Request("m", [Message.user(image), message]))


@pytest.mark.parametrize(
    "kind, given, name, sent",
    [
        (ImagePart, (), "a.JPG", b"image/jpeg"),
        (ImagePart, (), "a", b"image/png"),
        (ImagePart, ("image/webp",), "a.jpg", b"image/webp"),
        (DocumentPart, (), "a.txt", b"text/plain"),
        (DocumentPart, (), "a.bin", b"application/pdf"),
    ],
)
def test_a_files_name_gives_its_media_type_unless_the_part_does(tmp_path, kind, given, name, sent):
    (tmp_path / name).write_bytes(b"abc")
    assert sent in body(Request("m", [Message.user(kind(*given, path=str(tmp_path / name)))]))
