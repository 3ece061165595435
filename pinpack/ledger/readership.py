"""Who may read a record, as lists of names that a caller must be on. They say what `core.access` decides."""

from dataclasses import dataclass, replace

from pinpack.core.access import Caller, named_readers
from pinpack.core.links import KEY, NEEDS
from pinpack.core.rules import AccessLabel, Rules
from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.rows import RecordRow
from pinpack.ledger.versions import current_row, versions_of


@dataclass(frozen=True, slots=True)
class ReaderList:
    """Names and groups. A caller reads a record only if each of the record's lists admits it."""

    names: tuple[str, ...]
    keeper: str = ""
    """An author who is admitted without being on the list."""
    rule: int | None = None
    """The number of the rule that gives the list, from 1. None for a record's own readers."""
    made_from: str | None = None
    """The key whose list this is, if the record was extracted from that key."""

    def admits(self, caller: Caller) -> bool:
        return caller.is_owner or caller.name == self.keeper or caller.is_among(self.names)


def reader_lists_of(transaction: Transaction, rules: Rules, row: RecordRow, head_seq: int) -> list[ReaderList]:
    """The lists of one version, as they were at `head_seq`. There is none if everyone may read it."""
    if row.mode == "quarantined":
        return [ReaderList((), keeper=row.author)]
    lists = _lists_of_key(transaction, rules, [row], head_seq)
    sql = "SELECT name FROM links WHERE seq = ? AND relation = ? ORDER BY name"
    for (name,) in transaction.execute(sql, (row.seq, NEEDS)).fetchall():
        key = name.removeprefix(KEY)
        versions = versions_of(transaction, key, head_seq)
        lists += [replace(each, made_from=key) for each in _lists_of_key(transaction, rules, versions, head_seq)]
    return list(dict.fromkeys(lists))


def _lists_of_key(transaction: Transaction, rules: Rules, versions: list[RecordRow], head_seq: int) -> list[ReaderList]:
    """The current version governs the key, and a rule that matches one of `versions` counts too."""
    current = current_row(transaction, versions[0].key, head_seq) if versions else None
    if current is None:
        return [ReaderList(())]
    lists = [ReaderList(current.label.readers, current.keeper)] if current.label.readers is not None else []
    for row in (current, *versions):
        lists += _lists_of_rules(rules, row.label)
    return [each for each in lists if named_readers(each.names) is not None]


def _lists_of_rules(rules: Rules, label: AccessLabel) -> list[ReaderList]:
    return [
        ReaderList(rule.readers, label.keeper, number)
        for number, rule in enumerate(rules.rule, 1)
        if rule.readers is not None and rule.applies_to(label)
    ]
