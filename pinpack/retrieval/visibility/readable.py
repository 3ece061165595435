"""Which records a caller may read. `core.access` decides, once for each class of like records."""

from typing import NamedTuple

import numpy as np

from pinpack.core.access import Caller, key_admits, rules_admit, weighting
from pinpack.core.rules import HALF_LIFE_DAYS, Rules, matches
from pinpack.retrieval.visibility.catalog import LOST, Catalog
from pinpack.retrieval.visibility.columns import Ints, Mask, Numbering, Table

_KEPT_CALLERS = 256


class Access(NamedTuple):
    """One caller's access to every record, under one version of the rules."""

    class_of: Ints
    """For each record, its row in `classes`."""
    classes: Table


class AccessClasses:
    """The classes of one catalog under one version of the rules. They are extended as the catalog grows.

    Records are of one class if they differ only in their keys, and the same rules match those keys.
    """

    def __init__(self, catalog: Catalog, rules: Rules) -> None:
        self._catalog = catalog
        self._rules = rules
        self._classes = Numbering[tuple[int, ...]]()
        self._example_records: list[int] = []
        self._records = Table(number="i4")
        self._tables_by_caller: dict[Caller, Table] = {}

    def access_of(self, caller: Caller) -> Access:
        self._classify_new_records()
        table = self._table_of(caller)
        labels = [self._catalog.label(record) for record in self._example_records[table.size :]]
        if labels:
            weights, half_lives = zip(*(weighting(caller, self._rules, label) for label in labels), strict=True)
            usual_half_lives = [HALF_LIFE_DAYS[label.kind] for label in labels]
            table.append(
                key_admits=[key_admits(caller, self._rules, label) for label in labels],
                rules_admit=[rules_admit(caller, self._rules, label) for label in labels],
                weight=weights,
                half_life_days=[days or usual for days, usual in zip(half_lives, usual_half_lives, strict=True)],
            )
        return Access(self._records["number"], table)

    def _table_of(self, caller: Caller) -> Table:
        """The classes that are decided so far for the caller. Only the tables of the latest callers are kept."""
        table = self._tables_by_caller.pop(caller, None)
        if table is None:
            table = Table(key_admits="?", rules_admit="?", weight="f8", half_life_days="f8")
        self._tables_by_caller[caller] = table
        if len(self._tables_by_caller) > _KEPT_CALLERS:
            least_recent = next(iter(self._tables_by_caller))
            del self._tables_by_caller[least_recent]
        return table

    def _classify_new_records(self) -> None:
        catalog = self._catalog
        first = self._records.size
        columns = [catalog.records["profile"][first:].tolist()]
        for rule in self._rules.rule:
            if rule.key is not None:
                columns.append([matches(rule.key, catalog.keys.values[key]) for key in catalog.records["key"][first:]])
        numbers = np.array(self._classes.number_all(zip(*columns, strict=True)), np.int32)
        distinct, first_seen_at = np.unique(numbers, return_index=True)
        is_new_class = distinct >= len(self._example_records)
        self._example_records += (first + first_seen_at[is_new_class]).tolist()
        self._records.append(number=numbers)


def readable_records(catalog: Catalog, access: Access, head_seq: int) -> Mask:
    """A key's current version decides who reads all its versions, and a rule may still hide a single one."""
    records = catalog.records
    is_written = records["seq"] <= head_seq
    current_of_key = catalog.latest_of_each_key(is_written & (records["outcome"] != LOST))
    current_of_record = current_of_key[records["key"]]
    # In a replay, the version that was current at the time may have been erased since. Nobody reads such a key.
    has_current = current_of_record >= 0
    key_admits_record = access.classes["key_admits"][access.class_of]
    rules_admit_record = access.classes["rules_admit"][access.class_of]
    is_key_readable = has_current & key_admits_record[current_of_record]
    readable: Mask = is_written & is_key_readable & rules_admit_record

    # A record that was made from a key may be read only by those who may read every version of that key.
    if catalog.needs.size:
        is_key_partly_hidden = current_of_key < 0
        is_key_partly_hidden[records["key"][is_written & ~readable]] = True
        is_unmet = is_key_partly_hidden[catalog.needs["key"]]
        readable[catalog.needs["record"][is_unmet]] = False
    return readable
