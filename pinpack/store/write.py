"""The calls that add to a store, and the one that erases from it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from pinpack.backends.operations import Call, Send
from pinpack.core.errors import InvalidInput, NotFound, VersionConflict, unknown_key
from pinpack.core.fields import MAX_VALUE_BYTES, check_json
from pinpack.core.links import REPLACES
from pinpack.core.records import Entry, Receipt, plain_fields_of
from pinpack.core.reserved_keys import scratch_key
from pinpack.core.times import Duration, When
from pinpack.core.validation import MAX_BATCH, Names, check_count, check_name, check_text, draft_from
from pinpack.ingest.prepare.chunking import chunk_draft
from pinpack.ledger.removal.retirement import retire_key
from pinpack.ledger.rows import explicit_links
from pinpack.maintenance.forget import erase
from pinpack.store.operation import given_arguments, operation, request_idempotency_key, runs_of_batch
from pinpack.store.read import ReadingCalls
from pinpack.store.scratch import scratch_text


def _send_scratch(call: Call, send: Send) -> Any:
    """The client checks the value too, since the request's JSON would silently turn a tuple into a list."""
    scratch_text(call.arguments.get("value"))
    return send(call.arguments)


def _send_records(call: Call, send: Send) -> Any:
    """The same for the JSON of records. The server finds whatever else is wrong with them."""
    records = call.arguments.get("records", [call.arguments])
    if isinstance(records, Iterator):
        records = list(records)
        call = replace(call, arguments={"records": records})
    for record in records if isinstance(records, list | tuple) else ():
        for field in ("metadata", "value") if isinstance(record, Mapping) else ():
            check_json(record.get(field), field, MAX_VALUE_BYTES)
    return send(call.arguments)


class WritingCalls(ReadingCalls):
    @operation("write", writes=True, defines_record=True, sender=_send_records)
    def write(
        self,
        text: str | None = None,
        *,
        key: str | None = None,
        kind: str | None = None,
        source: str | None = None,
        author: str | None = None,
        run: str | None = None,
        thread: str | None = None,
        time: When | None = None,
        title: str | None = None,
        url: str | None = None,
        readers: Names = None,
        valid_until: When | None = None,
        standing: bool | None = None,
        expect_version: int | None = None,
        idempotency_key: str | None = None,
        ttl: Duration | None = None,
        derived_from: Names = None,
        replaces: Names = None,
        mentions: Names = None,
        run_private: bool | None = None,
        metadata: dict[str, Any] | None = None,
        value: Any = None,
    ) -> Receipt:
        """Store one record. It is durable when this returns, and the very next pack can find it.

        `metadata` is the caller's own fields. `value` is any JSON; without `text`, the text is made from it.
        """
        # The parameters are the record's fields, and are handed on as a whole.
        draft = draft_from(given_arguments())
        return self._append([chunk_draft(draft)])[0]

    @operation("write", writes=True, runs_of=runs_of_batch, sender=_send_records)
    def write_many(self, records: Iterable[Mapping[str, Any]]) -> list[Receipt]:
        """Store all of the records, or none. Each has `text` and any of `write`'s keywords."""
        if isinstance(records, str | Mapping) or not isinstance(records, Iterable):
            raise InvalidInput("write_many takes a list of mappings, each with a 'text' field. For one, use write.")
        records = list(records)
        if len(records) > MAX_BATCH:
            raise InvalidInput(f"The batch has {len(records):,} records; the limit is {MAX_BATCH:,}. Split it up.")
        entries = []
        for number, fields in enumerate(records, 1):
            try:
                entries.append(chunk_draft(draft_from(fields)))
            except InvalidInput as error:
                raise InvalidInput(f"Record {number}: {error} Nothing was written.") from error
        return self._append(entries)

    @operation("write", writes=True, fixed_fields=("text", "kind"))
    def decide(self, /, chosen: str, *, why: str, rejected: Mapping[str, str] | None = None, **fields: Any) -> Receipt:
        """Record what was chosen and why, and each rejected option with its reason. It takes `write`'s keywords."""
        record = {**fields, "text": decision_text(chosen, why, rejected), "kind": "decision"}
        return self.write_many([record])[0]

    @operation("write", writes=True, repeatable=False)
    def settle(self, key: str, version: int, *, expect_version: int | None = None) -> Receipt:
        """End a contest by writing one of its versions again. For other words, `write` with `expect_version`.

        `expect_version` is the latest side that the caller has seen. If a later one has come, nothing is settled.
        """
        with self._local.ledger.read_transaction(self._caller) as ledger:
            history = ledger.history(self._own_key(ledger, key))
        if not history:
            raise unknown_key(key)
        contested = {record.version: record for record in history if record.status == "contested"}
        if version not in contested:
            versions = ", ".join(map(str, contested))
            state = f"the contested versions are {versions}" if contested else "it is not contested"
            raise InvalidInput(f"Version {version!r} can't settle the key {key!r}: {state}.")
        latest = contested[max(contested)]
        if expect_version is not None and check_count(expect_version, "expect_version", 1) != latest.version:
            raise VersionConflict(
                f"The contest's latest side is version {latest.version}, by {latest.author}, and not version "
                f"{expect_version}. Nothing was settled. Read that side, and choose again."
            )
        chosen = contested[version]
        kept = {**plain_fields_of(chosen), "valid_until": chosen.valid_until}
        kept |= {"metadata": chosen.metadata, "value": chosen.value}
        draft = draft_from({"text": chosen.text, "key": key, "expect_version": latest.version, **kept})
        with self._local.ledger.database.read_transaction() as transaction:
            # The version keeps its links, except `replaces`: that takes a right which the settler may lack.
            links = tuple(link for link in explicit_links(transaction, chosen.seq) if link.relation != REPLACES)
        return self._append([chunk_draft(replace(draft, links=links))])[0]

    @operation("write", writes=True, sender=_send_scratch)
    def put_scratch(self, key: str, value: Any, *, run: str, ttl: Duration = "1d", readers: Names = None) -> Receipt:
        """Keep a JSON value for one run. Only that run's packs recall it."""
        text = scratch_text(value)
        return self.write(text, key=scratch_key(run, key), kind="scratch", run=run, title=key, ttl=ttl, readers=readers)

    @operation("write", writes=True, repeatable=False)
    def retire(self, key: str, *, run: str | None = None, expect_version: int | None = None) -> Receipt:
        """Make a key no longer current, and keep its history. Writing it again brings it back."""
        if expect_version is not None:
            check_count(expect_version, "expect_version", 1)
        with self._local.ledger.read_transaction(self._caller) as ledger:
            key = self._in_run(ledger, check_name(key, "key"), run)
        return retire_key(self._local.ledger, self._caller, key, expect_version)

    @operation("write", repeatable=False, slow=True)
    def forget(
        self,
        key: str | None = None,
        *,
        author: str | None = None,
        run: str | None = None,
        source: str | None = None,
        wait: bool = True,
    ) -> int:
        """Erase the versions that match all that is given, and what was derived from them, from every file.

        Returns how many there were. With `wait=False` it returns as soon as no answer has them, and the files are
        scrubbed in the background.
        """
        given = {"key": key, "author": author, "run": run, "source": source}
        selectors = {field: check_name(value, field) for field, value in given.items() if value is not None}
        if not selectors:
            raise InvalidInput("Say what to forget: a key, or an author, a run or a source.")
        erase_by = partial(erase, self._local, self._caller, wait=bool(wait))
        if key is None or run is None:
            return erase_by(selectors)
        with self._local.ledger.read_transaction(self._caller) as ledger:
            own_key = self._in_run(ledger, key, run)
        erased = erase_by(selectors | {"key": own_key})
        if own_key != key:
            with suppress(NotFound):  # The run may have written the shared key too.
                erased += erase_by(selectors)
        return erased

    def _append(self, entries: list[Entry]) -> list[Receipt]:
        request_key = request_idempotency_key.get()
        if request_key:
            entries = [_with_idempotency_key(entry, f"{request_key}/{number}") for number, entry in enumerate(entries)]
        return self._local.ledger.append(self._caller, entries)


def _with_idempotency_key(entry: Entry, default: str) -> Entry:
    draft = replace(entry.draft, idempotency_key=entry.draft.idempotency_key or default)
    return replace(entry, draft=draft)


def decision_text(chosen: object, why: object, rejected: object) -> str:
    """The text of the record that `decide` writes."""
    if not isinstance(rejected, Mapping | None):
        raise InvalidInput("rejected must map each alternative to the reason against it, as in {'MySQL': 'no JSONB'}.")
    lines = [f"Decided: {_required_text(chosen, 'What was chosen')}", f"Why: {_required_text(why, 'why')}"]
    for option, reason in (rejected or {}).items():
        option_text = _required_text(option, "A rejected option")
        reason_text = _required_text(reason, "Its reason")
        lines.append(f"Rejected: {option_text}. Why not: {reason_text}")
    return "\n".join(lines)


def _required_text(value: object, field: str) -> str:
    text = check_text(value, field).strip()
    if not text:
        raise InvalidInput(f"{field} is empty. A decision holds what was chosen and why, and why not the rest.")
    return text
