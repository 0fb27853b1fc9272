"""Reads a pattern's syntax: its tokens, what a stream cannot honour, and its outline.

The outline is a simpler pattern for the automaton. Wherever the pattern matches, the outline
matches from the same place. It may also match where the pattern does not.
"""

import re
from math import inf, prod
from string import ascii_letters, digits

from msgspec import Struct

CHARACTER_CLASS = r"\[\^?+\]?+(?:\\.|\[:\^?\w+:\]|[^\]])*+\]"
_TOKEN = re.compile(
    CHARACTER_CLASS
    + r"""
  | \\[pPN]\{[^}]*\} | \\[pP]\w | \\x\w{2} | \\u\w{4} | \\U\w{8}  # long escapes
  | \\\d+ | \\g<[^>]*> | \(\?P=\w+\)                              # backreferences
  | \\.
  | \(\?\#[^)]*\)                                                 # a comment
  | \(\?P?<\w+> | \(\?(?:<[=!]|[=!>(|R0&]|P>|[-+]?\d) | \(\*      # the openings of groups
  | \(\?[a-zA-Z01-]*[:)]                                          # flags
  | (?:[*+?]|\{(?:\d+|\d*,\d*)\})[+?]?                            # a quantifier
  | \{(?:[\d<=+,\s]*[eids](?![a-z]))+[\d<=\s]*[:}]                # fuzzy matching
  | .
    """,
    re.DOTALL | re.VERBOSE,
)
_COMMENT = re.compile(r"#[^\n]*")
_REFUSED = {
    re.compile(r"\\[GKXRL]"): "that escape",
    re.compile(r"\(\?(?:[R0&]|P>|[-+]?\d)"): "recursion",
    re.compile(r"\(\*"): "a backtracking verb",
    re.compile(r"(?s)\{[^}]*[eids].*"): "fuzzy matching",
    re.compile(r"\(\?[a-zA-Z]*[fw][a-zA-Z-]*[:)]"): "the flags FULLCASE and WORD",
}
_QUANTIFIER = re.compile(r"([*+?]|\{(\d*)(,?)(\d*)\})[+?]?")
_BACKREFERENCE = re.compile(r"\\[\dg]|\(\?P=")
_FLAGS = re.compile(r"\(\?([a-zA-Z01-]+)[:)]")
_LOOKBEHINDS = ("(?<=", "(?<!")
LOOKAROUNDS = ("(?=", "(?!", *_LOOKBEHINDS)
ASSERTIONS = ("^", "$", r"\A", r"\Z", r"\z", r"\b", r"\B", r"\m", r"\M")
# These stand for themselves in a pattern, and JSON has no short escape for them.
_PLAIN = frozenset(ascii_letters + digits + "-_@=")
_MAX_LOOKBEHIND = 10_000


class Character(Struct, frozen=True):
    """One character that matches `source`, which is a literal, an escape or a class."""

    source: str


class Sequence(Struct, frozen=True):
    items: tuple["Outline", ...] = ()


class Choice(Struct, frozen=True):
    options: tuple["Outline", ...]


class Repeat(Struct, frozen=True):
    body: "Outline"
    least: int
    most: float


class WordBoundary(Struct, frozen=True):
    """`\\b`, the one assertion that an outline keeps."""


class Unknown(Struct, frozen=True):
    """Something that the outline cannot express. Text that gets this far counts as a match."""


Outline = Character | Sequence | Choice | Repeat | WordBoundary | Unknown


def tokenize(source: str, verbose: bool) -> list[str]:
    """Tokens that, joined, mean what the pattern does. Raises ValueError for a refused one."""
    tokens: list[str] = []
    # `(?x:` and `(?-x:` change what `#` means until their group ends, so each open group has
    # an entry here.
    is_verbose = [verbose]
    at = 0
    while found := _TOKEN.match(source, at):
        token, at = found[0], found.end()
        if is_verbose[-1] and (comment := _COMMENT.match(source, found.start())):
            token, at = " ", comment.end()
        tokens.append(token)
        if token != ")":
            is_verbose += is_verbose[-1:] * _depth_change(token)
        elif len(is_verbose) > 1:
            is_verbose.pop()
        if (flags := _FLAGS.match(token)) and "x" in flags[1]:
            switched_on, _, _ = flags[1].partition("-")
            is_verbose[-1] = "x" in switched_on
    for token in set(tokens):
        for form, what in _REFUSED.items():
            if form.fullmatch(token):
                raise ValueError(f"cannot honour {what} on a stream")
    return tokens


def inner_flags(tokens: list[str]) -> set[str]:
    """The letters of the flags that are switched on or off for only a part of the pattern."""
    if tokens[0].endswith(")"):
        tokens = tokens[1:]  # flags at the very start hold throughout
    return {letter for token in tokens if (found := _FLAGS.match(token)) for letter in found[1]}


def lookbehind_reach(tokens: list[str]) -> int:
    """How far before a match the pattern may look. Raises ValueError if that has no bound."""
    inside: list[str] = []
    depth = 0
    for token in tokens:
        if depth or token in _LOOKBEHINDS:
            inside.append(token)
            depth += _depth_change(token)
    counts = [_bounds(token)[1] for token in inside if _QUANTIFIER.fullmatch(token)]
    if inf in counts or any(re.match(r"\\[1-9g]|\(\?P=", token) for token in inside):
        raise ValueError("cannot honour a lookbehind of unbounded length on a stream")
    # An upper bound: every token there, times every count there.
    reach = len(inside) * prod(max(1, int(count)) for count in counts)
    if reach > _MAX_LOOKBEHIND:
        raise ValueError("cannot honour a lookbehind that long on a stream")
    return reach


def outline(tokens: list[str], verbose: bool) -> Outline:
    """The pattern's outline. It is `Unknown` if the syntax is too unusual to be sure of."""
    if "(?(" in tokens or "x" in inner_flags(tokens):  # a conditional, or spaces in doubt
        return Unknown()
    kept = [token for token in tokens if not token.startswith("(?#")]
    if verbose:
        kept = [token for token in kept if not token.isspace()]
        if "{" in kept:  # perhaps a count with spaces in it
            return Unknown()
    try:
        return _parse_choice(kept[::-1])
    except (IndexError, RecursionError):
        return Unknown()


def children(node: Outline) -> tuple[Outline, ...]:
    """The outlines directly inside `node`."""
    match node:
        case Sequence(inside) | Choice(inside):
            return inside
        case Repeat(body):
            return (body,)
    return ()


def longest(node: Outline) -> float:
    """The length of the longest text that `node` matches."""
    match node:
        case Character():
            return 1
        case Sequence(items):
            return sum(map(longest, items))
        case Choice(options):
            return max(map(longest, options))
        case Repeat(body, _, most) if most and (each := longest(body)):
            return each * most
    return 0


def shortest(node: Outline) -> int:
    """The length of the shortest text that `node` matches."""
    match node:
        case Character():
            return 1
        case Sequence(items):
            return sum(map(shortest, items))
        case Choice(options):
            return min(map(shortest, options))
        case Repeat(body, least):
            return shortest(body) * least
    return 0


def literals(node: Outline) -> list[str]:
    """The runs of plain characters that every match has, outside any group.

    Every match opens with the first of them, which may be empty.
    """
    if not isinstance(node, Choice) or len(node.options) > 1:
        return [""]
    runs = [""]
    for item in children(node.options[0]):
        if isinstance(item, Character) and item.source in _PLAIN:
            runs[-1] += item.source
        elif runs != [""] or not _is_assertion(item):  # a leading `\b` takes no character
            runs.append("")
    return runs


def may_be_empty(node: Outline) -> bool:
    """Whether `node` is known to match without taking a character."""
    match node:
        case Sequence(items):
            return all(map(may_be_empty, items))
        case Choice(options):
            return any(map(may_be_empty, options))
        case Repeat(body, least):
            return least == 0 or may_be_empty(body)
    return isinstance(node, WordBoundary)


def _is_assertion(node: Outline) -> bool:
    if isinstance(node, Choice | Sequence):
        return all(map(_is_assertion, children(node)))
    return isinstance(node, WordBoundary)


def _parse_choice(stack: list[str]) -> Outline:
    """Takes tokens from the end of `stack`, up to and including the group's closing bracket."""
    options: list[list[Outline]] = [[]]
    while stack and (token := stack.pop()) != ")":
        items = options[-1]
        if token == "|":
            options.append([])
        elif _QUANTIFIER.fullmatch(token):
            items.append(Repeat(items.pop(), *_bounds(token)))
        elif not (_FLAGS.match(token) and token.endswith(")")):
            items.append(_parse_item(token, stack))
    return Choice(tuple(Sequence(tuple(items)) for items in options))


def _parse_item(token: str, stack: list[str]) -> Outline:
    if _BACKREFERENCE.match(token):
        return Unknown()
    if token[0] == "(":
        group = _parse_choice(stack)
        if token in LOOKAROUNDS:
            return Sequence()  # leaving a condition out only lets more text match
        return group
    if token == r"\b":
        return WordBoundary()
    if token in ASSERTIONS:
        return Sequence()
    return Character(token)


def _bounds(quantifier: str) -> tuple[int, float]:
    if quantifier[0] != "{":
        return {"*": (0, inf), "+": (1, inf), "?": (0, 1)}[quantifier[0]]
    least, comma, most = quantifier[1 : quantifier.index("}")].partition(",")
    if not comma:
        most = least
    return int(least or 0), int(most) if most else inf


def _depth_change(token: str) -> int:
    """How many groups a token opens, or -1 if it closes one."""
    if token == "(?(":  # a conditional, and its condition
        return 2
    if token == ")":
        return -1
    return int(token[0] == "(" and not token.endswith(")"))
