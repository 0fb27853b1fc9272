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


def _reply(ask: Callable[..., object], case: dict[str, object]) -> dict[str, object]:
    wanted = inspect.signature(ask).parameters
    try:
        answer = ask(**{name: value for name, value in case.items() if name in wanted})
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}
    if not isinstance(answer, tuple):  # a shim may return the text alone
        return {"text": answer}
    return dict(zip(_KEYS, answer, strict=False))


def _plain(value: object) -> object:
    """The fields of a library's own object, such as a tool call or the usage."""
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if names := getattr(value, "__struct_fields__", None):
        return {name: getattr(value, name) for name in names}
    return getattr(value, "__dict__", None) or repr(value)


if __name__ == "__main__":
    main(*sys.argv[1:])
