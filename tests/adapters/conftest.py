from types import SimpleNamespace

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.adapters.fakes import BACKENDS


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture
def otel():
    """A real tracer, with the spans that it has started and those that have ended."""
    started, exporter = [], InMemorySpanExporter()
    processor = SimpleSpanProcessor(exporter)
    processor.on_start = lambda span, parent_context=None: started.append(span)
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(processor)
    tracer = provider.get_tracer("test")
    return SimpleNamespace(tracer=tracer, started=started, ended=exporter.get_finished_spans)
