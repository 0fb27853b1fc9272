"""Joins the stages that one response passes through.

    decoder → think tags → stop sequences → (accumulator → guards) → accumulator → frames

A stage that is not in use is not in the chain. The Response is built by the last accumulator, from
what was released, which is what lets a guard rewrite text. When there are guards, a first
accumulator makes sure that the answer can be assembled as it was read, so that a cut tool call is
the provider's failure whatever the checks go on to say.

Every method returns outputs in order. Among them may be `Milestone`s, and last of all the ending:
an end event or a `Fault`. The pipeline never chooses a phase. The machine's table goes by those, by
`is_terminated`, and by what the guards say of themselves.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from lmwire.dialects.dialect import Dialect
from lmwire.pipeline.accumulator import BATCH, Accumulator
from lmwire.pipeline.carry.frames import FrameStage, is_cut_by_limit
from lmwire.pipeline.decoder import Decoder
from lmwire.pipeline.reports import FIRST_CHUNK, RunCheck
from lmwire.pipeline.secrets import mask_secrets
from lmwire.pipeline.stage import (
    CHUNKS_PASSED,
    END_OF_INPUT,
    FIRST_FRAME,
    Ending,
    Fault,
    Flow,
    Gate,
    Stage,
    end_stage,
    run_stage,
)
from lmwire.pipeline.stop import StopStage
from lmwire.pipeline.think_tags import ThinkTags, ThinkTagStage
from lmwire.pipeline.tool_names import ToolNameStage, own_names
from lmwire.vocabulary.errors import Failure
from lmwire.vocabulary.events import FrameDelta, StreamEndEvent, is_content
from lmwire.vocabulary.limits import Limits
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Adaptation, Response

# Outputs, and whether there may be news for the table. False promises that reading can go on, and
# that they have no ending. After the first frame they then have no milestone either, so the machine
# may return them without a look.
Progress = tuple[Sequence[Flow | Ending], bool]


class Pipeline:
    """`guards` is the last stage before the Response, and None if nothing is guarded."""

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
        verbatim: bool,
    ) -> None:
        self._guards = guards
        self._secrets = secrets
        # Bytes that are no answer never reach the guards, so under guards they are not quoted.
        may_quote = guards is None or not guards.can_refuse
        decoder = Decoder(dialect, request.model, adaptations, limits, secrets, may_quote)
        self._decoder = decoder
        self._reader = decoder.reader
        self._reader.keeps_item_ids = verbatim

        # The stages between the decoder and the first accumulator.
        self._text_stages: list[Stage] = []
        if adaptations and (names := own_names(adaptations)):
            self._text_stages.append(ToolNameStage(names))
        if think_tags:
            self._text_stages.append(ThinkTagStage(think_tags))
        replays = not think_tags  # no frame of the provider's has the thinking where it now is
        if request.config.stop:
            on_server = dialect.takes_stop and not _stops_on_client(adaptations)
            stop = StopStage(request.config.stop, on_server, decoder.whole_body_usage)
            self._text_stages.append(stop)
            replays = replays and on_server  # or the provider's last frames may never be read

        # With no guards, what was read is what is released, so one accumulator is both.
        is_streamed = decoder.is_streamed if stream else None
        self._released = self._as_read = Accumulator(request.model, limits, is_streamed)
        if guards is not None:
            self._as_read = Accumulator(request.model, limits, is_streamed)

        self._is_plain = guards is None and not self._text_stages  # no stage holds or rewrites
        self._frames: FrameStage | None = None
        if verbatim and self._reader.carries_frames:
            self._frames = decoder.carrier = self._frame_stage(dialect.speaks, replays)
        self._has_frame = False
        self._has_content = False
        self._is_steady = False  # content has begun, and there is no text stage
        self._input_ending: Ending | None = None  # as the stages before the guards gave it

    def _frame_stage(self, dialect: str, replays: bool) -> FrameStage:
        if self._is_plain:
            return FrameStage(dialect, self._reader, self._secrets, replays)
        from lmwire.pipeline.carry.refill import RefillStage  # few programs need it

        return RefillStage(dialect, self._reader, self._secrets, replays, self._guards)

    # Inputs

    def receive(self, data: bytes) -> Progress:
        events, ending = self._decoder.feed(data)
        if not self._is_steady or ending is not None or self._reader.terminated:
            return self._advance(events, ending)
        if self._guards is not None:
            return self._go_on(events)
        # The fast path: with no guards, `_go_on` would come to just this.
        unfolded = self._released.unfolded
        unfolded += events
        if len(unfolded) > BATCH:
            self._released.compact()
        return events, False

    def receive_frame(self, frame: object) -> Progress:
        events, ending = self._decoder.feed_frame(frame)
        if not self._is_steady or ending is not None or self._reader.terminated:
            return self._advance(events, ending)
        return self._go_on(events)

    def finish(self) -> Progress:
        """The body has ended."""
        events, ending = self._decoder.finish()
        return self._advance(events, ending)

    def interrupt(self, fault: Fault) -> Progress:
        """The transport has failed. What was read before that is still checked and released."""
        return self._advance([], fault)

    def verdict(self, check: RunCheck, result: object) -> Progress:
        assert self._guards is not None
        return self._release(*self._guards.verdict(check, result)), True

    def abandon(self, fault: Fault) -> Progress:
        """Fail now, and wait for no verdict. A fault that was already on its way comes first."""
        if self._guards is None:
            return [fault], True
        return self._release(*self._guards.abandon(fault)), True

    # What the machine may ask

    @property
    def response(self) -> Response | None:
        """The answer, once the end event has come out."""
        return self._released.response

    @property
    def is_terminated(self) -> bool:
        """Whether the wire has said that nothing follows."""
        return self._reader.terminated

    def awaits(self, check: RunCheck) -> bool:
        return self._guards is not None and self._guards.awaits(check)

    def run_check(self, check: RunCheck) -> object:
        assert self._guards is not None
        return self._guards.run_check(check)

    def clean(self, text: str) -> str:
        """A provider's text, made fit for an error message."""
        # Keys first: a guard's match inside a key would hide the rest of it from the search.
        text = mask_secrets(text, self._secrets)
        return self._guards.clean(text) if self._guards else text

    def error_body(self, text: str) -> FrameDelta | None:
        """An HTTP error's JSON, if it is wanted and can be made fit to leave."""
        # Some have the model's text in them, such as Groq's `failed_generation`.
        if self._frames is None or (self._guards is not None and self._guards.has_checks):
            return None
        return self._frames.error_body(text, self.clean)

    def is_cut_by_limit(self, failure: Failure) -> bool:
        """Whether the failure is a tool call that the token limit left unfinished."""
        return is_cut_by_limit(failure, self._reader)

    def released_text(self) -> str:
        return (self._released.response or self._released.snapshot()).message.text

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
            # With no ending at all, it may be a guard that stopped the answer.
            return self.snapshot(refused=self._guards is not None and end is None)
        # The model finished, and the guards have yet to pass it all.
        if self._guards is not None:
            end = self._guards.clean_end(replace(end, provider_data=None))
        seen = self._released.snapshot(end)
        return replace(seen, finish_reason=end.finish_reason or seen.finish_reason)

    # The way through

    def _advance(self, events: list[Flow], ending: Ending | None) -> Progress:
        """Take a step of the decoder's through all the other stages."""
        is_last = ending is not None or self._reader.terminated
        if not self._has_frame and (events or self._reader.frames):
            self._has_frame = True
            outputs = [FIRST_FRAME, *self._await_content(events, ending)]
        elif not (events or is_last):  # half a frame, say, or one that only announces the next
            return events, False
        elif not self._has_content:
            outputs = self._await_content(events, ending)
        else:
            outputs = self._pass_on(events, ending)
        return outputs, is_last or self._has_news(outputs)

    def _go_on(self, events: list[Flow]) -> Progress:
        """What `_advance` comes to in a steady stream, where only the guards can have news."""
        guards = self._guards
        if guards is not None:
            self._as_read.add(events)
            events, ending = guards.feed(events)
            if ending or guards.pending or not guards.wants_data:
                return self._release(events, ending), True
            if self._frames is not None and not self._frames.lets_pass(events):
                self._released.add(events)
                outputs = self._with_frames(events, None)
                return outputs, self._has_news(outputs)
        self._released.add(events)
        return events, False

    def _has_news(self, outputs: list[Flow | Ending]) -> bool:
        """Whether a step has ended the input or the answer, or must pause it."""
        if self._input_ending is not None or (outputs and type(outputs[-1]) is Fault):
            return True
        guards = self._guards
        return guards is not None and (guards.pending is not None or not guards.wants_data)

    def _await_content(self, events: list[Flow], ending: Ending | None) -> list[Flow | Ending]:
        """Pass on a step, with a mark ahead of the first content if this step has that."""
        for at, event in enumerate(events):
            if is_content(event):
                return self._mark_content(at, events, ending)
        return self._pass_on(events, ending)

    def _mark_content(
        self, at: int, events: list[Flow], ending: Ending | None
    ) -> list[Flow | Ending]:
        """The same, where the first content is `events[at]`."""
        self._has_content, self._is_steady = True, not self._text_stages
        if self._is_plain:  # nothing is held back, so the mark can travel with the events
            events.insert(at, FIRST_CHUNK)
            return self._pass_on(events, ending)
        # The mark is for the time at which content arrived, so it must not wait in a stage.
        outputs = self._pass_on(events[:at], None) if at else []
        if outputs and type(outputs[-1]) is Fault:
            return outputs
        return [*outputs, FIRST_CHUNK, *self._pass_on(events[at:], ending)]

    def _pass_on(self, events: list[Flow], ending: Ending | None) -> list[Flow | Ending]:
        """The general path, which any step can take."""
        for stage in self._text_stages:
            events, ending = run_stage(stage, events, ending)
        self._as_read.add(events)
        if ending is not None:
            return self._end_input(events, ending)
        if self._guards is not None:
            return self._release(*self._guards.feed(events))
        if self._frames is not None:
            return self._with_frames(events, None)
        return [*events]

    def _end_input(self, events: list[Flow], ending: Ending) -> list[Flow | Ending]:
        """The body has ended, or a stage before the guards has ended the answer."""
        if type(ending) is StreamEndEvent:
            ending = self._as_read.conclude(ending)  # a fault, if a call is cut, for one
        guards = self._guards
        if guards is None:
            self._input_ending = ending
            if type(ending) is Fault:
                return self._with_frames(events, ending)
            return self._with_frames([*events, END_OF_INPUT, CHUNKS_PASSED], ending)
        # A refusal of these last events comes first, as it would had they come in an earlier read.
        outputs, refusal = guards.feed(events)
        if refusal is not None or guards.pending is not None:
            return self._release(outputs, refusal)
        self._input_ending = ending
        if not isinstance(ending, Fault):
            outputs = [*outputs, END_OF_INPUT]
        last_outputs, last_ending = end_stage(guards, ending)
        return self._release(outputs + last_outputs, last_ending)

    def _release(self, outputs: list[Flow], ending: Ending | None) -> list[Flow | Ending]:
        """Take a step of the guards' into the Response."""
        return self._with_frames(*run_stage(self._released, outputs, ending))

    def _with_frames(self, outputs: list[Flow], ending: Ending | None) -> list[Flow | Ending]:
        """The last step. Frames come after the accumulator, which may yet fail the answer."""
        if self._frames is not None:
            outputs, ending = run_stage(self._frames, outputs, ending)
            response = self._released.response
            if response is not None and type(ending) is StreamEndEvent:
                self._released.response = replace(response, extras=ending.extras)
            elif ending is not None:
                self._released.response = None
        if ending is None:
            return [*outputs]
        return [*outputs, ending]


def _stops_on_client(adaptations: Sequence[Adaptation]) -> bool:
    """Whether `prepare` kept the stop sequences from the server, as for a model that has none."""
    return any((a.field, a.action) == ("config.stop", "client_side") for a in adaptations)
