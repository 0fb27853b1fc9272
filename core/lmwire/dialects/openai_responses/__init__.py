"""OpenAI's Responses API."""

from lmwire.dialects import Dialect
from lmwire.dialects.openai_responses.reader import ResponsesReader
from lmwire.dialects.openai_responses.request import write_request
from lmwire.dialects.openai_responses.writer import ResponsesWriter

DIALECT = Dialect(
    "openai_responses",
    ResponsesReader,
    write_request=write_request,
    writer=ResponsesWriter,
    takes_stop=False,
)
