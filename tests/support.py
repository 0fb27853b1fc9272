"""What the tests share: the cases, and short ways to make and read streams."""

import base64
import gzip
import json
from functools import cache
from pathlib import Path

import pytest

from lmwire import Message, Request, RunCheck, StreamMachine, to_dict

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
REQUEST = Request(model="m", messages=[Message.user("hi")])


def load_cases(folder):
    index = folder / "index.jsonl"
    lines = index.read_text("utf-8").splitlines() if index.exists() else []
    return [{**case, "path": folder / case["file"]} for case in map(json.loads, lines)]


HARD_CASES = load_cases(ROOT / "tests" / "cases")
RECORDINGS = load_cases(SHARED / "recordings")
needs_recordings = pytest.mark.skipif(not RECORDINGS, reason="../shared/recordings is absent")
needs_exchanges = pytest.mark.skipif(
    not (SHARED / "exchanges").exists(), reason="../shared/exchanges is absent"
)


@cache
def exchanges(dialect="*"):
    """The real exchanges of one dialect, or of all. They are loaded on first use, and shared.

    Each is a case that `run_case` takes, with `body` as bytes and `file` as a name to report.
    Its `path` and `request` are the URL path and the JSON of the request.
    """
    cases = []
    for file in sorted((SHARED / "exchanges").glob(f"{dialect}.jsonl.gz")):
        for case in map(json.loads, gzip.decompress(file.read_bytes()).splitlines()):
            if "body_base64" in case:
                body = base64.b64decode(case["body_base64"])
            else:
                body = case["body"].encode()
            cases.append({**case, "body": body, "file": f"{case['dialect']}/{case['id']}"})
    return cases


def body_of(case):
    """The response's bytes, of an exchange or of a case in a folder."""
    return case["body"] if "body" in case else case["path"].read_bytes()


def each_case(cases):
    skipped = [pytest.param(None, marks=needs_recordings)]
    params = [pytest.param(case, id=case["file"]) for case in cases]
    return pytest.mark.parametrize("case", params or skipped)


def answer_checks(machine, outputs):
    """Run the check actions in `outputs`, and return all outputs in order."""
    outputs = list(outputs)
    for output in outputs:  # grows as it goes
        if isinstance(output, RunCheck) and machine.state not in ("done", "failed"):
            try:
                result = machine.run_check(output)
            except Exception as error:
                result = error
            outputs += machine.verdict(output, result)
    return outputs


def run(dialect, reads, request=REQUEST, head=None, **options):
    """Drive a machine through `reads` (or one body). Returns it and all of its outputs."""
    machine = StreamMachine(dialect, request, **options)
    outputs = machine.start() + (machine.receive_head(*head) if head else [])
    for data in [reads] if isinstance(reads, bytes) else reads:
        outputs += answer_checks(machine, machine.receive(data))
    return machine, outputs + answer_checks(machine, machine.receive_eof())


def run_case(case, reads=None, **options):
    request = Request(model=case["model"], messages=REQUEST.messages)
    head = case["status"], {"content-type": case["content_type"], **case.get("headers", {})}
    body = body_of(case) if reads is None else reads
    return run(case["dialect"], body, request, head, **options)


def assert_expected(machine, expect):
    assert machine.state == expect.get("outcome", machine.state), machine.error
    if "error_code" in expect:
        assert machine.error.code == expect["error_code"], machine.error
    if (response := machine.response) is None:
        return
    for key in ("text", "thinking", "finish_reason"):
        assert getattr(response, key) == expect.get(key, getattr(response, key))
    if "tool_calls" in expect:
        pairs = zip(response.tool_calls, expect["tool_calls"], strict=True)
        assert [{k: getattr(call, k) for k in want} for call, want in pairs] == expect["tool_calls"]
    usage = expect.get("usage", {})
    assert {key: getattr(response.usage, key) for key in usage} == usage
    assert expect.get("keeps", "") in json.dumps(to_dict(response))


def sliced(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


def cut_at(data, points):
    edges = [0, *sorted(point % (len(data) + 1) for point in points), len(data)]
    return [data[edges[i] : edges[i + 1]] for i in range(len(edges) - 1)]


def sse(*frames):
    return b"".join(
        b"data: %s\n\n" % (frame if isinstance(frame, bytes) else json.dumps(frame).encode())
        for frame in frames
    )


def chunk(finish=None, **delta):
    return {"id": "c1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def chat_reads(*texts, finish="stop"):
    """A Chat stream with one read for each text."""
    return [sse(chunk(content=text)) for text in texts] + [sse(chunk(finish), b"[DONE]")]


def of_type(outputs, kind):
    return [output for output in outputs if isinstance(output, kind)]


def deltas(outputs, kind="text"):
    return [o.delta for o in outputs if o.type == "delta" and o.delta.type == kind]


def text_of(outputs, kind="text"):
    return "".join(delta.text for delta in deltas(outputs, kind))
