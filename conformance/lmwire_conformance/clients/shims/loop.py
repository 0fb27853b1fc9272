"""What the Python shims share. It needs only the standard library, so you can copy it."""

import json
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

Json = dict[str, Any]
HELLO = [{"role": "user", "content": "Hello"}]


def answer(text: Any, calls: list[tuple[Any, Any]], finish: Any, input: Any, output: Any) -> Json:
    """A reply. Each call is a name and its arguments, and the last two are token counts."""
    return {
        "text": text,
        "tool_calls": [{"name": name, "input": arguments} for name, arguments in calls],
        "finish_reason": finish,
        "usage": {"input_tokens": input, "output_tokens": output},
    }


def serve(ask: Callable[..., Json], package: str) -> None:
    """Call `ask` with the fields of each line of input, and print what it returns or raises."""
    installed = version(package)
    for line in sys.stdin:
        try:
            reply = ask(**json.loads(line))
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        # On a line of its own, even if the library has printed half of one.
        print("\n" + json.dumps({**reply, "version": installed}, default=repr), flush=True)
