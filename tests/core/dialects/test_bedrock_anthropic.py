"""InvokeModel, judged by Anthropic's own SDK and by the requests that Bedrock accepted."""

import base64
import json

import pytest
from msgspec.structs import replace

from lmwire import Config, Message, Request, get_dialect, get_provider, prepare, read_request
from lmwire.dialects.prepare import PreparedRequest, in_envelope
from tests.core.dialects.new_wires import needs_new_wires, recorded
from tests.inputs import aws_event, aws_message, bedrock_anthropic
from tests.support import run, run_case

NAME = "bedrock_anthropic"
MODEL = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
ARN = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc"


def sent_by_the_sdk(**arguments):
    anthropic, httpx2 = pytest.importorskip("anthropic"), pytest.importorskip("httpx2")
    seen = []
    transport = httpx2.MockTransport(
        lambda sent: seen.append(sent) or httpx2.Response(200, json={})
    )
    client = anthropic.AnthropicBedrock(
        api_key="unused",
        aws_region="us-east-1",
        base_url="http://127.0.0.1",
        http_client=httpx2.Client(transport=transport),
    )
    client.beta.messages.create(**arguments)
    return seen[0]


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("model", [MODEL, ARN])
def test_a_request_is_the_one_that_anthropics_sdk_sends(model, stream):
    request = Request(model, [Message.user("Hi")], system="Be brief.", config=Config(max_tokens=9))
    plain = prepare("anthropic", request, stream=stream)
    theirs = sent_by_the_sdk(**json.loads(plain.body), betas=["a", "b"])
    version = json.loads(theirs.content)["anthropic_version"]
    headers = {"anthropic-beta": "a,b", "anthropic-version": version}
    row = replace(get_provider(NAME), headers=headers)
    ours = prepare(row, request, stream=stream)
    assert ours.path == theirs.url.raw_path.decode()
    assert json.loads(ours.body) == json.loads(theirs.content)
    assert ours.headers.items() <= dict(theirs.headers).items()
    # A gateway has a client's own request to fit.
    clients = PreparedRequest("POST", "", headers, plain.body)
    assert json.loads(in_envelope(get_dialect(NAME), clients).body) == json.loads(theirs.content)


@needs_new_wires
def test_the_requests_that_bedrock_accepted_keep_their_path_and_their_fields():
    for case in recorded(NAME):
        wanted = {key: value for key, value in case["request"].items() if value}
        request = read_request("anthropic", json.dumps(wanted).encode(), model=MODEL).request
        prepared = prepare(NAME, request, stream=case["kind"] == "stream")
        written = json.loads(prepared.body)
        assert (prepared.path, written.keys()) == (case["path"], wanted.keys())
        for key in wanted.keys() - {"messages", "system", "tools", "max_tokens"}:
            assert written[key] == wanted[key]


@needs_new_wires
def test_signed_thinking_is_anthropics():
    (case,) = [case for case in recorded(NAME) if "thinking" in case["request"]]
    messages = [Message.user("Hi"), run_case(case)[0].response.message, Message.user("More")]
    for provider in ("anthropic", NAME):
        written = json.loads(prepare(provider, Request(MODEL, messages)).body)
        assert written["messages"][1]["content"][0]["signature"]


def chunk(data):
    return aws_event("chunk", {"bytes": base64.b64encode(data).decode()})


THROTTLED = {":message-type": "exception", ":exception-type": "throttlingException"}


@pytest.mark.parametrize(
    ("frame", "code"),
    [
        (aws_message(b'{"message": "Slow down."}', THROTTLED), "rate_limit"),
        (chunk(b'{"type": "error", "error": {"type": "overloaded_error"}}'), "server"),
        (chunk(b'{"type": "content_block_de'), "provider"),
        (aws_event("chunk", {"bytes": "not base64"}), "transport"),
        (aws_event("chunk", {}), "transport"),
    ],
)
def test_a_bad_frame_fails_the_stream_and_keeps_what_came_before(frame, code):
    frames = bedrock_anthropic(["One", " two"])
    frames.insert(3, frame)
    for reads in (frames, b"".join(frames)):
        error = run(NAME, reads)[0].error
        assert (error.code, error.partial.text) == (code, "One")


def test_an_event_of_aws_that_is_not_known_is_passed_over():
    frames = bedrock_anthropic(["One"])
    assert run(NAME, [aws_event("news", {"n": 1}), *frames])[0].response.text == "One"
