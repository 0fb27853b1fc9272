"""Follows the outlines of any number of patterns at once, at one dictionary lookup a character.

`regex` backtracks, and takes one pattern at a time. So it is asked only about the places where
this automaton has seen an outline match, which most text never has. The automaton is a DFA whose
states are made when they are first needed, and all streams with the same patterns share it.
"""

from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from typing import Literal

from lmwire.guards.patterns import nfa
from lmwire.guards.patterns.nfa import Node
from lmwire.guards.patterns.pattern import Pattern, compile_regex

_UNBOUNDED = (1 << 30) - 1
_MAX_LITERALS = 16  # past this, looking for each in turn is slower than the automaton
_MAX_EDGES = 50_000  # past this the states are forgotten, and made again as needed

# The matches in progress that began at one offset, as the nodes that took their last character.
Group = frozenset[Node]
# Given where each group began, and then the current offset, it says where the next ones did.
Regroup = Callable[[tuple[int, ...]], tuple[int, ...]]
# A pattern whose outline has matched, and the oldest group that it was in; -1 is a new group.
Hit = tuple[int, int]
# In place of a Regroup, None says that no group has moved, and True that the only one is new.
Edge = tuple["State", Regroup | Literal[True] | None, tuple[Hit, ...]]

_NEW: Group = frozenset()  # stands for the matches that begin at the current character


class State:
    """The groups in progress, oldest first."""

    __slots__ = ("after_word", "depth", "edges", "groups")

    def __init__(self, groups: tuple[Group, ...], after_word: bool) -> None:
        self.edges: dict[str, Edge] = {}  # by character; `Automaton.add_edge` makes the others
        self.groups = groups
        self.after_word = after_word
        # No match in progress is longer than this.
        depth = max((node.depth for group in groups for node in group), default=0)
        self.depth = int(min(depth, _UNBOUNDED))


class Automaton:
    """Get one from `automaton_for`. A rule is a pattern's index among those given."""

    def __init__(self, patterns: tuple[Pattern, ...]) -> None:
        firsts = [nfa.build(pattern, rule) for rule, pattern in enumerate(patterns)]
        # The rules whose outline says nothing, so that `regex` must look everywhere.
        self.blind = [first.rule for first in firsts if _accepts([first])]
        self.context = max(pattern.context for pattern in patterns)
        self._firsts = [first for first in firsts if first.rule not in self.blind]
        literals = {pattern.literal for pattern in patterns}
        self._literals = None if "" in literals or len(literals) > _MAX_LITERALS else literals
        openings = {pattern.opening for pattern in patterns}
        self._openings = () if "" in openings or len(openings) > _MAX_LITERALS else tuple(openings)
        self._is_word = compile_regex(r"\w").match
        self._states: dict[tuple[tuple[Group, ...], bool], State] = {}
        self._steps: dict[tuple[Group, str, bool], tuple[Group, frozenset[int]]] = {}
        self._choices: dict[tuple[Group, bool], dict[nfa.CharacterTest, list[Node]]] = {}
        self._last: dict[Node, bool] = {}
        self._edges = 0
        self.start = State((), after_word=False)

    def lacks_literals(self, text: str) -> bool:
        """Whether a text lacks something that each pattern needs, even with escapes decoded."""
        if self._literals is None or "\\u" in text:
            return False
        return not any(map(text.__contains__, self._literals))

    def idle_length(self, text: str) -> int:
        """How much of a text can be skipped, if no match is in progress before it.

        One character is left before the first place where a match may begin, for a `\\b`.
        """
        if not self._openings:
            return 0
        first = len(text)
        for opening in self._openings:
            at = text.find(opening)
            if at < 0:
                at = len(text) - len(opening) + 1  # the text may end in a part of it
            if at < first:
                first = at
        return first - 1 if first > 0 else 0

    def rules_out(self, text: str) -> bool:
        """True if no pattern can match in a whole text, read as it stands or as JSON."""
        if self.lacks_literals(text):
            return True
        if "\\" in text or self.blind:
            return False
        state = self.start
        for character in text:
            try:
                state, _, hits = state.edges[character]
            except KeyError:
                state, _, hits = self.add_edge(state, character)
            if hits:
                return False
        return True

    def add_edge(self, state: State, character: str) -> Edge:
        """Where `character` leads. A rule that is hit starts afresh, as `regex` takes over."""
        self._count_edge()
        is_word = bool(self._is_word(character))
        sources = [*enumerate(state.groups), (-1, _NEW)]
        steps = [self._step(group, character, is_word != state.after_word) for _, group in sources]
        hit_rules = frozenset().union(*(rules for _, rules in steps))
        hits: dict[int, int] = {}
        groups: dict[int, Group] = {}
        seen: set[Node] = set()
        for (index, _), (nodes, _) in zip(sources, steps, strict=True):
            if hit_rules:
                hits = {node.rule: index for node in nodes if node.rule in hit_rules} | hits
                nodes = frozenset(node for node in nodes if node.rule not in hit_rules)
            # Where two groups meet at a node, the older one stands for both.
            if nodes := nodes - seen:
                groups[index] = nodes
                seen |= nodes
        regroup: Regroup | Literal[True] | None = None
        if not hits and list(groups) == [-1]:
            regroup = True
        elif hits or list(groups) != list(range(len(groups))):
            regroup = itemgetter(*groups, -1, -1)  # with two or more, it always gives a tuple
        edge = self._state(tuple(groups.values()), is_word), regroup, tuple(hits.items())
        state.edges[character] = edge
        return edge

    def _state(self, groups: tuple[Group, ...], after_word: bool) -> State:
        state = self._states.get((groups, after_word))
        if state is None:
            state = self._states[groups, after_word] = State(groups, after_word)
        return state

    def _step(
        self, group: Group, character: str, at_boundary: bool
    ) -> tuple[Group, frozenset[int]]:
        """The nodes after `group` that take `character`, and the rules that then accept."""
        step = self._steps.get((group, character, at_boundary))
        if step is None:
            nodes: list[Node] = []
            for test, testing in self._choices_after(group, at_boundary).items():
                if test.matches(character):
                    nodes += testing
            step = frozenset(nodes), frozenset(node.rule for node in nodes if self._is_last(node))
            self._steps[group, character, at_boundary] = step
        return step

    def _choices_after(
        self, group: Group, at_boundary: bool
    ) -> dict[nfa.CharacterTest, list[Node]]:
        choices = self._choices.get((group, at_boundary))
        if choices is None:
            following = [node.following[0] for node in group] or self._firsts
            choices = {}
            for node in nfa.reachable(following, at_boundary):
                if node.test is not None:
                    choices.setdefault(node.test, []).append(node)
            self._choices[group, at_boundary] = choices
        return choices

    def _is_last(self, node: Node) -> bool:
        last = self._last.get(node)
        if last is None:
            last = self._last[node] = _accepts(node.following)
        return last

    def _count_edge(self) -> None:
        self._edges += 1
        if self._edges > _MAX_EDGES:
            states, self._states = self._states, {}
            self._steps, self._choices, self._edges = {}, {}, 0
            for state in [self.start, *states.values()]:
                state.edges.clear()


def _accepts(nodes: list[Node]) -> bool:
    return any(node.accepts for node in nfa.reachable(nodes, at_boundary=True))


@lru_cache(maxsize=32)
def automaton_for(patterns: tuple[Pattern, ...]) -> Automaton:
    """The automaton that all streams with these patterns share."""
    return Automaton(patterns)
