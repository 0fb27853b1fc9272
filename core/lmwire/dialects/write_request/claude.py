"""What Claude takes, which is the same on Anthropic's wire and on Bedrock's (MAP-7)."""

from itertools import takewhile

from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.history import drop_thinking
from lmwire.dialects.write_request.models import Model
from lmwire.dialects.write_request.settings import drop_settings, take_model_effort, take_summary
from lmwire.dialects.write_request.tools import object_schema
from lmwire.dialects.write_request.turns import Turn
from lmwire.vocabulary.config import THINKING_BUDGETS
from lmwire.vocabulary.jsontext.text import Json, json_text
from lmwire.vocabulary.parts import TextPart, ThinkingPart
from lmwire.vocabulary.request import FunctionTool
from lmwire.vocabulary.schema import map_children

ROLES = {"user": "user", "tool": "user", "assistant": "assistant", "developer": "system"}
_LEAST_BUDGET = THINKING_BUDGETS["minimal"]
_VISIBLE_TOKENS = 16_384  # the default limit of a model whose own is not known
_LEAST_TOP_P = 0.95  # while it thinks
# fmt: off
_UNENFORCED = (  # keywords that Claude's strict decoding rejects
    "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength",
    "maxLength", "minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties", "format",
)
_FORMATS = (
    "date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid",
)
# fmt: on


def put_thinking(draft: Draft, model: Model, turns: list[Turn], within: str = "") -> int:
    """Write the reasoning settings under `within`. Returns the limit on output tokens."""
    effort = _take_effort(draft, model, turns)
    _drop_rejected_sampling(draft, model, thinks=effort not in (None, "off"))
    if effort == "off" and model.thinks_unasked:  # for the others, saying nothing turns it off
        draft.put(f"{within}thinking.type", "disabled")
    if effort is None or effort == "off":
        return _take_max_tokens(draft, model, 0)
    draft.put(f"{within}thinking.type", "adaptive" if model.takes_effort else "enabled")
    draft.put(f"{within}thinking.display", "summarized" if take_summary(draft) else None)
    if model.takes_effort:
        draft.put(f"{within}output_config.effort", effort)
        return _take_max_tokens(draft, model, 0)
    budget = _take_budget(draft, model, effort)
    draft.put(f"{within}thinking.budget_tokens", budget)
    return _take_max_tokens(draft, model, budget)


def _take_effort(draft: Draft, model: Model, turns: list[Turn]) -> str | None:
    """A Claude that thinks on a budget cannot do so in every request."""
    effort = take_model_effort(draft, model)
    if effort in (None, "off") or model.family != "claude" or model.takes_effort:
        return effort
    answers = _answers_in_progress(turns)
    if draft.forces_a_call:
        reason = "the model cannot think when it is made to call a tool"
    elif answers and type(answers[0].parts[0]) is not ThinkingPart:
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


def _drop_rejected_sampling(draft: Draft, model: Model, thinks: bool) -> None:
    config = draft.request.config
    if model.sampling == "fixed":
        drop_settings(draft, "the model's sampling is fixed", "temperature", "top_p", "top_k")
    elif thinks and model.family == "claude":
        reason = "the model's sampling is fixed while it thinks"
        drop_settings(draft, reason, "top_k")
        if config.temperature != 1:
            drop_settings(draft, reason, "temperature")
        if config.top_p is not None and config.top_p < _LEAST_TOP_P:
            drop_settings(draft, reason, "top_p")
    if "temperature" in draft.untaken and not model.temperature_with_top_p:
        drop_settings(draft, "the model takes a temperature or top_p, not both", "top_p")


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
        draft.adapt("config.max_tokens", "defaulted", "the wire needs a limit", None, visible)
        return visible + budget
    if room and asked > room:
        reason = f"the model writes {model.output_limit} tokens at most, thinking included"
        draft.adapt("config.max_tokens", "clamped", reason, asked, room)
        return room + budget
    return asked + budget


def tool_schema(draft: Draft, tool: FunctionTool) -> Json:
    """The schema to send for a tool's parameters."""
    schema = object_schema(tool)
    return _enforceable(draft, f"tools[{tool.name}].parameters", schema) if tool.strict else schema


def format_schema(draft: Draft, format: Json) -> Json:
    """The schema to send for a response format."""
    schema: Json = format["schema"]
    return _enforceable(draft, "config.response_format", schema) if format.get("strict") else schema


def _enforceable(draft: Draft, field: str, schema: Json) -> Json:
    """A strict schema in the subset that Claude enforces. Other bounds move to descriptions."""
    fitted = _fit_schema(schema)
    if fitted != schema:
        reason = "objects are closed, and bounds that cannot be enforced are described instead"
        draft.adapt(field, "substituted", reason)
    return fitted


def _fit_schema(schema: Json) -> Json:
    fitted = map_children(schema, _fit_schema)
    if "properties" in fitted:
        fitted.setdefault("additionalProperties", False)
    if "oneOf" in fitted and "anyOf" not in fitted:
        fitted["anyOf"] = fitted.pop("oneOf")
    bounds = {key: fitted[key] for key in _UNENFORCED if key in fitted}
    if bounds.get("minItems") in (0, 1):
        del bounds["minItems"]
    if bounds.get("format") in _FORMATS:
        del bounds["format"]
    if bounds:
        fitted = {key: value for key, value in fitted.items() if key not in bounds}
        fitted["description"] = f"{fitted.get('description', '')} {json_text(bounds)}".lstrip()
    return fitted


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
