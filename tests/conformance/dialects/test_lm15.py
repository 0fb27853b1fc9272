"""lm15 as a subject: none of its failures is the doing of its vet program."""

import sys
from base64 import b64decode
from importlib.metadata import version

import pytest

from lmwire_conformance.dialects.checks import collect, run
from lmwire_conformance.dialects.subjects import Program, Subject

pytest.importorskip("lm15", reason="lm15 is not installed")
pytestmark = pytest.mark.skipif(version("lm15") != "1.5.0", reason="the docs show lm15 1.5.0")


@pytest.fixture(scope="module")
def results():
    with Program([sys.executable, "-m", "lm15.vet"], timeout=60) as program:
        subject = Subject("lm15", program)
        return [run(check, subject) for check in collect()]


def call_directly(message):
    """Answers through lm15's `stream` and `complete`, over its own stand-in for a transport."""
    from lm15 import serde, vet
    from lm15.result import materialize_response
    from lm15.testing import FakeResponse, FakeTransport

    # The shim adds nothing to these.
    if message["op"] in ("capabilities", "build_request", "ingest_openai_chat"):
        return vet.handle_line(vet.json.dumps(message))
    body = b64decode(message.get("body_b64", "")) or message.get("body_text", "").encode()
    events = []
    try:
        lm = vet.adapter_for_provider(message["provider"], "no-key")
        lm.transport = FakeTransport([FakeResponse(message["status"], body)])
        request = serde.request_from_dict(message["canonical_request"])
        if message["op"] == "replay_stream":
            events += lm.stream(request)
            response = materialize_response(iter(events), request)
        else:
            response = lm.complete(request)
    except Exception as error:
        reply = vet._error_reply(None, error)
        reply["error"]["message"] = getattr(error, "message", str(error))
        return reply
    events = [serde.stream_event_to_dict(event) for event in events]
    return {"ok": True, "result": {"events": events, **vet._response_result(response)}}


def test_every_failure_is_one_in_a_direct_call_too(results):
    direct = Subject("lm15", call_directly)
    failures = [result for result in results if result.verdict == "fail"]
    checks = {check.id: check for check in collect()}
    again = [run(checks[result.id], direct) for result in failures]
    assert failures
    assert [[f.what for f in r.findings] for r in again] == [
        [f.what for f in r.findings] for r in failures
    ]
