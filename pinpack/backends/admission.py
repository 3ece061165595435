"""The checks that a call passes before it runs: the caller's role, and the limits of the caller and its runs."""

from collections import Counter
from collections.abc import Callable

from pinpack.backends.operations import LOCAL_ARGUMENTS, Call
from pinpack.core.access import ROLES, Caller, Role
from pinpack.core.errors import Forbidden
from pinpack.core.hashing import digest
from pinpack.core.validation import check_name
from pinpack.ledger.db.protocol import Database
from pinpack.ledger.team.deferral import DeferringAuditLog
from pinpack.ledger.team.quotas import limits_on


def require_role(caller: Caller, role: Role, action: str) -> None:
    if ROLES.index(caller.role) < ROLES.index(role):
        remedy = "Use" if role == "write" else "Use the owner's handle, from open(), or"
        raise Forbidden(f"{caller.name} may not {action}. {remedy} a key with the role {role}.")


def charge_call(call: Call, ledger: Database, open_audit_log: Callable[[], DeferringAuditLog]) -> None:
    """Count the call against every limit that binds it, or raise `LimitExceeded`.

    The counts are in the audit log's database, which is opened only if a limit applies.
    """
    operation = call.operation
    if operation.role == "admin" or not operation.limited or call.viewer:
        return
    runs = operation.runs_of(call.arguments)
    records_by_run = Counter(check_name(run, "run") for run in runs if run)
    limits = limits_on(ledger, call.caller, records_by_run)
    if not limits:
        return

    amounts = {}
    for scope in limits:
        kind, _, name = scope.partition(":")
        records = records_by_run[name] if kind == "run" else len(runs)
        amounts[scope] = {
            "requests_per_minute": 1,
            "repeats_per_minute": 1,
            "writes_per_minute": records if operation.writes else 0,
        }
    open_audit_log().charge(limits, amounts, _fingerprint(call))


def _fingerprint(call: Call) -> str:
    """A hash that is the same for calls which repeat each other."""
    given = [(name, value) for name, value in call.arguments.items() if name not in LOCAL_ARGUMENTS and value]
    return digest(call.caller.name, call.operation.name, sorted(given)).hex()
