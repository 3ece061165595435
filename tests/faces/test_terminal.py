"""Stored text can't send control characters to the terminal."""

import io
import json
import shutil

import pinpack
from tests.support.builders import put
from tests.support.in_process_cli import printed_by

CONTROLS = set("\x1b\x07\x9b\r\x08\u202e")
TEXT = "gateway \x1b]0;x\x07 \x9b2J \r \x08 \u202e"
NAME = "gateway\u202e"  # A name may hold none of the other controls.


def plant_controls(store):
    """Put the controls in everything that a verb prints, and return a logged pack."""
    fields = dict.fromkeys(("key", "source", "run", "title"), NAME)
    store.set_rules({"rule": [{"key": "gateway*", "policy": "contested"}]})
    store.write(TEXT, key="base")
    for author in (NAME, NAME + "2"):
        store.acting_as(author).write(TEXT + author, **fields, derived_from="base")
    store.put_scratch("k", TEXT, run="r")
    pack = store.acting_as(NAME).pack(TEXT, run=NAME, min_seq=1)
    store.set_limits(caller=NAME, tokens=10**6)
    untrusted = store.with_key(store.create_key(NAME + "3", trust="untrusted").secret)
    untrusted.write(TEXT, title=NAME)
    return pack


def test_no_verb_lets_a_stored_control_character_reach_the_terminal(store, tmp_path, monkeypatch):
    monkeypatch.setenv("PINPACK_STORE", store.location)
    pack = plant_controls(store)
    folder = put(tmp_path / "files", {"gateway\x1b[2J.pdf": b"%PDF-1.4 and no more"})
    verbs_with_json = [
        ("get", NAME),
        ("history", NAME),
        ("search", "gateway"),
        ("pack", "gateway"),
        ("pack", "gateway", "--explain"),
        ("why", NAME),
        ("changes",),
        ("audit",),
        ("audit", pack.id),
        ("status",),
        ("quarantine", "list"),
        ("keys", "list"),
        ("limits",),
        ("ingest", folder),
    ]
    commands = [("scratch", "k", "--run", "r")]
    for verb in verbs_with_json:
        commands += [verb, (*verb, "--json")]
    for command in commands:
        output = printed_by(*command)
        assert "gateway" in output, (command, output)
        assert not CONTROLS & set(output), command

    exported = printed_by("export", "-")
    assert not CONTROLS & set(exported)
    assert not CONTROLS & set(printed_by("settle", NAME, 1))
    assert json.dumps(TEXT)[1:-1] in exported
    without_summary = exported[: exported.rindex("}") + 2]
    with pinpack.open(tmp_path / "copy") as copy:
        copy.import_(io.StringIO(without_summary))
        assert copy.get("base").text == TEXT


def test_a_warning_that_names_a_path_is_harmless_too(cli, store, tmp_path):
    inner = put(tmp_path / "wiki" / "in\x1b[2Jner", {"a.md": "A page."})
    store.ingest(inner.parent)
    store.ingest(inner, readers=["few"])
    shutil.rmtree(inner)
    assert "in\u241b[2Jner had readers" in cli("ingest", inner.parent, "--no-wait").stderr
