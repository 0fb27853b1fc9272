"""Amazon Bedrock's Converse API."""

from lmwire.dialects.bedrock.read_answer import BedrockReader
from lmwire.dialects.bedrock.write_request import write_request
from lmwire.dialects.dialect import Dialect
from lmwire.dialects.framing.eventstream import EventStreamFramer

DIALECT = Dialect("bedrock", BedrockReader, framer=EventStreamFramer, write_request=write_request)
