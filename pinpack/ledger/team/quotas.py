"""Hard limits on callers and runs.

Limits are set for a scope, which is `caller:NAME` or `run:NAME`. The name `*` gives the default for each caller or run
that has no limits of its own. The limits are stored in the ledger. What was used is counted, second by second, in the
audit log's database, so that counting never waits for a write.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime

import msgspec

from pinpack.core import times
from pinpack.core.access import OWNER, Caller
from pinpack.core.errors import LimitExceeded
from pinpack.ledger.db.protocol import Database, Transaction

_WINDOW_SECONDS = 60
_TOTAL_LIMIT = "tokens"
"""The one limit whose use never expires."""
_TOTAL_SECOND = 0
"""The second under which that use is counted."""
_REPEATS_LIMIT = "repeats_per_minute"
"""The one limit that is counted for each distinct request."""

Amounts = Mapping[str, Mapping[str, int]]
"""What a call would use, by scope, and then by the name of a limit."""
Use = Counter[tuple[str, str, int]]
"""What was used, by scope, counter and second."""


@dataclass(frozen=True, slots=True)
class Limits:
    tokens: int | None = None
    tokens_per_minute: int | None = None
    requests_per_minute: int | None = None
    writes_per_minute: int | None = None
    repeats_per_minute: int | None = None
    deadline: datetime | None = None


def set_limits(ledger: Database, audit_database: Database, scope: str, limits: Limits) -> None:
    """Replace the limits of a scope, and start afresh the counts of all whom they bind."""
    with ledger.write_transaction() as transaction:
        transaction.execute("DELETE FROM limits WHERE scope = ?", (scope,))
        if limits != Limits():
            transaction.execute("INSERT INTO limits VALUES (?, ?)", (scope, msgspec.json.encode(limits).decode()))
        scopes_with_limits = {limited for (limited,) in transaction.execute("SELECT scope FROM limits").fetchall()}
        # This comes before the commit, so that the limits stay as they were if the counts can't be reached.
        _reset_use(audit_database, scope, scopes_with_limits)


def _reset_use(audit_database: Database, scope: str, scopes_with_limits: set[str]) -> None:
    kind, _, name = scope.partition(":")
    with audit_database.write_transaction() as transaction:
        scopes_to_reset = [(scope,)]
        if name == "*":
            for (counted,) in transaction.execute("SELECT DISTINCT scope FROM usage").fetchall():
                if counted.startswith(f"{kind}:") and counted not in scopes_with_limits:
                    scopes_to_reset.append((counted,))
        transaction.executemany("DELETE FROM usage WHERE scope = ?", scopes_to_reset)


def all_limits(ledger: Database) -> dict[str, Limits]:
    with ledger.read_transaction() as transaction:
        rows = transaction.execute("SELECT scope, document FROM limits ORDER BY scope").fetchall()
    return {scope: msgspec.json.decode(document, type=Limits) for scope, document in rows}


def limits_on(ledger: Database, caller: Caller, runs: Iterable[str]) -> dict[str, Limits]:
    """The limits that bind this caller in these runs, by the scope that they are counted in."""
    default_scopes = {f"run:{run}": "run:*" for run in runs}
    if caller != OWNER:
        caller_scope = f"caller:{caller.name}"
        # The default for callers doesn't bind an admin.
        default_scopes[caller_scope] = caller_scope if caller.is_owner else "caller:*"
    if not default_scopes:
        return {}

    sql = "SELECT document FROM limits WHERE scope IN (?, ?) ORDER BY scope = ? DESC LIMIT 1"
    limits = {}
    with ledger.read_transaction() as transaction:
        for scope, default_scope in default_scopes.items():
            row = transaction.execute(sql, (scope, default_scope, scope)).fetchone()
            if row:
                limits[scope] = msgspec.json.decode(row[0], type=Limits)
    return limits


def allowed_use(
    transaction: Transaction, limits: Mapping[str, Limits], amounts: Amounts, request: str, unsaved: Use
) -> Use:
    """Return `amounts` as use for `save_use`, or raise `LimitExceeded` if one of them has no room. This only reads.

    `request` is the same for requests that are repeats. `unsaved` is earlier use that the database lacks.
    """
    now = times.now()
    now_second = int(now.timestamp())
    use: Use = Counter()
    for scope, scope_limits in limits.items():
        deadline = scope_limits.deadline
        if deadline and now >= deadline:
            message = f"{_subject(scope)} had a deadline of {deadline}. Only an admin can move it."
            raise LimitExceeded(message, "deadline")
        for name, allowed in asdict(scope_limits).items():
            if allowed is None:
                continue
            amount = amounts[scope].get(name)
            if amount:
                use += _Meter(scope, name, allowed, request).admit(transaction, amount, now_second, unsaved)
    return use


def save_use(transaction: Transaction, use: Use) -> None:
    """Add to the counts, and drop what has expired in the same scopes."""
    now_second = int(times.now().timestamp())
    for (scope, counter, second), amount in use.items():
        transaction.execute(
            "INSERT INTO usage VALUES (?, ?, ?, ?) ON CONFLICT (scope, counter, second) "
            "DO UPDATE SET amount = usage.amount + excluded.amount",
            (scope, counter, second, amount),
        )
    for scope in {scope for scope, _, _ in use}:
        sql = "DELETE FROM usage WHERE scope = ? AND second BETWEEN ? AND ?"
        transaction.execute(sql, (scope, _TOTAL_SECOND + 1, now_second - _WINDOW_SECONDS))


@dataclass(frozen=True, slots=True)
class _Meter:
    """One limit of one scope."""

    scope: str
    name: str
    allowed: int
    request: str

    def admit(self, transaction: Transaction, amount: int, now_second: int, unsaved: Use) -> Use:
        """Return `amount` as use, or raise `LimitExceeded` if there is no room for it."""
        counter = f"{self.name} {self.request}" if self.name == _REPEATS_LIMIT else self.name
        sql = "SELECT second, amount FROM usage WHERE scope = ? AND counter = ?"
        counts = transaction.execute(sql, (self.scope, counter)).fetchall()
        counts += [(second, count) for (*meter, second), count in unsaved.items() if meter == [self.scope, counter]]
        use_by_second = sorted((second, count) for second, count in counts if not _has_expired(second, now_second))
        used = sum(count for _, count in use_by_second)

        excess = used + amount - self.allowed
        if excess > 0:
            wait_seconds = None if self.name == _TOTAL_LIMIT else _seconds_until_room(use_by_second, excess, now_second)
            raise self._exceeded(used, amount, wait_seconds)

        second = _TOTAL_SECOND if self.name == _TOTAL_LIMIT else now_second
        return Counter({(self.scope, counter, second): amount})

    def _exceeded(self, used: int, amount: int, wait_seconds: int | None) -> LimitExceeded:
        if self.name == _REPEATS_LIMIT:
            remedy = "This looks like a loop: use the answer that you have, or ask something else"
        elif wait_seconds:
            remedy = f"Try again in {wait_seconds} s"
        else:
            remedy = "Ask for less, or ask an admin to raise the limit"
        limit = f"{self.allowed:,} {self.name.replace('_', ' ')}"
        message = f"{_subject(self.scope)} is limited to {limit}: {used:,} used, and {amount:,} more asked. {remedy}."
        return LimitExceeded(message, self.name, wait_seconds)


def _has_expired(second: int, now_second: int) -> bool:
    return _TOTAL_SECOND < second <= now_second - _WINDOW_SECONDS


def _seconds_until_room(use_by_second: Sequence[tuple[int, int]], excess: int, now_second: int) -> int | None:
    """How long it takes until `excess` of the use has expired. None if the request is larger than the whole limit."""
    expired = 0
    for second, count in use_by_second:
        expired += count
        if expired >= excess:
            return max(1, second + _WINDOW_SECONDS - now_second)
    return None


def _subject(scope: str) -> str:
    """The scope as the subject of a sentence: "The caller ann"."""
    return "The " + scope.replace(":", " ", 1)
