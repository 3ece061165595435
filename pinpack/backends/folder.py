"""Opening a store in a folder, and making one."""

import logging
import os
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from pinpack.backends.local import Model, open_local, require_models
from pinpack.backends.spaces import Spaces, delete_space_folder, folder_of_space
from pinpack.core.errors import InvalidInput, NotFound, StoreError
from pinpack.core.settings import Settings
from pinpack.ledger.db.sqlite import LEDGER_FILE, SqliteDatabase
from pinpack.ledger.db.sqlite_errors import require_recent_sqlite
from pinpack.ledger.ledger import Ledger

log = logging.getLogger("pinpack")

AUDIT_LOG_FILE = "journal.sqlite"
"""The database of the audit log."""
UNFINISHED_BACKUP = "unfinished-backup"
"""A folder that lies in a backup's folder until the backup is whole."""


def open_folder(
    location: str | os.PathLike[str],
    model: Model,
    reranker: Model,
    index: str | None,
    settings: Settings,
    *,
    create: bool,
) -> Spaces:
    if not isinstance(location, str | os.PathLike) or not os.fspath(location) or "://" in os.fspath(location):
        raise InvalidInput(f"{location!r} is not the path of a folder. Name the folder that holds the store.")
    require_recent_sqlite()
    folder = Path(os.path.realpath(os.path.expanduser(location)))
    is_new = not os.path.exists(folder / LEDGER_FILE)
    _require_whole(folder)
    if is_new and not create:
        raise NotFound(f"There is no store in {folder}. Ingest or write something to make one, or name another.")
    if index is not None and "://" not in index:
        raise InvalidInput(f"A folder holds its own index, so index can't be {index!r}. Give a Qdrant URL, or none.")
    if is_new:
        require_models(model, reranker, settings)
        _make_folder(folder)
    ledger_database, audit_database = _databases_in(folder)
    default = open_local(
        location=str(folder),
        ledger_database=ledger_database,
        audit_database=audit_database,
        folder_of=lambda ledger: folder,
        model=model,
        reranker=reranker,
        qdrant_url=index,
        settings=settings,
    )
    return Spaces(default, _Folders(folder))


@dataclass(frozen=True, slots=True)
class _Folders:
    """A `SpaceHome` in which each space's folder is laid out as a store's."""

    store_folder: Path

    def make(self, space_id: str, model: str) -> None:
        folder = folder_of_space(self.store_folder, space_id)
        folder.parent.mkdir(0o700, exist_ok=True)
        folder.mkdir(0o700)
        with closing(SqliteDatabase(folder / LEDGER_FILE)) as database:
            Ledger(database, model)
        for parent in (folder.parent, self.store_folder):
            fsync(parent)

    def databases(self, space_id: str) -> tuple[SqliteDatabase, SqliteDatabase]:
        folder = folder_of_space(self.store_folder, space_id)
        if not os.path.exists(folder / LEDGER_FILE) or _is_empty_file(folder / LEDGER_FILE):
            raise StoreError(f"The space's {folder / LEDGER_FILE} is missing or empty. Restore it from a backup.")
        return _databases_in(folder)

    def delete(self, space_id: str) -> None:
        delete_space_folder(self.store_folder, space_id)

    def has_only_indexes(self) -> bool:
        return False


def _databases_in(folder: Path) -> tuple[SqliteDatabase, SqliteDatabase]:
    return SqliteDatabase(folder / LEDGER_FILE), SqliteDatabase(folder / AUDIT_LOG_FILE, replaceable=True)


def fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _require_whole(folder: Path) -> None:
    if os.path.exists(folder / UNFINISHED_BACKUP):
        raise StoreError(f"{folder} is a backup that is not finished. If it was cut short, delete it and make another.")
    # SQLite takes an empty file for a new database, which would hide that the ledger was lost.
    was_used = os.path.exists(folder / "index") or os.path.exists(folder / AUDIT_LOG_FILE)
    if was_used and _is_empty_file(folder / LEDGER_FILE):
        raise StoreError(f"{folder / LEDGER_FILE} is damaged: it is empty. Restore it from a backup.")


def _is_empty_file(path: Path) -> bool:
    try:
        return path.stat().st_size == 0
    except OSError as error:
        log.debug("The size of the ledger's file is unknown: %s.", type(error).__name__)
        return False


def _make_folder(folder: Path) -> None:
    try:
        # The folder is private, because whoever can open it is the store's owner.
        folder.mkdir(0o700, parents=True, exist_ok=True)
        names = set(os.listdir(folder))
        if not names:
            (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise StoreError(f"The store {folder} can't be made: {error.strerror}. Name a folder you can write.") from error
    has_other_files = any(not name.startswith(".") and name != "lost+found" for name in names)
    # If the ledger is there by now, another process is making the same store.
    if has_other_files and LEDGER_FILE not in names:
        raise InvalidInput(f"{folder} holds other files, and no store. Name a new or empty folder for the store.")
