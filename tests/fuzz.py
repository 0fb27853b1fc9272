"""python -m tests.fuzz DIALECT CORPUS_DIR -max_total_time=180: coverage-guided, with atheris."""

import json
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["lmwire"]):
    from lmwire import Forbid, get_dialect, to_dict

    DIALECT = sys.argv.pop(1)
    get_dialect(DIALECT)

from tests.inputs import aws_message
from tests.support import HARD_CASES, RECORDINGS, run, sliced

GUARD = {"chunking": "sentence", "requirements": [Forbid(r"tide\b")]}


def with_checksums(data):
    """Random bytes never pass Bedrock's checksums, so lines of "type payload" are framed for it."""
    for line in data.split(b"\n"):
        kind, _, payload = line.partition(b" ")
        yield aws_message(
            payload,
            {":event-type": kind[:50].hex() if max(kind, default=0) > 127 else kind[:50].decode()},
        )


def as_lines(body):
    while size := int.from_bytes(body[:4]):
        kind = body.partition(b":event-type")[2]
        yield kind[3 : 3 + kind[2]] + b" " + body[12 + int.from_bytes(body[4:8]) : size - 4]
        body = body[size:]


def check(data):
    if DIALECT == "bedrock" and data[:1].isalpha():
        data = b"".join(with_checksums(data))
    machine, outputs = run(DIALECT, data)
    assert machine.state in ("done", "failed")
    assert run(DIALECT, sliced(data, 7 + len(data) // 9))[1] == outputs
    json.dumps(to_dict(machine.snapshot()), ensure_ascii=False).encode()
    guarded, _ = run(DIALECT, data, **GUARD)
    assert guarded.response is None or guarded.response.message == machine.response.message


def seed(folder):
    folder.mkdir(exist_ok=True)
    for case in HARD_CASES + RECORDINGS:
        if case["dialect"] == DIALECT and len(body := case["path"].read_bytes()) < 6000:
            (folder / case["path"].name).write_bytes(body)
            if case["file"].endswith(".bin") and case["expect"]["outcome"] == "done":
                (folder / f"{case['path'].stem}.txt").write_bytes(b"\n".join(as_lines(body)))


if __name__ == "__main__":
    seed(Path(sys.argv[1]))
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
