"""A store that is open in this process, as its spaces; and the backend of a handle on one of them."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, Self

from pinpack.backends.local import LocalBackend, open_local
from pinpack.backends.operations import Call
from pinpack.backends.space_pool import SpacePool
from pinpack.core.access import Trust
from pinpack.core.errors import InvalidInput, NotFound, StoreError
from pinpack.ledger.db.protocol import DurableDatabase
from pinpack.ledger.spaces import DEFAULT, Registry, SpaceRef, new_space_id
from pinpack.retrieval.index.protocol import Tenancy

SPACES_FOLDER = "spaces"
_MOST_OPEN = 32


class SpaceHome(Protocol):
    """Where the databases of the spaces lie: in the store's folder, or in PostgreSQL."""

    def make(self, space_id: str, model: str) -> None:
        """Make an empty ledger."""

    def databases(self, space_id: str) -> tuple[DurableDatabase, DurableDatabase]:
        """The ledger's and the audit log's. The space's folder exists afterwards."""

    def delete(self, space_id: str) -> None:
        """Delete what is left of the databases and the folder."""

    def has_only_indexes(self) -> bool:
        """Whether the spaces' folders hold nothing that can't be derived again."""


def folder_of_space(store_folder: Path, space_id: str) -> Path:
    return store_folder / SPACES_FOLDER / space_id if space_id else store_folder


def delete_space_folder(store_folder: Path, space_id: str) -> None:
    """The folder is moved aside first, so that no process which still has the space open can put a new file in it."""
    folder = folder_of_space(store_folder, space_id)
    with suppress(FileNotFoundError):
        folder.rename(f"{folder}.{new_space_id()}")
    for aside in folder.parent.glob(f"{space_id}.*"):
        shutil.rmtree(aside, onerror=_raise_unless_gone)


def _raise_unless_gone(function: object, path: str, error: tuple[type[BaseException], BaseException, object]) -> None:
    if not isinstance(error[1], FileNotFoundError):  # Another process may be deleting the same folder.
        raise error[1]


class Spaces:
    """All spaces of a store that is open in this process. Closing the default space closes the others."""

    def __init__(self, default: LocalBackend, home: SpaceHome) -> None:
        self.default = default
        self.home = home
        self.registry = Registry(default.ledger.database)
        self.on_open: Callable[[LocalBackend], None] = lambda backend: None
        self.pool = SpacePool(self._open, _MOST_OPEN)
        default.background_jobs["spaces"] = self.pool
        self._store_id = ""

    def named(self, name: str) -> SpaceRef:
        space = DEFAULT if name == DEFAULT.name else self.registry.find(name)
        if space is None:
            raise NotFound(f"There is no space {name!r}. `pinpack spaces list` shows those that there are.")
        return space

    def create(self, name: str) -> None:
        """The ledger is made first, so that a space is whole as soon as it is listed. It gets the store's model."""
        if self.registry.find(name):
            return
        space = SpaceRef(new_space_id(), name)
        try:
            self.home.make(space.id, self.default.ledger.state().model)
        except OSError as error:
            raise StoreError(f"The space can't be made: {error}. Check the free space and permissions.") from error
        if not self.registry.add(space):  # Another caller was quicker.
            self.home.delete(space.id)

    def tenancy(self, space_id: str) -> Tenancy:
        self._store_id = self._store_id or self.default.ledger.state().id
        return Tenancy(self._store_id, space_id)

    def _open(self, space_id: str) -> LocalBackend:
        default = self.default
        self.pool.most_open = _parse_most_open(default.settings.open_spaces)
        ledger_database, audit_database = self.home.databases(space_id)
        backend = open_local(
            location=default.location,
            ledger_database=ledger_database,
            audit_database=audit_database,
            folder_of=lambda ledger: folder_of_space(default.folder, space_id),
            model=None,
            reranker=default.reranker,
            qdrant_url=default.retriever.qdrant_url,
            settings=default.settings,
            tenancy=self.tenancy(space_id),
        )
        try:
            self.on_open(backend)
        except BaseException:
            backend.close()
            raise
        return backend


def _parse_most_open(setting: str) -> int:
    if not setting.strip():
        return _MOST_OPEN
    if not setting.strip().isdecimal() or int(setting) < 1:
        raise InvalidInput(f"PINPACK_OPEN_SPACES is {setting!r}. Set it to a whole number of at least 1.")
    return int(setting)


@dataclass(frozen=True, slots=True)
class SpaceBackend:
    """The `Backend` of a store whose calls run in this process."""

    spaces: Spaces
    space: SpaceRef = DEFAULT

    @property
    def location(self) -> str:
        return self.spaces.default.location

    @property
    def space_name(self) -> str:
        return self.space.name

    @property
    def is_local(self) -> bool:
        return True

    @property
    def local(self) -> Self:
        return self

    @property
    def parts(self) -> LocalBackend:
        """The space's open parts. Use this only inside `opened`, which is where every operation runs."""
        return self.spaces.default if self.space == DEFAULT else self.spaces.pool.backend_in_use(self.space.id)

    @contextmanager
    def opened(self) -> Iterator[LocalBackend]:
        if self.space == DEFAULT:
            yield self.spaces.default
            return
        # Any process may drop the space at any time, so each call checks that it is still there.
        self._require_undropped()
        try:
            with self.spaces.pool.using(self.space.id) as backend:
                try:
                    yield backend
                finally:
                    backend.retriever.note_call()
        except StoreError:
            self._require_undropped()
            raise

    def call(self, call: Call) -> Any:
        with self.opened() as backend:
            return backend.call(call)

    def in_space(self, name: str) -> Self:
        return self if name == self.space.name else replace(self, space=self.spaces.named(name))

    def acting_as(self, name: str, groups: Iterable[str]) -> Self:
        """Nothing changes here, since each `Call` brings its caller."""
        return self

    def trusted_at_most(self, trust: Trust) -> Self:
        """Nothing changes here, since each `Call` brings its caller."""
        return self

    def close(self) -> None:
        self.spaces.default.close()

    def close_soon(self) -> None:
        self.spaces.default.close_soon()

    def _require_undropped(self) -> None:
        if not self.spaces.registry.has(self.space.id):
            raise NotFound(f"The space {self.space.name!r} has been dropped.")
