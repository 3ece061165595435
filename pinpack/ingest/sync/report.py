"""What an ingest did."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pinpack.ingest.sources.protocol import Problem

__all__ = ["Problem", "Progress", "Report"]

Progress = Callable[[int, int], None]
"""Called with how much is done, and how much there is."""


@dataclass(slots=True)
class Report:
    """The counts are of records. `skipped` was left out on purpose; `failed` should have been read, and wasn't."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int = 0
    redacted: int = 0
    """Secrets taken out of what this run read."""
    skipped: list[Problem] = field(default_factory=list)
    failed: list[Problem] = field(default_factory=list)
    error: str | None = None
    """Why a source didn't come to its end. It is among `failed` too."""
