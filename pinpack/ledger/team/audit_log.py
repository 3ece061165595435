"""The audit log: who asked for each pack, and what it showed.

The log is a database of its own (`journal.sqlite` in a folder), so that no pack waits for a write to the ledger.
`quotas` counts there too.
"""

import secrets
import time
from collections.abc import Iterable, Mapping
from datetime import datetime

import msgspec

from pinpack.core import times
from pinpack.ledger.db.migrations import AUDIT_LOG_MIGRATIONS, migrate
from pinpack.ledger.db.protocol import Database, Transaction, execute_in
from pinpack.ledger.team.blanking import Blanking
from pinpack.ledger.team.logged_pack import LoggedPack

MOST_ENTRIES = 200_000
NO_LIMIT = 2**31
_PACKS_BETWEEN_PRUNINGS = 200
_BLANKING_PAGE_ROWS = 100
# Blanking needs the GIL, so it pauses for the process's packs after each page.
_BLANKING_PAUSE_SECONDS = 0.003


class AuditLog:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._packs_logged = 0
        migrate(database, AUDIT_LOG_MIGRATIONS)

    def log(self, pack: LoggedPack, keep_days: float) -> None:
        """Add an entry, and drop those that are too old or too many."""
        now_micros = times.to_micros(pack.time)
        run = pack.request.get("run")
        sizes = pack.tokens, pack.drawn_tokens
        entry = msgspec.json.encode(pack)
        with self.database.write_transaction(durable=False) as transaction:
            transaction.execute(
                "INSERT INTO packs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                (now_micros, pack.id, pack.chain, pack.caller, run, *sizes, entry, pack.conversation),
            )
            oldest_micros = now_micros - int(keep_days * times.DAY_MICROS)
            transaction.execute("DELETE FROM packs WHERE time < ?", (oldest_micros,))
            self._packs_logged += 1
            # Finding the surplus walks the whole index, which is too slow to do for every pack.
            if self._packs_logged % _PACKS_BETWEEN_PRUNINGS == 0:
                sql = "DELETE FROM packs WHERE time <= (SELECT time FROM packs ORDER BY time DESC LIMIT 1 OFFSET ?)"
                transaction.execute(sql, (MOST_ENTRIES,))

    def entries(
        self, where: Mapping[str, str | None], before: datetime | None = None, limit: int = NO_LIMIT
    ) -> list[LoggedPack]:
        """The entries whose columns have the values in `where`, newest first. None matches every value."""
        wanted = wanted_columns(where)
        conditions = " AND ".join(["time < ?", *(f"{column} = ?" for column in wanted)])
        before_micros = times.to_micros(before) if before else times.LAST_MICROS
        sql = f"SELECT entry FROM packs WHERE {conditions} ORDER BY time DESC LIMIT ?"
        with self.database.read_transaction() as transaction:
            rows = transaction.execute(sql, (before_micros, *wanted.values(), limit)).fetchall()
            blankings = _read_blankings(transaction).values()
        packs = [_blanked(msgspec.json.decode(entry, type=LoggedPack), blankings) for (entry,) in rows]
        # The query went by the stored columns, which may still have a name that is blanked.
        return [pack for pack in packs if has_columns(pack, wanted)]

    def ids_from(self, start: str) -> list[str]:
        """The ids that begin with these hexadecimal digits."""
        sql = "SELECT DISTINCT id FROM packs WHERE id >= ? AND id < ? ORDER BY id"
        with self.database.read_transaction() as transaction:
            return [pack_id for (pack_id,) in transaction.execute(sql, (start, start + "g")).fetchall()]

    def totals(self) -> tuple[int, int, int]:
        """The number of packs, their tokens, and the tokens of the records that they drew from."""
        with self.database.read_transaction() as transaction:
            sql = "SELECT count(*), coalesce(sum(tokens), 0), coalesce(sum(drawn_tokens), 0) FROM packs"
            packs, tokens, drawn_tokens = transaction.execute(sql).fetchone()
        return int(packs), int(tokens), int(drawn_tokens)

    def erase(self, blanking: Blanking) -> None:
        """From now on, no read shows what `blanking` blanks. `finish_blanking` removes that from the entries."""
        with self.database.write_transaction() as transaction:
            row = secrets.randbits(62), msgspec.json.encode(blanking)
            transaction.execute("INSERT INTO blankings VALUES (?, ?)", row)

    def finish_blanking(self) -> None:
        """Rewrite the entries, a page at a time so that packs go on. One pass serves all the erasures so far."""
        with self.database.read_transaction() as transaction:
            blankings = _read_blankings(transaction)
        if not blankings:
            return
        sql = "SELECT time, id, entry FROM packs WHERE (time, id) > (?, ?) ORDER BY time, id LIMIT ?"
        last = -times.LAST_MICROS, ""
        while True:
            with self.database.write_transaction(durable=False) as transaction:
                rows = transaction.execute(sql, (*last, _BLANKING_PAGE_ROWS)).fetchall()
                for logged_micros, _, entry in rows:
                    _blank_stored(transaction, logged_micros, entry, blankings.values())
            if len(rows) < _BLANKING_PAGE_ROWS:
                break
            last = rows[-1][:2]
            time.sleep(_BLANKING_PAUSE_SECONDS)
        with self.database.write_transaction() as transaction:
            execute_in(transaction, "DELETE FROM blankings WHERE id IN ({})", list(blankings))


def wanted_columns(where: Mapping[str, str | None]) -> dict[str, str]:
    return {column: value for column, value in where.items() if value is not None}


def has_columns(pack: LoggedPack, wanted: Mapping[str, str]) -> bool:
    run = pack.request.get("run")
    columns = {"id": pack.id, "chain": pack.chain, "caller": pack.caller, "run": run, "conversation": pack.conversation}
    return wanted.items() <= columns.items()


def _read_blankings(transaction: Transaction) -> dict[int, Blanking]:
    rows = transaction.execute("SELECT id, blanking FROM blankings").fetchall()
    return {number: msgspec.json.decode(blanking, type=Blanking) for number, blanking in rows}


def _blanked(pack: LoggedPack, blankings: Iterable[Blanking]) -> LoggedPack:
    for blanking in blankings:
        pack = blanking.applied_to(pack)
    return pack


def _blank_stored(transaction: Transaction, logged_micros: int, entry: bytes, blankings: Iterable[Blanking]) -> None:
    pack = msgspec.json.decode(entry, type=LoggedPack)
    blanked = _blanked(pack, blankings)
    if blanked is not pack:
        sql = "UPDATE packs SET caller = ?, run = ?, conversation = ?, entry = ? WHERE time = ? AND id = ?"
        values = blanked.caller, blanked.request.get("run"), blanked.conversation, msgspec.json.encode(blanked)
        transaction.execute(sql, (*values, logged_micros, pack.id))
