"""Span actions under OpenTelemetry's GenAI conventions, whose names still change: all are here."""

from collections.abc import Iterable
from typing import Any

from lmwire.errors import Failure
from lmwire.jsontext.text import json_text
from lmwire.kit.provider import Provider
from lmwire.outputs import Outcome, SpanEnd, SpanEvent, SpanName, SpanStart, Validation
from lmwire.vocabulary.message import Message
from lmwire.vocabulary.parts import Part, as_parts
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Response

FIRST_CHUNK = SpanEvent("generation", "lmwire.first_chunk")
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

_SETTINGS = {
    name: f"gen_ai.request.{name}"
    for name in [
        "max_tokens",
        "temperature",
        "top_p",
        "top_k",
        "seed",
        "frequency_penalty",
        "presence_penalty",
    ]
}
_USAGE = {
    "input_tokens": TOKEN_COUNTS["input"],
    "output_tokens": TOKEN_COUNTS["output"],
    "cache_read_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_write_tokens": "gen_ai.usage.cache_write.input_tokens",
    "reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
}
_LABELS = {True: "pass", False: "fail", None: "unknown"}


def outcome_of(failure: Failure | None) -> Outcome:
    if failure is None:
        return "done"
    if failure.code == "aborted":
        return "cancelled"
    return "rejected" if failure.code == "rejected" else "failed"


def stream_start(provider: Provider, request: Request) -> SpanStart:
    return SpanStart("stream", f"stream {request.model}", _subject(provider, request))


def generation_start(
    provider: Provider, request: Request, stream: bool, content: bool
) -> SpanStart:
    operation = "generate_content" if provider.dialect == "gemini" else "chat"
    config = request.config
    attributes: dict[str, Any] = _subject(provider, request)
    attributes["gen_ai.operation.name"] = operation
    _copy_present(config, _SETTINGS, attributes)
    if stream:
        attributes["gen_ai.request.stream"] = True
    if config.stop:
        attributes["gen_ai.request.stop_sequences"] = config.stop
    if config.response_format:
        attributes["gen_ai.output.type"] = "json"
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
        _copy_present(seen.usage, _USAGE, attributes)
    return _end("generation", attributes, failure)


def stream_end(released: Response | None, failure: Failure | None) -> SpanEnd:
    """Output goes on this span, and only if `released` is given: by now it has been checked."""
    attributes = {}
    if released is not None:
        message = {**_message(released.message), "finish_reason": released.finish_reason}
        attributes["gen_ai.output.messages"] = json_text([message])
    return _end("stream", attributes, failure)


def evaluation(result: Validation, broke: bool = False) -> SpanEvent:
    attributes = {"gen_ai.evaluation.name": result.requirement}
    if broke:
        attributes["error.type"] = "check_error"
    else:
        attributes["gen_ai.evaluation.score.label"] = _LABELS[result.passed]
    if result.reason:
        attributes["gen_ai.evaluation.explanation"] = result.reason
    return SpanEvent("stream", "gen_ai.evaluation.result", attributes)


def _subject(provider: Provider, request: Request) -> dict[str, Any]:
    return {
        "gen_ai.provider.name": provider.trace_name or provider.name,
        "gen_ai.request.model": request.model,
    }


def _end(span: SpanName, attributes: dict[str, Any], failure: Failure | None) -> SpanEnd:
    outcome = attributes["lmwire.outcome"] = outcome_of(failure)
    if failure is None or outcome == "cancelled":
        return SpanEnd(span, outcome, attributes)
    return SpanEnd(span, outcome, {**attributes, "error.type": failure.code}, failure.message)


def _copy_present(source: object, names: dict[str, str], attributes: dict[str, Any]) -> None:
    for name in names:
        if (value := getattr(source, name)) is not None:
            attributes[names[name]] = value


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
