"""The calls for a shared store: API keys, limits, the quarantine, undoing an agent's writes, and the audit log."""

from collections.abc import Iterable
from dataclasses import dataclass

from pinpack.backends.operations import always
from pinpack.core import times
from pinpack.core.access import OWNER, REVIEWER, TRUSTED, TRUSTS, Role, Trust
from pinpack.core.defaults import DEFAULT_SPACE
from pinpack.core.errors import Forbidden, InvalidInput
from pinpack.core.records import Receipt, Record
from pinpack.core.times import When
from pinpack.core.validation import check_caller_name, check_count, check_members, check_name, check_names
from pinpack.ingest.prepare.chunking import chunk_draft
from pinpack.ledger.team import api_keys, quarantine, quotas
from pinpack.ledger.team.api_keys import ApiKey
from pinpack.ledger.team.logged_pack import LoggedPack, caller_of
from pinpack.ledger.team.quotas import Limits
from pinpack.ledger.team.revert import Reversion, revert
from pinpack.maintenance.forget import erase
from pinpack.packer.pack import Pack
from pinpack.packing.pipeline import make_pack
from pinpack.packing.replays import logged_pack, request_of
from pinpack.packing.request import MAX_LIMIT
from pinpack.store.operation import operation
from pinpack.store.read import ReadingCalls


@dataclass(frozen=True, slots=True)
class Identity:
    """A caller, as the store sees it."""

    name: str
    groups: tuple[str, ...]
    role: Role
    trust: Trust
    space: str = DEFAULT_SPACE


class TeamCalls(ReadingCalls):
    @operation(limited=False, by_get=True)
    def whoami(self) -> Identity:
        """Who the store takes the caller to be."""
        me = self._caller
        # The owner's trust is above the highest that has a name.
        return Identity(me.name, me.groups, me.role, TRUSTS[min(me.trust, TRUSTED)], self._backend.space_name)

    @operation("admin", repeatable=False)
    def create_key(
        self, name: str, *, groups: Iterable[str] = (), role: Role = "write", trust: Trust | None = None
    ) -> ApiKey:
        """Make an API key for the caller `name`, in this space. The result has its `secret`, which is not kept."""
        check_caller_name(name)
        group_names = check_members(groups or (), "groups")
        api_key = api_keys.create_key(self._local.ledger.database, name, group_names, role, trust)
        local = self._backend.local
        local.spaces.registry.bind_keys(local.space.id, [api_keys.hash_of(api_key.secret or "")])
        return api_key

    @operation("admin")
    def list_keys(self) -> list[ApiKey]:
        """All API keys, without their secrets."""
        return api_keys.list_keys(self._local.ledger.database)

    @operation("admin", repeatable=False)
    def revoke_key(self, id_or_name: str) -> int:
        """Revoke one key, or all of a name, at once. Returns how many."""
        return api_keys.revoke_keys(self._local.ledger.database, check_name(id_or_name, "id_or_name"))

    @operation("admin")
    def set_limits(
        self,
        *,
        caller: str | None = None,
        run: str | None = None,
        tokens: int | None = None,
        tokens_per_minute: int | None = None,
        requests_per_minute: int | None = None,
        writes_per_minute: int | None = None,
        repeats_per_minute: int | None = None,
        deadline: When | None = None,
    ) -> Limits:
        """Replace the limits of one caller or one run, and start its counts afresh. `*` sets the default for all."""
        if (caller is None) == (run is None):
            raise InvalidInput("Limits are for one caller or one run. Name one of the two; '*' stands for each.")
        scope = f"caller:{check_name(caller, 'caller')}" if run is None else f"run:{check_name(run, 'run')}"
        ends_at = None if deadline is None else times.parse_time(deadline, "deadline", end_of_day=True)
        given = {
            "tokens": tokens,
            "tokens_per_minute": tokens_per_minute,
            "requests_per_minute": requests_per_minute,
            "writes_per_minute": writes_per_minute,
            "repeats_per_minute": repeats_per_minute,
        }
        counts = {name: check_count(value, name, 0) for name, value in given.items() if value is not None}
        limits = Limits(deadline=ends_at, **counts)
        quotas.set_limits(self._local.ledger.database, self._local.audit_log.database, scope, limits)
        return limits

    @operation("admin")
    def limits(self) -> dict[str, Limits]:
        """The limits in force, by `caller:NAME` and `run:NAME`."""
        return quotas.all_limits(self._local.ledger.database)

    @operation("admin")
    def quarantine(self, *, after_seq: int = 0, limit: int = 100) -> list[Record]:
        """A page of the untrusted writes that wait for approval."""
        check_count(after_seq, "after_seq", 0)
        check_count(limit, "limit", 1, MAX_LIMIT)
        return quarantine.waiting(self._local.ledger, after_seq, limit)

    @operation("admin", repeatable=False)
    def approve(self, seq: int) -> Receipt:
        """Let a quarantined write in. It takes a new `seq`, so that it is pinned for those who came past it."""
        check_count(seq, "seq", 1)
        ledger = self._local.ledger
        try:
            with ledger.appending(quarantine.author_of(ledger, seq)) as appender:
                draft = quarantine.take_for_approval(appender, seq, times.to_micros(times.now()))
                return appender.append(chunk_draft(draft))
        except Forbidden as error:
            raise Forbidden(f"Its author may not make that write now. Reject it. It would be told: {error}") from error

    @operation("admin", repeatable=False, slow=True)
    def reject(self, seq: int) -> int:
        """Erase a quarantined write, and return how many versions went."""
        with self._local.ledger.read_transaction(REVIEWER) as read_transaction:
            key = quarantine.waiting_at(read_transaction, check_count(seq, "seq", 1)).key
        return erase(self._local, OWNER, {"key": key})

    @operation("admin", repeatable=False, slow=True)
    def revert(self, author: Iterable[str], since: int, *, dry_run: bool = False) -> Reversion:
        """Undo by new versions what one author or several wrote at or after the seq `since`. Nothing is erased."""
        authors = check_names(author, "author")
        if not authors:
            raise InvalidInput("Name the author whose writes are to be undone.")
        return revert(self._local.ledger, authors, check_count(since, "since", 0), dry_run=bool(dry_run))

    @operation("admin")
    def audit(
        self,
        *,
        caller: str | None = None,
        run: str | None = None,
        before: When | None = None,
        limit: int = 100,
        pack_id: str | None = None,
    ) -> list[LoggedPack]:
        """A page of the log of packs, newest first. The next page is `before` the last one's time.

        With `pack_id`, or the start of it, the page is that pack's own entry.
        """
        audit_log = self._local.audit_log
        if pack_id is not None:
            return [logged_pack(audit_log, pack_id)]
        given = {"caller": caller, "run": run}
        where = {name: check_name(value, name) for name, value in given.items() if value is not None}
        until = None if before is None else times.parse_time(before, "before")
        return audit_log.entries(where, until, check_count(limit, "limit", 1, MAX_LIMIT))

    @operation("admin", searches=always)
    def replay(self, pack_id: str, *, explain: bool = False) -> Pack:
        """A logged pack again, as its caller got it, less what has since been erased or revoked.

        The start of its id is enough. The result has another id if it is not the same pack.
        """
        logged = logged_pack(self._local.audit_log, pack_id)
        request = request_of(logged, self._tokenizer, explain=explain)
        return make_pack(self._local, caller_of(logged), request, self._caller.name)
