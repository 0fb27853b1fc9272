"""lmwire's own driver, as a baseline for the others."""

from functools import cache

from loop import Json, answer, serve

from lmwire import Message, Request
from lmwire_adapters import complete_sync, stream_sync
from lmwire_adapters.httpx import HttpxSource

connect = cache(HttpxSource)  # making a client takes longer than a case does


def ask(base_url: str, dialect: str, model: str, stream: bool, **_: object) -> Json:
    source = connect(dialect, base_url=base_url, api_key="no-key")
    request = Request(model, [Message.user("Hello")])
    if stream:
        with stream_sync(request, source, retries=0) as events:
            done = events.finish()
    else:
        done = complete_sync(request, source, retries=0)
    calls = [(call.name, call.input) for call in done.tool_calls]
    counts = done.usage.input_tokens, done.usage.output_tokens
    return answer(done.text, calls, done.finish_reason, *counts)


serve(ask, "lmwire")
