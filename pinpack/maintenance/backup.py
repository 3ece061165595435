"""A copy of a store that is in use."""

import fcntl
import logging
import os
import shutil
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from pinpack.backends.folder import AUDIT_LOG_FILE, UNFINISHED_BACKUP, fsync
from pinpack.backends.local import LocalBackend
from pinpack.backends.spaces import Spaces, folder_of_space
from pinpack.core.errors import InvalidInput, StoreError
from pinpack.core.waiting import promptly
from pinpack.ledger.db.sqlite import LEDGER_FILE, SqliteDatabase
from pinpack.ledger.ledger import read_state, renew_store_id
from pinpack.ledger.removal.erase import scrub_databases
from pinpack.ledger.spaces import Registry
from pinpack.ledger.team.audit_log import AuditLog
from pinpack.maintenance.forget import erasure_lock

# Copies have this suffix until the backup is whole, so that the folder which holds them can't be opened as a store.
_PART = ".part"

log = logging.getLogger("pinpack")


@dataclass(frozen=True, slots=True)
class Backup:
    location: str
    head_seq: int
    bytes: int


def back_up(backend: LocalBackend, location: str | os.PathLike[str], spaces: Spaces | None = None) -> Backup:
    """Copy one space. If `spaces` is given, `backend` must be the default space, and all others are copied too."""
    folder = _backup_folder(location, backend.location)
    # A folder that holds this one is refused as a store, so a backup that was cut short can't be taken for whole.
    unfinished = folder / UNFINISHED_BACKUP
    try:
        _make_empty_folder(folder)
        unfinished.mkdir()
        try:
            head_seq = _copy_databases(backend, unfinished)
            if spaces:
                _copy_spaces(spaces, unfinished)
            (folder / ".gitignore").write_text("*\n")
            copies = list(unfinished.rglob("*"))
            size = sum(copy.stat().st_size for copy in copies if copy.is_file())
            for copy in copies:
                fsync(copy)
        except BaseException:
            shutil.rmtree(unfinished, ignore_errors=True)
            if os.path.exists(unfinished):
                log.warning("The unfinished backup in %s can't be removed. Delete it.", unfinished)
            raise
        for copy in list(unfinished.iterdir()):
            copy.rename(folder / copy.name.removesuffix(_PART))
        fsync(folder)
        unfinished.rmdir()
        fsync(folder)
        fsync(folder.parent)
    except OSError as error:
        raise StoreError(
            f"The backup in {folder} can't be made: {error.strerror or error}. Check its free space and permissions."
        ) from error
    return Backup(str(folder), head_seq, size)


def _backup_folder(location: str | os.PathLike[str], store: str) -> Path:
    name = os.fspath(location) if isinstance(location, str | os.PathLike) else ""
    if not name or "://" in name or "\0" in name:
        raise InvalidInput(f"{location!r} is not the path of a folder. Name a new or empty folder for the backup.")
    folder = Path(os.path.realpath(os.path.expanduser(name)))
    if folder.is_relative_to(store):
        raise InvalidInput(f"{folder} is in the store's own folder. Name a folder outside it.")
    return folder


def _make_empty_folder(folder: Path) -> None:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if set(os.listdir(folder)) - {"lost+found", ".gitignore"}:
        raise InvalidInput(f"{folder} is not empty, and a backup replaces nothing. Name a new or empty folder.")
    folder.chmod(0o700)


def _copy_spaces(spaces: Spaces, target: Path) -> None:
    """Copy the spaces that the default space's copy lists, each as it is when its turn comes."""
    with closing(SqliteDatabase(target / f"{LEDGER_FILE}{_PART}")) as default_copy:
        registry = Registry(default_copy)
        for space_id in registry.ids():
            folder = folder_of_space(target, space_id)
            folder.mkdir(0o700, parents=True)
            try:
                with spaces.pool.using(space_id, is_call=False) as backend:
                    _copy_databases(backend, folder, suffix="")
            except (StoreError, OSError):
                if spaces.registry.has(space_id):
                    raise
                shutil.rmtree(folder)
                registry.drop(space_id)
        dropped = registry.dropped_ids()
        for space_id in dropped:
            registry.remove(space_id)
        if dropped:
            default_copy.scrub()


def _copy_databases(backend: LocalBackend, target: Path, suffix: str = _PART) -> int:
    """Return the copy's `head_seq`."""
    audit_log = target / f"{AUDIT_LOG_FILE}{suffix}"
    ledger = target / f"{LEDGER_FILE}{suffix}"
    try:
        with promptly():
            backend.audit_log.move_in()
    except StoreError as error:
        log.warning("The backup may lack the audit log's latest entries. %s", error)
    # The audit log is copied first, so that each of its packs has its records. No erasure may fall between the two.
    with erasure_lock(backend, fcntl.LOCK_EX):
        backend.audit_database.copy_to(audit_log)
        backend.ledger_database.copy_to(ledger)
    with closing(SqliteDatabase(ledger)) as copy:
        with copy.write_transaction() as transaction:
            renew_store_id(transaction)
            state = read_state(transaction)
        # The store's own scrub, if one is still to come, will never reach the copy.
        if state.needs_scrub:
            with closing(SqliteDatabase(audit_log)) as audit_copy:
                scrub_databases(copy, AuditLog(audit_copy), state.generation)
    # SQLite raises no error when closing fails to move the write-ahead log into the file.
    if os.path.exists(f"{ledger}-wal"):
        raise OSError("the copy of the ledger could not be completed")
    return state.head_seq
