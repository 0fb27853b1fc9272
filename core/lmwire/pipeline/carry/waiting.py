"""The frames that have been read and have not left, and the groups in which they can."""

from collections import deque
from collections.abc import Container

from lmwire.pipeline.carry.content import Content, Holder, Leaf, leaves_of, may_hold, streams
from lmwire.pipeline.carry.frames import parse_frame
from lmwire.vocabulary.events import DONE, FRAME_MARK, ContinuationDelta, StreamDeltaEvent
from lmwire.vocabulary.jsontext.text import Json


class WaitingFrame:
    """A frame that has been read. With no `data`, it stands for what a reader said at the end."""

    def __init__(self, name: str, data: str, said: dict[Content, str]) -> None:
        self.name, self.data = name, data
        self.said = said  # what the reader took from this frame
        self.read_to: dict[Content, int] = {}  # what grew since the frame before, and how far
        self.released_to: dict[Content, int] = {}  # how far each was as the marks came out
        self.marks = 0  # that are still on their way through the stages
        self.is_silent = False  # it gave no delta
        self.is_open = False  # an unknown field of it may go on in the next frame
        self.has_content = False
        self.is_ending = False
        self.tokens = 0  # how many log probabilities had been read by its end
        self.is_edited = False
        self.withheld: list[str] = []
        self._fields: Json | None = None
        self._leaves: list[Leaf] | None = None

    @property
    def fields(self) -> Json:
        if self._fields is None:
            self._fields = {} if self.data in ("", DONE) else parse_frame(self.data)
        return self._fields

    @property
    def leaves(self) -> list[Leaf]:
        """Of `fields`. Call `changed` after changing those by any other way than `Leaf.put`."""
        if self._leaves is None:
            self._leaves = leaves_of(self.fields)
        return self._leaves

    def changed(self) -> None:
        self._leaves = None

    @property
    def ends_a_group(self) -> bool:
        """If not, it may hold a piece of a match, or of a call that no check has seen yet."""
        return not (self.is_silent or self.is_open)

    def hide_alternatives(self) -> None:
        """Guards judge only the first choice or candidate, so no other may leave."""
        for key in ("choices", "candidates"):
            listed = self.fields.get(key)
            if type(listed) is list and any(map(_is_alternative, listed)):
                self.fields[key] = [each for each in listed if not _is_alternative(each)]
                self.withheld.append(f"{key} after the first")
                self.changed()

    def fragment_places(self, content: Content) -> list[Holder]:
        """Where it has its fragment of that content, if it is a frame that streams."""
        text = self.said.get(content)
        return [
            (leaf.holder, leaf.key)
            for leaf in self.leaves
            if text and leaf.value == text and may_hold(leaf, content.kind) and streams(leaf)
        ]


class FrameQueue:
    """A frame waits here while its marks go through the stages."""

    def __init__(self) -> None:
        self.frames: deque[WaitingFrame] = deque()
        self._eventful = 0  # how many of those end a group
        self._marked: dict[int, WaitingFrame] = {}  # by the number in its marks
        self._kept = 0

    def keep(self, frame: WaitingFrame) -> list[StreamDeltaEvent]:
        """Queue a frame, and return its marks."""
        self._kept += 1
        self._marked[self._kept] = frame
        self.frames.append(frame)
        self._eventful += frame.ends_a_group
        # A call is held until it is whole, and a mark waits with it if it has the call's slot.
        slots = [content.slot for content in frame.read_to if content.kind == "tool_call"]
        frame.marks = len(slots) + 1
        number = {"index": self._kept}
        return [
            StreamDeltaEvent(ContinuationDelta("lmwire", FRAME_MARK, number, slot))
            for slot in (*slots, None)
        ]

    def take_mark(self, mark: ContinuationDelta) -> WaitingFrame:
        """The frame of a mark that has come out of the stages."""
        frame = self._marked[mark.data["index"]]
        frame.marks -= 1
        if not frame.marks:
            del self._marked[mark.data["index"]]
        return frame

    def next_group(self, unsent: Container[Content], is_last: bool) -> list[WaitingFrame]:
        """The frames that can leave next. They are searched together.

        `unsent` are the contents with released text that has yet to leave.
        """
        waiting = self.frames
        has_text_behind = bool(waiting) and waiting[-1].is_open and not waiting[0].is_open
        if not (self._eventful or is_last or has_text_behind):
            return []
        has_open = False
        for count, frame in enumerate(waiting):
            # Text does not wait for its frame, so neither can the silent ones that open its block.
            must_wait = frame.marks or frame.is_open
            if must_wait and count and not has_open and _has_begun_to_stream(frame, unsent):
                return self._pop(count)
            if frame.marks:
                return []
            if frame.ends_a_group:
                self._eventful -= 1
                return self._pop(count + 1)
            has_open |= frame.is_open
        return self._pop(len(waiting)) if is_last else []

    def _pop(self, count: int) -> list[WaitingFrame]:
        return [self.frames.popleft() for _ in range(count)]


def _has_begun_to_stream(frame: WaitingFrame, unsent: Container[Content]) -> bool:
    return any(content in unsent and content.kind != "tool_call" for content in frame.said)


def _is_alternative(choice: object) -> bool:
    return isinstance(choice, dict) and bool(choice.get("index"))
