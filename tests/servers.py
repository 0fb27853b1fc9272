"""Runs an ASGI application on loopback for the length of a `with` block."""

import socket
import threading
from contextlib import contextmanager

import pytest


@contextmanager
def serving(app):
    """Yields the base URL. Connections queue on the socket until the server is up."""
    uvicorn = pytest.importorskip("uvicorn")
    config = uvicorn.Config(app, lifespan="off", log_config=None, timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
