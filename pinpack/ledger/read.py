"""Reads on behalf of a caller. Every record passes the access check here, whatever found it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import chain, islice

from pinpack.core.access import Caller, may_read, rules_admit
from pinpack.core.links import KEY, NEEDS, REPLACES
from pinpack.core.records import Chunk, Record
from pinpack.core.rules import Rules
from pinpack.core.visibility import IN_FORCE, outdates
from pinpack.ledger.db.protocol import Row, Transaction, select_in
from pinpack.ledger.rows import COLUMNS, LATEST, RecordRow
from pinpack.ledger.versions import current_row, leading_row, settled_seq, versions_of

_LAST_SEQ = "(SELECT max(seq) FROM records c WHERE c.key = r.key)"
_WITH_TEXT = f"SELECT {COLUMNS}, {_LAST_SEQ} AS last_seq, text FROM records r WHERE "
_WITHOUT_TEXT = f"SELECT {COLUMNS}, {_LAST_SEQ} AS last_seq, NULL FROM records r WHERE "
# This steps from key to key in the index, and so passes over their many versions.
_STANDING_KEYS = (
    "WITH RECURSIVE found (name) AS (SELECT min(key) FROM records WHERE standing = 1 UNION ALL "
    "SELECT (SELECT min(key) FROM records WHERE standing = 1 AND key > name) FROM found WHERE name IS NOT NULL) "
    "SELECT name FROM found WHERE name IS NOT NULL"
)
_MAY_BE_IN_FORCE = "outcome IN ('won', 'contested')"
_PAGE_ROWS = 200
_FIRST_PAGE_ROWS = 8
_LARGEST_PAGE_ROWS = 4096


@dataclass(frozen=True)
class ReadTransaction:
    """The ledger as one caller sees it at one snapshot. "Then" is that snapshot, and "now" is the ledger's head."""

    transaction: Transaction
    caller: Caller
    head_seq: int
    instant_micros: int
    rules_then: Rules
    rules_now: Rules

    def history(self, key: str) -> list[Record]:
        return self._select("key = ? AND seq <= ? ORDER BY seq", key, self.head_seq)

    def current(self, key: str) -> Record | None:
        row = current_row(self.transaction, key, self.head_seq)
        if row is None:
            return None
        leading = leading_row(self.transaction, row, self.instant_micros)
        found = self.at([leading.seq])
        return found[0] if found else None

    def at(self, seqs: Iterable[int], *, text: bool = True) -> list[Record]:
        select = _WITH_TEXT if text else _WITHOUT_TEXT
        rows = select_in(self.transaction, select + "seq <= ? AND seq IN ({})", sorted(set(seqs)), self.head_seq)
        return self._readable_records(list(rows))

    def current_records(self, after_seq: int, limit: int) -> list[Record]:
        return _first_in_force(self._scan(after_seq + 1, _MAY_BE_IN_FORCE), limit)

    def quarantined_records(self, after_seq: int, limit: int) -> list[Record]:
        """The writes that wait for an admin's approval."""
        return _first_in_force(self._scan(after_seq + 1, f"{_MAY_BE_IN_FORCE} AND mode = 'quarantined'"), limit)

    def changes(self, after_seq: int, limit: int, wanted: Mapping[str, str], *, latest: bool = False) -> list[Record]:
        """The first or the latest versions after `after_seq` whose columns are as `wanted`, whatever their status."""
        condition = " AND ".join(f"{column} = ?" for column in wanted) or "true"
        records = list(islice(self._scan(after_seq + 1, condition, *wanted.values(), newest_first=latest), limit))
        return records[::-1] if latest else records

    def pins(
        self, min_seq: int, run: str | None, *, ingested: bool = True, newest_first: bool = False, text: bool = True
    ) -> Iterator[Record]:
        """The unexpired records from `min_seq` on, in the order of `seq`."""
        condition = "(valid_until IS NULL OR valid_until > ?)"
        values: list[object] = [self.instant_micros]
        if run is not None:
            condition += " AND run = ?"
            values.append(run)
        if not ingested:
            condition += " AND mode NOT IN ('mirror', 'log')"
        return self._scan(min_seq, condition, *values, newest_first=newest_first, text=text)

    def by_time(
        self, condition: str, values: Sequence[object], *, newest_first: bool, past: tuple[int, int] | None = None
    ) -> Iterator[Record]:
        """The records in force that meet a condition, without their text. `past` is a time and `seq` to go on from."""
        comparison, direction = ("<", "DESC") if newest_first else (">", "ASC")
        # The sum keeps SQLite from choosing the index of `seq`, which has the wrong order.
        sql = (
            f"{_WITHOUT_TEXT} seq + 0 <= ? AND {_MAY_BE_IN_FORCE} AND {condition} AND (time, seq) {comparison} (?, ?) "
            f"ORDER BY time {direction}, seq {direction} LIMIT ?"
        )
        past = past or ((LATEST, 0) if newest_first else (-LATEST, 0))
        page_rows = _FIRST_PAGE_ROWS
        while True:
            rows = self.transaction.execute(sql, (self.head_seq, *values, *past, page_rows)).fetchall()
            yield from (record for record in self._readable_records(rows) if record.status in IN_FORCE)
            if len(rows) < page_rows:
                return
            last = RecordRow._make(rows[-1][:-2])
            past = last.time, last.seq
            page_rows = min(page_rows * _FIRST_PAGE_ROWS, _LARGEST_PAGE_ROWS)

    def standing(self, run: str | None) -> list[Record]:
        """The current standing records of the whole store and of `run`."""
        sql = f"{_WITH_TEXT} key = ? AND seq BETWEEN ? AND ? AND standing = 1 AND {_MAY_BE_IN_FORCE}"
        sql += " AND (run IS NULL OR run = ?)"
        rows = []
        for (key,) in self.transaction.execute(_STANDING_KEYS).fetchall():
            first_seq = settled_seq(self.transaction, key, self.head_seq)
            rows += self.transaction.execute(sql, (key, first_seq, self.head_seq, run)).fetchall()
        found = self._readable_records(sorted(rows))
        return [record for record in found if record.status in IN_FORCE]

    def chunks(self, wanted: Sequence[tuple[int, int]]) -> dict[tuple[int, int], tuple[Record, Chunk]]:
        """Chunks by (`seq`, position), each with its record. These records come without their text."""
        records = {record.seq: record for record in self.at((seq for seq, _ in wanted), text=False)}
        readable = [(seq, position) for seq, position in wanted if seq in records]
        found = {}
        for start in range(0, len(readable), _PAGE_ROWS):
            page = readable[start : start + _PAGE_ROWS]
            placeholders = ", ".join(["(?, ?)"] * len(page))
            sql = (
                f"WITH wanted (seq, position) AS (VALUES {placeholders}) "
                "SELECT seq, position, text, tokens, context, locator, line, quoted "
                "FROM wanted JOIN chunks USING (seq, position) JOIN points ON points.id = point"
            )
            rows = self.transaction.execute(sql, list(chain.from_iterable(page))).fetchall()
            for seq, position, *chunk in rows:
                found[seq, position] = records[seq], _chunk_of(*chunk)
        return found

    def chunk_range(self, seq: int, first: int, last: int) -> tuple[Record, list[Chunk]] | None:
        """A record without its text, and its chunks from one position to another. None if it may not be read."""
        records = self.at([seq], text=False)
        if not records:
            return None
        sql = (
            "SELECT text, tokens, context, locator, line, quoted FROM chunks JOIN points ON points.id = point "
            "WHERE seq = ? AND position BETWEEN ? AND ? ORDER BY position"
        )
        rows = self.transaction.execute(sql, (seq, first, last)).fetchall()
        return records[0], [_chunk_of(*row) for row in rows]

    def tokens_of(self, seqs: Iterable[int]) -> int:
        """The size of these whole records together."""
        sql = "SELECT coalesce(sum(tokens), 0) FROM chunks WHERE seq IN ({})"
        return sum(int(tokens) for (tokens,) in select_in(self.transaction, sql, list(set(seqs))))

    def _scan(
        self, min_seq: int, condition: str, *values: object, newest_first: bool = False, text: bool = True
    ) -> Iterator[Record]:
        """The records from `min_seq` on. They are read a page at a time, since the caller may stop early."""
        select = _WITH_TEXT if text else _WITHOUT_TEXT
        order = "seq DESC" if newest_first else "seq"
        sql = f"{select} seq BETWEEN ? AND ? AND {condition} ORDER BY {order} LIMIT {_PAGE_ROWS}"
        max_seq = self.head_seq
        while min_seq <= max_seq:
            rows = self.transaction.execute(sql, (min_seq, max_seq, *values)).fetchall()
            yield from self._readable_records(rows)
            if len(rows) < _PAGE_ROWS:
                return
            if newest_first:
                max_seq = rows[-1][0] - 1
            else:
                min_seq = rows[-1][0] + 1

    def _select(self, condition: str, *values: object) -> list[Record]:
        return self._readable_records(self.transaction.execute(_WITH_TEXT + condition, values).fetchall())

    def _readable_records(self, rows: list[Row]) -> list[Record]:
        """The records of those rows that the caller may read, with what `replaces` links do to them."""
        readable = list(self._check_access(rows))
        if not readable or not self._has_binding_links:
            return [record for _, record in readable]
        sql = f"SELECT seq, name FROM links WHERE relation = '{REPLACES}' AND seq <= ? AND "
        names = [KEY + row.key for row, _ in readable]
        seqs = [row.seq for row, _ in readable]
        links = set(select_in(self.transaction, sql + "name IN ({})", names, self.head_seq))
        links.update(select_in(self.transaction, sql + "seq IN ({})", seqs, self.head_seq))
        return [self._with_replacements(row, record, links) for row, record in readable]

    def _with_replacements(self, row: RecordRow, record: Record, links: set[Row]) -> Record:
        """Add the keys that the record replaces, and mark it if another key's record replaces it."""
        replaced_keys = sorted(name.removeprefix(KEY) for seq, name in links if seq == row.seq)
        record = replace(record, replaces=tuple(filter(self._may_read_key, replaced_keys)))
        replacing_seqs = [seq for seq, name in links if name == KEY + row.key]
        if not replacing_seqs or record.status not in IN_FORCE:
            return record
        sides = [row] if record.status == "current" else self._contested_sides(row.key)
        replacing_rows = list(select_in(self.transaction, _WITHOUT_TEXT + "seq IN ({})", replacing_seqs))
        for replacing_row, replacement in self._check_access(replacing_rows):
            if replacement.status in IN_FORCE and outdates(replacing_row.write, [side.write for side in sides]):
                return replace(record, status="replaced", reason=f"{replacement.key} replaces it")
        return record

    def _contested_sides(self, key: str) -> list[RecordRow]:
        rows = self.transaction.execute(_WITHOUT_TEXT + "key = ? AND seq <= ?", (key, self.head_seq)).fetchall()
        return [row for row, record in self._check_access(rows) if record.status == "contested"]

    def _check_access(self, rows: list[Row]) -> Iterator[tuple[RecordRow, Record]]:
        barred = self._with_unmet_needs(rows)
        current_at = cache(partial(current_row, self.transaction))
        settled_at = cache(partial(settled_seq, self.transaction))
        for values in rows:
            row = RecordRow._make(values[:-2])
            last_seq, text = values[-2:]
            now = row if last_seq == row.seq and row.outcome != "lost" else current_at(row.key)
            then = now if now is None or now.seq <= self.head_seq else current_at(row.key, self.head_seq)
            if now is None or then is None or row.seq in barred or not self._may_read(row, then, now):
                continue
            disputed = then.outcome == "contested" and row.seq >= settled_at(row.key, then.seq)
            yield row, row.record(text.decode() if text else "", then, self.instant_micros, disputed=disputed)

    def _with_unmet_needs(self, rows: list[Row]) -> set[int]:
        """The `seq` of each row that was made from a key which the caller may not read."""
        if not rows or not self._has_binding_links:
            return set()
        sql = f"SELECT seq, name FROM links WHERE relation = '{NEEDS}' AND seq IN ({{}})"
        needs = list(select_in(self.transaction, sql, [values[0] for values in rows]))
        needed = {name for _, name in needs}
        unmet = {name for name in needed if not self._may_read_every_version(name.removeprefix(KEY))}
        return {seq for seq, name in needs if name in unmet}

    @cached_property
    def _has_binding_links(self) -> bool:
        """Whether any link bears on access or status. In most stores none does."""
        sql = f"SELECT 1 FROM links WHERE relation IN ('{NEEDS}', '{REPLACES}') LIMIT 1"
        return self.transaction.execute(sql).fetchone() is not None

    def _may_read_every_version(self, key: str) -> bool:
        """All versions count, because a rule may hide just the one that something was made from."""
        if not self._may_read_key(key):
            return False
        for row in versions_of(self.transaction, key):
            if not rules_admit(self.caller, self.rules_now, row.label):
                return False
            if row.seq <= self.head_seq and not rules_admit(self.caller, self.rules_then, row.label):
                return False
        return True

    def _may_read_key(self, key: str) -> bool:
        then = current_row(self.transaction, key, self.head_seq)
        now = current_row(self.transaction, key)
        return then is not None and now is not None and self._may_read(then, then, now)

    def _may_read(self, row: RecordRow, then: RecordRow, now: RecordRow) -> bool:
        """Both moments must allow it, so that a revocation overrides a replay and a later grant doesn't change one."""
        if self.caller.is_owner and row.mode != "quarantined":
            return True
        label = row.label
        label_now = label if now is row else now.label
        if not may_read(self.caller, self.rules_now, label, label_now):
            return False
        is_unchanged = then is now and self.rules_then is self.rules_now
        return is_unchanged or may_read(self.caller, self.rules_then, label, then.label)


def _chunk_of(text: bytes, tokens: int, context: str, locator: str, line: int | None, quoted: int) -> Chunk:
    return Chunk(text.decode(), tokens, context, locator, line, bool(quoted))


def _first_in_force(records: Iterable[Record], limit: int) -> list[Record]:
    return list(islice((record for record in records if record.status in IN_FORCE), limit))
