"""Reasoning on Chat Completions, which has no standard field for it."""

from typing import Any

from lmwire.dialects.openai_chat import wire
from lmwire.dialects.read_answer.reader import Reader


class Reasoning:
    """Reads the reasoning of one answer, and keeps what the next turn needs of it."""

    def __init__(self, reader: Reader[Any]) -> None:
        self._reader = reader
        self.has_plain_field = False  # such as `reasoning`, which the details only repeat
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
        nested = part.thinking if isinstance(part.thinking, list) else part.summary
        for inner in nested or ():
            self.read_part(inner)

    def read_details(self, entries: list[dict[str, Any]]) -> None:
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
                if not self.has_plain_field:
                    self._reader.thinking(0, text)

    def keep_signature(self) -> None:
        """The thinking is over. A writer needs its signature before a call's id is sent."""
        if self._signature:
            self._reader.keep("thinking_signature", {"signature": "".join(self._signature)}, 0)
            self._signature.clear()

    def close(self) -> None:
        """Keep the signatures, now that they are whole."""
        self.keep_signature()
        if not self._details or not any(_is_signed(fields) for fields, _ in self._details):
            return
        for fields, fragments in self._details:
            if fragments:
                fields[_text_key(fields)] = "".join(fragments)
        self._reader.keep("reasoning_details", {"details": [fields for fields, _ in self._details]})

    def _continues_last(self, entry: dict[str, Any]) -> bool:
        last = self._details[-1][0] if self._details else {}
        if not last or _is_signed(last):
            return False
        return last.get("type") == entry.get("type") and last.get("index") == entry.get("index")


def _is_signed(detail: dict[str, Any]) -> bool:
    return bool(detail.get("signature") or detail.get("data"))


def _text_key(detail: dict[str, Any]) -> str:
    return "summary" if detail.get("type") == "reasoning.summary" else "text"
