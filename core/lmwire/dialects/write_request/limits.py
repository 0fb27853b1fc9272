"""Brings settings within a model's limits. Each stays in the draft, for its dialect to take."""

import re
from math import inf

from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.settings import drop_settings

OPENAI_ID = "(?s).{0,64}"  # for a user and for a cache
# Anthropic also rejects an id that looks like an e-mail address.
ANTHROPIC_ID = r"(?s)(?=.{0,256}\Z)(?!.*\S@\S+\.\S).*"
_MOST_STOPS = {"gpt": 4, "gemini": 5}  # which a router passes on to the model's maker
_LEAST_TOP_P = 0.95  # while Claude thinks


def keep_within_ranges(draft: Draft) -> None:
    """Apply the ranges that the host and the model are known to have."""
    for setting, least, most in draft.quirks.ranges + draft.model.ranges:
        _clamp(draft, setting, least, most)


def fit_max_tokens(draft: Draft, least: int = 1) -> None:
    """Keep the limit between the wire's `least` and all that the model can write."""
    if "max_tokens" in draft.untaken:
        most = min(draft.model.output_limit or inf, draft.quirks.output_limit or inf)
        _clamp(draft, "max_tokens", least, most)


def _clamp(draft: Draft, setting: str, least: float, most: float) -> None:
    asked = draft.untaken.get(setting)
    if asked is None or least <= asked <= most:
        return
    applied = draft.untaken[setting] = min(max(asked, least), most)
    bound = "least" if asked < least else "most"
    reason = f"the {bound} that the model takes is {applied}"
    draft.adapt(f"config.{setting}", "clamped", reason, asked, applied)


def fit_stop(draft: Draft, most: int | None = None, blank: bool = True) -> None:
    """Keep the stop sequences that the server takes. The machine cuts the text at all of them.

    `most` is how many the wire takes, and `blank` whether one may be only white space.
    """
    asked: list[str] | None = draft.untaken.get("stop")
    if asked is None:
        return
    model = draft.model
    sent = asked if model.takes_stop else []
    if not blank or model.family == "claude":
        sent = [sequence for sequence in sent if not sequence.isspace()]
    sent = sent[: draft.quirks.most_stops or most or _MOST_STOPS.get(model.family or "")]
    if sent != asked:
        reason = "the text is cut here, not by the server"
        draft.adapt("config.stop", "client_side", reason, asked, asked)
        draft.untaken["stop"] = sent
        if not sent:
            del draft.untaken["stop"]


def fit_id(draft: Draft, setting: str, pattern: str | None) -> None:
    """An id that does not match `pattern` goes as its digest, which tells ids apart as well."""
    given: str | None = draft.untaken.get(setting)
    if given is None or pattern is None or re.fullmatch(pattern, given):
        return
    from hashlib import sha256  # loading OpenSSL would slow down `import lmwire`

    digest = draft.untaken[setting] = sha256(given.encode()).hexdigest()
    reason = "the server rejects an id of this length or form, so its digest is sent"
    draft.adapt(f"config.{setting}", "substituted", reason, None, digest)


def fit_sampling(draft: Draft, effort: str | None) -> None:
    """Drop the sampling settings that the model rejects, when it is sent this effort."""
    if not draft.untaken:
        return
    model = draft.model
    if model.sampling == "fixed" or (model.sampling == "unless_thinking" and model.thinks(effort)):
        if model.family == "gpt":
            _drop_for_gpt(draft)
        else:
            _drop_for_claude(draft)
    if "temperature" in draft.untaken and not model.temperature_with_top_p:
        drop_settings(draft, "the model takes a temperature or top_p, not both", "top_p")
    if not draft.quirks.top_p_when_greedy and draft.untaken.get("temperature") == 0:  # Mistral
        _drop_top_p_when_greedy(draft)


def _drop_top_p_when_greedy(draft: Draft) -> None:
    if draft.untaken.get("top_p", 1) != 1:
        reason = "at a temperature of 0 only the likeliest token is taken"
        draft.adapt("config.top_p", "satisfied", reason, draft.take("top_p"))


def _drop_for_gpt(draft: Draft) -> None:
    reason = "the model's sampling is fixed while it reasons"
    drop_settings(draft, reason, "top_p", "frequency_penalty", "presence_penalty", "logprobs")
    if draft.request.config.temperature != 1:
        drop_settings(draft, reason, "temperature")


def _drop_for_claude(draft: Draft) -> None:
    if draft.model.sampling == "fixed":
        drop_settings(draft, "the model's sampling is fixed", "temperature", "top_p", "top_k")
        return
    config, reason = draft.request.config, "the model's sampling is fixed while it thinks"
    drop_settings(draft, reason, "top_k")
    if config.temperature != 1:
        drop_settings(draft, reason, "temperature")
    if config.top_p is not None and config.top_p < _LEAST_TOP_P:
        drop_settings(draft, reason, "top_p")
