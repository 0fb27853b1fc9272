"""Claude's settings, which are the same on Anthropic's wire and on Bedrock's (MAP-7)."""

from lmwire.dialects.models import (
    claude_ceiling,
    claude_efforts,
    claude_is_adaptive,
    claude_rejects_sampling,
    claude_thinks_unasked,
)
from lmwire.kit.requests.draft import Draft
from lmwire.kit.requests.settings import EFFORTS, take_effort, take_summary
from lmwire.vocabulary.request import THINKING_BUDGETS

_LEAST_BUDGET = THINKING_BUDGETS["minimal"]
_VISIBLE_TOKENS = 16_384


def drop_rejected_sampling(draft: Draft) -> None:
    if claude_rejects_sampling(draft.request.model):
        for setting in ("temperature", "top_p", "top_k"):
            if (asked := draft.take(setting)) is not None:
                draft.adapt(f"config.{setting}", "dropped", "the model's sampling is fixed", asked)


def put_thinking(draft: Draft, within: str = "") -> int:
    """Returns the thinking budget, or 0 if there is none."""
    model = draft.request.model
    adaptive = claude_is_adaptive(model)
    effort = take_effort(draft, claude_efforts(model) if adaptive else EFFORTS)
    if effort == "off" and claude_thinks_unasked(model):
        draft.put(f"{within}thinking.type", "disabled")
    if effort is None or effort == "off":
        return 0
    budget = 0 if adaptive else _take_budget(draft, effort)
    draft.put(f"{within}thinking.type", "adaptive" if adaptive else "enabled")
    draft.put(f"{within}thinking.budget_tokens", budget or None)
    draft.put(f"{within}thinking.display", "summarized" if take_summary(draft) else None)
    draft.put(f"{within}output_config.effort", effort if adaptive else None)
    return budget


def take_max_tokens(draft: Draft, budget: int) -> int:
    """The wire's limit covers the thinking budget too; the caller's does not (MAP-7.6)."""
    visible: int | None = draft.take("max_tokens")
    if visible is None:
        room = (claude_ceiling(draft.request.model) or 0) - budget
        visible = room if room > 0 else _VISIBLE_TOKENS
        draft.adapt("config.max_tokens", "defaulted", "the wire needs a limit", None, visible)
    return visible + budget


def _take_budget(draft: Draft, effort: str) -> int:
    asked: int = draft.take("reasoning.thinking_budget") or THINKING_BUDGETS[effort]
    if asked < _LEAST_BUDGET:
        field, reason = "config.reasoning.thinking_budget", "no smaller budget is accepted"
        draft.adapt(field, "clamped", reason, asked, _LEAST_BUDGET)
    return max(asked, _LEAST_BUDGET)
