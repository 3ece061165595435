"""What was done to the processes, and when."""

from dataclasses import dataclass, field
from math import inf
from typing import Literal

from pinpack.evals.coordination.logs import FailedTry

Lock = Literal["ledger", "index", "journal"]
CutStyle = Literal["reset", "silent"]

_RECOVERY_SECONDS = 30
"""How long after the disrupting command has ended a `StoreError` is still put down to it."""
_OUTAGE_RECOVERY_SECONDS = 1
"""A call that begins up to this long after a suspension or a cut may still fail because of it."""


@dataclass(slots=True)
class Kill:
    instant: float
    sort: str
    """The kind of process that was killed: agent, ingest, hostile, probe or replica."""
    held_index: bool
    url: str | None = None
    back: float = inf
    """When the replica at `url` listened again."""


@dataclass(frozen=True, slots=True)
class Outage:
    began: float
    ended: float

    def overlap_seconds(self, asked: float, answered: float) -> float:
        """How much of a try fell into the outage. It is negative if none did."""
        return min(answered, self.ended) - max(asked, self.began)

    def may_have_failed(self, failed_try: FailedTry) -> bool:
        return self.began < failed_try.answered and failed_try.asked < self.ended + _OUTAGE_RECOVERY_SECONDS


@dataclass(frozen=True, slots=True)
class Suspension(Outage):
    name: str
    pid: int
    locks: tuple[Lock, ...]
    """The locks that the process held."""


@dataclass(frozen=True, slots=True)
class Cut(Outage):
    style: CutStyle


@dataclass(slots=True)
class Events:
    kills: list[Kill] = field(default_factory=list)
    suspensions: list[Suspension] = field(default_factory=list)
    cuts: list[Cut] = field(default_factory=list)
    given_up: list[str] = field(default_factory=list)
    """The workers that were started again because a call of theirs never ended."""
    disrupted_from: float = inf
    disrupted_until: float | None = None

    def is_disrupted(self, instant: float) -> bool:
        return self.disrupted_from <= instant <= (self.disrupted_until or inf) + _RECOVERY_SECONDS

    def suspension_at(self, instant: float) -> Suspension | None:
        return next((each for each in self.suspensions if each.began <= instant <= each.ended), None)

    def excuse(self, failed_try: FailedTry) -> bool:
        """Whether the disruption, an outage or a replica's death explains the failure.

        The client usually hides a replica's death. It doesn't if the call can't be sent twice, or the restart is slow.
        """
        if self.is_disrupted(failed_try.answered):
            return True
        if any(outage.may_have_failed(failed_try) for outage in (*self.suspensions, *self.cuts)):
            return True
        for kill in self.kills:
            names_replica = kill.url and f"{kill.url} doesn't answer" in failed_try.message
            was_away = kill.instant < failed_try.answered and failed_try.asked < kill.back
            if names_replica and was_away:
                return True
        return False
