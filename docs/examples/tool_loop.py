"""A two-turn tool loop that works unchanged on any provider.

python docs/examples/tool_loop.py PROVIDER MODEL [BASE_URL]
"""

import asyncio
import sys

from lmwire import Config, FunctionTool, Message, Request, ToolChoice
from lmwire_adapters import AsyncSource, stream
from lmwire_adapters.httpx import HttpxSource

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [FunctionTool("weather", "Today's weather in a city.", CITY)]


def weather(city: str) -> str:
    return f"It is sunny in {city}."


def shown(city: str) -> list[Message]:
    """A worked example, which only very small models need."""
    call = f'<tool_call>{{"name": "weather", "arguments": {{"city": "{city}"}}}}</tool_call>'
    return [Message.user(f"What is the weather in {city}?"), Message.assistant(call)]


async def converse(source: AsyncSource, model: str) -> list[Message]:
    messages = [*shown("Rome"), *shown("Oslo"), Message.user("What is the weather in Paris?")]
    for choice in (ToolChoice("required"), ToolChoice("none")):
        config = Config(temperature=0, max_tokens=60, tool_choice=choice)
        async with stream(Request(model, messages, tools=TOOLS, config=config), source) as answer:
            async for text in answer:
                print(text, end="", flush=True)
        # The message goes back whole, with whatever signatures the provider put in it.
        messages.append(answer.response.message)
        if calls := answer.response.tool_calls:
            messages.append(Message.tool({call.id: weather(**call.input) for call in calls}))
    return messages


if __name__ == "__main__":
    provider, model, *base_url = sys.argv[1:]
    asyncio.run(converse(HttpxSource(provider, base_url=next(iter(base_url), None)), model))
    print()
