"""Token counts: under each vendor's names, and added up."""

import pytest

from lmwire import Usage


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
