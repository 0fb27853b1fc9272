"""The openai SDK, through its own stream helpers, on Chat Completions and on Responses."""

from functools import cache

from loop import HELLO, Json, answer, serve
from openai import OpenAI

connect = cache(OpenAI)  # making a client takes longer than a case does


def chat(client: OpenAI, model: str, stream: bool) -> Json:
    if stream:
        with client.chat.completions.stream(model=model, messages=HELLO) as events:
            done = events.get_final_completion()
    else:
        done = client.chat.completions.create(model=model, messages=HELLO)
    said, reason = done.choices[0].message, done.choices[0].finish_reason
    calls = [(call.function.name, call.function.arguments) for call in said.tool_calls or ()]
    counts = [getattr(done.usage, name, None) for name in ("prompt_tokens", "completion_tokens")]
    return answer(said.content or said.refusal, calls, reason, *counts)


def responses(client: OpenAI, model: str, stream: bool) -> Json:
    if stream:
        with client.responses.stream(model=model, input=HELLO) as events:
            done = events.get_final_response()
    else:
        done = client.responses.create(model=model, input=HELLO)
    parts = [part for item in done.output if item.type == "message" for part in item.content]
    text = done.output_text + "".join(part.refusal for part in parts if part.type == "refusal")
    calls = [(item.name, item.arguments) for item in done.output if item.type == "function_call"]
    counts = [getattr(done.usage, name, None) for name in ("input_tokens", "output_tokens")]
    return answer(text, calls, getattr(done.incomplete_details, "reason", done.status), *counts)


def ask(base_url: str, dialect: str, model: str, stream: bool, **_: object) -> Json:
    api = responses if dialect == "openai_responses" else chat
    return api(connect(base_url=base_url, api_key="no-key", max_retries=0), model, stream)


serve(ask, "openai")
