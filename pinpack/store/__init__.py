"""`Store`: Pinpack's whole interface. The CLI, the server and the adapters parse, call it and print.

This module has `open`, and the calls that give a handle for another caller. The other calls are grouped by subject:

- `read`: packs, searches, records by key, listings, and the feed of changes.
- `write`: writes, decisions, scratch values and erasure.
- `ingest`: files, repositories and mailboxes.
- `team`: API keys, limits, the quarantine, reverting and the audit log.
- `admin`: rules, status, repair, reindexing, compaction, backups, exports and extraction.

They rest on:

- `operation`: the decorator that routes a call through the store's backend.
- `citations`: finds the version that a pack cited.
- `host`: makes the calls of short-lived commands, in the process that holds the index.
- `resident`: the program of a process that stays behind to do that.
- `remote_pack`: the client's part of a pack from a server.
- `rules_file`: reads rules from TOML.
- `scratch`: turns scratch values into JSON and back.
- `aio`: `AsyncStore`. Its types, in `aio.pyi`, are made by `make docs`.
"""

import os
import weakref
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Self

from pinpack.backends.folder import open_folder
from pinpack.backends.local import LocalBackend, Model
from pinpack.backends.postgres import SCHEMES, open_postgres
from pinpack.backends.protocol import Backend
from pinpack.core.access import OWNER, Caller
from pinpack.core.defaults import DEFAULT_STORE
from pinpack.core.errors import Forbidden, InvalidInput
from pinpack.core.settings import Settings
from pinpack.core.tokens import Tokenizer, checked_tokenizer, count_tokens
from pinpack.core.validation import check_caller_name, check_members, check_name
from pinpack.ledger.team.api_keys import caller_of
from pinpack.maintenance.forget import resume_erasure
from pinpack.store.admin import AdminCalls
from pinpack.store.host import answer_guest
from pinpack.store.ingest import IngestCalls
from pinpack.store.team import TeamCalls
from pinpack.store.write import WritingCalls

DEFAULT_RETRY_SECONDS = 15.0


def open(
    location: str | os.PathLike[str] = DEFAULT_STORE,
    *,
    model: Model = None,
    reranker: Model = None,
    tokenizer: Tokenizer | None = None,
    create: bool = True,
    api_key: str | None = None,
    index: str | os.PathLike[str] | None = None,
    retry_seconds: float = DEFAULT_RETRY_SECONDS,
) -> "Store":
    """Open the store in a folder as its owner, and make it if it isn't there; or the one at a URL.

    `model` is the embedder of a new store. `reranker` is a cross-encoder for this handle's packs and searches.
    `index` is the URL of a Qdrant server, or for a `postgresql://` store a folder for this machine's index.
    `tokenizer` counts the tokens of a text, and replaces o200k_base as the measure of budgets.
    `retry_seconds` is how long a call is tried again while a server doesn't answer.
    """
    settings = Settings.from_environment()
    count = count_tokens if tokenizer is None else checked_tokenizer(tokenizer)
    if isinstance(location, str) and location.startswith(("http://", "https://")):
        from pinpack.backends.http import HttpBackend

        if model is not None or reranker is not None:
            raise InvalidInput("A server has its own model and reranker. Give them to `pinpack serve`.")
        api_key = api_key or settings.api_key or None
        # The handle restricts nothing itself, since the server decides what the API key may do.
        return Store(HttpBackend(location, api_key, retry_seconds), OWNER, count)

    owner = Store(_open_local(location, model, reranker, index, settings, create=create), OWNER, count)
    try:
        backend = owner._local
        resume_erasure(backend)
        # A guest expects the packs that it would make itself.
        if backend.location == str(backend.folder) and reranker is None:
            host = Store(backend, OWNER, count_tokens, weakref.proxy(owner))
            backend.retriever.answer_guest = partial(answer_guest, host)
        if api_key is not None:
            owner._caller = owner.with_key(api_key)._caller
    except BaseException:
        owner.close()
        raise
    return owner


def _open_local(
    location: str | os.PathLike[str],
    model: Model,
    reranker: Model,
    index: str | os.PathLike[str] | None,
    settings: Settings,
    *,
    create: bool,
) -> LocalBackend:
    is_postgres = isinstance(location, str) and location.startswith(SCHEMES)
    index_location = None if index is None else os.fspath(index)
    # A store in a folder keeps its index there, so it heeds the setting only if that names a Qdrant server.
    if index_location is None and settings.index and (is_postgres or "://" in settings.index):
        index_location = settings.index
    if is_postgres:
        return open_postgres(str(location), model, reranker, index_location, settings, create=create)
    return open_folder(location, model, reranker, index_location, settings, create=create)


class Store(WritingCalls, IngestCalls, TeamCalls, AdminCalls):
    """A store as one caller sees it. Safe to share between threads. Get one from `open` or `acting_as`."""

    def __init__(self, backend: Backend, caller: Caller, tokenizer: Tokenizer, opener: "Store | None" = None) -> None:
        self._backend = backend
        self._caller = caller
        self._tokenizer = tokenizer
        # A handle keeps the one that `open` returned alive, since the store closes when that one is collected.
        self._opener = opener
        if opener is None:
            finalizer = weakref.finalize(self, backend.close_soon)
            finalizer.atexit = False  # At exit, `backends.local` closes what is still open, and waits for that.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<pinpack.Store {self._backend.location} as {self._caller.name}>"

    @property
    def location(self) -> str:
        """The store's folder, or its URL."""
        return self._backend.location

    def close(self) -> None:
        """Close without waiting for embedding; the next opener resumes it. Does nothing on an `acting_as` handle."""
        if self._opener is None:
            self._backend.close()

    def acting_as(self, name: str, groups: Iterable[str] = ()) -> "Store":
        """The same store, limited to what that caller may do."""
        caller = Caller(check_caller_name(name), check_members(groups or (), "groups"))
        me = self._caller
        if not me.is_owner:
            if caller.name != me.name or not set(caller.groups) <= set(me.groups):
                raise Forbidden(f"{me.name} can't act as another caller, or join a group. Use the handle from open().")
            caller = replace(me, groups=caller.groups)
        backend = self._backend.acting_as(caller.name, caller.groups)
        return Store(backend, caller, self._tokenizer, self if self._opener is None else self._opener)

    def viewing_as(self, name: str, groups: Iterable[str] = ()) -> "Store":
        """For an admin: read as that caller does, without using up its limits. The log notes who looked."""
        self._require_owner("look as another caller")
        backend = self._local
        caller = replace(self.acting_as(name, groups)._caller, role="read")
        view = Store(backend, caller, self._tokenizer, self)
        view._viewer = self._caller.name
        return view

    def with_key(self, api_key: str) -> "Store":
        """The same store, as the caller that an API key belongs to. Raises `Unauthorized`."""
        caller = caller_of(self._local.ledger.database, check_name(api_key, "api_key"))
        return Store(self._backend, caller, self._tokenizer, self if self._opener is None else self._opener)
