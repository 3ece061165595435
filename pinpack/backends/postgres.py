"""Opening a store whose ledger is in PostgreSQL. Each machine keeps only an index, or with a Qdrant server none."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, quote, urlencode

from pinpack.backends.local import Model, open_local, require_models
from pinpack.backends.spaces import Spaces, delete_space_folder, folder_of_space
from pinpack.core.errors import InvalidInput, NotFound, StoreError, require_extra
from pinpack.core.settings import Settings
from pinpack.ledger.ledger import Ledger

if TYPE_CHECKING:
    from pinpack.ledger.db.postgres import PostgresDatabase

SCHEMES = ("postgresql://", "postgres://")
_DEFAULT_SCHEMA = "pinpack"
# A schema's name has at most 63 characters, and that of a space's audit log needs the rest.
_MOST_PREFIX_CHARS = 38


def open_postgres(
    url: str, model: Model, reranker: Model, index: str | None, settings: Settings, *, create: bool
) -> Spaces:
    """`index` is the URL of a Qdrant server, or the folder under which this machine keeps its indexes."""
    with require_extra("postgres", "PostgreSQL", StoreError):
        from pinpack.ledger.db.postgres import PostgresDatabase

    libpq_url, schema = _split_off_schema(url)
    location = _without_secrets(url, schema)
    ledger_database = PostgresDatabase(libpq_url, schema)
    audit_database = PostgresDatabase(libpq_url, _audit_schema(schema))
    try:
        if not ledger_database.exists():
            if not create:
                raise NotFound(f"There is no store at {location}. Ingest or write something to make one.")
            require_models(model, reranker, settings)
            audit_database.create()
            ledger_database.create()
    except BaseException:
        ledger_database.close()
        audit_database.close()
        raise

    index_is_server = index is not None and "://" in index
    indexes_folder = None if index_is_server else index
    default = open_local(
        location=location,
        ledger_database=ledger_database,
        audit_database=audit_database,
        folder_of=lambda ledger: _index_folder(ledger, indexes_folder, settings),
        model=model,
        reranker=reranker,
        qdrant_url=index if index_is_server else None,
        settings=settings,
    )
    return Spaces(default, _Schemas(ledger_database, audit_database, schema, default.folder))


@dataclass(frozen=True, slots=True)
class _Schemas:
    """A `SpaceHome` in which each space has two schemas, as a store does. All share the default space's connections."""

    ledger_database: "PostgresDatabase"
    audit_database: "PostgresDatabase"
    schema: str
    index_folder: Path

    def make(self, space_id: str, model: str) -> None:
        ledger_database, audit_database = self._schemas(space_id)
        audit_database.create()
        ledger_database.create()
        Ledger(ledger_database, model)

    def databases(self, space_id: str) -> tuple["PostgresDatabase", "PostgresDatabase"]:
        ledger_database, audit_database = self._schemas(space_id)
        if not ledger_database.exists():
            raise StoreError(f"The space's schema, which ends in {space_id}, is missing. Restore it from a backup.")
        _make_index_folder(folder_of_space(self.index_folder, space_id))
        return ledger_database, audit_database

    def delete(self, space_id: str) -> None:
        for database in self._schemas(space_id):
            database.drop()
        delete_space_folder(self.index_folder, space_id)

    def has_only_indexes(self) -> bool:
        return True

    def _schemas(self, space_id: str) -> tuple["PostgresDatabase", "PostgresDatabase"]:
        schema = schema_of_space(self.schema, space_id)
        return self.ledger_database.beside(schema), self.audit_database.beside(_audit_schema(schema))


def schema_of_space(store_schema: str, space_id: str) -> str:
    return f"{store_schema[:_MOST_PREFIX_CHARS]}_{space_id}" if space_id else store_schema


def _audit_schema(ledger_schema: str) -> str:
    return f"{ledger_schema}_journal"


def _split_off_schema(url: str) -> tuple[str, str]:
    """Return the URL without the option `schema`, which libpq doesn't know, and the schema."""
    address, _, query = url.partition("?")
    options = dict(parse_qsl(query))
    schema = options.pop("schema", _DEFAULT_SCHEMA)
    if not re.fullmatch(r"[a-z_][a-z0-9_]{0,50}", schema):
        raise InvalidInput(f"{schema!r} can't be the schema's name. Use lower-case letters, digits and underscores.")
    if not options:
        return address, schema
    return f"{address}?{urlencode(options, quote_via=quote)}", schema


def _without_secrets(url: str, schema: str) -> str:
    """The URL for messages: without the user, the password and all options but the schema."""
    address = url.partition("?")[0]
    scheme, _, rest = address.partition("://")
    location = f"{scheme}://{rest.rpartition('@')[2]}"
    return location if schema == _DEFAULT_SCHEMA else f"{location}?schema={schema}"


def _index_folder(ledger: Ledger, indexes_folder: str | None, settings: Settings) -> Path:
    cache = settings.cache_folder / "indexes"
    folder = Path(os.path.realpath(os.path.expanduser(indexes_folder or cache)), ledger.state().id)
    return _make_index_folder(folder)


def _make_index_folder(folder: Path) -> Path:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(f"The index folder {folder} can't be made: {error.strerror}. Set PINPACK_INDEX.") from error
    return folder
