"""What the formats of chat pages share: a reply of several turns, and a client that is a stranger.

    begin_reply   begin_turn  blocks  end_turn   result …   begin_turn  blocks  end_turn   end_reply

Each model turn is written by a format of its own, which knows those before it.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from lmwire.server.write_answer.blocks import Block
from lmwire.server.write_answer.format import StreamFormat
from lmwire.vocabulary.events import CitationDelta, ErrorDetail
from lmwire.vocabulary.jsontext.text import Json, json_text
from lmwire.vocabulary.parts import ToolResultPart
from lmwire.vocabulary.response import Usage

_WEB = re.compile("https?://", re.IGNORECASE)
# The messages of these failures name the server's accounts, hosts, variables and exceptions.
_SAID_INSTEAD = {
    "auth": "the request was not authorised",
    "billing": "the model's provider refused the server's account",
    "not_configured": "the server is not set up to reach its model",
    "transport": "the connection to the model failed",
    "check_error": "the server could not check the answer",
    "dialect_error": "the server could not read the answer",
}


class BrowserFormat(StreamFormat):
    """A format for a chat page. `ReplyWriter` can join its turns and tool results in one reply.

    Write `begin_reply`, `end_reply` and `fail_reply` in place of `opening`, `closing` and
    `failure`. All state is packed: write each block's `packed_state` in `end`, and the format's
    own in `end_turn`, where the page will send it back.
    """

    state_carrier = "part"
    carries_state = True
    request_id_field: ClassVar[str] = "id"  # of the request's body
    # The list in a request's message that holds its calls, and the key of a call's id.
    call_id_fields: ClassVar[tuple[str, str]]

    def __init__(self) -> None:
        super().__init__()
        self.turns: list[BrowserFormat] = [self]  # of the reply so far, of which this is the last
        self.ends_reply = True
        self._call_ids: set[str] = set()  # of the whole conversation

    # What a dialect writes

    def begin_reply(self) -> bytes:
        """The first frames."""
        raise NotImplementedError

    def begin_turn(self) -> bytes:
        """The frames before a turn's content."""
        return b""

    def end_turn(self) -> bytes:
        """The frames after a whole turn's content."""
        return b""

    def result(self, call: Block, result: ToolResultPart) -> bytes:
        """The result of one of this turn's calls, which the server has run."""
        raise NotImplementedError

    def end_reply(self) -> bytes:
        """The last frames of a whole reply."""
        raise NotImplementedError

    def fail_reply(self, code: str, message: str) -> bytes:
        """The last frames of a failed reply, which has begun."""
        raise NotImplementedError

    # What a dialect calls

    @property
    def reply_usage(self) -> Usage:
        """The sum over the reply's turns."""
        return sum((turn.usage for turn in self.turns), Usage())

    def name_call(self, block: Block) -> None:
        """Call this as a call begins. Pages find calls by id, and some servers repeat theirs."""
        while block.id in self._call_ids:
            block.id = "call_" + self.make_id(block.id)
        self._call_ids.add(block.id)

    def link(self, source: CitationDelta) -> str | None:
        """A citation's address, if a page can safely put it in an `href`."""
        if source.url and not _WEB.match(source.url):
            self.lose("a citation's address", "it is not http or https", slot=source.part_index)
            return None
        return source.url or None

    def output_of(self, result: ToolResultPart) -> object:
        """A tool's output: its one JSON value, or else its text."""
        content = result.content
        if len(content) == 1 and content[0].type == "data":
            return content[0].value
        texts = []
        for part in content:
            if part.type == "text":
                texts.append(part.text)
            elif part.type == "data":
                texts.append(json_text(part.value))
            else:
                self.lose(f"a tool's {part.type}")
        return "\n".join(texts)

    def text_of(self, result: ToolResultPart) -> str:
        """A tool's output as text."""
        output = self.output_of(result)
        return output if isinstance(output, str) else json_text(output)

    # What a writer calls

    def follow(self, last: "BrowserFormat") -> None:
        """Make this the turn after `last`."""
        self.turns, self._call_ids = [*last.turns, self], last._call_ids

    def opening(self) -> bytes:
        self.expects_state = False  # no provider speaks this dialect
        is_first = len(self.turns) == 1
        if is_first:
            self._call_ids.update(self._calls_of_request())
        # The ids that are made up must differ from those of each earlier request and turn.
        request_id = self.request_body.get(self.request_id_field)
        is_unique = bool(request_id or self.id)
        self.nonce = ascii((self.nonce, request_id, len(self._call_ids), len(self.turns)))
        if is_unique:
            self.id = self.id or self.make_id()
        if is_first:
            return self.begin_reply() + self.begin_turn()
        return self.begin_turn()

    def closing(self) -> bytes:
        if self.ends_reply:
            return self.end_turn() + self.end_reply()
        return self.end_turn()

    def failure(self, error: ErrorDetail) -> bytes:
        has_begun = self.turns[0].started
        opening = b"" if has_begun else self.begin_reply()
        return opening + self.fail_reply(error.code, _message(error))

    def error_body(self, error: ErrorDetail) -> dict[str, Any]:
        return {"error": {"code": error.code, "message": _message(error)}}

    def whole(self) -> dict[str, Any]:
        raise ValueError("a chat page's protocol has only streams, and no whole body")

    def _calls_of_request(self) -> Iterator[str]:
        calls, id = self.call_id_fields
        for message in _objects(self.request_body, "messages"):
            for call in _objects(message, calls):
                if isinstance(call.get(id), str):
                    yield call[id]


def _message(error: ErrorDetail) -> str:
    return _SAID_INSTEAD.get(error.code, error.message)


def _objects(holder: Mapping[str, Any], key: str) -> list[Json]:
    """The objects in a list of a body that may not have been checked."""
    items = holder.get(key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
