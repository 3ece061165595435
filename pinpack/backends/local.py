"""One space that is open in this process, whether its ledger is in SQLite or in PostgreSQL."""

import _thread
import atexit
import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, Protocol

from pinpack.backends.admission import charge_call, require_role
from pinpack.backends.operations import Call, current_call
from pinpack.core.errors import InvalidInput, ModelError
from pinpack.core.settings import Settings
from pinpack.ledger.db.protocol import DurableDatabase
from pinpack.ledger.index_feed import start_reindex
from pinpack.ledger.ledger import Ledger
from pinpack.ledger.team.deferral import DeferringAuditLog
from pinpack.retrieval.embedders import DEFAULT_MODEL, load_embedder
from pinpack.retrieval.embedders.names import full_name
from pinpack.retrieval.index.protocol import Tenancy
from pinpack.retrieval.ipc.shared_retriever import SharedRetriever
from pinpack.retrieval.ranking.rerank import Reranker

Model = str | os.PathLike[str] | None

_DEFERRED_ENTRIES_FOLDER = "journal-deferred"


class BackgroundJob(Protocol):
    def close(self) -> None: ...


@dataclass(frozen=True, eq=False)
class LocalBackend:
    """The parts of an open space. All handles on that space share one `LocalBackend`."""

    location: str
    """The location of the whole store, also in a space's backend."""
    folder: Path
    """The space's own folder or, if the ledger is in PostgreSQL, that of this machine's index."""
    ledger: Ledger
    retriever: SharedRetriever
    reranker: Reranker | None
    ledger_database: DurableDatabase
    audit_database: DurableDatabase
    settings: Settings
    open_audit_log: Callable[[], DeferringAuditLog]
    """Opens the log once. A `cached_property` would hold a lock meanwhile, which a fork can leave locked for good."""
    background_jobs: dict[str, BackgroundJob] = field(default_factory=dict)
    """By name. They are closed before all else, the latest first."""

    @property
    def is_open(self) -> bool:
        return self in _OPEN_BACKENDS

    @property
    def audit_log(self) -> DeferringAuditLog:
        """Opened on first use, so that a store with a damaged audit log still opens, for writes and for `doctor`."""
        return self.open_audit_log()

    def call(self, call: Call) -> Any:
        operation = call.operation
        require_role(call.caller, operation.role, f"use {operation.name}")
        # An operation may call others. Only the outermost counts against the limits.
        if current_call.get() is None:
            charge_call(call, self.ledger.database, lambda: self.audit_log)
        token = current_call.set(call)
        try:
            return operation.function(call.handle, **call.arguments)
        finally:
            current_call.reset(token)

    def close(self) -> None:
        for job in reversed(list(self.background_jobs.values())):
            job.close()
        self.retriever.close()
        self.ledger_database.close()
        self.audit_database.close()
        _OPEN_BACKENDS.pop(self, None)

    def close_soon(self) -> None:
        """Close on a new thread. The garbage collector may call this in a transaction, or where `close` would wait."""
        if self in _OPEN_BACKENDS:
            _thread.start_new_thread(self.close, ())

    def reindex(self, model: Model, progress: Callable[[int, int], None] | None) -> None:
        name = None if model is None else full_name(model)
        if name is not None:
            load_embedder(name, self.settings)  # This comes first, so that a bad name changes nothing.
        start_reindex(self.ledger, name)
        generation = self.ledger.state().generation
        self.retriever.refresh(generation)
        self.retriever.wait(progress)
        self.retriever.catch_up()


_OPEN_BACKENDS: dict[LocalBackend, None] = {}
"""In the order of opening, so that a default space comes before the others of its store."""


@atexit.register
def _close_all() -> None:
    for backend in list(_OPEN_BACKENDS):
        if backend.is_open:
            backend.close()


def require_models(model: Model, reranker: Model, settings: Settings) -> None:
    """Load the models before a store is made. A store is tied to its model, so none is made for one that fails."""
    load_embedder(DEFAULT_MODEL if model is None else full_name(model), settings)
    if reranker is not None:
        Reranker(full_name(reranker), settings)


def open_local(
    *,
    location: str,
    ledger_database: DurableDatabase,
    audit_database: DurableDatabase,
    folder_of: Callable[[Ledger], Path],
    model: Model,
    reranker: Model | Reranker,
    qdrant_url: str | None,
    settings: Settings,
    tenancy: Tenancy | None = None,
) -> LocalBackend:
    """Put a backend together from its two databases, which are closed if that fails."""
    try:
        if qdrant_url is not None and not qdrant_url.startswith(("http://", "https://")):
            raise InvalidInput("The index's URL must be that of a Qdrant server, such as http://localhost:6333.")
        model_name = None if model is None else full_name(model)
        if reranker is not None and not isinstance(reranker, Reranker):
            reranker = Reranker(full_name(reranker), settings)
        ledger = Ledger(ledger_database, model_name or DEFAULT_MODEL)
        if model_name is not None:
            _require_same_model(location, ledger.state().model, model_name)
        folder = folder_of(ledger)
    except BaseException:
        ledger_database.close()
        audit_database.close()
        raise
    retriever = SharedRetriever(ledger, folder, qdrant_url, settings, tenancy)
    open_audit_log = cache(partial(DeferringAuditLog, audit_database, folder / _DEFERRED_ENTRIES_FOLDER))
    backend = LocalBackend(
        location, folder, ledger, retriever, reranker, ledger_database, audit_database, settings, open_audit_log
    )
    _OPEN_BACKENDS[backend] = None
    return backend


def _require_same_model(location: str, built_with: str, asked_for: str) -> None:
    if built_with != asked_for:
        command = shlex.join(["pinpack", "reindex", "--model", asked_for, "--store", location])
        raise ModelError(
            f"The store in {location} was embedded with {built_with!r}, not {asked_for!r}, and their vectors can't be "
            f"compared. Leave the model out, or embed the store again with: {command}"
        )
