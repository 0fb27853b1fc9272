"""Google's Interactions API."""

from lmwire import kit
from lmwire.dialects.gemini_interactions.read_answer import InteractionsReader
from lmwire.dialects.gemini_interactions.write_request import write_request

DIALECT = kit.Dialect("gemini_interactions", InteractionsReader, write_request=write_request)
