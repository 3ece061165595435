"""What a run is to do, as every one of its processes reads it."""

import math
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from pinpack.core.defaults import DEFAULT_SPACE

Fault = Literal[
    "missed-pin",
    "lost-write",
    "doubled-write",
    "stale-fact",
    "leak",
    "leak-across-spaces",
    "over-budget",
    "error",
    "destroyed",
    "hidden",
    "blanked-audit",
    "forged-line",
    "hang",
]
INGEST = "ingest"
"""The name of the process that ingests, and of its key."""
HOSTILE = "hostile"
"""The name of the process that stages the attacks, and of the key that makes them."""
PROBE = "probe"
"""The name of the process that calls the store while another is suspended, and of its key."""
ADMIN = "admin"
"""The name of the key that repairs the store after an attack."""
OPERATIONS_PER_ROUND = 80
"""The ingest keeps pace with the agents and not with the clock, or a slow machine would get more to do."""
GROUPS = ("red", "green", "blue")
_SEEDS_APART = 10**9


class Deadlines(msgspec.Struct, frozen=True):
    """A call hangs if it takes longer than this, in seconds."""

    pins: float = 8
    """The probe's pack, while a process is suspended."""
    write: float = 22
    """The probe's write, likewise. It must fail within 20 s, and a full machine may take a moment to tell."""
    cut: float = 30
    """Any call, while PostgreSQL is cut off."""
    otherwise: float = 180
    """Any call at any time. An erasure rebuilds the index, which takes long in a large store on a full machine."""


class Plan(msgspec.Struct, frozen=True):
    agents: int
    operations: int
    kills: int
    replicas: int = 0
    seed: int = 0
    plant: Fault | None = None
    disrupt: str | None = None
    attacks: int = 0
    suspensions: int = 0
    cuts: int = 0
    deadlines: Deadlines = Deadlines()
    spaces: int = 1

    def of_spaces(self) -> dict[str, "Plan"]:
        """Each space's share of the work, by its name. All have the same callers and keys, and texts of their own."""
        names = [DEFAULT_SPACE, *(f"space{number}" for number in range(1, self.spaces))]
        return {
            name: replace(
                self,
                operations=math.ceil(self.operations / self.spaces),
                attacks=math.ceil(self.attacks / self.spaces),
                suspensions=self.suspensions if name == names[-1] else 0,
                seed=self.seed + number * _SEEDS_APART,
            )
            for number, name in enumerate(names)
        }

    @property
    def team(self) -> dict[str, str]:
        """Each agent's group, by its name."""
        return {f"agent{number}": GROUPS[number % len(GROUPS)] for number in range(self.agents)}

    @property
    def workers(self) -> list[str]:
        names = [*self.team, INGEST]
        if self.attacks:
            names.append(HOSTILE)
        if self.suspensions:
            names.append(PROBE)
        return names

    @property
    def operations_each(self) -> int:
        return math.ceil(self.operations / self.agents)

    @property
    def ingest_rounds(self) -> int:
        return math.ceil(self.operations / OPERATIONS_PER_ROUND)


class Site(msgspec.Struct, frozen=True):
    """Where the work in one space takes place."""

    plan: Plan
    store: str
    workspace: str
    """The folder for logs and generated files."""
    urls: list[str] = []
    api_keys: dict[str, str] = {}
    space_id: str = ""
    foreign_keys: dict[str, str] = {}
    """The keys of the same callers in another space, for a planted fault."""

    def log_of(self, name: str) -> Path:
        return Path(self.workspace, f"{name}.log")

    def order_file(self, number: int) -> Path:
        """Where the supervisor leaves the intent for one of the probe's steps."""
        return Path(self.workspace, f"order{number}.json")
