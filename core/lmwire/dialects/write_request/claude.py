"""What Claude takes, which is the same on Anthropic's wire and on Bedrock's (MAP-7)."""

from itertools import takewhile

from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.history import drop_thinking
from lmwire.dialects.write_request.limits import fit_sampling
from lmwire.dialects.write_request.models import Model
from lmwire.dialects.write_request.settings import take_model_effort, take_summary
from lmwire.dialects.write_request.turns import Turn
from lmwire.vocabulary.config import THINKING_BUDGETS
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.parts import TextPart, ThinkingPart

ROLES = {"user": "user", "tool": "user", "assistant": "assistant", "developer": "system"}
_LEAST_BUDGET = THINKING_BUDGETS["minimal"]
_VISIBLE_TOKENS = 16_384  # the default limit of a model whose own is not known
_RECENT_LIMIT = 64_000  # and of such a Claude, since each one from 4.5 on writes this many
BINDING_BETA = "thinking-binding-controls-2026-08-01"
# The records of what `prepare` itself changes, in one request, of the tools or the earlier turns.
_PREFIX_CHANGES = (
    "config.tool_choice.allowed",
    "config.tool_choice.mode",
    "messages[*].parts[document].citations",
    "messages[*].tool_result.form",
)


def put_thinking(draft: Draft, model: Model, turns: list[Turn], within: str = "") -> int:
    """Write the reasoning settings under `within`. Returns the limit on output tokens."""
    effort = _take_effort(draft, model, turns)
    fit_sampling(draft, effort)
    if effort == "off" and model.thinks_unasked:  # for the others, saying nothing turns it off
        draft.put(f"{within}thinking.type", model.off_word)
    if effort is None or effort == "off":
        return _take_max_tokens(draft, model, 0)
    on_budget = _thinks_on_budget(draft, model)
    draft.put(f"{within}thinking.type", "enabled" if on_budget else "adaptive")
    draft.put(f"{within}thinking.display", "summarized" if take_summary(draft) else None)
    if not on_budget:
        draft.put(f"{within}output_config.effort", effort)
        return _take_max_tokens(draft, model, 0)
    budget = _take_budget(draft, model, effort)
    draft.put(f"{within}thinking.budget_tokens", budget)
    return _take_max_tokens(draft, model, budget)


def _thinks_on_budget(draft: Draft, model: Model) -> bool:
    if model.budget_as_effort:
        return False
    return not model.takes_effort or "reasoning.thinking_budget" in draft.untaken


def _take_effort(draft: Draft, model: Model, turns: list[Turn]) -> str | None:
    """A Claude that thinks on a budget cannot do so in every request."""
    effort = take_model_effort(draft, model)
    if effort in (None, "off"):
        return effort
    claude_on_budget = model.family == "claude" and _thinks_on_budget(draft, model)
    answers = _answers_in_progress(turns)
    if draft.forces_a_call and (claude_on_budget or not model.thinks_when_forced):
        reason = "the model cannot think when it is made to call a tool"
    elif claude_on_budget and answers and type(answers[0].parts[0]) is not ThinkingPart:
        reason = "the model cannot start to think in the middle of an answer or a tool loop"
        _remove_thinking(draft, answers, reason)
    else:
        return effort
    draft.adapt("config.reasoning.effort", "dropped", reason, effort)
    return None


def _answers_in_progress(turns: list[Turn]) -> list[Turn]:
    """The answers since the user last spoke. Claude counts them as one turn, and continues it."""
    latest = takewhile(lambda turn: turn.role != "user", reversed(turns))
    return [turn for turn in latest if turn.role == "assistant"][::-1]


def _remove_thinking(draft: Draft, answers: list[Turn], reason: str) -> None:
    """With thinking off, the turn in progress may hold none. A guard may have left some of it."""
    for answer in answers:
        if ThinkingPart in map(type, answer.parts):
            answer.parts = [part for part in answer.parts if type(part) is not ThinkingPart]
            drop_thinking(draft, reason)


def _take_budget(draft: Draft, model: Model, effort: str) -> int:
    """A budget that leaves the answer what it asked for, up to a quarter of the model's limit."""
    asked: int = draft.take("reasoning.thinking_budget") or THINKING_BUDGETS[effort]
    budget = asked
    if limit := model.output_limit:
        answer = min(draft.request.config.max_tokens or limit, limit // 4)
        budget = min(budget, limit - answer)
    budget = max(budget, _LEAST_BUDGET)
    if budget != asked:
        reason = f"a budget is at least {_LEAST_BUDGET}, and must leave room for the answer"
        draft.adapt("config.reasoning.thinking_budget", "clamped", reason, asked, budget)
    return budget


def _take_max_tokens(draft: Draft, model: Model, budget: int) -> int:
    """The wire's limit covers the thinking budget too; the caller's does not (MAP-7.6)."""
    asked: int | None = draft.take("max_tokens")
    room = model.output_limit - budget if model.output_limit else None
    if asked is None:
        visible = room or _VISIBLE_TOKENS
        if not room and model.family == "claude":
            visible = max(visible, _RECENT_LIMIT - budget)
        draft.adapt("config.max_tokens", "defaulted", "the wire needs a limit", None, visible)
        return visible + budget
    if room and asked > room:
        reason = f"the model writes {model.output_limit} tokens at most, thinking included"
        draft.adapt("config.max_tokens", "clamped", reason, asked, room)
        return room + budget
    return asked + budget


def allow_stale_thinking(draft: Draft, fields: Json, turns: list[Turn]) -> bool:
    """Let Claude drop the thinking that a change to the prefix has made stale, and not fail.

    `fields` holds `thinking`. Returns whether the request now needs `BINDING_BETA`.
    """
    model = draft.model
    changed = model.binds_thinking and not draft.adaptations.keys().isdisjoint(_PREFIX_CHANGES)
    if not changed and not model.stale_thinking:
        return False
    if not any(ThinkingPart in map(type, turn.parts) for turn in turns):
        return False
    # Such a model thinks unasked. Only adaptive thinking takes the field.
    thinking = fields.setdefault("thinking", {"type": "adaptive"})
    if thinking["type"] != "adaptive":
        return False
    thinking["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
    reason = "what came before it has changed, so the model may leave it out"
    draft.adapt("messages[*].parts[thinking].binding", "substituted", reason, None, "drop_block")
    return True


def trim_prefill(draft: Draft, turns: list[Turn]) -> None:
    """An answer that the model is to continue may not end with white space."""
    if turns[-1].role != "assistant":
        return
    parts = turns[-1].parts
    while parts and type(last := parts[-1]) is TextPart and last.text[-1:].isspace():
        parts.pop()
        if text := last.text.rstrip():
            parts.append(TextPart(text))
        reason = "white space is cut from the end of an answer that is to be continued"
        draft.adapt("messages[-1].parts[text]", "substituted", reason)
