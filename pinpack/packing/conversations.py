"""Named conversations. The audit log is their memory: a pack in one becomes the follow-up of its last entry there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import takewhile

from pinpack.core.access import Caller
from pinpack.core.errors import NotFound, SnapshotGone
from pinpack.ledger.team.audit_log import NO_LIMIT, AuditLog
from pinpack.ledger.team.blanking import ERASED
from pinpack.ledger.team.logged_pack import LoggedPack
from pinpack.packing.follow_ups import chain_to, continued, with_pins_of
from pinpack.packing.request import PackRequest


@dataclass(frozen=True, slots=True)
class Turn:
    """A request, completed with the arguments that it inherits from the packs before it."""

    request: PackRequest
    chain: Sequence[LoggedPack]
    later_than: datetime | None = None
    """The time of the conversation's last entry. The next entry must be later, even if this server's clock is slow."""

    @property
    def earlier_queries(self) -> list[str]:
        """Newest first. The list stops at a query that was erased, since the topic at that point can't be known."""
        queries = (pack.request.get("query", "") for pack in self.chain)
        return [query for query in takewhile(lambda query: query != ERASED, queries) if query.strip()]


def turn_of(audit_log: AuditLog, caller: Caller, request: PackRequest, head_seq: int) -> Turn:
    if request.conversation is None:
        return _following(audit_log, caller, request)
    where = {"caller": caller.name, "conversation": request.conversation}
    entries = audit_log.entries(where, limit=1 if request.snapshot is None else NO_LIMIT)
    entries = [entry for entry in entries if entry.is_owner == caller.is_owner]
    last = entries[0] if entries else None

    if request.snapshot is not None:
        turn = _replayed(audit_log, caller, request, entries)
    elif request.after is not None:
        turn = _following(audit_log, caller, request)
    elif last is None or not _can_be_followed(last, head_seq):
        turn = Turn(request, [])
    else:
        turn = _next_turn(audit_log, caller, request, last)

    resolved = turn.request
    before = turn.chain[0] if turn.chain else last
    joins_a_run = before is not None and resolved.run != before.request.get("run") and request.snapshot is None
    if resolved.min_seq is None or (joins_a_run and request.min_seq is None):
        # A caller who joins a run is shown all its records. Without a run, only later writes are pinned.
        resolved = replace(resolved, min_seq=1 if resolved.run else head_seq + 1)
    return Turn(resolved, turn.chain, last.time if last else None)


def _can_be_followed(entry: LoggedPack, head_seq: int) -> bool:
    is_run_erased = entry.request.get("run") == ERASED
    is_ahead_of_ledger = entry.request.get("min_seq", 0) > head_seq + 1
    return not is_run_erased and not is_ahead_of_ledger


def _next_turn(audit_log: AuditLog, caller: Caller, request: PackRequest, last: LoggedPack) -> Turn:
    is_retry = request.idempotency_key is not None and request.idempotency_key == last.idempotency_key
    try:
        if is_retry:
            return _in_place_of(audit_log, caller, request, last)
        if not request.afresh:
            return _following(audit_log, caller, replace(request, after=last.id))
        first = chain_to(audit_log, caller, last.id)[-1]
    except NotFound:
        first = last  # The log has dropped the older packs, so what they showed counts as unseen.
    return Turn(with_pins_of(request, first.request), [])


def _replayed(audit_log: AuditLog, caller: Caller, request: PackRequest, entries: Sequence[LoggedPack]) -> Turn:
    """A replay of the last pack takes that pack's place in the conversation, since its budget may differ.

    A replay of an older pack leaves the conversation where it is.
    """
    for entry in entries:
        if entry.snapshot == str(request.snapshot):
            if entry is not entries[0]:
                request = replace(request, conversation=None)
            return _in_place_of(audit_log, caller, request, entry)
    raise SnapshotGone(f"The conversation {request.conversation!r} has no pack at that snapshot. Ask without it.")


def _in_place_of(audit_log: AuditLog, caller: Caller, request: PackRequest, entry: LoggedPack) -> Turn:
    same = replace(with_pins_of(request, entry.request), after=entry.request.get("after"))
    return _following(audit_log, caller, same)


def _following(audit_log: AuditLog, caller: Caller, request: PackRequest) -> Turn:
    chain = chain_to(audit_log, caller, request.after)
    return Turn(continued(request, chain), chain)
