"""Anthropic's Messages API."""

from lmwire.dialects.anthropic.read_answer import AnthropicReader
from lmwire.dialects.anthropic.write_request import write_request
from lmwire.dialects.dialect import Dialect

DIALECT = Dialect(
    "anthropic",
    AnthropicReader,
    write_request=write_request,
    writer="lmwire.server.anthropic.write_answer:AnthropicFormat",
    request_reader="lmwire.server.anthropic.read_request:AnthropicRequestReader",
)
