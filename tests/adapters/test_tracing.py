import json

from msgspec.structs import replace
from opentelemetry import trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

from lmwire import Config, FinalCheck, Forbid
from lmwire_adapters import Head, Retry, stream_sync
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
