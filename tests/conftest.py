import asyncio
import gc
import os
import sys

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
    yield
    gc.collect()  # now, or a socket left open here would warn in a module that forbids warnings


@pytest.fixture(autouse=True)
def default_event_loop():
    """Older releases of uvicorn make uvloop the loop of the whole process."""
    yield
    if "uvloop" in sys.modules and sys.version_info < (3, 14):
        asyncio.set_event_loop_policy(None)


def pytest_collection_modifyitems(items):
    """The mypy run is by far the longest test. It goes first, so that no core is left waiting."""
    items.sort(key=lambda item: item.path.name != "test_typing.py")
