"""Where a developer's message may stand, for models that have rules about that."""

from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.history import as_user_turn
from lmwire.dialects.write_request.turns import Turn
from lmwire.vocabulary.parts import TextPart


def place_before_answers(draft: Draft, turns: list[Turn]) -> list[Turn]:
    """Claude takes one system message between a user's turn and the answer to it, and no other.

    An instruction first applies to the next answer, so moving it up to there changes nothing.
    """
    placed: list[Turn] = []
    waiting: list[Turn] = []
    for turn in turns:
        if turn.role == "developer":
            waiting.append(turn)
            continue
        if waiting and turn.role == "assistant":
            placed.append(_joined(draft, waiting, placed))
            waiting = []
        placed.append(turn)
    if waiting:
        placed.append(_joined(draft, waiting, placed))
    return placed


def _joined(draft: Draft, instructions: list[Turn], before: list[Turn]) -> Turn:
    parts = [part for turn in instructions for part in turn.parts]
    joined = Turn(instructions[-1].index, "developer", parts)
    follows_user = bool(before) and before[-1].role != "assistant"
    if follows_user and _is_text(joined):
        return joined
    return as_user_turn(draft, joined)


def keep_first_only(draft: Draft, turns: list[Turn]) -> list[Turn]:
    """Many chat templates take one system message, at the start. Later ones become user turns."""
    placed: list[Turn] = []
    for turn in turns:
        if turn.role != "developer" or not placed:
            placed.append(turn)
        elif placed[-1].role == "developer":
            text = "\n\n".join(placed[-1].texts() + turn.texts())
            placed[-1] = Turn(turn.index, "developer", [TextPart(text)])
        else:
            placed.append(as_user_turn(draft, turn))
    return placed


def _is_text(turn: Turn) -> bool:
    return all(type(part) is TextPart for part in turn.parts)
