"""pydantic-ai's direct model requests, which are what its agents make."""

from functools import cache

from pydantic_ai import ModelRequest, direct, models, providers

PREFIXES = {
    "openai_chat": "openai-chat",
    "openai_responses": "openai-responses",
    "anthropic": "anthropic",
    "gemini": "google",
}


@cache  # making a client takes longer than a case does
def connect(base_url: str, name: str) -> models.Model:
    options = {"base_url": base_url, "api_key": "no-key"}
    return models.infer_model(name, lambda kind: providers.infer_provider_class(kind)(**options))


def ask(base_url: str, dialect: str, model: str, stream: bool) -> tuple:
    target = connect(base_url, f"{PREFIXES[dialect]}:{model}")
    messages = [ModelRequest.user_text_prompt("Hello")]
    if stream:
        with direct.model_request_stream_sync(target, messages) as events:
            list(events)
            done = events.response
    else:  # with no small limit, it would ask Anthropic for a stream here too
        done = direct.model_request_sync(target, messages, model_settings={"max_tokens": 99})
    text = "".join(part.content for part in done.parts if part.part_kind == "text")
    refusal = (done.provider_details or {}).get("refusal")
    calls = [{"name": call.tool_name, "input": call.args} for call in done.tool_calls]
    reason = done.finish_reason if done.state == "complete" else done.state
    return text or refusal, calls, reason, done.usage
