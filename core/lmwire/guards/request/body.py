"""Visits every piece of text in a client's body, whether or not the body can be translated.

The rule is that a string is text unless it is known to be something else, so text in a field or a
block that lmwire has never seen is visited too. The four wires do not use any key in conflicting
ways, and so one walk serves them all.
"""

import re
from base64 import b64decode, b64encode
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote

import msgspec

from lmwire.dialects.write_request.media import is_text_file, named_type
from lmwire.vocabulary.jsontext.text import Json, json_text
from lmwire.vocabulary.parts import DocumentPart

Rewrite = Callable[[str], str]

# fmt: off
_SETTINGS = frozenset({  # top-level fields that say how to answer
    "model", "anthropic_version", "anthropic_beta", "service_tier", "serviceTier",
    "tool_choice", "function_call", "toolConfig", "tool_config", "thinking",
    "reasoning", "reasoning_effort", "verbosity", "modalities", "include", "truncation",
    "stream_options", "safetySettings", "safety_settings", "prompt_cache_retention",
    "prompt_cache_options", "previous_response_id", "conversation", "container", "cachedContent",
    "cached_content", "mcp_servers",
})
_DECLARATIONS = frozenset({  # top-level fields in which only `_PROSE` is text
    "tools", "functions", "response_format", "text", "output_config", "output_format",
    "generationConfig", "generation_config",
})
_PROSE = frozenset({  # keys of a declaration whose strings a model reads or has to write
    "description", "title", "enum", "const", "default", "examples", "stopSequences",
    "stop_sequences",
})
_WORDS = frozenset({  # keys whose string is a word of the wire, an id or a signature
    "type", "role", "status", "phase", "execution", "detail", "format", "mode", "ttl", "language",
    "outcome", "media_type", "mimeType", "mime_type", "namespace", "tool_name", "toolset_name",
    "server_name", "server_label", "id", "call_id", "tool_call_id", "tool_use_id", "tool_id",
    "caller_id", "file_id", "container_id", "approval_request_id", "signature", "thoughtSignature",
    "thought_signature", "encrypted_index", "encrypted_stdout",
})
_ADDRESSES = frozenset({  # keys whose string says where media is
    "image_url", "video_url", "audio_url", "file_url", "document_url", "fileUri", "file_uri",
    "input_audio",
})
_OF_A_TOOL = frozenset({  # keys beside which `name` is a tool's
    "input", "arguments", "args", "response", "output", "tool_call_id",
})
_MAY_BE_NO_TEXT = _ADDRESSES | {  # keys whose string is text or not by what stands around it
    "name", "encrypted_content", "arguments", "data", "result", "file_data", "url",
}
# fmt: on
_CALLS = ("function", "function_call", "functionCall", "functionResponse", "function_response")
# JSON whose keys are the caller's own, such as what a tool takes or gives.
_DATA = ("input", "arguments", "args", "response", "variables", "env")
_BLOBS = ("inlineData", "inline_data", "input_audio", "audio")
_BASE64 = re.compile(r"[\w+/=-]*", re.ASCII)
_SEALED = ("redacted_thinking", "reasoning.encrypted", "summary_encrypted_text")
_THINKING = ("thinking", "reasoning", "reasoning.text", "summary_text")


class Member(str):
    """A string of a tool's JSON, with the key that it stands under."""

    __slots__ = ("key",)
    key: str


def may_repeat_a_key(text: bytes, encoded: bytes) -> bool:
    """The first value of a repeated key was never visited. Losing it loses a colon."""
    lost = text.count(b":") - encoded.count(b":")
    if escaped := text.count(b"\\u003"):  # some of these may be colons
        lost += escaped - encoded.count(b"\\u003")
    return lost != 0


class Walk:
    """Changes objects in place. A method that may be given a string returns what replaces it."""

    def __init__(self, rewrite: Rewrite) -> None:
        self._rewrite = rewrite
        self.has_changed = False

    def body(self, body: Json) -> None:
        """A whole body, or some of its top-level fields."""
        for key, value in body.items():
            if key in _DECLARATIONS:
                self.descriptions(value)
            elif key not in _SETTINGS:
                body[key] = self.value(value, key)

    def value(self, value: Any, key: str) -> Any:
        """Anything in the wire's own structure. `key` is the one that it stands under."""
        if type(value) is dict:
            self._object(value, key)
        elif type(value) is str:
            return self._string(value)
        elif type(value) is list or type(value) is tuple:
            return [self.value(each, key) for each in value]
        return value

    def _object(self, holder: Json, outer: str) -> None:
        if _is_signed_thinking(holder):
            return
        for key, value in holder.items():
            if type(value) is str:
                if key in _MAY_BE_NO_TEXT:
                    holder[key] = self._string_member(holder, key, outer)
                elif key not in _WORDS:
                    holder[key] = self._string(value)
            elif key in _DATA:
                holder[key] = self.data(value)
            elif key == "tools":  # those that are added in mid-conversation
                self.descriptions(value)
            else:
                holder[key] = self.value(value, key)

    def descriptions(self, value: object) -> None:
        """The prose in tools and schemas. Their names, patterns and credentials must stay."""
        if isinstance(value, dict):
            for key, each in value.items():
                if type(each) is str:
                    if key in _PROSE:
                        value[key] = self._string(each)
                elif key in _PROSE and _has_strings(each):
                    value[key] = self.data(each)
                else:
                    self.descriptions(each)
        elif isinstance(value, (list, tuple)):
            for each in value:
                if type(each) is not str:
                    self.descriptions(each)

    def _string_member(self, holder: Json, key: str, outer: str) -> str:
        value: str = holder[key]
        if key == "name" and _names_a_tool(holder, outer):
            return value
        if key == "encrypted_content":  # where Codex keeps what another provider's model wrote
            return value if _BASE64.fullmatch(value) else self.text(value)
        if key == "arguments":
            return self._arguments(value)
        if key == "data" and (outer in _BLOBS or holder.get("type") == "base64"):
            media_type = (
                holder.get("media_type") or holder.get("mimeType") or holder.get("mime_type")
            )
            return self.file(value, str(media_type))
        if key == "result" and holder.get("type") == "image_generation_call":
            return value
        if key == "file_data" and ":" not in value:  # bare base64, whose type only its name tells
            named = named_type(str(holder.get("filename")))
            return self.file(value, named.get("media_type", ""))
        if (
            key in _ADDRESSES
            or key == "file_data"
            or (key == "url" and outer in (*_ADDRESSES, "source"))
        ):
            return self.address(value)
        return self._string(value)

    def _string(self, value: str) -> str:
        if value.startswith("data:") and ";base64," in value[:128] and " " not in value:
            return self.address(value)
        return self.text(value)

    def text(self, text: str) -> str:
        rewritten = self._rewrite(text)
        if rewritten != text:
            self.has_changed = True
        return rewritten

    def data(self, value: Any, key: object = None) -> Any:
        """A tool's own JSON, in which no key is the wire's. Keys and integers count as text."""
        if type(value) is str and key is None:
            return self._string(value)
        if type(value) is list or type(value) is tuple:
            return [self.data(each, key) for each in value]
        if type(value) is dict:
            return {self.data(inner): self.data(each, inner) for inner, each in value.items()}
        if type(value) is not str and type(value) is not int:
            return value
        text = str(value)
        if type(key) is str:
            text = Member(text)
            text.key = key
        rewritten = self._string(text)
        return value if rewritten == text else rewritten

    def _arguments(self, text: str) -> str:
        """JSON text, which is decoded so that an escape cannot hide a value or be cut in two."""
        try:
            given = msgspec.json.decode(text)
        except msgspec.DecodeError:
            return self.text(text)
        rewritten = self.data(given)
        encoded = json_text(rewritten)
        if rewritten == given and not may_repeat_a_key(text.encode(), encoded.encode()):
            return text
        self.has_changed = True
        return encoded

    def address(self, url: str) -> str:
        """A URL is text. Of data URLs, only one that holds plain text has any."""
        head, comma, content = url.partition(",")
        if not comma or head[:5].lower() != "data:":
            return self.text(url)
        media_type = head[5:].partition(";")[0] or "text/plain"
        if head.endswith(";base64"):
            return f"{head},{self.file(content, media_type)}"
        text = unquote(content)
        if is_text(media_type) and (rewritten := self.text(text)) != text:
            return f"{head},{quote(rewritten)}"
        return url

    def file(self, data: str, media_type: str) -> str:
        if not is_text(media_type):
            return data
        try:
            content = b64decode(data + "==", altchars=b"-_")
        except ValueError:  # some clients put the text itself there
            return self.text(data)
        encoding, text = _decoded(content)
        rewritten = self.text(text)
        if rewritten == text:
            return data
        return b64encode(rewritten.encode(encoding, "replace")).decode()


def _decoded(content: bytes) -> tuple[str, str]:
    """A text file's encoding, and its text. Latin-1 keeps every byte of an unknown encoding."""
    encoding = "utf-16" if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8"
    try:
        return encoding, content.decode(encoding)
    except UnicodeDecodeError:
        return "latin-1", content.decode("latin-1")


def _has_strings(value: object) -> bool:
    return isinstance(value, (list, tuple)) and str in map(type, value)


def is_text(media_type: str) -> bool:
    return is_text_file(DocumentPart(media_type, ""))


def _names_a_tool(holder: Json, outer: str) -> bool:
    return outer in _CALLS or holder.get("role") == "function" or not _OF_A_TOOL.isdisjoint(holder)


def _is_signed_thinking(block: Json) -> bool:
    """A signature covers the thinking's text, so a change to it would have the request rejected."""
    kind = block.get("type")
    if kind in _THINKING:
        return bool(block.get("signature") or block.get("encrypted_content"))
    if block.get("thought"):
        return bool(block.get("thoughtSignature") or block.get("thought_signature"))
    return kind in _SEALED
