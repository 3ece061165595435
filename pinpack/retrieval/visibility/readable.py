"""Which records a caller may read. `core.access` decides, once for each class of like records."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pinpack.core.access import Caller, key_admits, rules_admit, weighting
from pinpack.core.rules import HALF_LIFE_DAYS, AccessLabel, Rules, matches
from pinpack.retrieval.visibility.catalog import ERASED, LOST, Catalog
from pinpack.retrieval.visibility.columns import Ints, Mask, Numbering, Table
from pinpack.retrieval.visibility.versions import Versions

_KEPT_CALLERS = 256
_DECISION = np.dtype([("key_admits", "?"), ("rules_admit", "?"), ("weight", "f8"), ("half_life_days", "f8")])


class Access(NamedTuple):
    """One caller's access to every record, under one version of the rules."""

    class_of: Ints
    """For each record, its row in `classes`."""
    classes: NDArray[np.void]
    """What is decided for each class. Callers for whom this is equal have the same rights."""


class AccessClasses:
    """The classes of one catalog under one version of the rules. They are extended as the catalog grows.

    Records are of one class if they differ only in their keys, and the same rules match those keys.
    """

    def __init__(self, catalog: Catalog, rules: Rules) -> None:
        self._catalog = catalog
        self._rules = rules
        self._classes = Numbering[tuple[int, ...]]()
        self._examples: list[AccessLabel] = []
        self._records = Table(number="i4")
        self._decisions_by_caller: dict[Caller, NDArray[np.void]] = {}

    def access_of(self, caller: Caller) -> Access:
        if self._records.size < self._catalog.records.size:
            self._records.append(number=self._classify(np.arange(self._records.size, self._catalog.records.size)))

        # Only the decisions for the latest callers are kept.
        decisions = self._decisions_by_caller.pop(caller, np.empty(0, _DECISION))
        if len(decisions) < len(self._examples):
            new = [self._decide(caller, label) for label in self._examples[len(decisions) :]]
            decisions = np.concatenate([decisions, np.array(new, _DECISION)])
        self._decisions_by_caller[caller] = decisions
        if len(self._decisions_by_caller) > _KEPT_CALLERS:
            least_recent = next(iter(self._decisions_by_caller))
            del self._decisions_by_caller[least_recent]
        return Access(self._records["number"], decisions)

    def classify_again(self, records: Ints) -> None:
        known = records[records < self._records.size]
        if len(known):
            self._records["number"][known] = self._classify(known)

    def _decide(self, caller: Caller, label: AccessLabel) -> tuple[bool, bool, float, float]:
        rules = self._rules
        weight, half_life_days = weighting(caller, rules, label)
        admissions = key_admits(caller, rules, label), rules_admit(caller, rules, label)
        return *admissions, weight, half_life_days or HALF_LIFE_DAYS[label.kind]

    def _classify(self, records: Ints) -> Ints:
        catalog = self._catalog
        columns = [catalog.records["profile"][records]]
        patterns = [rule.key for rule in self._rules.rule if rule.key is not None]
        if patterns:
            keys = [catalog.keys.values[key] for key in catalog.records["key"][records].tolist()]
            columns += [np.array([matches(pattern, key) for key in keys]) for pattern in patterns]

        # Records whose columns are all equal form a group, and one record of each group is looked at.
        group = np.zeros(len(records), np.int64)
        for column in columns:
            _, firsts, group = np.unique(group << 32 | column, return_index=True, return_inverse=True)
        numbers = self._classes.number_all(zip(*(column[firsts].tolist() for column in columns), strict=True))
        known = len(self._examples)
        examples = zip(records[firsts].tolist(), numbers, strict=True)
        self._examples += [catalog.label(record) for record, number in examples if number >= known]
        return np.array(numbers)[group]


def readable_records(versions: Versions, access: Access, head_seq: int) -> Mask:
    """A key's current version decides who reads all its versions, and a rule may still hide a single one."""
    is_written = (versions["seq"] <= head_seq) & (versions["outcome"] != ERASED)
    current_of_key = versions.latest_of_each_key(is_written & (versions["outcome"] != LOST))
    current_of_record = current_of_key[versions.key]
    # In a replay, the version that was current at the time may have been erased since. Nobody reads such a key.
    has_current = current_of_record >= 0
    class_of = access.class_of[versions.rows]
    key_admits_record = access.classes["key_admits"][class_of]
    rules_admit_record = access.classes["rules_admit"][class_of]
    is_key_readable = has_current & key_admits_record[current_of_record]
    readable: Mask = is_written & is_key_readable & rules_admit_record

    # A record that was made from a key may be read only by those who may read every version of that key.
    if len(versions.needs.record):
        is_key_partly_hidden = current_of_key < 0
        is_key_partly_hidden[versions.key[is_written & ~readable]] = True
        is_unmet = is_key_partly_hidden[versions.needs.key]
        readable[versions.needs.record[is_unmet]] = False
    return readable
