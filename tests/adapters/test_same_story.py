"""Each scripted scenario gives the same events and the same spans through every driver."""

import runpy
import selectors
from contextlib import ExitStack, suppress

import pytest

from lmwire import (
    FinalCheck,
    LifecycleEvent,
    Retry,
    StreamEvent,
    StreamSupervisor,
    Upstream,
    Verdict,
)
from lmwire_adapters import Fallback, Head, Tracing
from lmwire_adapters.httpx import HttpxSource
from tests.adapters.fakes import consume, http_server
from tests.support import REQUEST, ROOT, chat_reads, chunk, of_type, sse, text_of

example = runpy.run_path(str(ROOT / "docs" / "examples" / "selectors_driver.py"))

GOOD, RUDE = chat_reads("Good ", "day."), chat_reads("Go ", "away.")
BUSY, NO_KEY = [Head(503, {}), b"busy"], [Head(401, {}), b"who?"]
ROLE = sse(chunk(role="assistant"))
PINGS = [b": ping\n\n", 0.02] * 1000
POLITE = FinalCheck(lambda response: Verdict("Good" in response.text, "be kind"), name="polite")
SHORT = 0.5  # seconds: long enough for a reply that is meant to arrive

# The replies of each server, the options, the text, and how each attempt ends.
SCENARIOS = {
    "retry": ([[BUSY, [ROLE], GOOD]], {}, "Good day.", ["server", "stream_assembly", None]),
    "fallback": (
        [[BUSY], [NO_KEY], [GOOD]],
        {},
        "Good day.",
        ["server", "server", "server", "auth", None],
    ),
    "no splice": ([[GOOD[:1]], [GOOD]], {}, "Good ", ["stream_assembly"]),
    "repair": (
        [[RUDE, GOOD]],
        {"repair": 1, "requirements": [POLITE]},
        "Good day.",
        ["rejected", None],
    ),
    "first token": (
        [[[ROLE, *PINGS], GOOD]],
        {"first_token_timeout": SHORT},
        "Good day.",
        ["timeout", None],
    ),
    "deadline": ([[[GOOD[0], "stall"]], [GOOD]], {"deadline": SHORT}, "Good ", ["timeout"]),
    "open after the terminator": ([[[*GOOD, *PINGS]]], {}, "Good day.", [None]),
    "cancellation": ([[BUSY, [GOOD[0], "stall"]]], {"take": 2}, "Good ", ["server", "aborted"]),
}


def through_a_handle(backend, urls, tracer, **options):
    heard = []
    with ExitStack() as stack:
        first, *others = (stack.enter_context(HttpxSource("openai_chat", base_url=u)) for u in urls)
        handle, items = consume(
            backend,
            first,
            events=True,
            fallbacks=[Fallback(source, model="other") for source in others],
            hooks=[lambda _, event: heard.append(event)],
            tracer=tracer,
            **options,
        )
    return handle, of_type(items, StreamEvent), heard


def through_selectors(urls, tracer, take=None, **options):
    events, heard, tracing = [], [], Tracing(tracer)

    def on_output(output):
        tracing.apply(output)
        if isinstance(output, LifecycleEvent):
            heard.append(output)
        elif isinstance(output, StreamEvent) and len(events) != take:
            events.append(output)
            if len(events) == take:
                raise InterruptedError

    fallbacks = [Upstream("openai_chat", "other") for _ in urls[1:]]
    supervisor = StreamSupervisor("openai_chat", REQUEST, fallbacks=fallbacks, **options)
    with selectors.DefaultSelector() as selector, suppress(InterruptedError):
        example["run"](selector, [example["Stream"](selector, supervisor, urls, on_output)])
    return supervisor, events, heard


def span_tree(spans):
    names = {span.context.span_id: span.name for span in spans}
    local = ("server.", "lmwire.stream.id", "gen_ai.response.time_to_first_chunk")
    return [
        (
            span.name,
            span.parent and names[span.parent.span_id],
            span.status.description,
            {key: value for key, value in span.attributes.items() if not key.startswith(local)},
            [event.name for event in span.events],
        )
        for span in spans
    ]


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_driver_tells_the_same_story(name, otel):
    replies, options, text, endings = SCENARIOS[name]
    options = {"retries": Retry(backoff=0), **options}
    stories = []
    for driver in ("selectors", "sync", "asyncio", "trio"):
        before = len(otel.ended())
        with ExitStack() as stack:
            urls = [stack.enter_context(http_server(*each)).url for each in replies]
            if driver == "selectors":
                stream, events, heard = through_selectors(urls, otel.tracer, **options)
            else:
                stream, events, heard = through_a_handle(driver, urls, otel.tracer, **options)
        assert text_of(events) == text
        assert [attempt.failure and attempt.failure.code for attempt in stream.attempts] == endings
        spans = span_tree(otel.ended()[before:])
        assert [span[1] for span in spans] == ["stream m"] * len(endings) + [None]
        news = [event.type for event in heard if event.type != "chunk"]
        stories.append((events, news, spans, stream.attempts))
    assert all(story == stories[0] for story in stories)
    assert len(otel.started) == len(otel.ended())
