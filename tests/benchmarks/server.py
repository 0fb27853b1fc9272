"""A loopback server in a process of its own, so that a client's CPU time is the client's alone."""

import asyncio
import json
import multiprocessing
import random
import socket
import ssl
import time
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory

from tests import inputs

HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


def chunked(frames):
    return [b"%x\r\n%s\r\n" % (len(frame), frame) for frame in frames] + [b"0\r\n\r\n"]


async def read_request(reader):
    """The path, and the body."""
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    size = int(head.partition(b"content-length:")[2].split()[0])
    return head.split()[1].decode(), await reader.readexactly(size)


async def answer_frames(reader, writer):
    """/<frames>/<gap in µs>/... gets that many Chat frames, each an HTTP chunk."""
    replies = {}
    while True:
        count, gap = map(int, (await read_request(reader))[0].split("/")[1:3])
        if count not in replies:
            replies[count] = chunked(inputs.openai_chat(inputs.tokens(count)))
        writer.write(HEAD)
        for piece in replies[count] if gap else [b"".join(replies[count])]:
            writer.write(piece)
            time.sleep(gap / 1e6)  # the event loop's own timers are too coarse
        await writer.drain()


async def answer_whole(reader, writer):
    """Any request gets a short Chat answer that is not streamed."""
    message = {"role": "assistant", "content": "Low tide is at noon."}
    usage = {"prompt_tokens": 9, "completion_tokens": 6, "total_tokens": 15}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    answer = {"id": "c", "object": "chat.completion", "model": "m", "choices": [choice]}
    body = json.dumps({**answer, "usage": usage}).encode()
    head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    while True:
        await read_request(reader)
        writer.write(head % len(body) + body)
        await writer.drain()


async def send_at_pace(writer, pieces, gap, together=False):
    """A reply with one piece every `gap` seconds, by default out of step with other streams."""
    clock = asyncio.get_running_loop().time
    writer.write(HEAD)
    due = (clock() // gap + 1) * gap if together else clock() + random.random() * gap
    for piece in pieces:
        await asyncio.sleep(due - clock())
        writer.write(piece)
        await writer.drain()
        due += gap


def _serve(listener, answer, certificate):
    tls = None
    if certificate:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate)

    async def handle(reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            await answer(reader, writer)
        writer.close()

    async def main():
        async with await asyncio.start_server(handle, sock=listener, backlog=8192, ssl=tls):
            await asyncio.sleep(900)  # it stops by itself if its parent does not stop it

    asyncio.run(main())


@contextmanager
def serving(answer, certificate=None):
    with socket.create_server(("127.0.0.1", 0), backlog=8192) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        context = multiprocessing.get_context("spawn")
        process = context.Process(target=_serve, args=(listener, answer, certificate), daemon=True)
        process.start()
        try:
            scheme = "https" if certificate else "http"
            yield f"{scheme}://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.terminate()
            process.join()


@contextmanager
def serving_tls(answer):
    """Yields the address, and a file with the authority for a client to trust."""
    import trustme

    authority = trustme.CA()
    with TemporaryDirectory() as folder:
        own, trusted = f"{folder}/server.pem", f"{folder}/authority.pem"
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own)
        authority.cert_pem.write_to_path(trusted)
        with serving(answer, own) as root:
            yield root, trusted
