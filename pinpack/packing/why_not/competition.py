"""How a record that nothing barred fared against the others. For a query, this makes the pack again."""

import math

from pinpack.backends.local import LocalBackend
from pinpack.core.fates import Fate
from pinpack.core.reserved_keys import is_series_date
from pinpack.core.sessions import is_prompt
from pinpack.core.visibility import IN_FORCE
from pinpack.ledger.rights import INGESTED_MODES
from pinpack.ledger.urgent import urgent_seqs
from pinpack.packer.pack import Candidate, Pack
from pinpack.packing.pipeline import make_pack
from pinpack.packing.replays import is_query_erased
from pinpack.packing.unsearched import asks_for_the_newest, reasons_about
from pinpack.packing.why_not.causes import Case, Cause, Reason

_UNITS = {"budget": "tokens", "max_chars": "characters", "max_bytes": "bytes"}
# A pack that used less of its budget than this was not short of room.
_NEARLY_FULL = 0.8


def why_unpinned(case: Case) -> str | None:
    """None if the request pinned the record, or nothing at all."""
    request = case.request
    record = case.record
    skipped = request.skip_pins or ()
    if record.standing and record.run not in (None, request.run) and not request.pins(record):
        return f"It is standing only in the run {record.run}."
    if request.min_seq is None:
        return None
    if record.seq < request.min_seq:
        for earlier in case.chain:
            was_due = record.seq >= earlier.request.get("min_seq", math.inf) and request.run in (None, record.run)
            if was_due and earlier.request["overflow"] == "newest":
                return f"It was not pinned: the earlier pack {earlier.id} left it out, and a follow-up doesn't go back."
        return f"It was not pinned: its seq {record.seq} is before min_seq {request.min_seq}."
    if not request.pins(record):
        own = f"it is of the run {record.run}" if record.run else "it has no run"
        return f"It was not pinned: {own}, and the pack pinned only the run {request.run}."
    if case.row.has_expired(case.snapshot.instant_micros):
        return "It was not pinned, since it had expired."
    if "ingested" in skipped and case.row.mode in INGESTED_MODES:
        return "It was not pinned: skip_pins left out what is ingested."
    if "prompts" in skipped and is_prompt(record):
        return "It was not pinned: skip_pins left out prompts."
    return None


def crowded_out_of_the_head(case: Case) -> Reason | None:
    """A pin or a standing record needs no match, so it can lack only room."""
    request = case.request
    record = case.record
    if request.pins(record) and why_unpinned(case) is None:
        kept = "newest" if request.overflow == "newest" else "oldest"
        text = f"It was due as a pin, but the pins didn't all fit {_budget(case)}, and the pack kept the {kept}."
        return Reason(Cause.NO_ROOM, text)
    if record.standing and record.status in IN_FORCE and record.run in (None, request.run):
        text = f"It is standing, but those records get at most half of {_budget(case)}, and only what the pins leave."
        return Reason(Cause.NO_ROOM, text)
    return None


def without_a_search(case: Case) -> Reason | None:
    """None if the search has to be made again."""
    request = case.request
    if is_query_erased(case.logged):
        return Reason(
            Cause.UNKNOWN, "Nothing barred it. An erasure has since blanked the query, so it can't be ranked."
        )
    if not case.ledger.at([case.row.seq], text=False):
        return Reason(Cause.UNKNOWN, "Nothing barred it. The caller has since lost access, so it can't be ranked.")
    is_a_reason = any(piece.record.seq == case.row.seq for piece in reasons_about(case.ledger, request))
    if is_a_reason or asks_for_the_newest(request):
        crowded_out = Reason(Cause.NO_ROOM, f"It was asked for, but the records ahead of it filled {_budget(case)}.")
        return _shown_as_another_record(case) or crowded_out
    if not request.query.strip():
        return Reason(Cause.NO_QUERY, "The request had no query, so nothing was searched for.")
    return None


def _shown_as_another_record(case: Case) -> Reason | None:
    [record] = case.ledger.at([case.row.seq])
    for pack in (case.logged, *case.chain):
        for shown in case.ledger.at(item.seq for item in pack.items):
            if shown.text == record.text:
                where = "The pack has" if pack is case.logged else f"The earlier pack {pack.id} had"
                return Reason(Cause.REPEAT, f"{where} the same text, as {shown.key}.")
    return None


def lacks_vector(case: Case) -> bool:
    snapshot = case.snapshot
    if case.row.seq <= snapshot.covered_seq:
        return False
    return case.row.seq not in urgent_seqs(case.ledger.transaction, snapshot.covered_seq, snapshot.urgent_seq)


def in_the_search(backend: LocalBackend, case: Case, *, had_vector: bool) -> list[Reason]:
    """The first is the cause."""
    replayed = make_pack(backend, case.ledger.caller, case.request, is_logged=False)
    candidates = [candidate for candidate in replayed.explanation or [] if candidate.seq == case.row.seq]
    if any(item.seq == case.row.seq for item in replayed.items):
        return [_only_in_the_replay(case)]
    reasons = [_by_its_fate(case, replayed, candidates)]
    if not had_vector:
        text = "It had no vector yet, so only its words could find it."
        unembedded = Reason(Cause.NO_VECTOR, text, candidate=reasons[0].candidate)
        reasons.insert(0 if reasons[0].cause == Cause.WEAK_MATCH else 1, unembedded)
    if replayed.id != case.logged.id:
        reasons.append(Reason(Cause.UNKNOWN, "The pack could not be made again exactly, so its scores may differ."))
    return reasons


def _only_in_the_replay(case: Case) -> Reason:
    usable_tokens = case.request.budget.tokens * (1 - (case.request.margin or 0))
    if case.logged.tokens >= _NEARLY_FULL * usable_tokens:
        return Reason(Cause.NO_ROOM, f"The pack all but filled {_budget(case)}. A replay has it, and so differs.")
    text = (
        "A replay has it, so something has changed: a version that outdated it may have been erased, the index may "
        "have been away, or an earlier release made the pack."
    )
    return Reason(Cause.UNKNOWN, text)


def _by_its_fate(case: Case, replayed: Pack, candidates: list[Candidate]) -> Reason:
    if is_series_date(case.row.key) and not any(each.reason == Fate.NO_ROOM for each in candidates):
        return Reason(Cause.WEAK_MATCH, "It is one date of a recurring event, which only a query for that day recalls.")
    if not candidates:
        return Reason(Cause.WEAK_MATCH, "The search didn't find it: it is not among the best matches for the query.")
    best = candidates[0]
    seqs = list(dict.fromkeys(each.seq for each in replayed.explanation or []))
    rank = f"It ranked {seqs.index(best.seq) + 1:,} of {len(seqs):,} records, with the score {best.score:.2f}"
    if best.reason == Fate.REPEAT:
        holder = "the pack, or one before it," if case.chain else "the pack"
        return Reason(Cause.REPEAT, f"{rank}, but {holder} has the same text from another record.", candidate=best)
    if best.reason == Fate.NO_ROOM:
        return Reason(Cause.NO_ROOM, f"{rank}, and there was no room for it in {_budget(case)}.", candidate=best)
    if best.reason == Fate.OFF_TOPIC:
        return Reason(Cause.WEAK_MATCH, "Nothing that was searched is on the query's topic.", candidate=best)
    return Reason(Cause.WEAK_MATCH, f"{rank}, which is too weak a match to be offered.", candidate=best)


def _budget(case: Case) -> str:
    request = case.logged.request
    limits = [f"{request[name]:,} {unit}" for name, unit in _UNITS.items() if name in request]
    margin = f", less a margin of {request['margin']:.0%}" if request.get("margin") else ""
    return f"the budget of {' and '.join(limits)}{margin}"
