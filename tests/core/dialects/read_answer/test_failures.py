import json
import pickle

import pytest

import lmwire
from tests.support import chunk, run, sse


def failure(status, body, headers=(), dialect="openai_chat", **options):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return run(dialect, data, head=(status, dict(headers)), **options)[0].error


def error(message, **fields):
    return {"error": {"message": message, **fields}}


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 8192 tokens. However, you requested 9000",
        "Your input exceeds the context window of this model.",
        "prompt is too long: 210000 tokens > 200000 maximum",
        "input length and `max_tokens` exceed context limit: 199759 + 8192 > 200000",
        "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).",
        "Input is too long for requested model.",
        "This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
        "Please reduce the length of the messages or completion.",
        "prompt token count of 93854 exceeds the limit of 64000",
        "Input length 9000 exceeds maximum allowed token size 8192",
        "the request exceeds the available context size, try increasing it",
        "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
    ],
)
def test_context_overflow(message):
    assert failure(400, error(message)).code == "context_length"


@pytest.mark.parametrize(
    ("status", "body", "code"),
    [
        (429, {"message": "Too many tokens, please wait before trying again."}, "rate_limit"),
        (413, error("Too many tokens a minute", code="rate_limit_exceeded"), "rate_limit"),
        (429, error("You exceeded your quota", code="insufficient_quota"), "billing"),
        (402, error("Insufficient Balance", code="invalid_request_error"), "billing"),
        (400, error("x is not a valid model ID", code=400), "unsupported_model"),
        (400, error("that model is not supported"), "invalid_request"),
        (400, error("Your credit balance is too low to access the API."), "billing"),
        (403, {"error": "Your team doesn't have any credits yet."}, "billing"),
        (429, error("You exceeded your current quota", status="RESOURCE_EXHAUSTED"), "rate_limit"),
        (400, {"message": "No", "type": "invalid_model", "code": "1500"}, "unsupported_model"),
        (400, error("No", type="too_many_prompt_tokens", code=400), "context_length"),
        (404, {"error": "model 'x' not found"}, "unsupported_model"),
        (529, error("Overloaded", type="overloaded_error"), "server"),
        (503, [error("busy", status="UNAVAILABLE")], "server"),
        (504, b"", "timeout"),
        (502, b"<html>Bad Gateway</html>", "server"),
        (307, b"", "provider"),
    ],
)
def test_codes(status, body, code):
    found = failure(status, body)
    assert (found.code, found.status, found.partial) == (code, status, None)
    assert found.retryable == (code in ("rate_limit", "server", "timeout"))


@pytest.mark.parametrize(
    ("headers", "body", "wait"),
    [
        ({"Retry-After": "7"}, error("slow"), 7),
        ({"retry-after-ms": "250", "retry-after": "1"}, error("slow"), 0.25),
        ({"retry-after": "nan"}, error("slow"), None),
        (
            {
                "retry-after": "Fri, 01 Jan 2027 00:00:30 GMT",
                "date": "Fri, 01 Jan 2027 00:00:00 GMT",
            },
            error("slow"),
            30,
        ),
        ({}, error("Please try again in 1m2.5s."), 62.5),
        ({}, error("Please try again in 20ms."), 0.02),
        ({}, error("slow", details=[{"retryDelay": "34s"}]), 34),
    ],
)
def test_retry_after(headers, body, wait):
    assert failure(429, body, headers).retry_after == wait


def test_detail_bodies():
    entries = [
        {"loc": ["body", "model"], "msg": "required"},
        {"msg": 5},
        {"loc": "x", "msg": "bad"},
    ]
    assert failure(422, {"detail": entries}).message == "body -> model: required; x: bad"
    found = failure(400, {"detail": " No ", "errors": entries[:1]})
    assert (found.message, found.provider_code) == ("No: body -> model: required", None)


def test_the_exception_has_the_failures_fields():
    found = failure(401, error("bad key", code="invalid_api_key"), {"x-request-id": "r1"})
    raised = pickle.loads(pickle.dumps(found.exception()))
    assert isinstance(raised, lmwire.AuthError)
    assert (str(raised), raised.provider_code, raised.request_id) == (
        "bad key",
        "invalid_api_key",
        "r1",
    )
    assert raised.failure == found


def test_the_servers_advice_on_retrying_wins():
    assert not failure(500, error("no"), {"x-should-retry": "false"}).retryable


def test_an_echoed_key_is_masked():
    key = "sk-0123456789abcdef"
    for status, body in (
        (401, error(key)),
        (200, sse(error(key))),
        (502, b"x" * 110 + key.encode()),
    ):
        assert "sk-" not in failure(status, body, secrets=[key]).message
    assert "sk-" not in repr(failure(200, sse(error("no", code=key)), secrets=[key]))
    guard = [lmwire.Forbid(r"\d{3}")]
    assert "abcdef" not in failure(200, sse(error(key)), secrets=[key], requirements=guard).message


@pytest.mark.parametrize(
    "frame",
    [
        sse(error("overloaded", code=503)),
        sse({"object": "error", "message": "overloaded", "code": 503}),
        sse(
            {
                "choices": [
                    {"finish_reason": "error", "error": {"message": "overloaded", "code": 503}}
                ]
            }
        ),
        b'event: error\ndata: {"message": "overloaded", "code": 503}\n\n',
        b'{"error": {"message": "overloaded", "code": 503}}\n\n',
    ],
)
def test_an_error_under_200_stands_whatever_follows(frame):
    found = run("openai_chat", sse(chunk(content="a")) + frame + sse(b"[DONE]"))[0].error
    assert (found.code, found.message, found.partial.text) == ("server", "overloaded", "a")


def test_a_conflict_is_retried_unless_the_server_says_not_to():
    assert failure(409, error("Lock timed out")).retryable
    assert not failure(409, error("Exists"), {"x-should-retry": "false"}).retryable


@pytest.mark.parametrize(
    ("body", "reported"),
    [(b'data: {"error": "boom"}\n\n', True), (b"data: {]\n\n", False), (b"", False)],
)
def test_a_failure_says_whether_the_provider_reported_it(body, reported):
    machine, _ = run("openai_chat", [body])
    assert machine.error.reported is machine.error.exception().reported is reported
