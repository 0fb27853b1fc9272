import os

import pytest
from hypothesis import HealthCheck, settings

# Seeded and quick by default. HYPOTHESIS_PROFILE=deep searches afresh, and for longer.
common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=150, **common)
settings.register_profile("deep", max_examples=10_000, **common)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

pytest.register_assert_rewrite("tests.support")
