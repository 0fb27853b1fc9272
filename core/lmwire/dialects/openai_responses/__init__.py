"""OpenAI's Responses API."""

from lmwire.dialects.dialect import Dialect
from lmwire.dialects.openai_responses.read_answer import ResponsesReader
from lmwire.dialects.openai_responses.write_request import write_request

DIALECT = Dialect(
    "openai_responses",
    ResponsesReader,
    write_request=write_request,
    writer="lmwire.server.openai_responses.write_answer:ResponsesFormat",
    takes_stop=False,
    request_reader="lmwire.server.openai_responses.read_request:ResponsesRequestReader",
)
