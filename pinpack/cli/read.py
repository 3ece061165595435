"""The verbs that read a store."""

from collections.abc import Sequence
from textwrap import indent, shorten
from typing import Annotated

from typer import Argument, Option

import pinpack
from pinpack.cli.app import (
    AsOption,
    GroupsOption,
    JsonOption,
    RerankerOption,
    SpaceOption,
    StoreOption,
    app,
    json_in,
    names,
    opened,
)
from pinpack.cli.output import say, say_json, say_result, warn
from pinpack.cli.pack import (
    AsOfOption,
    AuthorsOption,
    ExcludeKeysOption,
    ExcludeKindsOption,
    ExcludeSourcesOption,
    ExplainOption,
    KeysOption,
    KindsOption,
    SinceOption,
    SourcesOption,
    TimezoneOption,
    UntilOption,
    WhereOption,
    contributions_text,
)
from pinpack.core.defaults import DEFAULT_STORE
from pinpack.core.line_ranges import describe_lines
from pinpack.ledger.lineage import Lineage
from pinpack.ledger.listing import Order

RecordArgument = Annotated[
    str, Argument(help="A key, a file's path or its end, a commit's hash, or with --pack a citation's number.")
]
OwnRunOption = Annotated[str | None, Option(metavar="NAME", help="Prefer this run's own key to the shared one.")]
PackOption = Annotated[str | None, Option("--pack", metavar="PACK_ID", help="The pack that has the citation.")]

_SEARCH_PREVIEW_CHARS = 240
_LINEAGE_PREVIEW_CHARS = 200
_CHANGE_PREVIEW_CHARS = 80
_SHORTENED_CHARS = 2000  # `shorten` splits all of a text into words, so it is given only the start of a long one.


@app.command()
def search(
    query: Annotated[str, Argument(help="What to look for.")],
    limit: Annotated[int, Option(help="How many records to list.")] = 10,
    as_of: AsOfOption = None,
    sources: SourcesOption = None,
    kinds: KindsOption = None,
    authors: AuthorsOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    timezone: TimezoneOption = None,
    keys: KeysOption = None,
    exclude_keys: ExcludeKeysOption = None,
    exclude_kinds: ExcludeKindsOption = None,
    exclude_sources: ExcludeSourcesOption = None,
    where: WhereOption = None,
    explain: ExplainOption = False,
    reranker: RerankerOption = None,
    caller: AsOption = None,
    groups: GroupsOption = None,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the records that best match a query."""
    with opened(store, caller, groups, space=space, reranker=reranker) as handle:
        items = handle.search(
            query,
            limit=limit,
            as_of=as_of,
            sources=sources,
            kinds=names(kinds),
            authors=authors,
            since=since,
            until=until,
            timezone=timezone,
            keys=keys,
            exclude_keys=exclude_keys,
            exclude_kinds=names(exclude_kinds),
            exclude_sources=exclude_sources,
            where=json_in(where, "--where"),
            explain=explain,
        )
    if as_json:
        say_json(items)
        return
    if not items:
        warn("Nothing relevant was found.")
    for item in items:
        _print_search_result(item)


def _print_search_result(item: pinpack.Item) -> None:
    author = None if item.kind == "code" else item.author
    provenance = (author, str(item.day), item.title, item.locator)
    say(f"{item.citation}. {item.key}  ({item.score:.2f})")
    say("   " + " · ".join(filter(None, provenance)))
    say("   " + shorten(item.text, _SEARCH_PREVIEW_CHARS, placeholder=" …"))
    if item.contributions:
        say("   " + contributions_text(item.contributions))


@app.command("list")
def list_command(
    prefix: Annotated[str | None, Argument(help="Only keys that begin with this.")] = None,
    key_contains: Annotated[str | None, Option(metavar="TEXT", help="Only keys that have this in them.")] = None,
    sources: SourcesOption = None,
    kinds: KindsOption = None,
    authors: AuthorsOption = None,
    run: Annotated[str | None, Option(metavar="NAME", help="Only this run's records.")] = None,
    thread: Annotated[str | None, Option(metavar="NAME", help="Only this thread's records.")] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    where: WhereOption = None,
    only_named: Annotated[bool, Option("--only-named", help="Leave out what was written without a key.")] = False,
    order: Annotated[Order, Option(help="Which come first.")] = "newest",
    cursor: Annotated[str | None, Option(help="Go on where the last page ended.")] = None,
    limit: Annotated[int, Option(help="How many records to list.")] = 50,
    caller: AsOption = None,
    groups: GroupsOption = None,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """List current records by their time, a page at a time."""
    with opened(store, caller, groups, space=space) as handle:
        listing = handle.list_records(
            prefix=prefix,
            key_contains=key_contains,
            sources=sources,
            kinds=names(kinds),
            authors=authors,
            run=run,
            thread=thread,
            since=since,
            until=until,
            where=json_in(where, "--where"),
            only_named=only_named,
            order=order,
            cursor=cursor,
            limit=limit,
        )
    say_result(listing, "\n".join(map(_listed_text, listing.records)) or "No record matches.", as_json=as_json)
    if listing.next_cursor and not as_json:
        warn(f"More records match. Go on with --cursor={listing.next_cursor}")


def _listed_text(record: pinpack.Record) -> str:
    preview = shorten(record.text[:_SHORTENED_CHARS], _CHANGE_PREVIEW_CHARS, placeholder=" …")
    return f"{record.time.isoformat(timespec='seconds')}  {record.key}  {record.kind}  {record.author}  {preview}"


@app.command()
def get(
    key: RecordArgument,
    pack_id: PackOption = None,
    run: OwnRunOption = None,
    lines: Annotated[str | None, Option(metavar="FIRST-LAST", help="Only these lines, or this one.")] = None,
    symbol: Annotated[str | None, Option(metavar="NAME", help="Only this definition, or this heading's text.")] = None,
    caller: AsOption = None,
    groups: GroupsOption = None,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the current version of a record, or the one that a pack cited."""
    with opened(store, caller, groups, space=space) as handle:
        record = handle.get(key, pack=pack_id, run=run, lines=lines, symbol=symbol)
    is_as_asked = record.key == key and not record.lines and pack_id is None
    if not as_json and not is_as_asked:
        warn(_provenance_text(record))
    end = "" if record.text.endswith("\n") else "\n"
    say_result(record, record.text, as_json=as_json, end=end)


def _provenance_text(record: pinpack.Record) -> str:
    lines = record.lines and f"lines {describe_lines(record)}"
    details = (record.key, f"version {record.version} ({record.status})", record.symbol, lines)
    return " · ".join(detail for detail in details if detail)


@app.command()
def history(
    key: RecordArgument,
    pack_id: PackOption = None,
    run: OwnRunOption = None,
    caller: AsOption = None,
    groups: GroupsOption = None,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print every version of a key, oldest first."""
    with opened(store, caller, groups, space=space) as handle:
        records = handle.history(key, pack=pack_id, run=run)
    say_result(records, "\n".join(map(_version_text, records)), as_json=as_json)


def _version_text(record: pinpack.Record) -> str:
    when = record.time.isoformat(timespec="seconds")
    status = ": ".join(filter(None, (record.status, record.reason)))
    line = f"version {record.version} ({status}) · seq {record.seq} · {record.author} · {when}"
    text = record.text.rstrip() or "(removed at its source)"
    return line + "\n" + indent(text, "    ")


@app.command()
def why(
    key: RecordArgument,
    pack_id: PackOption = None,
    run: OwnRunOption = None,
    symbol: Annotated[str | None, Option(metavar="NAME", help="Only the commits that changed this definition.")] = None,
    caller: AsOption = None,
    groups: GroupsOption = None,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the records that led to this one, and those that came of it."""
    with opened(store, caller, groups, space=space) as handle:
        lineage = handle.why(key, pack=pack_id, run=run, symbol=symbol)
    say_result(lineage, _lineage_text(lineage), as_json=as_json)


def _lineage_text(lineage: Lineage) -> str:
    paragraphs = [_chain_text(chain, lineage) for chain in lineage.chains]
    if not lineage.complete:
        paragraphs.append("More records are linked; these are the nearest and the newest.")
    subject = f"{lineage.symbol} in {lineage.key}" if lineage.symbol else lineage.key
    return "\n\n".join(paragraphs) or f"Nothing that you may read is linked to {subject}."


def _chain_text(chain: Sequence[str], lineage: Lineage) -> str:
    records = {record.key: record for record in lineage.records}
    links = {frozenset((edge.near, edge.far)): edge.by for edge in lineage.edges}
    lines = [" -> ".join(records[key].kind for key in chain)]
    previous = None
    for key in chain:
        if previous:
            link = links[frozenset((previous, key))]
            lines.append(f"    | {link}")
        record = records[key]
        # A file's record has the author of its last commit, who may have written little of it.
        author = "" if record.kind == "code" else f", by {record.author}"
        lines.append(f"  {record.day} {record.kind} {key}{author}")
        lines.append("    " + shorten(record.text[:_SHORTENED_CHARS], _LINEAGE_PREVIEW_CHARS, placeholder=" …"))
        previous = key
    return "\n".join(lines)


@app.command("why-not")
def why_not(
    pack_id: Annotated[str, Argument(help="The pack's id, or its start. `pinpack audit` lists the packs.")],
    key: Annotated[str, Argument(help="A key, a file's path or its end, or a commit's hash.")],
    version: Annotated[int | None, Option(help="By default, the version that the pack would have recalled.")] = None,
    caller: AsOption = None,
    groups: GroupsOption = None,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say why a pack lacks a record."""
    with opened(store, caller, groups, space=space) as handle:
        answer = handle.why_not(pack_id, key, version=version)
    lines = [f"{answer.key}, version {answer.version}: {answer.cause}", indent(str(answer), "  ")]
    if answer.candidate and contributions_text(answer.candidate.contributions):
        lines.append("  Its signals: " + contributions_text(answer.candidate.contributions))
    say_result(answer, "\n".join(lines), as_json=as_json)


@app.command()
def changes(
    after_seq: Annotated[int, Argument(help="The last seq that you have seen.")] = 0,
    run: Annotated[str | None, Option(metavar="NAME", help="Only this run's.")] = None,
    author: Annotated[str | None, Option(metavar="NAME", help="Only this author's.")] = None,
    limit: Annotated[int, Option(help="How many to list.")] = 100,
    caller: AsOption = None,
    groups: GroupsOption = None,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """List what was written after a seq."""
    with opened(store, caller, groups, space=space) as handle:
        page = handle.changes(after_seq, run=run, author=author, limit=limit)
    if as_json:
        say_json(page)
        return
    for record in page.records:
        say(f"{record.seq}  {record.key} ({record.status})  {record.author}: {record.text[:_CHANGE_PREVIEW_CHARS]!r}")
    if page.last_seq < page.position.head_seq:
        warn(f"There is more. Go on after {page.last_seq}.")
