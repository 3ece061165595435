"""What an error of SQLite means, and which versions of SQLite will do."""

import sqlite3

from pinpack.core.errors import StoreError

OLDEST_VERSION = (3, 28)
"""The oldest SQLite that the tests have passed on. The ledger's SQL must use nothing newer."""

# SQLite reports a protocol error when a reader has long waited in vain for a writer to finish the log's header.
_BUSY_CODES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL)
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_DAMAGE_MESSAGES = ("no such table", "unsupported file format", "Could not decode")
_STORAGE_CODES = (
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_NOLFS,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
)


def require_recent_sqlite() -> None:
    if sqlite3.sqlite_version_info < OLDEST_VERSION:
        oldest = ".".join(map(str, OLDEST_VERSION))
        raise StoreError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and a store in a folder needs {oldest} or later. "
            "Use a Python that brings its own SQLite, as those of uv and conda do, or keep the store in PostgreSQL."
        )


def is_busy(error: BaseException) -> bool:
    return _primary_code(error) in _BUSY_CODES


def is_damage(error: BaseException | None) -> bool:
    return _primary_code(error) in _DAMAGE_CODES or str(error).startswith(_DAMAGE_MESSAGES)


def is_storage_fault(error: BaseException) -> bool:
    """Whether the disk or the permissions are to blame, and not the statement."""
    return _primary_code(error) in _STORAGE_CODES


def statement_advice() -> str:
    """The remedy for an error that is neither damage nor a fault of the storage."""
    return f"SQLite {sqlite3.sqlite_version} refused one of Pinpack's statements. Please report this."


def _primary_code(error: BaseException | None) -> int:
    """SQLite's result code without the detail in its upper bytes. 0 for an error that is not SQLite's."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
