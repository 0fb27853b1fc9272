"""Vercel's UI message stream, which the AI SDK's `useChat` reads. It stands on the kit alone."""

from lmwire import kit

DIALECT = kit.Dialect(
    "vercel_ui",
    writer="lmwire.server.vercel_ui.write_answer:VercelFormat",
    request_reader="lmwire.server.vercel_ui.read_request:VercelRequestReader",
)
