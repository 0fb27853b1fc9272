"""A dialect may wrap another's `write_request`, and then edit the body that it has drafted."""

import json

import pytest

from lmwire import Message, Request, ToolCallPart, get_dialect, get_provider, kit
from lmwire.dialects.registry import BUILT_IN


@pytest.mark.parametrize("dialect", BUILT_IN)
def test_a_drafted_body_is_plain_json(dialect):
    answer = Message.assistant(["Let me look.", ToolCallPart("call_1", "tide", {"port": "Brest"})])
    messages = [Message.user("When?"), answer, Message.tool("call_1", "noon")]
    draft = kit.Draft(get_provider(dialect), Request("m", messages), True)
    get_dialect(dialect).write_request(draft)
    assert json.loads(json.dumps(draft.body)) == draft.body
