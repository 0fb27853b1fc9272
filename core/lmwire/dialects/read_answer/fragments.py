"""A call's streamed arguments, on servers that send some of them more than once.

    {"a":   1}               as it should be
    {"a":   1}   {"a": 1}    resent whole at the end
    {"a   {"a": 1}           cumulative: each fragment has all so far
    {}   {"a": 1}            a placeholder first

Each repeat begins with a brace, so any other fragment is taken as it is.
"""

from collections.abc import Callable

from lmwire.vocabulary.jsontext.arguments import ArgumentBuffer
from lmwire.vocabulary.jsontext.text import same_json


class Fragments(ArgumentBuffer, kw_only=True):
    """The arguments so far, with no piece of them twice."""

    # Some servers open with "{}" and then send the real arguments, so that one waits.
    placeholder: bool = False
    _cumulative: bool = False  # each fragment has all the arguments so far

    def add(self, text: str, tolerate: Callable[[str, str], None]) -> str:
        """Take a fragment that is not empty. Returns what is new in it."""
        if text[0] == "{":
            sent, text = text, self._unsent(text)
            if self.pieces and text != sent:
                tolerate("call-arguments", "a fragment repeats arguments that were already sent")
            if not text:
                return ""
        if self.placeholder:
            tolerate("call-arguments", "the arguments open with {}, and then begin again")
        self.pieces.append(text)
        self.placeholder = False
        return text

    def restated_by(self, text: str) -> bool:
        """Whether `text` is the whole arguments over again."""
        # Spacing and escapes may differ, but not by this much; the test keeps the cost linear.
        return (
            self.is_whole()
            and self.scanned_chars <= 8 * len(text)
            and same_json("".join(self.pieces), text)
        )

    def _unsent(self, text: str) -> str:
        """What is new in a fragment that opens with a brace."""
        if not self.pieces:
            self.placeholder = text == "{}"
            if self.placeholder:
                return ""
            return text
        if self.restated_by(text):
            return ""
        if self.is_closed() or len(text) < self.scanned_chars:
            return text  # it cannot be a longer copy of what came before
        sent = "".join(self.pieces)
        # Where a value is due, an object that opens like its parent is just that.
        if text.startswith(sent) and (self._cumulative or sent.rstrip()[-1] not in ":[,"):
            self._cumulative = True
            return text[len(sent) :]
        return text
