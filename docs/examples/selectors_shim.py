"""Lets the conformance suite check the driver in selectors_driver.py (docs/conformance.md).

lmwire conform --client "python docs/examples/selectors_shim.py"
"""

import json
import selectors
import sys

from selectors_driver import Stream, run

from lmwire import Message, Request, StreamSupervisor

for line in sys.stdin:
    case = json.loads(line)
    request = Request(case["model"], [Message.user("Hello")])
    supervisor = StreamSupervisor("openai_chat", request, retries=0)
    with selectors.DefaultSelector() as selector:
        run(selector, [Stream(selector, supervisor, [case["base_url"]], lambda output: None)])
    reply: dict[str, object] = {"error": str(supervisor.error)}
    if done := supervisor.response:
        reply = {
            "text": done.text,
            "tool_calls": [{"name": call.name, "input": call.input} for call in done.tool_calls],
            "finish_reason": done.finish_reason,
            "usage": {
                "input_tokens": done.usage.input_tokens,
                "output_tokens": done.usage.output_tokens,
            },
        }
    print(json.dumps(reply), flush=True)
