"""A tool loop that works unchanged on any provider.

python docs/examples/tool_loop.py PROVIDER MODEL [BASE_URL]
"""

import argparse
import asyncio
import sys

from lmwire import FunctionTool, LMWireError, Message, Request, ToolCallPart
from lmwire_adapters import AsyncSource, stream
from lmwire_adapters.httpx import HttpxSource

MAX_TURNS = 5  # a model can go on calling tools for ever


def weather(city: str) -> str:
    """Today's weather in a city."""
    return f"It is sunny in {city}."


FUNCTIONS = {"weather": weather}
TOOLS = [FunctionTool.from_function(function) for function in FUNCTIONS.values()]


def run(call: ToolCallPart) -> Message:
    """The call's result. A mistake goes back to the model, which can then correct it."""
    function = FUNCTIONS.get(call.name)
    if function is None:
        return Message.tool(call.id, f"there is no tool named {call.name}", is_error=True)
    try:
        arguments = call.arguments_for(function)
    except ValueError as error:
        return Message.tool(call.id, str(error), is_error=True)
    return Message.tool(call.id, function(**arguments))


async def converse(source: AsyncSource, model: str, question: str) -> None:
    messages = [Message.user(question)]
    for _ in range(MAX_TURNS):
        async with stream(Request(model, messages, tools=TOOLS), source) as s:
            async for text in s:
                print(text, end="", flush=True)
        if s.response.text:
            print()
        if not s.response.tool_calls:
            return
        # The message goes back whole, with whatever signatures the provider put in it.
        messages.append(s.response.message)
        messages += [run(call) for call in s.response.tool_calls]
    sys.exit(f"the model was still calling tools after {MAX_TURNS} turns")


def main() -> None:
    parser = argparse.ArgumentParser(description="Ask a model about the weather in Paris.")
    parser.add_argument("provider")
    parser.add_argument("model")
    parser.add_argument("base_url", nargs="?")
    args = parser.parse_args()
    try:
        source = HttpxSource(args.provider, base_url=args.base_url)
        asyncio.run(converse(source, args.model, "What is the weather in Paris?"))
    except LMWireError as error:
        sys.exit(f"{error.code}: {error}")


if __name__ == "__main__":
    main()
