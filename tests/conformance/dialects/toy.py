"""A third party's dialect, its cases, and versions of it with one fault each."""

import json
import time

from msgspec import Struct

from lmwire import Dialect, Usage, kit
from lmwire.dialects.framing.sse import SseFramer
from lmwire.dialects.read_answer.reader import Reader
from tests.support import sse


class Frame(Struct):
    say: str = ""
    think: str = ""
    tool: str | None = None
    args: str = ""
    stop: str | None = None
    tokens: list[int] | None = None
    signature: str | None = None
    error: str | None = None


class ToyReader(Reader[Frame]):
    frame_type = Frame
    label = "toy"

    def read(self, frame):
        self.raise_if(frame.error)
        if frame.think:
            self.thinking(0, frame.think)
        if frame.signature:
            self.keep("signature", {"value": frame.signature}, 0)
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


def write_request(draft, label="toy"):
    draft.path = "/chat"
    turns = kit.read_turns(draft, kit.Accepts(label, media={}))
    draft.body["system"] = kit.system_text(draft)
    draft.body["tools"] = [tool.name for tool in kit.offer_tools(draft, "nothing").tools]
    draft.body["said"] = [written(part) for turn in turns for part in turn.parts]


def written(part):
    if isinstance(part, kit.Result):
        return {"result": part.text()}
    if part.type == "tool_call":
        return {"tool": part.name, "args": kit.json_text(part.input)}
    return {part.type: part.text, "signatures": [s.data["value"] for s in part.continuation]}


def raises(draft):
    raise KeyError("role")


def forgets_signatures(draft):
    write_request(draft)
    for part in draft.body["said"]:
        part.pop("signatures", None)


def forgets_the_system_prompt(draft):
    write_request(draft)
    del draft.body["system"]


def forgets_a_setting_that_it_took(draft):
    write_request(draft)
    draft.take("max_tokens")


def refuses_conversations(draft):
    if len(draft.request.messages) > 1:
        draft.refuse("messages", "it takes one")
    write_request(draft)


class LosesSignatures(ToyReader):
    def keep(self, kind, data, slot=None):
        pass


class IgnoresErrors(ToyReader):
    def raise_if(self, error):
        pass


class LosesTheErrorsWords(ToyReader):
    def raise_if(self, error):
        if error:
            self.finish("error")


class TripsOnErrors(ToyReader):
    def raise_if(self, error):
        super().raise_if(error and error["message"])


class AlwaysSaysStop(ToyReader):
    def finish(self, word, detail=None):
        super().finish("stop")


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


TOY = Dialect("toy", ToyReader, write_request=write_request)
STUCK = Dialect("toy", HangsOnBodies)
FRAMES = [
    {"think": "Hm.", "signature": "c2lnbmVk"},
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
    "finish_reason": "tool_call",
    "tool_calls": [{"name": "tide", "input": {"port": "Brest"}}],
    "usage": {"input_tokens": 3, "output_tokens": 5},
}


def write_cases(folder, only_happy=False):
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
    if not only_happy:
        (folder / "long.sse").write_bytes(sse({"say": "Mar"}, {"stop": "max_tokens"}))
        (folder / "error.sse").write_bytes(sse({"say": "Mar"}, {"error": "Overloaded."}))
        cut_short = {"outcome": "done", "text": "Mar", "finish_reason": "length"}
        lines += [
            {"file": "long.sse", "dialect": "toy", "expect": cut_short},
            {"file": "error.sse", "dialect": "toy", "expect": {"outcome": "failed"}},
        ]
    (folder / "index.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder
