"""What one `part_index` has gathered, and the parts that it makes (MAP-9)."""

import base64

from lmwire.vocabulary.events import WITHDRAWN, AudioDelta, Delta, ImageDelta
from lmwire.vocabulary.jsontext.arguments import ArgumentBuffer
from lmwire.vocabulary.jsontext.text import joined
from lmwire.vocabulary.parts import (
    AudioPart,
    CitationPart,
    ContinuationState,
    ImagePart,
    Part,
    RefusalPart,
    TextPart,
    ThinkingPart,
)


class Slot:
    def __init__(self) -> None:
        self.thinking: list[str] = []
        self.text: list[str] = []
        self.arguments: ArgumentBuffer | None = None  # if the slot has a tool call
        self.call_id: str | None = None
        self.call_name: str | None = None
        self.state: tuple[ContinuationState, ...] = ()
        self._refusal: list[str] = []
        self._image: ImageDelta | None = None
        self._audio: list[AudioDelta] = []
        self._citations: list[tuple[str | None, str | None, str | None]] = []

    def add(self, delta: Delta) -> None:
        if delta.type == "text":
            (self._refusal if delta.refusal else self.text).append(delta.text)
        elif delta.type == "thinking":
            self.thinking.append(delta.text)
        elif delta.type == "tool_call":
            self.arguments = self.arguments or ArgumentBuffer()
            self.arguments.pieces.append(delta.input)
            self.call_id = delta.id or self.call_id
            self.call_name = delta.name or self.call_name
        elif delta.type == "citation":
            self._citations.append((delta.url, delta.title, delta.text))
        elif delta.type == "continuation" and delta.kind == WITHDRAWN:
            self.arguments, self.state = None, ()
            if not self.thinking:
                self.text.append("")  # provider-run blocks find their places by counting parts
        elif delta.type == "continuation":
            self.state += (ContinuationState(delta.provider, delta.kind, delta.data),)
        elif delta.type == "image":
            self._image = delta if delta.data or delta.url or delta.file_id else self._image
        elif delta.data or delta.url or delta.file_id:
            self._audio.append(delta)

    def parts(self, audio: bool = True) -> list[Part]:
        """All but the tool call, which can fail. Raises ValueError for audio that is not base64."""
        parts: list[Part] = []
        if self.thinking:
            parts.append(ThinkingPart(joined(self.thinking), self.state))
        if self.text:
            parts.append(TextPart(joined(self.text), self.state))
        if self._refusal:
            parts.append(RefusalPart(joined(self._refusal), self.state))
        if image := self._image:
            parts.append(ImagePart(image.media_type or "image/png", *_source(image), self.state))
        if self._audio and audio:
            parts.append(self._joined_audio())
        for url, title, text in self._citations:
            parts.append(CitationPart(url, title, text, self.state))
        if self.state and not parts and not self.arguments:
            parts.append(TextPart("", self.state))
        return parts

    def _joined_audio(self) -> AudioPart:
        kind = next((run.media_type for run in self._audio if run.media_type), "audio/wav")
        runs = [run.data for run in self._audio if run.data]
        if len(runs) < 2:
            source = (runs[0], None, None, None) if runs else _source(self._audio[-1])
            return AudioPart(kind, *source, self.state)
        if any(len(run) % 4 for run in runs[:-1]):  # one base64 text, sliced
            sound = base64.b64decode("".join(runs))
        else:  # each run may end in padding, so the texts cannot just be joined
            sound = b"".join(map(base64.b64decode, runs))
        return AudioPart(kind, base64.b64encode(sound).decode(), continuation=self.state)


def _source(delta: ImageDelta | AudioDelta) -> tuple[str | None, str | None, str | None, None]:
    if delta.data:
        return delta.data, None, None, None
    return (None, delta.url, None, None) if delta.url else (None, None, delta.file_id, None)
