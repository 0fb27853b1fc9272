"""Turns a pattern's outline into the nodes of a nondeterministic automaton."""

from functools import lru_cache
from itertools import accumulate
from math import inf
from typing import Any

from lmwire.guards.patterns import syntax
from lmwire.guards.patterns.pattern import Pattern, compile_regex
from lmwire.guards.patterns.syntax import Outline

# A counted repeat is written out as copies of its body, up to these numbers of characters. They
# are small because each copy can double the number of the automaton's states.
_MAX_REQUIRED = 12
_MAX_OPTIONAL = 8
_MAX_OPENING = 128  # at a pattern's start, a copy adds only one state


class CharacterTest:
    """Says whether a character matches one literal, escape or class."""

    def __init__(self, source: str, flags: int, inner_flags: frozenset[str]) -> None:
        # Where a flag holds for only a part of the pattern, either setting will do.
        variants = [source]
        for letter in inner_flags & {"i", "s"}:
            variants = [f"(?{sign}{letter}:{each})" for each in variants for sign in ("", "-")]
        if inner_flags - {"i", "s", "m", "-"}:
            variants = [r"[\s\S]"]
        self.matches: Any = compile_regex("|".join(variants), flags).match


_shared_test = lru_cache(maxsize=4096)(CharacterTest)


class Node:
    """A place in a pattern. With a `test` it takes one character, and otherwise none."""

    __slots__ = ("accepts", "at_boundary", "depth", "following", "rule", "test")

    def __init__(self, rule: int, following: list["Node"]) -> None:
        self.rule = rule  # the pattern's index
        self.following = following
        self.test: CharacterTest | None = None
        self.at_boundary = False  # it can be passed only where `\b` holds
        self.depth = 0.0  # the most characters that a match has taken once it is past this node
        self.accepts = False  # the outline has matched


def build(pattern: Pattern, rule: int) -> Node:
    """The first node of the pattern's automaton."""
    builder = _Builder(pattern, rule)
    return builder.build(pattern.outline, builder.accept, 0)


def reachable(nodes: list[Node], at_boundary: bool) -> list[Node]:
    """The nodes that test a character or accept, and can be reached without taking one."""
    found, seen, stack = [], set(nodes), list(nodes)
    while stack:
        node = stack.pop()
        if node.test is not None or node.accepts:
            found.append(node)
        elif at_boundary or not node.at_boundary:
            fresh = [each for each in node.following if each not in seen]
            seen.update(fresh)
            stack += fresh
    return found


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
                    after = self.build(items[index], after, depths[index])
                return after
            case syntax.Choice(options):
                return Node(self._rule, [self.build(each, after, depth) for each in options])
            case syntax.Repeat():
                return self._repeat(outline, after, depth)
            case syntax.WordBoundary():
                node = Node(self._rule, [after])
                node.at_boundary = self._knows_words
                return node
        return self.accept

    def _repeat(self, repeat: syntax.Repeat, after: Node, depth: float) -> Node:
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
            node = self.accept
        for _ in range(required):
            node = self.build(body, node, depth)
        return node

    def _takes_spaces(self, outline: Outline) -> bool:
        if isinstance(outline, syntax.Character):
            return bool(self._test(outline).matches(" "))
        return any(map(self._takes_spaces, _children(outline)))

    def _test(self, character: syntax.Character) -> CharacterTest:
        return _shared_test(character.source, self._flags, self._inner_flags)


def _children(outline: Outline) -> tuple[Outline, ...]:
    match outline:
        case syntax.Sequence(children) | syntax.Choice(children):
            return children
        case syntax.Repeat(body):
            return (body,)
    return ()


def _size(outline: Outline) -> int:
    """About how many nodes `outline` makes."""
    if isinstance(outline, syntax.Repeat):
        return _size(outline.body) * (outline.least + 1)
    return sum(map(_size, _children(outline))) or 1
