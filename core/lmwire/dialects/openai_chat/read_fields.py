"""The fields of a Chat answer that servers spell in many ways: content, reasoning and usage."""

from typing import Any

import msgspec

from lmwire.dialects.openai_chat import wire
from lmwire.dialects.read_answer.reader import Reader
from lmwire.dialects.read_answer.usage import NO_DETAILS, checked_usage
from lmwire.vocabulary.jsontext.text import json_text
from lmwire.vocabulary.response import Usage

_PART_FIELDS = frozenset(wire.ContentPart.__struct_fields__)
TEXT_PARTS = ("text", "output_text", None)
THINKING_PARTS = ("thinking", "reasoning", "redacted_thinking")


def content_parts(content: object) -> list[wire.ContentPart | str]:
    """`content` as a list of parts.

    Workers AI parses any text that happens to be JSON, so the token `12` comes as a number and a
    JSON answer as an object. Such a value is turned back into text.
    """
    if isinstance(content, str):
        return [content]
    if isinstance(content, dict) and _is_lone_part(content):
        content = [content]
    if isinstance(content, list) and all(map(_is_part, content)):
        return msgspec.convert(content, list[wire.ContentPart | str])
    return [json_text(content)]


def _is_part(item: object) -> bool:
    if isinstance(item, dict):
        return isinstance(item.get("type"), str) or item.keys() == {"text"}
    return isinstance(item, str)


def _is_lone_part(content: dict[str, Any]) -> bool:
    """An answer in JSON may well have a `type` too, so this asks for more than `_is_part`."""
    return content.get("type", "") in TEXT_PARTS + THINKING_PARTS and content.keys() <= _PART_FIELDS


def has_content(delta: wire.Delta) -> bool:
    text = delta.content or delta.refusal or delta.reasoning_content or delta.reasoning
    return bool(text or delta.tool_calls or delta.function_call or delta.images or delta.audio)


def has_whole_call(delta: wire.Delta) -> bool:
    """Whether a delta has a name and the start of the arguments, as a copy of a call would."""
    functions = [delta.function_call, *(entry.function for entry in delta.tool_calls or ())]
    return any(f and f.name and str(f.arguments or "{").startswith("{") for f in functions)


def audio_type(data: str) -> str:
    """The wire does not say, but a file opens with its format's signature."""
    signatures = {"UklG": "wav", "SUQz": "mpeg", "//": "mpeg", "T2dn": "ogg", "ZkxhQ": "flac"}
    found = (kind for signature, kind in signatures.items() if data.startswith(signature))
    return f"audio/{next(found, 'pcm')}"


# Reasoning on Chat Completions, which has no standard field for it.


class Reasoning:
    """Reads the reasoning of one answer, and keeps what the next turn needs of it."""

    def __init__(self, reader: Reader[wire.Chunk]) -> None:
        self._reader = reader
        self._details: list[tuple[dict[str, Any], list[str]]] = []  # each entry, and its text
        self._signature: list[str] = []

    def read_part(self, part: wire.ContentPart) -> None:
        """A reasoning part of `content`, whose text may be in parts of its own."""
        if isinstance(part.thinking, str) and part.thinking:
            self._reader.thinking(0, part.thinking)
        elif part.text:
            self._reader.thinking(0, part.text)
        if part.signature:
            self._signature.append(part.signature)
        if part.data:
            self._reader.keep("redacted_thinking", {"data": part.data}, 0)
        nested = part.summary  # Databricks
        if isinstance(part.thinking, list):  # Mistral
            nested = part.thinking
        for inner in nested or ():
            self.read_part(inner)

    def read_details(self, entries: list[dict[str, Any]], is_repeat: bool) -> None:
        """OpenRouter repeats its reasoning here, with signatures. Snowflake has it only here."""
        for entry in entries:
            if not self._continues_last(entry):
                self._reader.reserve(len(self._details) + 1)
                self._details.append(({}, []))
            fields, fragments = self._details[-1]
            for key, value in entry.items():
                if value not in (None, ""):
                    fields[key] = value
            text = entry.get(_text_key(entry))
            if text and isinstance(text, str):
                fragments.append(text)
                if not is_repeat:
                    self._reader.thinking(0, text)

    def keep_signature(self) -> None:
        """The thinking is over. A writer needs its signature before a call's id is sent."""
        if self._signature:
            self._reader.keep("thinking_signature", {"signature": "".join(self._signature)}, 0)
            self._signature.clear()

    def close(self) -> None:
        """Keep the signatures, now that they are whole."""
        self.keep_signature()
        # Unsigned details only repeat the thinking, so the next turn does not need them (LW-19).
        if not self._details or not any(_is_signed(fields) for fields, _ in self._details):
            return
        for fields, fragments in self._details:
            if fragments:
                fields[_text_key(fields)] = "".join(fragments)
        self._reader.keep("reasoning_details", {"details": [fields for fields, _ in self._details]})

    def _continues_last(self, entry: dict[str, Any]) -> bool:
        """A detail streams as entries of one type and index, and its signature ends it."""
        if not self._details:
            return False
        last, _ = self._details[-1]
        if not last or _is_signed(last):
            return False
        return last.get("type") == entry.get("type") and last.get("index") == entry.get("index")


def _is_signed(detail: dict[str, Any]) -> bool:
    return bool(detail.get("signature") or detail.get("data"))


def _text_key(detail: dict[str, Any]) -> str:
    return "summary" if detail.get("type") == "reasoning.summary" else "text"


# Chat's token counts, under whichever names a vendor gives them.


def read_usage(counts: wire.Counts) -> Usage:
    """The counts in canonical terms (MAP-19)."""
    of_input = counts.prompt_tokens_details or counts.prompt_token_details or NO_DETAILS
    of_output = counts.completion_tokens_details or NO_DETAILS
    input = counts.prompt_tokens or _reported(counts.prompt_tokens, counts.input_tokens)
    output = counts.completion_tokens or _reported(counts.completion_tokens, counts.output_tokens)
    reasoning = _reported(of_output.reasoning_tokens, counts.reasoning_tokens)
    cache_read = _reported(
        of_input.cached_tokens,
        counts.cached_tokens,
        counts.num_cached_tokens,
        counts.prompt_cache_hit_tokens,
        counts.cache_read_input_tokens,
    )
    cache_write = _reported(
        of_input.cache_write_tokens,
        of_input.cache_creation_input_tokens,
        counts.cache_creation_input_tokens,
    )
    if output is not None and counts.total_tokens is not None:
        # The total shows when a subset is counted beside its whole, as xAI counts reasoning
        # (LW-13). Cached tokens that are counted beside the input show in the same way.
        beside = counts.total_tokens - (input or 0) - output
        if beside == reasoning:
            output += beside
        elif input is not None and beside == (cache_read or 0) + (cache_write or 0):
            input += beside
    if output is not None and not of_output.reasoning_tokens and (reasoning or 0) > output:
        reasoning = None  # Perplexity's research steps, which are no part of the output
    return checked_usage(
        input,
        output,
        counts.total_tokens,
        cache_read=cache_read,
        cache_write=cache_write,
        reasoning=reasoning,
        input_audio=of_input.audio_tokens,
        output_audio=of_output.audio_tokens,
    )


def filled_in(counts: wire.Counts, earlier: wire.Counts) -> wire.Counts:
    """`counts`, with the earlier value for each blank. An earlier total is out of date."""
    names = [name for name in counts.__struct_fields__ if name != "total_tokens"]
    blanks = {name: getattr(earlier, name) for name in names if not getattr(counts, name)}
    return msgspec.structs.replace(counts, **blanks)


def _reported(*counters: int | None) -> int | None:
    """One counter that has several names. Servers leave a zero under the names they do not use."""
    if any(counters):
        return next(filter(None, counters))
    return 0 if 0 in counters else None
