"""Anthropic's Messages API."""

from lmwire.dialects.anthropic.reader import AnthropicReader
from lmwire.dialects.anthropic.request import write_request
from lmwire.dialects.anthropic.writer import AnthropicFormat
from lmwire.kit.dialect import Dialect

DIALECT = Dialect(
    "anthropic",
    AnthropicReader,
    write_request=write_request,
    writer=AnthropicFormat,
    request_reader="lmwire.dialects.anthropic.incoming:AnthropicRequestReader",
)
