"""litellm's `completion`, with a stream put together by its `stream_chunk_builder`."""

import litellm

ROUTES = {
    "openai_chat": "openai",
    "openai_responses": "openai/responses",
    "anthropic": "anthropic",
    "gemini": "gemini",
}


def ask(base_url: str, dialect: str, model: str, messages: list, stream: bool) -> tuple:
    route = f"{ROUTES[dialect]}/{model}"
    options = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    done = litellm.completion(route, messages, api_base=base_url, api_key="no-key", **options)
    if stream:
        done = litellm.stream_chunk_builder(list(done), messages)
    said = [choice.message for choice in done.choices]  # one for each item of a Responses body
    text = "".join(message.content or refusal(message) for message in said)
    calls = [call for message in said for call in message.tool_calls or ()]
    return text, calls, done.choices[-1].finish_reason, done.usage


def refusal(message: litellm.Message) -> str:
    fields = getattr(message, "provider_specific_fields", None) or {}
    return getattr(message, "refusal", None) or fields.get("refusal") or ""
