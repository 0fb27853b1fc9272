"""Applies a stream's Forbids to each kind of delta."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from lmwire.jsontext.braces import BraceScanner
from lmwire.limits import Limits
from lmwire.pipeline.guards.forbid import Forbid, Scan
from lmwire.vocabulary.events import Delta, TextDelta, ThinkingDelta, ToolCallDelta

_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"', re.S)
_ASIDE = 32  # how much text may come in the midst of one part's thinking


class _Call:
    def __init__(self) -> None:
        self.fragments: list[str] = []
        self.scanner: BraceScanner | None = BraceScanner()  # None once the object has closed


class Screen:
    """Says how much of the text and of the thinking is clean, and which calls are."""

    def __init__(self, forbids: list[Forbid], limits: Limits) -> None:
        self.open_calls: set[int] = set()  # by slot: not yet whole and clean
        self.caught: Forbid | None = None
        self.thinking_slot: int | None = None  # while that thinking may go on
        self.shuffled = False  # the answer will join its text in another order than the wire's
        self._forbids = forbids
        self._limits = limits
        self._text = [(forbid, Scan(forbid.searches)) for forbid in forbids]
        self._thinking = [(forbid, Scan(forbid.searches)) for forbid in forbids]
        self._aside = 0
        self._places: dict[str, tuple[int, bool]] = {}  # of the latest text and thinking
        self._calls: dict[int, _Call] = {}

    @property
    def text_passed(self) -> int:
        return _least(self._text)

    @property
    def thinking_passed(self) -> int:
        return _least(self._thinking)

    def feed_text(self, text: str) -> None:
        for forbid, scan in self._text:
            if (matched := scan.feed(text)) or scan.held:
                self._note(forbid, scan, matched)

    def admit(self, delta: Delta) -> bool:
        """Look at a delta. False if none of it may ever leave. Raises LimitError."""
        if self.thinking_slot is not None and delta.type != "thinking":
            self._end_thinking(delta)
        if delta.type == "text":
            self._follow(delta, delta.refusal)
            self.feed_text(delta.text)
        elif delta.type == "thinking":
            self._follow(delta)
            self.thinking_slot, self._aside = delta.part_index, 0
            for forbid, scan in self._thinking:
                self._note(forbid, scan, scan.feed(delta.text))
        elif delta.type == "tool_call":
            self._feed_call(delta)
            return self.caught is None
        elif delta.type == "citation":
            return self.clean(delta.text, delta.title, delta.url)
        return True

    def catch_up(self) -> None:
        """The stream broke off: pass what is clean whatever would have followed."""
        self._search(self._text, "look")
        self._search(self._thinking, "look")

    def finish(self) -> None:
        self._search(self._text, "finish")
        self._search(self._thinking, "finish")
        for slot in sorted(self.open_calls):
            self._judge_call(slot)

    def clean(self, *texts: str | None) -> bool:
        self.caught = self.caught or self._first_match(texts)
        return self.caught is None

    def may_show(self, json_text: str) -> bool:
        """For JSON that is no part of the answer, so a match in it rejects nothing."""
        return self._first_match(_readings(json_text)) is None

    def redact(self, message: str) -> str:
        for forbid in self._forbids:
            message = forbid.searches.whole.sub("[withheld]", message)
        return message

    def _note(self, forbid: Forbid, scan: Scan, matched: bool) -> None:
        if matched or (scan.held > self._limits.held_chars and scan.look_again()):
            self.caught = self.caught or forbid
        elif scan.held > self._limits.held_chars:
            raise self._limits.exceeded("held_chars", f"the text that {forbid.name} holds back")

    def _search(self, scans: list[tuple[Forbid, Scan]], how: str) -> None:
        for forbid, scan in scans:
            if getattr(scan, how)():
                self.caught = self.caught or forbid

    def _first_match(self, texts: Sequence[str | None]) -> Forbid | None:
        for forbid in self._forbids:
            if any(text and forbid.searches.whole.search(text) for text in texts):
                return forbid
        return None

    def _follow(self, delta: TextDelta | ThinkingDelta, refusal: bool = False) -> None:
        if delta.text:
            place = delta.part_index, refusal
            self.shuffled |= place < self._places.get(delta.type, place)
            self._places[delta.type] = place

    def _end_thinking(self, delta: Delta) -> None:
        # Once another part has begun, the thinking's last word must not hold it up. Where the
        # two share a slot, as on Chat, only the length of the text shows that it has.
        self._aside += len(delta.text) if delta.type == "text" else 0
        if delta.part_index not in (None, self.thinking_slot) or self._aside > _ASIDE:
            self.thinking_slot = None
            self._search(self._thinking, "finish")

    def _feed_call(self, delta: ToolCallDelta) -> None:
        slot = delta.part_index
        if slot not in self._calls:
            self._calls[slot] = _Call()
        call = self._calls[slot]
        call.fragments.append(delta.input)
        if call.scanner is not None or delta.input.strip():
            self.open_calls.add(slot)
        self.clean(delta.name)
        if call.scanner is not None and call.scanner.find_end(delta.input.encode()):
            call.scanner = None
            self._judge_call(slot)

    def _judge_call(self, slot: int) -> None:
        if self.clean(*_readings("".join(self._calls[slot].fragments))):
            self.open_calls.discard(slot)


def _readings(text: str) -> list[str]:
    """JSON text, and each string in it as a program would see it."""
    readings = [text]
    for literal in _STRING.findall(text):
        if "\\" not in literal:
            readings.append(literal[1:-1])
            continue
        with suppress(ValueError):
            readings.append(json.loads(literal, strict=False))
    return readings


def _least(scans: list[tuple[Forbid, Scan]]) -> int:
    return scans[0][1].passed if len(scans) == 1 else min(scan.passed for _, scan in scans)
