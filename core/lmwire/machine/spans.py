"""Span actions under OpenTelemetry's GenAI conventions, whose names still change: all are here."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from lmwire.dialects.provider import Provider
from lmwire.machine.outputs import Outcome, SpanEnd, SpanStart
from lmwire.pipeline.reports import MatchEvent, SpanName
from lmwire.vocabulary.config import Config, Reasoning
from lmwire.vocabulary.errors import Failure
from lmwire.vocabulary.jsontext.text import json_text
from lmwire.vocabulary.message import Message
from lmwire.vocabulary.parts import Part, as_parts
from lmwire.vocabulary.request import Request, Tool
from lmwire.vocabulary.response import Adaptation, Response, Usage

OUTCOME = "lmwire.outcome"
MATCHES = "lmwire.matches"
TIME_TO_FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"
DURATION_METRIC = "gen_ai.client.operation.duration"
FIRST_CHUNK_METRIC = "gen_ai.client.operation.time_to_first_chunk"
TOKEN_METRIC = "gen_ai.client.token.usage"
TOKEN_TYPE = "gen_ai.token.type"
TOKEN_COUNTS = {"input": "gen_ai.usage.input_tokens", "output": "gen_ai.usage.output_tokens"}
METRIC_ATTRIBUTES = (
    "gen_ai.operation.name",
    "gen_ai.provider.name",
    "gen_ai.request.model",
    "gen_ai.response.model",
    "server.address",
    "server.port",
    "error.type",
)
# The settings of a Config that are attributes as they stand.
_SETTINGS = {
    "max_tokens": "gen_ai.request.max_tokens",
    "temperature": "gen_ai.request.temperature",
    "top_p": "gen_ai.request.top_p",
    "top_k": "gen_ai.request.top_k",
    "seed": "gen_ai.request.seed",
    "frequency_penalty": "gen_ai.request.frequency_penalty",
    "presence_penalty": "gen_ai.request.presence_penalty",
    "stop": "gen_ai.request.stop_sequences",
}
_NO_SETTINGS = Config()

Attributes = dict[str, Any]  # as in SpanStart and SpanEnd
_Adapted = Mapping[str, Adaptation]  # by field
_Json = dict[str, object]  # in the shapes of the conventions' schemas for messages and tools


def outcome_of(failure: Failure | None) -> Outcome:
    if failure is None:
        return "done"
    if failure.code == "aborted":
        return "cancelled"
    return "rejected" if failure.code == "rejected" else "failed"


def stream_start(provider: Provider, request: Request) -> SpanStart:
    return SpanStart("stream", f"stream {request.model}", _subject(provider, request))


def generation_start(
    provider: Provider,
    request: Request,
    stream: bool,
    content: bool,
    adaptations: Sequence[Adaptation],
) -> SpanStart:
    """One attempt's span. It tells what the provider was sent, which may not be what was asked."""
    operation = "generate_content" if provider.dialect == "gemini" else "chat"
    attributes = _subject(provider, request)
    attributes["gen_ai.operation.name"] = operation
    if stream:
        attributes["gen_ai.request.stream"] = True
    adapted = {each.field: each for each in adaptations} if adaptations else {}
    if adapted or request.config != _NO_SETTINGS:
        _add_settings(attributes, request.config, adapted)
    if content:
        attributes["gen_ai.input.messages"] = json_text([_message(m) for m in request.messages])
        if request.system:
            attributes["gen_ai.system_instructions"] = json_text(_parts(as_parts(request.system)))
        if tools := _tools_sent(request, adapted):
            attributes["gen_ai.tool.definitions"] = json_text([_tool(tool) for tool in tools])
    return SpanStart("generation", f"{operation} {request.model}", attributes, "stream")


def server(host: str, port: int) -> Attributes:
    return {"server.address": host, "server.port": port}


def generation_end(seen: Response | None, failure: Failure | None) -> SpanEnd:
    """`seen` is the answer or its partial, and None if no answer began."""
    attributes: Attributes = {
        "gen_ai.response.finish_reasons": (seen.finish_reason if seen else "error",)
    }
    if seen is not None:
        attributes["gen_ai.response.model"] = seen.model
        if seen.id:
            attributes["gen_ai.response.id"] = seen.id
        _add_usage(attributes, seen.usage)
    return _end("generation", attributes, failure)


def stream_end(
    released: Response | None, failure: Failure | None, matches: Mapping[MatchEvent, int]
) -> SpanEnd:
    """Output goes on this span, and only if `released` is given: by now it has been checked."""
    attributes: Attributes = {}
    if matches:
        for event, count in matches.items():
            total = f"{MATCHES}.{event.action}"
            attributes[total] = attributes.get(total, 0) + count
        attributes[MATCHES] = match_counts(matches)
    if released is not None:
        attributes["gen_ai.output.messages"] = json_text([_message(released.message)])
    return _end("stream", attributes, failure)


def match_counts(matches: Mapping[MatchEvent, int]) -> tuple[str, ...]:
    """Each kind of match and its count, as in `Mask(EMAIL):request:masked:2`."""
    return tuple(
        f"{event.requirement}:{event.where}:{event.action}:{count}"
        for event, count in matches.items()
    )


def _subject(provider: Provider, request: Request) -> Attributes:
    return {
        "gen_ai.provider.name": provider.trace_name or provider.name,
        "gen_ai.request.model": request.model,
    }


def _end(span: SpanName, attributes: Attributes, failure: Failure | None) -> SpanEnd:
    outcome = attributes[OUTCOME] = outcome_of(failure)
    # As in the HTTP conventions, giving up is no error.
    if failure is None or outcome == "cancelled":
        return SpanEnd(span, outcome, attributes)
    description = failure.message
    if failure.rule == "LW-3":
        # The rest quotes the body, which may be the model's answer in another dialect.
        description = description.partition(": ")[0]
    return SpanEnd(span, outcome, {**attributes, "error.type": failure.code}, description)


def _add_settings(attributes: Attributes, config: Config, adapted: _Adapted) -> None:
    for name, attribute in _SETTINGS.items():
        value = getattr(config, name)
        if adapted:
            value = _as_sent(value, f"config.{name}", adapted)
        if value is not None and value != ():
            attributes[attribute] = value
    if config.reasoning is not None and (level := _reasoning_level(config.reasoning, adapted)):
        attributes["gen_ai.request.reasoning.level"] = level
    if _as_sent(config.response_format, "config.response_format", adapted):
        attributes["gen_ai.output.type"] = "json"


def _as_sent(asked: object, field: str, adapted: _Adapted) -> object:
    """What the provider was sent for a setting, or None if it was sent nothing."""
    adaptation = adapted.get(field)
    if adaptation is None:
        return asked
    if adaptation.action in ("clamped", "substituted", "defaulted"):
        return adaptation.applied
    return None


def _reasoning_level(reasoning: Reasoning, adapted: _Adapted) -> str | None:
    effort = _as_sent(reasoning.effort, "config.reasoning.effort", adapted)
    effort = _as_sent(effort, "config.reasoning", adapted)  # a forced tool can turn it all off
    if not isinstance(effort, str):  # Ollama takes a plain `true` for models that have no levels
        return None
    return "none" if effort == "off" else effort  # the word on OpenAI's wires


def _tools_sent(request: Request, adapted: _Adapted) -> Sequence[Tool]:
    """A wire that cannot state a tool choice meets it by leaving tools out."""
    mode, allowed = (
        adapted.get("config.tool_choice.mode"),
        adapted.get("config.tool_choice.allowed"),
    )
    if mode is not None and mode.action == "client_side":
        return ()
    if allowed is not None and allowed.action == "client_side":
        return [tool for tool in request.tools if tool.name in allowed.applied]
    return request.tools


def _tool(tool: Tool) -> _Json:
    if tool.type == "builtin":  # its config is left out, since it may hold a server's credentials
        return {"type": tool.name, "name": tool.name}
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
    }


def _add_usage(attributes: Attributes, usage: Usage) -> None:
    if usage.input_tokens is not None:
        attributes[TOKEN_COUNTS["input"]] = usage.input_tokens
    if usage.output_tokens is not None:
        attributes[TOKEN_COUNTS["output"]] = usage.output_tokens
    if usage.cache_read_tokens is not None:
        attributes["gen_ai.usage.cache_read.input_tokens"] = usage.cache_read_tokens
    if usage.cache_write_tokens is not None:
        attributes["gen_ai.usage.cache_write.input_tokens"] = usage.cache_write_tokens
    if usage.reasoning_tokens is not None:
        attributes["gen_ai.usage.reasoning.output_tokens"] = usage.reasoning_tokens


def _message(message: Message) -> _Json:
    return {"role": message.role, "parts": _parts(message.parts)}


def _parts(parts: Iterable[Part]) -> list[_Json]:
    return [_part(part) for part in parts]


def _part(part: Part) -> _Json:
    if part.type == "text" or part.type == "refusal":
        return {"type": "text", "content": part.text}
    if part.type == "thinking":
        return {"type": "reasoning", "content": part.text}
    if part.type == "tool_call":
        return {"type": "tool_call", "id": part.id, "name": part.name, "arguments": part.input}
    if part.type == "tool_result":
        return {"type": "tool_call_response", "id": part.id, "response": _parts(part.content)}
    return {"type": part.type}  # media would make a span too large
