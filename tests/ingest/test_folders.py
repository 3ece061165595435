"""Ingest as a batch job: dry runs, watching, interruptions and unusual repositories."""

import json
import signal
import threading

from tests.support.builders import commit, counts, folder_of, git, keys, put, python


def test_a_dry_run_reports_what_a_real_one_does_and_changes_nothing(store, tmp_path):
    docs = put(tmp_path / "docs", {"same.txt": "same", "edit.txt": "old", "gone.txt": "bye"})
    put(docs, {"log.jsonl": '{"text": "a", "key": "a"}\n{"text": "b", "key": "b"}'})
    store.ingest(docs)
    put(docs, {"edit.txt": "new", "new.txt": "hello", "log.jsonl": '{"text": "a", "key": "a"}'})
    (docs / "gone.txt").unlink()
    before = store.status().head_seq
    assert counts(store.ingest(docs, dry_run=True)) == (1, 1, 2, 2)
    store.ingest(docs, readers=["hr"], dry_run=True)
    assert store.status().head_seq == before
    assert counts(store.ingest(docs)) == (1, 1, 2, 2)
    assert store.get("docs/new.txt").readers is None


def test_a_dry_run_makes_no_store(cli, tmp_path):
    assert json.loads(cli("ingest", put(tmp_path / "d", {"a.txt": "a"}), "--dry-run", "--json").stdout)["added"] == 1
    assert not (tmp_path / "store").exists()


def test_watching_follows_folders_files_and_commits(store, tmp_path):
    docs = put(tmp_path / "docs", {"a.txt": "one"})
    single = put(tmp_path, {"n.txt": "x"}) / "n.txt"
    stop = threading.Event()
    commit(tmp_path / "repo", {"f.txt": "f"}, "First")
    timer = threading.Timer(60, stop.set)
    timer.start()
    reports = store.watch(docs, single, tmp_path / "repo", stop=stop)
    try:
        assert next(reports).added == 4
        put(docs, {"sub/b.txt": "two"})
        assert any(report.added for report in reports)
        single.write_text("changed")
        assert any(report.updated for report in reports)
        git(tmp_path / "repo", "commit", "--allow-empty", "-m", "Second")
        assert any(report.added for report in reports)
        (docs / "a.txt").unlink()
        assert any(report.removed for report in reports)
    finally:
        timer.cancel()
        reports.close()


def test_an_interrupted_run_resumes(store, tmp_path):
    docs = put(tmp_path / "docs", {f"{n}.txt": f"note {n}" for n in range(400)})
    script = """
        import os, sys, pinpack

        def die_halfway(done, total):
            if done > total / 2:
                os.kill(os.getpid(), 9)

        pinpack.open(sys.argv[1]).ingest(sys.argv[2], progress=die_halfway)
    """
    with python(script, folder_of(store), docs) as process:
        assert process.wait() == -signal.SIGKILL
    report = store.ingest(docs)
    assert (report.added + report.unchanged, store.status().versions) == (400, 400)
    assert report.unchanged > 100


def test_renames_shallow_clones_and_bare_repositories(store, tmp_path):
    origin, clone = tmp_path / "origin", tmp_path / "clone"
    commit(origin, {"old.py": "def pay(): ..."}, "Add payments", date="2024-01-01T00:00:00Z")
    commit(origin, {"b.txt": "b"}, "Add b", date="2024-02-01T00:00:00Z")
    git(tmp_path, "clone", "--depth=1", f"file://{origin}", clone)
    assert store.ingest(clone).added == 3
    git(clone, "fetch", "--unshallow")
    git(clone, "mv", "old.py", "new.py")
    commit(clone, {}, "Rename", date="2024-03-01T00:00:00Z")
    report = store.ingest(clone)
    assert (report.added, report.removed, report.failed) == (3, 1, [])
    assert keys(store.search("pay", kinds=["code"])) == ["clone/new.py"]
    git(tmp_path, "clone", "--bare", origin, "bare.git")
    assert counts(store.ingest(tmp_path / "bare.git")) == (2, 0, 0, 0)


def test_new_readers_reach_files_that_are_left_out_or_fail(store, tmp_path):
    docs = put(tmp_path / "p", {"a.txt": "zebra one", "b.txt": "zebra two", "c.csv": "a,b\nzebra,2"})
    store.ingest(docs)
    put(docs, {"c.csv": 'a,b\n"zebra,2'})
    assert len(store.ingest(docs, readers=["ann"], exclude=["b.txt"]).failed) == 1
    assert [len(store.acting_as(name).search("zebra")) for name in ("eve", "ann")] == [0, 3]
    assert counts(store.ingest(docs))[:2] == (0, 0)
    assert store.doctor().findings == []
