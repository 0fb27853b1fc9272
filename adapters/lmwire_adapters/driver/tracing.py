"""Span actions as OpenTelemetry spans and metrics. Parents are explicit; no context is attached."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from lmwire import NotConfiguredError, SpanEnd, SpanEvent, SpanStart
from lmwire.machine import spans
from lmwire.pipeline.reports import FIRST_CHUNK, SpanName

if TYPE_CHECKING:
    from opentelemetry.metrics import Histogram, Meter
    from opentelemetry.trace import Span, Tracer
else:
    Meter = Tracer = Any  # OpenTelemetry is optional, and `typing.get_type_hints` needs the names

__all__ = ["Meter", "Tracer", "Tracing"]

# The conventions' own bucket boundaries.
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
    """Applies one stream's span actions to an OpenTelemetry tracer and meter, for any driver.

    Give `apply` every output of a `StreamSupervisor` or a `StreamMachine`, as it comes.
    """

    def __init__(
        self, tracer: Tracer | None, meter: Meter | None = None, stream_id: str | None = None
    ) -> None:
        try:
            from opentelemetry import trace  # optional, and slow to import
        except ImportError:
            raise NotConfiguredError("tracing needs lmwire's extra `otel`") from None
        self._trace = trace
        self._tracer = tracer or trace.NoOpTracer()
        self._meter = meter
        self._stream_id = stream_id
        self._open: dict[SpanName, Span] = {}  # parents before their children
        self._closed = False
        self._attempts: list[spans.Attributes] = []  # the attributes of each generation span
        self._began = self._duration = 0.0

    def apply(self, output: object) -> None:
        """Stamp the time on a span action and carry it out. Other outputs are passed over."""
        if self._closed:
            return
        try:
            self._carry_out(output)
        except BaseException:
            # Ctrl-C, say. The outputs that came with this one may now never be applied.
            self.close()
            raise

    def close(self) -> None:
        """End the spans that are still open, as cancelled. Later outputs are passed over."""
        self._closed = True
        for span in reversed(self._open.values()):
            with suppress(Exception):  # or it would hide what interrupted the stream
                if span.is_recording():  # the interruption may have come just after its end
                    span.set_attribute(spans.OUTCOME, "cancelled")
                    span.end()
        self._open.clear()

    def _carry_out(self, output: object) -> None:
        """Ctrl-C in the machine can lose outputs, so an action's span may never have started."""
        if isinstance(output, SpanStart):
            if output.parent is None or output.parent in self._open:
                self._start(output)
        elif isinstance(output, SpanEnd) and output.span in self._open:
            self._end(output)
        elif isinstance(output, SpanEvent) and output.span in self._open:
            self._add_event(output)

    def _add_event(self, action: SpanEvent) -> None:
        span = self._open[action.span]
        if action == FIRST_CHUNK:
            waited = self._attempts[-1][spans.TIME_TO_FIRST_CHUNK] = time.monotonic() - self._began
            span.set_attribute(spans.TIME_TO_FIRST_CHUNK, waited)
        else:
            span.add_event(action.name, action.attributes)

    def _start(self, action: SpanStart) -> None:
        trace, attributes = self._trace, dict(action.attributes)
        if action.parent is None:
            self._began = time.monotonic()
            context, kind = None, trace.SpanKind.INTERNAL
            if self._stream_id is not None:
                attributes["lmwire.stream.id"] = self._stream_id
        else:
            self._attempts.append(dict(attributes))
            context = trace.set_span_in_context(self._open[action.parent])
            kind = trace.SpanKind.CLIENT
        with _ctrl_c_put_off():  # until `start_span` returns, nobody has the span to end it
            span = self._tracer.start_span(action.name, context, kind, attributes)
            self._open[action.span] = span

    def _end(self, action: SpanEnd) -> None:
        span = self._open[action.span]
        span.set_attributes(action.attributes)
        if action.error is not None:
            span.set_status(self._trace.StatusCode.ERROR, action.error)
        span.end()
        del self._open[action.span]  # last, so that `close` can finish what was interrupted
        if action.span == "generation":
            self._attempts[-1].update(action.attributes)
            self._duration = time.monotonic() - self._began
        elif self._meter is not None and self._attempts:
            self._measure(self._meter, action.attributes.get("error.type"))

    def _measure(self, meter: Meter, error: str | None) -> None:
        """Times are the stream's, so an error that it recovered from is not among their labels."""
        duration, first_chunk, tokens = _histograms(meter)
        last = self._attempts[-1]
        last["error.type"] = error
        duration.record(self._duration, _labels(last))
        if spans.TIME_TO_FIRST_CHUNK in last:
            first_chunk.record(last[spans.TIME_TO_FIRST_CHUNK], _labels(last))
        for attempt in self._attempts:  # tokens are paid for whether or not the answer was used
            for kind, key in spans.TOKEN_COUNTS.items():
                if key in attempt:
                    tokens.record(attempt[key], {**_labels(attempt), spans.TOKEN_TYPE: kind})


@contextmanager
def _ctrl_c_put_off() -> Iterator[None]:
    """Raise KeyboardInterrupt after the block, and not in it. A program's own handler stays."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    usual = signal.getsignal(signal.SIGINT)
    # trio's handler raises in a task as Python's does. asyncio's only cancels the main task.
    is_trios = str(getattr(usual, "__module__", "")).startswith("trio.")
    if not on_main_thread or not (usual is signal.default_int_handler or is_trios):
        yield
        return
    pressed: list[int] = []
    try:
        signal.signal(signal.SIGINT, lambda number, frame: pressed.append(number))
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if pressed:
            signal.raise_signal(signal.SIGINT)


def _labels(attributes: spans.Attributes) -> spans.Attributes:
    labels = {key: attributes.get(key) for key in spans.METRIC_ATTRIBUTES}
    return {key: value for key, value in labels.items() if value is not None}
