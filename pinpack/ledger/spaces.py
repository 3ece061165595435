"""The list of a store's spaces, which the default space's ledger keeps. Each other space has a ledger of its own."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from pinpack.core import times
from pinpack.core.defaults import DEFAULT_SPACE
from pinpack.ledger.db.protocol import Database, Row, Transaction, select_in

_ID_BYTES = 8


@dataclass(frozen=True, slots=True)
class Space:
    name: str
    created: datetime


class SpaceRef(NamedTuple):
    """One space for as long as it lasts. A later space of the same name has another id."""

    id: str
    name: str


DEFAULT = SpaceRef("", DEFAULT_SPACE)


def new_space_id() -> str:
    return secrets.token_hex(_ID_BYTES)


class Registry:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, name: str) -> SpaceRef | None:
        rows = self._select("SELECT id, name FROM spaces WHERE name = ?", name)
        return SpaceRef._make(rows[0]) if rows else None

    def has(self, space_id: str) -> bool:
        return bool(self._select("SELECT 1 FROM spaces WHERE id = ? AND name IS NOT NULL", space_id))

    def ids(self) -> list[str]:
        return [space_id for (space_id,) in self._select("SELECT id FROM spaces WHERE name IS NOT NULL ORDER BY id")]

    def dropped_ids(self) -> list[str]:
        """The spaces that are dropped, and whose files may still be there."""
        return [space_id for (space_id,) in self._select("SELECT id FROM spaces WHERE name IS NULL")]

    def dropped_among(self, space_ids: Sequence[str]) -> set[str]:
        with self._database.read_transaction() as transaction:
            rows = select_in(transaction, "SELECT id FROM spaces WHERE name IS NOT NULL AND id IN ({})", space_ids)
            return set(space_ids) - {space_id for (space_id,) in rows}

    def is_empty(self) -> bool:
        return not self._select("SELECT 1 FROM spaces LIMIT 1")

    def page(self, first_name: str, limit: int) -> list[Space]:
        rows = self._select("SELECT name, created FROM spaces WHERE name >= ? ORDER BY name LIMIT ?", first_name, limit)
        return [Space(name, times.from_micros(created)) for name, created in rows]

    def add(self, space: SpaceRef) -> bool:
        """False if the name is taken."""
        with self._database.write_transaction() as transaction:
            if transaction.execute("SELECT 1 FROM spaces WHERE name = ?", (space.name,)).fetchone():
                return False
            transaction.execute("INSERT INTO spaces VALUES (?, ?, ?)", (*space, times.to_micros(times.now())))
            return True

    def drop(self, space_id: str) -> None:
        """From this commit on no call reaches the space, and its name is free."""
        with self._database.write_transaction() as transaction:
            transaction.execute("UPDATE spaces SET name = NULL WHERE id = ?", (space_id,))

    def remove(self, space_id: str) -> None:
        with self._database.write_transaction() as transaction:
            transaction.execute("DELETE FROM spaces WHERE id = ?", (space_id,))

    def has_api_keys(self) -> bool:
        """Whether any space ever had an API key. A dropped space's keys count, so a server goes on asking for keys."""
        return bool(self._select("SELECT 1 FROM api_keys UNION ALL SELECT 1 FROM key_spaces LIMIT 1"))

    def space_of_key(self, key_hash: bytes) -> SpaceRef:
        """The space whose ledger says whether that API key is valid."""
        with self._database.read_transaction() as transaction:
            return _bound_space(transaction, key_hash) or DEFAULT

    def bind_keys(self, space_id: str, key_hashes: Iterable[bytes]) -> list[bytes]:
        """Assign these API keys to the space. Return those that another space has already, which it keeps."""
        taken = []
        with self._database.write_transaction() as transaction:
            for key_hash in key_hashes:
                is_default = transaction.execute("SELECT 1 FROM api_keys WHERE hash = ?", (key_hash,)).fetchone()
                holder = _bound_space(transaction, key_hash) or (DEFAULT if is_default else None)
                if holder is None:
                    transaction.execute("DELETE FROM key_spaces WHERE hash = ?", (key_hash,))
                    transaction.execute("INSERT INTO key_spaces VALUES (?, ?)", (key_hash, space_id))
                elif holder.id != space_id:
                    taken.append(key_hash)
        return taken

    def _select(self, sql: str, *parameters: object) -> list[Row]:
        with self._database.read_transaction() as transaction:
            return list(transaction.execute(sql, parameters).fetchall())


def _bound_space(transaction: Transaction, key_hash: bytes) -> SpaceRef | None:
    sql = "SELECT id, name FROM key_spaces JOIN spaces ON id = space WHERE hash = ? AND name IS NOT NULL"
    row = transaction.execute(sql, (key_hash,)).fetchone()
    return SpaceRef._make(row) if row else None
