"""An export, imported, is the same store; and a bad one changes nothing."""

import gzip
import io
import json
import random
import sqlite3
from contextlib import closing

import pytest

import pinpack
from pinpack.ledger.db import export
from pinpack.ledger.db.migrations import MIGRATIONS, migrate
from tests.support.builders import counts, folder_of, fresh_store, mail, mailbox, put
from tests.support.linked_records import RULES, linked_records, requests


def exported(store, **options):
    stream = io.BytesIO()
    store.export(stream, **options)
    return stream.getvalue()


@pytest.mark.parametrize("vectors", [True, False])
def test_the_copy_gives_the_same_packs(store, tmp_path, monkeypatch, vectors):
    monkeypatch.setattr(export, "_PAGE_ROWS", 7)
    rng = random.Random(1)
    file = tmp_path / "all.jsonl"
    store.set_rules(RULES)
    store.write_many(linked_records(rng, "open", 40, None, ["open"]) + linked_records(rng, "hid", 9, ["hr"], ["open"]))
    reply = mail("Yes.\n\n> Retry the gateway tonight.", id="b@example.org", In_Reply_To="<a@example.org>")
    folder = put(
        tmp_path / "in", {"a.md": "# Gateway\nSee PAY-7.", "m.mbox": mailbox(mail("Retry the gateway tonight."), reply)}
    )
    store.ingest(folder)
    once = store.write("支払い \x00 \u2028 gateway", idempotency_key="once")
    store.write("The last, and erased.", author="Cy Young")
    store.forget(author="Cy Young")
    store.wait()
    report = store.export(file, vectors=vectors)
    assert file.stat().st_mode & 0o777 == 0o600
    assert "支払い" in file.read_text()
    with fresh_store() as copy:
        copy.pack("gateway")  # This builds an index, which the import must make start over.
        assert copy.import_(file) == report
        assert copy.status().backlog == 0 or not vectors
        copy.wait()
        assert exported(copy).splitlines()[2:-1] == exported(store).splitlines()[2:-1]
        for request in requests(rng):
            request |= {"min_seq": rng.choice([None, 30]), "overflow": "page"}
            for one, other in ((store, copy), (store.acting_as("ann"), copy.acting_as("ann"))):
                ours = one.pack(**request)
                theirs = other.pack(**request)
                assert (ours.text, ours.items) == (theirs.text, theirs.items)
        with pytest.raises(pinpack.SnapshotGone):
            copy.pack("gateway", snapshot=ours.snapshot)
        assert counts(copy.ingest(folder)) == (0, 0, 3, 0)
        assert copy.write("支払い \x00 \u2028 gateway", idempotency_key="once") == once
        assert copy.write("Next.").seq == store.write("Next.").seq


def test_an_export_is_of_one_moment_while_writes_go_on(store):
    class Busy(io.StringIO):
        def write(self, line):
            store.write(f"Written at {self.tell()}.")
            return super().write(line)

    store.write("Before.")
    stream = Busy()
    store.export(stream)
    with fresh_store() as copy:
        copy.import_(io.StringIO("\ufeff" + stream.getvalue().replace("\n", "\r\n")))
        assert ([record.text for record in copy.records()], copy.status().head_seq) == (["Before."], 1)


DAMAGE = {
    "cut short": lambda data: data[: data.rindex(b'{"counts')],
    "line 3 can't be read": lambda data: data[: data.index(b"Friday")],
    "checksum": lambda data: data.replace(b"Friday", b"Monday"),
    "0 rows of chunks": lambda data: b"\n".join(line for line in data.split(b"\n") if b'"table":"chunks' not in line),
    "no row of schema": lambda data: data.replace(b'"keeper"', b'"holder"'),
    "after its end": lambda data: data * 2,
    "Upgrade Pinpack": lambda data: data.replace(b'"schema":', b'"schema":9'),
    "compressed": gzip.compress,
    "UTF-16": lambda data: data.decode().encode("utf-16"),
    "pinpack ingest": lambda data: b'{"text": "an event"}\n',
    "does not start": lambda data: b"",
}


def test_a_bad_file_or_a_used_store_changes_nothing(store):
    store.write("Ship on Friday.")
    data = exported(store)
    with fresh_store() as copy:
        empty = exported(copy)
        for message, damage in DAMAGE.items():
            with pytest.raises(pinpack.InvalidInput, match=message):
                copy.import_(io.BytesIO(damage(data)))
            assert exported(copy) == empty
        copy.forget(copy.write("Gone, but it had a seq.").key)
        for used in (store, copy):
            with pytest.raises(pinpack.InvalidInput, match="not empty"):
                used.import_(io.BytesIO(data))


def test_an_export_is_the_owners_and_overwrites_only_an_export(store, tmp_path):
    notes = put(tmp_path, {"notes.txt": "mine"}) / "notes.txt"
    for target in (notes, folder_of(store) / "pinpack.sqlite", tmp_path, tmp_path / "no" / "folder", None):
        with pytest.raises(pinpack.PinpackError):
            store.export(target)
    assert notes.read_text() == "mine"
    assert store.export(tmp_path / "a") == store.export(tmp_path / "a")
    for call in (store.acting_as("ann").export, store.acting_as("ann").import_):
        with pytest.raises(pinpack.Forbidden):
            call(tmp_path / "a")


def test_a_later_release_imports_an_older_export_and_exports_its_new_tables(store, monkeypatch):
    store.write("Ship on Friday.")
    older = exported(store)
    later = (
        *MIGRATIONS,
        "CREATE TABLE sizes (size BIGINT); INSERT INTO sizes SELECT length(text) FROM records",
    )
    with fresh_store() as copy:
        migrate(copy._local.ledger.database, later)
        monkeypatch.setattr(export, "MIGRATIONS", later)
        copy.import_(io.BytesIO(older))
        with closing(sqlite3.connect(folder_of(copy) / "pinpack.sqlite")) as connection:
            assert connection.execute("SELECT size FROM sizes").fetchall() == [(15,)]
        assert b'{"table":"sizes","row":{"size":15}}' in exported(copy)


def test_the_commands(store, cli, tmp_path):
    store.write("Ship on Friday.")
    store.put_scratch("n", 1, run="r", ttl=0.001)
    store.wait()
    assert cli("compact", "--dry-run").stdout.startswith("Would drop 1 record")
    assert json.loads(cli("compact", "--json").stdout)["records"] == 1
    data = cli("export", "-").stdout
    assert "cut short" in cli("import", "-", "--store", "copy", stdin=data[: data.index("\n")], status=1).stderr
    assert not (tmp_path / "copy").exists()
    assert cli("import", "-", "--store", "copy", stdin=data).stdout.startswith("Imported 1 record, up to seq 2")
    with pinpack.open(tmp_path / "copy", create=False) as copy:
        assert copy.pack("ship").text == store.pack("ship").text
