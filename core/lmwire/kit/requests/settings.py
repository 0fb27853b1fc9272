"""Settings that several wires adapt in the same way."""

import re
from collections.abc import Sequence
from typing import get_args

from lmwire.kit.requests.draft import Action, Draft, Json
from lmwire.kit.requests.history import Turn
from lmwire.vocabulary.request import Effort

EFFORTS: tuple[str, ...] = get_args(Effort)


def take_effort(draft: Draft, levels: Sequence[str] = EFFORTS) -> str | None:
    """The nearest effort that the model has. One that asks for reasoning never turns it off."""
    asked: str | None = draft.take("reasoning.effort")
    levels = draft.quirks.efforts or levels
    if asked is None or asked in levels:
        return asked
    rank = EFFORTS.index
    applied = min((e for e in levels if e != "off"), key=lambda e: abs(rank(e) - rank(asked)))
    reason = f"the model's efforts are {', '.join(levels)}"
    action: Action = "substituted" if asked == "off" else "clamped"
    draft.adapt("config.reasoning.effort", action, reason, asked, applied)
    return applied


def take_summary(draft: Draft) -> bool:
    """Whether to show reasoning, on a wire that has no levels of detail (MAP-7.7)."""
    asked = draft.take("reasoning.summary")
    if asked not in (None, "auto"):
        reason = "reasoning is shown at one level of detail"
        draft.adapt("config.reasoning.summary", "substituted", reason, asked, "auto")
    return asked is not None


def take_temperature_up_to_one(draft: Draft) -> float | None:
    asked: float | None = draft.take("temperature")
    if asked is None or asked <= 1:
        return asked
    draft.adapt("config.temperature", "clamped", "the highest temperature is 1", asked, 1.0)
    return 1.0


def take_schema_format(draft: Draft) -> Json | None:
    """The response format, on a wire that has no JSON mode but a schema."""
    format: Json | None = draft.take("response_format")
    if format and format["type"] != "json_schema":
        draft.refuse("config.response_format", "it has no free JSON mode; give a json_schema")
    return format


def put_logprobs(draft: Draft, flag: str, count: str) -> None:
    if (top := draft.take("logprobs")) is not None:
        draft.put(flag, True)
        draft.put(count, top or None)


def take_cache_marks(draft: Draft, turns: list[Turn]) -> tuple[Json | None, int | None]:
    """On a wire that caches only up to marks (MAP-6): a mark's lifetime, and which turn has one.

    The lifetime is None if nothing is to be marked. Otherwise the system prompt always is.
    """
    if draft.take("cache.mode") != "auto":
        return None, None
    lifetime = {"ttl": "1h"} if draft.take("cache.retention") == "long" else {}
    prefix, until = draft.take("cache.prefix"), draft.take("cache.prefix_until_index")
    if until is None and prefix == "history":
        until = turns[-1].index
    marked = (
        None if until is None else max((t.index for t in turns if t.index <= until), default=None)
    )
    if marked is None and not draft.request.system:
        reason = 'there is no system prompt to mark; prefix="history" marks the messages'
        draft.adapt("config.cache", "dropped", reason)
    return lifetime, marked


def path_segment(draft: Draft, name: str) -> str:
    """A model's name as one segment of a path (MAP-11)."""
    if not name.strip("."):  # a client would resolve it as a step along the path
        draft.refuse("model", f"{draft.request.model!r} is not a model's name")
    return re.sub(r"[^A-Za-z0-9._~-]+", lambda run: "%" + run[0].encode().hex("%").upper(), name)
