"""The request's settings, which every Responses body must repeat."""

from collections.abc import Mapping
from typing import Any

from lmwire.server.write_answer.frames import present
from lmwire.vocabulary.config import Config

_EFFORTS = {"off": "none", "minimal": "low", "max": "xhigh"}  # the nearest that the schema has
# Those that a Config has no place for, which come from the client's own body.
_FROM_BODY: dict[str, Any] = {
    **dict.fromkeys(("previous_response_id", "instructions", "safety_identifier")),
    **dict.fromkeys(("max_tool_calls", "prompt_cache_key")),
    "tools": [],
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "text": {},
    "truncation": "disabled",
    "top_logprobs": 0,
    "store": False,
    "metadata": {},
}
_OTHERS: dict[str, Any] = {
    **dict.fromkeys(("reasoning", "max_output_tokens")),
    "temperature": 1,
    "top_p": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "background": False,
    "service_tier": "auto",
}
_FUNCTION = dict.fromkeys(("description", "parameters", "strict"))  # optional only in a request


def echoed_settings(config: Config, body: Mapping[str, Any]) -> dict[str, Any]:
    """What is in neither `config` nor the request's `body` has its default."""
    return _OTHERS | _from_config(config) | _from_body(body)


def _from_config(config: Config) -> dict[str, Any]:
    given = present(
        temperature=config.temperature,
        top_p=config.top_p,
        presence_penalty=config.presence_penalty,
        frequency_penalty=config.frequency_penalty,
        max_output_tokens=config.max_tokens,
    )
    if reasoning := config.reasoning:
        effort = _EFFORTS.get(reasoning.effort or "", reasoning.effort)
        given["reasoning"] = {"effort": effort, "summary": reasoning.summary}
    return given


def _from_body(body: Mapping[str, Any]) -> dict[str, Any]:
    """A body that goes on untranslated is unchecked, so a field may have any type."""
    given = _FROM_BODY | {name: body[name] for name in _FROM_BODY if body.get(name) is not None}
    if isinstance(given["tools"], list):
        given["tools"] = [_whole_tool(tool) for tool in given["tools"]]
    if isinstance(given["text"], dict):
        given["text"] = {"format": {"type": "text"}} | present(**given["text"])
    return given


def _whole_tool(tool: object) -> object:
    if isinstance(tool, dict) and tool.get("type") == "function":
        return _FUNCTION | tool
    return tool
