"""The verbs that look after a store: its status, rules, model, size, copies and repairs."""

import json
import logging
import sys
from contextlib import ExitStack
from typing import IO, TYPE_CHECKING, Annotated, Any, cast

from typer import Argument, Exit, Option

from pinpack.cli.app import JsonOption, ModelOption, SpaceOption, StoreOption, WaitOption, app, opened
from pinpack.cli.output import JsonOutput, plural, progress_bar, say, say_json, say_result, warn
from pinpack.core.defaults import DEFAULT_SPACE, DEFAULT_STORE
from pinpack.core.errors import InvalidInput, ModelError
from pinpack.ledger.db.export_file import reading_export
from pinpack.store.rules_file import read_rules

if TYPE_CHECKING:
    from pinpack.maintenance.doctor import Checkup

log = logging.getLogger("pinpack")


@app.command()
def status(store: StoreOption = DEFAULT_STORE, space: SpaceOption = None, as_json: JsonOption = False) -> None:
    """Show what the store holds, and how far embedding has come."""
    with opened(store, space=space) as handle:
        state = handle.status()
    if as_json:
        say_json(state)
        return
    backlog = f"{plural(state.backlog, 'chunk')} to go; `pinpack wait` does it" if state.backlog else "complete"
    rows = {
        "store": state.location,
        **({} if state.space == DEFAULT_SPACE else {"space": state.space}),
        "model": state.model,
        "head seq": str(state.head_seq),
        "records": f"{state.records:,} current, {plural(state.versions, 'version')}, {plural(state.chunks, 'chunk')}",
        "embedding": backlog,
        "scrubbing": f"{plural(state.unscrubbed, 'erasure')} to go" if state.unscrubbed else "complete",
        "quarantine": plural(state.quarantined, "write"),
        "packs": f"{state.packs:,} in the log, {state.packed_tokens:,} tokens, from records of {state.drawn_tokens:,}",
        "rules": str(state.rules),
        "sources": ", ".join(f"{name} ({count:,})" for name, count in state.sources.items()) or "none",
    }
    say("\n".join(f"{name:<11}{value}" for name, value in rows.items()))


@app.command()
def rules(
    file: Annotated[str | None, Argument(help="A TOML file that replaces the rules.")] = None,
    model: ModelOption = None,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Set the rules for readers, half-lives and weights; or, without a file, print them."""
    document = None if file is None else read_rules(file)
    with opened(store, space=space, create=file is not None, model=model if file else None) as handle:
        version = None if document is None else handle.set_rules(document)
        in_force = handle.rules()
    if as_json:
        say_json(in_force)
    elif version is not None:
        say(f"{plural(len(in_force['rule']), 'rule')} in force, as version {version}.")
    else:
        say(_rules_toml(in_force), end="")


def _rules_toml(document: dict[str, Any]) -> str:
    paragraphs = [f"{name} = {value}\n" for name, value in document.items() if name != "rule"]
    for rule in document["rule"]:
        # JSON's strings, numbers and lists are TOML's too.
        lines = [f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in rule.items()]
        paragraphs.append("[[rule]]\n" + "".join(lines))
    return "\n".join(paragraphs) or "# No rules.\n"


@app.command()
def reindex(
    model: Annotated[
        str | None, Option(metavar="NAME", help="Change to this model: a name, a folder, openai:NAME or 'default'.")
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Change the store's embedding model; or, without one, rebuild the index from the kept vectors."""
    with opened(store, space=space) as handle:
        try:
            with progress_bar("Embedding") as progress:
                handle.reindex(model, progress=progress)
        except KeyboardInterrupt:
            warn("Stopped. Run it again to go on from here.")
            raise
        state = handle.status()
    say_result(state, f"Indexed {plural(state.chunks, 'chunk')} with {state.model}.", as_json=as_json)


@app.command()
def compact(
    dry_run: Annotated[bool, Option("--dry-run", help="Report, and change nothing.")] = False,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Drop what the rules' keep_days and keep_versions no longer keep, and expired scratch."""
    with opened(store, space=space) as handle:
        report = handle.compact(dry_run=dry_run)
    if as_json:
        say_json(report)
        return
    counts = {
        "record": report.records,
        "chunk": report.chunks,
        "vector": report.vectors,
        "old rule set": report.rules,
    }
    dropped = ", ".join(plural(count, noun) for noun, count in counts.items() if count)
    verb = "Would drop" if dry_run else "Dropped"
    say(f"{verb} {dropped}: {plural(report.bytes, 'byte')}." if dropped else "There is nothing to drop.")
    if report.spared:
        say(f"Due, but kept for records that depend on them: {report.spared:,}.")


@app.command()
def export(
    file: Annotated[str, Argument(help="The file to write, or - for standard output.")],
    vectors: Annotated[bool, Option(help="Without them the file is smaller, and the copy embeds again.")] = True,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the whole store as JSON Lines, private records included."""
    if file == "-" and as_json:
        raise InvalidInput("The export and the report of --json can't both go to standard output. Name a file.")
    with opened(store, space=space) as handle:
        destination = cast(IO[str], JsonOutput()) if file == "-" else file
        report = handle.export(destination, vectors=vectors)
    summary = f"Exported {plural(report.records, 'record')}, up to seq {report.head_seq}."
    if file == "-":
        warn(summary)  # Standard output holds the export.
    else:
        say_result(report, summary, as_json=as_json)


@app.command("import")
def import_(
    file: Annotated[str, Argument(help="A file made by export, or - for standard input.")],
    wait: WaitOption = True,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a new or empty store a copy of an exported one."""
    source = sys.stdin.buffer if file == "-" else file
    # The file is checked before the store is opened, so that a bad file leaves no empty store behind.
    with reading_export(source) as staged, ExitStack() as stack:
        try:
            handle = stack.enter_context(opened(store, space=space, create=True, model=staged.model))
        except ModelError as error:  # The import brings its model either way, and `reindex` can then change it.
            log.debug("The store is opened without the export's model: %s.", type(error).__name__)
            handle = stack.enter_context(opened(store, space=space, create=True))
        report = handle.import_(staged)
        summary = f"Imported {plural(report.records, 'record')}, up to seq {report.head_seq}, for {report.model}."
        say_result(report, summary, as_json=as_json)
        if wait:
            with progress_bar("Embedding") as progress:
                handle.wait(progress=progress)


@app.command()
def doctor(
    check_only: Annotated[bool, Option("--check-only", help="Report, and don't repair.")] = False,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check the store, and repair its index, vectors and journal. Exits with 1 if a problem is left."""
    with opened(store, space=space) as handle:
        checkup = handle.doctor(repair=not check_only)
    say_result(checkup, _checkup_text(checkup), as_json=as_json)
    raise Exit(0 if checkup.healthy else 1)


def _checkup_text(checkup: "Checkup") -> str:
    lines = []
    for part in checkup.checked:
        findings = [finding for finding in checkup.findings if finding.part == part]
        if not findings:
            lines.append(f"{part:<9}ok")
        for finding in findings:
            state = "repaired" if finding.repaired else "PROBLEM"
            lines.append(f"{part:<9}{state:<10}{finding.problem} {finding.remedy}")
    left = sum(not finding.repaired for finding in checkup.findings)
    lines.append(f"{plural(left, 'problem')} left." if left else "The store is healthy.")
    return "\n".join(lines)


@app.command()
def backup(
    folder: Annotated[str, Argument(help="A new or empty folder.")],
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Copy the store while it is in use, private records included. The copy opens as a store."""
    with opened(store, space=space) as handle:
        made = handle.backup(folder)
    summary = f"Backed up to seq {made.head_seq} in {made.location}: {plural(made.bytes, 'byte')}."
    say_result(made, summary, as_json=as_json)
