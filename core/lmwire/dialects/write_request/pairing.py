"""Pairs each tool call with one result, straight after the answer that made the call.

Every hosted wire rejects a conversation in which that does not hold, and goes on rejecting it on
every later turn.
"""

import re
from itertools import chain
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from lmwire.dialects.write_request.draft import Draft, matcher
from lmwire.dialects.write_request.turns import Accepts, Content, Result, Turn
from lmwire.vocabulary.parts import TextPart, ToolCallPart, ToolResultPart

_NAME = re.compile("[a-zA-Z0-9_-]{1,64}")  # what every wire takes as a tool's name
_NO_RESULT = "No result was given for this call."


class _OpenCall(Struct, gc=False):
    call: ToolCallPart  # as it is sent
    given_id: str
    order: int
    results: Turn  # where its result belongs


class Pairing:
    """Is told of the calls and results in the order of the conversation."""

    def __init__(self, draft: Draft, accepts: Accepts) -> None:
        self._draft, self._accepts = draft, accepts
        self._id_fits = matcher(draft.quirks.call_id or accepts.call_id)
        self._names = dict(draft.tool_names)  # how each name that is known so far is sent
        self._plain_names: set[str] = set()  # those so far that are sent as they are
        self._ids: set[str] = set()
        self._open: dict[str, list[_OpenCall] | None] = {}  # by given id, which may be repeated
        self._abandoned: list[_OpenCall] = []

    def add_call(self, call: ToolCallPart, results: Turn) -> ToolCallPart:
        """Returns the call as it is to be sent. Its result will be put in `results`."""
        given_id, ids = call.id, self._ids
        if given_id in ids or not self._id_fits(given_id):
            call = replace(call, id=self._new_id(given_id))
        if call.name not in self._plain_names:
            call = self._with_name_to_send(call)
        ids.add(call.id)
        opened = _OpenCall(call, given_id, len(ids), results)
        waiting = self._open.get(given_id)
        if waiting and waiting[0].results is results:  # one answer gave two calls this id
            waiting.append(opened)
            return call
        if waiting:  # the id now means this call
            self._abandoned += waiting
        self._open[given_id] = [opened]
        return call

    def add_answered_call(self, call: ToolCallPart) -> int:
        """Returns the order of a call whose result comes next, or 0 if it needs `add_call`."""
        id, ids = call.id, self._ids
        if id in ids or call.name not in self._plain_names or not self._id_fits(id):
            return 0
        ids.add(id)
        self._open[id] = None
        return len(ids)

    def add_result(self, part: ToolResultPart, content: list[Content]) -> Turn | None:
        """Put the result in the turn that follows its call. None if the call is not here."""
        waiting = self._open.get(part.id)
        if not waiting:
            return None
        opened = waiting.pop(0)
        _answer(opened, part, content)
        return opened.results

    def result_of_stored_call(self, part: ToolResultPart, content: list[Content]) -> Result:
        """A result that no call here waits for. Refuses it unless the server may hold the call."""
        field = f"messages[*].tool_result[{part.id}]"
        if part.id in self._open:  # the id is known, and none of its calls is still open
            self._draft.refuse(field, "that call already has a result")
        if not self._accepts.stored_calls:
            reason = "no earlier message has that call; append response.message before its results"
            self._draft.refuse(field, reason)
        return Result(part.id, part.name, content, part.is_error, part, None, 0)

    def finish(self, last: Turn) -> None:
        """Answer with an error each call that the conversation went on without."""
        for opened in chain(self._abandoned, *filter(None, self._open.values())):
            if opened.results is last and not last.parts:
                reason = "the conversation ends before its result; append Message.tool(id, output)"
                self._draft.refuse(f"messages[*].tool_call[{opened.given_id}]", reason)
            text = TextPart(_NO_RESULT)
            part = ToolResultPart(opened.given_id, (text,), is_error=True)
            _answer(opened, part, [text])
            reason = "a call that has no result is answered with an error"
            self._draft.adapt("messages[*].tool_result", "defaulted", reason, None, _NO_RESULT)

    def _new_id(self, given: str) -> str:
        """An id that is repeated, or that the wire would reject, is respelled for this request.

        The new one depends only on what came before, so a cached prefix stays valid.
        """
        id = given
        while True:
            digest = crc32(f"{id} {len(self._ids)}".encode())
            id = f"c{digest:08x}"  # nine letters and digits, the only form that Mistral takes
            if id not in self._ids:
                return id

    def _with_name_to_send(self, call: ToolCallPart) -> ToolCallPart:
        name = self._names.get(call.name)
        if name is None:
            name = self._names[call.name] = self._name_to_send(call.name)
        if name != call.name:
            return replace(call, name=name)
        self._plain_names.add(name)
        return call

    def _name_to_send(self, name: str) -> str:
        if _NAME.fullmatch(name) or any(tool.name == name for tool in self._draft.request.tools):
            return name
        valid = re.sub("[^a-zA-Z0-9_-]", "_", name)[:64] or "_"
        reason = "the model made up a name that no tool may have"
        self._draft.adapt("messages[*].parts[tool_call].name", "substituted", reason, name, valid)
        return valid


def _answer(opened: _OpenCall, part: ToolResultPart, content: list[Content]) -> None:
    call = opened.call
    result = Result(call.id, call.name, content, part.is_error, part, call, opened.order)
    opened.results.parts.append(result)
