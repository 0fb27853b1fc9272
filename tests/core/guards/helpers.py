"""What the tests of the guards share."""

from hypothesis import strategies as st

from lmwire import StreamDeltaEvent, StreamMachine, TextDelta, TokenLogprob
from lmwire.kit import Dialect, Reader
from tests.support import REQUEST, answer_checks, chunk, sse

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
