"""The tools. A class's fields are its arguments, and its docstring is what the model reads about it."""

import math
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct
from msgspec.structs import asdict

from pinpack.core.defaults import DEFAULT_BUDGET, Overflow
from pinpack.core.errors import BudgetTooSmall, InvalidInput, NotFound
from pinpack.core.records import KINDS
from pinpack.core.reserved_keys import run_key
from pinpack.ledger.listing import Order
from pinpack.mcp import results
from pinpack.mcp.agent import Agent
from pinpack.packer import pack as packer
from pinpack.packer.escaping import quoted
from pinpack.packing.request import MAX_BUDGET

_LEAST_BUDGET = 100
# In a smaller pack, pins that nobody asked for would leave no room for the answer.
_LEAST_TOKENS_WITH_NEWS = 300

Budget = Annotated[
    int,
    Meta(
        ge=_LEAST_BUDGET,
        le=MAX_BUDGET,
        description="The most tokens that the whole result may take. It also keeps to what your client shows.",
    ),
]
Key = Annotated[str, Meta(description="The record's key, as search or write gave it.")]
Name = Annotated[
    str | int, Meta(description="A key, a file's path or its end, a commit's hash, or with pack a citation's number.")
]
PackId = Annotated[str | None, Meta(description="The pack_id of the pack that has the citation, or of a follow-up.")]
Where = Annotated[
    dict[str, Any] | None,
    Meta(
        description='Only records with this metadata, as in {"state": "open", "seats": {"$gte": 10}}. '
        "The operators are $eq, $ne, $in, $nin, $gt, $gte, $lt, $lte and $exists."
    ),
]
Run = Annotated[str | None, Meta(description="The name of the task that you share with other agents, if you have one.")]


class Tool(Struct, kw_only=True, forbid_unknown_fields=True):
    """One call of a tool. The name of a subclass, in lower case, is the tool's name."""

    title: ClassVar[str]
    effect: ClassVar[Literal["reads", "adds", "erases"]] = "reads"

    def answer(self, agent: Agent) -> str:
        raise NotImplementedError

    @classmethod
    def unusable_arguments(cls, agent: Agent) -> set[str]:
        """The arguments to leave out of the schema that this agent is shown. A call may still give them."""
        return {"run"} if agent.run else set()

    def _arguments_except(self, *left_out: str) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name not in left_out}


class Filtered(Tool, kw_only=True):
    """The filters that pack and search share."""

    kinds: Annotated[list[str] | None, Meta(description=f"Find only these kinds: {', '.join(KINDS)}.")] = None
    sources: Annotated[list[str] | None, Meta(description="Find only records from these sources.")] = None
    authors: Annotated[list[str] | None, Meta(description="Find only records by these authors.")] = None
    since: Annotated[str | None, Meta(description="Find only records from this ISO 8601 date or time on.")] = None
    until: Annotated[str | None, Meta(description="Find only records up to this ISO 8601 date or time.")] = None
    as_of: Annotated[str | None, Meta(description="Find what was true at this ISO 8601 time, and not now.")] = None
    keys: Annotated[
        list[str] | None, Meta(description="Find only keys or paths that match a glob: src/**, *.py, a folder.")
    ] = None
    exclude_keys: Annotated[list[str] | None, Meta(description="Leave out keys or paths that match a glob.")] = None
    exclude_kinds: Annotated[list[str] | None, Meta(description="Leave out these kinds.")] = None
    exclude_sources: Annotated[list[str] | None, Meta(description="Leave out these sources.")] = None
    where: Where = None
    timezone: Annotated[str | None, Meta(description="The user's, such as Europe/Berlin, if days matter.")] = None


def _require_known_sources(agent: Agent, sources: list[str] | None) -> None:
    """A misspelt source would otherwise look like a store that has no answer."""
    for source in sources or ():
        if not agent.store.list_records(sources=[source], limit=1).records:
            known = results.names_text(agent.store.overview().sources)
            raise NotFound(f"There is no source {source!r}. The sources are: {known}.")


class Pack(Filtered, kw_only=True):
    """Get the context for a task or a question from the team's shared memory: one cited block of text, within a
    token budget. Start here. It holds the team's standing goals and rules, the newest work of your run ("pinned"),
    and the passages that best match the query.

    The last line has pack_id, for after and get; head_seq, the newest write; and next_min_seq. complete=false means
    that older pinned records were left out, or a long one was cut. Ask for what you need by subject, read one with get,
    or page through them with min_seq=next_min_seq and overflow="page".
    """

    title = "Get context"
    query: Annotated[str, Meta(description="What you need to know, in plain words. Empty: only what is new.")] = ""
    budget: Budget = DEFAULT_BUDGET
    min_seq: Annotated[
        int | None,
        Meta(description="Pin every record with this seq or a later one, whatever the query and the filters."),
    ] = None
    run: Annotated[str | None, Meta(description="Pin this task's records. The search still covers all.")] = None
    after: Annotated[
        str | None,
        Meta(
            description="The pack_id of your last pack, if its text is still in your context. You then get only what "
            "is new, and notices of what became outdated. Its min_seq and run carry over."
        ),
    ] = None
    overflow: Annotated[
        Overflow | None,
        Meta(
            description="If the pinned records don't fit: keep the newest (the default), page from the oldest, or fail."
        ),
    ] = None
    conversation: Annotated[
        str | None,
        Meta(
            description="A name of your choice. Each pack under it holds only what the earlier ones didn't, as with "
            "after. If the last line's follows= is a pack that you don't have, call again with afresh."
        ),
    ] = None
    afresh: Annotated[
        bool, Meta(description="Start the conversation again, because its earlier packs are not in your context.")
    ] = False
    show_metadata: Annotated[list[str] | None, Meta(description='Show these fields of each record, or "*".')] = None

    def answer(self, agent: Agent) -> str:
        _require_known_sources(agent, self.sources)
        room = agent.room(self.budget)
        last_line_tokens = results.STATE_TOKENS + (results.FOLLOWS_TOKENS if self.conversation else 0)
        tokens = max(room.tokens - last_line_tokens, 1)
        try:
            pack = self._pack(agent, tokens)
        except BudgetTooSmall as error:
            needed = math.ceil((error.needed + last_line_tokens) / (1 - agent.margin))
            remedy = f"Raise budget to {needed}"
            if self.overflow == "error":
                remedy += ", raise min_seq, or leave overflow out"
            raise BudgetTooSmall(
                f"What this pack must hold takes {needed:,} tokens, and the budget is {self.budget:,}. {remedy}.",
                needed,
            ) from error
        return results.pack_text(pack, in_conversation=self.conversation is not None)

    def _pack(self, agent: Agent, tokens: int) -> packer.Pack:
        run = agent.run_for(self.run)
        options: dict[str, Any] = self._arguments_except("overflow") | {"run": run, "budget": tokens}
        options = {name: value for name, value in options.items() if value is not None}
        options["max_bytes"] = agent.max_bytes - results.STATE_BYTES
        names_its_pins = self.min_seq is not None or self.after is not None
        if not names_its_pins and self.overflow != "error":
            if run and not self.conversation and tokens >= _LEAST_TOKENS_WITH_NEWS:
                options["min_seq"] = 1
            options["skip_pins"] = ["prompts"] if run else ["prompts", "ingested"]

        make = partial(agent.store.pack, **options)
        # The pins that a call has asked for come whole if they can, even if they leave no room for the query.
        overflow = self.overflow or ("error" if names_its_pins else "newest")
        try:
            return make(overflow=overflow)
        except BudgetTooSmall as error:
            # If the tokens were enough, it was the client's limit on bytes that the pins exceeded.
            is_beyond_the_client = error.needed <= tokens
            if overflow != "error" or (self.overflow and not is_beyond_the_client):
                raise
            return make(overflow="page" if self.overflow else "newest")


class Write(Tool, kw_only=True):
    """Save a finding, a decision or a result to the team's shared memory. The next pack of any agent can hold it.
    Write one thing a call, in words that make sense without your conversation.

    Give a key to anything that may change: writing the key again replaces it, and keeps the old version in its
    history. The result has the record's seq. An agent that passes it as min_seq is sure to see the record.
    """

    title = "Save a record"
    effect = "adds"
    text: Annotated[str, Meta(description="What to remember.")]
    key: Annotated[str | None, Meta(description="A stable name for the thing, such as billing/db-engine.")] = None
    kind: Annotated[
        str | None, Meta(description="Such as decision or goal. By default fact with a key, and event without.")
    ] = None
    run: Run = None
    run_private: Annotated[
        bool | None, Meta(description="Keep the key for this run, so that each run has its own plan or status.")
    ] = None
    time: Annotated[str | None, Meta(description="When it happened, in ISO 8601, if that was not just now.")] = None
    ttl: Annotated[
        str | None,
        Meta(description="How long it stays true, such as 2h or 7d. By default for good."),
    ] = None
    readers: Annotated[
        list[str] | None,
        Meta(description="The agents and groups that may read it. By default as before, or everyone. []: only you."),
    ] = None
    metadata: Annotated[dict[str, Any] | None, Meta(description="Fields to find it by, with where.")] = None
    derived_from: Annotated[
        list[str] | None, Meta(description="The keys that it rests on. Erasing one of them erases this too.")
    ] = None
    replaces: Annotated[list[str] | None, Meta(description="Other keys that it makes outdated.")] = None
    expect_version: Annotated[
        int | None, Meta(description="Fail unless the key is at this version; 0 for a new key. Prevents lost updates.")
    ] = None
    idempotency_key: Annotated[
        str | None, Meta(description="Any unique string. A retry with the same one is not stored twice.")
    ] = None
    standing: Annotated[bool | None, Meta(description="Put it at the top of every pack, as a goal or a rule.")] = None

    @classmethod
    def unusable_arguments(cls, agent: Agent) -> set[str]:
        return super().unusable_arguments(agent) | (set() if agent.is_trusted else {"standing"})

    def answer(self, agent: Agent) -> str:
        receipt = agent.store.write(**self._arguments_except("run"), run=agent.run_for(self.run))
        return results.receipt_text(receipt)


class Search(Filtered, kw_only=True):
    """List the records that best match a query, by meaning and by exact words, each with its key and its best passage.
    Use it to find a key for get, history, why or forget. To answer a question, pack is better.
    """

    title = "Find records"
    query: Annotated[str, Meta(description="Plain words, a name or an identifier.")]
    limit: Annotated[int, Meta(ge=1, le=100, description="The most records to list.")] = 10
    budget: Budget = DEFAULT_BUDGET

    def answer(self, agent: Agent) -> str:
        _require_known_sources(agent, self.sources)
        # One item more than the limit shows whether more records match.
        items = agent.store.search(**self._arguments_except("limit", "budget"), limit=self.limit + 1)
        return results.search_text(items[: self.limit], len(items) > self.limit, agent.room(self.budget))


class List(Tool, kw_only=True):
    """Find out what there is. With no filter: the sources, the runs, and the newest keys, each with the start of its
    text. Read one in full with get.
    """

    title = "List sources, runs and keys"
    prefix: Annotated[str | None, Meta(description="Only keys that begin with this, such as billing/.")] = None
    sources: Annotated[list[str] | None, Meta(description="Only records from these sources.")] = None
    kinds: Annotated[list[str] | None, Meta(description=f"Only these kinds: {', '.join(KINDS)}.")] = None
    authors: Annotated[list[str] | None, Meta(description="Only records by these authors.")] = None
    run: Annotated[str | None, Meta(description="Only this run's records.")] = None
    thread: Annotated[str | None, Meta(description="Only this thread's records.")] = None
    since: Annotated[str | None, Meta(description="Only from this ISO 8601 date or time on.")] = None
    until: Annotated[str | None, Meta(description="Only up to this ISO 8601 date or time.")] = None
    where: Where = None
    only_named: Annotated[bool, Meta(description="False: also list what was written without a key.")] = True
    order: Annotated[Order, Meta(description="Which come first.")] = "newest"
    cursor: Annotated[str | None, Meta(description="Where to go on, as the last line gave it.")] = None
    limit: Annotated[int, Meta(ge=1, le=200, description="The most records to list.")] = 30
    budget: Budget = DEFAULT_BUDGET

    @classmethod
    def unusable_arguments(cls, agent: Agent) -> set[str]:
        """Here `run` only selects, and an agent may read of any run."""
        return set()

    def answer(self, agent: Agent) -> str:
        _require_known_sources(agent, self.sources)
        # Models often fill in an empty list where they mean no filter.
        arguments = {name: value for name, value in self._arguments_except("budget").items() if value not in ([], "")}
        listing = agent.store.list_records(**arguments)
        is_unfiltered = not any(self._arguments_except("only_named", "order", "limit", "budget").values())
        overview = agent.store.overview() if is_unfiltered else None
        return results.list_text(listing, overview, agent.room(self.budget))


class Get(Tool, kw_only=True):
    """Read one record, or only some lines or one symbol of it. Name it as a pack shows it. A long one comes in parts:
    the last line says how to go on.
    """

    title = "Read a record"
    key: Name
    pack: PackId = None
    lines: Annotated[str | int | None, Meta(description="Only these lines, such as 23-69.")] = None
    symbol: Annotated[str | None, Meta(description="Only this function, class or heading, such as Client.send.")] = None
    offset: Annotated[int, Meta(ge=0, description="The character to start at.")] = 0
    budget: Budget = DEFAULT_BUDGET

    def answer(self, agent: Agent) -> str:
        record = agent.store.get(**self._arguments_except("offset", "budget"), run=agent.run)
        return results.record_text(record, self.offset, agent.room(self.budget))


class History(Tool, kw_only=True):
    """List the versions of one record, newest first: who wrote each, when, and whether it still holds."""

    title = "List a record's versions"
    key: Name
    pack: PackId = None
    before_version: Annotated[int | None, Meta(description="List only the versions before this one.")] = None
    budget: Budget = DEFAULT_BUDGET

    def answer(self, agent: Agent) -> str:
        before = self.before_version
        history = agent.store.history(self.key, pack=self.pack, run=agent.run)
        records = [record for record in history if before is None or record.version < before]
        if not records:
            raise NotFound(f"The key {self.key!r} has no version before {before}. Leave before_version out.")
        return results.history_text(records[::-1], agent.room(self.budget))


class Why(Tool, kw_only=True):
    """Trace why a record or a file is as it is: the decisions, tickets, commits and messages that are linked to it,
    nearest first, each with the start of its text. Read one in full with get.
    """

    title = "Trace a record's links"
    key: Name
    pack: PackId = None
    symbol: Annotated[str | None, Meta(description="Only the commits that changed this function or class.")] = None
    budget: Budget = DEFAULT_BUDGET

    def answer(self, agent: Agent) -> str:
        lineage = agent.store.why(**self._arguments_except("budget"), run=agent.run)
        return results.lineage_text(lineage, agent.room(self.budget))


class Retire(Tool, kw_only=True):
    """Mark a record as no longer true, or no longer needed. Packs leave it out from then on. Its history stays, and
    writing its key again brings it back.
    """

    title = "Retire a record"
    effect = "adds"
    key: Key

    def answer(self, agent: Agent) -> str:
        receipt = agent.store.retire(self.key, run=agent.run)
        return f"Retired: seq={receipt.seq} key={quoted(receipt.key)}."


class Forget(Tool, kw_only=True):
    """Erase a record for the whole team, with all its versions and all that was derived from it. This can't be undone.
    Use it for what must not be kept, such as a secret. To correct a record, write its key again instead.
    """

    title = "Erase a record"
    effect = "erases"
    key: Key
    only_mine: Annotated[bool, Meta(description="Erase only the versions that you wrote.")] = False

    def answer(self, agent: Agent) -> str:
        # A run's private key must be named in full. Otherwise a retry, finding it gone, would erase the shared key.
        own_key = run_key(self.key, agent.run) if agent.run else self.key
        if own_key != self.key and agent.store.list_records(prefix=own_key, run=agent.run, limit=1).records:
            raise InvalidInput(f"Your run has its own {self.key!r}. To erase that, give its full key: {own_key!r}.")
        erased = agent.store.forget(self.key, author=agent.name if self.only_mine else None)
        return f"Erased for good. Versions, with those derived from them: {erased}."


TOOLS: dict[str, type[Tool]] = {
    tool.__name__.lower(): tool for tool in (Pack, Write, Search, List, Get, History, Why, Retire, Forget)
}
