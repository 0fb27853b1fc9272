"""Settings that several wires adapt in the same way."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import get_args
from urllib.parse import quote

from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.models import Model
from lmwire.dialects.write_request.system import system_text
from lmwire.dialects.write_request.turns import Turn
from lmwire.vocabulary.config import Effort
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.response import Action

EFFORTS: tuple[str, ...] = get_args(Effort)
_escaped = lru_cache(maxsize=256)(partial(quote, safe=""))  # for the names of models


def take_model_effort(draft: Draft, model: Model, efforts: Sequence[str] = EFFORTS) -> str | None:
    """The nearest effort among `efforts` that the model has. None if it is to be sent none."""
    if "reasoning.effort" not in draft.untaken:
        return None
    if model.can_think:
        shared = [effort for effort in model.efforts or efforts if effort in efforts]
        return _take_nearest_effort(draft, shared)
    asked = draft.take("reasoning.effort")
    if asked is not None:
        action: Action = "satisfied" if asked == "off" else "dropped"
        draft.adapt("config.reasoning.effort", action, "the model does not reason", asked)
    return None


def _take_nearest_effort(draft: Draft, levels: Sequence[str]) -> str | None:
    """The nearest effort that the model has. One that asks for reasoning never turns it off."""
    asked: str | None = draft.take("reasoning.effort")
    if of_host := draft.quirks.efforts:  # where the two share none, the host's word is final
        levels = [level for level in levels if level in of_host] or of_host
    if asked is None or asked in levels:
        return asked
    rank = EFFORTS.index
    thinking = [level for level in levels if level != "off"]
    if not thinking:
        draft.adapt(
            "config.reasoning.effort", "dropped", "the model has no levels of effort", asked
        )
        return None
    applied = min(thinking, key=lambda level: abs(rank(level) - rank(asked)))
    reason = f"the model's efforts are {', '.join(levels)}"
    action: Action = "substituted" if asked == "off" else "clamped"
    draft.adapt("config.reasoning.effort", action, reason, asked, applied)
    return applied


def drop_settings(draft: Draft, reason: str, *settings: str) -> None:
    """Leave out settings that the model would reject, and record those that were set."""
    for setting in settings:
        if setting in draft.untaken and (asked := draft.take(setting)) is not None:
            draft.adapt(f"config.{setting}", "dropped", reason, asked)


def take_summary(draft: Draft) -> bool:
    """Whether to show reasoning, on a wire that has no levels of detail (MAP-7.7)."""
    asked = draft.take("reasoning.summary")
    if asked not in (None, "auto"):
        reason = "reasoning is shown at one level of detail"
        draft.adapt("config.reasoning.summary", "substituted", reason, asked, "auto")
    return asked is not None


def take_temperature_up_to_one(draft: Draft) -> float | None:
    """The temperature, on a wire whose range is 0 to 1."""
    asked: float | None = draft.take("temperature")
    if asked is None or asked <= 1:
        return asked
    draft.adapt("config.temperature", "clamped", "the highest temperature is 1", asked, 1.0)
    return 1.0


def take_service_tier(draft: Draft, tiers: Mapping[str, str | None]) -> str | None:
    """The service tier. `tiers` maps other wires' words to this one's, or to None."""
    asked: str | None = draft.take("service_tier")
    if asked is None or asked not in tiers:
        return asked
    if tiers[asked] is None:
        draft.adapt("config.service_tier", "dropped", "it has no such tier", asked)
    return tiers[asked]


def take_format(draft: Draft) -> Json | None:
    """The response format, with its description in its schema, for a wire with no field for one."""
    format: Json | None = draft.take("response_format")
    if not format or "schema" not in format or not format.get("description"):
        return format
    texts = dict.fromkeys((format["description"], format["schema"].get("description")))
    return format | {"schema": format["schema"] | {"description": "\n".join(filter(None, texts))}}


def take_schema_format(draft: Draft) -> Json | None:
    """As `take_format`, on a wire that has no JSON mode but a schema."""
    format = take_format(draft)
    if format and format["type"] != "json_schema":
        draft.refuse("config.response_format", "it has no free JSON mode; give a json_schema")
    return format


def put_logprobs(draft: Draft, flag: str, count: str) -> None:
    """Ask for log probabilities, on a wire that has a flag for them and a count."""
    if (top := draft.take("logprobs")) is not None:
        draft.put(flag, True)
        draft.put(count, top or None)


def take_cache_marks(
    draft: Draft, turns: list[Turn], long: bool = True
) -> tuple[Json | None, list[Turn]]:
    """On a wire that caches only up to marks (MAP-6): a mark's lifetime, and which turns have one.

    The lifetime is None if nothing is to be marked. Otherwise the system prompt always is.
    `long` says whether the model keeps a prefix for an hour.
    """
    if draft.take("cache.mode") != "auto":
        return None, []
    lifetime = {"ttl": "1h"} if long and draft.take("cache.retention") == "long" else {}
    prefix, until = draft.take("cache.prefix"), draft.take("cache.prefix_until_index")
    # Servers that take a key cache the whole conversation, so that is what a key asks for.
    keyed = prefix is None and "cache.key" in draft.untaken
    ends = [] if until is None else [until]
    if prefix == "history" or (keyed and until is None):
        ends.append(len(draft.request.messages))
    marked = [turn for end in ends if (turn := _last_turn_until(turns, end))]
    if not marked and not system_text(draft):
        reason = 'there is no system prompt to mark; prefix="history" marks the messages'
        draft.adapt("config.cache", "dropped", reason)
    return lifetime, marked


def _last_turn_until(turns: list[Turn], index: int) -> Turn | None:
    for turn in reversed(turns):
        if turn.index <= index and turn.parts:
            return turn
    return None


def path_segment(draft: Draft, name: str) -> str:
    """A model's name as one segment of a path (MAP-11)."""
    if not name.strip("."):  # a client would resolve it as a step along the path
        draft.refuse("model", f"{draft.request.model!r} is not a model's name")
    return _escaped(name)
