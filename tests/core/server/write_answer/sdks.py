"""The vendors' SDKs as readers. Each returns the text and the calls as (name, input)."""

import json
from collections import deque
from functools import cache

import pytest

TARGETS = ("openai_chat", "openai_responses", "anthropic", "gemini")
MESSAGES = [{"role": "user", "content": "hi"}]
_CALLED = {"name", "arguments"}


def client_for(target, url, http_client=None):
    if target == "gemini":
        options = {"base_url": url, "httpx_client": http_client}
        return pytest.importorskip("google.genai").Client(api_key="k", http_options=options)
    options = {"api_key": "k", "max_retries": 0, "http_client": http_client}
    if target == "anthropic":
        return pytest.importorskip("anthropic").Anthropic(base_url=url, **options)
    return pytest.importorskip("openai").OpenAI(base_url=f"{url}/v1", **options)


def sdk_error(target):
    module = {"anthropic": "anthropic", "gemini": "google.genai.errors"}.get(target, "openai")
    return pytest.importorskip(module).APIError


def ask(target, client, streamed=True, model="m"):
    return globals()[f"_{target}"](client, streamed, model)


def read_with_sdk(target, body, streamed=True):
    client, reply, _ = _canned(target)
    reply.update(content=body, headers={"content-type": "application/json"} if not streamed else {})
    return ask(target, client, streamed)


@cache
def _canned(target):
    httpx, reply = pytest.importorskip("httpx" if target == "gemini" else "httpx2"), {}
    sent = deque(maxlen=1)

    def answer(request):
        sent.append(request)
        return httpx.Response(200, **reply)

    http = httpx.Client(transport=httpx.MockTransport(answer))
    return client_for(target, "http://127.0.0.1", http), reply, sent


def _openai_chat(client, streamed, model):
    if streamed:
        with client.chat.completions.stream(model=model, messages=MESSAGES) as events:
            list(events)
            answer = events.current_completion_snapshot  # the final one raises on "length"
    else:
        answer = client.chat.completions.create(model=model, messages=MESSAGES)
    message = answer.choices[0].message
    calls = [
        (call.function.name, json.loads(call.function.arguments))
        if call.type == "function"
        else (call.custom.name, {"input": call.custom.input})
        for call in message.tool_calls or ()
    ]
    return (message.content or "") + (message.refusal or ""), calls


def _openai_responses(client, streamed, model):
    if streamed:
        with client.responses.stream(model=model, input="hi") as stream:
            events = list(stream)
        assert [event.sequence_number for event in events] == list(range(len(events)))
        answer = events[-1].response
    else:
        answer = client.responses.create(model=model, input="hi")
    contents = [c for item in answer.output if item.type == "message" for c in item.content]
    text = "".join(c.refusal if c.type == "refusal" else c.text for c in contents)
    if streamed:
        kinds = ("response.output_text.delta", "response.refusal.delta")
        assert "".join(event.delta for event in events if event.type in kinds) == text
    calls = [item for item in answer.output if item.type == "function_call"]
    return text, [(call.name, json.loads(call.arguments)) for call in calls]


def _anthropic(client, streamed, model):
    options = {"model": model, "messages": MESSAGES, "max_tokens": 9}
    if streamed:
        with client.messages.stream(**options) as stream:
            blocks = stream.get_final_message().content
    else:
        blocks = client.messages.create(**options).content
    calls = [(block.name, block.input) for block in blocks if block.type == "tool_use"]
    return "".join(block.text for block in blocks if block.type == "text"), calls


def _gemini(client, streamed, model):
    options = {"model": model, "contents": "hi"}
    options["config"] = {"automatic_function_calling": {"disable": True}}
    if streamed:
        chunks = list(client.models.generate_content_stream(**options))
    else:
        chunks = [client.models.generate_content(**options)]
    parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
    calls = [(p.function_call.name, p.function_call.args) for p in parts if p.function_call]
    return "".join(part.text or "" for part in parts if not part.thought), calls


def next_request_with_sdk(target, stream, *, keeps_extras=False):
    """The path and body that the SDK posts after it has read a stream and answered its calls.

    Most Chat clients send back only the standard fields, and so does this one by default.
    """
    client, reply, sent = _canned(target)
    reply.update(content=stream, headers={})
    if target == "openai_chat":
        _loop_openai_chat(client, keeps_extras)
    else:
        globals()[f"_loop_{target}"](client)
    return sent[-1].url.path, sent[-1].content


def _loop_openai_chat(client, keeps_extras):
    with client.chat.completions.stream(model="m", messages=MESSAGES) as events:
        message = events.get_final_completion().choices[0].message
    calls = [
        {"id": call.id, "type": "function", "function": call.function.model_dump(include=_CALLED)}
        for call in message.tool_calls
    ]
    answer = {"role": "assistant", "content": message.content, "tool_calls": calls}
    if keeps_extras:
        answer = message
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in calls]
    client.chat.completions.create(model="m", messages=[*MESSAGES, answer, *results], stream=True)


def _loop_openai_responses(client):
    with client.responses.create(model="m", input=MESSAGES, stream=True) as events:
        output = list(events)[-1].response.output
    calls = [item for item in output if item.type == "function_call"]
    results = [
        {"type": "function_call_output", "call_id": c.call_id, "output": "ok"} for c in calls
    ]
    client.responses.create(model="m", input=[*MESSAGES, *output, *results], stream=True)


def _loop_anthropic(client):
    with client.messages.stream(model="m", messages=MESSAGES, max_tokens=9) as stream:
        content = stream.get_final_message().content
    calls = [block for block in content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "ok"} for call in calls]
    turns = [{"role": "assistant", "content": content}, {"role": "user", "content": results}]
    client.messages.create(model="m", messages=[*MESSAGES, *turns], max_tokens=9, stream=True)


def _loop_gemini(client):
    """The SDK's chat keeps each chunk as a turn of its own."""
    part = pytest.importorskip("google.genai.types").Part
    chat = client.chats.create(model="m", config={"automatic_function_calling": {"disable": True}})
    chunks = list(chat.send_message_stream("hi"))
    calls = [call for chunk in chunks for call in chunk.function_calls or ()]
    results = [{"id": call.id, "name": call.name, "response": {"output": "ok"}} for call in calls]
    next(chat.send_message_stream([part(function_response=result) for result in results]))
