"""Anthropic's Messages API."""

from lmwire.dialects.anthropic.read_answer import AnthropicReader
from lmwire.dialects.anthropic.write_request import write_request
from lmwire.dialects.dialect import Dialect
from lmwire.server.anthropic.write_answer import AnthropicFormat

DIALECT = Dialect(
    "anthropic",
    AnthropicReader,
    write_request=write_request,
    writer=AnthropicFormat,
    request_reader="lmwire.server.anthropic.read_request:AnthropicRequestReader",
)
