"""Makes a stream writer for a dialect that is given by its name."""

from collections.abc import Mapping
from typing import Any, TypedDict, Unpack

from lmwire.dialects.dialect import Dialect
from lmwire.dialects.provider import Provider
from lmwire.dialects.providers import dialect_of
from lmwire.dialects.registry import dialect_names, get_dialect
from lmwire.server.write_answer.writer import StreamWriter
from lmwire.vocabulary.config import Config
from lmwire.vocabulary.limits import Limits

Target = str | Provider | Dialect


class WriterOptions(TypedDict, total=False):
    """The keyword arguments of `stream_writer`, which describes them."""

    id: str | None
    model: str | None
    created: int
    nonce: str
    carry_state: bool
    call_items: Mapping[str, dict[str, Any]] | None
    config: Config | None
    request_body: Mapping[str, Any] | None
    one_call: bool
    limits: Limits


def stream_writer(
    target: Target, *, source: Target | None = None, **options: Unpack[WriterOptions]
) -> StreamWriter:
    """A writer of one stream, in the dialect of `target`. `source` is the upstream's.

    `id` and `model` replace the upstream's, and `created` is in Unix seconds. `nonce` is any string
    that is new for each response; the ids that the writer makes up depend on it.

    The other options are for a server that reads its clients' requests with `read_request`.
    `carry_state` sends another dialect's reasoning state to the client, to come back next turn.
    `call_items` and `config` are those of the request that was read, and `request_body` is its
    JSON. `one_call` leaves out every tool call but the first, for an upstream that cannot be told
    to make only one.
    """
    dialect = dialect_of(target)
    if dialect.writer is None:
        able = ", ".join(name for name in dialect_names() if get_dialect(name).writer)
        raise ValueError(f"{dialect.name} streams cannot be written: only those of {able} can")
    source_label = None if source is None else dialect_of(source).reader.label
    return StreamWriter(dialect.writer(), source_label=source_label, **options)
