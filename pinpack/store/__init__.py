"""`Store`: Pinpack's whole interface. The CLI, the server and the adapters parse, call it and print.

This module has `open`, and the calls that give a handle for another caller or space. The others go by subject:

- `read`: packs, searches, records by key, listings, and the feed of changes.
- `write`: writes, decisions, scratch values and erasure.
- `ingest`: files, repositories and mailboxes.
- `sync`: the sources of pinpack.toml.
- `team`: API keys, limits, the quarantine, reverting and the audit log.
- `admin`: rules, status, repair, reindexing, compaction, backups, exports and extraction.
- `spaces`: making, listing and dropping spaces.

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
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Self

from pinpack.backends.folder import open_folder
from pinpack.backends.local import Model
from pinpack.backends.postgres import SCHEMES, open_postgres
from pinpack.backends.protocol import Backend
from pinpack.backends.spaces import SpaceBackend, Spaces
from pinpack.core.access import OWNER, Caller
from pinpack.core.defaults import DEFAULT_SPACE, DEFAULT_STORE
from pinpack.core.errors import Forbidden, InvalidInput, NotFound
from pinpack.core.settings import Settings
from pinpack.core.tokens import Tokenizer, checked_tokenizer, count_tokens
from pinpack.core.validation import check_caller_name, check_members, check_name, check_space_name
from pinpack.ledger.team.api_keys import caller_of, hash_of
from pinpack.maintenance.forget import resume_erasure
from pinpack.maintenance.spaces import look_after
from pinpack.store.host import answer_guest
from pinpack.store.spaces import SpaceCalls
from pinpack.store.sync import SyncCalls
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

    spaces = _open_local(location, model, reranker, index, settings, create=create)
    owner = Store(SpaceBackend(spaces), OWNER, count)
    try:
        default = spaces.default
        resume_erasure(default)
        look_after(spaces)
        # A guest expects the packs that it would make itself.
        if default.location == str(default.folder) and reranker is None:
            host = Store(owner._backend, OWNER, count_tokens, weakref.proxy(owner))
            default.retriever.answer_guest = partial(answer_guest, host)
        if api_key is not None:
            keyed = owner.with_key(api_key)
            owner._backend, owner._caller = keyed._backend, keyed._caller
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
) -> Spaces:
    is_postgres = isinstance(location, str) and location.startswith(SCHEMES)
    index_location = None if index is None else os.fspath(index)
    # A store in a folder keeps its index there, so it heeds the setting only if that names a Qdrant server.
    if index_location is None and settings.index and (is_postgres or "://" in settings.index):
        index_location = settings.index
    if is_postgres:
        return open_postgres(str(location), model, reranker, index_location, settings, create=create)
    return open_folder(location, model, reranker, index_location, settings, create=create)


class Store(WritingCalls, SyncCalls, TeamCalls, SpaceCalls):
    """One space of a store, as one caller sees it. Safe to share between threads. `open` gives the first."""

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
        space = "" if self._backend.space_name == DEFAULT_SPACE else f" space {self._backend.space_name!r}"
        return f"<pinpack.Store {self._backend.location}{space} as {self._caller.name}>"

    @property
    def location(self) -> str:
        """The store's folder, or its URL."""
        return self._backend.location

    def close(self) -> None:
        """Close without waiting for embedding; the next opener resumes it. Only the handle from `open` closes."""
        if self._opener is None:
            self._backend.close()

    def space(self, name: str, *, create: bool = True) -> "Store":
        """A handle on one space of the store, which is made if it isn't there. It can't reach any other space."""
        if check_space_name(name) != self._backend.space_name:
            if self._backend.space_name != DEFAULT_SPACE:
                raise Forbidden(f"This handle or key is bound to the space {self._backend.space_name!r}.")
            if not self._caller.is_owner:
                raise Forbidden(
                    f"{self._caller.name} is a caller of the default space. Use store.space(name).acting_as(caller), "
                    "or a key that was made in that space."
                )
        if create and name == DEFAULT_SPACE:
            raise InvalidInput(
                f"The space {name!r} is the store itself, and reaches all the others. "
                "Give a tenant another name; for the store itself, name no space."
            )
        try:
            backend = self._backend.in_space(name)
        except NotFound:
            if not create:
                raise
            self.create_space(name)
            backend = self._backend.in_space(name)
        handle = copy(self)
        handle._backend = backend
        handle._opener = self if self._opener is None else self._opener
        return handle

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
        backend = self._backend.local
        caller = replace(self.acting_as(name, groups)._caller, role="read")
        view = Store(backend, caller, self._tokenizer, self)
        view._viewer = self._caller.name
        return view

    def with_key(self, api_key: str) -> "Store":
        """The same store, as the caller and in the space that an API key belongs to. Raises `Unauthorized`."""
        local = self._backend.local
        secret = check_name(api_key, "api_key")
        backend = replace(local, space=local.spaces.registry.space_of_key(hash_of(secret)))
        with backend.opened() as parts:
            caller = caller_of(parts.ledger.database, secret)
        keyed = Store(backend, caller, self._tokenizer, self if self._opener is None else self._opener)
        return keyed if local.space_name == DEFAULT_SPACE else keyed.space(local.space_name, create=False)
