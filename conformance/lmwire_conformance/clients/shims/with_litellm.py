"""litellm's `completion`, with a stream put together by its `stream_chunk_builder`."""

import os

from loop import HELLO, Json, answer, serve

# Without these, litellm fetches tables from the internet.
os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True")
import litellm

ROUTES = {
    "openai_chat": "openai",
    "openai_responses": "openai/responses",
    "anthropic": "anthropic",
    "gemini": "gemini",
}


def ask(base_url: str, dialect: str, model: str, stream: bool, **_: object) -> Json:
    options = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    route = f"{ROUTES[dialect]}/{model}"
    done = litellm.completion(route, HELLO, api_base=base_url, api_key="no-key", **options)
    if stream:
        done = litellm.stream_chunk_builder(list(done), HELLO)
    said = [choice.message for choice in done.choices]  # one for each item of a Responses body
    text = "".join(message.content or refusal(message) for message in said)
    calls = [(c.function.name, c.function.arguments) for m in said for c in m.tool_calls or ()]
    counts = done.usage.prompt_tokens, done.usage.completion_tokens
    return answer(text, calls, done.choices[-1].finish_reason, *counts)


def refusal(message: litellm.Message) -> str:
    fields = getattr(message, "provider_specific_fields", None) or {}
    return getattr(message, "refusal", None) or fields.get("refusal") or ""


serve(ask, "litellm")
