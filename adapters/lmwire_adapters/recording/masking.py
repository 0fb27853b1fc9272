"""Keeps keys out of a recording, without changing an answer that happens to spell a stand-in.

Local servers are given stand-in keys such as "anything" or "not-needed", and a model may well write
those words. A key that reads as plain words, or as a plain number, is therefore masked only where a
server would echo a key: in headers and in errors. Any other key is masked wherever it occurs.
"""

import re
from collections.abc import Iterable, Mapping

from lmwire_adapters.sources.endpoint import PRIVATE_NAME

_MASK = b"[key]"
_WORD = rb"(?:[A-Z]?[a-z]{1,15}|[A-Z]{1,15})"
_STAND_IN = re.compile(rb"%s(?:[-_. ]%s)*\d{0,4}|\d{1,12}" % (_WORD, _WORD))
_ACCOUNT_NAME = re.compile("organization|project", re.IGNORECASE)
# How an error begins in the middle of a stream. Quotes inside an answer's text are escaped.
_ERROR = re.compile(rb'"error"\s{0,4}:\s{0,4}["{]|"type"\s{0,4}:\s{0,4}"error"|event: ?error')
_LONGEST_ERROR_OPENING = 24


class Masker:
    """Masks one exchange. Set `in_error` if the status says that the body is an error."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self.in_error = False
        plain = sorted((secret.encode() for secret in secrets if secret), key=len, reverse=True)
        # Some JSON writers escape slashes.
        self._all = plain + [secret.replace(b"/", b"\\/") for secret in plain if b"/" in secret]
        self._unmistakable = [secret for secret in self._all if not _STAND_IN.fullmatch(secret)]
        self._held = b""  # may be the start of a key, which the end of a read has split
        self._recent = b""

    def content(self, data: bytes) -> bytes:
        """Mask a prompt or an answer."""
        return _masked(data, self._unmistakable)

    def text(self, text: str) -> str:
        """Mask an error's message or a header's value."""
        return _masked(text.encode(errors="replace"), self._all).decode()

    def headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        """The headers that may be recorded."""
        return {
            name.lower(): self.text(value)
            for name, value in headers.items()
            if not (PRIVATE_NAME.search(name) or _ACCOUNT_NAME.search(name))
        }

    def feed(self, data: bytes) -> bytes:
        """Mask a read of the body. Its last bytes may be held back until the next one."""
        if self.in_error:
            return self._release(data, self._all)
        if len(self._unmistakable) < len(self._all):
            seen = self._recent + data
            if found := _ERROR.search(seen):
                at = found.end() - len(self._recent)
                self.in_error = True
                return self._release(data[:at], self._unmistakable) + self.feed(data[at:])
            self._recent = seen[-_LONGEST_ERROR_OPENING:]
        return self._release(data, self._unmistakable)

    def flush(self) -> bytes:
        """What is still held back when the body ends."""
        held, self._held = self._held, b""
        return held

    def _release(self, data: bytes, secrets: list[bytes]) -> bytes:
        data = _masked(self._held + data, secrets)
        cut = min((_start_of_unfinished(data, secret) for secret in secrets), default=len(data))
        self._held = data[cut:]
        return data[:cut]


def _masked(data: bytes, secrets: list[bytes]) -> bytes:
    for secret in secrets:
        data = data.replace(secret, _MASK)
    return data


def _start_of_unfinished(data: bytes, secret: bytes) -> int:
    """Where the longest end of `data` that could go on to be `secret` begins."""
    at = data.find(secret[0], max(0, len(data) - len(secret) + 1))
    while at >= 0 and not secret.startswith(data[at:]):
        at = data.find(secret[0], at + 1)
    return at if at >= 0 else len(data)
