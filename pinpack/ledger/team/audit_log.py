"""The audit log: who asked for each pack, and what it showed.

The log is a database of its own (`journal.sqlite` in a folder), so that no pack waits for a write to the ledger.
`quotas` counts there too. An entry names its items by `seq`, and holds none of their text.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from pinpack.core import times
from pinpack.core.access import Caller, may_read, owner_named
from pinpack.core.filters import PATTERN_FILTERS
from pinpack.core.key_patterns import path_of
from pinpack.core.records import Record
from pinpack.core.reserved_keys import intended_key
from pinpack.core.rules import AccessLabel, Rules
from pinpack.ledger.db.migrations import AUDIT_LOG_MIGRATIONS, migrate
from pinpack.ledger.db.protocol import Database

ERASED = "[erased]"
MOST_ENTRIES = 200_000
_PACKS_BETWEEN_PRUNINGS = 200
NO_LIMIT = 2**31
# A word that may identify a record: one of 8 or more characters, or of 4 or more with a digit.
_DISTINCTIVE_WORD = re.compile(r"\w{8,}|(?=[^\W\d]*\d)\w{4,}")


class Shown(msgspec.Struct, frozen=True, omit_defaults=True):
    """An item of a logged pack."""

    citation: int
    section: str
    seq: int
    chunks: tuple[int, ...] = ()
    """The positions of the record's chunks that the pack showed whole."""
    excerpts: tuple[int, ...] = ()
    """The positions of the chunks that it showed in part."""
    status: str = "current"
    """The record's status, as the pack showed it."""


@dataclass(frozen=True, slots=True)
class LoggedPack:
    id: str
    time: datetime
    caller: str
    groups: tuple[str, ...]
    is_owner: bool
    request: dict[str, Any]
    """The keywords of `pack`. With `snapshot`, they replay the pack."""
    snapshot: str
    tokens: int
    drawn_tokens: int
    """The size of the whole records that the items came from."""
    items: tuple[Shown, ...]
    chain: str
    """The id of the pack that began this chain of follow-ups."""
    notices: tuple[tuple[int, str], ...] = ()
    """What the pack said had become of earlier packs' items, by citation."""
    viewer: str | None = None
    """The admin who asked as this caller."""


class Erased(NamedTuple):
    """A record that is about to be erased."""

    record: Record
    written_micros: int
    label: AccessLabel
    current_label: AccessLabel
    """That of its key's current version."""
    rules: Rules

    def was_readable_by(self, caller: Caller) -> bool:
        """Whether the caller could read it when it was written, or can now."""
        return any(may_read(caller, self.rules, self.label, current) for current in (self.label, self.current_label))


def caller_of(pack: LoggedPack) -> Caller:
    return owner_named(pack.caller, pack.groups) if pack.is_owner else Caller(pack.caller, pack.groups)


class AuditLog:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._packs_logged = 0
        migrate(database, AUDIT_LOG_MIGRATIONS)

    def log(self, pack: LoggedPack, keep_days: float) -> None:
        """Add an entry, and drop those that are too old or too many."""
        now_micros = times.to_micros(pack.time)
        run = pack.request.get("run")
        entry = msgspec.json.encode(pack)
        with self.database.write_transaction(durable=False) as transaction:
            transaction.execute(
                "INSERT INTO packs VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                (now_micros, pack.id, pack.chain, pack.caller, run, pack.tokens, pack.drawn_tokens, entry),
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
        conditions = ["time < ?"]
        values: list[object] = [times.to_micros(before) if before else times.LAST_MICROS]
        for column, value in where.items():
            if value is not None:
                conditions.append(f"{column} = ?")
                values.append(value)
        sql = f"SELECT entry FROM packs WHERE {' AND '.join(conditions)} ORDER BY time DESC LIMIT ?"
        with self.database.read_transaction() as transaction:
            rows = transaction.execute(sql, (*values, limit)).fetchall()
        return [msgspec.json.decode(entry, type=LoggedPack) for (entry,) in rows]

    def totals(self) -> tuple[int, int, int]:
        """The number of packs, their tokens, and the tokens of the records that they drew from."""
        with self.database.read_transaction() as transaction:
            sql = "SELECT count(*), coalesce(sum(tokens), 0), coalesce(sum(drawn_tokens), 0) FROM packs"
            packs, tokens, drawn_tokens = transaction.execute(sql).fetchone()
        return int(packs), int(tokens), int(drawn_tokens)

    def erase(self, records: Sequence[Erased], selectors: Mapping[str, str], *, by_owner: bool) -> None:
        """Blank each query that may reveal these records: it found one, or shares a distinctive word with one.

        Words count only if the query's caller could read the record. A request's key patterns count as a part of its
        query. The entries stay, so that an erasure doesn't hide who saw what.

        An agent must not be able to hide what it has asked, by writing those words and forgetting them. So only the
        owner's erasure reaches queries that are older than the record, and blanks the name of an author, a run or a
        source of which all is erased.
        """
        seqs = {erased.record.seq for erased in records}
        records_by_word = _records_by_word(records)
        # With several selectors, only a part of the author, run or source is erased, and its name stays.
        erased_names = selectors if by_owner and len(selectors) == 1 else {}

        def shares_a_word(pack: LoggedPack, asked_micros: int) -> bool:
            caller = caller_of(pack)
            for word in set(_words_of_request(pack.request)):
                for erased in records_by_word.get(word, ()):
                    if (by_owner or asked_micros >= erased.written_micros) and erased.was_readable_by(caller):
                        return True
            return False

        with self.database.write_transaction() as transaction:
            for time, entry in transaction.execute("SELECT time, entry FROM packs").fetchall():
                pack = msgspec.json.decode(entry, type=LoggedPack)
                blanked = _without_names(pack, erased_names)
                found_one = any(item.seq in seqs for item in pack.items)
                reveals_a_record = blanked != pack or found_one or shares_a_word(pack, time)
                if not reveals_a_record:
                    continue
                patterns = {name: [ERASED] for name in PATTERN_FILTERS if name in pack.request}
                blanked = replace(blanked, request=blanked.request | patterns | {"query": ERASED})
                transaction.execute(
                    "UPDATE packs SET caller = ?, run = ?, entry = ? WHERE time = ? AND id = ?",
                    (blanked.caller, blanked.request.get("run"), msgspec.json.encode(blanked), time, pack.id),
                )


def _records_by_word(records: Sequence[Erased]) -> dict[str, list[Erased]]:
    records_by_word = defaultdict(list)
    for erased in records:
        record = erased.record
        words = _distinctive_words(f"{intended_key(record.key)} {record.title or ''} {record.text}")
        for word in {*words, *_names_of(record)}:
            records_by_word[word].append(erased)
    return records_by_word


def _names_of(record: Record) -> list[str]:
    """The patterns that name just this record, however short its words are. The slash keeps them apart from words."""
    key = intended_key(record.key)
    return ["/" + name for name in (key, path_of(key, record.source), key.rpartition("/")[2])]


def _words_of_request(request: Mapping[str, Any]) -> list[str]:
    patterns = [pattern for name in PATTERN_FILTERS for pattern in request.get(name, ())]
    names = ["/" + pattern.removeprefix("./").removeprefix("**/").strip("/") for pattern in patterns]
    return _distinctive_words(" ".join([request["query"], *patterns])) + names


def _without_names(pack: LoggedPack, names: Mapping[str, str]) -> LoggedPack:
    """The entry, with `ERASED` wherever it has the author, run or source in `names`."""
    caller = ERASED if pack.caller == names.get("author") else pack.caller
    request = dict(pack.request)
    if "run" in names and request.get("run") == names["run"]:
        request["run"] = ERASED
    if names.get("author") in request.get("authors", ()):
        request["authors"] = [ERASED]
    for name in ("sources", "exclude_sources"):
        if names.get("source") in request.get(name, ()):
            request[name] = [ERASED]
    for name in PATTERN_FILTERS:
        # A file's key begins with its source.
        if any(pattern.partition("/")[0] == names.get("source") for pattern in request.get(name, ())):
            request[name] = [ERASED]
    return replace(pack, caller=caller, request=request)


def _distinctive_words(text: str) -> list[str]:
    return _DISTINCTIVE_WORD.findall(text.casefold())
