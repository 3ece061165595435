"""The links from commits to the definitions that they changed, in a new store and in one that lacks them."""

import pytest

import pinpack
from pinpack.core.links import DEFINITION
from pinpack.ingest.sources.git import Repository
from pinpack.ledger.sync.state import LedgerSyncState
from tests.support.builders import commit, counts, files_holding, git, served
from tests.support.history import ingest_without_definitions, shop, till


def stored_links(store, table="links"):
    with store._local.ledger.database.read_transaction() as transaction:
        sql = f"SELECT key, relation, name, position FROM {table} JOIN records USING (seq)"
        return sorted(transaction.execute(sql).fetchall())


def definitions(store, table="links"):
    names = {name for _, _, name, _ in stored_links(store, table)}
    return {name.removeprefix(DEFINITION) for name in names if name.startswith(DEFINITION)}


def changed_definitions(folder, revision):
    repository = Repository(folder)
    commits = list(repository.commits("-1", revision))
    [(_, changed)] = repository.with_definitions(commits, lambda path: True)
    return changed or {}


@pytest.fixture
def repository(tmp_path):
    shop(tmp_path / "shop")
    return tmp_path / "shop"


def test_renames_merges_and_odd_files(tmp_path):
    def changed(files):
        return changed_definitions(tmp_path, commit(tmp_path, files, "Work"))

    odd = 'é "x"\n:y.py'
    assert changed({odd: till(), "b.py": b"def f():\0\0", "notes.md": till()}) == {odd: {"add_tax", "round_cents"}}
    (tmp_path / odd).rename(tmp_path / "till.py")
    (tmp_path / "link.py").symlink_to("x = 1")
    assert changed({"till.py": till(tax=19)}) == {"till.py": {"add_tax"}}
    git(tmp_path, "checkout", "-b", "side")
    assert changed({"till.py": till(tax=20)}) == {"till.py": {"add_tax"}}
    git(tmp_path, "checkout", "main")
    git(tmp_path, "merge", "--no-ff", "-m", "Merge", "side")
    assert changed_definitions(tmp_path, "HEAD") == {}
    (tmp_path / "till.py").unlink()
    assert changed({}) == {"till.py": {"add_tax", "round_cents"}}


def test_sweeping_commits_and_huge_files_explain_nothing(tmp_path):
    def changed(files):
        return changed_definitions(tmp_path, commit(tmp_path, files, "Work"))

    assert changed({f"f{number}.py": till() for number in range(201)}) == {}
    assert changed({"many.py": "".join(f"N{number} = 1\n" for number in range(301))}) == {}
    assert changed({"huge.py": till() + "#" * 1_000_000, "small.py": "N = 1"}) == {"small.py": {"N"}}


def test_no_diff_driver_runs(repository, tmp_path):
    for setting in ("diff.external", "diff.own.textconv", "diff.own.command"):
        git(repository, "config", setting, f"touch {tmp_path / 'ran'}; cat")
    last = commit(repository, {".gitattributes": "*.py diff=own\n", "new.py": "N = 1\n"}, "Add a constant")
    assert changed_definitions(repository, last) == {"new.py": {"N"}}
    assert not (tmp_path / "ran").exists()


def test_the_oldest_commit_of_a_shallow_clone_is_not_credited_with_everything(repository, tmp_path):
    git(tmp_path, "clone", "--depth=2", repository.as_uri(), "shallow")
    shallow = tmp_path / "shallow"
    assert changed_definitions(shallow, "HEAD") == {"till.py": {"round_cents"}}
    assert changed_definitions(shallow, "HEAD~") == {}


def test_a_partial_clone_is_not_fetched_into(store, repository, tmp_path):
    git(repository, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--filter=blob:none", "--bare", repository.as_uri(), "partial")
    packs = set((tmp_path / "partial/objects/pack").iterdir())
    report = store.ingest(tmp_path / "partial")
    assert (report.added, report.failed) == (3, [])
    assert "3 of the commits" in report.skipped[0].reason
    assert set((tmp_path / "partial/objects/pack").iterdir()) == packs


def test_names_from_files_that_stay_out_are_not_stored(store, tmp_path):
    token = "ghp_" + "aB3dE5gH7j" * 3 + "K9mN1p"
    files = {"private/plan.py": "MERGER = 1", "node_modules/x.js": "const X = 1", ".env.py": "SECRET = 1"}
    commit(tmp_path / "shop", files | {"open.py": f"OPEN = 1\n{token} = 2\n"}, "Start")
    store.ingest(tmp_path / "shop", exclude=["private/"])
    assert definitions(store) == {"OPEN:shop/open.py"}
    store.ingest(tmp_path / "shop")
    assert definitions(store) == {"OPEN:shop/open.py", "MERGER:shop/private/plan.py"}


@pytest.mark.parametrize("backend", ["folder", "http", "postgres"])
def test_the_next_ingest_adds_missing_links_once_and_without_versions(backend, repository, tmp_path, request):
    location = request.getfixturevalue("postgres_url") if backend == "postgres" else tmp_path / "store"
    with pinpack.open(location) as store, pinpack.open(tmp_path / "fresh") as fresh, served(store) as url:
        fresh.ingest(repository)
        ingest_without_definitions(store, repository)
        before = store._local.ledger.state()
        snapshot = store.pack("tax").snapshot

        with pinpack.open(url if backend == "http" else location) as other:
            other.ingest(repository, dry_run=True)
            assert definitions(store) == definitions(store, "late_links") == set()
            assert counts(other.ingest(repository)) == (0, 0, 4, 0)
            assert counts(other.ingest(repository, exclude=["nothing"])) == (0, 0, 4, 0)

        assert stored_links(store) == stored_links(fresh)
        after = store._local.ledger.state()
        assert (after.head_seq, after.generation) == (before.head_seq, before.generation + 1)
        with pytest.raises(pinpack.SnapshotGone):
            store.pack("tax", snapshot=snapshot)
        store.wait()
        fresh.wait()
        assert store.pack("Who changed add_tax?").text == fresh.pack("Who changed add_tax?").text
        assert store.doctor(repair=False).healthy


@pytest.fixture
def interrupted(store, repository, monkeypatch):
    """A store whose ingest has found the missing links, and was stopped before its end. Gives an earlier pack."""
    ingest_without_definitions(store, repository)
    pack = store.pack("Who changed add_tax?")

    def stop(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(LedgerSyncState, "release", stop)
        store.ingest(repository)
    return pack


def test_an_interrupted_ingest_keeps_snapshots_and_the_next_one_finishes(store, repository, interrupted):
    assert definitions(store) == set()
    assert store.pack("Who changed add_tax?", snapshot=interrupted.snapshot).text == interrupted.text
    store.ingest(repository)
    assert definitions(store) == {"add_tax:shop/till.py", "round_cents:shop/till.py"}


def test_waiting_links_are_exported_and_erased(store, repository, interrupted, tmp_path):
    store.export(tmp_path / "export.jsonl")
    with pinpack.open(tmp_path / "copy") as copy:
        copy.import_(tmp_path / "export.jsonl")
        assert stored_links(copy, "late_links") == stored_links(store, "late_links") != []
    store.forget(source="shop")
    assert files_holding(tmp_path / "store", b"add_tax") == []


def test_only_a_caller_who_may_ingest_adds_links(store, repository):
    ingest_without_definitions(store, repository)
    writer_secret = store.create_key("agent", role="write").secret
    ingest_secret = store.create_key("sync", role="ingest").secret
    with served(store) as url:
        with pinpack.open(url, api_key=writer_secret) as writer, pytest.raises(pinpack.Forbidden):
            writer.ingest(repository)
        assert definitions(store) == set()
        with pinpack.open(url, api_key=ingest_secret) as sync:
            assert counts(sync.ingest(repository)) == (0, 0, 4, 0)
    assert definitions(store)
