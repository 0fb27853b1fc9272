"""Amazon Bedrock's Converse API."""

from lmwire.dialects import Dialect
from lmwire.dialects.bedrock.reader import BedrockReader
from lmwire.dialects.bedrock.request import write_request
from lmwire.framing.eventstream import EventStreamFramer

DIALECT = Dialect("bedrock", BedrockReader, framer=EventStreamFramer, write_request=write_request)
