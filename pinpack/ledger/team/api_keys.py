"""API keys. Only the hash of a secret is stored; a secret is random enough that it needs no salt or slow hash."""

import hashlib
import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from pinpack.core import times
from pinpack.core.access import OWNER_NAME, ROLES, TRUSTS, Caller, Role, Trust, owner_named
from pinpack.core.errors import InvalidInput, NotFound, Unauthorized
from pinpack.core.names import trimmed_names
from pinpack.core.records import EVERYONE
from pinpack.ledger.db.protocol import Database, Row, execute_in

_COLUMNS = "id, name, group_names, role, trust, created, revoked"
_ALWAYS_TRUSTED_ROLES = ("ingest", "admin")
_SECRET_PREFIX = "pinpack_"
_SECRET_BYTES = 24
_ID_BYTES = 4


@dataclass(frozen=True, slots=True)
class ApiKey:
    id: str
    name: str
    groups: tuple[str, ...]
    role: Role
    trust: Trust
    created: datetime
    revoked: datetime | None
    secret: str | None = None
    """The key itself. It is given once, when the key is made."""


def create_key(database: Database, name: str, groups: tuple[str, ...], role: Role, trust: Trust | None) -> ApiKey:
    if not trust:
        trust = "trusted" if role in _ALWAYS_TRUSTED_ROLES else "normal"
    if role not in ROLES or trust not in TRUSTS:
        raise InvalidInput(f"The role must be one of {', '.join(ROLES)}, and the trust one of {', '.join(TRUSTS)}.")
    if role in _ALWAYS_TRUSTED_ROLES and trust != "trusted":
        raise InvalidInput(f"A key that may {role} is trusted by its nature. Leave trust out, or use the role write.")
    if name in (OWNER_NAME, EVERYONE):
        raise InvalidInput(f"The name {name!r} is taken. Name the key after the agent that will hold it.")

    secret = _SECRET_PREFIX + secrets.token_hex(_SECRET_BYTES)
    row = (secrets.token_hex(_ID_BYTES), name, json.dumps(groups), role, trust, times.to_micros(times.now()), None)
    with database.write_transaction() as transaction:
        sql = f"INSERT INTO api_keys ({_COLUMNS}, hash) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        transaction.execute(sql, (*row, hash_of(secret)))
    return replace(_from_row(row), secret=secret)


def list_keys(database: Database) -> list[ApiKey]:
    """All API keys, oldest first, with the revoked ones."""
    with database.read_transaction() as transaction:
        rows = transaction.execute(f"SELECT {_COLUMNS} FROM api_keys ORDER BY created").fetchall()
    return [_from_row(row) for row in rows]


def revoke_keys(database: Database, id_or_name: str) -> int:
    """Return how many were revoked, since several API keys may have one name."""
    with database.write_transaction() as transaction:
        sql = "SELECT id FROM api_keys WHERE (id = ? OR name = ?) AND revoked IS NULL"
        revoked = transaction.execute(sql, (id_or_name, id_or_name)).fetchall()
        now_micros = times.to_micros(times.now())
        rows = [(now_micros, api_key_id) for (api_key_id,) in revoked]
        transaction.executemany("UPDATE api_keys SET revoked = ? WHERE id = ?", rows)
    if not revoked:
        raise NotFound(f"No key in force has the id or name {id_or_name!r}. `pinpack keys list` shows them.")
    return len(revoked)


def key_hashes(database: Database) -> list[bytes]:
    with database.read_transaction() as transaction:
        return [bytes(key_hash) for (key_hash,) in transaction.execute("SELECT hash FROM api_keys").fetchall()]


def delete_keys(database: Database, hashes: Sequence[bytes]) -> None:
    with database.write_transaction() as transaction:
        execute_in(transaction, "DELETE FROM api_keys WHERE hash IN ({})", hashes)


def caller_of(database: Database, secret: str) -> Caller:
    with database.read_transaction() as transaction:
        sql = f"SELECT {_COLUMNS} FROM api_keys WHERE hash = ? AND revoked IS NULL"
        row = transaction.execute(sql, (hash_of(secret),)).fetchone()
    if row is None:
        raise Unauthorized("The API key is unknown or revoked. Ask for one made with `pinpack keys create`.")
    api_key = _from_row(row)
    if api_key.role == "admin":
        return owner_named(api_key.name, api_key.groups)
    return Caller(api_key.name, api_key.groups, trust=TRUSTS.index(api_key.trust), role=api_key.role)


def hash_of(secret: str) -> bytes:
    return hashlib.sha256(secret.encode("utf-8", "replace")).digest()


def _from_row(row: Row) -> ApiKey:
    api_key_id, name, groups, role, trust, created, revoked = row
    return ApiKey(
        id=api_key_id,
        name=name,
        groups=trimmed_names(json.loads(groups)),
        role=role,
        trust=trust,
        created=times.from_micros(created),
        revoked=None if revoked is None else times.from_micros(revoked),
    )
