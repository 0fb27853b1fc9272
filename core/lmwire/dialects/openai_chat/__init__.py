"""OpenAI's Chat Completions, which most other servers speak too."""

from lmwire.dialects.openai_chat.reader import ChatReader
from lmwire.dialects.openai_chat.request import write_request
from lmwire.dialects.openai_chat.writer import ChatFormat
from lmwire.kit.dialect import Dialect

DIALECT = Dialect(
    "openai_chat",
    ChatReader,
    write_request=write_request,
    writer=ChatFormat,
    request_reader="lmwire.dialects.openai_chat.incoming:ChatRequestReader",
)
