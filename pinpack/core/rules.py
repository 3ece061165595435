"""The owner's rules. Each gives the records that match it readers, writers, a weight, a policy or a lifetime."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from pinpack.core.errors import InvalidInput
from pinpack.core.names import trimmed, trimmed_names
from pinpack.core.validation import check_kind, check_names

Patterns = str | tuple[str, ...] | None
Policy = Literal["latest", "first", "trusted", "contested"]
_SELECTORS = ("key", "source", "kind", "author", "group")
_NAME_LISTS = ("readers", "writers")

HALF_LIFE_DAYS = {
    "scratch": 1.0,
    "event": 14.0,
    "calendar": 30.0,
    "message": 60.0,
    "goal": 90.0,
    "mail": 180.0,
    "ticket": 180.0,
    "fact": 365.0,
    "commit": 365.0,
    "doc": 730.0,
    "code": 730.0,
    "decision": 1825.0,
}
"""The age at which a record of each kind is half as fresh as a new one, unless a rule gives another."""


class AccessLabel(NamedTuple):
    """All that access checks and rules need to know of a record."""

    key: str
    source: str
    kind: str
    author: str
    readers: tuple[str, ...] | None
    keeper: str
    """The author who named the readers, and who can read the record without being among them. Empty for nobody."""
    quarantined: bool = False


def matches(patterns: Patterns, value: str) -> bool:
    if patterns is None:
        return True
    if isinstance(patterns, str):
        patterns = (patterns,)
    value = trimmed(value)  # Padding doesn't take a key or a source out of a rule's reach.
    # Equality is tested first, because a name such as "[ops] alerts" is not a pattern that matches itself.
    return any(value == pattern or fnmatchcase(value, pattern) for pattern in patterns)


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Applies to the records that match all of `key`, `source`, `kind` and `author`."""

    key: Patterns = None
    source: Patterns = None
    kind: Patterns = None
    author: Patterns = None
    group: str | None = None
    readers: tuple[str, ...] | None = None
    half_life_days: Annotated[float, msgspec.Meta(gt=0, le=1e9)] | None = None
    weight: Annotated[float, msgspec.Meta(ge=0, le=100)] | None = None
    policy: Policy | None = None
    trust: int | None = None
    keep_days: Annotated[float, msgspec.Meta(gt=0, le=1e9)] | None = None
    keep_versions: Annotated[int, msgspec.Meta(ge=1, le=10**9)] | None = None
    writers: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        """Drop the padding of names and patterns, since a rule for "board/* " would guard nothing."""
        for field in (*_SELECTORS, *_NAME_LISTS):
            value = getattr(self, field)
            if value is not None:
                clean = trimmed(value) if isinstance(value, str) else trimmed_names(value)
                msgspec.structs.force_setattr(self, field, clean)

    def describe_selectors(self) -> str:
        """What the rule asks of a record, as in `key = 'hr/*'`. Empty if it applies to all."""
        given = {field: getattr(self, field) for field in _SELECTORS if field != "group"}
        return ", ".join(f"{field} = {patterns!r}" for field, patterns in given.items() if patterns is not None)

    def applies_to(self, label: AccessLabel) -> bool:
        return (
            matches(self.kind, label.kind)
            and matches(self.source, label.source)
            and matches(self.author, label.author)
            and matches(self.key, label.key)
        )


class Rules(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    rule: tuple[Rule, ...] = ()
    history_share: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.5
    """The largest share of a pack's recalled part that events may take while other records compete for it."""
    audit_days: Annotated[float, msgspec.Meta(gt=0, le=36_500)] = 30
    """How long the audit log keeps a pack."""

    def last_setting(self, field: str, label: AccessLabel) -> Any:
        """The value of `field` in the last rule that sets it and applies to the record. None if there is none."""
        for rule in reversed(self.rule):
            value = getattr(rule, field)
            if value is not None and rule.applies_to(label):
                return value
        return None


def rules_from(document: Mapping[str, Any]) -> Rules:
    try:
        rules = msgspec.convert(document, Rules)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        fields = ", ".join(Rule.__struct_fields__)
        raise InvalidInput(f"The rules are wrong: {error}. Each [[rule]] takes: {fields}.") from error
    for number, rule in enumerate(rules.rule, 1):
        try:
            _check_rule(rule)
        except InvalidInput as error:
            raise InvalidInput(f"Rule {number}: {error}") from error
    return rules


def _check_rule(rule: Rule) -> None:
    effects = [field for field in Rule.__struct_fields__ if field not in _SELECTORS]
    given = {field for field in effects if getattr(rule, field) is not None}
    if not given:
        raise InvalidInput(f"it does nothing. Give it one of: {', '.join(effects)}.")
    for_everyone = given - {"weight", "half_life_days"}
    if rule.group is not None and for_everyone:
        raise InvalidInput(f"{min(for_everyone)} must hold for everyone, so can't have a group. Make it two rules.")
    for field in _NAME_LISTS:
        check_names(getattr(rule, field) or (), field)
    for kind in check_names(rule.kind or (), "kind"):
        is_pattern = any(wildcard in kind for wildcard in "*?[")
        if not is_pattern:
            check_kind(kind)
    for field in _SELECTORS:
        check_names(getattr(rule, field) or (), field)
