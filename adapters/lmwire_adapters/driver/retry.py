"""When to try again."""

import random

from msgspec import Struct

from lmwire import Failure


class Retry(Struct, frozen=True):
    """Waits `backoff` seconds, doubled each time and jittered, or as long as the server asks."""

    retries: int = 2
    backoff: float = 0.5
    max_wait: float = 60.0

    def delay(self, attempt: int, failure: Failure) -> float | None:
        """How long to wait after attempt number `attempt` has failed; None to give up."""
        if not failure.retryable or attempt > self.retries:
            return None
        if failure.retry_after is not None:
            # Coming back sooner than asked would only fail again, so a long wait is the caller's.
            return failure.retry_after if failure.retry_after <= self.max_wait else None
        wait = self.backoff * 2.0 ** min(attempt - 1, 32) * random.uniform(0.75, 1)
        return min(wait, self.max_wait)
