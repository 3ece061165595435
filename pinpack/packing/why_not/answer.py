"""The answer to "why didn't my agent see this?", for a logged pack and a key."""

from collections.abc import Iterator
from dataclasses import replace

from pinpack.backends.local import LocalBackend
from pinpack.core.access import Caller
from pinpack.core.errors import Forbidden, NotFound, unknown_key
from pinpack.core.records import Record
from pinpack.core.reserved_keys import QUARANTINE_PREFIX, intended_key, run_key, scratch_key
from pinpack.core.snapshot import Snapshot
from pinpack.core.times import from_micros, shown_time
from pinpack.core.tokens import Tokenizer
from pinpack.ledger.lookup import find_key, has_key, keys_of_runs, keys_waiting_for
from pinpack.ledger.read import ReadTransaction
from pinpack.ledger.rows import RecordRow
from pinpack.ledger.team.logged_pack import LoggedPack, Shown, caller_of
from pinpack.ledger.versions import current_row, leading_row, versions_of
from pinpack.packing.follow_ups import chain_to
from pinpack.packing.replays import request_of
from pinpack.packing.request import PackRequest
from pinpack.packing.snapshots import require_replayable
from pinpack.packing.why_not import competition
from pinpack.packing.why_not.barriers import access_barriers, recall_barriers, version_as_of
from pinpack.packing.why_not.causes import Case, Cause, Reason, WhyNot

_MOST_OTHER_VERSIONS = 3


def explain_absence(
    backend: LocalBackend, asker: Caller, logged: LoggedPack, name: str, version: int | None, tokenizer: Tokenizer
) -> WhyNot:
    """The asker learns only of versions that it may read now. An admin may read all, also those in quarantine."""
    _require_own_pack(asker, logged)
    snapshot = Snapshot.parse(logged.snapshot)
    require_replayable(backend.ledger.state(), snapshot)
    request = request_of(logged, tokenizer, explain=True)
    caller = caller_of(logged)
    chain = chain_to(backend.audit_log, caller, request.after)

    with backend.ledger.read_transaction(replace(asker, reviews=asker.is_owner)) as ledger:
        versions = _versions_named(ledger, name, request.run)
    with backend.ledger.read_transaction(caller, snapshot) as ledger:
        row = _version_meant(ledger, logged, request, versions, version)
        case = Case(logged, request, snapshot, chain, ledger, row, _as_it_was(ledger, row), asker.is_owner)
        reasons = _reasons_in_the_ledger(case)
        had_vector = not competition.lacks_vector(case)
    # A replay has transactions of its own.
    first, *further = reasons or competition.in_the_search(backend, case, had_vector=had_vector)

    notes = [reason.text for reason in further]
    unpinned = competition.why_unpinned(case)
    if unpinned and first.cause not in (Cause.IN_PACK, Cause.SHOWN_EARLIER, Cause.WRITTEN_LATER):
        notes.append(unpinned)
    notes += list(_other_versions(case, versions))[-_MOST_OTHER_VERSIONS:]
    key = intended_key(row.key)
    return WhyNot(logged.id, key, row.version, row.seq, first.cause, first.text, notes, first.rule, first.candidate)


def _require_own_pack(asker: Caller, logged: LoggedPack) -> None:
    is_own = (logged.caller, logged.is_owner) == (asker.name, False) and set(logged.groups) <= set(asker.groups)
    if not asker.is_owner and not is_own:
        raise Forbidden("That pack was made for another caller, or with other groups. Only an admin may ask about it.")


def _versions_named(ledger: ReadTransaction, name: str, run: str | None) -> list[RecordRow]:
    """The readable versions of the key that `name` means in this run, and the writes that waited to become one."""
    key = _key_named(ledger, name, run)
    rows = [row for each in (key, *keys_waiting_for(ledger, key)) for row in versions_of(ledger.transaction, each)]
    readable = {record.seq for record in ledger.at((row.seq for row in rows), text=False)}
    if not readable:
        raise unknown_key(name)
    return sorted(row for row in rows if row.seq in readable)


def _key_named(ledger: ReadTransaction, name: str, run: str | None) -> str:
    """The run's own key goes first, then a shared key or a path, and then what any run keeps under that name."""
    if run and has_key(ledger, run_key(name, run)):
        return run_key(name, run)
    shared = find_key(ledger, name)
    if shared:
        return shared
    own_scratch = [scratch_key(run, name)] if run else []
    return next((key for key in (*own_scratch, *keys_of_runs(ledger, name)) if has_key(ledger, key)), name)


def _version_meant(
    ledger: ReadTransaction, logged: LoggedPack, request: PackRequest, versions: list[RecordRow], version: int | None
) -> RecordRow:
    """Unless one is named, the version that the pack would have recalled."""
    approved = [row for row in versions if row.mode != "quarantined"]
    if version is not None:
        for row in approved or versions:
            if row.version == version:
                return row
        raise NotFound(f"{intended_key(versions[0].key)} has no version {version}. Its history lists them.")

    written = [row for row in approved if row.seq <= ledger.head_seq]
    if not written:
        waiting = [row for row in versions if row.seq <= ledger.head_seq and row.outcome != "retired"]
        return waiting[-1] if waiting else (approved or versions)[0]
    if request.filters.as_of is not None:
        return version_as_of(written, request.filters.as_of) or written[0]
    for record in ledger.at((item.seq for item in logged.items), text=False):
        if record.key == written[0].key and record.status == "contested":
            return next((row for row in written if row.seq == record.seq), written[-1])
    current = current_row(ledger.transaction, written[0].key, ledger.head_seq)
    leading_seq = current and leading_row(ledger.transaction, current, ledger.instant_micros).seq
    return next((row for row in written if row.seq == leading_seq), written[-1])


def _as_it_was(ledger: ReadTransaction, row: RecordRow) -> Record:
    """For a record that the pack's caller can't read, only the versions of its own key give the status."""
    readable = ledger.at([row.seq], text=False)
    if readable:
        return readable[0]
    current = current_row(ledger.transaction, row.key, ledger.head_seq) or row
    return row.record("", current, ledger.instant_micros, disputed=current.outcome == "contested")


def _reasons_in_the_ledger(case: Case) -> list[Reason]:
    """The first is the cause. There is none if only the search can tell."""
    row = case.row
    shown = _shown_in(case.logged, row)
    if shown and row.outcome != "retired":
        return [Reason(Cause.IN_PACK, f"It is in the pack, {_place_of(shown)}.")]
    if row.seq > case.snapshot.head_seq:
        text = f"It was written on {shown_time(from_micros(row.written))}, as seq {row.seq}, after the pack was made."
        return [Reason(Cause.WRITTEN_LATER, f"{text} The pack saw the store up to seq {case.snapshot.head_seq}.")]
    barred = list(access_barriers(case))
    if barred:
        return [*barred, *recall_barriers(case)]
    if row.outcome == "retired":
        return list(recall_barriers(case))
    for earlier in case.chain:
        shown = _shown_in(earlier, row)
        if shown:
            text = f"The earlier pack {earlier.id} of this chain showed it, {_place_of(shown)}."
            return [Reason(Cause.SHOWN_EARLIER, f"{text} A follow-up doesn't repeat that.")]
    crowded_out = competition.crowded_out_of_the_head(case)
    barred = list(recall_barriers(case))
    if crowded_out:
        return [crowded_out, *barred]
    if barred:
        return barred
    unsearched = competition.without_a_search(case)
    return [unsearched] if unsearched else []


def _shown_in(pack: LoggedPack, row: RecordRow) -> Shown | None:
    return next((item for item in pack.items if item.seq == row.seq), None)


def _place_of(shown: Shown) -> str:
    extent = ", in part" if shown.abridged or shown.excerpts else ""
    return f"as the {shown.section} item [{shown.citation}]{extent}"


def _other_versions(case: Case, versions: list[RecordRow]) -> Iterator[str]:
    """What the asker may have had in mind instead."""
    latest_seqs = {row.key: row.seq for row in versions}
    for row in versions:
        shown = _shown_in(case.logged, row)
        if row == case.row:
            continue
        if row.key.startswith(QUARANTINE_PREFIX):
            if row.seq == latest_seqs[row.key] and row.outcome != "retired":
                yield f"A write of this key by {row.author} waits in quarantine, as seq {row.seq}."
        elif shown:
            yield f"Version {row.version} is in the pack, {_place_of(shown)}."
        elif row.seq > max(case.snapshot.head_seq, case.row.seq):
            yield f"Version {row.version} was written after the pack was made."
        elif row.seq > case.row.seq and row.outcome == "lost":
            yield f"Version {row.version}, by {row.author}, lost when it was written, and is never current."
