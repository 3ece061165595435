"""The calls that read from a store. All need only the role read."""

import time
from dataclasses import dataclass
from typing import Any

from pinpack.backends.operations import always, has_query
from pinpack.core.access import UNTRUSTED
from pinpack.core.defaults import DEFAULT_BUDGET, Overflow
from pinpack.core.errors import InvalidInput, NotFound, unknown_key
from pinpack.core.filters import filters_from
from pinpack.core.line_ranges import parse_lines
from pinpack.core.records import Listing, Position, Record
from pinpack.core.reserved_keys import quarantine_key, run_key, scratch_key
from pinpack.core.symbols import Symbols
from pinpack.core.times import When
from pinpack.core.tokens import Tokenizer
from pinpack.core.validation import Names, check_count, check_name
from pinpack.core.waiting import require_wanted
from pinpack.core.where import Where
from pinpack.ingest.sync.report import Progress
from pinpack.ledger.lineage import Lineage, lineage_of
from pinpack.ledger.listing import Order, Overview, Selection, overview_of, page_of
from pinpack.ledger.lookup import find_key, find_key_by_end, has_key, lines_of
from pinpack.ledger.read import ReadTransaction
from pinpack.ledger.readership import ReaderList, reader_lists_of
from pinpack.ledger.versions import current_row
from pinpack.packer.pack import Item, Pack
from pinpack.packing.pipeline import make_pack
from pinpack.packing.replays import logged_pack
from pinpack.packing.request import MAX_LIMIT, request_from, search_request_from
from pinpack.packing.search import run_search
from pinpack.packing.why_not.answer import explain_absence
from pinpack.packing.why_not.causes import WhyNot
from pinpack.retrieval.embedders import load_embedder
from pinpack.store.citations import citation_in, cited_record
from pinpack.store.operation import Handle, given_arguments, operation, request_idempotency_key
from pinpack.store.remote_pack import send_pack
from pinpack.store.scratch import scratch_value

_LONGEST_WAIT_SECONDS = 30
_POLL_SECONDS = 0.05


@dataclass(frozen=True, slots=True)
class Changes:
    """A page of the feed of changes."""

    records: list[Record]
    last_seq: int
    """The `after_seq` of the next call."""
    position: Position


class ReadingCalls(Handle):
    @operation(searches=always)
    def search(
        self,
        query: str,
        *,
        limit: int = 10,
        as_of: When | None = None,
        sources: Names = None,
        kinds: Names = None,
        authors: Names = None,
        since: When | None = None,
        until: When | None = None,
        explain: bool = False,
        keys: Names = None,
        exclude_keys: Names = None,
        exclude_kinds: Names = None,
        exclude_sources: Names = None,
        where: Where = None,
        timezone: str | None = None,
    ) -> list[Item]:
        """The best chunk of each of the best records, best first."""
        keywords = {"limit": limit, "explain": explain, **given_arguments()}
        return run_search(self._local, self._caller, search_request_from(keywords, self._ranking))

    @operation(sender=send_pack, searches=has_query)
    def pack(
        self,
        query: str = "",
        *,
        budget: int = DEFAULT_BUDGET,
        min_seq: int | None = None,
        run: str | None = None,
        overflow: Overflow = "error",
        as_of: When | None = None,
        after: str | None = None,
        snapshot: str | None = None,
        max_chars: int | None = None,
        tokenizer: Tokenizer | None = None,
        sources: Names = None,
        kinds: Names = None,
        authors: Names = None,
        since: When | None = None,
        until: When | None = None,
        history_share: float | None = None,
        explain: bool = False,
        keys: Names = None,
        exclude_keys: Names = None,
        exclude_kinds: Names = None,
        exclude_sources: Names = None,
        conversation: str | None = None,
        afresh: bool = False,
        idempotency_key: str | None = None,
        skip_pins: Names = None,
        about: Names = None,
        margin: float | None = None,
        max_bytes: int | None = None,
        where: Where = None,
        show_metadata: Names = None,
        timezone: str | None = None,
    ) -> Pack:
        """Pin every record from `min_seq` on, and fill the rest of `budget` with what bears on `query`.

        `run` limits the pins, and the filters limit the fill. Without a query, the fill is the newest records that
        pass the filters, and with no filter there is none.
        With `after`, an earlier pack's id, the pack holds only what that chain of packs has not shown. In a
        `conversation` the store remembers that id, and pins what is new without a `min_seq`.
        `timezone`, such as "Europe/Berlin", says when the query's days begin. By default that is in UTC.
        """
        # The parameters are the request's fields, and are handed on as a whole.
        keywords = {"query": query, "budget": budget, "overflow": overflow, **given_arguments()}
        keywords["idempotency_key"] = idempotency_key or request_idempotency_key.get()
        count = self._tokenizer if tokenizer is None else tokenizer
        return make_pack(self._local, self._caller, request_from(keywords, count, self._ranking), self._viewer)

    @operation(by_get=True)
    def get(
        self,
        key: str | int,
        *,
        pack: str | None = None,
        lines: str | int | None = None,
        symbol: str | None = None,
        run: str | None = None,
    ) -> Record:
        """The current version of a key. Of a contested one, the latest, with that status.

        `key` may also be a file's path or its end, or a commit's hash. With `pack`, a pack's id, it may be a citation's
        number, and gives the version that was cited. `lines`, such as "23-69", or `symbol`, a definition's name or a
        heading, gives only that part of the text, and the record's `lines` says where it stands. With `run`, that
        run's own key goes before the shared one.
        """
        if lines is not None and symbol is not None:
            raise InvalidInput("lines and symbol both say which part to read. Give one of them.")
        numbers = None if lines is None else parse_lines(lines)
        name = _name_in(key)
        with self._local.ledger.read_transaction(self._caller) as ledger:
            record = self._cited(ledger, name, pack) or _in_force(ledger, self._key_named(ledger, name, run))
            if numbers is not None:
                return lines_of(ledger, record).with_numbers(numbers)
            if symbol is None:
                return record
            record_lines = lines_of(ledger, record)
        found = Symbols(record_lines).named(check_name(symbol, "symbol"))
        return record_lines.excerpt([each.indexes for each in found], found[0].name)

    @operation(by_get=True)
    def history(self, key: str | int, *, pack: str | None = None, run: str | None = None) -> list[Record]:
        """Every version of a key, in the order written. The record may be named as for `get`."""
        name = _name_in(key)
        with self._local.ledger.read_transaction(self._caller) as ledger:
            cited = self._cited(ledger, name, pack)
            records = ledger.history(cited.key if cited else self._key_named(ledger, name, run))
        if not records:
            raise unknown_key(name)
        return records

    @operation(by_get=True)
    def records(self, *, after_seq: int = 0, limit: int = 1000) -> list[Record]:
        """A page of current records, in `seq` order. The next page comes after the last one's `seq`."""
        check_count(after_seq, "after_seq", 0)
        check_count(limit, "limit", 1, MAX_LIMIT)
        with self._local.ledger.read_transaction(self._caller) as ledger:
            return ledger.current_records(after_seq, limit)

    @operation()
    def list_records(
        self,
        *,
        prefix: str | None = None,
        sources: Names = None,
        kinds: Names = None,
        authors: Names = None,
        run: str | None = None,
        thread: str | None = None,
        since: When | None = None,
        until: When | None = None,
        where: Where = None,
        only_named: bool = False,
        order: Order = "newest",
        cursor: str | None = None,
        limit: int = 100,
        key_contains: str | None = None,
    ) -> Listing:
        """A page of the current records that match all that is given, by their time.

        `prefix` is a key's start, and `key_contains` any part of it. The case of ASCII letters doesn't count there.
        """
        given = {"prefix": prefix or None, "key_contains": key_contains or None, "run": run, "thread": thread}
        names = {field: check_name(value, field) for field, value in given.items() if value is not None}
        selection = Selection(filters_from(given_arguments()), **names, only_named=bool(only_named))
        with self._local.ledger.read_transaction(self._caller) as ledger:
            return page_of(ledger, selection, order, cursor, check_count(limit, "limit", 1, MAX_LIMIT))

    @operation(by_get=True)
    def overview(self) -> Overview:
        """The sources and the runs of which the caller may read a current record."""
        with self._local.ledger.read_transaction(self._caller) as ledger:
            return overview_of(ledger)

    @operation(by_get=True)
    def why(
        self, key: str | int, *, pack: str | None = None, symbol: str | None = None, run: str | None = None
    ) -> Lineage:
        """What a record is linked to, and so on from there. The record may be named as for `get`.

        With `symbol`, the name of a definition in that file: the commits that changed it, and what they link to.
        """
        name = _name_in(key)
        if symbol is not None:
            check_name(symbol, "symbol")
        with self._local.ledger.read_transaction(self._caller) as ledger:
            cited = self._cited(ledger, name, pack)
            found = (
                cited.key
                if cited
                else find_key(ledger, self._in_run(ledger, name, run)) or find_key_by_end(ledger, name)
            )
            start = ledger.current(found) if found else None
            if start is None:
                raise _unknown_name(name)
            return lineage_of(ledger, start, symbol)

    @operation(searches=always)
    def why_not(self, pack_id: str, key: str, *, version: int | None = None) -> WhyNot:
        """Why a pack lacks a record: the version that it would have recalled, or `version`.

        The pack is one of the caller's own, or for an admin any in the audit log. The start of its id is enough.
        `key` may also be a file's path or its end, or a commit's hash. Only an admin learns of an unreadable record.
        """
        if version is not None:
            check_count(version, "version", 1)
        logged = logged_pack(self._local.audit_log, pack_id)
        return explain_absence(self._local, self._caller, logged, check_name(key, "key"), version, self._tokenizer)

    @operation(by_get=True)
    def readers_of(self, key: str) -> list[ReaderList]:
        """Who may read a key, with the rules applied: whoever is on every one of the lists. Without any, everyone."""
        with self._local.ledger.read_transaction(self._caller) as ledger:
            row = current_row(ledger.transaction, self._key_named(ledger, check_name(key, "key"), None))
            if row is None or not ledger.at([row.seq], text=False):
                raise unknown_key(key)
            return reader_lists_of(ledger.transaction, ledger.rules_now, row, ledger.head_seq)

    @operation()
    def get_scratch(self, key: str, *, run: str) -> Any:
        """The value exactly as it was put."""
        with self._local.ledger.read_transaction(self._caller) as ledger:
            record = _in_force(ledger, self._own_key(ledger, scratch_key(run, key)))
        try:
            return scratch_value(record)
        except RecursionError as error:
            raise InvalidInput(f"The value of {key!r} is nested too deeply to decode. Read it with get.") from error

    @operation(by_get=True)
    def position(self) -> Position:
        """How far writing and embedding have come."""
        state = self._local.ledger.state()
        return Position(state.head_seq, state.covered_seq, state.generation, state.rules_version)

    @operation(by_get=True, waits=True)
    def changes(
        self,
        after_seq: int = 0,
        *,
        run: str | None = None,
        limit: int = 100,
        wait: float = 0,
        author: str | None = None,
        latest: bool = False,
    ) -> Changes:
        """Every version written after `after_seq`, in order. If there is none, wait up to `wait` seconds for one.

        If there are more than `limit`, the page has the first of them, or with `latest` the last.
        """
        check_count(after_seq, "after_seq", 0)
        check_count(limit, "limit", 1, MAX_LIMIT)
        if not isinstance(wait, int | float) or not 0 <= wait <= _LONGEST_WAIT_SECONDS:
            raise InvalidInput(f"wait must be from 0 to {_LONGEST_WAIT_SECONDS} seconds; got {wait!r}.")
        given = {"run": run, "author": author}
        wanted = {field: check_name(value, field) for field, value in given.items() if value is not None}
        deadline = time.monotonic() + wait
        while True:
            with self._local.ledger.read_transaction(self._caller) as ledger:
                records = ledger.changes(after_seq, limit, wanted, latest=bool(latest))
            # A page that is not full has covered everything up to the head, including what the caller may not read.
            is_full = len(records) == limit and not latest
            after_seq = records[-1].seq if is_full else max(ledger.head_seq, after_seq)
            if records or time.monotonic() >= deadline:
                return Changes(records, after_seq, self.position())
            require_wanted()
            time.sleep(_POLL_SECONDS)

    @operation(slow=True, waits=True)
    def wait(self, *, progress: Progress | None = None) -> None:
        """Return when everything written so far is embedded."""
        self._local.retriever.wait(progress)

    @operation(searches=always)
    def check_model(self) -> None:
        """Load the store's model now, and raise `ModelError` if that fails. Writes alone never need it."""
        load_embedder(self._local.ledger.state().model, self._local.settings)

    def _cited(self, ledger: ReadTransaction, name: str, pack_id: str | None) -> Record | None:
        """With a pack's id a number is always a citation, so that nobody can divert it by writing the key "3"."""
        citation = citation_in(name)
        if pack_id is None or citation is None:
            return None
        return cited_record(ledger, self._local.audit_log, pack_id, citation)

    def _key_named(self, ledger: ReadTransaction, name: str, run: str | None) -> str:
        key = find_key(ledger, self._own_key(ledger, self._in_run(ledger, name, run)))
        if key is None:
            raise _unknown_name(name)
        return self._own_key(ledger, key)

    def _in_run(self, ledger: ReadTransaction, key: str, run: str | None) -> str:
        """The run's own key of that name, if it has one."""
        if run is None:
            return key
        own = run_key(key, check_name(run, "run"))
        return own if has_key(ledger, self._own_key(ledger, own)) else key

    def _own_key(self, ledger: ReadTransaction, key: str) -> str:
        """The key to read. For an untrusted caller whose write of `key` waits in quarantine, that is the write's."""
        check_name(key, "key")
        if self._caller.trust != UNTRUSTED:
            return key
        quarantined = ledger.current(quarantine_key(self._caller.name, key))
        if quarantined is None or quarantined.status == "retired":
            return key
        return quarantined.key


def _name_in(key: object) -> str:
    """A citation's number may be given as a number."""
    if isinstance(key, int) and not isinstance(key, bool):
        return str(check_count(key, "A citation", 1))
    return check_name(key, "key")


def _unknown_name(name: str) -> NotFound:
    if citation_in(name) is None:
        return unknown_key(name)
    return NotFound(f"{unknown_key(name)} If it is a citation, give its pack's id too, with pack=.")


def _in_force(ledger: ReadTransaction, key: str) -> Record:
    record = ledger.current(key)
    if record is None:
        raise unknown_key(key)
    if record.status == "retired":
        raise NotFound(f"The key {key!r} was retired, or removed at its source. Its versions are in its history.")
    if record.status == "replaced":
        raise NotFound(f"The key {key!r} is outdated: {record.reason}. Its versions are in its history.")
    if record.status == "expired":
        raise NotFound(f"The key {key!r} expired at {record.valid_until}. Its versions are in its history.")
    return record
