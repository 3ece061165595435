"""The pauses between the tries of a request. Every client that retries uses this one back-off."""

import math
import random
import re
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    """Each pause is twice the one before. Trying ends after `most_pauses`, or when `deadline_seconds` would pass."""

    first_pause_seconds: float
    longest_pause_seconds: float = math.inf
    most_pauses: float = math.inf
    deadline_seconds: float = math.inf


def asked_pause_seconds(retry_after: str | None) -> float:
    """The value of a Retry-After header. One that is missing, or is a date, asks for no pause of its own."""
    return float(retry_after) if retry_after and re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", retry_after) else 0


class Backoff:
    """The tries of one request. Its deadline counts from the moment that it is made."""

    def __init__(self, policy: RetryPolicy, sleep: Callable[[float], object] | None = None) -> None:
        self._sleep = sleep
        self._policy = policy
        self._deadline = time.monotonic() + policy.deadline_seconds
        self._next_pause_seconds = policy.first_pause_seconds
        self.pauses = 0

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def pause(self, at_least_seconds: float = 0) -> bool:
        """Sleep until the next try is due. Return False, without sleeping, if there is to be no other try."""
        # Jitter keeps clients that failed together from trying again together.
        seconds = max(self._next_pause_seconds * random.uniform(0.75, 1), at_least_seconds)
        if self.pauses >= self._policy.most_pauses or seconds >= self.seconds_left:
            return False
        (self._sleep or time.sleep)(seconds)
        self.pauses += 1
        self._next_pause_seconds = min(2 * self._next_pause_seconds, self._policy.longest_pause_seconds)
        return True
