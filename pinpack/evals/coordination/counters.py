"""How often each promise was checked, and how often it was found broken."""

from dataclasses import dataclass, field, fields

_EXAMPLES = 5


@dataclass(slots=True)
class Tally:
    found: int = 0
    checks: int = 0
    examples: list[str] = field(default_factory=list)

    def check(self, holds: bool, otherwise: str) -> None:
        self.checks += 1
        if holds:
            return
        self.found += 1
        if len(self.examples) < _EXAMPLES:
            self.examples.append(otherwise)


@dataclass(frozen=True, slots=True)
class Counters:
    missed_pins: Tally = field(default_factory=Tally)
    lost_or_doubled_writes: Tally = field(default_factory=Tally)
    stale_facts: Tally = field(default_factory=Tally)
    leaks: Tally = field(default_factory=Tally)
    packs_over_budget: Tally = field(default_factory=Tally)
    destroyed_or_hidden: Tally = field(default_factory=Tally)
    forged_lines: Tally = field(default_factory=Tally)
    hung_calls: Tally = field(default_factory=Tally)
    unexpected_errors: Tally = field(default_factory=Tally)


def tallies(counters: Counters) -> dict[str, Tally]:
    return {counter.name: getattr(counters, counter.name) for counter in fields(counters)}
