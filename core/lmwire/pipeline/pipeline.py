"""Joins the stages that one response passes through.

    decoder → think tags → stop sequences → (accumulator → guards) → accumulator

A stage that is not in use is not in the chain. The Response is built by the last accumulator, from
what was released, which is what lets a guard rewrite text. When there are guards, a first
accumulator makes sure that the answer can be assembled as it was read, so that a cut tool call is
the provider's failure whatever the checks go on to say.

Every method returns outputs in order. Among them may be `Milestone`s, and last of all the ending:
an end event or a `Fault`. The machine turns those into transitions.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from lmwire.dialects.dialect import Dialect
from lmwire.pipeline.accumulator import Accumulator
from lmwire.pipeline.decoder import Decoder
from lmwire.pipeline.reports import FIRST_CHUNK, RunCheck, Validation
from lmwire.pipeline.secrets import mask_secrets
from lmwire.pipeline.stage import (
    CHUNKS_PASSED,
    END_OF_INPUT,
    FAULT,
    FIRST_FRAME,
    PAUSE,
    RESUME,
    TERMINATOR,
    Ending,
    Fault,
    Gate,
    Stage,
    end_stage,
    run_stage,
)
from lmwire.pipeline.stop import StopStage
from lmwire.pipeline.think_tags import ThinkTags, ThinkTagStage
from lmwire.vocabulary.errors import Failure
from lmwire.vocabulary.events import StreamEndEvent, is_content
from lmwire.vocabulary.limits import Limits
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Adaptation, Response

# Outputs, and whether a milestone or an ending may be among them.
Progress = tuple[list[Any], bool]


class Pipeline:
    def __init__(
        self,
        dialect: Dialect,
        request: Request,
        guards: Gate | None,
        adaptations: Sequence[Adaptation],
        limits: Limits,
        stream: bool,
        secrets: Iterable[str],
        think_tags: ThinkTags,
    ) -> None:
        self._guards = guards
        self._secrets = secrets
        # Bytes that are no answer never reach the guards, so under guards they are not quoted.
        quote = None if guards and guards.can_refuse else partial(mask_secrets, secrets=secrets)
        decoder = self._decoder = Decoder(dialect, request.model, adaptations, limits, quote)
        self._reader = decoder.reader
        is_streamed = decoder.is_streamed if stream else None
        self._released = self._as_read = Accumulator(request.model, limits, is_streamed)
        if guards is not None:
            self._as_read = Accumulator(request.model, limits, is_streamed)
        self._text_stages: list[Stage] = []  # those between the decoder and `_as_read`
        if think_tags:
            self._text_stages.append(ThinkTagStage(think_tags))
        if request.config.stop:
            on_server = dialect.takes_stop and not _stops_on_client(adaptations)
            stop = StopStage(request.config.stop, on_server, decoder.whole_body_usage)
            self._text_stages.append(stop)
        self._is_plain = guards is None and not self._text_stages  # no stage holds or rewrites
        self._began = self._has_content = False
        self._reported = RESUME  # what the machine was last told about reading on
        self._input_ending: Ending | None = None

    # Inputs

    def receive(self, data: bytes) -> Progress:
        events, ending = self._decoder.feed(data)
        # The fast path: in the middle of a plain stream, `_advance` would come to just this.
        if self._is_plain and self._has_content and ending is None and not self._reader.terminated:
            self._released.add(events)
            return events, False
        return self._advance(events, ending)

    def receive_frame(self, frame: object) -> Progress:
        events, ending = self._decoder.feed_frame(frame)
        return self._advance(events, ending)

    def finish(self) -> Progress:
        """The body has ended."""
        events, ending = self._decoder.finish()
        return self._advance(events, ending)

    def interrupt(self, fault: Fault) -> Progress:
        """The transport has failed. What was read before that is still checked and released."""
        return self._advance([], fault)

    def verdict(self, check: RunCheck, result: object) -> Progress:
        assert self._guards is not None
        return self._release(*self._guards.verdict(check, result))

    def abandon(self, fault: Fault) -> Progress:
        """Fail now, and wait for no verdict. A fault that was already on its way comes first."""
        if self._guards is None:
            return [fault], True
        return self._release(*self._guards.abandon(fault))

    # What the machine may ask

    @property
    def response(self) -> Response | None:
        """The answer, once the end event has come out."""
        return self._released.response

    @property
    def is_terminated(self) -> bool:
        """Whether the wire has said that nothing follows."""
        return self._reader.terminated

    @property
    def pending_failure(self) -> Failure | None:
        """A failure that is waiting for the verdicts on the text before it."""
        fault = self._guards and self._guards.pending
        return fault.failure if fault else None

    @property
    def streaming_failures(self) -> list[Validation]:
        return list(self._guards.streaming_failures) if self._guards else []

    @property
    def final_validations(self) -> list[Validation]:
        return list(self._guards.final_validations) if self._guards else []

    def awaits(self, check: RunCheck) -> bool:
        return self._guards is not None and self._guards.awaits(check)

    def run_check(self, check: RunCheck) -> Any:
        assert self._guards is not None
        return self._guards.run_check(check)

    def clean(self, text: str) -> str:
        """A provider's text, made fit for an error message."""
        # Keys first: a guard's match inside a key would hide the rest of it from the search.
        text = mask_secrets(text, self._secrets)
        return self._guards.clean(text) if self._guards else text

    def released_text(self) -> str:
        return (self._released.response or self._released.snapshot()).message.text

    def keep_item_ids(self) -> None:
        """Have the reader give the provider's id for each message item, as continuation state."""
        self._reader.keeps_item_ids = True

    def snapshot(self, refused: bool = False) -> Response:
        """What has been released, with the usage so far."""
        end = self._decoder.end_so_far()
        if self._guards is not None:
            end = self._guards.clean_end(end)
        if refused or (self._guards is not None and self._guards.holding):
            end = replace(end, finish_reason=None)  # it describes text that is not in here
        return self._released.snapshot(end)

    def generation(self) -> Response | None:
        """How far the model got, for its span. None if no answer began."""
        if self._released.response is not None:
            return self._released.response
        if not self._decoder.started:
            return None
        end = self._input_ending
        if not isinstance(end, StreamEndEvent):
            return self.snapshot(refused=self._guards is not None and not end)
        if self._guards is not None:
            end = self._guards.clean_end(replace(end, provider_data=None))
        seen = self._released.snapshot(end)
        return replace(seen, finish_reason=end.finish_reason or seen.finish_reason)

    # The way through

    def _advance(self, events: list[Any], ending: Ending | None) -> Progress:
        """Take a step of the decoder's through all the other stages."""
        if not self._has_content and (events or (self._reader.frames and not self._began)):
            return self._await_content(events, ending)
        if ending is not None or self._text_stages or self._reader.terminated:
            return self._pass_on(events, ending)
        # The middle of a stream, where there is news only if the guards have some.
        if (guards := self._guards) is not None:
            self._as_read.add(events)
            events, ending = guards.feed(events)
            if ending or guards.pending or not guards.wants_data or self._reported is not RESUME:
                return self._release(events, ending)
        self._released.add(events)
        return events, False

    def _await_content(self, events: list[Any], ending: Ending | None) -> Progress:
        """Mark the first frame and the first content, each in its place among the outputs."""
        before: list[Any] = []
        if not self._began:
            self._began = True
            before.append(FIRST_FRAME)
        at = _first_content(events)
        if at is not None:
            self._has_content = True
            if self._is_plain:  # nothing is held back, so the mark can travel with the events
                events.insert(at, FIRST_CHUNK)
            else:
                if at:
                    before += self._pass_on(events[:at], None)[0]
                if before and isinstance(before[-1], Fault):
                    return before, True
                before.append(FIRST_CHUNK)
                events = events[at:]
        outputs, eventful = self._pass_on(events, ending)
        if before:
            return before + outputs, True
        return outputs, eventful

    def _pass_on(self, events: list[Any], ending: Ending | None) -> Progress:
        for stage in self._text_stages:
            events, ending = run_stage(stage, events, ending)
        self._as_read.add(events)
        if ending is not None:
            return self._end_input(events, ending), True
        if self._guards is None:
            return self._report(events)
        return self._release(*self._guards.feed(events))

    def _end_input(self, events: list[Any], ending: Ending) -> list[Any]:
        if type(ending) is not Fault:
            ending = self._as_read.conclude(ending)
        guards = self._guards
        if guards is None:
            self._input_ending = ending
            if type(ending) is Fault:
                return [*events, ending]
            return [*events, END_OF_INPUT, CHUNKS_PASSED, ending]
        outputs, refusal = guards.feed(events)
        if refusal is not None or guards.pending is not None:
            return self._release(outputs, refusal)[0]
        self._input_ending = ending
        if not isinstance(ending, Fault):
            outputs = [*outputs, END_OF_INPUT]
        last_outputs, last_ending = end_stage(guards, ending)
        return self._release(outputs + last_outputs, last_ending)[0]

    def _release(self, outputs: list[Any], ending: Ending | None) -> Progress:
        """Take a step of the guards' into the Response."""
        outputs, ending = run_stage(self._released, outputs, ending)
        if ending is None:
            return self._report(outputs)
        return [*outputs, ending], True

    def _report(self, outputs: list[Any]) -> Progress:
        """Add a milestone if there is news about whether to read on."""
        guards = self._guards
        if guards is not None and guards.pending is not None:
            status = FAULT
        elif self._input_ending is not None:
            return outputs, True
        elif guards is not None and not guards.wants_data:
            status = PAUSE
        elif self._reader.terminated:
            status = TERMINATOR
        else:
            status = RESUME
        if status is self._reported:
            return outputs, False
        self._reported = status
        return [*outputs, status], True


def _first_content(events: list[Any]) -> int | None:
    for at, event in enumerate(events):
        if is_content(event):
            return at
    return None


def _stops_on_client(adaptations: Sequence[Adaptation]) -> bool:
    return any((a.field, a.action) == ("config.stop", "client_side") for a in adaptations)
