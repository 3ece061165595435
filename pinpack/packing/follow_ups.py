"""Follow-up packs: what a conversation has been shown along a chain of packs, and what has become of it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pinpack.core.access import Caller
from pinpack.core.errors import Forbidden, NotFound
from pinpack.core.records import Record
from pinpack.core.snapshot import Snapshot
from pinpack.core.tokens import BYTES_PER_TOKEN
from pinpack.core.visibility import IN_FORCE
from pinpack.ledger.read import ReadTransaction
from pinpack.ledger.team.audit_log import AuditLog
from pinpack.ledger.team.blanking import ERASED
from pinpack.ledger.team.logged_pack import LoggedPack, Shown
from pinpack.packer.notices import MORE_CHANGES, Notice, NoticeKind
from pinpack.packer.pieces import Budget, Earlier, Piece
from pinpack.packing.request import PackRequest

_LONGEST_SUCCESSOR_CHARS = 1500
# A citation takes about four tokens, so with this many for each, the notices keep to a quarter of the budget.
_TOKENS_PER_CHANGE = 16
# What a follow-up says of an earlier item, by the item's new status. An item that can no longer be read is withdrawn.
_NOTICE_WORDS: dict[NoticeKind, str] = {
    "withdrawn": "withdrawn; don't use",
    "replaced": "outdated, replaced by a newer record",
    "retired": "outdated, removed at the source",
    "expired": "outdated, expired",
    "contested": "now contested",
}


@dataclass(frozen=True, slots=True)
class News:
    chain_id: str | None
    """The id of the chain's first pack. None if there is no earlier pack."""
    earlier: Earlier
    changes: tuple[tuple[int, str], ...]
    """The citations whose status has changed since the chain last gave it, each with its new status."""
    successors: list[Piece]
    """The current versions of what was replaced."""


def chain_to(audit_log: AuditLog, caller: Caller, pack_id: str | None) -> list[LoggedPack]:
    """The packs along `after`, from this one back to the first."""
    if pack_id is None:
        return []
    gone = NotFound(f"The pack {pack_id!r}, or one before it, is not in the log. Start afresh, without after.")
    found = audit_log.entries({"id": pack_id}, limit=1)
    if not found or found[0].request.get("run") == ERASED:
        raise gone
    last = found[0]
    if (last.caller, last.is_owner) != (caller.name, caller.is_owner):
        raise Forbidden(f"The pack {pack_id!r} is another caller's. Follow one of your own, or leave after out.")
    by_id = {pack.id: pack for pack in audit_log.entries({"chain": last.chain})}
    chain = [last]
    while chain[-1].request.get("after"):
        before = by_id.get(chain[-1].request["after"])
        if before is None:
            raise gone
        chain.append(before)
    return chain


def continued(request: PackRequest, chain: Sequence[LoggedPack]) -> PackRequest:
    """A follow-up takes its pins' arguments from the pack before it.

    If that pack had `overflow="newest"`, the follow-up pins only later writes, and not the older pins that it left out.
    """
    if not chain:
        return request
    last = dict(chain[0].request)
    if last["overflow"] == "newest" and "min_seq" in last:
        last["min_seq"] = Snapshot.parse(chain[0].snapshot).head_seq + 1
    return with_pins_of(request, last)


def with_pins_of(request: PackRequest, logged: Mapping[str, Any]) -> PackRequest:
    """The request, with the logged request's `min_seq`, `run` and `timezone` wherever it gives none."""
    request = replace(
        request, run=request.run or logged.get("run"), timezone=request.timezone or logged.get("timezone")
    )
    if request.min_seq is not None:  # What an earlier pack skipped must not thin out the pins that this one asks for.
        return request
    skip_pins = logged.get("skip_pins") if request.skip_pins is None else request.skip_pins
    return replace(request, min_seq=logged.get("min_seq"), skip_pins=tuple(skip_pins) if skip_pins else None)


def news_since(chain: Sequence[LoggedPack], ledger: ReadTransaction, request: PackRequest) -> News:
    if not chain:
        return News(None, Earlier(), (), [])
    items = [item for pack in chain for item in pack.items]
    last_said = {citation: status for pack in reversed(chain) for citation, status in pack.notices}
    records = {record.seq: record for record in ledger.at((item.seq for item in items), text=False)}
    all_changes = _changes(items, records, last_said)
    changes = all_changes
    if request.overflow == "newest":
        changes = _within_share(all_changes, request.budget.share(1 - (request.margin or 0)))

    # An item that was withdrawn and is readable again counts as unseen.
    seen = [item for item in items if last_said.get(item.citation) != "withdrawn" and item.seq in records]
    notices = _notices(changes)
    if changes != all_changes:
        notices += (MORE_CHANGES,)
    earlier = Earlier(
        citations=max((item.citation for item in items), default=0),
        leading=frozenset(item.seq for item in seen if item.section != "recalled" and not item.abridged),
        abridged=frozenset(item.seq for item in seen if item.abridged),
        chunks=frozenset((item.seq, position) for item in seen for position in item.chunks),
        excerpts=frozenset((item.seq, position) for item in seen for position in item.excerpts),
        notices=notices,
    )
    overtaken = {citation for citation, status in changes if status in ("replaced", "contested")}
    keys = sorted({records[item.seq].key for item in items if item.citation in overtaken})
    return News(chain[0].chain, earlier, changes, _successors(ledger, keys))


def _changes(
    items: Sequence[Shown], records: Mapping[int, Record], last_said: Mapping[int, str]
) -> tuple[tuple[int, str], ...]:
    changes = []
    for item in sorted(items, key=lambda item: item.citation):
        status = records[item.seq].status if item.seq in records else "withdrawn"
        if status in _NOTICE_WORDS and status != last_said.get(item.citation, item.status):
            changes.append((item.citation, status))
    return tuple(changes)


def _within_share(changes: Sequence[tuple[int, str]], budget: Budget) -> tuple[tuple[int, str], ...]:
    """As many changes as leave room for the rest of the pack, withdrawals first. The next follow-up names the rest."""
    room_tokens = min(budget.tokens, (budget.max_size or math.inf) / BYTES_PER_TOKEN)
    most = max(int(room_tokens // _TOKENS_PER_CHANGE), 1)
    withdrawals_first = sorted(changes, key=lambda change: change[1] != "withdrawn")
    return tuple(sorted(withdrawals_first[:most]))


def _notices(changes: Sequence[tuple[int, str]]) -> tuple[Notice, ...]:
    notices = []
    for kind, words in _NOTICE_WORDS.items():
        citations = tuple(citation for citation, status in changes if status == kind)
        if citations:
            cited = " ".join(f"[{citation}]" for citation in citations)
            notices.append(Notice(kind, f"{cited}: {words}.", citations))
    return tuple(notices)


def _successors(ledger: ReadTransaction, keys: Sequence[str]) -> list[Piece]:
    successors = []
    for key in keys:
        record = ledger.current(key)
        if record and record.status in IN_FORCE and len(record.text) <= _LONGEST_SUCCESSOR_CHARS:
            successors.append(Piece(record, record.text, score=1.0, is_record=True))
    return successors
