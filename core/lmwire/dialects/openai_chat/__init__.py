"""OpenAI's Chat Completions, which most other servers speak too."""

from lmwire.dialects.dialect import Dialect
from lmwire.dialects.openai_chat.read_answer import ChatReader
from lmwire.dialects.openai_chat.write_request import write_request

DIALECT = Dialect(
    "openai_chat",
    ChatReader,
    write_request=write_request,
    writer="lmwire.server.openai_chat.write_answer:ChatFormat",
    request_reader="lmwire.server.openai_chat.read_request:ChatRequestReader",
)
