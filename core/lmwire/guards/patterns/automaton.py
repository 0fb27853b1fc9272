"""Follows the outlines of any number of patterns at once, at one dictionary lookup a character.

`regex` backtracks, and takes one pattern at a time. So it is asked only about the places where
this automaton has seen an outline match, which most text never has. The automaton is a DFA whose
states are made when they are first needed, and all streams with the same patterns share it.

What it remembers only saves work: a character leads to the same groups and hits whether its edge
was there or not. So it can forget everything when it has grown too big, and no stream's outcome
depends on what other streams have read.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from operator import itemgetter
from typing import Literal

from lmwire.guards.patterns.nfa import Nfa, Nodes
from lmwire.guards.patterns.pattern import Pattern, compile_regex

_UNBOUNDED = (1 << 30) - 1
_MAX_LITERALS = 16  # past this, looking for each in turn is slower than the automaton
_MAX_GROUPS = 32  # in one state. It bounds the work of making an edge.
_SLICE = 64  # a new group is put together from slices of this many nodes, which recur

# Past this, all is forgotten and made again as needed. The sizes are CPython's, roughly.
_MAX_BYTES = 16_000_000
_EDGE_BYTES = 230
_STATE_BYTES = 600

# Given where each group began, and then the current offset, it says where the next ones did.
Regroup = Callable[[tuple[int, ...]], tuple[int, ...]]
# A pattern whose outline has matched, and the oldest group that it was in; -1 is a new group.
Hit = tuple[int, int]
# Characters that no pattern tells apart: one of them, the nodes that take it, and if it is a `\w`.
_Kind = tuple[str, Nodes, bool]
# In place of a Regroup, None says that no group has moved, and True that the only one is new.
Edge = tuple["State", Regroup | Literal[True] | None, tuple[Hit, ...]]
# Where a state's edges lead, for those that have no hit. It is twice as quick to follow as they.
Quiet = dict[str, "Quiet"]


class Group:
    """The matches in progress that began at one offset."""

    __slots__ = ("depth", "following", "nodes")

    def __init__(self, nodes: Nodes, following: tuple[Nodes, Nodes], depth: float) -> None:
        self.nodes = nodes  # that took their last character
        self.following = following  # that can take their next: away from a `\b`, and at one
        self.depth = depth  # none of the matches is longer than this


class State:
    """The groups in progress, oldest first."""

    __slots__ = ("after_word", "depth", "edges", "groups", "quiet")

    def __init__(self, groups: tuple[Group, ...], after_word: bool) -> None:
        self.edges: dict[str, Edge] = {}  # by character; `Automaton.add_edge` makes the others
        self.quiet: Quiet = {}
        self.groups = groups
        self.after_word = after_word
        # No match in progress is longer than this.
        depth = max([group.depth for group in groups], default=0)
        self.depth = int(min(depth, _UNBOUNDED))


class Automaton:
    """Get one from `automaton_for`. A rule is a pattern's index among those given."""

    def __init__(self, patterns: tuple[Pattern, ...]) -> None:
        self._nfa = Nfa(patterns)
        # The rules whose outline says nothing, so that `regex` must look everywhere.
        self.blind = self._nfa.blind
        self.context = max(pattern.context for pattern in patterns)
        self.start = State((), after_word=False)
        self._literals = _if_few({pattern.literal for pattern in patterns})
        self._openings = _if_few({pattern.opening for pattern in patterns})
        self._is_word = compile_regex(r"\w").match
        self._beginning = Group(0, self._nfa.first, 0)  # the matches that begin at a character
        self._states: dict[tuple[tuple[Group, ...], bool], State] = {((), False): self.start}
        self._groups: dict[Nodes, Group] = {}
        self._kinds: dict[str, _Kind] = {}
        self._examples: dict[tuple[Nodes, bool], _Kind] = {}
        self._bytes = 0

    def lacks_literals(self, text: str) -> bool:
        """Whether a text lacks something that each pattern needs, even with escapes decoded."""
        if not self._literals or "\\u" in text:
            return False
        return not any(map(text.__contains__, self._literals))

    def skip(self, state: State, text: str) -> tuple[int, State]:
        """The fast path for a long text: how much of it needs no closer look, and the state there.

        No match is in progress at that place, unless it is the text's start.
        """
        if self._openings and not state.groups:
            return self.idle_length(text), state
        end = text.rfind(" ") + 1  # a space ends nearly every match in progress
        if _follow(state.quiet, text[:end]) is self.start.quiet:
            return end, self.start
        return 0, state

    def idle_length(self, text: str) -> int:
        """How much of a text lacks what each match opens with, if no match is in progress.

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
        if self._literals and self.lacks_literals(text):
            return True
        if "\\" in text or self.blind:
            return False
        is_quiet = _follow(self.start.quiet, text) is not None
        return is_quiet or next(self._hits_in(text), None) is None

    def rules_for(self, text: str) -> list[int]:
        """The rules that may match in a whole text, as it stands. One may be listed again."""
        if self._literals and self.lacks_literals(text):
            return self.blind
        if _follow(self.start.quiet, text) is not None:
            return self.blind
        return self.blind + [rule for hits in self._hits_in(text) for rule, _ in hits]

    def idle_after(self, character: str) -> State:
        """The state with no match in progress, when that was the last character."""
        _, _, is_word = self._kinds.get(character) or self._add_kind(character)
        return self._state((), is_word)

    def deepest_rule(self, state: State) -> int:
        """The rule whose match in progress can be the longest. Of equals, it is the first."""
        nodes = [node for group in state.groups for node in self._nfa.members(group.nodes)]
        if not nodes:
            return 0
        return min(nodes, key=lambda node: (-node.depth, node.rule)).rule

    def add_edge(self, state: State, character: str) -> Edge:
        """Where `character` leads."""
        if self._bytes > _MAX_BYTES:
            self._forget()
        example, taking, is_word = self._kinds.get(character) or self._add_kind(character)
        edge = state.edges.get(example) or self._step(state, taking, is_word)
        state.edges[character] = state.edges[example] = edge
        following, _, hits = edge
        if not hits:
            state.quiet[character] = state.quiet[example] = following.quiet
        self._bytes += _EDGE_BYTES
        return edge

    def _hits_in(self, text: str) -> Iterator[tuple[Hit, ...]]:
        state = self.start
        for character in text:
            try:
                state, _, hits = state.edges[character]
            except KeyError:
                state, _, hits = self.add_edge(state, character)
            if hits:
                yield hits

    def _step(self, state: State, taking: Nodes, is_word: bool) -> Edge:
        at_boundary = is_word != state.after_word
        moved: dict[int, Nodes] = {}  # by the index of the group that they come from
        free = taking
        for index, group in [*enumerate(state.groups), (-1, self._beginning)]:
            # Where two groups meet at a node, the older one stands for both.
            if nodes := group.following[at_boundary] & free:
                moved[index] = nodes
                free ^= nodes
        hits: tuple[Hit, ...] = ()
        if last := (taking ^ free) & self._nfa.last:
            hits, moved = self._take_hits(last, moved)
        if len(moved) > _MAX_GROUPS:
            # The newest joins the one before. To seem older only holds its text a little longer.
            _, newest = moved.popitem()
            moved[next(reversed(moved))] |= newest
        groups = tuple([self._group(nodes) for nodes in moved.values()])
        return self._state(groups, is_word), _regroup(list(moved), hits), hits

    def _take_hits(
        self, last: Nodes, moved: dict[int, Nodes]
    ) -> tuple[tuple[Hit, ...], dict[int, Nodes]]:
        """The hits, and what is left of the groups. `regex` takes over a rule that is hit."""
        hits = []
        for rule in sorted({node.rule for node in self._nfa.members(last)}):
            own = self._nfa.of_rule[rule]
            oldest = next(index for index, nodes in moved.items() if nodes & own)
            hits.append((rule, oldest))
            moved = {index: rest for index, nodes in moved.items() if (rest := nodes & ~own)}
        return tuple(hits), moved

    def _state(self, groups: tuple[Group, ...], after_word: bool) -> State:
        state = self._states.get((groups, after_word))
        if state is None:
            state = self._states[groups, after_word] = State(groups, after_word)
            self._bytes += _STATE_BYTES + 16 * len(groups)
        return state

    def _group(self, nodes: Nodes) -> Group:
        group = self._groups.get(nodes)
        if group is None:
            group = self._groups[nodes] = self._new_group(nodes)
            self._bytes += _STATE_BYTES + sum(map(int.__sizeof__, (nodes, *group.following)))
        return group

    def _new_group(self, nodes: Nodes) -> Group:
        """A hundred rules that open with `[\\w.-]*` are all in most groups, so reuse their part."""
        slices = _slices(nodes)
        if len(slices) == 1:
            depth = max(node.depth for node in self._nfa.members(nodes))
            return Group(nodes, self._nfa.after(nodes), depth)
        parts = [self._group(each) for each in slices]
        away = at_boundary = 0
        for part in parts:
            away |= part.following[False]
            at_boundary |= part.following[True]
        return Group(nodes, (away, at_boundary), max([part.depth for part in parts]))

    def _add_kind(self, character: str) -> _Kind:
        taking, is_word = self._nfa.taking(character), bool(self._is_word(character))
        kind = self._examples.setdefault((taking, is_word), (character, taking, is_word))
        self._kinds[character] = kind
        self._bytes += _EDGE_BYTES
        return kind

    def _forget(self) -> None:
        """A stream that is in one of the old states makes its next edge again, and goes on."""
        states = list(self._states.values())
        self._states = {((), False): self.start}
        self._groups, self._kinds, self._bytes = {}, {}, 0
        for state in states:
            state.edges.clear()  # they form cycles, which would wait for the collector
            state.quiet.clear()


def _follow(quiet: Quiet, text: str) -> Quiet | None:
    """Where a text leads. None if an edge on the way has a hit, or has not been made yet."""
    try:
        for character in text:
            quiet = quiet[character]
    except KeyError:
        return None
    return quiet


def _if_few(literals: set[str]) -> tuple[str, ...]:
    """The patterns' literals, if each pattern has one and they are worth looking for."""
    if "" in literals or len(literals) > _MAX_LITERALS:
        return ()
    return tuple(literals)


def _slices(nodes: Nodes) -> list[Nodes]:
    slices = []
    while nodes:
        shift = (nodes.bit_length() - 1) // _SLICE * _SLICE
        slices.append(nodes >> shift << shift)
        nodes ^= slices[-1]
    return slices


def _regroup(sources: list[int], hits: tuple[Hit, ...]) -> Regroup | Literal[True] | None:
    """`sources` has, for each group after an edge, its index before."""
    if not hits and sources == [-1]:
        return True
    if not hits and sources == list(range(len(sources))):
        return None
    return itemgetter(*sources, -1, -1)  # with two or more, it always gives a tuple


@lru_cache(maxsize=32)
def automaton_for(patterns: tuple[Pattern, ...]) -> Automaton:
    """The automaton that all streams with these patterns share."""
    return Automaton(patterns)
