"""The anthropic SDK, through its own stream helper."""

from functools import cache

from anthropic import Anthropic
from loop import HELLO, Json, answer, serve

connect = cache(Anthropic)  # making a client takes longer than a case does


def ask(base_url: str, model: str, stream: bool, **_: object) -> Json:
    messages = connect(base_url=base_url, api_key="no-key", max_retries=0).messages
    if stream:
        with messages.stream(model=model, messages=HELLO, max_tokens=99) as events:
            done = events.get_final_message()
    else:
        done = messages.create(model=model, messages=HELLO, max_tokens=99)
    text = "".join(block.text for block in done.content if block.type == "text")
    calls = [(block.name, block.input) for block in done.content if block.type == "tool_use"]
    usage = done.usage  # which counts cached input apart
    cached = (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
    return answer(text, calls, done.stop_reason, usage.input_tokens + cached, usage.output_tokens)


serve(ask, "anthropic")
