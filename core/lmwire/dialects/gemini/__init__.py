"""Google's generateContent, on Gemini and Vertex."""

from lmwire.dialects.dialect import Dialect
from lmwire.dialects.gemini.read_answer import GeminiReader
from lmwire.dialects.gemini.write_request import write_request

DIALECT = Dialect(
    "gemini",
    GeminiReader,
    write_request=write_request,
    writer="lmwire.server.gemini.write_answer:GeminiFormat",
    request_reader="lmwire.server.gemini.read_request:GeminiRequestReader",
)
