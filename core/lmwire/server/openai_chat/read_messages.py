"""Reads the messages of a Chat Completions request."""

from typing import Any

from lmwire.server.openai_chat import wire
from lmwire.server.read_request.calls import CallIds
from lmwire.server.read_request.content import read_content, unreadable
from lmwire.server.read_request.media import url_source
from lmwire.server.read_request.openai import read_file, read_marks
from lmwire.server.read_request.problems import HELD_BY_ORIGIN, invalid, refusal
from lmwire.server.read_request.reader import RequestReader
from lmwire.server.read_request.shapes import Other
from lmwire.server.read_request.tools import read_arguments
from lmwire.vocabulary.parts import (
    AudioPart,
    CitationPart,
    DocumentPart,
    ImagePart,
    RefusalPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolResultPart,
    VideoPart,
)


class Messages:
    """Adds each message to a reader's conversation."""

    def __init__(self, reader: RequestReader) -> None:
        self._reader, self._conversation = reader, reader.conversation
        self._ids = CallIds()

    def read(self, message: Any, field: str) -> None:
        """Add one message, whose place in the body is `field`."""
        kind = type(message)
        if kind is wire.Assistant:
            self._read_answer(message, field)
        elif kind is wire.Result or kind is wire.FunctionResult:
            self._conversation.add("tool", [self._result(message, field)])
        else:
            parts = read_content(message.content, f"{field}.content", _prompt_part)
            self._conversation.add("user" if kind is wire.User else "developer", parts)
        if type(message.content) is list:
            read_marks(self._reader, message.content)

    def _result(self, message: Any, field: str) -> ToolResultPart:
        id = getattr(message, "tool_call_id", None) or self._ids.answer()
        if id is None:
            key = "tool_call_id" if type(message) is wire.Result else "name"
            raise invalid(f"{field}.{key}", "a result must name the call that it answers")
        content = read_content(message.content, f"{field}.content", _prompt_part)
        return ToolResultPart(id, tuple(content), message.name)

    def _read_answer(self, message: wire.Assistant, field: str) -> None:
        parts: list[Any] = []
        if message.reasoning_content or message.reasoning or message.reasoning_details:
            parts.append(ThinkingPart(_thinking(message)))
        if isinstance(message.content, list):
            parts += [_answer_part(block, field) for block in message.content]
        elif message.content:
            parts.append(TextPart(message.content))
        if message.refusal:
            parts.append(RefusalPart(message.refusal))
        if message.audio:
            parts.append(self._transcript(message.audio, field))
        for index, call in enumerate(message.tool_calls or ()):
            parts.append(self._call(call, f"{field}.tool_calls[{index}]"))
        if message.function_call:
            parts.append(self._legacy_call(message.function_call, field))
        for note in message.annotations or ():
            if isinstance(note, Other):
                self._reader.losses.add(f"{field}.annotations[{note.kind}]")
            else:
                parts.append(_citation(note.url_citation, message.content))
        self._conversation.add("assistant", parts, join=False)
        if message.reasoning_details:
            self._conversation.keep("reasoning_details", {"details": message.reasoning_details})
        if message.extra_content:
            self._conversation.keep("extra_content", message.extra_content)

    def _transcript(self, audio: dict[str, Any], field: str) -> TextPart:
        if not isinstance(audio.get("transcript"), str):
            raise refusal(f"{field}.audio", HELD_BY_ORIGIN)
        self._reader.losses.add(f"{field}.audio", "a spoken answer goes on as its transcript")
        return TextPart(audio["transcript"])

    def _call(self, call: wire.FunctionCall | wire.CustomCall, field: str) -> ToolCallPart:
        if isinstance(call, wire.CustomCall):
            return ToolCallPart(call.id, call.custom.name, {"input": call.custom.input})
        name, extra = call.function.name, call.extra_content
        input = read_arguments(call.function.arguments, f"{field}.function.arguments")
        state = self._conversation.state("extra_content", extra) if extra else ()
        return ToolCallPart(call.id or self._ids.call(), name, input, state)

    def _legacy_call(self, called: wire.Called, field: str) -> ToolCallPart:
        input = read_arguments(called.arguments, f"{field}.function_call.arguments")
        return ToolCallPart(self._ids.call(), called.name, input)


def _thinking(message: wire.Assistant) -> str:
    """Servers put the same reasoning under several names, and clients send them all back."""
    texts = [text for text in (message.reasoning_content, message.reasoning) if text]
    if texts:
        return "\n".join(dict.fromkeys(texts))
    details = [each.get("text") or each.get("summary") for each in message.reasoning_details or ()]
    return "".join([text for text in details if isinstance(text, str)])


def _citation(source: wire.Source, content: Any) -> CitationPart:
    cited = content[source.start_index : source.end_index] if isinstance(content, str) else None
    return CitationPart(source.url, source.title, cited or None)


def _answer_part(block: Any, field: str) -> Any:
    if type(block) is wire.Refusal:
        return RefusalPart(block.refusal)
    if type(block) is not wire.Thinking:
        return _prompt_part(block, f"{field}.content")
    if isinstance(block.thinking, str):
        return ThinkingPart(block.thinking)
    return ThinkingPart("".join([each.text for each in block.thinking]))


def _prompt_part(block: Any, field: str) -> Any:
    match block:
        case wire.Text():
            return TextPart(block.text)
        case wire.Image():
            image = _address(block.image_url)
            return ImagePart(**url_source(image.url, f"{field}.image_url.url"), detail=image.detail)
        case wire.Video():
            return VideoPart(**url_source(_address(block.video_url).url, f"{field}.video_url.url"))
        case wire.Document():
            source = url_source(block.document_url, f"{field}.document_url")
            return DocumentPart(**source, filename=block.document_name)
        case wire.Audio():
            return _audio(block.input_audio, f"{field}.input_audio")
        case wire.Attachment():
            return read_file(block.file, f"{field}.file")
    raise unreadable(block, field)


def _address(given: wire.Address | str) -> wire.Address:
    return wire.Address(given) if isinstance(given, str) else given


def _audio(sound: wire.Sound | str, field: str) -> AudioPart:
    if isinstance(sound, wire.Sound):
        subtype = "mpeg" if sound.format == "mp3" else sound.format
        return AudioPart(f"audio/{subtype}", sound.data)
    if ":" not in sound:
        raise refusal(field, "bare base64 does not say what format the sound has")
    return AudioPart(**url_source(sound, field))
