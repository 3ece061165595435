"""Links to definitions for a record that was stored without them, such as a commit from an earlier release.

They change packs though no `seq` is given out, so they must take effect together with a new generation and the end of
earlier snapshots. To pay for that only once, they wait in the table `late_links` until an ingest ends. If it is
interrupted, they take effect at the end of the next one.
"""

from collections.abc import Iterable

from pinpack.core.links import CHANGES, DEFINITION, WHOLE
from pinpack.core.records import Link
from pinpack.ledger.append import Appender
from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.generations import Revisions, start_generation
from pinpack.ledger.rows import RecordRow


def note_late_links(appender: Appender, stored: RecordRow, links: Iterable[Link]) -> None:
    """`links` are those that the stored version would get if it were written now."""
    names = {link.name for link in links if link.relation == CHANGES and link.name.startswith(DEFINITION)}
    if not names:
        return
    sql = "SELECT name FROM links WHERE seq = ? AND relation = ?"
    names -= {name for (name,) in appender.transaction.execute(sql, (stored.seq, CHANGES)).fetchall()}
    if not names:
        return
    appender.authorise_amendment(stored)
    rows = [(stored.seq, CHANGES, name, WHOLE) for name in sorted(names)]
    appender.transaction.executemany("INSERT INTO late_links VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)


def publish_late_links(transaction: Transaction) -> None:
    seqs = [seq for (seq,) in transaction.execute("SELECT DISTINCT seq FROM late_links").fetchall()]
    if not seqs:
        return
    transaction.execute("INSERT INTO links SELECT * FROM late_links WHERE true ON CONFLICT DO NOTHING")
    transaction.execute("DELETE FROM late_links")
    start_generation(transaction, Revisions(frozenset(seqs)), leaves_traces=False)
    transaction.execute("UPDATE store SET compactions = compactions + 1")
