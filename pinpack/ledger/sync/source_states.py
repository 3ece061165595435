"""How each source of pinpack.toml is (the table `sources`), and when it has failed for long (the table `outages`)."""

from dataclasses import replace
from datetime import datetime

import msgspec

from pinpack.core import times
from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.rows import LATEST
from pinpack.ledger.sync.failures import failures_of
from pinpack.ledger.sync.file_keys import records_under
from pinpack.ledger.sync.protocol import SourceState, SourceStatus


def source_states(transaction: Transaction) -> list[SourceState]:
    rows = transaction.execute("SELECT state FROM sources").fetchall()
    states = [msgspec.json.decode(state, type=SourceState) for (state,) in rows]
    return sorted(states, key=lambda state: state.status.name)


def source_statuses(transaction: Transaction) -> list[SourceStatus]:
    statuses = [state.status for state in source_states(transaction)]
    return [
        replace(status, records=records_under(transaction, status.root), failures=failures_of(transaction, status.root))
        for status in statuses
    ]


def save_source(transaction: Transaction, state: SourceState, warn_after_seconds: int) -> None:
    status = state.status
    transaction.execute(
        "INSERT INTO sources VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET state = excluded.state",
        (status.name, msgspec.json.encode(state).decode()),
    )
    if status.failing_since is None:
        _end_outage(transaction, status.name)
        return
    # An outage never begins in the past, so a pack's replay has the notices that the pack had.
    stale_micros = times.to_micros(status.last_success or status.failing_since)
    begins = max(stale_micros + warn_after_seconds * 1_000_000, times.to_micros(times.now()))
    transaction.execute(
        "INSERT INTO outages SELECT ?, ?, ?, ? WHERE NOT EXISTS (SELECT 1 FROM outages WHERE source = ? AND ends = ?)",
        (status.name, times.to_micros(status.failing_since), min(begins, LATEST), LATEST, status.name, LATEST),
    )


def drop_source(transaction: Transaction, name: str) -> None:
    transaction.execute("DELETE FROM sources WHERE name = ?", (name,))
    _end_outage(transaction, name)


def _end_outage(transaction: Transaction, name: str) -> None:
    now_micros = times.to_micros(times.now())
    transaction.execute("DELETE FROM outages WHERE source = ? AND begins > ?", (name, now_micros))
    transaction.execute("UPDATE outages SET ends = ? WHERE source = ? AND ends = ?", (now_micros, name, LATEST))


def outages_at(transaction: Transaction, instant_micros: int) -> dict[str, datetime]:
    """The sources that had been failing for long at that instant, and since when."""
    sql = "SELECT source, failing_since FROM outages WHERE begins <= ? AND ends > ?"
    rows = transaction.execute(sql, (instant_micros, instant_micros)).fetchall()
    return {source: times.from_micros(since) for source, since in rows}
