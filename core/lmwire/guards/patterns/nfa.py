"""Turns the outlines of patterns into one nondeterministic automaton.

Each node that takes a character has a number, so a set of such nodes is an `int` with their bits
set. Python combines thousands of bits in a fraction of a microsecond, which is what makes a step
through two hundred patterns about as cheap as a step through one.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, product
from math import inf
from typing import TYPE_CHECKING

from lmwire.guards.patterns import syntax
from lmwire.guards.patterns.pattern import Pattern, compile_regex
from lmwire.guards.patterns.syntax import Outline

if TYPE_CHECKING:
    import regex

# A counted repeat is written out as copies of its body, up to these numbers of characters. They
# are small because each copy can double the number of the automaton's states.
_MAX_REQUIRED = 12
_MAX_OPTIONAL = 8
_MAX_OPENING = 128  # at a pattern's start, a copy adds only one state
# After a long repeat, one of these and so many characters are rare enough without its count.
_SEPARATORS = frozenset({r"\.", r"\-", "-", "_", ":", "@"})
_TELLING = 8
_ASCII_LITERAL = re.compile(r"(?!\.)[ -~]|\\[!-/:-@]")


Nodes = int  # a set of nodes, as bits


class CharacterTest:
    """Says whether a character matches one literal, escape or class."""

    def __init__(self, source: str, flags: int, inner_flags: frozenset[str]) -> None:
        # One by one, as `regex` takes `(?a:\W)|\W` for the same thing twice.
        self.variants = [compile_regex(each, flags) for each in _variants(source, inner_flags)]
        self.is_ascii_literal = _ASCII_LITERAL.fullmatch(source) is not None

    def matches(self, character: str) -> bool:
        return any(variant.match(character) for variant in self.variants)


def _variants(source: str, inner_flags: frozenset[str]) -> list[str]:
    """Where a flag holds for only a part of the pattern, the outline allows either setting."""
    if not inner_flags:
        return [source]
    if inner_flags - set("aimsu-"):
        return [r"[\s\S]"]
    switches = inner_flags & set("is")
    alphabets = ["", *inner_flags & set("au")]
    variants = []
    for alphabet, *choices in product(alphabets, *[("", letter) for letter in switches]):
        on = "".join(choices)
        off = "".join(switches - set(on))
        setting = f"{alphabet}{on}-{off}".removesuffix("-")
        variants.append(f"(?{setting}:{source})")
    return variants


_shared_test = lru_cache(maxsize=4096)(CharacterTest)


class Node:
    """A place in a pattern. With a `test` it takes one character, and otherwise none."""

    __slots__ = ("accepts", "at_boundary", "depth", "following", "number", "rule", "test")

    def __init__(self, rule: int, following: list[Node]) -> None:
        self.rule = rule  # the pattern's index
        self.following = following
        self.number = -1  # of its bit, if it has a test
        self.test: CharacterTest | None = None
        self.at_boundary = False  # it can be passed only where `\b` holds
        self.depth = 0.0  # the most characters that a match has taken once it is past this node
        self.accepts = False  # the outline has matched


class Nfa:
    """The nodes of several patterns. A rule is a pattern's index among those given."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self.blind: list[int] = []  # the rules whose outline matches everywhere, so says nothing
        entries = []
        for rule, pattern in enumerate(patterns):
            builder = _Builder(pattern, rule)
            entry = builder.build(pattern.outline, builder.accept, 0)
            if _can_accept([entry]):
                self.blind.append(rule)
            else:
                entries.append(entry)
        self._nodes = _numbered(entries)
        self.size = len(self._nodes)
        # The nodes that can take a match's first character: away from a `\b`, and at one.
        self.first = _next_nodes(entries)
        self.last: Nodes = 0  # an outline has matched once one of these has taken a character
        self.of_rule: list[Nodes] = [0] * len(patterns)
        of_test: dict[CharacterTest, Nodes] = {}
        for node in self._nodes:
            assert node.test is not None
            bit = 1 << node.number
            self.of_rule[node.rule] |= bit
            of_test[node.test] = of_test.get(node.test, 0) | bit
            if _can_accept(node.following):
                self.last |= bit
        self._literals: list[tuple[regex.Pattern[str], Nodes]] = []  # of ASCII characters
        self._classes: list[tuple[regex.Pattern[str], Nodes]] = []  # and all other tests
        for test, nodes in of_test.items():
            tests = self._literals if test.is_ascii_literal else self._classes
            tests += [(variant, nodes) for variant in test.variants]

    def members(self, nodes: Nodes) -> Iterator[Node]:
        while nodes:
            number = nodes.bit_length() - 1
            nodes ^= 1 << number
            yield self._nodes[number]

    def after(self, nodes: Nodes) -> tuple[Nodes, Nodes]:
        """The nodes that can take the next character: away from a `\\b`, and at one."""
        return _next_nodes([node.following[0] for node in self.members(nodes)])

    def taking(self, character: str) -> Nodes:
        """The nodes whose test the character passes."""
        tests = self._classes
        # A Chinese text has thousands of different characters, and none is an ASCII letter in
        # another case, as the Kelvin sign is.
        if character.isascii() or character.lower() != character.upper():
            tests = tests + self._literals
        nodes = 0
        for test, testing in tests:
            if test.match(character):
                nodes |= testing
        return nodes


def _numbered(entries: list[Node]) -> list[Node]:
    """The nodes with a test, earliest first. Most text gets no further, so its sets are small."""
    queue, seen = list(entries), set(entries)
    numbered: list[Node] = []
    for node in queue:  # the list grows as it is read
        if node.test is not None:
            node.number = len(numbered)
            numbered.append(node)
        for following in node.following:
            if following not in seen:
                seen.add(following)
                queue.append(following)
    return numbered


def _next_nodes(nodes: list[Node]) -> tuple[Nodes, Nodes]:
    def bits(at_boundary: bool) -> Nodes:
        return sum(1 << node.number for node in _reachable(nodes, at_boundary) if node.test)

    return bits(at_boundary=False), bits(at_boundary=True)


def _can_accept(nodes: list[Node]) -> bool:
    return any(node.accepts for node in _reachable(nodes, at_boundary=True))


def _reachable(nodes: list[Node], at_boundary: bool) -> set[Node]:
    """The nodes that can be reached from these without taking a character."""
    reached, stack = set(), list(nodes)
    while stack:
        node = stack.pop()
        if node not in reached:
            reached.add(node)
            if node.test is None and (at_boundary or not node.at_boundary):
                stack += node.following
    return reached


class _Builder:
    """Builds from the end backwards: each piece is given the node that follows it."""

    def __init__(self, pattern: Pattern, rule: int) -> None:
        import regex

        self.accept = Node(rule, [])
        self.accept.accepts = True
        self._rule = rule
        self._flags = pattern.flags & ~regex.VERBOSE
        self._inner_flags = frozenset(pattern.inner_flags)
        # The automaton knows only Unicode's idea of a word.
        self._knows_words = bool(pattern.flags & regex.UNICODE) and not self._inner_flags & {*"aL"}

    def build(self, outline: Outline, after: Node, depth: float) -> Node:
        """`depth` is the most characters that can come before `outline` in a match."""
        match outline:
            case syntax.Character():
                node = Node(self._rule, [after])
                node.test, node.depth = self._test(outline), depth + 1
                return node
            case syntax.Sequence(items):
                depths = list(accumulate(map(syntax.longest, items), initial=depth))
                for index in reversed(range(len(items))):
                    item = self._uncounted(items[index], items[index + 1 :])
                    after = self.build(item, after, depths[index])
                return after
            case syntax.Choice(options):
                return Node(self._rule, [self.build(each, after, depth) for each in options])
            case syntax.Repeat():
                return self._repeat(outline, after, depth)
            case syntax.WordBoundary():
                node = Node(self._rule, [after])
                node.at_boundary = self._knows_words
                return node
        return self.accept  # `Unknown`: from here on, `regex` must judge

    def _uncounted(self, item: Outline, rest: tuple[Outline, ...]) -> Outline:
        r"""In `\w{14}\.atlas` the count rules out little more, and would multiply the states."""
        if not isinstance(item, syntax.Repeat) or item.least <= _MAX_REQUIRED:
            return item
        if sum(map(syntax.shortest, rest)) < _TELLING or self._takes_spaces(item):
            return item
        if not isinstance(rest[0], syntax.Character) or rest[0].source not in _SEPARATORS:
            return item
        return syntax.Repeat(item.body, 1, item.most)

    def _repeat(self, repeat: syntax.Repeat, after: Node, depth: float) -> Node:
        """Where it is too big to write out, the outline ends early or allows more."""
        body, required, optional = repeat.body, repeat.least, repeat.most - repeat.least
        size = max(1, _size(body))
        most = _MAX_REQUIRED if depth else _MAX_OPENING
        depth += syntax.longest(repeat)
        if required * size > most:
            required, node = max(1, most // size), self.accept
        elif optional <= 1 or optional * size <= _MAX_OPTIONAL:
            node = after
            for _ in range(int(optional)):
                node = Node(self._rule, [self.build(body, node, depth), after])
        elif optional == inf or not self._takes_spaces(body):
            # A large bound is left out, as the repeat ends with the word anyway.
            node = Node(self._rule, [after])
            node.following.append(self.build(body, node, depth))
        else:
            node = self.accept  # as a loop, `.{0,200}` would hold the rest of the line
        for _ in range(required):
            node = self.build(body, node, depth)
        return node

    def _takes_spaces(self, outline: Outline) -> bool:
        if isinstance(outline, syntax.Character):
            return bool(self._test(outline).matches(" "))
        return any(map(self._takes_spaces, syntax.children(outline)))

    def _test(self, character: syntax.Character) -> CharacterTest:
        return _shared_test(character.source, self._flags, self._inner_flags)


def _size(outline: Outline) -> int:
    """About how many nodes `outline` makes."""
    if isinstance(outline, syntax.Repeat):
        return _size(outline.body) * (outline.least + 1)
    return sum(map(_size, syntax.children(outline))) or 1
