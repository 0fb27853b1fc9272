"""The machine: bytes in, a final Response out."""

import json
from functools import partial

import msgspec

from lmwire import StreamMachine, get_dialect
from tests import inputs
from tests.benchmarks import peers
from tests.benchmarks.measure import Row, repeat
from tests.support import RECORDINGS, REQUEST, sliced

LONG = 2000


def read(dialect, reads, **options):
    machine = StreamMachine(dialect, REQUEST, **options)
    machine.start()
    for data in reads:
        machine.receive(data)
    machine.receive_eof()
    return machine.response.text


def read_frames(dialect, frames):
    machine = StreamMachine(dialect, REQUEST)
    machine.start()
    for frame in frames:
        machine.receive_frame(frame)
    machine.receive_eof()
    return machine.response.text


def payloads(reads):
    return [read.partition(b"data: ")[2] for read in reads if b"[DONE]" not in read]


def decoder(dialect):
    return msgspec.json.Decoder(get_dialect(dialect).reader.frame_type).decode


def bare_decode(dialect, reads):
    decode, texts = decoder(dialect), payloads(reads)

    def job():
        for text in texts:
            decode(text)

    return job


def usual_peer(dialect, reads):
    if dialect == "bedrock":
        return {"botocore": peers.botocore_reader(reads)}
    if dialect == "ollama":
        return {"ollama SDK": peers.ollama_reader(reads)}
    if dialect == "gemini_interactions":
        return {"vendor SDK": peers.interactions_reader(reads)}
    if dialect == "bedrock_anthropic":
        return {"vendor SDK": peers.sdk_reader(dialect, reads)}
    return {"lm15": partial(peers.lm15_read, dialect, reads)}


def frame_a_read():
    for dialect, make in inputs.STREAMS.items():
        reads = make(inputs.tokens(LONG))
        others = usual_peer(dialect, reads)
        if dialect in ("openai_chat", "openai_responses", "anthropic"):
            others["vendor SDK"] = peers.sdk_reader(dialect, reads)
        if dialect in peers.LM15_DIALECTS:
            others["decode alone"] = bare_decode(dialect, reads)
        yield Row(dialect, len(reads), partial(read, dialect, reads), others)
    thoughts = inputs.tokens(LONG)
    kinds = {
        ("openai_chat", "thinking"): inputs.chat_thinking(thoughts),
        ("openai_responses", "thinking"): inputs.responses_thinking(thoughts),
        ("anthropic", "thinking"): inputs.anthropic_thinking(thoughts),
        ("gemini", "thinking"): inputs.gemini(thoughts, thought=True),
        ("openai_chat", "tool call"): inputs.chat_tool_call(100),
        ("openai_responses", "tool call"): inputs.responses_tool_call(100),
        ("anthropic", "tool call"): inputs.anthropic_tool_call(100),
    }
    for (dialect, kind), reads in kinds.items():
        ours, others = partial(read, dialect, reads), usual_peer(dialect, reads)
        yield Row(f"{dialect}, {kind}", len(reads), ours, others)


def large_reads():
    for dialect, make in inputs.STREAMS.items():
        frames = make(inputs.tokens(LONG, seed=1))
        reads = sliced(b"".join(frames), 16 << 10)
        yield Row(dialect, len(frames), partial(read, dialect, reads), usual_peer(dialect, reads))


def short_streams():
    for dialect, make in inputs.STREAMS.items():
        reads = make(inputs.tokens(20 - len(make(["x"])) + 1, seed=2))
        others = {name: repeat(100, job) for name, job in usual_peer(dialect, reads).items()}
        yield Row(dialect, 100 * len(reads), repeat(100, partial(read, dialect, reads)), others)
        if dialect in peers.LM15_DIALECTS:  # as the drivers run it when there is no tracer
            untraced = repeat(100, partial(read, dialect, reads, traced=False))
            yield Row(f"{dialect}, `traced=False`", 100 * len(reads), untraced, others)


def decoded_frames():
    for dialect in peers.LM15_DIALECTS:
        reads = inputs.STREAMS[dialect](inputs.tokens(LONG, seed=3))
        frames = [*map(decoder(dialect), payloads(reads))]
        ours = partial(read_frames, dialect, frames)
        yield Row(dialect, len(reads), ours, usual_peer(dialect, reads))


def _recorded(dialect, kind):
    for case in RECORDINGS:
        if (case["dialect"], case["kind"], case["expect"].get("outcome")) == (
            dialect,
            kind,
            "done",
        ):
            yield case["path"].read_bytes()


def _survives(job):
    try:
        job()
    except Exception:
        return False
    return True


def _all(jobs):
    return lambda: [job() for job in jobs]


def _by_frame(dialect, body):
    if dialect == "bedrock":
        frames = []
        while body:
            size = int.from_bytes(body[:4])
            frames, body = [*frames, body[:size]], body[size:]
        return frames
    blank = b"\n" if dialect == "ollama" else b"\r\n\r\n" if b"\r\n\r\n" in body else b"\n\n"
    return [frame + blank for frame in body.split(blank) if frame]


def recordings():
    """Those that the peer can read, one frame a read."""
    for dialect in inputs.STREAMS if RECORDINGS else ():
        streams = [_by_frame(dialect, body) for body in _recorded(dialect, "stream")]
        pairs = [(reads, *usual_peer(dialect, reads).popitem()) for reads in streams]
        pairs = [pair for pair in pairs if _survives(pair[2])]
        if not pairs:
            continue
        ours = _all([partial(read, dialect, reads) for reads, _, _ in pairs])
        theirs = {pairs[0][1]: _all([job for _, _, job in pairs])}
        yield Row(dialect, sum(len(reads) for reads, _, _ in pairs), ours, theirs, agree=False)


def whole_bodies():
    from lm15.providers.base import HttpResponse

    def lm15_parse(dialect, body):
        response = HttpResponse(status=200, reason="OK", headers=[], body=body)
        return peers.lm15_adapter(dialect).parse_response(peers.LM15_REQUEST, response)

    for dialect in peers.LM15_DIALECTS if RECORDINGS else ():
        bodies = [
            b for b in _recorded(dialect, "complete") if _survives(partial(lm15_parse, dialect, b))
        ]
        ours = repeat(10, _all([partial(read, dialect, [body]) for body in bodies]))
        theirs = repeat(10, _all([partial(lm15_parse, dialect, body) for body in bodies]))
        yield Row(f"{dialect}, recorded", 10 * len(bodies), ours, {"lm15": theirs}, agree=False)
    message = {"role": "assistant", "content": "".join(inputs.tokens(50_000))}
    body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
    theirs = {"lm15": lambda: lm15_parse("openai_chat", body).text}
    yield Row("openai_chat, 50,000 tokens", 1, partial(read, "openai_chat", [body]), theirs)


TABLES = {
    "frames": ("Long streams, one frame a read (µs a frame)", frame_a_read),
    "reads": ("Long streams, 16 KB reads (µs a frame)", large_reads),
    "short": ("20-frame streams, set-up included (µs a frame)", short_streams),
    "decoded": ("`receive_frame`, against the peer reading bytes (µs a frame)", decoded_frames),
    "recordings": ("Real recordings, one frame a read, set-up included (µs a frame)", recordings),
    "bodies": ("Whole bodies (µs a body)", whole_bodies),
}
