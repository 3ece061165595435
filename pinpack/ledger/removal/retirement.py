"""Retiring a key at a caller's wish: it is no longer current, and its history stays."""

from pinpack.core import times
from pinpack.core.access import UNTRUSTED, Caller
from pinpack.core.conflicts import policy_of
from pinpack.core.errors import Forbidden, NotFound, VersionConflict, unknown_key
from pinpack.core.records import Receipt
from pinpack.ledger.ledger import Ledger
from pinpack.ledger.read import ReadTransaction
from pinpack.ledger.rights import INGESTED_MODES, require_changeable, require_no_lockout, require_writer
from pinpack.ledger.versions import current_row, rows_in_force, versions_of


def retire_key(ledger: Ledger, caller: Caller, key: str, expect_version: int | None) -> Receipt:
    """The removal is a version by the caller. It takes the same rights as naming the key in `replaces`."""
    if caller.trust == UNTRUSTED:
        raise Forbidden(f"{caller.name} is untrusted, and a removal can't wait in quarantine. Ask an admin.")
    with ledger.appending(caller) as appender:
        transaction, rules = appender.transaction, appender.rules
        now_micros = times.to_micros(times.now())
        readable = ReadTransaction(transaction, caller, appender.head_seq, now_micros, rules, rules).current(key)
        current = current_row(transaction, key)
        if readable is None or current is None:
            raise unknown_key(key)
        if current.outcome == "retired":
            raise NotFound(f"The key {key!r} is retired already. Its versions are in its history.")
        require_changeable(caller, rules, current)
        if current.mode in INGESTED_MODES:
            raise Forbidden(f"The key {key!r} was ingested. Remove it at its source, and the next ingest retires it.")
        if expect_version not in (None, readable.version):
            raise VersionConflict(f"The key {key!r} is at version {readable.version}, not {expect_version}.")
        policy = policy_of(rules, current.label)
        is_all_its_own = all(row.author == caller.name for row in rows_in_force(versions_of(transaction, key)))
        if policy != "latest" and not caller.is_owner and not is_all_its_own:
            raise Forbidden(f"The key {key!r} has the policy {policy!r}, so only its author or the owner retires it.")

        # The removal decides who reads the key's history. So it keeps the author if a rule limits readers by that.
        author_rules = [rule for rule in rules.rule if rule.readers is not None and rule.author]
        if any(rule.applies_to(current.label) for rule in author_rules):
            removal = current
        else:
            removal = current._replace(author=caller.name, trust=caller.trust)
        require_writer(caller, rules, removal.label)
        require_no_lockout(transaction, caller, rules, current, removal)
        appender.retire(removal, current.readers)
        retired = current_row(transaction, key)
        assert retired is not None
        return Receipt(retired.seq, key, retired.version)
