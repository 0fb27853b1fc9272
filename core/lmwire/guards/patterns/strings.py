"""Applies patterns to values that come whole: strings, URLs, a call's arguments and plain data.

A value that is part of the answer is rewritten, and a `Forbid` that matches it rejects the answer.
Any other value is masked: a `Forbid`'s match is replaced, and nothing is rejected.
"""

import re
from bisect import bisect_right
from math import inf
from typing import Any
from urllib.parse import quote, unquote

from lmwire.guards.edits import Edit, apply_edits, to_json
from lmwire.guards.json_answer import NewKeys, decode_whole
from lmwire.guards.patterns.members import find_after_key
from lmwire.guards.patterns.readings import find_all
from lmwire.guards.patterns.redactor import Redactor, is_declined, replacement
from lmwire.guards.patterns.requirements import Redact
from lmwire.guards.patterns.rules import Forbidden, PatternError, Rules
from lmwire.guards.patterns.scanner import Match, Scanner
from lmwire.guards.state import is_opaque

WITHHELD = "[withheld]"
_JSON_TOKEN = re.compile(r'(?:"([^"\\]*(?:\\.[^"\\]*)*)"|[-\d][-+.\deE]*)(?=(\s*:)?)', re.S)
_URL_PUNCTUATION = ":/?#[]@!$&'()*+,;=%"
# The keys of the state that readers make. They are lmwire's words, not the provider's.
_OWN_KEYS = frozenset(
    {"before", "block", "content", "data", "details", "encrypted_content", "format", "id", "index"}
    | {"phase", "signature", "summary", "text", "toolset_name", "type", "value"}
)


def rewrite(rules: Rules, text: str, key: str = "") -> str:
    """A string of the answer, redacted. In JSON it may have a `key`. Raises a PatternError."""
    matches = _matches(rules, text, key, is_json=False)
    if not matches:
        return text
    redactor = Redactor(rules)
    redactor.add(matches)
    edits = redactor.edits(inf)
    if redactor.forbidden is not None:
        raise Forbidden(rules.requirements[redactor.forbidden.rule])
    return apply_edits(text, 0, edits)


def _matches(rules: Rules, text: str, key: str, is_json: bool) -> list[Match]:
    matches = find_all(rules, text, is_json)
    if key and rules.reads_keys:
        matches += find_after_key(rules, key, text)
    return matches


def rewrite_url(rules: Rules, url: str) -> str:
    """As `rewrite`, and again as the server that it names will read it."""
    url = rewrite(rules, url)
    decoded = unquote(url)
    if decoded != url and (rewritten := rewrite(rules, decoded)) != decoded:
        return quote(rewritten, safe=_URL_PUNCTUATION, errors="replace")
    return url


def rewrite_arguments(rules: Rules, text: str) -> str:
    """A call's JSON with each string redacted, and still JSON. Raises a PatternError.

    The text is edited rather than parsed, as a key that comes twice would hide its first value.
    """
    if not rules.reads_keys and rules.automaton.rules_out(text):
        return text
    edits = []
    new_keys = NewKeys()
    key = ""
    for token in _JSON_TOKEN.finditer(text):
        value = decode_whole(token[0])
        is_key = bool(token[2])  # a colon follows
        rewritten = rewrite(rules, value, "" if is_key else key)
        if is_key:
            key = value
        if rewritten == value:
            continue
        if is_key:
            rewritten = new_keys.rename(value, rewritten)
        edits.append(Edit(token.start(), token.end(), to_json(rewritten)))
    return _rewrite_across_strings(rules, apply_edits(text, 0, edits))


def mask(rules: Rules, text: str, stand_in: str = WITHHELD, key: str = "") -> str:
    """A string that is no part of the answer, such as an error's message, with no match in it."""
    try:
        matches = _matches(rules, text, key, is_json="\\" in text)
        if not matches:
            return text
        redactor = Redactor(rules, mask=stand_in)
        redactor.add(matches)
        return apply_edits(text, 0, redactor.edits(inf))
    except PatternError:
        return stand_in


def is_clean(rules: Rules, text: str, key: str = "") -> bool:
    """Whether a string that is no part of the answer may leave as it is."""
    try:
        matches = _matches(rules, text, key, is_json="\\" in text)
        return not matches or all(is_declined(rules, match) for match in matches)
    except PatternError:
        return False


def is_clean_data(rules: Rules, data: dict[str, Any]) -> bool:
    """Whether `mask_data` would leave a provider's own object as it is."""
    if rules.automaton.lacks_literals(to_json(data)):
        return True
    keys: set[str] = set()
    texts: set[str] = set()
    members: set[tuple[str, str]] = set()
    values: list[Any] = [data]
    for value in values:  # the list grows as it is read
        if isinstance(value, dict):
            keys.update(value)
            for key, item in value.items():
                if not (isinstance(item, str) and is_opaque("server_block", value, key, item)):
                    values.append(item)
                    if rules.reads_keys and type(item) in (str, int):
                        members.add((str(item), key))
        elif isinstance(value, list | tuple):
            values += value
        elif isinstance(value, str) or type(value) in (int, float):
            texts.add(str(value))
    keys -= _OWN_KEYS
    if not rules.automaton.rules_out(" ".join(keys)):
        texts |= keys
    texts -= {text for text, _ in members}
    if not all(is_clean(rules, text) for text in texts):
        return False
    return all(is_clean(rules, text, key) for text, key in members)


def mask_data(rules: Rules, value: Any, kind: str) -> Any:
    """The data of that kind of state, with `mask` applied to all in it that is not opaque."""
    if isinstance(value, str):
        return mask(rules, value)
    if isinstance(value, dict):
        return {
            key if key in _OWN_KEYS else mask(rules, key): _mask_field(rules, value, key, kind)
            for key in value
        }
    if isinstance(value, list | tuple):
        return [mask_data(rules, item, kind) for item in value]
    if type(value) in (int, float):
        return value if is_clean(rules, str(value)) else WITHHELD
    return value


def _mask_field(rules: Rules, holder: dict[str, Any], key: str, kind: str) -> Any:
    value = holder[key]
    if type(value) is int and key in ("before", "index"):
        return value
    if type(value) is int and not is_clean(rules, str(value), key):
        return WITHHELD
    if not isinstance(value, str):
        return mask_data(rules, value, kind)
    if is_opaque(kind, holder, key, value):
        return value
    masked = mask(rules, value, key=key)
    # An id must keep to the characters that its provider allows.
    if masked != value and key.endswith("id"):
        return re.sub(r"[^\w-]", "_", masked)
    return masked


def _rewrite_across_strings(rules: Rules, text: str) -> str:
    """For a pattern such as `"password": ".*"`, which no single string matches.

    A `Redact` replaces the values that such a match touches. That is done only for a pattern
    that has a quote in it, since one like `\\S{20,}` runs across strings by accident.
    """
    if all(isinstance(each, Redact) and not each.compiled.has_quote for each in rules.requirements):
        return text
    matches = Scanner(rules).find_all(text)
    tokens = list(_JSON_TOKEN.finditer(text)) if matches else []
    ends = [token.end() for token in tokens]
    edits: dict[int, Edit] = {}
    for match in matches:
        index = bisect_right(ends, match.start)
        if index < len(tokens) and _is_inside(match.start, match.end, tokens[index]):
            continue
        requirement = rules.requirements[match.rule]
        if not isinstance(requirement, Redact):
            raise Forbidden(requirement)
        if not requirement.compiled.has_quote or is_declined(rules, match):
            continue
        rules.note_redaction(match.rule)
        value = to_json(replacement(requirement, match))
        while index < len(tokens) and (token := tokens[index]).start() < match.end:
            if not token[2]:
                edits[index] = Edit(token.start(), token.end(), value)
            index += 1
    return apply_edits(text, 0, [edits[index] for index in sorted(edits)])


def _is_inside(start: int, end: int, token: re.Match[str]) -> bool:
    first, last = token.span(0 if token[1] is None else 1)
    return first <= start and end <= last
