"""The stage that gives the caller the values for this request's placeholders, as they stream."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache

from msgspec.structs import replace

from lmwire.guards.edits import Edit, apply_edits
from lmwire.guards.json_answer import decode, encode
from lmwire.guards.patterns.readings import JsonLexer
from lmwire.guards.releaser import Releaser
from lmwire.guards.request.placeholders import (
    DIGEST,
    DIGEST_CHARACTER,
    DIGEST_LENGTH,
    Hidden,
    Placeholders,
    reaches_json_string,
    shape_of,
)
from lmwire.guards.requirements import Content, Requirement
from lmwire.guards.setting import Setting
from lmwire.pipeline.accumulator import Accumulator
from lmwire.pipeline.reports import ChunkEvent
from lmwire.pipeline.stage import Fault, Flow, Stage, Step
from lmwire.vocabulary.events import (
    CitationDelta,
    StreamDeltaEvent,
    StreamEndEvent,
    TextDelta,
    ToolCallDelta,
)


class Restore(Requirement):
    """What an attempt's machine is given in a `Mask`'s place. `rule` is that mask's index."""

    withholds = False

    def __init__(self, placeholders: Placeholders, rule: int | None) -> None:
        self.placeholders, self.rule = placeholders, rule

    def checks_anything(self) -> bool:
        return True


class Restorer:
    """Finds placeholders in one growing text. `passed` is where one may have begun.

    `is_json` says that the text is JSON, which has to stay valid whatever the values hold.
    """

    def __init__(self, hidden: Mapping[str, Hidden], is_json: bool) -> None:
        self.passed = 0
        self.held = ""
        self._hidden = hidden
        labels = frozenset(each.label for each in hidden.values())
        self.may_begin, self._whole, self._unfinished = _searches(labels)
        self._is_json = is_json
        # The text since the last placeholder, if any value's spelling depends on it.
        self.before: list[str] | None = None
        if any(
            not each.value == each.json_spelling == encode(each.value) for each in hidden.values()
        ):
            self.before = []
            self._lexer, self._inner_lexer = JsonLexer(is_json=False), JsonLexer(is_json=False)

    def feed(self, text: str) -> list[Edit]:
        """Take more text, and return the edits for the placeholders that it completes."""
        text, edits = self.held + text, []
        at = done = 0
        while found := self._whole.search(text, at):
            at = found.start() + 1  # one label may be the end of another
            if (hidden := self._hidden.get(found[0])) is not None:
                spelling = self._spelling(hidden, text[done : found.start()])
                edits.append(Edit(self.passed + found.start(), self.passed + found.end(), spelling))
                at = done = found.end()
        unfinished = self._unfinished.search(text, done)
        end = unfinished.start() if unfinished else len(text)
        if self.before is not None:
            self.before.append(text[done:end])
        self.held, self.passed = text[end:], self.passed + end
        return edits

    def restored(self, text: str) -> str:
        """Take more text, and return what can leave."""
        start, waiting = self.passed, self.held + text
        edits = self.feed(text)
        return apply_edits(waiting[: self.passed - start], start, edits)

    def flush(self) -> str:
        """What is held is no placeholder after all."""
        held, self.held = self.held, ""
        self.passed += len(held)
        return held

    def _spelling(self, hidden: Hidden, last_piece: str) -> str:
        if self.before is None:
            return hidden.value
        before, self.before = "".join(self.before) + last_piece, []
        if not self._is_json:
            in_string = reaches_json_string(self._lexer, before)
            return hidden.json_spelling if in_string else hidden.value
        string: list[str] = []  # the one that is open, which may hold JSON itself
        for kind, source in self._lexer.read(before + "X", flush=True):
            if kind is None:
                string, self._inner_lexer = [], JsonLexer(is_json=False)
            else:
                string.append(source)
        if not string:
            return hidden.value
        if reaches_json_string(self._inner_lexer, decode("".join(string))[:-1]):
            return encode(hidden.json_spelling)
        return encode(hidden.value)


class RestoreStage(Stage):
    """With `keeps_answer`, `as_written` is filled.

    Signatures stay, since the next request will have the placeholders again.
    """

    def __init__(self, restores: Sequence[Restore], setting: Setting, keeps_answer: bool) -> None:
        self.as_written = Accumulator(setting.model, setting.limits)
        self._keeps_answer = keeps_answer
        self._in_text = _hidden(restores, "text")
        self._in_calls = _hidden(restores, "tool_calls")
        self._releaser = Releaser(announce=False, keeps_signatures=True)
        self._text = Restorer(self._in_text, is_json=bool(setting.formats))
        self._releaser.text.guards.append(self._text)
        self._calls: dict[int, Restorer] = {}
        self._has_shortcut = not keeps_answer and self._text.before is None
        self._slot: int | None = None  # of the last delta, if it was text that the shortcut takes

    @property
    def holding(self) -> bool:
        return self._releaser.holding or any(call.held for call in self._calls.values())

    def announce(self) -> None:
        """It is the last stage to hold text, so it is to emit the ChunkEvents."""
        self._releaser.announces = True

    def feed(self, events: list[Flow]) -> Step:
        # The fast path, for one more delta of the same part. It only skips work.
        if len(events) != 1 or type(event := events[0]) is not StreamDeltaEvent:
            return self._add_all(events), None
        delta, restorer, releaser = event.delta, self._text, self._releaser
        if type(delta) is not TextDelta or delta.part_index != self._slot or not delta.text:
            return self._add_all(events), None
        if delta.logprobs or delta.refusal or not delta.logprobs_complete:
            return self._add_all(events), None
        if restorer.held or restorer.may_begin(delta.text):
            releaser.text.edits += restorer.feed(delta.text)
        else:
            restorer.passed += len(delta.text)
        outputs = releaser.forward(event, releaser.text, restorer.passed)
        if outputs is None:
            releaser.add(event)
            outputs = releaser.release()
        return outputs, None

    def finish(self, end: StreamEndEvent) -> Step:
        if self._keeps_answer:
            self.as_written.conclude(end)
        outputs = [*self._flush(), *map(StreamDeltaEvent, self._releaser.late_logprobs())]
        if end.stop_sequence:  # which was sent masked
            end = replace(end, stop_sequence=self.restored(end.stop_sequence))
        return outputs, end

    def interrupt(self, fault: Fault) -> Step:
        return self._flush(), fault

    def _add_all(self, events: list[Flow]) -> list[Flow]:
        if self._keeps_answer:
            self.as_written.add(events)
        outputs: list[Flow] = []
        for event in events:
            if type(event) is StreamDeltaEvent:
                self._add(event)
            elif type(event) is not ChunkEvent:  # an earlier stage's, of text with placeholders
                outputs += *self._releaser.release(), event
        return outputs + self._releaser.release()

    def _add(self, event: StreamDeltaEvent) -> None:
        delta, self._slot = event.delta, None
        if type(delta) is TextDelta:
            self._releaser.text.edits += self._text.feed(delta.text)
            if self._has_shortcut and not delta.refusal:
                self._slot = delta.part_index
        elif type(delta) is ToolCallDelta and self._in_calls:
            if delta.part_index not in self._calls:
                self._calls[delta.part_index] = Restorer(self._in_calls, is_json=True)
            arguments = self._calls[delta.part_index].restored(delta.input)
            event = StreamDeltaEvent(replace(delta, input=arguments))
        elif type(delta) is CitationDelta and self._in_text:
            quoted = {name: getattr(delta, name) for name in ("text", "url", "title")}
            restored = {name: self.restored(text) for name, text in quoted.items() if text}
            event = StreamDeltaEvent(replace(delta, **restored))
        self._releaser.add(event)

    def restored(self, text: str, in_call: bool = False) -> str:
        """A whole string, such as a citation's title."""
        hidden = self._in_calls if in_call else self._in_text
        if not DIGEST.search(text):
            return text
        restorer = Restorer(hidden, is_json=False)
        return restorer.restored(text) + restorer.flush()

    def _flush(self) -> list[Flow]:
        """A placeholder that the answer's end has cut off leaves as it is."""
        self._text.flush()
        for slot, call in self._calls.items():
            if rest := call.flush():
                self._releaser.add(StreamDeltaEvent(ToolCallDelta(rest, slot)))
        return self._releaser.release()


def _hidden(restores: Iterable[Restore], content: Content) -> dict[str, Hidden]:
    return {
        name: hidden
        for restore in restores
        for name, hidden in restore.placeholders.hidden.items()
        if hidden.rule == restore.rule and content in hidden.restores
    }


@lru_cache(maxsize=256)
def _searches(
    labels: frozenset[str],
) -> tuple[Callable[[str], object], re.Pattern[str], re.Pattern[str]]:
    """For a character that may begin a placeholder, for a whole one, and for one that is cut."""
    if not labels:
        never = re.compile(r"\A(?!)")
        return never.match, never, never
    beginnings = {label[:end] for label in labels for end in range(1, len(label) + 1)}
    beginnings |= {f"{label}_{DIGEST_CHARACTER}{{0,{DIGEST_LENGTH - 1}}}" for label in labels}
    first = re.compile(f"[{''.join(sorted({label[0] for label in labels}))}]")
    return first.search, shape_of(labels), re.compile(rf"(?:{'|'.join(sorted(beginnings))})\Z")
