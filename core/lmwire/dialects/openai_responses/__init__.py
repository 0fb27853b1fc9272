"""OpenAI's Responses API."""

from lmwire.dialects.openai_responses.reader import ResponsesReader
from lmwire.dialects.openai_responses.request import write_request
from lmwire.dialects.openai_responses.writer import ResponsesFormat
from lmwire.kit.dialect import Dialect

DIALECT = Dialect(
    "openai_responses",
    ResponsesReader,
    write_request=write_request,
    writer=ResponsesFormat,
    takes_stop=False,
    request_reader="lmwire.dialects.openai_responses.incoming:ResponsesRequestReader",
)
