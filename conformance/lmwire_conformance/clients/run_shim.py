"""Runs a Python shim: `python run_shim.py SHIM [PACKAGE]`. PACKAGE is the library under test.

It needs only the standard library, since lmwire may be absent from the shim's environment.
"""

import inspect
import json
import os
import runpy
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

_KEYS = ("text", "tool_calls", "finish_reason", "usage")


def main(shim: str, package: str = "") -> None:
    sys.path[0] = os.path.dirname(os.path.abspath(shim))  # as if it were run by itself
    ask = runpy.run_path(shim).get("ask")
    if ask is None:
        sys.exit("it has no function `ask`; to run it as a program, put `python` before it")
    installed = version(package) if package else ""
    for line in sys.stdin:
        reply = {**_reply(ask, json.loads(line)), "version": installed}
        # On a line of its own, even if the library has printed half of one.
        print("\n" + json.dumps(reply, default=_plain), flush=True)


def _reply(ask: Callable[..., Any], case: dict[str, Any]) -> dict[str, Any]:
    wanted = inspect.signature(ask).parameters
    try:
        answer = ask(**{name: value for name, value in case.items() if name in wanted})
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}
    return dict(zip(_KEYS, answer if isinstance(answer, tuple) else [answer], strict=False))


def _plain(value: Any) -> Any:
    """The fields of a library's own object, such as a tool call or the usage."""
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if names := getattr(value, "__struct_fields__", None):
        return {name: getattr(value, name) for name in names}
    return getattr(value, "__dict__", None) or repr(value)


if __name__ == "__main__":
    main(*sys.argv[1:])
