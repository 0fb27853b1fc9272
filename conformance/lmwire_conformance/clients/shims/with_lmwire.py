"""lmwire's own driver, as a baseline for the others."""

from functools import cache

from lmwire import Message, Request
from lmwire_adapters import complete_sync, stream_sync
from lmwire_adapters.httpx import HttpxSource

connect = cache(HttpxSource)  # making a client takes longer than a case does


def ask(base_url: str, dialect: str, model: str, stream: bool) -> tuple:
    source = connect(dialect, base_url=base_url, api_key="no-key")
    request = Request(model, [Message.user("Hello")])
    if stream:
        with stream_sync(request, source, retries=0) as events:
            done = events.finish()
    else:
        done = complete_sync(request, source, retries=0)
    return done.text, done.tool_calls, done.finish_reason, done.usage
