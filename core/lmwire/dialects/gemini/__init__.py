"""Google's generateContent, on Gemini and Vertex."""

from lmwire.dialects.gemini.reader import GeminiReader
from lmwire.dialects.gemini.request import write_request
from lmwire.dialects.gemini.writer import GeminiFormat
from lmwire.kit.dialect import Dialect

DIALECT = Dialect(
    "gemini",
    GeminiReader,
    write_request=write_request,
    writer=GeminiFormat,
    request_reader="lmwire.dialects.gemini.incoming:GeminiRequestReader",
)
