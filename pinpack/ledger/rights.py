"""What a caller may do to a key that it shares with others. `core/access.py` decides who may read one."""

from pinpack.core.access import OWNER_NAME, TRUSTED, Caller, key_admits, reader_lists
from pinpack.core.errors import Forbidden
from pinpack.core.rules import AccessLabel, Rules
from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.rows import RecordRow

INGESTED_MODES = ("log", "mirror")


def require_changeable(caller: Caller, rules: Rules, current: RecordRow, *, by_ingest: bool = False) -> None:
    """Raise `Forbidden` unless the caller may write to, replace or erase the key whose current version is given."""
    was_ingested = current.mode in INGESTED_MODES
    is_ingested_again = was_ingested and by_ingest and caller.role == "ingest"
    if not is_ingested_again and not key_admits(caller, rules, current.label):
        raise Forbidden(f"{caller.name} may not read the key {current.key!r}, so can't change it. Use another key.")
    if current.standing and caller.trust < TRUSTED:
        raise Forbidden(
            f"The key {current.key!r} is standing, and only a trusted caller changes those. Use another key."
        )
    if was_ingested and not (caller.is_owner or is_ingested_again):
        raise Forbidden(f"The key {current.key!r} was ingested. Change it at its source, or use another key.")
    require_writer(caller, rules, current.label)


def require_writer(caller: Caller, rules: Rules, label: AccessLabel) -> None:
    """Raise `Forbidden` unless the caller is among the `writers` of every rule that applies to the record."""
    if caller.is_owner:
        return
    for rule in rules.rule:
        if rule.writers is not None and rule.applies_to(label) and not caller.is_among(rule.writers):
            raise Forbidden(
                f"A rule names who may change {label.key!r}, and {caller.name} is not among those writers. "
                "Use another key, or ask the store's owner."
            )


def require_no_lockout(
    transaction: Transaction, caller: Caller, rules: Rules, current: RecordRow, new: RecordRow
) -> None:
    """Raise `Forbidden` if an agent's new version would hide what others wrote under its key.

    The current version governs the key's whole history. So only the key's first author may narrow who reads it, and
    must name its other authors. A kind, a source or an author that a rule keeps private narrows it as `readers` do.
    """
    if caller.is_owner or new.mode != "write":
        return
    lists_before = reader_lists(rules, current.label)
    narrower_lists = []
    for names in reader_lists(rules, new.label):
        if not any(earlier <= names for earlier in lists_before):
            narrower_lists.append(names)
    if not narrower_lists:
        return

    sql = "SELECT author FROM records WHERE key = ? AND outcome != 'lost' GROUP BY author ORDER BY min(seq)"
    first_author, *later_authors = [author for (author,) in transaction.execute(sql, (new.key,)).fetchall()]
    refusal = f"That write would let fewer callers read the key {new.key!r}, by its readers or by a rule"
    if first_author != caller.name:
        raise Forbidden(f"{refusal}. Only its first author or the store's owner may do that. Use another key.")
    must_stay = set(later_authors) - {OWNER_NAME}
    if not all(must_stay <= names for names in narrower_lists):
        raise Forbidden(f"{refusal}, and others have written to it. Name them as readers, or ask the store's owner.")
