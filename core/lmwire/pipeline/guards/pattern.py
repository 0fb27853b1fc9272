"""Turns a pattern into the searches that can judge a text whose end has not come.

A search is decided by the text so far unless the engine touches the text's end, which `regex`
reports as a partial match. Assertions such as `\\b` look at the end without reporting it, so
they are rewritten to touch it first.
"""

import re
from math import prod
from typing import Any

from msgspec import Struct

_ANY = r"[\s\S]"
_TOUCH = rf"(?={_ANY})"
_CLASS = r"\[\^?+\]?+(?:\\.|\[:\^?\w+:\]|[^\]])*+\]"
_OPENING_RUN = rf"(\(\?[a-z]+\))?+(\\[wWdDsS]|\\[pP]\{{[^}}]*\}}|\.|{_CLASS})(?=[*+]|\{{\d*,\}})"
_TOKEN = r"""
    \\[pPN]\{[^}]*\} | \\. | \(\?\#[^)]*\)
  | \(\?(?:<[=!]|[=!>(]|[R0&]|P[>=]|[-+]?\d) | \(\* | (?:[*+?]|\{\d*,?\d*\})[+?]?
  | \(\?[a-zA-Z]*[fw] (?=[a-zA-Z-]*[:)]) | \{(?:[\d<=+,\s]*[eids](?![a-z]))+[\d<=\s]*[:}] | .
"""
_REWRITES = {
    **{mark: f"(?:{_TOUCH}{mark})" for mark in (r"\b", r"\B", r"\m", r"\M", r"\Z", r"\z")},
    "$": rf"(?:{_TOUCH}(?:(?=\n{_ANY})|)$)",  # it also holds before a last newline
}
_REFUSED = {
    r"\\[GKXRL]": "that escape",
    r"\(\?(?:[R0&]|P>|[-+]?\d)": "recursion",
    r"\(\*": "a backtracking verb",
    r"\{[^}]*[eids].*": "fuzzy matching",
    r"\(\?\w*[fw]": "the flags FULLCASE and WORD",
}
_REFUSED_FLAGS = ("REVERSE", "WORD", "POSIX", "VERSION1", "FULLCASE", "BESTMATCH", "ENHANCEMATCH")
_MAX_CONTEXT = 10_000


class Searches(Struct, frozen=True):
    whole: Any  # the pattern itself
    quick: Any  # finds nothing in most text, and then all of that text is clean
    undecided: Any  # never matches; its partial match starts where the text may still match
    confirmed: Any  # matches only what no further text can undo; None if that cannot be told
    context: int  # how many characters before a match it may look at


def compile_searches(pattern: Any, flags: int) -> Searches:
    """Raises ValueError for a pattern that cannot be honoured on a stream."""
    import regex  # slow to import, and only Forbid needs it

    if not isinstance(pattern, str):
        if isinstance(pattern, re.Pattern):  # the two modules number their flags differently
            flags |= sum(getattr(regex, flag.name or "") for flag in re.RegexFlag(pattern.flags))
        else:
            flags |= pattern.flags
        pattern = pattern.pattern
    try:
        whole = regex.compile(pattern, flags)
    except regex.error as error:
        raise ValueError(f"Forbid's pattern is not valid: {error}") from None
    for name in _REFUSED_FLAGS:
        if whole.flags & getattr(regex, name):
            raise _refusal(f"the flag {name}")
    if any(m.end() == m.start() for text in ("", "a", " a ") for m in whole.finditer(text)):
        raise _refusal("a pattern that matches the empty string")
    verbose = bool(whole.flags & regex.VERBOSE)
    comment = r"\#[^\n]* |" if verbose else ""
    tokens = re.findall(f"{comment} {_CLASS} | {_TOKEN}", pattern, re.S | re.X)
    for form, what in _REFUSED.items():
        if any(re.fullmatch(form, token) for token in tokens):
            raise _refusal(what)
    body = "".join(_REWRITES.get(token, token) for token in tokens) + "\n" * verbose
    once = _once_a_run(body)
    return Searches(
        regex.compile(_once_a_run(pattern), flags),
        regex.compile(body, flags),
        regex.compile(rf"(?>{once})(?<!{_ANY})(?<={_ANY})", flags),
        None if any(map(_looks_far, tokens)) else regex.compile(f"(?:{once}){_TOUCH}", flags),
        1 + _lookbehind_reach(tokens),
    )


def _once_a_run(pattern: str) -> str:
    r"""Where `\w+@` fails at a word's first letter it fails at the others, so skip them."""
    if (run := re.match(_OPENING_RUN, pattern, re.S)) is None:
        return pattern
    return rf"{run[1] or ''}(?:\G|(?<!{run[2]})){pattern[run.start(2) :]}"


def _looks_far(token: str) -> bool:
    """Whether a token can make a match depend on more than its next character."""
    possessive = len(token) > 1 and token[0] in "*+?{" and token[-1] == "+"
    return possessive or token in ("(?=", "(?!", "(?>", "(?(", "$")


def _lookbehind_reach(tokens: list[str]) -> int:
    """An upper bound: each token inside a lookbehind, times every count there."""
    inside: list[str] = []
    depth = 0
    for token in tokens:
        if depth or token in ("(?<=", "(?<!"):
            inside.append(token)
            depth += 2 if token == "(?(" else token[0] == "(" and not token.startswith("(?#")
            depth -= token == ")"
    if any(re.match(r"[*+]|\{\d*,\}|\\[1-9g]|\(\?P=", token) for token in inside):
        raise _refusal("a lookbehind of unbounded length")
    counts = [re.findall(r"\d+", token) for token in inside if token[0] == "{"]
    reach = len(inside) * prod(max(1, int(count[-1])) for count in counts if count)
    if reach > _MAX_CONTEXT:
        raise _refusal("a lookbehind that long")
    return reach


def _refusal(what: str) -> ValueError:
    return ValueError(f"Forbid cannot honour {what} on a stream")
