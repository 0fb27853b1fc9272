"""Makes frames wait for their content, where a stage can hold that back or rewrite it.

    read:       text "key sk-"  mark 1     text "abc ok"  mark 2
    released:   text "key "                text "[redacted]"  mark 1  text " ok"  mark 2
    frames:     bare frame "key "          frame 1 "[redacted]"       frame 2 " ok"

A frame stays here, and only a mark goes through the stages in its place. When that comes out, all
that was released before it is the frame's content. A frame that differs from the one before only in
its fragment is not kept at all, and gets no mark. Its text, like any that is released ahead of its
frame, leaves at once in a bare frame of the same shape. While no frame waits, writers get that
shape once, as a form, and this stage has nothing to do.
"""

from collections.abc import Iterable
from typing import Any

import msgspec

from lmwire.dialects.read_answer.reader import Reader
from lmwire.pipeline.carry.content import Content, Leaf, bare_frame, leaves_of, unpadded
from lmwire.pipeline.carry.frames import FrameStage, event_name, is_answer
from lmwire.pipeline.carry.placing import Answer, Placing
from lmwire.pipeline.carry.scrub import Scrubber
from lmwire.pipeline.carry.waiting import FrameQueue, WaitingFrame
from lmwire.pipeline.stage import Fault, Flow, Gate, Step
from lmwire.vocabulary.errors import Failure, LMWireError, StreamAssemblyError
from lmwire.vocabulary.events import (
    DONE,
    FRAME_MARK,
    ContinuationDelta,
    Delta,
    FrameDelta,
    StreamDeltaEvent,
    StreamEndEvent,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
)
from lmwire.vocabulary.jsontext.text import json_text
from lmwire.vocabulary.response import TokenLogprob

_Fragment = TextDelta | ThinkingDelta | ToolCallDelta
_FRAGMENTS = (TextDelta, ThinkingDelta, ToolCallDelta)
_BATCH = 64
_encode = msgspec.json.Encoder().encode


class RefillStage(FrameStage):
    """Comes after the guards, if there are any."""

    def __init__(
        self,
        dialect: str,
        reader: Reader[Any],
        secrets: Iterable[str],
        replays: bool,
        guards: Gate | None,
    ) -> None:
        super().__init__(dialect, reader, secrets, replays)
        self._answer = Answer()
        self._scrubber = Scrubber(guards, self._answer.signatures)
        self._hides_alternatives = guards is not None and guards.can_refuse
        self._contents = self._answer.contents
        self._unsent: dict[Content, None] = {}  # those with released text that has yet to leave
        self._queue = FrameQueue()
        self._waiting = self._queue.frames
        self._run: Content | None = None  # to which the last frame added a fragment, and no more
        self._colon = self._shape = self._bare_shape = b""  # how that frame is spelled
        self._formed: Content | None = None  # whose frames the writers are making by a form
        self._unnoted: list[Flow] = []  # what has passed meanwhile
        self._tokens: list[TokenLogprob] = []
        self._released_tokens = 0

    # Before the stages

    def take(self, name: bytes, payload: bytes, first_event: int) -> None:
        events: list[Any] = self._reader.events
        # The fast path: the frame is like the last one but for its fragment, so it is not kept.
        content = self._run
        if content is not None and len(events) == first_event + 1:
            delta = events[first_event].delta
            if delta.type == content.kind and delta.part_index == content.slot:
                text = delta.input if type(delta) is ToolCallDelta else delta.text
                shape = payload.replace(self._colon + _encode(text), b"\0")
                if shape == self._shape or unpadded(shape) == self._bare_shape:
                    content.read.append(text)
                    content.read_length += len(text)
                    return
        frame = self._read(event_name(name), payload.decode(errors="replace"), events[first_event:])
        frame.is_ending = self.is_over() or frame.data == DONE
        self._run = None
        if not frame.is_ending and any(content.kind != "tool_call" for content in frame.said):
            frame.is_open = self._scrubber.may_go_on(frame)
        goes_on = frame.said and not (frame.is_ending or frame.is_open)
        if goes_on and len(events) == first_event + 1:
            self._begin_run(events[first_event].delta, payload)
        if self._reader.started or events:
            events += self._queue.keep(frame)
        else:  # Azure's first frame has no id, and a mark would start the answer without one
            self._waiting.append(frame)

    def close(self, first_event: int) -> None:
        self.take(b"", b"", first_event)

    def _begin_run(self, delta: _Fragment, payload: bytes) -> None:
        """Note the shape of a frame that only streams a fragment, since the next may share it."""
        text = _plain_fragment(delta)
        if not text or not (b'"delta"' in payload or b'"parts"' in payload):
            return
        for colon in (b'":', b'": '):
            shape = payload.replace(colon + _encode(text), b"\0")
            if shape != payload:
                self._run, self._colon = self._content_of(delta), colon
                self._shape, self._bare_shape = shape, unpadded(shape)

    def _read(self, name: str, data: str, events: list[Flow]) -> WaitingFrame:
        deltas = [event.delta for event in events if type(event) is StreamDeltaEvent]
        said: dict[Content, str] = {}
        for delta in deltas:
            if not isinstance(delta, _FRAGMENTS):
                continue
            content, text = self._content_of(delta), _text_of(delta)
            if isinstance(delta, ToolCallDelta):
                content.id, content.name = delta.id or content.id, delta.name or content.name
            elif isinstance(delta, TextDelta):
                self._tokens += delta.logprobs
            content.read.append(text)
            content.read_length += len(text)
            said[content] = said.get(content, "") + text
        frame = WaitingFrame(name, data, said)
        frame.read_to = {each: each.read_length for each in (self._run, *said) if each is not None}
        frame.is_silent = not deltas and bool(data)
        frame.has_content = any(map(is_answer, events))
        frame.tokens = len(self._tokens)
        return frame

    def _content_of(self, delta: _Fragment) -> Content:
        key = delta.type, delta.part_index
        return self._contents.get(key) or self._contents.setdefault(key, Content(*key))

    # After the stages

    def lets_pass(self, events: list[Flow]) -> bool:
        if self._formed is None or self._waiting:
            return not (events or self._unsent)  # as while a guard holds a call
        self._unnoted += events
        if len(self._unnoted) > _BATCH:
            self._note_passed()
        return True

    def feed(self, events: list[Flow]) -> Step:
        if self.lets_pass(events):
            return events, None
        out = self._end_form()
        out += [event for event in super().feed(events)[0] if self._note(event)]
        out, fault = self._send_ready(out, is_last=False)
        return out + self._begin_form(), fault

    def _begin_form(self) -> list[Flow]:
        """If nothing waits, writers can make the frames of this run by themselves."""
        content = self._run
        if content is None or content.model is None or self._waiting or self._unsent:
            return []
        self._formed = content
        name = self._scrubber.label(content.model[0])
        data = "\0".join(self._template(content))
        form = FrameDelta(self._dialect, data, name, form_for=(content.kind, content.slot))
        return self._events([form])

    def _end_form(self) -> list[Flow]:
        if self._formed is None:
            return []
        self._note_passed()
        self._formed = None
        return self._events([FrameDelta(self._dialect, "")])

    def _note_passed(self) -> None:
        content = self._formed
        assert content is not None
        kind, slot = content.kind, content.slot
        texts = []
        for event in self._unnoted:
            if type(event) is StreamDeltaEvent:
                delta: Any = event.delta
                if delta.type != kind or delta.part_index != slot:
                    self._note(event)
                else:
                    texts.append(delta.input if kind == "tool_call" else delta.text)
        text = "".join(texts)
        content.released.append(text)
        content.released_length += len(text)
        content.sent = content.released_length
        self._unnoted.clear()

    def finish(self, end: StreamEndEvent) -> Step:
        out, fault = self._send_ready(self._end_form(), is_last=True)
        is_left_over = any(c.is_changed() and not c.is_restated for c in self._unsent)
        if fault is None and is_left_over and self._replays:
            fault = Fault(_unplaced().failure)
        if fault is not None:
            return out, fault
        last, ending = super().finish(end)
        return out + last, ending

    def interrupt(self, fault: Fault) -> Step:
        """Frames that still wait hold what has not been released, so they never leave."""
        self._has_failed |= bool(self._waiting)
        return super().interrupt(fault)

    def _note(self, event: Flow) -> bool:
        """Take note of what was released. False for a mark, which goes no further."""
        if type(event) is not StreamDeltaEvent:
            return True
        delta = event.delta
        if isinstance(delta, _FRAGMENTS):
            content, text = self._content_of(delta), _text_of(delta)
            content.released.append(text)
            content.released_length += len(text)
            self._unsent[content] = None
            if isinstance(delta, ToolCallDelta) and delta.name and content.name:
                self._answer.names[content.name] = delta.name
            elif isinstance(delta, TextDelta):
                self._note_tokens(delta.logprobs)
        elif type(delta) is ContinuationDelta and delta.kind == FRAME_MARK:
            self._note_mark(self._queue.take_mark(delta), delta.part_index)
            return False
        elif type(delta) is ContinuationDelta and delta.kind.endswith("signature"):
            self._answer.signatures.update(map(str, delta.data.values()))
        return True

    def _note_tokens(self, tokens: tuple[TokenLogprob, ...]) -> None:
        start = self._released_tokens
        self._released_tokens += len(tokens)
        if tokens and [*tokens] != self._tokens[start : self._released_tokens]:
            self._scrubber.has_lost_scores = True

    def _note_mark(self, frame: WaitingFrame, call_slot: int | None) -> None:
        if call_slot is not None:
            contents = [self._contents["tool_call", call_slot]]
        else:
            contents = [content for content in frame.read_to if content.kind != "tool_call"]
            self._scrubber.has_lost_scores |= self._released_tokens < frame.tokens
        for content in contents:
            frame.released_to[content] = content.released_length
            (read_from, released_from), read_to = content.compared, frame.read_to[content]
            content.compared = read_to, content.released_length
            if content.original[read_from:read_to] != content.result[released_from:]:
                if not content.has_diverged:
                    self._answer.diverged.append(content)
                content.has_diverged = True
                self._scrubber.note_edit(content, read_from, read_to)

    def _send_ready(self, out: list[Flow], is_last: bool) -> Step:
        try:
            while group := self._queue.next_group(self._unsent, is_last):
                out += self._send(group)
            out += self._send_ahead()
        except LMWireError as error:
            return out, Fault(error.failure)
        except RecursionError:
            return out, Fault(Failure("limit", "a frame is nested too deeply", rule="LW-9"))
        return out, None

    def _send(self, group: list[WaitingFrame]) -> list[Flow]:
        calls = [content for content in group[-1].said if content.kind == "tool_call"]
        if calls:
            self._answer.last_call = calls[0]
        out = self._send_earlier_text(group[0])  # no frame is dropped after a silent one
        leaves = [self._fill(frame) for frame in group]
        scrubbed = self._scrubber.scrub(leaves)
        for frame, values, withheld in zip(group, leaves, scrubbed, strict=True):
            frame.is_edited |= self._scrubber.restore(values)
            withheld = [*frame.withheld, *withheld]
            if frame.is_edited or withheld:
                frame.data = json_text(frame.fields)
            if frame.data:
                name = self._scrubber.label(frame.name)
                ready = FrameDelta(self._dialect, frame.data, name, tuple(withheld))
                out += self.let_out(ready, frame.has_content, frame.is_ending, frame.is_silent)
        return out

    def _send_earlier_text(self, frame: WaitingFrame) -> list[Flow]:
        """The text of the frames that were not kept, and which came before this one."""
        out: list[Flow] = []
        for content, end in frame.released_to.items():
            if content.model is None or content.sent >= end:
                continue
            own = frame.said.get(content, "")
            if content.result.endswith(own, content.sent, end):
                out += self._send_bare(content, end - len(own))
        return out

    def _fill(self, frame: WaitingFrame) -> list[Leaf]:
        if self._hides_alternatives:
            frame.hide_alternatives()
        ends = frame.released_to
        fresh = {content: content.result[content.sent : ends[content]] for content in frame.said}
        placing = Placing(frame, fresh, self._answer)
        leaves = placing.fill()
        for content, said in frame.said.items():
            is_delivered = content in placing.placed or fresh[content] == said
            if not said and fresh[content] and content.read_length:
                continue  # a rewritten call goes where its first fragment was
            if self._replays and not (is_delivered or content.is_restated):
                raise _unplaced()
            self._advance(content, ends[content])
        return leaves

    def _send_ahead(self) -> list[Flow]:
        """Text does not wait for the rest of its frame."""
        if not self.is_streamed:
            return []
        head = self._waiting[0] if self._waiting else None
        out: list[Flow] = []
        for content in list(self._unsent):
            end = content.released_length
            if head is not None:
                if content not in head.read_to:
                    continue
                if not head.is_open:
                    end = head.released_to.get(content, end)
                if content.model is None or head.said.get(content):
                    if not (places := head.fragment_places(content)):
                        continue
                    content.model, content.template = (head.name, head.fields, places), []
            if content.model is not None:
                out += self._send_bare(content, end)
        return out

    def _send_bare(self, content: Content, end: int) -> list[Flow]:
        text = content.result[content.sent : end]
        self._advance(content, end)
        if not text:
            return []
        assert content.model is not None
        name = self._scrubber.label(content.model[0])
        frame = FrameDelta(self._dialect, json_text(text).join(self._template(content)), name)
        # Thinking that was overtaken has no frame of its own any more, and goes before the ending.
        has_frame = bool(self._waiting) and content in self._waiting[0].said
        return self.let_out(frame, has_frame, is_ending=False)

    def _template(self, content: Content) -> list[str]:
        """A bare frame for that content, split where the fragment goes."""
        if not content.template:
            assert content.model is not None
            bare = bare_frame(*content.model[1:])
            self._scrubber.mask_values(leaves_of(bare))
            content.template = json_text(bare).split("\0")
        return content.template

    def _advance(self, content: Content, end: int) -> None:
        content.sent = max(content.sent, end)
        if content.sent == content.released_length:
            self._unsent.pop(content, None)


def _text_of(delta: _Fragment) -> str:
    return delta.input if isinstance(delta, ToolCallDelta) else delta.text


def _plain_fragment(delta: Delta) -> str:
    """The text of a delta that has nothing else to say. Empty for any other."""
    if type(delta) is TextDelta:
        return "" if delta.logprobs or delta.refusal else delta.text
    if type(delta) is ThinkingDelta:
        return delta.text
    if type(delta) is ToolCallDelta and not (delta.id or delta.name):
        return delta.input
    return ""


def _unplaced() -> LMWireError:
    return StreamAssemblyError("rewritten content has no place in the provider's frames")
