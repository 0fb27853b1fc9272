"""Expected against actual.

An expected dict names only the keys that matter, None means absent, and a list must match
item for item. A `Want` stands for whatever a plain value cannot say.
"""

import json
from collections.abc import Callable, Iterator
from os.path import commonprefix
from typing import Any, NamedTuple

_DEEPEST = 260  # a little past the default of `Limits.nesting`
_SHOWN = 300  # characters of one value in a report


class Want(NamedTuple):
    description: str
    holds: Callable[[Any], bool]


class Difference(NamedTuple):
    path: str
    expected: object
    actual: object


def shallow(value: Any, depth: int = _DEEPEST) -> Any:
    """A subject's JSON without its deepest values. Python parses more deeply than it recurses."""
    if not isinstance(value, list | dict):
        return value
    if not depth:
        return "(nested too deeply)"
    if isinstance(value, list):
        return [shallow(item, depth - 1) for item in value]
    return {key: shallow(item, depth - 1) for key, item in value.items()}


def differences(
    expected: object, actual: object, path: str = "", *, whole: bool = False
) -> Iterator[Difference]:
    """With `whole`, keys that are not expected count too."""
    if isinstance(expected, Want):
        if not expected.holds(actual):
            yield Difference(path, expected, actual)
    elif isinstance(expected, dict) and isinstance(actual, dict):
        keys = {**expected, **actual} if whole else expected
        for key in keys:
            inner = f"{path}.{key}".removeprefix(".")
            pair = expected.get(key), actual.get(key)
            if whole and (key in expected) != (key in actual):  # null is not absence here
                yield Difference(inner, *pair)
            else:
                yield from differences(*pair, inner, whole=whole)
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for at, item in enumerate(expected):
            yield from differences(item, actual[at], f"{path}[{at}]", whole=whole)
    elif expected != actual or isinstance(expected, bool) != isinstance(actual, bool):
        # Python holds that True equals 1, and JSON does not.
        yield Difference(path, expected, actual)


def spell(value: object) -> str:
    """A value as a report shows it."""
    return "absent" if value is None else _spell(value)


def _spell(value: object) -> str:
    if isinstance(value, Want):
        return value.description
    if isinstance(value, list):
        return f"[{', '.join(map(_spell, value))}]"
    if isinstance(value, dict):
        members = (f"{_spell(key)}: {_spell(item)}" for key, item in value.items())
        return "{" + ", ".join(members) + "}"
    return json.dumps(value, ensure_ascii=False)


def exactly(expected: object) -> Want:
    """For JSON in which a key too many is a fault too, such as a call's arguments."""
    description = json.dumps(expected, ensure_ascii=False)
    return Want(description, lambda actual: not any(differences(expected, actual, whole=True)))


def one_of(*choices: object) -> Want:
    return Want(
        " or ".join(map(spell, choices)),
        lambda actual: any(not any(differences(choice, actual)) for choice in choices),
    )


def anything_but(value: object) -> Want:
    return Want(f"anything but {spell(value)}", lambda actual: actual != value)


def holding(text: str) -> Want:
    """For a string, or for the JSON of anything else."""
    spellings = (text, json.dumps(text, ensure_ascii=False)[1:-1])
    return Want(f"holding {spell(text)}", lambda actual: any(s in spell(actual) for s in spellings))


def lacking(text: str) -> Want:
    return Want(f"without {spell(text)}", lambda actual: not holding(text).holds(actual))


def spelt(difference: Difference) -> tuple[str, str]:
    """Long values are shown from shortly before the place where they part."""
    expected, actual = spell(difference.expected), spell(difference.actual)
    parting = len(commonprefix([expected, actual]))  # noqa: RUF071 - these are no paths
    if parting > _SHOWN // 2:
        expected, actual = ("..." + text[parting - 40 :] for text in (expected, actual))
    return clip(expected), clip(actual)


def clip(text: str) -> str:
    """A value, short enough for a report."""
    return text if len(text) <= _SHOWN else text[:_SHOWN] + "..."
