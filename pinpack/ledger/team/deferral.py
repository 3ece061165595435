"""Logging packs and counting use while a stalled process holds the audit log's database, so that packs go on.

An entry then waits in a file of its own, where every process finds it. Use is counted in this process's memory. Both
move into the database once it is free.
"""

import logging
import os
import threading
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import msgspec

from pinpack.core import times
from pinpack.core.errors import StoreError
from pinpack.core.waiting import Stalled, promptly
from pinpack.ledger.db.protocol import Database
from pinpack.ledger.team.audit_log import NO_LIMIT, AuditLog, has_columns, wanted_columns
from pinpack.ledger.team.blanking import Blanking
from pinpack.ledger.team.logged_pack import LoggedPack
from pinpack.ledger.team.quotas import Amounts, Limits, Use, allowed_use, save_use

log = logging.getLogger("pinpack")

# A pack moves at most this many entries into the database, so that it stays quick after a long stall.
_ENTRIES_MOVED_BY_A_PACK = 50


class _Deferred(msgspec.Struct):
    pack: LoggedPack
    keep_days: float


@dataclass
class _UnsavedUse:
    use: Use = field(default_factory=Counter)
    lock: threading.Lock = field(default_factory=threading.Lock)


class DeferringAuditLog(AuditLog):
    def __init__(self, database: Database, folder: Path) -> None:
        """Deferred entries wait in `folder`, which is made when it is needed."""
        super().__init__(database)
        self._folder = folder
        # Unsaved use is kept by pid, since a forked child must not save its parent's use again.
        self._unsaved_by_pid: dict[int, _UnsavedUse] = {}

    def charge(self, limits: Mapping[str, Limits], amounts: Amounts, request: str) -> None:
        """Count all of `amounts`, or raise `LimitExceeded` and count none. See `allowed_use`."""
        unsaved = self._unsaved_by_pid.setdefault(os.getpid(), _UnsavedUse())
        try:
            with promptly(), self.database.write_transaction(durable=False) as transaction, unsaved.lock:
                use = allowed_use(transaction, limits, amounts, request, unsaved.use)
                save_use(transaction, unsaved.use + use)
                unsaved.use.clear()
        except Stalled as error:
            log.debug("Use is counted in memory for now. %s", error)
            with unsaved.lock, self.database.read_transaction() as transaction:
                unsaved.use += allowed_use(transaction, limits, amounts, request, unsaved.use)

    def log(self, pack: LoggedPack, keep_days: float) -> None:
        try:
            with promptly():
                self.move_in(_ENTRIES_MOVED_BY_A_PACK)
                super().log(pack, keep_days)
        except Stalled as error:
            log.warning("The pack's entry in the audit log waits in a file. %s", error)
            self._defer(_Deferred(pack, keep_days))

    def entries(
        self, where: Mapping[str, str | None], before: datetime | None = None, limit: int = NO_LIMIT
    ) -> list[LoggedPack]:
        # The files are read first, so that an entry which is moving is found in one place or in both.
        deferred = [pack for pack in self._deferred_packs(where) if before is None or pack.time < before]
        saved = super().entries(where, before, limit)
        packs = {(pack.time, pack.id): pack for pack in deferred + saved}
        return sorted(packs.values(), key=lambda pack: pack.time, reverse=True)[:limit]

    def erase(self, blanking: Blanking) -> None:
        """Move all deferred entries in first, so that the erasure reaches them."""
        with self.database.write_transaction():
            pass  # This waits out a stall, during which more entries may be deferred.
        files = self._files()
        self.move_in()
        for file in files:
            self._delete(file)  # What is left was cut short, and may hold a part of a query.
        super().erase(blanking)

    def move_in(self, most: int | None = None) -> None:
        """Move deferred entries into the database. Processes may do so together, since an entry is added only once."""
        for file in self._files()[:most]:
            deferred = _read(file)
            if deferred:
                super().log(deferred.pack, deferred.keep_days)
                self._delete(file)

    def _defer(self, deferred: _Deferred) -> None:
        pack = deferred.pack
        file = self._folder / f"{times.to_micros(pack.time)}-{pack.id}-{pack.chain}"
        try:
            self._folder.mkdir(exist_ok=True)
            file.write_bytes(msgspec.json.encode(deferred))
        except OSError as error:
            raise self._unusable(error) from error

    def _deferred_packs(self, where: Mapping[str, str | None]) -> list[LoggedPack]:
        wanted = wanted_columns(where)
        # A file's name has the id and the chain, so that a follow-up reads only the files that it needs.
        files = self._files(having=wanted.get("id") or wanted.get("chain", ""))
        packs = [deferred.pack for deferred in map(_read, files) if deferred]
        return [pack for pack in packs if has_columns(pack, wanted)]

    def _files(self, having: str = "") -> list[Path]:
        """The files with `having` in their names, oldest first."""
        try:
            names = os.listdir(self._folder) if self._folder.exists() else []
        except OSError as error:
            raise self._unusable(error) from error
        return [self._folder / name for name in sorted(names) if having in name]

    def _delete(self, file: Path) -> None:
        try:
            file.unlink(missing_ok=True)
        except OSError as error:
            raise self._unusable(error) from error

    def _unusable(self, error: OSError) -> StoreError:
        return StoreError(f"{self._folder} can't be used: {error.strerror}. Check its free space and permissions.")


def _read(file: Path) -> _Deferred | None:
    try:
        return msgspec.json.decode(file.read_bytes(), type=_Deferred)
    except (OSError, msgspec.DecodeError) as error:
        log.debug("A deferred entry has just been moved, or is not whole: %s.", type(error).__name__)
        return None
