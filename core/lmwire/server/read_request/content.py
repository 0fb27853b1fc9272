"""A message's content, on wires where it is a string or a list of typed blocks."""

from collections.abc import Callable
from typing import Any

from lmwire.server.read_request.problems import invalid, refusal
from lmwire.server.read_request.shapes import Other
from lmwire.vocabulary.errors import LMWireError
from lmwire.vocabulary.parts import TextPart


def read_content(
    content: str | list[Any], field: str, read_block: Callable[[Any, str], Any]
) -> list[Any]:
    """The parts of some content. `read_block` takes a block and its field, and gives a part."""
    if isinstance(content, str):
        return [TextPart(content)]
    return [read_block(block, f"{field}[{index}]") for index, block in enumerate(content)]


def unreadable(block: Any, field: str) -> LMWireError:
    """The error for a block that can be no part of a prompt or of a tool's result."""
    if isinstance(block, Other):
        return refusal(f"{field}[{block.kind}]", "no part holds this type of content")
    return invalid(f"{field}.type", "only the assistant's messages hold this type of content")
