"""Span actions as OpenTelemetry spans and metrics. Parents are explicit; no context is attached."""

import time
from functools import lru_cache
from typing import Any

from opentelemetry import trace
from opentelemetry.metrics import Histogram, Meter

from lmwire import SpanEnd, SpanEvent, SpanStart, spans

_SECONDS = [0.01 * 2**n for n in range(14)]
_TOKENS = [4.0**n for n in range(14)]


@lru_cache(maxsize=8)
def _histograms(meter: Meter) -> list[Histogram]:
    return [
        meter.create_histogram(name, unit, explicit_bucket_boundaries_advisory=buckets)
        for name, unit, buckets in (
            (spans.DURATION_METRIC, "s", _SECONDS),
            (spans.FIRST_CHUNK_METRIC, "s", _SECONDS),
            (spans.TOKEN_METRIC, "{token}", _TOKENS),
        )
    ]


class Tracing:
    """Each attempt has its own generation span. The first attempt's stream span serves all."""

    def __init__(
        self, tracer: trace.Tracer | None, meter: Meter | None, id: str, source: object
    ) -> None:
        self._tracer = tracer or trace.NoOpTracer()
        self._meter = meter
        self._own: dict[str, dict[str, Any]] = {
            "stream": {"lmwire.stream.id": id},
            "generation": {},
        }
        if address := getattr(source, "address", None):
            self._own["generation"] = {"server.address": address[0], "server.port": address[1]}
        self._open: dict[str, trace.Span] = {}
        self._generation: dict[str, Any] = {}  # the last attempt's attributes
        self._began = self._duration = 0.0

    def apply(self, action: SpanStart | SpanEvent | SpanEnd) -> None:
        if isinstance(action, SpanStart):
            self._start(action)
        elif action.span not in self._open:
            return
        elif isinstance(action, SpanEnd):
            self._end(action)
        elif action == spans.FIRST_CHUNK:
            waited = self._generation[spans.TIME_TO_FIRST_CHUNK] = time.monotonic() - self._began
            self._open[action.span].set_attribute(spans.TIME_TO_FIRST_CHUNK, waited)
        else:
            self._open[action.span].add_event(action.name, action.attributes)

    def _start(self, action: SpanStart) -> None:
        if action.span in self._open:
            return
        attributes = {**action.attributes, **self._own[action.span]}
        if action.parent is None:
            self._began = time.monotonic()
            context, kind = None, trace.SpanKind.INTERNAL
        else:
            self._generation = attributes
            context = trace.set_span_in_context(self._open[action.parent])
            kind = trace.SpanKind.CLIENT
        self._open[action.span] = self._tracer.start_span(action.name, context, kind, attributes)

    def _end(self, action: SpanEnd) -> None:
        span = self._open.pop(action.span)
        span.set_attributes(action.attributes)
        if action.error is not None:
            span.set_status(trace.StatusCode.ERROR, action.error)
        span.end()
        if action.span == "generation":
            self._generation = {**self._generation, **action.attributes}
            self._duration = time.monotonic() - self._began
        elif self._meter is not None:
            self._measure(self._meter, action.attributes.get("error.type"))

    def _measure(self, meter: Meter, error: str | None) -> None:
        """Once a stream, so that an error which a retry recovered from goes unrecorded."""
        duration, first_chunk, tokens = _histograms(meter)
        seen = {**self._generation, "error.type": error}
        labels = {key: seen[key] for key in spans.METRIC_ATTRIBUTES if seen.get(key) is not None}
        duration.record(self._duration, labels)
        if spans.TIME_TO_FIRST_CHUNK in seen:
            first_chunk.record(seen[spans.TIME_TO_FIRST_CHUNK], labels)
        for kind, key in spans.TOKEN_COUNTS.items():
            if key in seen:
                tokens.record(seen[key], {**labels, spans.TOKEN_TYPE: kind})
