"""What the ledger needs of a SQL database. Statements use `?` for their parameters."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

Row = tuple[Any, ...]

_MOST_PARAMETERS = 900
"""Older builds of SQLite take 999 parameters in a statement."""


class Undo(Exception):
    """Raised inside a write transaction to undo it, as a dry run does."""


class Cursor(Protocol):
    def fetchone(self) -> Any: ...
    def fetchall(self) -> list[Any]: ...


class Transaction(Protocol):
    def execute(self, sql: str, parameters: Sequence[Any] = ..., /) -> Cursor: ...
    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> object: ...


class Database(Protocol):
    def read_transaction(self) -> AbstractContextManager[Transaction]:
        """A consistent view. It never waits for a writer."""

    def write_transaction(self, *, durable: bool = True) -> AbstractContextManager[Transaction]:
        """The only writer, across all processes, until the block ends. An exception undoes the block.

        If the wait for another writer is given up, this raises `StoreError` before the block has run.
        Without `durable` a power cut may undo the block too, which suits data that can be derived again.
        """

    def try_job_lock(self, job: str) -> AbstractContextManager[bool]:
        """Try to become the only machine that does `job` until the block ends. Yields whether that succeeded."""

    def has_table(self, transaction: Transaction, name: str) -> bool: ...

    def incarnation(self, transaction: Transaction) -> str:
        """Changes when the ledger may have been swapped for an older copy while it was open, as by a failover."""

    def scrub(self, only: Sequence[str] = ()) -> None:
        """Remove what is left of deleted rows from the database's files. Writes go on while it waits for readers.

        If `only` names tables, the others may be left as they are.
        """

    def close(self) -> None: ...


class DurableDatabase(Database, Protocol):
    """A database that outlives its process, and so can be checked, copied and replaced."""

    def damage(self) -> str | None:
        """Read all that is stored, and say what is wrong with it. None if nothing is."""

    def opener(self) -> Callable[[], Database]:
        """A function that can be pickled, and opens this database in another process."""

    def copy_to(self, file: Path) -> None:
        """Make a SQLite file of the database as it is at one moment. Writes go on."""

    def set_aside(self, folder: Path) -> None:
        """Move what is stored into `folder`, and start empty.

        This is only for the audit log's database, which holds no records and so may be replaced when it is damaged.
        PostgreSQL refuses.
        """


def select_in(transaction: Transaction, sql: str, values: Sequence[Any], *before: Any) -> Iterator[Row]:
    """Run a query whose `{}` stands for a list of values, in slices that every database accepts.

    `before` are the parameters for the `?` marks that come before the `{}`. None may come after it.
    """
    for start in range(0, len(values), _MOST_PARAMETERS):
        part = values[start : start + _MOST_PARAMETERS]
        yield from transaction.execute(sql.format(placeholders(len(part))), (*before, *part)).fetchall()


def execute_in(transaction: Transaction, sql: str, values: Sequence[Any]) -> None:
    """Run a change whose `{}` stands for a list of values, in slices as `select_in` does."""
    for start in range(0, len(values), _MOST_PARAMETERS):
        part = values[start : start + _MOST_PARAMETERS]
        transaction.execute(sql.format(placeholders(len(part))), part)


def select_number(transaction: Transaction, sql: str, *parameters: Any) -> int:
    """Run a query that gives one row with one whole number."""
    return int(transaction.execute(sql, parameters).fetchone()[0])


def placeholders(count: int) -> str:
    return ",".join(["?"] * count)
