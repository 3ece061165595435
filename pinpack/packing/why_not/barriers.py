"""What keeps a record out of a pack, however well it matches the query."""

import json
from collections.abc import Iterator
from textwrap import shorten

from pinpack.core.access import weighting
from pinpack.core.errors import some_of
from pinpack.core.filters import EXCLUDING_FILTERS, FIELD_FILTERS, PATTERN_FILTERS, Filters, passes
from pinpack.core.links import KEY, REPLACES
from pinpack.core.records import Record
from pinpack.core.reserved_keys import scope_of
from pinpack.core.rules import Rules
from pinpack.core.times import from_micros, shown_time
from pinpack.core.visibility import outdates
from pinpack.ledger.readership import ReaderList, reader_lists_of
from pinpack.ledger.rows import RecordRow, seqs_with_link
from pinpack.ledger.versions import versions_of
from pinpack.packing.why_not.causes import Case, Cause, Reason

_METADATA_CHARS = 300


def access_barriers(case: Case) -> Iterator[Reason]:
    """These keep a record from being pinned, too."""
    caller = case.ledger.caller
    if case.row.mode == "quarantined":
        if caller.name != case.row.author:
            text = f"{case.row.author} is not trusted, so the write waited in quarantine for an admin's approval."
            yield Reason(Cause.QUARANTINE, text)
        return
    groups = f"in the groups {some_of(caller.groups)}" if caller.groups else "in no group"
    for readers in reader_lists_of(case.ledger.transaction, case.ledger.rules_then, case.row, case.snapshot.head_seq):
        if not readers.admits(caller):
            text = f"{_limit_text(case, readers)} The pack was made for {caller.name}, {groups}."
            yield Reason(Cause.READERS if readers.rule is None else Cause.RULE, text, readers.rule)


def _limit_text(case: Case, readers: ReaderList) -> str:
    names = some_of(readers.names) if readers.names else readers.keeper or "the store's owner"
    origin = (
        f"It was extracted from {readers.made_from}, and is for that record's readers. " if readers.made_from else ""
    )
    if readers.rule is None:
        return f"{origin}Its readers were limited to {names}."
    return f"{origin}{_rule_name(case, readers.rule)} limited its readers{f' to {names}' if case.shows_rules else ''}."


def _rule_name(case: Case, number: int) -> str:
    selectors = case.ledger.rules_then.rule[number - 1].describe_selectors()
    return f"Rule {number} ({selectors})" if selectors and case.shows_rules else f"Rule {number}"


def recall_barriers(case: Case) -> Iterator[Reason]:
    as_of = case.request.filters.as_of
    yield from _out_of_force(case) if as_of is None else _out_of_force_at(case, as_of)
    yield from _of_another_run(case)
    yield from _without_weight(case)
    yield from _filtered_out(case)


def _out_of_force(case: Case) -> Iterator[Reason]:
    record = case.record
    if record.status == "expired" and record.valid_until:
        yield Reason(Cause.EXPIRED, f"It had expired, on {shown_time(record.valid_until)}.")
    elif record.status == "retired":
        yield Reason(Cause.OUTDATED, "The key had been retired, or removed at its source.")
    elif record.status == "lost":
        yield Reason(Cause.OUTDATED, f"It lost when it was written: {record.reason or 'another version was there'}.")
    elif record.status == "replaced":
        yield Reason(Cause.OUTDATED, f"It was outdated: {record.reason or 'a later version had replaced it'}.")


def version_as_of(versions: list[RecordRow], as_of: int) -> RecordRow | None:
    """The version that was true at that time. One that lost only because it arrived late counts for its own period."""
    winner = None
    for row in versions:
        if row.time > as_of:
            continue
        if row.outcome != "lost" or (row.reason == "older" and (winner is None or row.time >= winner.time)):
            winner = row
    return winner


def _out_of_force_at(case: Case, as_of: int) -> Iterator[Reason]:
    row = case.row
    if row.time > as_of:
        return  # This is named among the filters.
    moment = f"At the request's as_of, {shown_time(from_micros(as_of))},"
    versions = versions_of(case.ledger.transaction, row.key, case.snapshot.head_seq)
    if row.has_expired(as_of):
        yield Reason(Cause.EXPIRED, f"{moment} it had expired.")
    elif row.outcome == "retired":
        yield Reason(Cause.OUTDATED, f"{moment} the key had been retired, or removed at its source.")
    elif version_as_of(versions, as_of) != row and case.record.status != "contested":
        yield Reason(Cause.OUTDATED, f"{moment} another version was in force.")
    else:
        for key in _keys_replacing(case, as_of):
            yield Reason(Cause.OUTDATED, f"{moment} {key} had replaced it.")


def _keys_replacing(case: Case, as_of: int) -> Iterator[str]:
    ledger = case.ledger
    seqs = seqs_with_link(ledger.transaction, REPLACES, KEY + case.row.key)
    for record in ledger.at(seqs, text=False):
        versions = versions_of(ledger.transaction, record.key, ledger.head_seq)
        row = version_as_of(versions, as_of)
        if row and row.seq == record.seq and not row.has_expired(as_of) and outdates(row.write, [case.row.write]):
            yield record.key


def _of_another_run(case: Case) -> Iterator[Reason]:
    record = case.record
    scope = scope_of(record.key, record.kind, record.run)
    if scope not in (None, case.request.run):
        what = "scratch" if record.kind == "scratch" else "an own key"
        asked = f"was for the run {case.request.run}" if case.request.run else "named no run"
        yield Reason(Cause.OTHER_RUN, f"It is {what} of the run {scope}, and the pack {asked}.")


def _without_weight(case: Case) -> Iterator[Reason]:
    caller = case.ledger.caller
    for number, rule in enumerate(case.ledger.rules_then.rule, 1):
        weight, _ = weighting(caller, Rules((rule,)), case.row.label)
        if weight == 0:
            text = f"{_rule_name(case, number)} gave it the weight 0 for {caller.name}, which keeps it out of recall."
            yield Reason(Cause.WEIGHT, text, number)


def _filtered_out(case: Case) -> Iterator[Reason]:
    filters = case.request.filters
    record = case.record
    for name, shown in filters.keywords().items():
        if not passes(record, Filters(**{name: getattr(filters, name)})):
            value = json.dumps(shown, ensure_ascii=False)
            yield Reason(Cause.FILTER, f"It fails the filter {name}={value}: {_what_is_filtered(record, name)}.")


def _what_is_filtered(record: Record, name: str) -> str:
    field = (FIELD_FILTERS | EXCLUDING_FILTERS).get(name)
    if field:
        return f"its {field} is {getattr(record, field)}"
    if name in PATTERN_FILTERS:
        return f"its key is {record.key}"
    if name == "where":
        return f"its metadata is {shorten(json.dumps(record.metadata or {}, ensure_ascii=False), _METADATA_CHARS)}"
    return f"its time is {shown_time(record.time)}"
