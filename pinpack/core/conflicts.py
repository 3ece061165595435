"""Settling a write against its key's current version, by the policy that the rules give the key."""

from collections.abc import Callable
from typing import NamedTuple

from pinpack.core.rules import AccessLabel, Policy, Rules

REASONS = {
    "older": "a version with a later time was there",
    "first": "the first version of this key wins",
    "outranked": "a more trusted author's version was there",
    "contested": "it differs from a version that stands too, until someone settles it",
}
"""Why a write did not win."""


class Claim(NamedTuple):
    """What the policies need to know of one version."""

    label: AccessLabel
    time: int
    trust: int
    valid_until: int | None = None
    contested: bool = False


class Verdict(NamedTuple):
    outcome: str
    """`won`, `lost` or `contested`."""
    reason: str | None = None
    """For a write that did not win, a key of `REASONS`. A winner has a reason only if its time played no part."""


def policy_of(rules: Rules, label: AccessLabel) -> Policy:
    policy: Policy | None = rules.last_setting("policy", label)
    return policy or "latest"


def decide(
    rules: Rules, new: Claim, current: Claim, *, now: int, differs: Callable[[], bool], expected: bool = False
) -> Verdict:
    """Settle the write `new` against the key's current version.

    `differs` tells whether their texts differ. `expected` says that the writer named the current version.
    """
    # The current version's label chooses the policy. Otherwise a writer could choose a policy by choosing a kind.
    policy = policy_of(rules, current.label)
    has_expired = current.valid_until is not None and current.valid_until <= now
    if policy != "latest" and has_expired:
        return Verdict("won", "expired")
    if policy == "first":
        return Verdict("lost", "first")
    if policy == "contested":
        if expected:
            return Verdict("won", "settled")
        if current.contested or (new.label.author != current.label.author and differs()):
            return Verdict("contested", "contested")
    if policy == "trusted":
        new_rank = _rank(rules, new)
        current_rank = _rank(rules, current)
        if new_rank > current_rank:
            return Verdict("won", "trusted")
        if new_rank < current_rank:
            return Verdict("lost", "outranked")
    if new.time >= current.time:
        return Verdict("won")
    return Verdict("lost", "older")


def _rank(rules: Rules, claim: Claim) -> tuple[int, int]:
    """A rule's trust counts first, and then that of the writer's API key."""
    return rules.last_setting("trust", claim.label) or 0, claim.trust
