"""How much a ledger holds. These counts ignore readers, so they are for the owner only."""

from pinpack.ledger.db.protocol import Transaction, select_number


def count_keys_by_source(transaction: Transaction) -> dict[str, int]:
    """The keys that have a current version, by that version's source."""
    sql = (
        "SELECT source, count(*) FROM records WHERE outcome != 'retired' AND seq IN "
        "(SELECT max(seq) FROM records WHERE outcome != 'lost' GROUP BY key) GROUP BY source ORDER BY source"
    )
    return dict(transaction.execute(sql).fetchall())


def count_versions(transaction: Transaction) -> int:
    return select_number(transaction, "SELECT count(*) FROM records")


def count_chunks(transaction: Transaction) -> int:
    return select_number(transaction, "SELECT count(*) FROM chunks")


def count_quarantined(transaction: Transaction) -> int:
    sql = (
        "SELECT count(*) FROM records r WHERE mode = 'quarantined' AND outcome = 'won' "
        "AND seq = (SELECT max(seq) FROM records later WHERE later.key = r.key)"
    )
    return select_number(transaction, sql)
