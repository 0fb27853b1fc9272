"""The same jobs in other libraries. Each reader takes a list of reads and returns the text."""

from functools import cache, partial

import httpx2
import lm15
from lm15.result import coalesce_stream, materialize_response
from lm15.sse import parse_sse
from lm15.transports._types import LineSplitter
from lm15.vet import adapter_for_provider

LM15_NAMES = {"openai_responses": "openai"}
LM15_DIALECTS = ("openai_chat", "openai_responses", "anthropic", "gemini")
LM15_REQUEST = lm15.Request(model="m", messages=(lm15.Message.user("hi"),))
MESSAGES = [{"role": "user", "content": "hi"}]


@cache
def lm15_adapter(dialect, base_url=None):
    return adapter_for_provider(LM15_NAMES.get(dialect, dialect), "unused", base_url)


def lm15_events(dialect, reads):
    adapter = lm15_adapter(dialect)
    for frame in parse_sse(LineSplitter.iterate(reads)):
        yield from adapter.parse_stream_events(LM15_REQUEST, frame)


def lm15_text(response):
    return "".join(part.text for part in response.message.parts if part.type == "text")


def lm15_read(dialect, reads):
    """Its leanest path: no request is built and no transport is touched."""
    events = coalesce_stream(lm15_events(dialect, reads), model="m")
    return lm15_text(materialize_response(events, LM15_REQUEST))


def mock_client(reads, library=httpx2):
    def respond(request):
        headers = {"content-type": "text/event-stream"}
        return library.Response(200, headers=headers, content=iter(reads))

    return library.Client(transport=library.MockTransport(respond))


def sdk_reader(dialect, reads):
    """The vendor's own stream helper, on a transport that is a list."""
    import anthropic
    import openai

    vendor = {
        "anthropic": anthropic.Anthropic,
        "bedrock_anthropic": partial(anthropic.AnthropicBedrock, aws_region="us-east-1"),
    }.get(dialect, openai.OpenAI)
    client = vendor(api_key="unused", base_url="http://127.0.0.1", http_client=mock_client(reads))

    def read():
        if dialect.endswith("anthropic"):
            with client.messages.stream(model="m", max_tokens=9, messages=MESSAGES) as stream:
                return stream.get_final_text()
        if dialect == "openai_chat":
            with client.chat.completions.stream(model="m", messages=MESSAGES) as stream:
                return stream.get_final_completion().choices[0].message.content
        with client.responses.stream(model="m", input="hi") as stream:
            return stream.get_final_response().output_text

    return read


def interactions_reader(reads):
    import httpx
    from google import genai

    options = {"base_url": "http://127.0.0.1", "httpx_client": mock_client(reads, httpx)}
    client = genai.Client(api_key="unused", http_options=options)

    def read():
        events = client.interactions.create(model="m", input="hi", stream=True)
        return "".join(event.delta.text for event in events if event.event_type == "step.delta")

    return read


@cache
def _converse_stream_shape():
    from botocore.session import get_session

    operation = get_session().get_service_model("bedrock-runtime").operation_model("ConverseStream")
    return operation.output_shape.members["stream"]


def botocore_reader(reads):
    from botocore.eventstream import EventStreamBuffer
    from botocore.parsers import EventStreamJSONParser

    shape, parser = _converse_stream_shape(), EventStreamJSONParser()

    def read():
        buffer, texts = EventStreamBuffer(), []
        for data in reads:
            buffer.add_data(data)
            for message in buffer:
                event = parser.parse(message.to_response_dict(), shape)
                texts.append(event.get("contentBlockDelta", {}).get("delta", {}).get("text", ""))
        return "".join(texts)

    return read


def ollama_reader(reads):
    import httpx
    import ollama

    client = ollama.Client("http://127.0.0.1", transport=mock_client(reads, httpx)._transport)
    return lambda: "".join(line.message.content for line in client.chat("m", MESSAGES, stream=True))
