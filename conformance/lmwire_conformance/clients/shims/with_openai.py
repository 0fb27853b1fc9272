"""The openai SDK, through its own stream helpers, on Chat Completions and on Responses."""

from openai import OpenAI

client = OpenAI(max_retries=0)


def ask(dialect: str, model: str, messages: list, stream: bool) -> tuple:
    api = responses if dialect == "openai_responses" else chat
    return api(model, messages, stream)


def chat(model: str, messages: list, stream: bool) -> tuple:
    if stream:
        with client.chat.completions.stream(model=model, messages=messages) as events:
            done = events.get_final_completion()
    else:
        done = client.chat.completions.create(model=model, messages=messages)
    said = done.choices[0].message
    return said.content or said.refusal, said.tool_calls, done.choices[0].finish_reason, done.usage


def responses(model: str, messages: list, stream: bool) -> tuple:
    if stream:
        with client.responses.stream(model=model, input=messages) as events:
            done = events.get_final_response()
    else:
        done = client.responses.create(model=model, input=messages)
    parts = [part for item in done.output if item.type == "message" for part in item.content]
    text = done.output_text + "".join(part.refusal for part in parts if part.type == "refusal")
    calls = [item for item in done.output if item.type == "function_call"]
    return text, calls, getattr(done.incomplete_details, "reason", done.status), done.usage
