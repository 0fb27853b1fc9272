"""One output item: its fragments, and the final copy that restates them (MAP-20).

Fragments are passed on as they come. The copy then supplies whatever they did not, which in a whole
body is everything. If the fragments are not the start of the copy, neither can be trusted, and the
stream fails with no partial response.
"""

import re
from typing import Any

import msgspec

from lmwire.dialects.openai_responses import wire
from lmwire.dialects.read_answer.endings import call_cut
from lmwire.dialects.read_answer.logprobs import read_logprobs
from lmwire.dialects.read_answer.reader import Reader
from lmwire.dialects.read_answer.spans import Spans
from lmwire.vocabulary.errors import ContradictionError, StreamAssemblyError
from lmwire.vocabulary.events import ImageDelta
from lmwire.vocabulary.jsontext.text import json_text, same_json
from lmwire.vocabulary.response import CUT_SHORT

# Items that make no part (MAP-1). One of any other type is also listed as unmapped (LW-16).
_PROVIDER_RUN = {
    "web_search_call",
    "x_search_call",
    "file_search_call",
    "code_interpreter_call",
    "mcp_call",
    "mcp_list_tools",
    "tool_search_call",
    "tool_search_output",
    "shell_call",
    "shell_call_output",
    "custom_tool_call",
    "program",
    "program_output",
    "compaction",
}
_FOR_THE_CALLER = {"local_shell_call", "computer_call", "apply_patch_call", "mcp_approval_request"}
# The ids that lmwire's own writer makes up, which no provider would know.
_MADE_UP_ID = re.compile("(msg|fc)_[0-9a-f]{24}")
# The fields that say which call an item is. All its others are the call's input.
_ENVELOPE = {"type", "id", "call_id", "status", "execution", "caller", "namespace"}


def is_for_the_caller(raw: dict[str, Any]) -> bool:
    """Whether the caller must act on an item that is not a function call."""
    kind = raw.get("type")
    if kind == "custom_tool_call":  # xAI reports its own searches as these
        return not str(raw.get("call_id")).startswith("xs_call")
    if kind == "shell_call":  # OpenAI runs it itself only in one of its containers
        environment = raw.get("environment")
        place = environment.get("type") if isinstance(environment, dict) else None
        return not str(place).startswith("container")
    return kind in _FOR_THE_CALLER or raw.get("execution") == "client"


def is_providers_id(id: object) -> bool:
    """Whether a provider gave this item id. One that a stream writer made up must not go back."""
    return bool(id) and isinstance(id, str) and not _MADE_UP_ID.fullmatch(id)


def _final_text(contents: list[wire.Content]) -> str:
    return "".join([content.text or content.refusal or "" for content in contents])


def _blank(arguments: object) -> bool:
    return not arguments or "".join(str(arguments).split()) in ("", "{}", "null")


class ItemState(msgspec.Struct, eq=False):
    """What has been delivered of one output item."""

    _reader: Reader[wire.Event]
    slot: int
    _follows_reasoning: bool
    opening: dict[str, Any] = {}
    closed: bool = False
    final_types: set[str | None] = set()  # of its copies, which gateways mix up
    text: list[str] = []
    arguments: list[str] = []
    reasoning: list[str] = []
    summary: list[str] = []
    summary_index: int = 0
    done_copy: str | None = None  # by the fragments' own closing event
    _annotations: int = 0  # how many have been streamed
    _spans: Spans | None = None
    _waiting: list[tuple[wire.Annotation, object]] = []  # each with its content's index
    _is_identified: bool = False
    _call_fields: set[str] = set()  # those that have been kept

    def annotate(self, note: wire.Annotation, content_index: object) -> None:
        """A streamed annotation. It waits for the final copy unless its passage is at hand."""
        self._annotations += 1
        spans = self._spans = self._spans or Spans(self.text, "characters")
        # Offsets count from the start of their content, and `text` shows only the first one's.
        if self._waiting or content_index or not spans.has_reached(note.end_index):
            self._reader.reserve(len(self._waiting) + 1)
            self._waiting.append((note, content_index))
        else:
            self._cite(note, spans)

    def _cite_the_rest(self, contents: list[wire.Content]) -> None:
        """The annotations that waited, and then those that only the final copy has."""
        in_copy = [
            (note, index)
            for index, content in enumerate(contents)
            for note in content.annotations or ()
        ]
        notes = [*self._waiting, *in_copy[self._annotations :]]
        if not notes:
            return
        self._waiting = []
        self._annotations = max(self._annotations, len(in_copy))
        texts = [content.text or "" for content in contents] or ["".join(self.text)]
        spans = [Spans([text], "characters") for text in texts]
        for note, index in notes:
            index = index or 0
            if isinstance(index, int) and 0 <= index < len(spans):
                self._cite(note, spans[index])
            else:
                self._cite(note, Spans([], "characters"))

    def _cite(self, note: wire.Annotation, spans: Spans) -> None:
        passage = spans.passage(note.start_index, note.end_index)
        title = note.title or note.filename or note.file_id
        self._reader.cite(self.slot, passage, note.url, title)

    def identify(self, id: object) -> None:
        """OpenAI takes a reasoning item back only with the id of the message that followed it."""
        is_wanted = self._follows_reasoning or self._reader.keeps_item_ids
        if is_wanted and not (self._is_identified or self.text) and is_providers_id(id):
            self._is_identified = True
            self._reader.keep("message_id", {"id": id}, self.slot)

    def keep_call_fields(self, raw: dict[str, Any]) -> None:
        """What a function call needs back besides its input. After reasoning, that is its id."""
        fields = {key: raw[key] for key in ("namespace", "caller") if raw.get(key)}
        if (self._follows_reasoning or "caller" in fields) and is_providers_id(raw.get("id")):
            fields["id"] = raw["id"]
        if fields.keys() - self._call_fields:
            self._call_fields = set(fields)
            self._reader.keep("call_item", {"type": "function_call", **fields}, self.slot)

    def kinds(self) -> set[str | None]:
        """The types of item that this is known to be."""
        streamed = {
            "message": self.text,
            "function_call": self.arguments,
            "reasoning": self.reasoning or self.summary,
        }
        named = {self.opening.get("type"), *self.final_types} - {None}
        return named | {kind for kind, fragments in streamed.items() if fragments}

    def awaits(self, raw: dict[str, Any]) -> bool:
        """Whether `raw` is a message that restates text which has had no final copy."""
        if raw.get("type") != "message" or "message" in self.final_types or not self.text:
            return False
        final = _final_text(msgspec.convert(raw, wire.Item).content or [])
        # The first test spares the join: no fragment is empty, so their number is a least length.
        return len(final) >= len(self.text) and final.startswith("".join(self.text))

    def recheck(self, raw: dict[str, Any]) -> None:
        """The closing event's copy of a closed item, whose own final copy may have been blank."""
        if raw.get("type") == "function_call":
            if _blank("".join(self.arguments)) and not _blank(raw.get("arguments")):
                raise self._contradiction()
        elif raw.get("type") == "message" and not self.text:
            self._close_message(msgspec.convert(raw, wire.Item))

    def close(self, raw: dict[str, Any]) -> None:
        """Read the item's final copy."""
        kind = raw.get("type")
        self.closed = True
        self.final_types.add(kind)
        if kind == "message":
            self._close_message(msgspec.convert(raw, wire.Item))
        elif kind == "reasoning":
            self._close_reasoning(msgspec.convert(raw, wire.Item))
        elif kind == "function_call":
            self._close_call(msgspec.convert(raw, wire.Item), raw)
        elif kind == "image_generation_call":
            item = msgspec.convert(raw, wire.Item)
            self.show(item.result, item.output_format)
            if item.revised_prompt:
                self._reader.skip(f"output[{self.slot}]", "revised_prompt")
        elif is_for_the_caller(raw):
            self._close_other_call(raw)
        else:
            if kind not in _PROVIDER_RUN:
                self._reader.skip(f"output[{self.slot}]", kind)
            self._reader.keep_block(raw)
        if self._waiting:
            self._cite_the_rest([])

    def abandon(self) -> None:
        """The response ended with no final copy of this item."""
        self.closed = True
        kind = self.opening.get("type")
        if kind == "function_call":
            self._abandon_call()
        elif is_for_the_caller(self.opening):
            raise self._unfinished()
        elif self.done_copy and kind in ("message", None) and not self.arguments:
            self._close_message(wire.Item())
        self._cite_the_rest([])

    def _abandon_call(self) -> None:
        """Make up a final copy, from the fragments' closing event or else from the opening."""
        arguments = self.done_copy
        if not self.arguments:
            arguments = arguments or self.opening.get("arguments")
            if not arguments and self.done_copy is None:
                raise self._unfinished()  # a call with no arguments would have been closed
        self.close({**self.opening, "status": None, "arguments": arguments or None})

    def show(self, image: str | None, format: str | None) -> None:
        """A generated image. Each preview replaces the one before, and the result the last."""
        if image:
            kind = f"image/{format or 'png'}"
            self._reader.media(ImageDelta(image, part_index=self.slot, media_type=kind))

    def _close_message(self, item: wire.Item) -> None:
        self.identify(item.id)
        # A blank copy leaves `response.output_text.done` as the only whole text.
        if not item.content and self.done_copy and self.done_copy.startswith("".join(self.text)):
            item.content = [wire.Content("output_text", self.done_copy)]
        contents = item.content or []
        if contents:
            self._complete_text(contents)
        self._cite_the_rest(contents)
        if item.phase and self.text:
            self._reader.keep("message_phase", {"phase": item.phase}, self.slot)

    def _complete_text(self, contents: list[wire.Content]) -> None:
        """Pass on what the copy has beyond the fragments. That may begin inside any content."""
        final = _final_text(contents)
        delivered = len(final) - len(self._remainder(self.text, final))
        for content in contents:
            text = content.text or content.refusal or ""
            rest = text[delivered:]
            delivered = max(delivered - len(text), 0)
            if not rest:
                if content.text is None and content.refusal is None:
                    self._reader.skip(f"output[{self.slot}].content", content.type)
                continue
            if content.type == "refusal":
                self._reader.refusal(self.slot, rest)
            elif rest == text:
                self._reader.text(self.slot, rest, read_logprobs(content.logprobs))
            else:  # the copy's logprobs would repeat those of the fragments
                self._reader.text(self.slot, rest)
            self.text.append(rest)

    def _close_reasoning(self, item: wire.Item) -> None:
        summary = "\n".join(part.text or "" for part in item.summary or ())
        raw = "".join(part.text or "" for part in item.content or ())
        # Servers that stream raw reasoning may copy it into the summary, which adds nothing.
        if self.summary or (summary and not self.reasoning):
            rest = self._rest_of_reasoning(self.summary, summary)
            if raw and raw != summary and not self.reasoning:
                self._reader.skip(f"output[{self.slot}].content", "reasoning_text")
        else:
            rest = self._rest_of_reasoning(self.reasoning, raw)
        if rest or self.slot not in self._reader.slots:  # hidden reasoning is an empty part
            self._reader.thinking(self.slot, rest)
        keys = {"id": item.id, "encrypted_content": item.encrypted_content}
        state: dict[str, Any] = {key: value for key, value in keys.items() if value}
        if state and item.content and summary in ("", raw):
            state["content"] = []  # marks that the text goes back as content, not as a summary
        if state:
            self._reader.keep("reasoning_item", state, self.slot)

    def _rest_of_reasoning(self, fragments: list[str], final: str) -> str:
        if not final:  # a copy that leaves the reasoning out does not contradict it
            return ""
        return self._remainder(fragments, final)

    def _close_call(self, item: wire.Item, raw: dict[str, Any]) -> None:
        sent, final = "".join(self.arguments), item.arguments
        if final is None:
            final = self.done_copy or sent
        elif not isinstance(final, str):
            final = json_text(final)
        # The wire has two closing copies. If they differ, the tool could run on the wrong one.
        if self.done_copy and self.done_copy != final and not same_json(self.done_copy, final):
            raise self._contradiction()
        rest = ""
        if final != sent and not same_json(sent, final):  # spacing alone may differ
            rest = self._remainder(self.arguments, final)
        if not final and item.status in ("incomplete", "in_progress"):
            raise self._unfinished()
        if not final and item.status == "completed":
            rest = "{}"  # a tool with no parameters
        opened_as = self.opening.get("name"), self.opening.get("call_id")
        known = (item.name, item.call_id) == opened_as
        if rest or not known:
            self.arguments.append(rest)
            self._reader.call(self.slot, rest, item.call_id, item.name)
        self.keep_call_fields(raw)

    def _close_other_call(self, raw: dict[str, Any]) -> None:
        """A tool call named after its type, whose input is the item's own fields."""
        cut = self._reader.finish_reason in CUT_SHORT
        if raw.get("status") == "incomplete" or (cut and raw.get("status") != "completed"):
            raise self._unfinished()
        kind = raw.get("type") or ""
        name: object = kind.removesuffix("_call")
        outer = _ENVELOPE
        if kind == "custom_tool_call":  # the one kind that has a name of its own
            name = raw.get("name")
            outer = _ENVELOPE | {"name"}
        envelope = {key: value for key, value in raw.items() if key in outer}
        input = {key: value for key, value in raw.items() if key not in outer}
        id = raw.get("call_id") or raw.get("id")
        self._reader.call(self.slot, input, *msgspec.convert((id, name), list[str | None]))
        self._reader.keep("call_item", envelope, self.slot)

    def _remainder(self, fragments: list[str], final: str) -> str:
        """What a final copy adds to its fragments. Raises if it does not begin with them."""
        sent = "".join(fragments)
        if not final.startswith(sent):
            raise self._contradiction()
        return final[len(sent) :]

    def _contradiction(self) -> StreamAssemblyError:
        message = f"the final copy of part {self.slot} contradicts what was streamed"
        return ContradictionError(message, rule="MAP-20", part_index=self.slot)

    def _unfinished(self) -> StreamAssemblyError:
        return call_cut(self.slot, retryable=self._reader.finish_reason not in CUT_SHORT)
