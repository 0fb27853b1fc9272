"""What the tests of the chat pages' dialects share."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from lmwire import (
    ContinuationState,
    Message,
    Response,
    ThinkingPart,
    Usage,
    response_to_events,
    stream_writer,
)

each_page = pytest.mark.parametrize("page", ["vercel_ui", "ag_ui"])
_FOLDERS = {"vercel_ui": "LMWIRE_TEST_VERCEL", "ag_ui": "LMWIRE_TEST_AG_UI"}


def signed(text, signature="c2ln"):
    state = ContinuationState("anthropic", "thinking_signature", {"signature": signature})
    return ThinkingPart(text, (state,))


def events_of(*parts, finish="stop", id="r1", state=()):
    message = Message("assistant", Message.assistant(list(parts)).parts, state)
    return list(response_to_events(Response(id, "m", message, finish, Usage(7, 5))))


def written(page, events, **options):
    writer = stream_writer(page, **options)
    return b"".join(map(writer.write, events)) + writer.close()


def frames_in(data):
    lines = [line[6:] for line in data.split(b"\n") if line.startswith(b"data: {")]
    return [json.loads(line) for line in lines]


def user(page, text):
    if page == "vercel_ui":
        return {"id": "u", "role": "user", "parts": [{"type": "text", "text": text}]}
    return {"id": "u", "role": "user", "content": text}


def play(page, bodies):
    """What the protocol's own client makes of each reply, and the request that it sends next."""
    if not (folder := os.environ.get(_FOLDERS[page])):
        pytest.skip(f"{_FOLDERS[page]} does not name a Node project that has the client")
    headers = stream_writer(page).headers
    replies = [{"body": body.decode(), "headers": headers} for body in bodies]
    script = Path(__file__).with_name(f"{page}.mjs").read_text("utf-8")
    command = ["node", "--input-type=module", "-e", script]
    ran = subprocess.run(
        command, input=json.dumps(replies), cwd=folder, capture_output=True, encoding="utf-8"
    )
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)
