"""Opens the socket of a command that serves, and runs its server in one process or in several."""

import gc
import multiprocessing
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from multiprocessing.connection import wait

from lmwire import NotConfiguredError
from lmwire_adapters.cli.show import complain
from lmwire_adapters.server.gateway import Gateway


def listen(app: Gateway, host: str, port: int, *, drain: float, workers: int = 1) -> int:
    """Print the address, and serve until a signal. Open replies then get `drain` seconds."""
    if find_spec("uvicorn") is None:
        raise NotConfiguredError("serving needs uvicorn: pip install 'lmwire[serve]'")
    if workers > 1 and "fork" not in multiprocessing.get_all_start_methods():
        raise NotConfiguredError("this system cannot fork workers: run several gateways instead")
    from lmwire_adapters.cli.http_server import DrainingServer

    server = DrainingServer(app, drain)
    _raise_file_limit()
    gc.freeze()  # or every full collection would walk all that has been imported, mid-stream
    family, shown_host = socket.AF_INET, host
    if ":" in host:
        family, shown_host = socket.AF_INET6, f"[{host}]"
    with socket.create_server((host, port), family=family, backlog=2048) as listener:
        _set_options(listener, app.client_timeout)
        print(f"serving on http://{shown_host}:{listener.getsockname()[1]}", flush=True)
        if workers > 1:
            return _run_workers(partial(server.serve_until_signalled, listener), workers, listener)
        server.serve_until_signalled(listener)
    return 0


def _set_options(listener: socket.socket, client_timeout: float) -> None:
    """Each connection inherits these."""
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # frames are small
    # Closing a connection waits for its bytes to go. If the client never reads, Linux can give up.
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        milliseconds = min(2 * client_timeout, 86_400) * 1000
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(milliseconds))


def _run_workers(serve: Callable[[], None], count: int, listener: socket.socket) -> int:
    """Fork workers that share the listener. A signal drains them all, and so does one's death."""
    workers = [multiprocessing.get_context("fork").Process(target=serve) for _ in range(count)]

    def drain_all(*_: object) -> None:
        for worker in workers:
            worker.terminate()

    for worker in workers:
        worker.start()
    listener.close()  # or, during a drain, it would go on taking connections that nobody serves
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, drain_all)
    wait([worker.sentinel for worker in workers])
    drain_all()
    for worker in workers:
        worker.join()
    if statuses := [worker.exitcode for worker in workers if worker.exitcode]:
        complain(f"lmwire: a worker ended with the status {statuses[0]}")
        return 1
    return 0


def _raise_file_limit() -> None:
    """A stream takes two sockets, and the usual soft limit is 1,024 files, or 256 on macOS."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 1 << 16 if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
