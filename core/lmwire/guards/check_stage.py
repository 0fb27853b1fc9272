"""The stage that cuts text into chunks, and asks the caller's checks about chunks and calls.

A failure does not stop the text before it from being checked and released. So what the caller
gets depends neither on how the bytes were sliced nor on which verdict came first.
"""

from collections.abc import Callable, Sequence
from math import inf

from msgspec.structs import replace

from lmwire.guards.call_checks import CallChecks, questions_about_calls
from lmwire.guards.chunk_checks import Chunk, ChunkQueue
from lmwire.guards.chunking import AlteredText, ChunkingStrategy, is_built_in, resolve
from lmwire.guards.patterns.json_search import LONGEST_OPENING, opens_as_json
from lmwire.guards.patterns.rewritten import RewrittenSearch
from lmwire.guards.patterns.rules import PatternError
from lmwire.guards.patterns.stage import PatternStage
from lmwire.guards.releaser import Channel, Releaser, is_plain
from lmwire.guards.requirements import Content, MaxLength, Requirement, Verdict, read_on
from lmwire.guards.second_look import SecondLooks
from lmwire.guards.setting import Setting
from lmwire.guards.splitters import JsonSplitter, Splitter
from lmwire.guards.thinking import ThinkingWatch
from lmwire.guards.verdicts import VerdictLog
from lmwire.pipeline.reports import RunCheck
from lmwire.pipeline.stage import Ending, Fault, Flow, Stage, Step
from lmwire.vocabulary.errors import Failure
from lmwire.vocabulary.events import (
    Delta,
    StreamDeltaEvent,
    StreamEndEvent,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
)


class CheckStage(Stage):
    """It keeps an ending back for as long as a verdict that matters is outstanding."""

    def __init__(
        self,
        chunking: ChunkingStrategy | None,
        requirements: Sequence[Requirement],
        log: VerdictLog,
        patterns: PatternStage | None,
        setting: Setting,
    ) -> None:
        self.releaser = releaser = Releaser(announce=True, in_chunks=chunking is not None)
        self.ending: Ending | None = None
        self._log = log
        self._patterns = patterns
        self._setting = setting
        self._failed_at: tuple[float, float] = inf, inf  # the `_place` of the earliest failure
        self._queues: list[ChunkQueue] = []  # in the listed order, for text and then for thinking
        checks = [each for each in requirements if each.has("check")]
        self._text = self._splitters(releaser.text, _on("text", checks), chunking)
        self._thinking = self._splitters(releaser.thinking, _on("thinking", checks), chunking)
        # Whether more text can pass with no verdict: as JSON syntax, or in a replaced chunk.
        self._passes_unasked = bool(setting.formats)
        lengths = [each for each in _on("text", checks) if isinstance(each, MaxLength)]
        self._length = min(lengths, key=lambda each: each.characters, default=None)
        self._watch = ThinkingWatch(setting.is_live)
        # A replacement can make a match, so the patterns search again. `MaxLength` gives none.
        self._searches: dict[Content, RewrittenSearch] = {}
        if patterns is not None and not all(isinstance(each, MaxLength) for each in checks):
            channels = {"text": releaser.text, "thinking": releaser.thinking}
            for content, rules in patterns.rules.items():
                if (channel := channels.get(content)) and channel.guards:
                    uncounted = rules.only(rules.requirements)  # it finds their own work again
                    self._searches[content] = RewrittenSearch(uncounted, channel, content, setting)
        self._calls: CallChecks | None = None
        if questions := questions_about_calls(requirements):
            self._calls = CallChecks(questions, releaser, log, setting.limits)
        self._looks = SecondLooks(log, checks)
        self._opening = ""  # of the text, as far as it can tell whether that is JSON
        # For the fast path. A strategy of the caller's may raise, so it takes the general one.
        self._cut = self._text[0].feed if is_built_in(chunking) else None
        self.may_ask = bool(self._queues or self._calls)  # or else it only cuts and announces

    @property
    def wants_data(self) -> bool:
        for queue in self._queues:  # noqa: SIM110 (a loop is quicker, and this runs on every step)
            if queue.outstanding and queue.is_full():
                return False
        return True

    @property
    def holding(self) -> bool:
        return self.releaser.holding or bool(self._calls and self._calls.buffer.held)

    def feed(self, events: list[Flow]) -> Step:
        may_forward = not self._queues and len(events) == 1
        if may_forward and (outputs := self._forward(events[0])) is not None:
            return outputs, None
        eventful = False
        # More text only brings new questions, unless it ends a chunk of text that has passed.
        only_asks = not (self.releaser.in_chunks or self._thinking or self._passes_unasked)
        for event in events:
            only_asks = only_asks and _is_text(event)
            if type(event) is not StreamDeltaEvent:
                self._log.outputs.append(event)
                eventful = True
            elif self.ending is None:
                try:
                    eventful |= self._add(event)
                except Exception as error:
                    self._strategy_failed(error)
                    eventful = True
        if only_asks and self._text and self.ending is None:
            self._ask()
            return self._take_outputs(), None
        return self._step() if eventful else ([], None)

    def finish(self, end: StreamEndEvent) -> Step:
        if self.ending is None:
            self.ending = end
            self._split_rest(_flush)
        return self._step()

    def interrupt(self, fault: Fault) -> Step:
        if self.ending is None:
            self.ending = fault
            if fault.text_is_whole:
                self._split_rest(_flush)
            elif fault.failure.code == "rejected":
                # A chunk ends only when more text follows, and a match did. This stands in for it.
                self._split_rest(lambda splitter: splitter.feed("X"))
            else:
                self.releaser.in_chunks = False  # what has passed leaves, though it is no chunk
        return self._step()

    def verdict(self, check: RunCheck, result: object) -> Step:
        _, requirement = self._log.outstanding[check.id]
        verdict = self._log.answer(check, result)
        if check.id in self._looks.first:
            check, verdict = self._looks.combine(check, verdict)
        elif self._is_raw_json(check) and self._looks.ask(requirement, check, verdict):
            return self._log.take_outputs(), None
        for queue in self._queues:
            if chunk := queue.outstanding.pop(check.id, None):
                self._judge_chunk(queue, chunk, verdict)
                break
        else:
            self._judge_call(check, verdict)
        return self._step()

    def unreleased(self) -> list[Flow]:
        """After a rejection: the events that will never leave, with their edits."""
        events = self.releaser.release_unchecked()
        for call in self._calls.buffer.held.values() if self._calls else ():
            events += call.events
        return events

    def _splitters(
        self, channel: Channel, checks: list[Requirement], usual: ChunkingStrategy | None
    ) -> list[Splitter]:
        """Give each check its queue, and return the splitters that fill those."""
        is_text = channel is self.releaser.text
        splitters: dict[tuple[int, bool], Splitter] = {}

        def splitter(strategy: ChunkingStrategy | None, as_json: bool) -> Splitter:
            key = id(strategy), as_json
            if key not in splitters and as_json:
                splitters[key] = JsonSplitter(strategy, channel, self._setting.own_keys())
            return splitters.setdefault(key, Splitter(strategy, channel))

        if usual is not None and is_text:  # the chunks in which the caller gets the text
            ends = self.releaser.chunk_ends
            listeners = splitter(usual, as_json=False).listeners
            listeners.append(lambda start, text, _: ends.append(start + len(text)))
        queues: list[ChunkQueue] = []
        for requirement in checks:
            strategy = usual if requirement.chunking is None else resolve(requirement.chunking)
            as_json = is_text and bool(self._setting.formats)
            if isinstance(requirement, MaxLength):
                as_json = False  # it counts the syntax too
                if not is_text:
                    strategy = None  # thinking that runs away may never end a chunk
            queue = ChunkQueue(requirement, channel, list(queues), self._log)
            queues.append(queue)
            splitter(strategy, as_json).listeners.append(queue.add)
        channel.guards += queues
        self._queues += queues
        return list(splitters.values())

    def _forward(self, event: Flow) -> list[Flow] | None:
        """The fast path, for when nothing judges text or thinking. None if it has done nothing."""
        if type(event) is not StreamDeltaEvent or self.ending is not None:
            return None
        delta, releaser = event.delta, self.releaser
        if type(delta) is ToolCallDelta and self._calls is not None:
            return [] if self._calls.buffer.extend(event, delta) else None
        if type(delta) is not TextDelta or not delta.text:
            return None
        if self._cut is not None:
            releaser.add(event)
            return releaser.release() if self._cut(delta.text) else []
        if self._text or not is_plain(delta):
            return None
        return releaser.forward(event, releaser.text, releaser.text.length + len(delta.text))

    def _add(self, event: StreamDeltaEvent) -> bool:
        """False if nothing can have come due: it was only text inside an unfinished chunk."""
        delta = event.delta
        if self._searches:
            self._keep_for_search(delta)
        if self._thinking and self._watch.ends_before(delta):
            self.releaser.take_thinking_back()
            for splitter in self._thinking:
                splitter.flush()
        if type(delta) is TextDelta and delta.text:
            self.releaser.add(event)
            if len(self._opening) < LONGEST_OPENING:
                self._opening += delta.text
            eventful = bool(self._thinking) or not self.releaser.in_chunks
            for splitter in self._text:
                eventful |= splitter.feed(delta.text)
                if self._length is not None:
                    eventful |= self._reject_endless_chunk(self._length, splitter)
            return eventful
        if self._calls is None or not self._calls.buffer.take(event):
            self.releaser.add(event)
        if type(delta) is ThinkingDelta and delta.text:
            for splitter in self._thinking:
                splitter.feed(delta.text)
        return True

    def _reject_endless_chunk(self, length: MaxLength, splitter: Splitter) -> bool:
        """Text that runs away may never end a chunk, so the limit cannot wait for one."""
        text = self.releaser.text
        if text.length - splitter.offset <= length.characters or self.ending is not None:
            return False
        fault = self._log.reject(self._log.name(length), length.too_long(), text.length)
        self._fail(fault, text, splitter.offset)
        return True

    def _keep_for_search(self, delta: Delta) -> None:
        if type(delta) is TextDelta:
            search, refusal = self._searches.get("text"), delta.refusal
        elif type(delta) is ThinkingDelta:
            search, refusal = self._searches.get("thinking"), False
        else:
            return
        if search is not None and delta.text:
            search.deltas.append(((delta.part_index, refusal), delta.text))

    def _search_rewritten(self) -> None:
        """Apply the patterns to the text as the checks have left it."""
        assert self._patterns is not None
        has_ended = self.ending is not None and not self._must_wait()
        for content, search in list(self._searches.items()):
            is_signed = content == "thinking" and not self._watch.is_open
            is_whole = has_ended or (is_signed and search.is_up_to_date())
            try:
                search.advance(may_go_on=not is_whole)
            except PatternError as error:
                del self._searches[content]
                self._fail(self._patterns.fault(error, content), search.channel, search.passed)

    def _split_rest(self, split: Callable[[Splitter], object]) -> None:
        try:
            for splitter in self._thinking + self._text:
                split(splitter)
        except Exception as error:
            self._strategy_failed(error)

    def _is_raw_json(self, check: RunCheck) -> bool:
        """Whether the chunk has escapes, and is of a call or of JSON that was not asked for."""
        if check.chunk is None or "\\" not in check.chunk:
            return False
        if self._calls is not None and self._calls.outstanding is check:
            return True
        return not self._setting.formats and bool(opens_as_json(self._opening, is_whole=False))

    def _judge_chunk(self, queue: ChunkQueue, chunk: Chunk, verdict: Verdict | Fault) -> None:
        if isinstance(verdict, Fault):
            self._fail(verdict, queue.channel, chunk.start)
            return
        chunk.verdict = verdict
        if verdict.replacement is not None:
            self._passes_unasked = True
        if verdict.passed is False and queue.rejects_at_once(chunk, verdict):
            chunk.verdict = None
            self._reject(queue, chunk, verdict)

    def _reject(self, queue: ChunkQueue, chunk: Chunk, verdict: Verdict) -> None:
        self._fail(self._log.reject(queue.name, verdict, chunk.end), queue.channel, chunk.start)

    def _judge_call(self, check: RunCheck, verdict: Verdict | Fault) -> None:
        assert self._calls is not None
        verdict = self._searched(verdict, check)
        fault = verdict if isinstance(verdict, Fault) else self._calls.answer(check, verdict)
        if fault is None:
            return
        if self.ending is None:
            self._split_rest(_flush)  # the text that led up to the call is whole
        self._fail(fault, None, 0)

    def _searched(self, verdict: Verdict | Fault, check: RunCheck) -> Verdict | Fault:
        """A verdict on a call, with the patterns applied to its replacement."""
        if isinstance(verdict, Fault) or verdict.passed is False or self._patterns is None:
            return verdict
        if verdict.replacement is None or verdict.replacement == check.chunk:
            return verdict
        searched = self._patterns.search_arguments(verdict.replacement)
        return searched if isinstance(searched, Fault) else replace(verdict, replacement=searched)

    def _step(self) -> Step:
        """Outputs are the verdicts, then what they released, and then the next checks."""
        for queue in self._queues:
            if rejection := queue.advance():
                self._reject(queue, *rejection)
        if self._calls is not None and self._matters(None, 0):
            self._calls.advance(answer_is_whole=isinstance(self.ending, StreamEndEvent))
        if self._searches:
            self._ask()  # so that it is known whether any verdict is still to come
            self._search_rewritten()
        released = self._release()
        self._log.outputs += released
        self._ask()
        outputs = self._take_outputs()
        if self.ending is None or self._must_wait():
            return outputs, None
        if isinstance(self.ending, Fault):
            return outputs, self.ending
        outputs += map(StreamDeltaEvent, self.releaser.late_logprobs())
        if self.releaser.rewritten_slots:  # the provider's last frame may repeat the original
            return outputs, replace(self.ending, provider_data=None)
        return outputs, self.ending

    def _take_outputs(self) -> list[Flow]:
        outputs = self._log.take_outputs()
        if self._looks.needs_copies:
            for output in outputs:
                if type(output) is RunCheck and self._is_raw_json(output):
                    self._looks.before(output)
        return outputs

    def _release(self) -> list[Flow]:
        releaser = self.releaser
        if self.ending is not None:
            releaser.take_thinking_back()
        released = releaser.release()
        if self._watch.text_may_overtake and self.ending is None and releaser.is_held_by_thinking:
            self._ask()
            # Thinking that only waits for a verdict will leave soon, and keeps its place.
            if not any(q.outstanding for q in self._queues if q.channel is releaser.thinking):
                releaser.set_thinking_aside()
                released += releaser.release()
        return released

    def _ask(self) -> None:
        for queue in self._queues:
            queue.ask(self._matters)

    def _must_wait(self) -> bool:
        """Whether a verdict is outstanding that could still change what the caller gets."""
        if (
            self._setting.hold
            and isinstance(self.ending, Fault)
            and self.ending.failure.requirement
        ):
            return False  # nothing will be released, whatever the other verdicts are
        if self._calls is not None and self._calls.outstanding and self._matters(None, 0):
            return True
        return any(
            self._matters(queue.channel, chunk.start)
            for queue in self._queues
            for chunk in queue.outstanding.values()
        )

    def _matters(self, channel: Channel | None, offset: int) -> bool:
        """Whether the place comes before any failure."""
        return self._place(channel, offset) < self._failed_at

    def _place(self, channel: Channel | None, offset: int) -> tuple[int, int]:
        """A place in the answer, whose usual order is thinking, text, and calls (no channel)."""
        if channel is None:
            return 2, offset
        return int(channel is self.releaser.text), offset

    def _fail(self, fault: Fault, channel: Channel | None, offset: int) -> None:
        """The failure that lies earliest in the answer is the stream's."""
        if self._matters(channel, offset):
            self.ending, self._failed_at = fault, self._place(channel, offset)

    def _strategy_failed(self, error: Exception) -> None:
        why = f"it raised {type(error).__name__}"  # whose message may quote the text
        if isinstance(error, AlteredText):
            why = str(error)
        fault = Fault(Failure("check_error", f"the chunking strategy failed: {why}"), error)
        self._fail(fault, self.releaser.text, self.releaser.text.length)


def _flush(splitter: Splitter) -> None:
    splitter.flush()


def _is_text(event: Flow) -> bool:
    if type(event) is not StreamDeltaEvent or type(event.delta) is not TextDelta:
        return False
    return bool(event.delta.text)


def _on(content: Content, requirements: list[Requirement]) -> list[Requirement]:
    return [each for each in requirements if content in read_on(each.on)]
