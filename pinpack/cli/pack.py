"""The verb `pack`, and the options that it shares with `search`."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from typing import Annotated

from typer import Argument, Option

import pinpack
from pinpack.adapters.guest import Guest
from pinpack.cli.app import (
    AsOption,
    GroupsOption,
    JsonOption,
    MarginOption,
    RerankerOption,
    SpaceOption,
    StoreOption,
    app,
    json_in,
    names,
    opened,
    require_caller,
)
from pinpack.cli.head_start import head_start
from pinpack.cli.output import harmless, plural, say, say_json, warn
from pinpack.core.defaults import DEFAULT_BUDGET, DEFAULT_STORE, Overflow
from pinpack.core.tokens import count_tokens
from pinpack.packer.pack import Pack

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
WhereOption = Annotated[
    str | None, Option(metavar="JSON", help="""Only this metadata, as in '{"plan": "pro", "seats": {"$gt": 9}}'.""")
]
SinceOption = Annotated[str | None, Option(metavar="TIME", help="Only from this time on, in ISO 8601.")]
UntilOption = Annotated[str | None, Option(metavar="TIME", help="Only up to this time, in ISO 8601.")]
AsOfOption = Annotated[str | None, Option(metavar="TIME", help="Recall what was true at this time.")]
TimezoneOption = Annotated[
    str | None, Option(metavar="ZONE", help="When days begin: a name such as Europe/Berlin, or -07:00. By default UTC.")
]
ExplainOption = Annotated[bool, Option("--explain", help="Say how each candidate scored, and what became of it.")]

_EXPLAINED_MISSES = 10
_LEAST_SHOWN_CONTRIBUTION = 0.1


@app.command()
def pack(
    query: Annotated[str, Argument(help="What the pack is for. Leave it out for pins alone.")] = "",
    budget: Annotated[int, Option(help="The most tokens that the pack may take.")] = DEFAULT_BUDGET,
    min_seq: Annotated[int | None, Option(help="Pin every record from this seq on.")] = None,
    run: Annotated[str | None, Option(help="Pin only this run's records.")] = None,
    overflow: Annotated[Overflow, Option(help="What to do when the pins don't fit.")] = "error",
    max_chars: Annotated[int | None, Option(help="The most characters that the pack may take.")] = None,
    after: Annotated[str | None, Option(metavar="PACK_ID", help="Hold only what is new since that pack.")] = None,
    conversation: Annotated[
        str | None, Option(metavar="NAME", help="Hold only what is new since your last pack under this name.")
    ] = None,
    afresh: Annotated[bool, Option("--afresh", help="Forget what the conversation has been shown.")] = False,
    idempotency_key: Annotated[
        str | None, Option(help="In a conversation, a repeat with this value takes the last pack's place.")
    ] = None,
    skip_pins: Annotated[
        list[str] | None, Option(metavar="WHAT", help="Don't pin these: ingested, prompts. Repeatable.")
    ] = None,
    about: Annotated[
        list[str] | None, Option(metavar="PATH", help="Begin with the decisions linked to this file. Repeatable.")
    ] = None,
    margin: MarginOption = None,
    max_bytes: Annotated[int | None, Option(help="The most bytes of UTF-8 that the pack may take.")] = None,
    snapshot: Annotated[str | None, Option(help="Replay the store as an earlier pack saw it.")] = None,
    history_share: Annotated[float | None, Option(help="The most of the fill for events, from 0 to 1.")] = None,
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
    show_metadata: Annotated[
        list[str] | None, Option(metavar="FIELD", help="Show this field in the labels; '*' for all. Repeatable.")
    ] = None,
    explain: ExplainOption = False,
    show_id: Annotated[
        bool, Option("--show-id", help="Print the pack's id on standard error, also if that is no terminal.")
    ] = False,
    reranker: RerankerOption = None,
    caller: AsOption = None,
    groups: GroupsOption = None,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print one block of context: the pins, and what bears on the query."""
    require_caller(caller, groups)

    @contextmanager
    def open_own() -> Iterator["pinpack.Store"]:
        index_opening = head_start(store, space) if query.strip() else nullcontext()  # Pins alone need no index.
        with index_opening, opened(store, caller, groups, space=space, reranker=reranker) as handle:
            yield handle

    # The holder of the index doesn't have this command's reranker.
    opening = open_own() if reranker else closing(Guest(store, caller, names(groups) or (), open_own, space))
    with opening as handle:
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
            timezone=timezone,
            keys=keys,
            exclude_keys=exclude_keys,
            exclude_kinds=names(exclude_kinds),
            exclude_sources=exclude_sources,
            where=json_in(where, "--where"),
            show_metadata=names(show_metadata),
            explain=explain,
            history_share=history_share,
            after=after,
            conversation=conversation,
            afresh=afresh,
            idempotency_key=idempotency_key,
            skip_pins=names(skip_pins),
            about=about,
            margin=margin,
            max_bytes=max_bytes,
        )
        # Control characters are printed as pictures, which can take more tokens. If they do, the pack is made again
        # and counted as it is printed. A conversation advances with the first pack, so the second must not be the one
        # that fails on its budget: there, the first is counted as printed.
        has_one_try = conversation and overflow == "error" and not as_json
        result = make(tokenizer=_printed_tokens) if has_one_try else make()
        if not as_json and _printed_tokens(result.text) > result.tokens:
            result = make(snapshot=result.snapshot, tokenizer=_printed_tokens)
    if as_json:
        say_json(result)
        return
    say(result.text, end="")
    _print_explanation(result)
    if show_id or sys.stderr.isatty():
        warn(f"{result.tokens:,} of {budget:,} tokens, {plural(len(result.items), 'item')}, id {result.id}")
    if not result.complete:
        paging = " --overflow page" if overflow == "newest" else ""
        warn(f"The pins are not complete. Go on with --min-seq {result.next_min_seq}{paging}.")


def _printed_tokens(text: str) -> int:
    return count_tokens(harmless(text))


def _print_explanation(pack: Pack) -> None:
    candidates = pack.explanation or []
    kept = [candidate for candidate in candidates if candidate.kept]
    missed = [candidate for candidate in candidates if not candidate.kept]
    for candidate in kept + missed[:_EXPLAINED_MISSES]:
        warn(f"{candidate.score:.2f} {candidate.key} (chunk {candidate.position}): {candidate.reason}")
        warn("     " + contributions_text(candidate.contributions))


def contributions_text(contributions: dict[str, float]) -> str:
    strongest_first = sorted(contributions.items(), key=lambda pair: -abs(pair[1]))
    parts = []
    for name, value in strongest_first:
        if name != "base" and abs(value) >= _LEAST_SHOWN_CONTRIBUTION:
            parts.append(f"{name} {value:+.1f}")
    return ", ".join(parts)
