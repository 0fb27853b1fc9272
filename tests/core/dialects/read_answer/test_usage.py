"""Token counts: under each vendor's names, and added up."""

import pytest

from lmwire import Usage
from tests.core.dialects.read_answer.test_gateways import answer
from tests.support import chunk, sse


def test_usages_add_counter_by_counter():
    first, second = Usage(10, 5, cache_read_tokens=4), Usage(20, 1, reasoning_tokens=1)
    assert first + second == Usage(30, 6, 36, cache_read_tokens=4, reasoning_tokens=1)
    assert sum([first, second]) == sum([first, second], Usage()) == first + second


def test_a_sum_has_all_that_was_reported_and_invents_no_zero():
    cut, withheld = Usage(input_tokens=7), Usage(total_tokens=100)
    assert Usage() + Usage() == Usage()
    assert Usage() + cut == cut + Usage() == cut
    assert cut + Usage(10, 5) == Usage(17, 5, 22)
    assert withheld + Usage(10, 5) == Usage(10, 5, 115)


def test_only_usages_add_to_a_usage():
    with pytest.raises(TypeError):
        Usage() + 1
    with pytest.raises(TypeError):
        1 + Usage()


@pytest.mark.parametrize(
    ("counts", "usage"),
    [
        ({"num_cached_tokens": 4}, Usage(10, 5, cache_read_tokens=4)),
        ({"prompt_token_details": {"cached_tokens": 4}}, Usage(10, 5, cache_read_tokens=4)),
        ({"prompt_cache_hit_tokens": 0}, Usage(10, 5, cache_read_tokens=0)),
        (
            {"prompt_cache_hit_tokens": 4, "prompt_tokens_details": {"cached_tokens": 0}},
            Usage(10, 5, cache_read_tokens=4),
        ),
        (
            {"cache_read_input_tokens": 90, "cache_creation_input_tokens": 7, "total_tokens": 112},
            Usage(107, 5, 112, 90, 7),
        ),
        ({"reasoning_tokens": 3}, Usage(10, 5, reasoning_tokens=3)),
        ({"reasoning_tokens": 30, "total_tokens": 45}, Usage(10, 35, reasoning_tokens=30)),
        ({"reasoning_tokens": 30, "total_tokens": 15}, Usage(10, 5)),
    ],
)
def test_chat_counts_under_vendors_names(counts, usage):
    frame = chunk("stop") | {"usage": {"prompt_tokens": 10, "completion_tokens": 5, **counts}}
    assert answer("openai_chat", sse(frame)).usage == usage


def test_ollama_counts_its_cache():
    counts = {"prompt_eval_count": 10, "prompt_eval_cached_count": 4, "eval_count": 5}
    assert answer("ollama", {"done": True, **counts}).usage == Usage(10, 5, cache_read_tokens=4)


def test_anthropics_iterations_are_all_counted():
    last = {"input_tokens": 170, "output_tokens": 3}
    compaction = {"input_tokens": 100, "cache_read_input_tokens": 9000, "output_tokens": 80}
    body = {"content": [], "usage": {**last, "iterations": [compaction, last]}}
    assert answer("anthropic", body).usage == Usage(9270, 83, cache_read_tokens=9000)
