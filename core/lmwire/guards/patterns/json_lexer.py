"""Finds the JSON strings in a text that may also have prose, Markdown and code in it.

A *document* is JSON that opens the text or a fenced block. In one, every quote counts, and so does
an escape outside quotes. Elsewhere a quote opens a string only where JSON could have one: inside
brackets, and after a bracket, a comma, a colon or a line break. So a quote in prose is left alone,
and a stray one cannot turn the strings of later JSON inside out.
"""

import re
from collections.abc import Iterator

from lmwire.guards.json_answer import ESCAPE

_LEXEME = re.compile(r'[^"\\`\[\]{}]+|.', re.S)
_BEFORE_DOCUMENT = " \t\r\n\ufeff`jsonJSON"  # white space, and the opening of a fence
_BEFORE_STRING = "{[,:\n>"  # the last begins a line of a block quote


class JsonLexer:
    """With `is_json`, all of the text is one document."""

    def __init__(self, is_json: bool) -> None:
        self._is_json = is_json
        self._in_document = is_json
        self._at_opening = True  # a document could still begin
        self._in_string = False
        self._depth = 0
        self._last = "\n"  # the last character that is not a blank

    def read(self, text: str, flush: bool) -> Iterator[tuple[str | None, str]]:
        """Cut the text into a string's "characters", an "escape", and None for anything else.

        Unless `flush`, an escape that is cut short comes last as "unfinished", to be read again.
        """
        at = 0
        while lexeme := _LEXEME.match(text, at):
            source, escape = lexeme[0], None
            if source == "\\" and (self._in_string or self._in_document):
                escape = ESCAPE.match(text, at)
            if escape and escape.lastgroup == "escape":
                source, self._in_string = escape[0], True
                yield "escape", source
            elif escape and not flush:
                yield "unfinished", escape[0]
                return
            else:
                yield self._step(source), source
            self._last = source.rstrip(" \t\r")[-1:] or self._last
            at += len(source)

    def _step(self, source: str) -> str | None:
        if source == "`" and self._last == "\n" and not self._is_json:  # a fence ends any JSON
            self._in_string, self._in_document, self._at_opening = False, False, True
            self._depth = 0
        elif not self._in_string:
            self._step_outside(source)
        elif source != '"':
            return "characters"
        else:
            self._in_string = False
            self._end_value()
        return None

    def _step_outside(self, source: str) -> None:
        if self._at_opening and source.lstrip(_BEFORE_DOCUMENT):
            self._at_opening = False
            self._in_document |= source in '{["'
        if source == '"':
            in_place = self._depth > 0 and self._last in _BEFORE_STRING
            self._in_string = self._in_document or in_place
        elif source in "{[":
            self._depth += 1
        elif source in "}]" and self._depth:
            self._depth -= 1
            self._end_value()

    def _end_value(self) -> None:
        if not self._depth:
            self._in_document = self._is_json
