"""The turns that are added for a model with rules about who speaks first, next and last."""

from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.turns import Turn, is_blank
from lmwire.vocabulary.parts import TextPart

_GO_ON = "Continue."
AFTER_RESULTS = "I have the results."


def put_system_in_prompt(draft: Draft, turns: list[Turn], system: str) -> None:
    """Open the conversation with the system prompt, for a model that has no place for one."""
    if is_blank(system):
        return
    reason = "the model takes no system prompt, so it opens the first user turn"
    draft.adapt("system", "substituted", reason, "system", "user")
    if turns[0].role != "user":
        turns.insert(0, Turn(0, "user", []))
    turns[0].parts.insert(0, TextPart(f"[developer]\n{system}\n"))


def put_answers_after_results(draft: Draft, turns: list[Turn]) -> None:
    """Some of Mistral's templates want an answer between results and the next question."""
    for at in range(len(turns) - 1, 0, -1):
        if turns[at].role == "user" and turns[at - 1].role == "tool":
            reason = "the model takes no question straight after results, so an answer is put there"
            draft.adapt("messages[*].content", "defaulted", reason, None, AFTER_RESULTS)
            turns.insert(at, Turn(turns[at - 1].index, "assistant", [TextPart(AFTER_RESULTS)]))


def without_prefill(draft: Draft, turns: list[Turn]) -> list[Turn]:
    """Ask a model that continues no answer to go on, in a user turn."""
    may_have_one = turns[-1].role == "assistant" or draft.model.binds_thinking
    if not may_have_one or _takes_prefill(draft):
        return turns
    if draft.model.binds_thinking:  # a later signature covers that turn, so it has to stay there
        for at in range(len(turns) - 1, 0, -1):
            if turns[at].role == "assistant" and _is_prefill(turns[at - 1]):
                turns.insert(at, _go_on(draft, turns[at - 1]))
    if _is_prefill(turns[-1]):
        turns.append(_go_on(draft, turns[-1]))
    return turns


def _takes_prefill(draft: Draft) -> bool:
    config = draft.request.config
    if draft.model.family == "claude" and config.response_format is not None:
        return False
    if draft.quirks.reasoning == "template" and config.reasoning:  # llama.cpp, while it thinks
        return draft.model.takes_prefill and config.reasoning.effort == "off"
    return draft.model.takes_prefill


def _is_prefill(turn: Turn) -> bool:
    """An answer that was paused ends with a provider-run block, and every model resumes that."""
    return turn.role == "assistant" and not isinstance(turn.parts[-1], dict)


def _go_on(draft: Draft, answer: Turn) -> Turn:
    reason = "the model continues no answer, so it is asked to go on"
    draft.adapt("messages[-1]", "defaulted", reason, None, _GO_ON)
    return Turn(answer.index, "user", [TextPart(_GO_ON)])
