"""Runs an ASGI application under uvicorn, for the commands that serve."""

import argparse
import gc
import socket
from contextlib import suppress

from lmwire import NotConfiguredError
from lmwire_adapters.server.gateway import Gateway


def add_address_options(parser: argparse.ArgumentParser) -> None:
    """Add `--host` and `--port`."""
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    parser.add_argument("--port", type=port, default=8000, help="default: 8000; 0 takes a free one")


# argparse names these two in its messages.
def port(text: str) -> int:
    if not 0 <= int(text) <= 65535:
        raise ValueError(text)
    return int(text)


def seconds(text: str) -> float:
    if not 0 <= float(text) < float("inf"):
        raise ValueError(text)
    return float(text)


def listen(app: Gateway, args: argparse.Namespace, grace: int) -> int:
    """Print the address, and serve until a signal. Open replies then get `grace` seconds."""
    try:
        import uvicorn
    except ImportError:
        raise NotConfiguredError("serving needs uvicorn: pip install 'lmwire[serve]'") from None
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_level="warning",
        access_log=False,
        timeout_keep_alive=75,  # longer than clients keep a connection, so they close it first
        timeout_graceful_shutdown=grace,
    )
    _raise_file_limit()
    config.load()
    gc.freeze()  # or every full collection would walk all that has been imported, mid-stream
    family, host = socket.AF_INET, args.host
    if ":" in host:
        family, host = socket.AF_INET6, f"[{host}]"
    with socket.create_server((args.host, args.port), family=family, backlog=2048) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # frames are small
        print(f"serving on http://{host}:{listener.getsockname()[1]}", flush=True)
        uvicorn.Server(config).run([listener])
    return 0


def _raise_file_limit() -> None:
    """A stream takes two sockets, and the usual soft limit is 1,024 files, or 256 on macOS."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 1 << 16 if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
