"""Span actions under OpenTelemetry's GenAI conventions, whose names still change: all are here."""

from collections.abc import Iterable
from typing import Any

from lmwire.dialects.provider import Provider
from lmwire.machine.outputs import Outcome, SpanEnd, SpanStart
from lmwire.pipeline.reports import SpanName
from lmwire.vocabulary.config import Config
from lmwire.vocabulary.errors import Failure
from lmwire.vocabulary.jsontext.text import json_text
from lmwire.vocabulary.message import Message
from lmwire.vocabulary.parts import Part, as_parts
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Adaptation, Response, Usage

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
    adaptations: Iterable[Adaptation],
) -> SpanStart:
    operation = "generate_content" if provider.dialect == "gemini" else "chat"
    attributes = _subject(provider, request)
    attributes["gen_ai.operation.name"] = operation
    if stream:
        attributes["gen_ai.request.stream"] = True
    _add_settings(attributes, request.config)
    if content:
        attributes["gen_ai.input.messages"] = json_text([_message(m) for m in request.messages])
        if request.system:
            attributes["gen_ai.system_instructions"] = json_text(_parts(as_parts(request.system)))
    return SpanStart("generation", f"{operation} {request.model}", attributes, "stream")


def server(address: tuple[str, int] | None) -> dict[str, Any]:
    return {"server.address": address[0], "server.port": address[1]} if address else {}


def generation_end(seen: Response | None, failure: Failure | None) -> SpanEnd:
    """`seen` is the answer or its partial, and None if no answer began."""
    attributes: dict[str, Any] = {
        "gen_ai.response.finish_reasons": (seen.finish_reason if seen else "error",)
    }
    if seen is not None:
        attributes["gen_ai.response.model"] = seen.model
        if seen.id:
            attributes["gen_ai.response.id"] = seen.id
        _add_usage(attributes, seen.usage)
    return _end("generation", attributes, failure)


def stream_end(released: Response | None, failure: Failure | None) -> SpanEnd:
    """Output goes on this span, and only if `released` is given: by now it has been checked."""
    attributes = {}
    if released is not None:
        message = {**_message(released.message), "finish_reason": released.finish_reason}
        attributes["gen_ai.output.messages"] = json_text([message])
    return _end("stream", attributes, failure)


def _subject(provider: Provider, request: Request) -> dict[str, Any]:
    return {
        "gen_ai.provider.name": provider.trace_name or provider.name,
        "gen_ai.request.model": request.model,
    }


def _end(span: SpanName, attributes: dict[str, Any], failure: Failure | None) -> SpanEnd:
    outcome = attributes["lmwire.outcome"] = outcome_of(failure)
    if failure is None or outcome == "cancelled":
        return SpanEnd(span, outcome, attributes)
    description = failure.message
    if failure.rule == "LW-3":
        # The rest quotes the body, which may be the model's answer in another dialect.
        description = description.partition(": ")[0]
    return SpanEnd(span, outcome, {**attributes, "error.type": failure.code}, description)


def _add_settings(attributes: dict[str, Any], config: Config) -> None:
    if config.max_tokens is not None:
        attributes["gen_ai.request.max_tokens"] = config.max_tokens
    if config.temperature is not None:
        attributes["gen_ai.request.temperature"] = config.temperature
    if config.top_p is not None:
        attributes["gen_ai.request.top_p"] = config.top_p
    if config.top_k is not None:
        attributes["gen_ai.request.top_k"] = config.top_k
    if config.seed is not None:
        attributes["gen_ai.request.seed"] = config.seed
    if config.frequency_penalty is not None:
        attributes["gen_ai.request.frequency_penalty"] = config.frequency_penalty
    if config.presence_penalty is not None:
        attributes["gen_ai.request.presence_penalty"] = config.presence_penalty
    if config.stop:
        attributes["gen_ai.request.stop_sequences"] = config.stop
    if config.response_format:
        attributes["gen_ai.output.type"] = "json"


def _add_usage(attributes: dict[str, Any], usage: Usage) -> None:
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


def _message(message: Message) -> dict[str, Any]:
    return {"role": message.role, "parts": _parts(message.parts)}


def _parts(parts: Iterable[Part]) -> list[dict[str, Any]]:
    return [_part(part) for part in parts]


def _part(part: Part) -> dict[str, Any]:
    if part.type == "text" or part.type == "refusal" or part.type == "thinking":
        return {"type": "reasoning" if part.type == "thinking" else "text", "content": part.text}
    if part.type == "tool_call":
        return {"type": "tool_call", "id": part.id, "name": part.name, "arguments": part.input}
    if part.type == "tool_result":
        return {"type": "tool_call_response", "id": part.id, "response": _parts(part.content)}
    return {"type": part.type}
