"""A whole ledger as JSON Lines: a header, a line for each row of each table, and the counts.

The tables and their columns come from the migrations. An import is first loaded into a temporary ledger at the file's
own schema, where it is checked and migrated, so it changes nothing unless all of it is sound.
"""

import base64
import codecs
import hashlib
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from pinpack.core.errors import InvalidInput, StoreError
from pinpack.ledger.db.migrations import MIGRATIONS, POSTING_TABLES, migrate
from pinpack.ledger.db.protocol import Database, Row, Transaction, placeholders, select_number
from pinpack.ledger.db.sqlite_errors import is_storage_fault, statement_advice

FORMAT = "pinpack-export"
_FORMAT_VERSION = 1
_PAGE_ROWS = 1000
_GZIP_MAGIC = b"\x1f\x8b"
_NOT_IMPORTED = ("id", "erasures", "scrubbed", "compactions")
"""Columns of `store`. A copy may come to differ from the original, so it must not replay the original's snapshots."""
_NOT_EXPORTED = ("migrations", "revisions", "spaces", "key_spaces", *POSTING_TABLES)
"""Tables that describe one database, and would be wrong in another."""
_BAD_LINE_ERRORS = (
    msgspec.DecodeError,
    ValueError,
    TypeError,
    KeyError,
    OverflowError,
    RecursionError,
    sqlite3.IntegrityError,
    sqlite3.ProgrammingError,
)


@dataclass(frozen=True, slots=True)
class Transfer:
    """What an export holds."""

    records: int
    head_seq: int
    model: str
    rows: dict[str, int]
    """The number of rows, by table."""


class _Header(msgspec.Struct, forbid_unknown_fields=True):
    format: str
    version: int
    schema: int


class _Line(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Either a row with its table, or the last line, which has the counts and the checksum."""

    table: str | None = None
    row: dict[str, Any] | None = None
    counts: dict[str, int] | None = None
    sha256: str | None = None


class _Table(NamedTuple):
    name: str
    columns: list[str]
    primary_key: list[str]
    binary_columns: set[str]

    @property
    def insert(self) -> str:
        return f"INSERT INTO {self.name} ({_listed(self.columns)}) VALUES ({placeholders(len(self.columns))})"

    def rows(self, transaction: Transaction) -> Iterator[Row]:
        """All rows. They are read in pages, since a database's client may hold a whole result in memory."""
        select = f"SELECT {_listed(self.columns)} FROM {self.name}"
        if not self.primary_key:
            yield from iter(transaction.execute(select).fetchone, None)
            return
        order = _listed(self.primary_key)
        condition = "true"
        last_key: list[Any] = []
        while True:
            cursor = transaction.execute(f"{select} WHERE {condition} ORDER BY {order} LIMIT {_PAGE_ROWS}", last_key)
            last_row = None
            while row := cursor.fetchone():
                last_row = row
                yield row
            if last_row is None:
                return
            last_key = [last_row[self.columns.index(column)] for column in self.primary_key]
            condition = f"({order}) > ({placeholders(len(last_key))})"

    def values_of(self, row: dict[str, Any]) -> list[Any]:
        """The parameters of `insert` for a row of an export."""
        return [_to_bytes(row[column]) if column in self.binary_columns else row[column] for column in self.columns]


class StagedImport:
    """The temporary `Database` of an import. Its file has no name, so even a killed process leaves nothing behind."""

    def __init__(self, migrations: Sequence[str]) -> None:
        self.connection = sqlite3.connect("")
        migrate(self, migrations)

    @contextmanager
    def write_transaction(self, *, durable: bool = True) -> Iterator[Transaction]:
        with self.connection:
            yield self.connection

    def read_transaction(self) -> AbstractContextManager[Transaction]:
        return self.write_transaction()

    def try_job_lock(self, job: str) -> AbstractContextManager[bool]:
        return nullcontext(True)  # No other machine can see this database.

    def incarnation(self, transaction: Transaction) -> str:
        return ""

    def has_table(self, transaction: Transaction, name: str) -> bool:
        return transaction.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchone() is not None

    def scrub(self, only: Sequence[str] = ()) -> None:
        """Closing leaves nothing to scrub."""

    def close(self) -> None:
        self.connection.close()

    @property
    def model(self) -> str:
        (model,) = self.connection.execute("SELECT model FROM store").fetchone()
        return str(model)

    def tables(self) -> dict[str, _Table]:
        """The tables in the order in which they were made, so that each follows those that it refers to."""
        sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*' ORDER BY rowid"
        names = [name for (name,) in self.connection.execute(sql).fetchall()]
        return {name: self._table(name) for name in names if name not in _NOT_EXPORTED}

    def _table(self, name: str) -> _Table:
        # `pk` is a column's place in the primary key, or 0.
        columns = self.connection.execute("SELECT pk, name, type FROM pragma_table_info(?)", (name,)).fetchall()
        return _Table(
            name=name,
            columns=[column for _, column, _ in columns],
            primary_key=[column for place, column, _ in sorted(columns) if place],
            binary_columns={column for _, column, column_type in columns if column_type.upper() == "BLOB"},
        )


def _listed(columns: Iterable[str]) -> str:
    return ", ".join(f'"{column}"' for column in columns)


def _canonical(value: object) -> bytes:
    """The form of a line that the checksum covers, so that other line ends and spacing leave the checksum valid."""
    return msgspec.json.encode(value, order="sorted")


def _to_json(value: object) -> object:
    """Bytes are written as text where they are UTF-8, so that an export can be read and searched."""
    if not isinstance(value, bytes | memoryview):
        return value
    try:
        return bytes(value).decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(value).decode()}


def _to_bytes(value: Any) -> bytes | None:
    if value is None:
        return None
    if isinstance(value, str):
        return value.encode()
    return base64.b64decode(value["base64"], validate=True)


def _summary(transaction: Transaction, counts: dict[str, int]) -> Transfer:
    head_seq, model = transaction.execute("SELECT head_seq, model FROM store").fetchone()
    return Transfer(counts["records"], head_seq, model, counts)


def write_export(database: Database, write: Callable[[bytes], object], *, vectors: bool) -> Transfer:
    with closing(StagedImport(MIGRATIONS)) as empty:
        tables = empty.tables()
    checksum = hashlib.sha256()
    counts = dict.fromkeys(tables, 0)

    def write_line(line: object) -> None:
        checksum.update(_canonical(line))
        write(msgspec.json.encode(line) + b"\n")

    with database.read_transaction() as transaction:
        write_line(_Header(FORMAT, _FORMAT_VERSION, len(MIGRATIONS)))
        for name, table in tables.items():
            if name == "vectors" and not vectors:
                continue
            for values in table.rows(transaction):
                row = dict(zip(table.columns, map(_to_json, values), strict=True))
                if name == "store" and not vectors:
                    row["embedded_point"] = 0
                write_line(_Line(name, row))
                counts[name] += 1
        write_line(_Line(counts=counts, sha256=checksum.hexdigest()))
        return _summary(transaction, counts)


@contextmanager
def staged_export(lines: Iterable[bytes], name: str) -> Iterator[StagedImport]:
    """The export, checked to its last line and brought to today's schema."""
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    _, first_line = next(numbered, (0, b""))
    header = _read_header(first_line, name)
    with closing(StagedImport(MIGRATIONS[: header.schema])) as staged:
        try:
            _load(staged, header, numbered, name)
            migrate(staged, MIGRATIONS)
        except sqlite3.Error as error:
            remedy = "Set TMPDIR to a folder with room for it." if is_storage_fault(error) else statement_advice()
            raise StoreError(f"{name} can't be unpacked: {error}. Nothing was imported. {remedy}") from error
        yield staged


def _read_header(line: bytes, name: str) -> _Header:
    try:
        found = msgspec.json.decode(line.removeprefix(codecs.BOM_UTF8), type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError):
        found = {}
    version = found.get("version")
    schema = found.get("schema")
    if found.get("format") != FORMAT or not isinstance(version, int) or not isinstance(schema, int) or schema < 1:
        raise InvalidInput(f"{name} does not start as a Pinpack export does. {_remedy_for_header(line)}")
    if version > _FORMAT_VERSION or schema > len(MIGRATIONS):
        raise InvalidInput(
            f"{name} has format {version} and schema {schema}, and this Pinpack knows only {_FORMAT_VERSION} and "
            f"{len(MIGRATIONS)}. Upgrade Pinpack."
        )
    return _Header(FORMAT, version, schema)


def _remedy_for_header(line: bytes) -> str:
    if line.startswith(_GZIP_MAGIC):
        return "It is compressed: unpack it first."
    if b"\0" in line[:8]:
        return "If it was saved as UTF-16, convert it to UTF-8."
    return "Make one with `pinpack export`; other files are for `pinpack ingest`."


def _load(staged: StagedImport, header: _Header, lines: Iterator[tuple[int, bytes]], name: str) -> None:
    """Insert the rows, and check them against the counts and the checksum of the last line."""
    tables = staged.tables()
    inserts = {table.name: table.insert for table in tables.values()}
    checksum = hashlib.sha256(_canonical(header))
    counts = Counter[str]()
    decoder = msgspec.json.Decoder(_Line)
    for number, text in lines:
        try:
            line = decoder.decode(text)
            if line.counts is not None:
                break
            table = tables.get(line.table or "")
            if table is None or line.row is None or line.row.keys() != set(table.columns):
                raise ValueError(f"it is no row of schema {header.schema}")
            staged.connection.execute(inserts[table.name], table.values_of(line.row))
        except _BAD_LINE_ERRORS as error:
            raise _damaged(name, f"line {number} can't be read ({error})") from error
        checksum.update(_canonical(line))
        counts[table.name] += 1
    else:
        raise _damaged(name, "it is cut short, before the line with the counts")

    for table_name in tables:
        expected = 1 if table_name == "store" else line.counts.get(table_name, 0)
        if counts[table_name] != expected:
            raise _damaged(name, f"it has {counts[table_name]:,} rows of {table_name} in place of {expected:,}")
    if line.sha256 != checksum.hexdigest():
        raise _damaged(name, "its checksum differs, so a line was changed or moved")
    extra_line = next(lines, None)
    if extra_line:
        raise _damaged(name, f"it goes on at line {extra_line[0]}, after its end")


def _damaged(name: str, why: str) -> InvalidInput:
    return InvalidInput(f"{name} is damaged: {why}. Nothing was imported. Copy it or export it again.")


def copy_into(database: Database, staged: StagedImport) -> Transfer:
    """Fill an empty store. This is one transaction, so that a failure or a crash leaves the store empty."""
    tables = staged.tables()
    store_table = tables.pop("store")
    with database.write_transaction() as transaction:
        _require_empty(transaction, tables)
        counts = {"store": 1}
        for name, table in tables.items():
            transaction.executemany(table.insert, table.rows(staged.connection))
            counts[name] = select_number(staged.connection, f"SELECT count(*) FROM {name}")
        _copy_state(transaction, staged, store_table)
        return _summary(transaction, counts)


def _require_empty(transaction: Transaction, tables: Iterable[str]) -> None:
    used = [name for name in tables if transaction.execute(f"SELECT 1 FROM {name} LIMIT 1").fetchone()]
    if used or select_number(transaction, "SELECT head_seq FROM store"):
        contents = ", ".join(used[:2]) or "had records"
        raise InvalidInput(f"The store is not empty: it has {contents}. Import into a new store.")


def _copy_state(transaction: Transaction, staged: StagedImport, store_table: _Table) -> None:
    columns = [column for column in store_table.columns if column not in _NOT_IMPORTED]
    values = staged.connection.execute(f"SELECT {_listed(columns)} FROM store").fetchone()
    assignments = ", ".join(f"{column} = ?" for column in columns)
    # A generation without revisions makes the index start over, and a new count of compactions ends the empty store's
    # snapshots.
    transaction.execute(
        f"UPDATE store SET {assignments}, "
        "erasures = erasures + 1, scrubbed = scrubbed + 1, compactions = compactions + 1",
        values,
    )
