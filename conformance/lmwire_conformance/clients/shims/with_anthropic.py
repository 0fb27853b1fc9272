"""The anthropic SDK, through its own stream helper."""

from anthropic import Anthropic

client = Anthropic(max_retries=0)


def ask(model: str, messages: list, stream: bool) -> tuple:
    if stream:
        with client.messages.stream(model=model, messages=messages, max_tokens=99) as events:
            done = events.get_final_message()
    else:
        done = client.messages.create(model=model, messages=messages, max_tokens=99)
    text = "".join(block.text for block in done.content if block.type == "text")
    calls = [block for block in done.content if block.type == "tool_use"]
    return text, calls, done.stop_reason, done.usage
