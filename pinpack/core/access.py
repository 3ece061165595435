"""Who may read a record, and how the rules weight it for them. Every way of reading calls these pure functions."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

from pinpack.core.records import EVERYONE
from pinpack.core.rules import AccessLabel, Rules

OWNER_NAME = "owner"
Role = Literal["read", "write", "ingest", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
"""Each role may do all that the roles before it may."""
Trust = Literal["untrusted", "normal", "trusted"]
TRUSTS: tuple[Trust, ...] = get_args(Trust)
UNTRUSTED, NORMAL, TRUSTED, OWNER_TRUST = range(4)
"""The levels of trust, as stored with each record. The first three are positions in `TRUSTS`."""


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    groups: tuple[str, ...] = ()
    is_owner: bool = False
    trust: int = TRUSTED
    role: Role = "write"
    reviews: bool = False
    """Whether the caller sees writes in quarantine, which even the owner's packs must leave out."""

    def is_among(self, names: tuple[str, ...]) -> bool:
        return any(name in (self.name, EVERYONE) or name in self.groups for name in names)


def owner_named(name: str, groups: tuple[str, ...] = ()) -> Caller:
    return Caller(name, groups, is_owner=True, trust=OWNER_TRUST, role="admin")


OWNER = owner_named(OWNER_NAME)
REVIEWER = replace(OWNER, reviews=True)


def rules_admit(caller: Caller, rules: Rules, label: AccessLabel) -> bool:
    """Rules never widen access: the caller must be among the readers of every rule that applies."""
    if caller.is_owner or caller.name == label.keeper:
        return True
    return all(
        caller.is_among(rule.readers) for rule in rules.rule if rule.readers is not None and rule.applies_to(label)
    )


def key_admits(caller: Caller, rules: Rules, current: AccessLabel) -> bool:
    """Whether the caller may read a key whose current version is `current`."""
    if current.quarantined:
        return caller.reviews or caller.name == current.author
    is_reader = current.readers is None or caller.is_among(current.readers)
    if is_reader or caller.is_owner or caller.name == current.keeper:
        return rules_admit(caller, rules, current)
    return False


def may_read(caller: Caller, rules: Rules, version: AccessLabel, current: AccessLabel) -> bool:
    """The current version governs the whole key. A rule that matches only an older version still hides that one."""
    return key_admits(caller, rules, current) and (version == current or rules_admit(caller, rules, version))


def named_readers(readers: tuple[str, ...] | None) -> set[str] | None:
    """The names to which a list of readers limits a record, or None if it lets everyone in."""
    return None if readers is None or EVERYONE in readers else set(readers)


def reader_lists(rules: Rules, label: AccessLabel) -> list[set[str]]:
    """The lists that a reader of the record must be on: its own, and those of the rules that apply to it."""
    lists = [label.readers, *(rule.readers for rule in rules.rule if rule.applies_to(label))]
    return [names for names in map(named_readers, lists) if names is not None]


def weighting(caller: Caller, rules: Rules, label: AccessLabel) -> tuple[float, float | None]:
    """The product of the weights that apply, and the half-life in days from the last rule that gives one."""
    weight = 1.0
    half_life_days = None
    for rule in rules.rule:
        is_for_caller = rule.group is None or caller.is_among((rule.group,))
        if not is_for_caller or not rule.applies_to(label):
            continue
        if rule.weight is not None:
            weight *= rule.weight
        if rule.half_life_days:
            half_life_days = rule.half_life_days
    return weight, half_life_days
