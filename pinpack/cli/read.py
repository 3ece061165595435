"""The verbs that read a store."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from textwrap import indent, shorten
from typing import Annotated

from typer import Argument, Option

import pinpack
from pinpack.cli.app import (
    AsOption,
    GroupsOption,
    JsonOption,
    RerankerOption,
    StoreOption,
    app,
    names,
    opened,
)
from pinpack.cli.head_start import head_start
from pinpack.cli.output import harmless, plural, say, say_json, say_result, warn
from pinpack.core.line_ranges import describe_lines
from pinpack.core.tokens import count_tokens
from pinpack.ledger.lineage import Lineage
from pinpack.packing.request import DEFAULT_BUDGET, Overflow
from pinpack.store import DEFAULT_STORE

SourcesOption = Annotated[list[str] | None, Option("--source", metavar="NAME", help="Only this source. Repeatable.")]
KindsOption = Annotated[list[str] | None, Option("--kind", metavar="KIND", help="Only this kind. Repeatable.")]
AuthorsOption = Annotated[list[str] | None, Option("--author", metavar="NAME", help="Only this author. Repeatable.")]
KeysOption = Annotated[
    list[str] | None,
    Option("--key", "--path", metavar="GLOB", help="Only keys or paths like 'src/**' or '*.py'. Repeatable."),
]
ExcludeKeysOption = Annotated[
    list[str] | None,
    Option("--exclude-key", "--exclude-path", metavar="GLOB", help="Not these keys or paths. Repeatable."),
]
ExcludeKindsOption = Annotated[
    list[str] | None, Option("--exclude-kind", metavar="KIND", help="Not this kind. Repeatable.")
]
ExcludeSourcesOption = Annotated[
    list[str] | None, Option("--exclude-source", metavar="NAME", help="Not this source. Repeatable.")
]
RecordArgument = Annotated[
    str, Argument(help="A key, a file's path or its end, a commit's hash, or with --pack a citation's number.")
]
PackOption = Annotated[str | None, Option("--pack", metavar="PACK_ID", help="The pack that has the citation.")]
SinceOption = Annotated[str | None, Option(metavar="TIME", help="Only from this time on, in ISO 8601.")]
UntilOption = Annotated[str | None, Option(metavar="TIME", help="Only up to this time, in ISO 8601.")]
AsOfOption = Annotated[str | None, Option(metavar="TIME", help="Recall what was true at this time.")]
ExplainOption = Annotated[bool, Option("--explain", help="Say how each candidate scored, and what became of it.")]
_EXPLAINED_MISSES = 10

_LEAST_SHOWN_CONTRIBUTION = 0.1
_SEARCH_PREVIEW_CHARS = 240
_LINEAGE_PREVIEW_CHARS = 200
_CHANGE_PREVIEW_CHARS = 80
_SHORTENED_CHARS = 2000  # `shorten` splits all of a text into words, so it is given only the start of a long one.


@app.command()
def pack(
    query: Annotated[str, Argument(help="What the pack is for. Leave it out for pins alone.")] = "",
    budget: Annotated[int, Option(help="The most tokens that the pack may take.")] = DEFAULT_BUDGET,
    min_seq: Annotated[int | None, Option(help="Pin every record from this seq on.")] = None,
    run: Annotated[str | None, Option(help="Pin only this run's records.")] = None,
    overflow: Annotated[Overflow, Option(help="What to do when the pins don't fit.")] = "error",
    max_chars: Annotated[int | None, Option(help="The most characters that the pack may take.")] = None,
    after: Annotated[str | None, Option(metavar="PACK_ID", help="Hold only what is new since that pack.")] = None,
    snapshot: Annotated[str | None, Option(help="Replay the store as an earlier pack saw it.")] = None,
    history_share: Annotated[float | None, Option(help="The most of the fill for events, from 0 to 1.")] = None,
    as_of: AsOfOption = None,
    sources: SourcesOption = None,
    kinds: KindsOption = None,
    authors: AuthorsOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    keys: KeysOption = None,
    exclude_keys: ExcludeKeysOption = None,
    exclude_kinds: ExcludeKindsOption = None,
    exclude_sources: ExcludeSourcesOption = None,
    explain: ExplainOption = False,
    show_id: Annotated[
        bool, Option("--show-id", help="Print the pack's id on standard error, also if that is no terminal.")
    ] = False,
    reranker: RerankerOption = None,
    caller: AsOption = None,
    groups: GroupsOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Print one block of context: the pins, and what bears on the query."""
    index_opening = head_start(store) if query.strip() else nullcontext()  # Pins alone need no index.
    with index_opening, opened(store, caller, groups, reranker=reranker) as handle:
        make = partial(
            handle.pack,
            query,
            budget=budget,
            min_seq=min_seq,
            run=run,
            overflow=overflow,
            max_chars=max_chars,
            snapshot=snapshot,
            as_of=as_of,
            sources=sources,
            kinds=names(kinds),
            authors=authors,
            since=since,
            until=until,
            keys=keys,
            exclude_keys=exclude_keys,
            exclude_kinds=names(exclude_kinds),
            exclude_sources=exclude_sources,
            explain=explain,
            history_share=history_share,
            after=after,
        )
        result = make()
        if not as_json and harmless(result.text) != result.text:
            result = make(tokenizer=lambda text: count_tokens(harmless(text)))  # What is printed must fit.
    if as_json:
        say_json(result)
        return
    say(result.text, end="")
    _print_explanation(result)
    if show_id or sys.stderr.isatty():
        warn(f"{result.tokens:,} of {budget:,} tokens, {plural(len(result.items), 'item')}, id {result.id}")
    if not result.complete:
        warn(f"The pins are not complete. Go on with --min-seq {result.next_min_seq}.")


def _print_explanation(pack: pinpack.Pack) -> None:
    candidates = pack.explanation or []
    kept = [candidate for candidate in candidates if candidate.kept]
    missed = [candidate for candidate in candidates if not candidate.kept]
    for candidate in kept + missed[:_EXPLAINED_MISSES]:
        warn(f"{candidate.score:.2f} {candidate.key} (chunk {candidate.position}): {candidate.reason}")
        warn("     " + _contributions_text(candidate.contributions))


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
    keys: KeysOption = None,
    exclude_keys: ExcludeKeysOption = None,
    exclude_kinds: ExcludeKindsOption = None,
    exclude_sources: ExcludeSourcesOption = None,
    explain: ExplainOption = False,
    reranker: RerankerOption = None,
    caller: AsOption = None,
    groups: GroupsOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """List the records that best match a query."""
    with opened(store, caller, groups, reranker=reranker) as handle:
        items = handle.search(
            query,
            limit=limit,
            as_of=as_of,
            sources=sources,
            kinds=names(kinds),
            authors=authors,
            since=since,
            until=until,
            keys=keys,
            exclude_keys=exclude_keys,
            exclude_kinds=names(exclude_kinds),
            exclude_sources=exclude_sources,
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
    provenance = (author, str(item.time.date()), item.title, item.locator)
    say(f"{item.citation}. {item.key}  ({item.score:.2f})")
    say("   " + " · ".join(filter(None, provenance)))
    say("   " + shorten(item.text, _SEARCH_PREVIEW_CHARS, placeholder=" …"))
    if item.contributions:
        say("   " + _contributions_text(item.contributions))


def _contributions_text(contributions: dict[str, float]) -> str:
    strongest_first = sorted(contributions.items(), key=lambda pair: -abs(pair[1]))
    parts = []
    for name, value in strongest_first:
        if name != "base" and abs(value) >= _LEAST_SHOWN_CONTRIBUTION:
            parts.append(f"{name} {value:+.1f}")
    return ", ".join(parts)


@app.command()
def get(
    key: RecordArgument,
    pack_id: PackOption = None,
    lines: Annotated[str | None, Option(metavar="FIRST-LAST", help="Only these lines, or this one.")] = None,
    symbol: Annotated[str | None, Option(metavar="NAME", help="Only this definition, or this heading's text.")] = None,
    caller: AsOption = None,
    groups: GroupsOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Print the current version of a record, or the one that a pack cited."""
    with opened(store, caller, groups) as handle:
        record = handle.get(key, pack=pack_id, lines=lines, symbol=symbol)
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
    caller: AsOption = None,
    groups: GroupsOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Print every version of a key, oldest first."""
    with opened(store, caller, groups) as handle:
        records = handle.history(key, pack=pack_id)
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
    symbol: Annotated[str | None, Option(metavar="NAME", help="Only the commits that changed this definition.")] = None,
    caller: AsOption = None,
    groups: GroupsOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Print the records that led to this one, and those that came of it."""
    with opened(store, caller, groups) as handle:
        lineage = handle.why(key, pack=pack_id, symbol=symbol)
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
        lines.append(f"  {record.time.date()} {record.kind} {key}{author}")
        lines.append("    " + shorten(record.text[:_SHORTENED_CHARS], _LINEAGE_PREVIEW_CHARS, placeholder=" …"))
        previous = key
    return "\n".join(lines)


@app.command()
def changes(
    after_seq: Annotated[int, Argument(help="The last seq that you have seen.")] = 0,
    run: Annotated[str | None, Option(metavar="NAME", help="Only this run's.")] = None,
    limit: Annotated[int, Option(help="How many to list.")] = 100,
    caller: AsOption = None,
    groups: GroupsOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """List what was written after a seq."""
    with opened(store, caller, groups) as handle:
        page = handle.changes(after_seq, run=run, limit=limit)
    if as_json:
        say_json(page)
        return
    for record in page.records:
        say(f"{record.seq}  {record.key} ({record.status})  {record.author}: {record.text[:_CHANGE_PREVIEW_CHARS]!r}")
    if page.last_seq < page.position.head_seq:
        warn(f"There is more. Go on after {page.last_seq}.")
