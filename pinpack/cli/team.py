"""The verbs for a team on one store: API keys, limits, the quarantine, the audit log and reverting."""

import json
from dataclasses import asdict
from textwrap import indent
from typing import Annotated, Any

import typer
from typer import Argument, Option

from pinpack.cli.app import (
    GroupsOption,
    JsonOption,
    SpaceOption,
    StoreOption,
    app,
    names,
    opened,
)
from pinpack.cli.output import plural, say_result, warn
from pinpack.cli.write import print_receipt
from pinpack.core.access import Role, Trust
from pinpack.core.defaults import DEFAULT_STORE
from pinpack.core.records import Record
from pinpack.core.reserved_keys import intended_key
from pinpack.ledger.team.logged_pack import LoggedPack

keys_app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
quarantine_app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(keys_app, name="keys", help="Make, list and revoke API keys.")
app.add_typer(quarantine_app, name="quarantine", help="Review what untrusted keys have written.")
SeqArgument = Annotated[int, Argument(help="Its seq, as `list` shows it.")]

_QUERY_PREVIEW_CHARS = 80
_REVIEWED_FIELDS = (
    "kind",
    "source",
    "run",
    "thread",
    "time",
    "valid_until",
    "title",
    "url",
    "readers",
    "replaces",
    "metadata",
    "value",
)


@keys_app.command("create")
def create_key(
    name: Annotated[str, Argument(help="The caller that the key stands for.")],
    groups: GroupsOption = None,
    role: Annotated[Role, Option(help="What it may do. Each includes those before it.")] = "write",
    trust: Annotated[Trust | None, Option(help="By default normal, and trusted for ingest and admin.")] = None,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a key and print it. It is not shown again."""
    with opened(store, space=space, create=True) as handle:
        api_key = handle.create_key(name, groups=names(groups) or (), role=role, trust=trust)
    say_result(api_key, api_key.secret or "", as_json=as_json)


@keys_app.command("list")
def list_keys(store: StoreOption = DEFAULT_STORE, space: SpaceOption = None, as_json: JsonOption = False) -> None:
    """List the keys, without their secrets."""
    with opened(store, space=space) as handle:
        api_keys = handle.list_keys()
    lines = []
    for api_key in api_keys:
        groups = ", ".join(api_key.groups) or "none"
        line = f"{api_key.id}  {api_key.name}  {api_key.role}, {api_key.trust}  groups: {groups}"
        if api_key.revoked:
            line += f"  revoked {api_key.revoked.date()}"
        lines.append(line)
    say_result(api_keys, "\n".join(lines) or "There are no keys.", as_json=as_json)


@keys_app.command("revoke")
def revoke_key(
    key: Annotated[str, Argument(metavar="ID|NAME", help="One key's id, or a name for all of its keys.")],
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Revoke keys, at once."""
    with opened(store, space=space) as handle:
        count = handle.revoke_key(key)
    say_result({"revoked": count}, f"Revoked {plural(count, 'key')}.", as_json=as_json)


@app.command()
def limits(
    caller: Annotated[str | None, Option(metavar="NAME", help="Limit this key's name; '*' for each.")] = None,
    run: Annotated[str | None, Option(metavar="NAME", help="Limit this run; '*' for each.")] = None,
    tokens: Annotated[int | None, Option(help="Tokens packed, in all.")] = None,
    tokens_per_minute: Annotated[int | None, Option(help="Tokens packed.")] = None,
    requests_per_minute: Annotated[int | None, Option(help="Calls of any kind.")] = None,
    writes_per_minute: Annotated[int | None, Option(help="Records written.")] = None,
    repeats_per_minute: Annotated[int | None, Option(help="Calls with the very same arguments.")] = None,
    deadline: Annotated[str | None, Option(metavar="TIME", help="Refuse every call from then on.")] = None,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Replace the hard limits of a caller or a run, and print all limits. With no limit given, theirs are lifted."""
    options: dict[str, Any] = {
        "caller": caller,
        "run": run,
        "tokens": tokens,
        "tokens_per_minute": tokens_per_minute,
        "requests_per_minute": requests_per_minute,
        "writes_per_minute": writes_per_minute,
        "repeats_per_minute": repeats_per_minute,
        "deadline": deadline,
    }
    given = {name: value for name, value in options.items() if value is not None}
    with opened(store, space=space) as handle:
        if given:
            handle.set_limits(**given)
        in_force = handle.limits()
    lines = []
    for scope, scope_limits in in_force.items():
        settings = [f"{name} {value}" for name, value in asdict(scope_limits).items() if value is not None]
        lines.append(f"{scope}  " + ", ".join(settings))
    say_result(in_force, "\n".join(lines) or "There are no limits.", as_json=as_json)


@quarantine_app.command("list")
def list_quarantine(
    after_seq: Annotated[int, Option(help="Go on after this seq.")] = 0,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the first 100 writes that wait."""
    with opened(store, space=space) as handle:
        records = handle.quarantine(after_seq=after_seq)
    lines = map(_quarantined_text, records)
    say_result(records, "\n".join(lines) or "Nothing waits.", as_json=as_json)


def _quarantined_text(record: Record) -> str:
    """Show the reviewer every field that approval would let in."""
    fields = []
    for name in _REVIEWED_FIELDS:
        value = getattr(record, name)
        names_readers = name == "readers" and value is not None  # Even an empty list of readers has a meaning.
        if value or names_readers:
            fields.append(f"{name}: {value}")
    heading = f"seq {record.seq} · {record.author} · {intended_key(record.key)}"
    return "\n".join([heading, "  " + ", ".join(fields), indent(record.text.rstrip(), "    ")])


@quarantine_app.command()
def approve(
    seq: SeqArgument, store: StoreOption = DEFAULT_STORE, space: SpaceOption = None, as_json: JsonOption = False
) -> None:
    """Let a write in, under a new seq."""
    with opened(store, space=space) as handle:
        print_receipt(handle.approve(seq), as_json=as_json)


@quarantine_app.command()
def reject(
    seq: SeqArgument, store: StoreOption = DEFAULT_STORE, space: SpaceOption = None, as_json: JsonOption = False
) -> None:
    """Erase a write."""
    with opened(store, space=space) as handle:
        erased = handle.reject(seq)
    say_result({"erased": erased}, f"Erased {plural(erased, 'record')}.", as_json=as_json)


@app.command()
def audit(
    pack_id: Annotated[str | None, Argument(help="Print this pack again, as its caller got it.")] = None,
    caller: Annotated[str | None, Option(metavar="NAME", help="Only this caller's packs.")] = None,
    run: Annotated[str | None, Option(metavar="NAME", help="Only this run's.")] = None,
    before: Annotated[str | None, Option(metavar="TIME", help="Only those before this time.")] = None,
    limit: Annotated[int, Option(help="How many to list.")] = 20,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the packs that were made, newest first, or replay one."""
    with opened(store, space=space) as handle:
        if pack_id:
            [logged] = handle.audit(pack_id=pack_id)
            pack = handle.replay(logged.id)
            if not as_json:
                _print_request(logged, is_same=pack.id == logged.id)
            say_result(pack, pack.text, as_json=as_json, end="")
            return
        entries = handle.audit(caller=caller, run=run, before=before, limit=limit)
    lines = []
    for entry in entries:
        size = f"{entry.tokens:,} tokens, {plural(len(entry.items), 'item')}"
        query = entry.request["query"][:_QUERY_PREVIEW_CHARS]
        lines.append(f"{entry.time.isoformat()}  {entry.id}  {entry.caller}  {size}  {query!r}")
    say_result(entries, "\n".join(lines) or "The log has no such packs.", as_json=as_json)


def _print_request(logged: LoggedPack, *, is_same: bool) -> None:
    """This goes to standard error, so that the output is the pack's text alone."""
    groups = ", ".join(logged.groups) or "none"
    warn(f"Made for {logged.caller} (groups: {groups}) at {logged.time.isoformat(timespec='seconds')}.")
    warn(f"Request: {json.dumps(logged.request, ensure_ascii=False)}")
    if not is_same:
        warn("This replay differs. An erasure, a revocation, the caller's tokenizer or another release can cause that.")


@app.command()
def revert(
    authors: Annotated[list[str], Option("--author", metavar="NAME", help="Whose writes to undo. Repeatable.")],
    since: Annotated[int, Option(metavar="SEQ", help="Undo the writes at or after this seq; 1 for all.")],
    dry_run: Annotated[bool, Option("--dry-run", help="Report, and change nothing.")] = False,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Undo an agent's versions, readers and replacements by new versions. Nothing is erased."""
    with opened(store, space=space) as handle:
        report = handle.revert(authors, since, dry_run=dry_run)
    lines = [f"restore  {key}" for key in report.restored]
    lines += [f"retire   {key}" for key in report.retired]
    lines += [f"check    {key} (derived from what the agent wrote, and left as it is)" for key in report.derived]
    restored = plural(len(report.restored), "key")
    if not report.restored and not report.retired:
        lines.append("There is nothing to undo.")
    elif dry_run:
        lines.append(f"Would restore {restored} and retire {len(report.retired):,}.")
    else:
        lines.append(f"Restored {restored} and retired {len(report.retired):,}.")
    say_result(report, "\n".join(lines), as_json=as_json)
