"""Ollama's native API."""

from lmwire.dialects.dialect import Dialect
from lmwire.dialects.framing.plain_json import NdjsonFramer
from lmwire.dialects.ollama.read_answer import OllamaReader
from lmwire.dialects.ollama.write_request import write_request

DIALECT = Dialect("ollama", OllamaReader, framer=NdjsonFramer, write_request=write_request)
