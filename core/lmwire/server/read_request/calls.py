"""Ids for tool calls, on wires that pair a result with its call by order, and perhaps by name."""

from collections import OrderedDict, defaultdict


class CallIds:
    """An id depends only on the calls before it, so a cached prefix stays valid."""

    def __init__(self) -> None:
        self._count = 0
        self._waiting: defaultdict[str | None, OrderedDict[str, None]] = defaultdict(OrderedDict)
        self._answering = False

    def call(self, name: str | None = None, id: str | None = None) -> str:
        """The id of the next call: its own if it has one."""
        if self._answering:  # a call that an earlier round left unanswered stays so
            self._waiting.clear()
            self._answering = False
        self._count += 1
        id = id or f"call_{self._count}"
        self._waiting[name][id] = None
        return id

    def answer(self, name: str | None = None, id: str | None = None) -> str | None:
        """The id of the call that a result answers, or None if no call of that name waits."""
        self._answering = True
        waiting = self._waiting[name]
        if not waiting:
            return None
        if id is None or id not in waiting:
            return waiting.popitem(last=False)[0]
        del waiting[id]
        return id
