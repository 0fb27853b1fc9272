"""What the tests of the guards share."""

from hypothesis import strategies as st
from msgspec.structs import replace

from lmwire import (
    Config,
    Mask,
    Message,
    Request,
    Response,
    SendRequest,
    StreamDeltaEvent,
    StreamMachine,
    StreamSupervisor,
    TextDelta,
    TokenLogprob,
    ToolCallDelta,
    response_to_events,
    stream_writer,
)
from lmwire.detectors import EMAIL
from lmwire.kit import Dialect, Reader
from tests.support import REQUEST, answer_checks, chunk, of_type, sse

WIRES = ("openai_chat", "openai_responses", "anthropic", "gemini")
ANN = "ann@example.com"
MASK = Mask(EMAIL, key="k")
ATOMS = st.sampled_from(["a", "b", "ab", " ", r"\w", r"\d", ".", "[^a]", r"\w+", r"\n", "(a)b\\1"])
ASSERTIONS = st.sampled_from([r"\b", r"\B", "^", "$", r"\Z", "(?<=ab)", "(?<!a )", r"(?<=\ba)"])
PATTERNS = st.recursive(
    ATOMS | ATOMS | ASSERTIONS,
    lambda inner: st.one_of(
        st.lists(inner, min_size=2, max_size=4).map("".join),
        st.tuples(inner, inner).map(lambda pair: "(?:{}|{})".format(*pair)),
        st.tuples(
            st.sampled_from(["(?:%s)+", "(?:%s)*", "(?:%s)?", "(?:%s){2}", "(?:%s)+?", "(?:%s)++"])
            | st.sampled_from(["(?=%s)", "(?!%s)", "(?>%s)", "(%s){1,3}", "(?:%s){2,25}"]),
            inner,
        ).map(lambda pair: pair[0] % pair[1]),
    ),
    max_leaves=6,
)


class Verbatim(Reader):
    """A frame is a list of deltas."""

    frame_type = list

    def read(self, frame):
        self.start()
        self.events += map(StreamDeltaEvent, frame)
        self.finish("stop")


def steps(*given, **options):
    """The machine, and its outputs for each delta and for the end of input."""
    machine = StreamMachine(Dialect("verbatim", Verbatim), REQUEST, **options)
    machine.start()
    outputs = [answer_checks(machine, machine.receive_frame([delta])) for delta in given]
    return machine, [*outputs, answer_checks(machine, machine.receive_eof())]


def through(*given, **options):
    machine, outputs = steps(*given, **options)
    return machine, [output for step in outputs for output in step]


def scored(text, slot=0):
    return TextDelta(text, slot, (TokenLogprob(text, -1.0),))


def call_frames(*fragments):
    entries = [{"index": 0, "function": {"arguments": text}} for text in fragments]
    entries[0]["function"]["name"] = "send"
    return [sse(chunk(tool_calls=[entry])) for entry in entries]


def ask(content, **config):
    return Request("m", [Message.user(content)], config=Config(**config))


class Trip:
    """A supervisor that has been started, and whose checks of the request have been answered."""

    def __init__(self, request, *requirements, wire="openai_chat", **options):
        self.wire, self.outputs = wire, []
        self.supervisor = StreamSupervisor(wire, request, requirements=requirements, **options)
        self._obey(self.supervisor.start())

    @property
    def sent(self):
        return [each.prepared.body.decode() for each in of_type(self.outputs, SendRequest)]

    @property
    def body(self):
        return self.sent[-1]

    @property
    def said(self):
        """The first message, as the model gets it."""
        return self.supervisor.request.messages[0].text

    def answer(self, *parts, size=3):
        """Stream these parts back, `size` characters at a time. Returns the Response, if any."""
        writer = stream_writer(self.wire, source=self.wire)
        attempt = self.supervisor.machine
        for event in response_to_events(Response("r", "m", Message.assistant(parts), "stop")):
            for piece in _in_pieces(event, size):
                if self.supervisor.machine is attempt:
                    self._obey(self.supervisor.receive(writer.write(piece)))
        if self.supervisor.machine is attempt:
            self._obey(self.supervisor.receive_eof())
        return self.supervisor.response

    def _obey(self, outputs):
        self.outputs += answer_checks(self.supervisor, outputs)


def _in_pieces(event, size):
    delta = getattr(event, "delta", None)
    if not isinstance(delta, TextDelta | ToolCallDelta):
        return [event]
    field = "text" if delta.type == "text" else "input"
    whole = getattr(delta, field)
    pieces = [whole[at : at + size] for at in range(0, len(whole), size)]
    return [StreamDeltaEvent(replace(delta, **{field: piece})) for piece in pieces]


def placeholder_for(address):
    return Trip(ask(address), MASK).said
