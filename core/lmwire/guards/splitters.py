"""Cuts a channel into the chunks that checks are shown: as prose, or as the values of JSON."""

from collections import deque
from collections.abc import Callable

from lmwire.guards.chunking import Chunker, ChunkingStrategy
from lmwire.guards.json_answer import JsonAnswerLexer, Kind, Token, decode, decode_whole
from lmwire.guards.releaser import Channel

Listener = Callable[[int, str, Kind], None]
"""It is told where each chunk starts, its text as the answer has it, and its kind."""


class Splitter:
    """Cuts one channel once for all who use one strategy. With none, each delta is a chunk."""

    def __init__(self, strategy: ChunkingStrategy | None, channel: Channel) -> None:
        self.listeners: list[Listener] = []
        self.offset = 0  # where the unfinished chunk begins
        self._chunker = None if strategy is None else Chunker(strategy)
        self._channel = channel

    def feed(self, text: str) -> bool:
        """True if a chunk has ended."""
        chunks = [text] if self._chunker is None else self._chunker.feed(text)
        for chunk in chunks:
            self._tell(chunk, "prose")
        return bool(chunks)

    def flush(self) -> None:
        """End the unfinished chunk."""
        if self._chunker is not None:
            for chunk in self._chunker.flush():
                self._tell(chunk, "prose")

    def _tell(self, chunk: str, kind: Kind) -> None:
        # After a rejection a character is made up to end the last chunk. It is in no chunk itself.
        if self.offset + len(chunk) <= self._channel.length:
            for listener in self.listeners:
                listener(self.offset, chunk, kind)
        self.offset += len(chunk)


class JsonSplitter(Splitter):
    """Cuts each string by itself, as it reads when decoded. A key or a number is one chunk.

    `own_keys` are those of the caller's schema. They are not the model's words, and the answer
    would not fit its type if a check rewrote one, so they count as syntax.
    """

    def __init__(
        self, strategy: ChunkingStrategy | None, channel: Channel, own_keys: frozenset[str]
    ) -> None:
        super().__init__(strategy, channel)
        self._own_keys = own_keys | {""}  # and no check is shown an empty chunk
        self._lexer = JsonAnswerLexer(anywhere=True)
        # The string or the prose that is in no chunk yet, and how much of its first token is.
        self._kind: Kind = "prose"
        self._tokens: deque[Token] = deque()
        self._used = 0
        self._unfed: list[str] = []  # what the chunker has not seen of it, decoded

    def feed(self, text: str) -> bool:
        before = self.offset
        for token in self._lexer.feed(text):
            self._add(token)
        self._cut(is_over=False)
        return self.offset > before

    def flush(self) -> None:
        for token in self._lexer.feed("", is_last=True):
            self._add(token)
        self._cut(is_over=True)

    def _add(self, token: Token) -> None:
        kind: Kind = "string" if token.kind == "escape" else token.kind
        if kind != self._kind:
            self._cut(is_over=True)
            self._kind = kind
        if kind in ("string", "prose"):
            self._tokens.append(token)
            self._unfed.append(decode(token.text) if token.kind == "escape" else token.text)
        elif kind == "key" and decode_whole(token.text) in self._own_keys:
            self._tell(token.text, "syntax")
        else:
            self._tell(token.text, kind)

    def _cut(self, is_over: bool) -> None:
        if not self._tokens:
            return
        text, self._unfed = "".join(self._unfed), []
        if self._chunker is None:
            chunks = [text]
        else:
            chunks = self._chunker.feed(text)
            if is_over:
                chunks = chunks + self._chunker.flush()
        for chunk in chunks:
            self._tell(self._take_source(len(chunk)), self._kind)

    def _take_source(self, count: int) -> str:
        """The text of the answer that decodes to the next `count` characters."""
        pieces = []
        while count:
            token = self._tokens[0]
            if token.kind == "escape":
                piece = token.text
                count -= 1
            else:
                piece = token.text[self._used : self._used + count]
                count -= len(piece)
            pieces.append(piece)
            self._used += len(piece)
            if self._used == len(token.text):
                self._tokens.popleft()
                self._used = 0
        return "".join(pieces)
