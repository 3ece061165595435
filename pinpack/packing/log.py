"""A pack's entry in the audit log, and its charge against the caller's limits."""

from datetime import timedelta

from pinpack.backends.local import LocalBackend
from pinpack.core import times
from pinpack.core.access import Caller
from pinpack.core.tokens import count_tokens
from pinpack.ledger.team.logged_pack import LoggedPack, Shown
from pinpack.ledger.team.quotas import limits_on
from pinpack.packer.pack import Pack
from pinpack.packer.pieces import Entry, Layout
from pinpack.packing.conversations import Turn
from pinpack.packing.follow_ups import News


def log_pack(
    backend: LocalBackend,
    caller: Caller,
    viewer: str | None,
    turn: Turn,
    pack: Pack,
    layout: Layout,
    news: News,
    *,
    drawn_tokens: int,
    keep_days: float,
) -> None:
    """Raises `LimitExceeded`, and logs nothing, if the pack takes the caller past a limit."""
    request = turn.request
    if viewer is None:
        _charge_tokens(backend, caller, request.run, pack.text)
    logged_at = times.now()
    if turn.later_than:
        logged_at = max(logged_at, turn.later_than + timedelta(microseconds=1))
    # When an admin views a pack as this caller, the caller's conversation must not advance.
    conversation = request.conversation if viewer is None else None
    entry = LoggedPack(
        id=pack.id,
        time=logged_at,
        caller=caller.name,
        groups=caller.groups,
        is_owner=caller.is_owner,
        request=request.keywords(),
        snapshot=pack.snapshot,
        tokens=pack.tokens,
        drawn_tokens=drawn_tokens,
        items=tuple(map(_shown, layout.entries)),
        chain=news.chain_id or pack.id,
        notices=news.changes,
        viewer=viewer,
        conversation=conversation,
        idempotency_key=request.idempotency_key if conversation else None,
    )
    backend.audit_log.log(entry, keep_days)


def _charge_tokens(backend: LocalBackend, caller: Caller, run: str | None, text: str) -> None:
    limits = limits_on(backend.ledger.database, caller, [run] if run else [])
    if not limits:
        return
    tokens = count_tokens(text)  # Limits are in o200k tokens, whatever tokenizer the caller gave.
    amounts = {scope: {"tokens": tokens, "tokens_per_minute": tokens} for scope in limits}
    backend.audit_log.charge(limits, amounts, "")


def _shown(entry: Entry) -> Shown:
    item = entry.item
    recalled = entry.pieces if item.section == "recalled" else ()
    chunks: tuple[int, ...] = ()
    excerpts: tuple[int, ...] = ()
    for piece in recalled:
        whole, partial = piece.shown_chunks()
        chunks += whole
        excerpts += partial
    first = entry.pieces[0]
    return Shown(item.citation, item.section, item.seq, chunks, excerpts, first.record.status, first.is_abridged)
