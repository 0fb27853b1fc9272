"""The interface that every stage of the pipeline has.

Data flows one way. A stage takes events, and returns events and perhaps an ending. The ending is
either the end event of a whole answer or a `Fault`. It is handed to the next stage, which may let
out what it was holding and then passes the ending on, or another in its place. So a failure is a
value that travels behind the text that came before it, and no stage needs to know of another.
"""

from collections.abc import Container
from enum import Enum
from typing import final

from msgspec import Struct

from lmwire.pipeline.reports import Report, RunCheck, Validation
from lmwire.vocabulary.errors import Failure
from lmwire.vocabulary.events import StreamDeltaEvent, StreamEndEvent, StreamStartEvent
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.response import Response


@final
class Fault(Struct, frozen=True):
    """A failure on its way through the stages, with what must not be shown beside it."""

    failure: Failure
    cause: BaseException | None = None
    keeps_partial: bool = True  # False if what arrived cannot be trusted even in part
    draft: Response | None = None  # a rejected answer, to show to the model when asking again
    text_is_whole: bool = False  # it is a call that was refused, so the text before it has ended


@final
class Milestone(Enum):
    """Marks a place among the pipeline's outputs. Its value is the trigger that fires there."""

    FIRST_FRAME = "first_frame"
    END_OF_INPUT = "end_of_input"
    CHUNKS_PASSED = "chunks_passed"


# Reading a member off its enum class is slow, so each has a plain name too.
FIRST_FRAME, END_OF_INPUT, CHUNKS_PASSED = Milestone

Ending = StreamEndEvent | Fault
# All that can travel between stages. Up to the guards, there are only the first two kinds.
Flow = StreamStartEvent | StreamDeltaEvent | Report | Milestone
Step = tuple[list[Flow], Ending | None]


class Stage:
    """A stage returns an ending once at most, and is not called after that."""

    def feed(self, events: list[Flow]) -> Step:
        """Take the next events."""
        raise NotImplementedError

    def finish(self, end: StreamEndEvent) -> Step:
        """No more events will come, and the answer is whole."""
        return [], end

    def interrupt(self, fault: Fault) -> Step:
        """No more events will come, because an earlier stage has failed."""
        return [], fault


class Gate(Stage):
    """The last stage before the Response, which may wait for verdicts. The guards are one.

    Unlike other stages it can keep an ending back, and its attributes are the facts by which the
    machine's table decides whether to read on.
    """

    can_refuse: bool  # rather than only cut the text into chunks
    placeholders: Container[str]  # that a mask replaces, though they are no secret
    has_patterns: bool
    has_checks: bool  # which see only the answer's content
    wants_data: bool  # False while the checks need to catch up
    pending: Fault | None  # it waits for the verdicts on the text before it

    @property
    def holding(self) -> bool:
        """Whether something that was read has not been released."""
        raise NotImplementedError

    @property
    def streaming_failures(self) -> list[Validation]:
        """The verdicts that rejected a chunk or a tool call."""
        raise NotImplementedError

    @property
    def final_validations(self) -> list[Validation]:
        """The verdicts of the final checks."""
        raise NotImplementedError

    def awaits(self, check: RunCheck) -> bool:
        """Whether the verdict on `check` is still needed."""
        raise NotImplementedError

    def run_check(self, check: RunCheck) -> object:
        """Call the check's function. What it returns may need awaiting."""
        raise NotImplementedError

    def verdict(self, check: RunCheck, result: object) -> Step:
        """Take the answer to a `RunCheck`."""
        raise NotImplementedError

    def abandon(self, fault: Fault) -> Step:
        """Stop waiting for verdicts, and end now."""
        raise NotImplementedError

    def restored(self, text: str, in_call: bool) -> str:
        """A whole string, with a mask's values for its placeholders, and no match in those."""
        raise NotImplementedError

    def clean(self, text: str, key: str = "") -> str:
        """A message, without any text that must not leave. In JSON it may have a `key`."""
        raise NotImplementedError

    def is_opaque(self, holder: Json, key: str) -> bool:
        """Whether a string in a provider's object is a blob, which there is no use in searching."""
        raise NotImplementedError

    def clean_end(self, end: StreamEndEvent) -> StreamEndEvent:
        """The same for the end event of a response that is not whole."""
        raise NotImplementedError


def end_stage(stage: Stage, ending: Ending) -> Step:
    """Hand an earlier stage's ending to `stage`."""
    if isinstance(ending, Fault):
        return stage.interrupt(ending)
    return stage.finish(ending)


def run_stage(stage: Stage, events: list[Flow], ending: Ending | None) -> Step:
    """Hand an earlier stage's step to `stage`. An ending of its own comes first, and so wins."""
    events, own_ending = stage.feed(events)
    if own_ending is not None or ending is None:
        return events, own_ending
    last_events, ending = end_stage(stage, ending)
    return events + last_events, ending
