"""The stages of a pack: request, snapshot, candidates, pieces, layout and log."""

from dataclasses import replace

from pinpack.backends.local import LocalBackend
from pinpack.core.access import Caller
from pinpack.core.hashing import digest
from pinpack.core.snapshot import Snapshot
from pinpack.core.tokens import count_tokens
from pinpack.ledger.sync.source_states import outages_at
from pinpack.packer.assemble import assemble
from pinpack.packer.notices import failing_source
from pinpack.packer.pack import Pack
from pinpack.packer.pieces import Budget, Layout
from pinpack.packing.candidates import find_candidates, reranked
from pinpack.packing.conversations import turn_of
from pinpack.packing.explain import explain_candidates, items_with_tokens
from pinpack.packing.fitting import fitted
from pinpack.packing.follow_ups import news_since
from pinpack.packing.log import log_pack
from pinpack.packing.pieces import read_pieces
from pinpack.packing.request import PackRequest
from pinpack.packing.snapshots import take_snapshot
from pinpack.retrieval.query import Recall
from pinpack.retrieval.text.follow_up import with_its_topic


def make_pack(
    backend: LocalBackend, caller: Caller, request: PackRequest, viewer: str | None = None, *, is_logged: bool = True
) -> Pack:
    """`viewer` names an admin who looks as this caller. Only a pack that nobody is shown may go unlogged."""
    # 1. Request. A follow-up takes what it leaves out from the packs before it.
    state = backend.ledger.state()
    turn = turn_of(backend.audit_log, caller, request, state.head_seq)
    request = replace(turn.request, query=with_its_topic(turn.request.query, turn.earlier_queries))

    # 2. Snapshot. No later write, change of the rules or tick of the clock can add to the pack.
    snapshot = take_snapshot(state, request.snapshot, request.min_seq)

    # 3. Candidates. Retrieval ranks chunks, and says how many of the vectors it could use.
    recall = find_candidates(backend, caller, request, snapshot)
    if recall is not None:
        snapshot = replace(snapshot, covered_seq=recall.covered_seq, urgent_seq=recall.urgent_seq)

    with backend.ledger.read_transaction(caller, snapshot) as ledger:
        news = news_since(turn.chain, ledger, request)
        hits = reranked(backend, ledger, request.query, recall.hits) if recall else []
        outages = outages_at(ledger.transaction, snapshot.instant_micros)
        layout = Layout()

        def lay_out(tokens: int, *, all_pins: bool = False, any_size: bool = False) -> Pack:
            nonlocal layout
            # 4. Pieces. The text of pins, standing records and hits is read, with access checked once more.
            sized = replace(request, budget=Budget(tokens) if any_size else replace(request.budget, tokens=tokens))
            if all_pins:
                sized = replace(sized, overflow="error")
            pieces = read_pieces(ledger, sized, news, recall, hits)

            # 5. Layout. The packer orders and renders the pieces, and counts the whole text.
            layout = assemble(pieces.frame, pieces.fill)
            failing = sorted(outages.keys() & {item.source for item in layout.items}) if outages else []
            if failing:  # The warnings need room too, so the pack is filled again.
                warnings = [failing_source(name, outages[name]) for name in failing]
                pieces = read_pieces(ledger, sized, news, recall, hits, warnings)
                layout = assemble(pieces.frame, pieces.fill)
            return _pack_of(layout, caller, request, snapshot, recall, pieces.next_min_seq)

        # These two stages are run once, unless the caller's own function counts the tokens.
        pack = fitted(lay_out, request.budget.tokens, request.margin, request.tokenizer)
        if request.explain:
            items = items_with_tokens(layout, pack.tokens)
            pack = replace(pack, items=items, explanation=explain_candidates(ledger, request, recall, hits, layout))

        drawn_tokens = ledger.tokens_of(item.seq for item in pack.items)
        keep_days = ledger.rules_now.audit_days

    # 6. Log. The entry lets the pack be replayed and followed up.
    if is_logged:
        log_pack(backend, caller, viewer, turn, pack, layout, news, drawn_tokens=drawn_tokens, keep_days=keep_days)
    return pack


def _pack_of(
    layout: Layout,
    caller: Caller,
    request: PackRequest,
    snapshot: Snapshot,
    recall: Recall | None,
    next_min_seq: int | None,
) -> Pack:
    text = layout.text
    return Pack(
        id=digest(caller.name, caller.groups, caller.is_owner, str(snapshot), request.after, text).hex(),
        text=text,
        tokens=count_tokens(text),
        items=layout.items,
        blocks=list(layout.blocks),
        head_seq=snapshot.head_seq,
        covered_seq=snapshot.covered_seq,
        complete=next_min_seq is None,
        next_min_seq=next_min_seq,
        exact=recall is None or recall.exact,
        degraded=recall is None or recall.degraded,
        snapshot=str(snapshot),
        after=request.after,
        notices=list(layout.notices),
    )
