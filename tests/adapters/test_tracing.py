import json
import signal

import pytest
from msgspec.structs import replace
from opentelemetry import trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from lmwire import (
    BuiltinTool,
    Config,
    FinalCheck,
    Forbid,
    FunctionTool,
    Request,
    SpanEnd,
    SpanStart,
    StreamSupervisor,
    ToolChoice,
    prepare,
)
from lmwire_adapters import Head, Retry, Tracing, stream_sync
from tests.adapters.fakes import Scripted, consume
from tests.inputs import openai_chat
from tests.support import REQUEST

READS = openai_chat(["Low", " tide"])


def test_the_spans_of_a_good_stream(backend, otel):
    request = replace(REQUEST, config=Config(temperature=0, stop=["END"]))
    with otel.tracer.start_as_current_span("app") as app:
        handle, _ = consume(backend, Scripted(READS), request=request, tracer=otel.tracer)
    generation, whole, _ = otel.ended()
    assert (whole.name, whole.parent, whole.attributes["lmwire.stream.id"]) == (
        "stream m",
        app.context,
        handle.id,
    )
    assert (generation.name, generation.parent, generation.kind) == (
        "chat m",
        whole.context,
        trace.SpanKind.CLIENT,
    )
    assert whole.start_time <= generation.start_time <= generation.end_time <= whole.end_time
    attributes = dict(generation.attributes)
    assert attributes.pop("gen_ai.response.time_to_first_chunk") >= 0
    assert attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "m",
        "gen_ai.request.temperature": 0,
        "gen_ai.request.stop_sequences": ("END",),
        "gen_ai.request.stream": True,
        "gen_ai.response.id": handle.response.id,
        "gen_ai.response.model": "gpt-5-2025-08-07",
        "gen_ai.response.finish_reasons": ("stop",),
        "gen_ai.usage.input_tokens": 9,
        "gen_ai.usage.output_tokens": 2,
        "lmwire.outcome": "done",
    }
    assert generation.status.is_unset and whole.status.is_unset
    assert "tide" not in whole.to_json()


def test_no_span_is_current_in_the_consumers_code(otel):
    with stream_sync(REQUEST, Scripted(READS), tracer=otel.tracer) as handle:
        assert {trace.get_current_span() for _ in handle} == {trace.INVALID_SPAN}


def test_giving_up_is_no_error(backend, otel):
    consume(backend, Scripted(READS), take=1, tracer=otel.tracer)
    seen = [
        (s.attributes["lmwire.outcome"], s.status.is_unset, "error.type" in s.attributes)
        for s in otel.ended()
    ]
    assert seen == [("cancelled", True, False)] * 2


def test_a_failed_final_check(backend, otel):
    checks = [FinalCheck(bool, name="kind"), FinalCheck(lambda response: False, name="harsh")]
    consume(backend, Scripted(READS), requirements=checks, tracer=otel.tracer)
    generation, whole = otel.ended()
    assert generation.status.is_unset and whole.attributes["error.type"] == "rejected"
    assert [tuple(event.attributes.values()) for event in whole.events] == [
        ("kind", "pass"),
        ("harsh", "fail"),
    ]


def test_content_is_recorded_on_request_and_only_as_released(otel):
    options = {"requirements": [Forbid("tide")], "record_content": True}
    consume("sync", Scripted(READS), tracer=otel.tracer, **options)
    generation, whole = otel.ended()
    assert (
        json.loads(generation.attributes["gen_ai.input.messages"])[0]["parts"][0]["content"] == "hi"
    )
    assert (
        json.loads(whole.attributes["gen_ai.output.messages"])[0]["parts"][0]["content"] == "Low "
    )


def test_attempts_share_a_parent_and_are_measured_once(backend, otel):
    reader = InMemoryMetricReader()
    meter = MeterProvider([reader], shutdown_on_exit=False).get_meter("test")
    source = Scripted([Head(503, {}), b""], READS)
    consume(backend, source, tracer=otel.tracer, meter=meter, retries=Retry(backoff=0))
    failed, good, whole = otel.ended()
    assert failed.parent == good.parent == whole.context and whole.status.is_unset
    assert (failed.attributes["error.type"], failed.status.description) == ("server", "HTTP 503")
    metrics = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    points = {
        metric.name.removeprefix("gen_ai.client."): metric.data.data_points for metric in metrics
    }
    assert {p.attributes["gen_ai.token.type"]: p.sum for p in points["token.usage"]} == {
        "input": 9,
        "output": 2,
    }
    for name in ("operation.duration", "operation.time_to_first_chunk"):
        assert [(p.count, "error.type" in p.attributes) for p in points[name]] == [(1, False)]


def test_an_answer_in_another_dialect_is_quoted_to_the_caller_and_not_in_spans(backend, otel):
    body = b'{"content": [{"type": "text", "text": "Low tide"}], "type": "message"}'
    _, (error,) = consume(backend, Scripted([body]), tracer=otel.tracer)
    assert "Low tide" in str(error)
    descriptions = [span.status.description for span in otel.ended()]
    assert descriptions == ["no openai_chat answer arrived, but other data"] * 2


def attempt(provider, model, record_content=False, tools=(), **settings):
    """The attributes with which an attempt's span starts, and the body that is sent."""
    request = Request(model, REQUEST.messages, tools=tools, config=Config(**settings))
    outputs = StreamSupervisor(provider, request, record_content=record_content).start()
    *_, start = (output for output in outputs if isinstance(output, SpanStart))
    return start.attributes, json.loads(prepare(provider, request).body)


@pytest.mark.parametrize("reasoning", [None, "high"])
@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("openai_chat", "gpt-5"),
        ("openai_chat", "gpt-4o"),
        ("openai_responses", "gpt-5"),
        ("anthropic", "claude-sonnet-4-5"),
    ],
)
def test_settings_are_reported_as_the_body_has_them(provider, model, reasoning):
    numbers = {"temperature": 1.5, "top_p": 0.5, "top_k": 4, "seed": 7}
    numbers |= {"frequency_penalty": 0.1, "presence_penalty": 0.2}
    attributes, body = attempt(provider, model, stop=["END"], reasoning=reasoning, **numbers)
    for name in numbers:
        assert attributes.get(f"gen_ai.request.{name}") == body.get(name), name
    stop = body.get("stop") or body.get("stop_sequences") or []
    assert list(attributes.get("gen_ai.request.stop_sequences", ())) == stop


def test_a_limit_that_the_wire_needs_is_reported():
    attributes, body = attempt("anthropic", "claude-sonnet-4-5")
    assert attributes["gen_ai.request.max_tokens"] == body["max_tokens"]


@pytest.mark.parametrize("effort", ["off", "low", "max"])
@pytest.mark.parametrize("model", ["gpt-5", "gpt-5.1", "gpt-4o"])
def test_the_reasoning_level_is_the_one_that_was_sent(model, effort):
    attributes, body = attempt("openai_chat", model, reasoning=effort)
    assert attributes.get("gen_ai.request.reasoning.level") == body.get("reasoning_effort")


def test_tools_are_content_and_only_those_that_were_sent_count():
    tools = [FunctionTool("tide", "When it is low", {"type": "object"}), FunctionTool("moon")]
    assert "gen_ai.tool.definitions" not in attempt("ollama", "m", tools=tools)[0]
    attributes, _ = attempt("ollama", "m", True, tools, tool_choice=ToolChoice(allowed=["tide"]))
    assert json.loads(attributes["gen_ai.tool.definitions"]) == [
        {
            "type": "function",
            "name": "tide",
            "description": "When it is low",
            "parameters": {"type": "object"},
        }
    ]
    attributes, _ = attempt("openai_responses", "gpt-5", True, [BuiltinTool("web_search")])
    assert json.loads(attributes["gen_ai.tool.definitions"]) == [
        {"type": "web_search", "name": "web_search"}
    ]


def test_an_output_message_has_no_finish_reason(otel):
    consume("sync", Scripted(READS), tracer=otel.tracer, record_content=True)
    assert json.loads(otel.ended()[-1].attributes["gen_ai.output.messages"]) == [
        {"role": "assistant", "parts": [{"type": "text", "content": "Low tide"}]}
    ]


class CtrlC(SpanProcessor):
    """Presses Ctrl-C at one start or end of a span, having taken note of it."""

    def __init__(self, at):
        self.left, self.open = at, 0

    def on_start(self, span, parent_context=None):
        self._count(+1)

    def on_end(self, span):
        self._count(-1)

    def _count(self, change):
        self.open, self.left = self.open + change, self.left - 1
        if self.left == 0:
            signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("at", range(1, 7))
@pytest.mark.parametrize("runner", ["sync", "asyncio", "trio"])
def test_ctrl_c_at_any_start_or_end_of_a_span_leaves_nothing_open(runner, at):
    provider, spans = TracerProvider(shutdown_on_exit=False), CtrlC(at)
    provider.add_span_processor(spans)
    source = Scripted([Head(503, {}), b""], READS)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            consume(runner, source, tracer=provider.get_tracer("test"), retries=Retry(backoff=0))
    finally:
        assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler
    assert (spans.open, source.closed) == (0, source.opened)


@pytest.mark.parametrize("lost", range(4))
def test_a_span_action_that_ctrl_c_has_lost_does_no_harm(otel, lost):
    supervisor = StreamSupervisor("openai_chat", REQUEST)
    outputs = supervisor.start() + supervisor.abort()
    actions = [output for output in outputs if isinstance(output, SpanStart | SpanEnd)]
    del actions[lost]
    tracing = Tracing(otel.tracer, MeterProvider(shutdown_on_exit=False).get_meter("test"))
    for action in actions:
        tracing.apply(action)
    tracing.close()
    assert [span.attributes["lmwire.outcome"] for span in otel.ended()] == ["cancelled"] * len(
        otel.started
    )


@pytest.mark.parametrize("place", ["generation_start", "generation_end", "stream_end"])
def test_ctrl_c_inside_the_machine_leaves_nothing_open(otel, monkeypatch, place):
    def interrupt(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(f"lmwire.machine.spans.{place}", interrupt)
    source = Scripted(READS)
    with pytest.raises(KeyboardInterrupt):
        consume("sync", source, tracer=otel.tracer)
    assert (len(otel.ended()), source.closed) == (len(otel.started), source.opened)
