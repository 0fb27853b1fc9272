"""Ollama's native API."""

from lmwire.dialects import Dialect
from lmwire.dialects.ollama.reader import OllamaReader
from lmwire.dialects.ollama.request import write_request
from lmwire.framing.ndjson import NdjsonFramer

DIALECT = Dialect("ollama", OllamaReader, framer=NdjsonFramer, write_request=write_request)
