"""From the values that masks have found in a request's texts, to those texts with placeholders."""

from collections.abc import Container, Iterator, Mapping, Sequence

from msgspec.structs import replace

from lmwire.guards.json_answer import encode
from lmwire.guards.patterns.readings import JsonLexer
from lmwire.guards.request.mask import RESTORABLE, Mask
from lmwire.guards.request.placeholders import (
    DIGEST,
    Hidden,
    Placeholders,
    placeholder,
    reaches_json_string,
    shape_of,
)
from lmwire.guards.request.search import Corpus, Value

Found = dict[str, list[Value]]  # by the text that they are in
Masked = tuple[str, list[int]]  # a text, and the mask behind each placeholder in it


class Masking:
    """`corpus` has every text of the request. `models_own` are those that the model wrote."""

    def __init__(
        self,
        masks: Sequence[Mask],
        corpus: Corpus,
        models_own: Container[str],
        placeholders: Placeholders,
    ) -> None:
        self._masks, self._models_own, self._placeholders = masks, models_own, placeholders
        self._corpus = corpus

    def apply(self, found: Found) -> dict[str, Masked]:
        """The texts that change. A value that is found once is replaced wherever it occurs."""
        found = {text: found[text] for text in self._corpus.texts if text in found}
        given = _by_value({text: found[text] for text in found if text not in self._models_own})
        self._add_look_alikes(given)
        spans = self._occurrences(given)
        new = {
            text: _not_already_known(values, spans.get(text, []))
            for text, values in found.items()
            if text in self._models_own
        }
        invented = {text: value for text, value in _by_value(new).items() if text not in given}
        for more in (self._occurrences(invented), found | new):
            for text, values in more.items():
                spans.setdefault(text, []).extend(values)
        minds_json = any(_is_escaped(text, value) for text in spans for value in spans[text])
        first = given | invented
        return {
            text: self._masked(text, spans[text], first, minds_json)
            for text in self._corpus.texts
            if spans.get(text)
        }

    def _add_look_alikes(self, values: dict[str, Value]) -> None:
        """Text that is one of this request's placeholders is masked too, to come back as it is."""
        labels = {value.label for value in values.values()}
        if not (labels and DIGEST.search(self._corpus.joined)):
            return
        texts = [text for text in self._corpus.texts if text not in self._models_own]
        present = set(shape_of(labels).findall("\0".join(texts)))
        waiting = list(values.values()) if present else []
        for value in waiting:  # the list grows as it is read
            mask = self._masks[value.rule]
            name = placeholder(mask.key, value.label, value.text)
            # Under a narrower `on`, the caller is given placeholders, and rightly sends them back.
            if name in present and name not in values and mask.restores == RESTORABLE:
                values[name] = replace(value, text=name)
                waiting.append(values[name])

    def _occurrences(self, values: Mapping[str, Value]) -> Found:
        found: Found = {}
        for text, start, end, string in self._corpus.occurrences(values):
            found.setdefault(text, []).append(replace(values[string], start=start, end=end))
        return found

    def _masked(
        self, text: str, spans: list[Value], first: Mapping[str, Value], minds_json: bool
    ) -> Masked:
        lexer = JsonLexer(is_json=False)
        pieces: list[str] = []
        rules, done = [], 0
        for group, end in _overlapping(spans):
            lead = first[group[0].text]  # so that one value has one label
            before, spelling = text[done : group[0].start], text[group[0].start : end]
            hidden = Hidden(lead.label, spelling, lead.rule, RESTORABLE)
            for value in group:
                hidden.rule = max(hidden.rule, value.rule)
                hidden.restores &= self._masks[value.rule].restores
            if minds_json and reaches_json_string(lexer, before):
                if end == group[0].end:
                    hidden.value = group[0].text
                if text not in self._models_own:  # which has whichever spelling was restored
                    hidden.in_json = spelling
            pieces += before, self._placeholders.add(self._masks[lead.rule].key, hidden)
            rules.append(lead.rule)
            done = end
        return "".join(pieces) + text[done:], rules


def _by_value(found: Found) -> dict[str, Value]:
    """The first finding of each value."""
    first: dict[str, Value] = {}
    for values in found.values():
        for value in values:
            first.setdefault(value.text, value)
    return first


def _not_already_known(values: list[Value], known: list[Value]) -> list[Value]:
    """In the model's own words, a known value is a placeholder that was restored.

    With the words beside it, as in `ann@example.com.Then`, it may look like a longer value. To
    mask that would give the provider other text than its model wrote and signed.
    """
    taken = {(each.label, at) for each in known for at in range(each.start, each.end)}
    return [
        value
        for value in values
        if taken.isdisjoint([(value.label, at) for at in range(value.start, value.end)])
    ]


def _is_escaped(text: str, value: Value) -> bool:
    """Whether JSON spells the value otherwise than prose does."""
    return not (text[value.start : value.end] == value.text == encode(value.text))


def _overlapping(spans: list[Value]) -> Iterator[tuple[list[Value], int]]:
    """Each run of values that overlap, with its end. One placeholder stands for all of it."""
    group: list[Value] = []
    end = 0
    for span in sorted(spans, key=lambda span: (span.start, -span.end, len(span.text))):
        if group and span.start >= end:
            yield group, end
            group = []
        group.append(span)
        end = max(end, span.end)
    yield group, end
