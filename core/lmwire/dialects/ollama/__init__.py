"""Ollama's native API."""

from lmwire.dialects.ollama.reader import OllamaReader
from lmwire.dialects.ollama.request import write_request
from lmwire.kit.dialect import Dialect
from lmwire.kit.framing.ndjson import NdjsonFramer

DIALECT = Dialect("ollama", OllamaReader, framer=NdjsonFramer, write_request=write_request)
