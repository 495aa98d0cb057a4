"""Property tests are seeded and quick. `HYPOTHESIS_PROFILE=long` tries many more, at random."""

import os

from hypothesis import HealthCheck, settings

_UNTIMED = settings(deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow])

settings.register_profile("quick", _UNTIMED, max_examples=100, derandomize=True)
settings.register_profile("long", _UNTIMED, max_examples=3000, derandomize=False, print_blob=True)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
