"""What a release wrote opens whole. If a test here fails, mend the code or add a migration; the data never changes."""

import json
import os
import socket
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

import pinpack
from pinpack.core.hashing import digest, opaque_id
from tests.release.make_store import PLACES, ROOT, SCHEMA, ask, lay_out
from tests.support.builders import keys, put

RELEASES = sorted(Path(__file__).parent.glob("schema-*"))
FORMS = ["sqlite", "postgres", "export-to-sqlite", "export-to-postgres"]
HASHES = [
    ((), "cae66941d9efbd404e4d88758ea67670", 7310244485927526048),
    (("ab", "c"), "2acb20c2d31ea5592d04d27bd05cdd84", 1541797195501490860),
    (("a", "bc"), "b2aeb263527b616cab4788934f365d0a", 6437712262177075382),
    (("é\ud800",), "25bcb29c8af96a858c7712f29b0489b1", 1359622330220590402),
    ((1, -2, 1.5), "640888131b956e97fccda85527806487", 3604080409627506507),
    ((None, True, False), "2c087df7899edb4bd1dbc9a8631d8bcf", 1586462219800898981),
    ((("a", "é"),), "40b63e22a5e163b13851f33b97bed41c", 2331491391360774616),
    ((["a", "é"],), "ca62056b03122a6e15f4b02340d3fe51", 7291612250275124535),
    (([("is", "k")], ()), "c6e39a788e20ce841f637b94f302505f", 7165734140897158978),
]


@dataclass
class Released:
    store: pinpack.Store
    questions: list[dict]
    sources: Path
    is_imported: bool


def relocated(dump, sources):
    return dump.read_text(encoding="utf-8").replace(str(ROOT), str(sources))


def restore_sqlite(release, folder, sources):
    folder.mkdir()
    for name in ("pinpack", "journal"):
        with closing(sqlite3.connect(folder / f"{name}.sqlite")) as connection:
            connection.executescript(relocated(release / f"sqlite-{name}.sql", sources))


def restore_postgres(release, url, sources):
    import psycopg

    server, schema = url.split("?schema=")
    script = relocated(release / "postgres.sql", sources).replace(SCHEMA, schema)
    with psycopg.connect(server) as connection:
        connection.execute(script)


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(params=FORMS)
def released(request, release, tmp_path):
    form = request.param
    is_imported = form.startswith("export")
    sources = tmp_path / "sources"
    location = request.getfixturevalue("postgres_url") if form.endswith("postgres") else tmp_path / "store"
    if form == "sqlite":
        restore_sqlite(release, location, sources)
    if form == "postgres":
        restore_postgres(release, location, sources)

    answers = "postgres-answers.json" if form == "postgres" else "sqlite-answers.json"
    questions = json.loads((release / answers).read_text())
    with pinpack.open(location, create=is_imported) as store:
        if is_imported:
            store.import_(release / "export.jsonl")
            questions = [question for question in questions if not question["journal"]]
        yield Released(store, questions, sources, is_imported)


def as_recorded(answer, recorded):
    """The answer without the fields that were added after the release."""
    if isinstance(answer, dict) and isinstance(recorded, dict) and answer.keys() >= recorded.keys():
        return {field: as_recorded(answer[field], value) for field, value in recorded.items()}
    if isinstance(answer, list) and isinstance(recorded, list) and len(answer) == len(recorded):
        return [as_recorded(*pair) for pair in zip(answer, recorded, strict=True)]
    return answer


def ingest(released):
    """Ingest every place. Return the counts of changes, and the names of the files that failed."""
    changes = 0
    failed = []
    for place in PLACES:
        # An export's checksum covers its paths, so there the places have moved, and are named by their sources.
        source = place if released.is_imported else None
        report = released.store.ingest(released.sources / place, source=source)
        changes += report.added + report.updated + report.removed
        failed += [Path(problem.path).name for problem in report.failed]
    return changes, failed


def test_it_answers_as_the_release_did(released):
    """This covers records, links, rules, keys, limits, the audit log, a repeated write and the next follow-up."""
    for question in released.questions:
        recorded = question["answer"]
        answer = ask(released.store, question)
        assert as_recorded(answer, recorded) == recorded, (question["call"], question["arguments"])


def test_ingesting_the_same_files_changes_nothing(released, release):
    store = released.store
    head = store.position().head_seq
    lay_out(release / "sources", released.sources)
    assert ingest(released) == (0, ["broken.pdf"])

    for file in released.sources.rglob("*"):
        os.utime(file, (1_000_000_000, 1_000_000_000))
    assert ingest(released) == (0, ["broken.pdf"])
    assert store.position().head_seq == head

    put(released.sources, {"wiki/birds.md": "# Birds\n\nThe heron waits.\n"})
    (released.sources / "wiki/prices.csv").unlink()
    report = store.ingest(released.sources / "wiki")
    assert (report.added, report.updated, report.removed) == (0, 1, 1)
    assert store.get("wiki/birds.md").version == 3


def test_work_goes_on(released):
    store = released.store
    head = store.position().head_seq
    assert store.doctor(repair=False).findings == []
    assert "wiki/birds.md" in keys(store.pack("Where does the kingfisher nest?").items)

    # Nothing listens on this port, so extracting anything a second time would fail.
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        report = store.extract(url=f"http://127.0.0.1:{unused.getsockname()[1]}/v1", model="none", run="moving")
    assert (report.batches, report.failed) == (0, [])

    receipt = store.write("Orders are in a zeppelin.", key="db/engine", expect_version=2)
    assert (receipt.seq, receipt.version, receipt.won) == (head + 1, 4, True)
    store.settle("cause/open", 1)
    assert store.get("cause/open").text == "It was the disk."
    store.approve(store.quarantine()[0].seq)
    assert store.get("gateway").author == "web"
    store.wait()
    assert "db/engine" in keys(store.search("zeppelin"))
    assert store.doctor(repair=False).healthy


@pytest.mark.parametrize(("parts", "hexadecimal", "number"), HASHES)
def test_plain_values_hash_as_they_did(parts, hexadecimal, number):
    assert digest(*parts).hex() == hexadecimal
    assert opaque_id(*parts) == number
