"""The system prompt, as the one text that wires take."""

from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.turns import is_blank
from lmwire.vocabulary.jsontext.text import json_text
from lmwire.vocabulary.parts import CitationPart, DataPart, MediaPart, Part, TextPart


def system_text(draft: Draft, blank: bool = False) -> str:
    """The system prompt as one string, which is empty if there is none.

    `blank` says whether the wire takes one that is only white space.
    """
    system = given_system_text(draft) if draft.model.takes_system else ""
    return "" if system.isspace() and not blank else system


def given_system_text(draft: Draft) -> str:
    """The system prompt as one string, whether or not the model has a place for it."""
    system = draft.request.system or ""
    if not isinstance(system, str):
        for part in system:
            if isinstance(part, MediaPart):
                draft.refuse(f"system[{part.type}]", "a system prompt is text only")
        system = "\n".join(filter(None, [as_text(part).text for part in system]))
    return system


def split_system(draft: Draft, system: str) -> list[str]:
    """The system prompt's text, for a wire that is about to mark it. The mark goes on the first."""
    count, parts = draft.take("cache.system_parts"), draft.request.system
    if count is None or parts is None or isinstance(parts, str):
        return [system]
    fixed = "\n".join(filter(None, [as_text(part).text for part in parts[:count]]))
    changing = system[len(fixed) + 1 :]
    if is_blank(fixed) or is_blank(changing):
        return [system]
    return [fixed, changing]


def as_text(part: Part) -> TextPart:
    """Data, a citation or a text, as a text with no state."""
    if isinstance(part, DataPart):
        return TextPart(json_text(part.value))
    if isinstance(part, CitationPart):
        return TextPart(" — ".join(filter(None, (part.title, part.url, part.text))))
    assert isinstance(part, TextPart)  # the callers have dealt with every other kind
    return TextPart(part.text)
