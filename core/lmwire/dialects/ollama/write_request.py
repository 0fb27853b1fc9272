"""Writes requests for Ollama's native chat API."""

from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.history import read_turns
from lmwire.dialects.write_request.limits import fit_max_tokens
from lmwire.dialects.write_request.settings import (
    put_logprobs,
    take_format,
    take_model_effort,
    take_summary,
)
from lmwire.dialects.write_request.system import system_text
from lmwire.dialects.write_request.tools import declare, offer_tools
from lmwire.dialects.write_request.turns import Accepts, Turn, in_call_order
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.parts import ImagePart, RefusalPart, TextPart, ThinkingPart, ToolCallPart
from lmwire.vocabulary.request import FunctionTool, Tool

_ACCEPTS = Accepts("ollama", {"user": {"image": ["data"]}, "assistant": {"image": ["data"]}})
_OPTIONS = (
    "temperature",
    "top_p",
    "top_k",
    "stop",
    "seed",
    "frequency_penalty",
    "presence_penalty",
)
_PLACES = {"max_tokens": "options.num_predict", **{name: f"options.{name}" for name in _OPTIONS}}


def write_request(draft: Draft) -> None:
    """Fill in `draft` for /api/chat."""
    draft.path = "/api/chat"
    draft.body.update(model=draft.request.model, stream=draft.stream)
    fit_max_tokens(draft)
    draft.copy(_PLACES)
    put_logprobs(draft, "logprobs", "top_logprobs")
    _put_thinking(draft)
    if format := take_format(draft):
        draft.put("format", format.get("schema", "json"))
    draft.put("tools", [_tool(draft, t) for t in offer_tools(draft, "nothing").tools] or None)
    system = system_text(draft, blank=True)
    messages = draft.body["messages"] = [{"role": "system", "content": system}] if system else []
    for turn in read_turns(draft, _ACCEPTS):
        messages += _results(turn) if turn.role == "tool" else [_message(turn)]


def _put_thinking(draft: Draft) -> None:
    model = draft.model
    effort = take_model_effort(draft, model)
    take_summary(draft)
    if effort == "off":
        draft.put("think", False)
    elif draft.quirks.efforts or model.efforts:  # it has levels, as gpt-oss does
        draft.put("think", effort)
    elif effort:
        draft.put("think", True)
        reason = "the model's thinking is on or off"
        draft.adapt("config.reasoning.effort", "substituted", reason, effort, True)


def _tool(draft: Draft, tool: Tool) -> Json:
    if not isinstance(tool, FunctionTool):
        draft.refuse(f"tools[{tool.name}]", "it runs no tools itself")
    return {"type": "function", "function": declare(tool, "parameters")}


def _results(turn: Turn) -> list[Json]:
    messages = []
    for result in in_call_order(turn):
        message = {"role": "tool", "content": result.marked_text(), "tool_call_id": result.id}
        if result.name:
            message["tool_name"] = result.name
        messages.append(message)
    return messages


def _message(turn: Turn) -> Json:
    message: Json = {"role": "system" if turn.role == "developer" else turn.role}
    texts = []
    for part in turn.parts:
        if type(part) is ToolCallPart:
            call = {"id": part.id, "function": {"name": part.name, "arguments": part.input}}
            message.setdefault("tool_calls", []).append(call)
        elif type(part) is ImagePart:
            message.setdefault("images", []).append(part.data)
        elif type(part) is ThinkingPart:
            message["thinking"] = message.get("thinking", "") + part.text
        elif isinstance(part, (TextPart, RefusalPart)):
            texts.append(part.text)
    separator = "" if turn.role == "assistant" else "\n"  # an answer is joined as it streamed
    message["content"] = separator.join(texts)
    return message
