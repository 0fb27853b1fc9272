"""The stage that applies `Forbid` and `Redact`. It asks for no check and waits for no verdict."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from lmwire.guards.calls import CallBuffer, HeldCall
from lmwire.guards.edits import to_json
from lmwire.guards.patterns import fields
from lmwire.guards.patterns.channel import ChannelSearch
from lmwire.guards.patterns.readings import TextSearch
from lmwire.guards.patterns.requirements import PatternRequirement
from lmwire.guards.patterns.rules import (
    DetectorFailed,
    Forbidden,
    HoldsTooMuch,
    PatternError,
    Rules,
    TooSlow,
)
from lmwire.guards.patterns.strings import rewrite, rewrite_arguments
from lmwire.guards.releaser import Releaser, is_plain, without_logprobs
from lmwire.guards.requirements import EVERYTHING, Content, Requirement, Verdict, Where
from lmwire.guards.setting import Setting
from lmwire.guards.state import repeats_thinking
from lmwire.guards.thinking import ThinkingWatch
from lmwire.guards.verdicts import VerdictLog
from lmwire.pipeline.stage import Fault, Flow, Stage, Step
from lmwire.vocabulary.errors import Failure
from lmwire.vocabulary.events import (
    Delta,
    StreamDeltaEvent,
    StreamEndEvent,
    StreamStartEvent,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
)

T = TypeVar("T")
_SUBJECTS = {
    "request": "the request",
    "text": "the answer",
    "thinking": "the thinking",
    "tool_calls": "a tool call",
}


class PatternStage(Stage):
    """With `announce`, it is the last stage to hold text, and so emits the ChunkEvents."""

    def __init__(self, rules: Rules, setting: Setting, log: VerdictLog, announce: bool) -> None:
        self._all_rules = rules
        self.rules = _by_content(rules)
        for each in self.rules.values():
            each.on_redaction = self._note_redaction
        self._setting = setting
        self._log = log
        self._limits = limits = setting.limits
        self._held_chars = limits.held_chars
        self._releaser = releaser = Releaser(announce)
        self._searches: dict[Content, ChannelSearch] = {}
        self._calls = CallBuffer(limits)
        self._content: Content = "text"  # that is being searched, for a rejection to name
        self._thinking = ThinkingWatch(setting.is_live)
        # The type, the slot and the channel of the last delta.
        self._kind: Any = None
        self._slot: int | None = None
        self._channel = releaser.text
        self._shortcut: TextSearch | ChannelSearch | None = None  # its search, if it was plain

    @property
    def holding(self) -> bool:
        return self._releaser.holding or bool(self._calls.held)

    def feed(self, events: list[Flow]) -> Step:
        # The fast path, for one more delta of the same part. It only skips work.
        if len(events) != 1 or type(event := events[0]) is not StreamDeltaEvent:
            return self._step(self._add_all, events) if events else (events, None)
        delta: Any = event.delta  # `kind` narrows it, which mypy cannot follow
        kind, search = type(delta), self._shortcut
        if kind is not self._kind or delta.part_index != self._slot:
            return self._step(self._add_all, events)
        if kind is ToolCallDelta and self._calls.extend(event, delta):
            return [], None
        if search is None or not (text := delta.text):
            return self._step(self._add_all, events)
        if kind is TextDelta and (delta.logprobs or delta.refusal or not delta.logprobs_complete):
            return self._step(self._add_all, events)
        try:
            passed = search.feed(text)
        except PatternError as error:
            return self._refuse(error)
        channel = self._channel
        if not search.has_matches and channel.length + len(text) - passed <= self._held_chars:
            outputs = self._releaser.forward(event, channel, passed)
            if outputs is not None:
                return outputs, None
        return self._step(self._queue_text, event)

    def finish(self, end: StreamEndEvent) -> Step:
        outputs, fault = self._step(self._finish_all, None)
        if fault is not None:
            return outputs, fault
        late = self._releaser.late_logprobs()
        if late and "text" in self.rules and not fields.spell_nothing(self.rules["text"], late):
            late = without_logprobs(late)
        if self._releaser.rewritten_slots:  # the provider's last frame may repeat the original
            end = replace(end, provider_data=None)
        return [*outputs, *map(StreamDeltaEvent, late)], fields.clean_end(self._all_rules, end)

    def interrupt(self, fault: Fault) -> Step:
        """What is clean whatever would have followed still leaves."""
        outputs, own_fault = self._step(self._catch_up, None)
        return outputs, own_fault or fault

    def search_arguments(self, text: str) -> str | Fault:
        """Apply the patterns to the arguments that a check has put in the place of a call's."""
        if "tool_calls" not in self.rules:
            return text
        self._content = "tool_calls"
        try:
            return rewrite_arguments(self.rules["tool_calls"], text)
        except PatternError as error:
            return self.fault(error, "tool_calls")
        except ValueError:
            return text  # it is not JSON, so it will be refused

    def _step(self, action: Callable[[T], None], argument: T) -> Step:
        """Do something, act on what the searches then know, and release what has passed."""
        try:
            action(argument)
            self._update()
        except PatternError as error:
            return self._refuse(error)
        if self._shortcut is not None:
            self._content = self._content_of_last()
            self._shortcut = self._searches[self._content].shortcut()
        return self._log.take_outputs() + self._releaser.release(), None

    def _refuse(self, error: PatternError) -> Step:
        fault = self.fault(error, self._content)
        return self._log.take_outputs() + self._releaser.release(), fault

    def _update(self) -> None:
        for content, search in self._searches.items():
            self._content = content
            search.update()

    def _add_all(self, events: list[Flow]) -> None:
        for event in events:
            if type(event) is StreamDeltaEvent:
                self._add(event)
            elif type(event) is StreamStartEvent:
                self._log.outputs.append(
                    fields.clean_start(self._all_rules, event, self._setting.model)
                )
            else:
                self._log.outputs.append(event)

    def _add(self, event: StreamDeltaEvent) -> None:
        delta: Any = event.delta
        if self._shortcut is not None and self._goes_on(delta):  # one of several in a read
            self._content = delta.type
            self._shortcut.feed(delta.text)
            self._queue_text(event)
            return
        self._kind, self._slot, self._shortcut = type(delta), delta.part_index, None
        if "thinking" in self.rules and self._thinking.ends_before(delta):
            self._content = "thinking"
            self._releaser.take_thinking_back()
            self._searches["thinking"].end()
        if type(delta) is TextDelta or type(delta) is ThinkingDelta:
            self._add_text(event, delta)
            return
        self._update()  # so that what came before is released even if this is rejected
        if delta.type != "tool_call":
            if (cleaned := self._clean(delta)) is None:
                return
            event = StreamDeltaEvent(cleaned)
        elif delta.name and "tool_calls" in self.rules:
            self._content = "tool_calls"
            self._refuse_name(self.rules["tool_calls"], delta.name)
        if "tool_calls" not in self.rules or not self._calls.take(event):
            self._releaser.add(event)
        self._pass_calls(answer_is_whole=False)

    def _goes_on(self, delta: Delta) -> bool:
        """Whether it is more plain text, or more thinking, of the same part as the last."""
        if type(delta) is not self._kind or delta.part_index != self._slot:
            return False
        if type(delta) is TextDelta:
            return bool(delta.text) and is_plain(delta)
        return type(delta) is ThinkingDelta and bool(delta.text)

    def _refuse_name(self, rules: Rules, name: str) -> None:
        """A forbidden name need not wait for its call. A redaction is counted with the call."""
        rules.on_redaction = None
        rewrite(rules, name)
        rules.on_redaction = self._note_redaction

    def _add_text(self, event: StreamDeltaEvent, delta: TextDelta | ThinkingDelta) -> None:
        content = self._content = self._content_of_last()
        refusal = False
        if isinstance(delta, ThinkingDelta):
            self._channel = self._releaser.thinking
        else:
            self._channel, refusal = self._releaser.text, delta.refusal
            if delta.logprobs and content in self.rules:
                event = StreamDeltaEvent(fields.clean_logprobs(self.rules[content], delta))
        if content in self.rules and delta.text:
            search = self._searches.get(content) or self._begin_search(content)
            search.enter((delta.part_index, refusal))
            search.feed(delta.text)
            # The fast path would hide the text from the watch, which counts it.
            thinking = self._thinking
            is_counted = content == "text" and thinking.is_open and not thinking.text_may_overtake
            if not (refusal or is_counted):
                self._shortcut = search.shortcut()
        self._queue_text(event)

    def _begin_search(self, content: Content) -> ChannelSearch:
        search = ChannelSearch(self.rules[content], self._channel, content, self._setting)
        self._channel.guards.append(search)
        self._searches[content] = search
        return search

    def _content_of_last(self) -> Content:
        return "text" if self._kind is TextDelta else "thinking"

    def _queue_text(self, event: StreamDeltaEvent) -> None:
        """Queue text or thinking that has been fed to its search."""
        self._releaser.add(event)
        if not self._thinking.text_may_overtake:
            return
        self._update()
        self._log.outputs += self._releaser.release()
        if self._releaser.is_held_by_thinking:
            self._releaser.set_thinking_aside()

    def _clean(self, delta: Delta) -> Delta | None:
        """What may leave of a citation, of media or of state. Any other kind is withheld."""
        self._content = "text"
        if delta.type == "continuation":
            if not repeats_thinking(delta):
                return fields.clean_state(self._all_rules, delta)
            rules = self.rules.get("thinking")
            return fields.clean_state(rules, delta) if rules else delta
        rules = self.rules.get("text")
        if delta.type == "citation":
            return fields.clean_citation(rules, delta) if rules else delta
        if delta.type == "image" or delta.type == "audio":
            return fields.clean_media(rules, delta) if rules else delta
        return None

    def _pass_calls(self, answer_is_whole: bool) -> None:
        while call := self._calls.first(answer_is_whole):
            self._search_call(call)
            self._releaser.add_call(self._calls.pop(call))

    def _search_call(self, call: HeldCall) -> None:
        """A call that is clean keeps its fragments. Any other becomes one delta."""
        self._content = "tool_calls"
        rules = self.rules["tool_calls"]
        sent = arguments = "".join(call.arguments.pieces)
        if call.arguments.is_object() is False:  # encoded twice: search it as the tool gets it
            sent, arguments = "", to_json(call.input())
        arguments = rewrite_arguments(rules, arguments)
        id = fields.if_clean(rules, call.id)
        name = call.name and rewrite(rules, call.name)
        if (arguments, name) != (sent, call.name):
            self._releaser.rewritten_slots.add(call.slot)
        elif _has_only(call, id, name):
            return
        call.id, call.name = id, name
        call.rewrite(arguments)

    def _finish_all(self, _: None) -> None:
        self._shortcut = None
        self._releaser.take_thinking_back()
        for content, search in self._searches.items():
            self._content = content
            search.finish()
        self._searches = {}
        self._pass_calls(answer_is_whole=True)

    def _catch_up(self, _: None) -> None:
        self._releaser.take_thinking_back()
        for search in self._searches.values():
            search.catch_up()

    def fault(self, error: PatternError, content: Content) -> Fault:
        """Record that a pattern has ended the stream, in that kind of content."""
        if isinstance(error, HoldsTooMuch):
            name = self._log.name(error.requirement)
            what = f"the text that {name} holds back"
            failure = self._limits.exceeded("held_chars", what).failure
            return Fault(replace(failure, requirement=name))
        return pattern_fault(error, content, self._log, self._releaser.text.length)

    def _note_redaction(self, requirement: Requirement) -> None:
        self._log.matched(requirement, self._content, "redacted")


def pattern_fault(error: PatternError, where: Where, log: VerdictLog, offset: int) -> Fault:
    """Record that a pattern has matched what it forbids, or that its search has failed."""
    name = log.name(error.requirement)
    if isinstance(error, Forbidden):
        log.matched(error.requirement, where, "rejected")
        verdict = Verdict(False, f"{_SUBJECTS[where]} matches a forbidden pattern")
        return log.reject(name, verdict, offset)
    if isinstance(error, TooSlow):
        message = f"the pattern of {name} backtracks too much on this text; bound its repeats"
        return Fault(Failure("limit", message, rule="LW-9", requirement=name))
    cause = error.__cause__
    culprit = "detector" if isinstance(error, DetectorFailed) else "replacement"
    return log.broken(name, f"its {culprit} raised {type(cause).__name__}", cause)


def _by_content(rules: Rules) -> dict[Content, Rules]:
    """The rules for each kind of content that has any."""
    requirements: Sequence[PatternRequirement] = rules.requirements
    if {each.searches for each in requirements} == {EVERYTHING}:
        return dict.fromkeys(EVERYTHING, rules)
    found = {kind: [each for each in requirements if kind in each.searches] for kind in EVERYTHING}
    return {kind: rules.only(some) for kind, some in found.items() if some}


def _has_only(call: HeldCall, id: str | None, name: str | None) -> bool:
    """Whether a call's events carry no id or name but the ones that were searched."""
    deltas = [event.delta for event in call.events]
    labels = {(delta.id, delta.name) for delta in deltas if type(delta) is ToolCallDelta}
    return labels <= {(None, None), (id, None), (None, name), (id, name)}
