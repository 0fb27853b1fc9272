"""Amazon Bedrock's Converse API."""

from lmwire.dialects.bedrock.reader import BedrockReader
from lmwire.dialects.bedrock.request import write_request
from lmwire.kit.dialect import Dialect
from lmwire.kit.framing.eventstream import EventStreamFramer

DIALECT = Dialect("bedrock", BedrockReader, framer=EventStreamFramer, write_request=write_request)
