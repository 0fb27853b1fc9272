"""The keyword arguments that the supervisor and the drivers pass on to each machine."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from lmwire.guards.chunking import Chunking
from lmwire.guards.requirements import RequirementLike
from lmwire.pipeline.think_tags import ThinkTags
from lmwire.vocabulary.limits import Limits


class MachineOptions(TypedDict, total=False):
    """The options that each attempt's `StreamMachine` gets."""

    chunking: Chunking | None
    requirements: Sequence[RequirementLike]
    hold: bool
    think_tags: ThinkTags
    limits: Limits
    record_content: bool


def refuse_unknown_options(function: str, given: Mapping[str, object], known: Any) -> None:
    """Raise as Python would, in the name of the function that the user called."""
    for name in given:
        if name not in known.__optional_keys__:
            raise TypeError(f"{function}() got an unexpected keyword argument {name!r}")
