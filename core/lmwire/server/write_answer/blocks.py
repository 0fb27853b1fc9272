"""Blocks: the runs of one kind of content that a writer sends, one after another."""

import re
from collections import deque
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Raw

from lmwire.server.write_answer.frames import encode
from lmwire.vocabulary.events import AudioDelta, CitationDelta, Delta, ImageDelta
from lmwire.vocabulary.jsontext.tracker import LiveCall
from lmwire.vocabulary.parts import ContinuationState
from lmwire.vocabulary.response import TokenLogprob

# A "server" block is provider-run activity, which goes out as it came in.
Kind = Literal["text", "refusal", "thinking", "call", "image", "audio", "server"]


class Block:
    """One text, thought, tool call or medium of the answer. `slot` is its deltas' `part_index`."""

    def __init__(self, kind: Kind, slot: int | None) -> None:
        self.kind, self.slot = kind, slot
        self.index: int | None = None  # among the blocks written; None until it has begun
        self.closed = False
        self.fragments: list[str] = []
        self.fragments_sent = 0  # only counted while fragments may have to wait
        self.template: list[bytes] = []  # a fragment's frame, split where the fragment goes
        self.state: dict[str, dict[str, Any]] = {}  # of the target's own dialect, by kind
        self.foreign_state: list[ContinuationState] = []  # of another dialect, to be packed
        self.packed_state = ""  # that the format must write with this block
        self.citations: list[CitationDelta] = []
        self.logprobs: list[TokenLogprob] = []
        self.image = ImageDelta()
        self.audio: list[AudioDelta] = []
        self.id = self.name = ""  # a call's, as written
        self.call: LiveCall
        self._escaper = ControlEscaper()

    def take_arguments(self) -> None:
        """Add to `fragments` what has arrived of a call's arguments."""
        for fragment in self.call.fragments[len(self.fragments) :]:
            self.fragments.append(self._escaper.escape(fragment))

    def add_arguments(self, fragment: str) -> str:
        """Take a fragment that cannot end a call, and return it as it is to be written at once."""
        self.call.fragments.append(fragment)
        escaped = self._escaper.escape(fragment)
        self.fragments.append(escaped)
        self.fragments_sent += 1
        return escaped

    @property
    def text(self) -> str:
        """The text so far, or a call's arguments as JSON."""
        return "".join(self.fragments)

    def cited_spans(self) -> Iterator[tuple[CitationDelta, int, int]]:
        """Each citation, with its offsets: of its passage if `text` has that, or else of it all."""
        text = self.text
        after = 0  # a passage may occur twice, and citations come in the order of the text
        for source in self.citations:
            passage = source.text or text
            start = text.find(passage, after)
            if start < 0:
                start = text.rfind(passage)
            if start < 0:  # it quotes the source, and not the answer
                yield source, 0, len(text)
            else:
                after = start + len(passage)
                yield source, start, after

    @property
    def input(self) -> dict[str, Any]:
        """A whole call's arguments."""
        assert self.call.part is not None
        return self.call.part.input

    @property
    def raw_input(self) -> Raw:
        """A call's arguments on one line. Parsing and encoding them could round a number."""
        text = self.text.replace("\n", " ").replace("\r", " ")
        return Raw(text.encode(errors="backslashreplace"))

    @property
    def free_text(self) -> str:
        """The input of a call to a tool that takes text. A model may have ignored its schema."""
        text = self.input.get("input")
        return text if isinstance(text, str) else self.text

    @property
    def upstream_id(self) -> str | None:
        """The id that the provider gave a call. A Response's stand-in for one does not count."""
        if self.call.id == f"tool_call_{self.slot}":
            return None
        return self.call.id


class CallQueue:
    """Keeps each call in one piece: whatever follows a call waits until that is whole."""

    def __init__(self) -> None:
        self.waiting: deque[Block | Delta] = deque()
        self.calls: dict[int, Block] = {}  # by slot

    def add_call(self, call: LiveCall) -> None:
        """Queue a call, unless it is known already."""
        if call.part_index not in self.calls:
            block = self.calls[call.part_index] = Block("call", call.part_index)
            block.call = call
            self.waiting.append(block)

    def release(self, *, can_make_ids: bool) -> Iterator[Block | Delta]:
        """What can be written now. An unfinished call comes again each time that it grows."""
        while self.waiting:
            head = self.waiting[0]
            if isinstance(head, Block):
                call = head.call
                head.take_arguments()
                if call.part is None:
                    # Until its arguments begin, a call's name may still be growing.
                    if head.upstream_id and call.name and call.is_object:
                        yield head
                    return
                if not (head.upstream_id or can_make_ids):
                    return  # it needs an id, and none can be made up yet
                if not call.is_object:  # blank, null or encoded twice: clients need an object
                    head.fragments = [encode(call.part.input).decode()]
            yield self.waiting.popleft()


_CONTROL = re.compile(r"[\x00-\x1f]")
_TOKEN = re.compile(r'\\.?|["\x00-\x1f]')  # an escape, a quote or a control character


class ControlEscaper:
    """Makes a call's arguments strict JSON while they stream.

    Small models put raw line breaks inside strings. The readers accept that, but most clients do
    not. Between values such characters are only white space, so there they stay.
    """

    def __init__(self) -> None:
        self._in_string = False
        self._unscanned: list[str] = []  # most calls never need to be scanned

    def escape(self, fragment: str) -> str:
        """The next fragment of the JSON text, as it should be written."""
        if not _CONTROL.search(fragment):
            self._unscanned.append(fragment)
            return fragment
        # The earlier text is scanned only to learn whether this fragment begins inside a string.
        earlier, self._unscanned = "".join(self._unscanned), []
        return _TOKEN.sub(self._replace, earlier + fragment)[len(earlier) :]

    def _replace(self, match: re.Match[str]) -> str:
        token = match[0]
        if token == '"':
            self._in_string = not self._in_string
        elif token == "\\":  # the escape goes on in the next fragment
            self._unscanned.append(token)
        elif self._in_string and len(token) == 1:
            return f"\\u{ord(token):04x}"
        return token
