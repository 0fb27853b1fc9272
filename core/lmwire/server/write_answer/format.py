"""The part of stream writing that differs between dialects."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from lmwire.server.loss import Loss
from lmwire.server.write_answer.blocks import Block, Kind
from lmwire.server.write_answer.frames import encode, present, template, type_of
from lmwire.vocabulary.config import Config
from lmwire.vocabulary.events import (
    DONE,
    AudioDelta,
    ContinuationDelta,
    ErrorDetail,
    FrameDelta,
    ImageDelta,
)
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.limits import DEFAULT_LIMITS
from lmwire.vocabulary.response import FinishReason, TokenLogprob, Usage

PartState = dict[str, tuple[Kind, ...]]  # the blocks that can carry each kind of state
FinishWords = dict[FinishReason, str]
# Where a wire's clients send an opaque string back: with thinking, with a call, in a call's id,
# or with a part of any kind.
StateCarrier = Literal["thinking", "call", "call_id", "part"]

_NO_CONFIG = Config()
MENDED = "clients would misread it, so it was mended"  # why a carried frame was changed


class StreamFormat:
    """The frames of one dialect's stream. A `StreamWriter` decides when each one is due.

    The writer calls `opening`, then `begin`, `fragment` and `end` for one block at a time, and at
    last `closing` or `failure`. It keeps the attributes below up to date as it goes.
    """

    content_type: ClassVar[str] = "text/event-stream"
    headers: ClassVar[Mapping[str, str]] = {}  # that its clients expect of a streamed reply
    label: ClassVar[str] = ""  # the `provider` of the dialect's own continuation state
    id_prefix: ClassVar[str] = ""  # of a response id that has to be made up
    has_refusals: ClassVar[bool] = False
    needs_call_ids: ClassVar[bool] = True
    part_state: ClassVar[PartState] = {}
    message_state: ClassVar[frozenset[str]] = frozenset()
    packed_kinds: ClassVar[frozenset[str]] = frozenset()  # own state that its clients cannot hold
    state_carrier: ClassVar[StateCarrier | None] = None
    carries_state: ClassVar[bool] = False  # the default of `carry_state`
    finish_words: ClassVar[FinishWords]
    refusal_word: ClassVar[str] = ""  # the finish word, where only that can show a refusal
    missing_counters: ClassVar[tuple[str, ...]] = ()
    time_field: ClassVar[str] = ""  # on the OpenAI wires, which also have a `service_tier`
    names_events: ClassVar[bool] = False  # whether each event is named after its `type`
    takes_done: ClassVar[bool] = False  # whether its clients accept `data: [DONE]`

    def __init__(self) -> None:
        self.id = self.model = self.nonce = ""
        self.created = 0
        self.limits = DEFAULT_LIMITS
        self.config = _NO_CONFIG  # of the request
        self.request_body: Mapping[str, Any] = {}  # as the client sent it
        self.call_items: Mapping[str, dict[str, Any]] = {}  # the client's special tools, by name
        self.expects_state = True  # whether state of the dialect's own may arrive
        self.started = False
        self.blocks: list[Block] = []  # that have begun
        self.state: dict[str, dict[str, Any]] = {}  # the message's, by kind
        self.packed_state = ""  # that no block was left to carry
        self.finish_word: str | None = None
        self.stop_sequence: str | None = None
        self.usage = Usage()
        self.status = 200
        self.extras: Json = {}  # what an upstream of this dialect said of the whole answer
        self.is_own_source = False  # whether the upstream is known to speak this dialect
        self.losses: dict[Loss, None] = {}  # an ordered set

    # What a dialect writes

    def opening(self) -> bytes:
        """The frames before any content."""
        return b""

    def begin(self, block: Block) -> bytes:
        """Open a block. Set its `template` here, or override `fragment`."""
        return b""

    def fragment(self, block: Block, text: str) -> bytes:
        """The next piece of text, of thinking, or of a call's arguments."""
        return encode(text).join(block.template)

    def fragment_with_logprobs(
        self, block: Block, text: str, logprobs: tuple[TokenLogprob, ...]
    ) -> bytes:
        """The next piece of text, when it has log probabilities."""
        self.lose("log probabilities", slot=block.slot)
        return self.fragment(block, text)

    def audio(self, delta: AudioDelta) -> bytes:
        """A run of audio that `accepts_media` let in."""
        raise NotImplementedError

    def end(self, block: Block) -> bytes:
        """Close a block, which now has all of its text, citations and state."""
        return b""

    def closing(self) -> bytes:
        """The last frames of a whole answer."""
        raise NotImplementedError

    def failure(self, error: ErrorDetail) -> bytes:
        """The last frames of a failed answer. `opening` may not have been called."""
        raise NotImplementedError

    def keep_alive(self) -> bytes:
        """Bytes that mean nothing, and that the wire's clients accept between any two frames."""
        if self.content_type == "text/event-stream":
            return b": keep-alive\n\n"
        return b""

    def carried(self, frame: FrameDelta) -> bytes:
        """A frame that an upstream of this dialect sent."""
        name, data = frame.name, frame.data
        if data == DONE or not data:
            return b"data: [DONE]\n\n" if data and self.takes_done else b""
        if "\n" in data or "\r" in data:  # JSON has them only between values
            data = data.replace("\n", "").replace("\r", "")
        if not name and self.names_events:
            name = type_of(data.replace("\0", "0"))
        if name:
            return f"event: {name}\ndata: {data}\n\n".encode()
        return f"data: {data}\n\n".encode()

    def carried_last(self, frame: FrameDelta) -> bytes:
        """The frame that ends a stream. By now `finish_word` and `extras` are known."""
        return self.carried(frame)

    def carried_body(self, frame: FrameDelta) -> bytes:
        """A whole body that an upstream of this dialect sent."""
        return frame.data.encode()

    def form(self, frame: FrameDelta) -> list[bytes]:
        """What `fill` needs, for a carried frame that stands for a run of them."""
        return template(self.carried(frame))

    def fill(self, form: list[bytes], text: str) -> bytes:
        """The next frame of such a run."""
        return encode(text).join(form)

    def whole(self) -> dict[str, Any]:
        """The finished answer, as a call without streaming returns it."""
        raise NotImplementedError

    def error_body(self, error: ErrorDetail) -> dict[str, Any]:
        """The failure, as a call without streaming returns it."""
        raise NotImplementedError

    def must_wait(self, block: Block) -> bool:
        """Whether a block may begin only as it closes, since state could change how it begins."""
        return self.expects_state and block.kind == "call" and block.call.part is not None

    def takes_one_call(self) -> bool:
        """Whether the form that the client asked for has room for only one tool call."""
        return False

    def accepts_media(self, media: ImageDelta | AudioDelta) -> bool:
        """Whether the wire can carry this image or audio."""
        return False

    def accepts_state(self, block: Block, state: ContinuationDelta) -> bool:
        """Whether an open block can still carry this state."""
        return True

    # What a dialect calls

    def lose(
        self, what: str, why: str = "the target has no place for it", *, slot: int | None = None
    ) -> None:
        """Report something that the written stream lacks."""
        self.losses[Loss(what, why, slot)] = None

    def lose_unknown_counts(self) -> None:
        """Report the counts that are unknown, on a wire where a count cannot be left unsaid."""
        for counter in ("input_tokens", "output_tokens"):
            if getattr(self.usage, counter) is None:
                self.lose(f"usage.{counter}", "it is unknown, but may read as 0")

    def extras_except(self, *keys: str) -> Json:
        """The `extras` that have a value, but for those that the format writes itself."""
        return present(**{key: self.extras[key] for key in self.extras if key not in keys})

    def make_id(self, *content: object) -> str:
        """24 hex digits that differ between responses, and for each `content` within one."""
        from hashlib import blake2s  # loading OpenSSL would slow down `import lmwire`

        identity = (self.nonce, self.id, self.created, *content)
        return blake2s(ascii(identity).encode(), digest_size=12).hexdigest()
