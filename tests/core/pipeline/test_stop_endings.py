"""How a stream ends once a stop sequence is set."""

import pytest
from msgspec.structs import replace

from lmwire import Adaptation, Config, StreamMachine
from tests.support import REQUEST, chunk, run, sse

STOPPING = replace(REQUEST, config=Config(stop=("END",)))


@pytest.mark.parametrize(
    ("text", "said", "reason"),
    [
        ("aEND", "length", "stop"),
        ("aEND", "content_filter", "content_filter"),
        ("a", "length", "length"),
    ],
)
def test_a_limit_reached_after_the_sequence_does_not_count(text, said, reason):
    response = run("openai_chat", sse(chunk(said, content=text)), STOPPING)[0].response
    assert (response.text, response.finish_reason) == ("a", reason)
    assert "END" not in repr(response)


def test_a_stop_that_the_server_was_not_told_ends_the_stream_at_the_match():
    adaptations = [Adaptation("config.stop", "client_side")]
    machine = StreamMachine("openai_chat", STOPPING, adaptations=adaptations)
    machine.start()
    machine.receive(sse(chunk(content="aEND")))
    assert machine.response.text == "a"


@pytest.mark.parametrize(
    "fault", [lambda m: m.abort(OSError()), lambda m: m.receive(sse({"error": "no"}))]
)
def test_a_fault_keeps_the_text_that_might_have_become_a_sequence(fault):
    machine = StreamMachine("openai_chat", STOPPING)
    machine.start()
    machine.receive(sse(chunk(content="aEN")))
    fault(machine)
    assert machine.error.partial.text == "aEN"
