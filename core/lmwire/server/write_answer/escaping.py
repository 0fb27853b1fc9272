"""Makes a call's arguments strict JSON while they stream.

Small models put raw line breaks inside strings. The readers accept that, but most clients do not.
"""

import re

_CONTROL = re.compile(r"[\x00-\x1f]")
_TOKEN = re.compile(r'\\.?|["\x00-\x1f]')


class ControlEscaper:
    """Escapes the control characters inside strings. Between values they are only white space."""

    def __init__(self) -> None:
        self._in_string = False
        self._unscanned: list[str] = []  # most calls never need to be scanned

    def escape(self, fragment: str) -> str:
        """The next fragment of the JSON text, as it should be written."""
        if not _CONTROL.search(fragment):
            self._unscanned.append(fragment)
            return fragment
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
