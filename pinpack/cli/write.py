"""The verbs that change a store's records."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import pinpack
from pinpack.cli.app import (
    AsOption,
    GroupsOption,
    JsonOption,
    KeyArgument,
    ModelOption,
    ReadersOption,
    ResidentOption,
    SpaceOption,
    StoreOption,
    WaitOption,
    app,
    json_in,
    names,
    opened,
)
from pinpack.cli.output import plural, progress_bar, say, say_result, warn
from pinpack.core.defaults import DEFAULT_STORE
from pinpack.core.errors import InvalidInput
from pinpack.core.validation import draft_from
from pinpack.ingest.formats.decoding import decode
from pinpack.maintenance.forget import leave_unscrubbed
from pinpack.maintenance.resident import start_resident
from pinpack.store.write import decision_text

# A resident that is started for a scrub stays this long after it, since erasures often come in a row.
_SCRUBBER_IDLE_SECONDS = 5

RunPrivateOption = Annotated[
    bool | None, Option("--run-private/--no-run-private", help="Keep the key for its run, apart from other runs'.")
]


@app.command()
def write(
    text: Annotated[str | None, Argument(help="The text, or - to read it from standard input.")] = None,
    key: Annotated[str | None, Option(help="Its identity. Writing a key again makes the next version.")] = None,
    kind: Annotated[str | None, Option(help="event, message, fact, decision, goal, ...")] = None,
    source: Annotated[str | None, Option(help="Where it comes from.")] = None,
    author: Annotated[str | None, Option(help="Who said it.")] = None,
    run: Annotated[str | None, Option(help="The task that it belongs to.")] = None,
    thread: Annotated[str | None, Option(help="The conversation that it belongs to.")] = None,
    time: Annotated[str | None, Option(help="When it happened, in ISO 8601. By default, now.")] = None,
    title: Annotated[str | None, Option(help="A title, searched with the text.")] = None,
    url: Annotated[str | None, Option(help="Where the original is.")] = None,
    readers: ReadersOption = None,
    valid_until: Annotated[str | None, Option(help="When it expires, in ISO 8601.")] = None,
    standing: Annotated[bool | None, Option("--standing/--no-standing", help="Lead every pack of its run.")] = None,
    expect_version: Annotated[int | None, Option(help="Fail unless the key is at this version; 0 for new.")] = None,
    idempotency_key: Annotated[str | None, Option(help="A repeat with this value writes nothing.")] = None,
    ttl: Annotated[str | None, Option(help="How long after its time it expires, such as 15m, 2h or 7d.")] = None,
    derived_from: Annotated[list[str] | None, Option(metavar="KEY", help="What it rests on. Repeatable.")] = None,
    replaces: Annotated[list[str] | None, Option(metavar="KEY", help="What it makes outdated. Repeatable.")] = None,
    mentions: Annotated[list[str] | None, Option(metavar="KEY", help="What else it is about. Repeatable.")] = None,
    run_private: RunPrivateOption = None,
    metadata: Annotated[str | None, Option(metavar="JSON", help="Fields of your own, as an object.")] = None,
    value: Annotated[
        str | None, Option(metavar="JSON", help="Its value. Without a text, that is made from this.")
    ] = None,
    wait: WaitOption = True,
    model: ModelOption = None,
    caller: AsOption = None,
    groups: GroupsOption = None,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Store one record, and print its seq, key and version."""
    if text == "-":
        text = decode(sys.stdin.buffer.read())
    fields: dict[str, Any] = {
        "text": text,
        "key": key,
        "kind": kind,
        "source": source,
        "author": author,
        "run": run,
        "thread": thread,
        "time": time,
        "title": title,
        "url": url,
        "readers": names(readers),
        "valid_until": valid_until,
        "standing": standing,
        "expect_version": expect_version,
        "idempotency_key": idempotency_key,
        "ttl": ttl,
        "derived_from": derived_from,
        "replaces": replaces,
        "mentions": mentions,
        "run_private": run_private,
        "metadata": json_in(metadata, "--metadata"),
        "value": json_in(value, "--value"),
    }
    draft_from(fields)  # Checked before the store is opened, so that a mistake doesn't leave an empty one behind.
    with opened(store, caller, groups, space=space, create=True, model=model) as handle:
        if wait:
            handle.check_model()
        receipt = handle.write(**fields)
        print_receipt(receipt, as_json=as_json)
        if wait:
            wait_for_vectors(handle)


def print_receipt(receipt: pinpack.Receipt, *, as_json: bool) -> None:
    text = f"seq {receipt.seq}, key {receipt.key}, version {receipt.version}"
    if not receipt.won:
        text += f" (it did not win: {receipt.reason})"
    say_result(receipt, text, as_json=as_json)


@app.command("wait")
def wait_command(store: StoreOption = DEFAULT_STORE, space: SpaceOption = None, as_json: JsonOption = False) -> None:
    """Embed whatever still lacks its vector."""
    with opened(store, space=space) as handle:
        wait_for_vectors(handle)
        covered_seq = handle.position().covered_seq
    say_result({"covered_seq": covered_seq}, f"Embedded up to seq {covered_seq}.", as_json=as_json)


def wait_for_vectors(handle: pinpack.Store) -> None:
    try:
        with progress_bar("Embedding", "Packs already find all of it by keywords. Ctrl-C loses nothing.") as progress:
            handle.wait(progress=progress)
    except KeyboardInterrupt:
        warn("Stopped. What was written is safe, and `pinpack wait` embeds the rest.")
        raise


@app.command()
def decide(
    chosen: Annotated[str, Argument(help="What was chosen.")],
    why: Annotated[str, Option(help="The reason.")],
    rejected: Annotated[
        list[str] | None, Option(metavar="'OPTION: REASON'", help="What was not chosen, and why. Repeatable.")
    ] = None,
    key: Annotated[str | None, Option(help="Its identity, for a later decision to replace.")] = None,
    run: Annotated[str | None, Option(help="The task that it belongs to.")] = None,
    derived_from: Annotated[list[str] | None, Option(metavar="KEY", help="What it rests on. Repeatable.")] = None,
    readers: ReadersOption = None,
    run_private: RunPrivateOption = None,
    caller: AsOption = None,
    groups: GroupsOption = None,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Record a decision, which packs then hold whole or not at all."""
    options = dict(_option_and_reason(text) for text in rejected or ())
    decision_text(chosen, why, options)  # Checked before the store is opened, so that a mistake makes none.
    with opened(store, caller, groups, space=space, create=True) as handle:
        receipt = handle.decide(
            chosen,
            why=why,
            rejected=options,
            key=key,
            run=run,
            derived_from=derived_from,
            readers=names(readers),
            run_private=run_private,
        )
    print_receipt(receipt, as_json=as_json)


def _option_and_reason(text: str) -> tuple[str, str]:
    option, separator, reason = text.partition(": ")
    if not separator:
        raise InvalidInput(f"--rejected {text!r} has no reason. Write it like this: 'MySQL: it has no JSONB'.")
    return option, reason


@app.command()
def settle(
    key: KeyArgument,
    version: Annotated[int, Argument(help="The contested version that is right.")],
    expect_version: Annotated[int | None, Option(help="Refuse if a later side than this one has come.")] = None,
    caller: AsOption = None,
    groups: GroupsOption = None,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """End a contest over a key in favour of one version."""
    with opened(store, caller, groups, space=space) as handle:
        print_receipt(handle.settle(key, version, expect_version=expect_version), as_json=as_json)


@app.command()
def scratch(
    key: Annotated[str, Argument(help="Its name within the run.")],
    run: Annotated[str, Option(help="The task that it belongs to.")],
    value: Annotated[str | None, Argument(help="JSON to keep. Leave it out to read.")] = None,
    ttl: Annotated[str, Option(help="How long to keep it, such as 15m, 2h or 7d.")] = "1d",
    caller: AsOption = None,
    groups: GroupsOption = None,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
) -> None:
    """Keep a run's intermediate result, or print it."""
    parsed = json_in(value, "The value")
    with opened(store, caller, groups, space=space, create=value is not None) as handle:
        if value is None:
            say(json.dumps(handle.get_scratch(key, run=run)))
        else:
            receipt = handle.put_scratch(key, parsed, run=run, ttl=ttl)
            warn(f"Kept as {receipt.key}.")


@app.command()
def retire(
    key: KeyArgument,
    run: Annotated[str | None, Option(metavar="NAME", help="Prefer this run's own key to the shared one.")] = None,
    expect_version: Annotated[int | None, Option(help="Fail unless the key is at this version.")] = None,
    caller: AsOption = None,
    groups: GroupsOption = None,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a key no longer current, and keep its history."""
    with opened(store, caller, groups, space=space) as handle:
        print_receipt(handle.retire(key, run=run, expect_version=expect_version), as_json=as_json)


@app.command()
def forget(
    key: Annotated[str | None, Argument(help="A record's key.")] = None,
    author: Annotated[str | None, Option(metavar="NAME", help="All that this author wrote.")] = None,
    run: Annotated[str | None, Option(metavar="NAME", help="All of this run.")] = None,
    source: Annotated[str | None, Option(metavar="NAME", help="All from this source.")] = None,
    wait: Annotated[bool, Option(help="Wait until the bytes are gone from the files.")] = True,
    resident: ResidentOption = True,
    caller: AsOption = None,
    groups: GroupsOption = None,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Erase the versions that match all that is given, and what was derived from them, from every file of the store."""
    with opened(store, caller, groups, space=space) as handle:
        erased = handle.forget(key, author=author, run=run, source=source, wait=wait)
        # A resident watches the default space only, so another is scrubbed before this command ends.
        if not wait and resident and "://" not in store and space is None:
            start_resident(Path(handle.location), _SCRUBBER_IDLE_SECONDS)
            leave_unscrubbed(handle._local)
    say_result({"erased": erased}, f"Erased {plural(erased, 'record')}.", as_json=as_json)
