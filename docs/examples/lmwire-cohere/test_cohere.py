"""The whole conformance suite, on this package's cases."""

from collections.abc import Callable

import pytest


@pytest.mark.lmwire_dialect("cohere", cases="cases")
def test_conformance(lmwire_check: Callable[[], None]) -> None:
    lmwire_check()
