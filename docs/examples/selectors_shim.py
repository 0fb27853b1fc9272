"""Lets the conformance suite check the driver in selectors_driver.py (docs/conformance.md).

lmwire conform --client "python docs/examples/selectors_shim.py"
"""

import json
import selectors
import sys

from selectors_driver import Stream, run

from lmwire import Message, Request

for line in sys.stdin:
    case = json.loads(line)
    pieces: list[str] = []
    with selectors.DefaultSelector() as selector:
        request = Request(case["model"], [Message.user("Hello")])
        machine = Stream(selector, case["base_url"], request, pieces.append).machine
        run(selector)
    reply: dict[str, object] = {"error": str(machine.error)}
    if done := machine.response:
        reply = {
            "text": "".join(pieces),
            "tool_calls": [{"name": call.name, "input": call.input} for call in done.tool_calls],
            "finish_reason": done.finish_reason,
            "usage": {
                "input_tokens": done.usage.input_tokens,
                "output_tokens": done.usage.output_tokens,
            },
        }
    print(json.dumps(reply), flush=True)
