import gc
import os

import pytest
from hypothesis import HealthCheck, settings

# Seeded and quick by default. HYPOTHESIS_PROFILE=deep searches afresh, and for longer.
common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=100, **common)
settings.register_profile("deep", max_examples=10_000, **common)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

pytest.register_assert_rewrite("tests.support")

# Many tests start Python anew. With no cached bytecode, each would compile all of lmwire again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(scope="module", autouse=True)
def short_collections():
    """Keeps what earlier modules loaded, such as the vendors' SDKs, out of garbage collections.

    Going through all of it takes long enough to slow the suite and to upset a short timeout.
    """
    gc.collect()
    gc.freeze()


def pytest_collection_modifyitems(items):
    """The mypy run is by far the longest test. It goes first, so that no core is left waiting."""
    items.sort(key=lambda item: item.path.name != "test_typing.py")
