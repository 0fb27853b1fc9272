"""Turns a leading `<think>…</think>`, or another pair of tags, into thinking (MAP-7).

Servers that have no reasoning parser leave these tags in the text. Some chat templates write the
opening tag into the prompt, so that only the closing one arrives. The white space around either
tag is layout, and is dropped with it.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from lmwire.pipeline.stage import Fault, Flow, Stage, Step
from lmwire.vocabulary.events import StreamDeltaEvent, StreamEndEvent, TextDelta, ThinkingDelta

ThinkTags = bool | str | tuple[str, str]
"""Which tags mark thinking: True for `<think>`, another opening tag, or a pair of tags.

"open" means that the prompt opened `<think>`, and so does a pair whose first tag is empty.
"""

_BRACKETED = re.compile(r"<[^\s,/<>]+>|\[[^\s,/\[\]]+\]")


class Tags(NamedTuple):
    """The tags around thinking. With `already_open`, the opening one need not come."""

    opening: str
    closing: str
    already_open: bool = False


def tags_of(setting: ThinkTags) -> Tags:
    """The tags that a setting stands for. Raises ValueError."""
    match setting:
        case True | "open":
            return Tags("<think>", "</think>", setting == "open")
        case str(opening) if _BRACKETED.fullmatch(opening):
            return Tags(opening, f"{opening[0]}/{opening[1:]}")
        case (str(opening), str(closing)) if opening.strip() and closing.strip():
            return Tags(opening.strip(), closing.strip())
        case ("", str(closing)) if closing.strip():
            return Tags(_opening_of(closing.strip()), closing.strip(), already_open=True)
    raise ValueError(
        "think_tags is False, True, 'open', an opening tag such as '<thinking>' or '[THINK]', "
        f"or a pair of an opening and a closing tag, not {setting!r}"
    )


def _opening_of(closing: str) -> str:
    """Models may repeat the tag that their template opened. Empty if it cannot be told."""
    return closing.replace("/", "", 1) if "/" in closing.strip("/") else ""


class ThinkTagStage(Stage):
    """If the tag is already open, the text is thinking from its first character."""

    def __init__(self, setting: ThinkTags) -> None:
        self._opening, self._closing, self._already_open = tags_of(setting)
        # What reads the next text. None once the answer has begun.
        self._read: Callable[[TextDelta], None] | None = self._read_opening
        self._held: list[TextDelta] = []  # until it is known whether they open with the tag
        self._space: list[str] = []  # the end of the thinking, which the closing tag may follow
        self._tag = ""  # what may be the start of a tag
        self._has_thought = False
        self._slot = 0
        self._out: list[Flow] = []

    def feed(self, events: list[Flow]) -> Step:
        if self._read is None:
            return events, None
        for event in events:
            delta = event.delta if type(event) is StreamDeltaEvent else None
            if self._read is not None and type(delta) is TextDelta and not delta.refusal:
                self._slot = delta.part_index
                self._read(delta)
                continue
            if type(delta) is ThinkingDelta and delta.text:
                self._already_open = False  # the server has taken the thinking out itself
            self._out.append(event)
        out, self._out = self._out, []
        return out, None

    def finish(self, end: StreamEndEvent) -> Step:
        return self._flush(), end

    def interrupt(self, fault: Fault) -> Step:
        return self._flush(), fault

    def _flush(self) -> list[Flow]:
        """What looked like the start of a tag was not one."""
        if self._held:
            self._begin_without_tag()
        if self._tag:
            self._think(self._tag)
        return self._out

    def _read_opening(self, delta: TextDelta) -> None:
        self._held.append(delta)
        self._tag = (self._tag + delta.text).lstrip()
        if self._opening and self._tag.startswith(self._opening):
            rest, self._tag, self._held = self._tag.removeprefix(self._opening), "", []
            self._read = self._read_thinking
            self._read_thinking(replace(delta, text=rest))
        elif not self._opening.startswith(self._tag):
            self._begin_without_tag()

    def _begin_without_tag(self) -> None:
        held, self._held, self._tag = self._held, [], ""
        if self._already_open:
            self._read = self._read_thinking
            self._read_thinking(replace(held[-1], text="".join(delta.text for delta in held)))
        else:
            self._read = None
            self._out += map(StreamDeltaEvent, held)

    def _read_thinking(self, delta: TextDelta) -> None:
        text, closed, answer = (self._tag + delta.text).partition(self._closing)
        self._tag = ""
        if not closed and (at := _start_of_tag(text, self._closing)) >= 0:
            text, self._tag = text[:at], text[at:]
        self._think(text)
        if closed:
            self._read = self._read_answer
            self._read_answer(delta, answer)

    def _think(self, text: str) -> None:
        """Let out thinking, but for the white space at its end."""
        if words := text.rstrip():
            thought = "".join(self._space) + words if self._has_thought else words.lstrip()
            self._out.append(StreamDeltaEvent(ThinkingDelta(thought, self._slot)))
            self._space, self._has_thought = [], True
        self._space.append(text[len(words) :])

    def _read_answer(self, delta: TextDelta, rest: str | None = None) -> None:
        """`rest` is what is left of `delta` after the closing tag."""
        text = (delta.text if rest is None else rest).lstrip()
        if not text:
            return
        self._read = None
        if text != delta.text and delta.logprobs:  # they spell what was taken out, too
            delta = replace(delta, logprobs=(), logprobs_complete=False)
        self._out.append(StreamDeltaEvent(replace(delta, text=text)))


def _start_of_tag(text: str, tag: str) -> int:
    """Where the longest end of `text` that may grow into `tag` begins, or -1."""
    at = text.find(tag[0], max(len(text) - len(tag), 0))
    while at >= 0 and not tag.startswith(text[at:]):
        at = text.find(tag[0], at + 1)
    return at
