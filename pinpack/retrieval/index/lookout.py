"""When a background thread should next look at the ledger."""

import math
import time


class Lookout:
    """A look is due after each call in this process, and otherwise once a period, for the writes of other processes.

    A server has many spaces open, and would spend much of its time on looking if each did so at every tick.
    """

    def __init__(self, period_seconds: float = 0) -> None:
        self._period_seconds = period_seconds
        self._due_at = -math.inf

    def wake(self) -> None:
        self._due_at = -math.inf

    def take_turn(self) -> bool:
        now = time.monotonic()
        if now < self._due_at:
            return False
        self._due_at = now + self._period_seconds
        return True
