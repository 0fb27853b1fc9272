"""Searches all of a frame that is not content, and takes out what must not leave.

That is what a pattern matches, even across frames, and whatever repeats text that a stage took out
of the answer: a quotation, a copy in a field that lmwire does not know, or its tokens.
"""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from lmwire.pipeline.carry.content import PLACES, Content, Leaf, streams
from lmwire.pipeline.carry.waiting import WaitingFrame
from lmwire.pipeline.stage import Gate
from lmwire.vocabulary.jsontext.text import json_text

WITHHELD = "[withheld]"
_WORD = re.compile(r"\w[\w@+-]*(?:\.[\w@+-]+)*")
_REACH = 256  # characters of earlier frames, or of the text around an edit, that are looked at
_LONGEST_LABEL = 100
_MOST_KEYS = 1024
# A client cannot read a frame without its keys and labels, so the wires' own are never searched.
_LABEL_KEY = re.compile(r"type|role|object|status|phase|format|modality|\w*[rR]eason")
_LABEL_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^._-]")
_WIRE_WORDS = frozenset(
    """added annotation annotations answer args arguments assistant at audio block bytes cache
    cached call caller calls candidate candidates char chat choices chunk citation citations cited
    code commentary completed completion content count created creation custom data delta details
    direct document done encrypted end error filter final fingerprint finish format function id in
    incomplete index input item json length location logprob logprobs max message metadata modality
    model name number object output page part partial parts pause phase ping progress prompt read
    reason reasoning redacted refusal response result role safety search sequence server service
    signature start status stop summary system text thinking thought thoughts tier title token
    tokens tool top total turn type url usage use version web""".split()  # noqa: SIM905
)
# Numbers that count or place something, and which a pattern of digits would match by chance.
_COUNTER = re.compile(
    r"(?i).*(index|indices|tokens|count|_at|time|_ms|cost|logprobs?|probability|scores?|ticks)"
    r"|created|sequence_number|bytes|token_?ids?"
)
_ESCAPED_KEYS = ("partial_json", "arguments", "delta")  # a value might break the JSON in these
_CALL_COPIES = ("diff", "command")  # Responses repeats these parts of a call in frames of their own
_SEARCHED = frozenset({str, int, float})
_TOOL_KEYS = frozenset({"input", "args", "arguments"})  # of JSON whose keys a tool has chosen
_NAME_KEY = re.compile(r"(.*_)?id|.*Id|model(Version)?|name|obfuscation|padding|p")


class _KeyTest(dict[str, bool]):
    """`test[key]` asks about a key or a label. All answers have the same few, so it remembers."""

    def __init__(self, test: Callable[[str], object]) -> None:
        self._test = test

    def __missing__(self, key: str) -> bool:
        if len(self) > _MOST_KEYS:
            self.clear()
        result = bool(self._test(key))
        if len(key) <= _LONGEST_LABEL:
            self[key] = result
        return result


def _has_only_wire_words(text: str) -> bool:
    if len(text) > _LONGEST_LABEL:
        return False
    return all(word.lower() in _WIRE_WORDS for word in _LABEL_WORDS.findall(text))


_IS_WIRE_WORD = _KeyTest(_has_only_wire_words)
_IS_COUNTER = _KeyTest(_COUNTER.fullmatch)
# Its value identifies something, and so is neither a fragment nor a quotation.
_IS_NAME = _KeyTest(lambda key: _NAME_KEY.fullmatch(key) or _LABEL_KEY.fullmatch(key))


class Scrubber:
    """Follows the frames of one answer. `signatures` are those that the guards have released."""

    def __init__(self, guards: Gate | None, signatures: set[str]) -> None:
        self.has_lost_scores = False  # a stage kept back some log probabilities
        self._signatures = signatures
        self._guards = guards if guards is not None and guards.has_patterns else None
        self._placeholders = () if guards is None else guards.placeholders
        self._masks = guards if self._placeholders else None
        self._passed: set[str] = set()
        self._trails: dict[tuple[str, ...], tuple[str, str]] = {}  # the end so far, and last piece
        self._latest: dict[tuple[str, ...], str] = {}  # by path, of the frames that were read
        self._changed: dict[Content, set[str]] = {}  # with the words around its edits

    def note_edit(self, content: Content, start: int, end: int) -> None:
        """This part of the original was not released as it was read."""
        around = content.original[max(start - _REACH, 0) : end + _REACH]
        words = self._changed.setdefault(content, set())
        words.update(word for word in _WORD.findall(around) if len(word) > 2)

    def may_go_on(self, frame: WaitingFrame) -> bool:
        """Whether a frame that streams text also has what may be a fragment of something else.

        That is a string beside the text, or one that changes from frame to frame.
        """
        if self._guards is None:
            return False
        leaves = [leaf for leaf in frame.leaves if type(leaf.value) is str and leaf.value]
        beside = [leaf.path[:-1] for leaf in leaves if leaf.path[-1] in PLACES and streams(leaf)]
        strings = {leaf.path: leaf.value for leaf in leaves if self._is_loose(leaf)}
        is_open = any(
            path in self._latest or any(path[: len(outer)] == outer for outer in beside)
            for path, text in strings.items()
            if self._latest.get(path) != text
        )
        self._latest |= strings
        return is_open and bool(beside)

    def scrub(self, frames: list[list[Leaf]]) -> list[list[str]]:
        """Scrub frames that leave together. Returns, for each, the paths of what was changed."""
        changed = {
            content: words for content, words in self._changed.items() if content.is_changed()
        }
        if self._guards is None and not (changed or self.has_lost_scores):
            return [[] for _ in frames]
        edits: dict[int, Any] = {}  # by the id of the leaf
        if self._guards is not None:
            self._search_joined(frames, edits)
        return [self._scrub_frame(leaves, edits, changed) for leaves in frames]

    def restore(self, leaves: list[Leaf]) -> bool:
        """Give a mask's values back in citations, copies and the like. True if there were any."""
        if self._masks is None:
            return False
        has_changed = False
        for leaf in leaves:
            if leaf.scores or (type(leaf.holder) is dict and leaf.key not in leaf.holder):
                continue  # it may have been scrubbed away
            text, key = leaf.value, leaf.path[-1]
            if type(text) is not str or "_" not in text or key in _ESCAPED_KEYS:
                continue
            if not (leaf.is_content or leaf.in_thinking or _IS_NAME[key]):
                leaf.put(self._masks.restored(text, in_call=key in _CALL_COPIES))
                has_changed |= leaf.value != text
        return has_changed

    def mask_values(self, leaves: list[Leaf]) -> None:
        """Only apply the patterns, to each value by itself."""
        for leaf in leaves:
            if type(leaf.value) in _SEARCHED:
                leaf.put(self._searched(leaf))

    def label(self, name: str) -> str:
        """An event's name, or nothing if a pattern matches it."""
        return name if self._is_clean_key(name) else ""

    def masked(self, text: str) -> str:
        """A string with no match of any pattern in it."""
        if self._guards is None or text in self._passed:
            return text
        masked = self._guards.clean(text)
        if masked != text:
            return masked
        if "%" in text and self._guards.clean(decoded := unquote(text)) != decoded:  # as in a URL
            return WITHHELD
        self._passed.add(text)
        return text

    def _scrub_frame(
        self, leaves: list[Leaf], edits: dict[int, Any], changed: dict[Content, set[str]]
    ) -> list[str]:
        drops_scores = self.has_lost_scores or bool(changed)
        withheld: dict[str, None] = {}
        removals: list[tuple[Any, Any]] = []
        for leaf in leaves:
            if leaf.is_content:
                continue
            old = new = leaf.value
            if edits and id(leaf) in edits:
                new = edits[id(leaf)]
            elif type(old) in _SEARCHED:
                new = self._searched(leaf)
            if changed and type(new) is str and not _is_label(leaf):
                new = self._without_removed_text(leaf, new, changed)
            key = leaf.key
            has_bad_key = type(key) is str and not (_IS_WIRE_WORD[key] or self.masked(key) == key)
            if leaf.scores and (has_bad_key or new is not old or (drops_scores and old)):
                removals.append(leaf.scores)  # their bytes and ids would spell what a token did
            elif has_bad_key:
                removals.append((leaf.holder, leaf.key))
            elif new is not old:
                leaf.put(new)
            else:
                continue
            withheld[self._path_of(leaf)] = None
        for holder, key in removals:
            if key == "logprobs":  # Responses requires the list
                holder[key] = [] if type(holder.get(key)) is list else None
            else:
                holder.pop(key, None)
        return list(withheld)

    def _searched(self, leaf: Leaf) -> Any:
        """A string or a number itself, if no pattern matches it."""
        value, path = leaf.value, leaf.path
        if self._guards and type(value) is not float and not _TOOL_KEYS.isdisjoint(path[:-1]):
            masked = self._guards.clean(str(value), key=path[-1])
            if masked != str(value) and not self._is_blob(leaf):
                return masked
        if type(value) is not str:
            if _IS_COUNTER[path[-1]] or "usage" in path:
                return value
            return value if self.masked(str(value)) == str(value) else None
        if value in self._passed or self._is_blob(leaf):
            return value
        masked = self.masked(value)
        if masked == value or _is_label(leaf):
            return value
        if leaf.path[-1].endswith("id"):  # it must keep to the characters that providers allow
            return re.sub(r"[^\w-]", "_", masked)
        return masked

    def _without_removed_text(self, leaf: Leaf, text: str, changed: dict[Content, set[str]]) -> str:
        """A quotation of the original becomes empty. Any other string loses the words that went."""
        found = _WORD.findall(text)
        own_words = [word for word in found if word not in self._placeholders]
        # A short name or id may lie in the removed text by chance.
        may_quote = own_words == found and not _IS_NAME[leaf.path[-1]]
        for content, words in changed.items():
            quoted = json_text(text)[1:-1] if content.kind == "tool_call" else text
            if may_quote and quoted in content.original and quoted not in content.result:
                return ""
            gone = {word for word in words.intersection(own_words) if word not in content.result}
            if gone:
                text = _without_words(text, gone)
        return text

    def _search_joined(self, frames: list[list[Leaf]], edits: dict[int, Any]) -> None:
        """A string may be a fragment, so it is searched with those at its path in other frames."""
        pieces: dict[tuple[str, ...], list[Leaf]] = {}
        for leaves in frames:
            last = {leaf.path: leaf for leaf in leaves if type(leaf.value) is str}
            for path, leaf in last.items():
                if leaf.is_content or _IS_NAME[path[-1]]:
                    continue
                if leaf.value and not self._is_blob(leaf):
                    pieces.setdefault(path, []).append(leaf)
        for path, run in pieces.items():
            earlier, previous = self._trails.get(path, ("", ""))
            texts = [leaf.value for leaf in run]
            if len(texts[0]) > 4 and {previous or texts[0], *texts} == {texts[0]}:
                self._trails[path] = earlier or texts[0][-_REACH:], texts[0]
                continue  # a value that each frame repeats
            whole = earlier + "".join(texts)
            self._trails[path] = whole[-_REACH:], texts[-1]
            masked, head = self.masked(whole), self.masked(earlier)
            if masked != whole and masked != head + "".join(map(self.masked, texts)):
                edits.update(dict.fromkeys(map(id, run), ""))
                edits[id(run[0])] = masked[len(head) :] if masked.startswith(head) else WITHHELD

    def _is_loose(self, leaf: Leaf) -> bool:
        """Whether a string is neither content nor anything else that lmwire can tell."""
        key = leaf.path[-1]
        if key in PLACES or leaf.scores or _IS_NAME[key] or _IS_COUNTER[key]:
            return False
        return not self._is_blob(leaf)

    def _is_blob(self, leaf: Leaf) -> bool:
        if leaf.value in self._signatures:
            return True
        if self._guards is None or type(leaf.key) is not str:
            return False
        return self._guards.is_opaque(leaf.holder, leaf.key)

    def _is_clean_key(self, key: str) -> bool:
        return _IS_WIRE_WORD[key] or self.masked(key) == key

    def _path_of(self, leaf: Leaf) -> str:
        path = leaf.path
        if leaf.scores:
            path = path[: path.index(leaf.scores[1]) + 1]
        return ".".join(key if self._is_clean_key(key) else WITHHELD for key in path)


def _is_label(leaf: Leaf) -> bool:
    return bool(_LABEL_KEY.fullmatch(leaf.path[-1])) and _IS_WIRE_WORD[leaf.value]


def _without_words(text: str, words: set[str]) -> str:
    return _WORD.sub(lambda word: WITHHELD if word[0] in words else word[0], text)
