"""Searches a value of a JSON object after its key, since only the key shows what some values are.

`hunter22` is a word, and `"password": "hunter22"` is a secret.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from lmwire.guards.patterns.pattern import Pattern
from lmwire.guards.patterns.rules import Rules, find_in_whole
from lmwire.guards.patterns.scanner import Match

_LONGEST_NAMED = 4096  # a longer string is a file, and not a value that a detector knows by its key


def spellings(pattern: Pattern, key: str, value: str) -> list[str]:
    """The member as JSON may have it. A pattern of the caller's may expect a space, or none."""
    if not pattern.is_detector:
        return [f'"{key}": "{value}"', f'"{key}":"{value}"']
    if len(value) > _LONGEST_NAMED:
        return []
    return [f'"{key}": "{value}"']


def in_value(match: Match, member: str, value: str) -> Match | None:
    """What a match in one of the `spellings` covers of the value, in the value's own offsets."""
    offset = len(member) - len(value) - 1
    start, end = max(match.start - offset, 0), min(match.end - offset, len(value))
    return replace(match, start=start, end=end) if start < end else None


def find_after_key(rules: Rules, key: str, value: str) -> Iterator[Match]:
    """The matches that lie within the value. Raises a PatternError."""
    # The automaton says which rules are worth a search, for far less than one search each.
    candidates: list[int] = []
    for pattern in rules.key_readers:
        for member in spellings(pattern, key, value):
            candidates += rules.automaton.rules_for(member)
    for rule in sorted(set(candidates)):
        pattern = rules.patterns[rule]
        for member in spellings(pattern, key, value) if pattern.reads_keys else ():
            for found in find_in_whole(rules.requirements[rule], pattern, member, 0, len(member)):
                match = in_value(Match(*found.span(), rule, found), member, value)
                if match is not None and match.end - match.start == len(found[0]):
                    yield match
