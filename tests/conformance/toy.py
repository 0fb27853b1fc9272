"""A third party's dialect, its cases, and versions of it with one fault each."""

import json
import time

from msgspec import Struct

from lmwire import Dialect, Usage
from lmwire.kit.framing.sse import SseFramer
from lmwire.kit.reading.reader import Reader
from tests.support import sse


class Frame(Struct):
    say: str = ""
    think: str = ""
    tool: str | None = None
    args: str = ""
    stop: str | None = None
    tokens: list[int] | None = None


class ToyReader(Reader[Frame]):
    frame_type = Frame

    def read(self, frame):
        if frame.think:
            self.thinking(0, frame.think)
        if frame.say:
            self.text(0, frame.say)
        if frame.tool or frame.args:
            self.call(1, frame.args, None, frame.tool)
        if frame.tokens:
            self.count(frame.tokens)
        if frame.stop:
            self.finish(frame.stop)

    def usage(self):
        return Usage(*self.counts)


class ThinksAloud(ToyReader):
    def thinking(self, slot, text):
        self.text(slot, text)


class ForgetsTheName(ToyReader):
    def call(self, slot, input, id=None, name=None):
        super().call(slot, input)


class SwapsTheCounts(ToyReader):
    def usage(self):
        return Usage(*reversed(self.counts))


class AlwaysFinished(ToyReader):
    def read(self, frame):
        super().read(frame)
        self.finish_reason = self.finish_reason or "stop"


class WrongTotal(ToyReader):
    def usage(self):
        return Usage(*self.counts, 99)


class NamesOnlyStreams(ToyReader):
    def read_body(self, body):
        self.start("body-only")
        self.read(body)


class HangsOnBodies(ToyReader):
    def read(self, frame):
        print("debugging", frame)
        super().read(frame)

    def read_body(self, body):
        time.sleep(600)


class ForgetsBetweenReads(SseFramer):
    def feed(self, data):
        return super().feed(data) if len(data) > 1 or data.isascii() else []


TOY = Dialect("toy", ToyReader)
STUCK = Dialect("toy", HangsOnBodies)
FRAMES = [
    {"think": "Hm."},
    {"say": "Marée "},
    {"say": "basse."},
    {"tool": "tide", "args": '{"port":'},
    {"args": ' "Brest"}'},
    {"stop": "tool_call", "tokens": [3, 5]},
]
EXPECT = {
    "outcome": "done",
    "text": "Marée basse.",
    "thinking": "Hm.",
    "tool_calls": [{"name": "tide", "input": {"port": "Brest"}}],
    "usage": {"input_tokens": 3, "output_tokens": 5},
}


def write_cases(folder):
    folder.mkdir(exist_ok=True)
    frames = [json.dumps(frame, ensure_ascii=False).encode() for frame in FRAMES]
    (folder / "tide.sse").write_bytes(sse(*frames))
    whole = {
        **FRAMES[0],
        "say": EXPECT["text"],
        **FRAMES[3],
        "args": '{"port": "Brest"}',
        **FRAMES[5],
    }
    (folder / "tide.json").write_text(json.dumps(whole))
    lines = [
        {"file": "tide.sse", "dialect": "toy", "expect": EXPECT},
        {"file": "tide.json", "dialect": "toy", "kind": "complete", "expect": EXPECT},
    ]
    (folder / "index.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder
