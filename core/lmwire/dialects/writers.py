"""Makes a stream writer for a dialect that is given by its name."""

from typing import TypedDict, Unpack

from lmwire.dialects.providers import get_provider
from lmwire.dialects.registry import dialect_names, get_dialect
from lmwire.kit.dialect import Dialect
from lmwire.kit.provider import Provider
from lmwire.kit.writing.writer import StreamWriter
from lmwire.limits import Limits

Target = str | Provider | Dialect


class _Options(TypedDict, total=False):
    id: str | None
    model: str | None
    created: int
    limits: Limits


def stream_writer(
    target: Target, *, source: Target | None = None, **options: Unpack[_Options]
) -> StreamWriter:
    """A writer for a dialect or a provider. The options are StreamWriter's."""
    dialect = _dialect(target)
    if dialect.writer is None:
        able = ", ".join(name for name in dialect_names() if get_dialect(name).writer)
        raise ValueError(f"{dialect.name} streams cannot be written: only those of {able} can")
    source_label = None if source is None else _dialect(source).reader.label
    return dialect.writer(source_label=source_label, **options)


def _dialect(target: Target) -> Dialect:
    return target if isinstance(target, Dialect) else get_dialect(get_provider(target).dialect)
