"""Ingest as a sync: keys, changes, and what stays out."""

import os

import pytest

import pinpack
from tests.support.builders import commit, counts, git, keys, mail, mailbox, put

pytestmark = pytest.mark.every_backend


def test_added_unchanged_updated_removed_and_back(store, tmp_path):
    wiki = put(tmp_path / "wiki", {"a.md": "# Alpha\nfirst", "sub/b.txt": "beta"})
    assert counts(store.ingest(wiki)) == (2, 0, 0, 0)
    os.utime(wiki / "a.md")
    assert counts(store.ingest(wiki)) == (0, 0, 2, 0)
    assert store.status().head_seq == 2

    put(wiki, {"a.md": "# Alpha\nsecond"})
    os.utime(wiki / "a.md", (0, 0))  # What ingest has just read is current, whatever its time.
    (wiki / "sub/b.txt").unlink()
    assert counts(store.ingest(wiki)) == (0, 1, 0, 1)
    assert store.get("wiki/a.md").text.endswith("second")
    assert "wiki/sub/b.txt" not in keys(store.search("beta"))
    with pytest.raises(pinpack.NotFound, match="removed at its source"):
        store.get("wiki/sub/b.txt")
    assert counts(store.ingest(put(wiki, {"sub/b.txt": "beta"}))) == (1, 0, 1, 0)


def test_a_file_reached_twice_is_one_record(store, tmp_path, monkeypatch):
    wiki = put(tmp_path / "wiki", {"a.md": "alpha", "sub/b.md": "beta"})
    (wiki / "link.md").symlink_to(wiki / "a.md")
    (tmp_path / "alias").symlink_to(wiki)
    assert counts(store.ingest(wiki / "a.md", wiki, tmp_path / "alias", wiki / "sub")) == (2, 0, 0, 0)
    monkeypatch.chdir(wiki / "sub")
    assert counts(store.ingest("b.md")) == (0, 0, 1, 0)
    assert store.get("wiki/sub/b.md").source == "wiki"


def test_a_file_ingested_alone_keeps_its_key_when_its_folder_follows(store, tmp_path):
    wiki = put(tmp_path / "wiki", {"a.md": "alpha", "b.md": "beta"})
    store.ingest(wiki / "a.md")
    assert counts(store.ingest(wiki)) == (1, 0, 1, 0)


@pytest.mark.parametrize("source", [None, "docs"])
def test_two_places_with_one_name_are_told_apart(store, tmp_path, source):
    put(tmp_path, {"one/docs/README.md": "first readme", "two/docs/README.md": "second readme"})
    for expected in [(1, 0, 0, 0), (0, 0, 1, 0)]:
        for place in ("one/docs", "two/docs"):
            assert counts(store.ingest(tmp_path / place, source=source)) == expected
    assert len(store.search("readme")) == 2


def test_a_moved_folder_keeps_its_keys_when_its_source_is_named(store, tmp_path):
    store.ingest(put(tmp_path / "old", {"a.md": "alpha"}), source="wiki")
    (tmp_path / "old").rename(tmp_path / "new")
    assert counts(store.ingest(tmp_path / "new", source="wiki")) == (0, 0, 1, 0)


def test_readers_are_remembered_for_files_that_come_later(store, tmp_path):
    hr = put(tmp_path / "hr", {"a.md": "salary one"})
    store.ingest(hr)
    assert counts(store.ingest(hr, readers=["hr"])) == (0, 1, 0, 0)
    store.ingest(put(hr, {"b.md": "salary two"}))
    assert store.acting_as("bob").search("salary") == []
    assert len(store.acting_as("di", ["hr"]).search("salary")) == 2


def test_what_stays_out_is_reported(tmp_path):
    put(tmp_path, {"outside.md": "not ours"})
    work = put(
        tmp_path / "work",
        {
            "a.md": "kept",
            ".env": "KEY=1",
            "node_modules/x.js": "x",
            "logo.png": b"\x89PNG\0\0\0\x01\x02",
            "empty.txt": "",
            ".gitignore": "*.tmp\n",
            "scratch.tmp": "x",
        },
    )
    (work / "out.md").symlink_to(tmp_path / "outside.md")
    os.mkfifo(work / "pipe")
    with pinpack.open(work / "memory") as store:
        report = store.ingest(work)
        skipped = sorted(os.path.basename(path) for path, _ in report.skipped)
        assert skipped == [".env", "empty.txt", "logo.png", "memory", "node_modules", "out.md", "pipe", "scratch.tmp"]
        assert (report.added, report.failed) == (2, [])
        assert store.ingest(work / "memory" / "pinpack.sqlite").added == 0


def test_a_folder_that_cannot_be_listed_retires_nothing(store, tmp_path, monkeypatch):
    wiki = put(tmp_path / "wiki", {"sub/a.md": "alpha"})
    store.ingest(wiki)
    real = os.listdir

    def listdir(path):
        if str(path).endswith("sub"):
            raise PermissionError(13, "Permission denied")  # chmod would not stop root.
        return real(path)

    monkeypatch.setattr(os, "listdir", listdir)
    report = store.ingest(wiki)
    assert (report.removed, len(report.failed), store.get("wiki/sub/a.md").text) == (0, 1, "alpha")


def test_the_old_version_stays_when_the_new_one_fails(store, tmp_path):
    wiki = put(tmp_path / "wiki", {"a.md": "alpha"})
    store.ingest(wiki)
    report = store.ingest(put(wiki, {"a.md": bytes(range(256))}))
    assert (counts(report), len(report.failed), store.get("wiki/a.md").text) == ((0, 0, 0, 0), 1, "alpha")


def test_markdown_has_front_matter_and_locators(store, tmp_path):
    text = "---\nauthor: Ann\ndate: 2024-03-02\nstatus: draft\n---\n"
    text += "# Pay\n## Retries\nthree\n```\n# no\n```\n## Fees\nnone\n"
    store.ingest(put(tmp_path / "wiki", {"PAY.MD": text}))
    item = store.search("retries three")[0]
    assert (item.author, str(item.time.date()), item.locator) == ("Ann", "2024-03-02", "Pay > Retries")
    assert "status: draft" in store.get("wiki/PAY.MD").text


def test_a_repository_gives_its_tracked_files_and_commits(store, tmp_path):
    repo = tmp_path / "service"
    first = commit(
        repo, {"pay.py": "RETRIES = 8\n", "README.md": "Pays.", ".env": "KEY=1", "node_modules/x.js": "x"}, "Start"
    )
    second = commit(
        repo, {"pay.py": "RETRIES = 3\n"}, "Cap retries\n\nFour charge twice.", author="Bob", date="2024-06-01T00:00Z"
    )
    put(repo, {"notes.txt": "untracked"})
    report = store.ingest(repo)
    assert (counts(report), len(report.skipped)) == ((4, 0, 0, 0), 3)
    code, message = store.get("service/pay.py"), store.get(f"service@{second}")
    assert (code.kind, code.author, str(code.time.date())) == ("code", "Bob", "2024-06-01")
    assert (message.kind, message.text) == ("commit", "Cap retries\n\nFour charge twice.\nFiles: pay.py")
    assert counts(store.ingest(repo)) == (0, 0, 4, 0)

    git(repo, "commit", "--allow-empty", "-m", "Nothing")
    assert counts(store.ingest(repo)) == (1, 0, 4, 0)
    git(repo, "reset", "--hard", first)
    assert counts(store.ingest(repo)) == (0, 1, 2, 2)


def bob_sees(store):
    text = store.acting_as("bob", ["staff"]).pack("salary", min_seq=1).text
    # A notice may repeat the words of the query.
    return "\n".join(line for line in text.splitlines() if not line.startswith("== Notice:"))


def test_an_inner_folder_keeps_its_own_readers(store, tmp_path):
    wiki = put(tmp_path / "wiki", {"a.md": "lunch", "hr/pay.md": "salary"})
    for place, readers in [(wiki, "staff"), (wiki / "hr", "hr"), (wiki, "staff")]:
        store.ingest(place, readers=[readers])
    assert ("lunch" in bob_sees(store), "salary" in bob_sees(store)) == (True, False)


@pytest.mark.parametrize("source", [None, "hr"])
def test_new_readers_reach_what_was_retired_or_renamed(store, tmp_path, source):
    wiki = put(tmp_path / "wiki", {"old.md": "salary then", "new.md": "salary now"})
    store.ingest(wiki)
    (wiki / "old.md").unlink()
    store.ingest(wiki)
    store.ingest(wiki, readers=["hr"], source=source)
    assert "salary" not in bob_sees(store)


def test_a_moved_folder_keeps_its_readers_and_loses_what_was_deleted(store, tmp_path):
    store.ingest(put(tmp_path / "hr", {"a.md": "salary a", "gone.md": "salary gone"}), readers=["hr"])
    people = put((tmp_path / "hr").rename(tmp_path / "people"), {"b.md": "salary b"})
    (people / "gone.md").unlink()
    assert counts(store.ingest(people, source="hr")) == (1, 0, 1, 1)
    assert "salary" not in bob_sees(store)


def test_a_folder_inside_a_repository_heeds_git(store, tmp_path):
    commit(tmp_path / "r", {".gitignore": "local.yml\n[z-a]\n", "app/a.py": "a = 1"}, "Start")
    app = put(tmp_path / "r/app", {"local.yml": "password", "new.py": "b = 2"})
    assert (store.ingest(app).added, store.get("app/a.py").author) == (2, "Ann Roe")
    git(app, "add", "new.py")
    git(app, "commit", "-m", "More", author="Bob")
    store.ingest(app)
    assert store.get("app/new.py").author == "Bob"


def test_a_senseless_pattern_is_passed_over_in_a_file_and_refused_as_an_argument(store, tmp_path):
    wiki = put(tmp_path / "wiki", {".gitignore": "build\\\n[z-a]\n*.tmp\n", "a.tmp": "x"})
    assert store.ingest(wiki).added == 1
    with pytest.raises(pinpack.InvalidInput, match="not a pattern"):
        store.ingest(wiki, include=["[z-a]"])


def test_different_mails_with_one_message_id_are_all_kept(store, tmp_path):
    first = mail("Order 17 has shipped.")
    second = mail("Order 18 is delayed.", Date="Thu, 2 May 2024 12:00:00 +0000")
    from_a_list = mail("Order 17 has shipped.\n--\nTo leave this list, write to us.", subject="[shop] Plans")
    box = put(tmp_path / "box", {"a.mbox": mailbox(first, second), "b.eml": from_a_list})

    def bodies():
        return sorted(record.text for record in store.records())

    report = store.ingest(box)
    assert counts(report) == (2, 0, 0, 0)
    assert [problem.reason for problem in report.skipped] == ["a second, different copy of box/a@example.org"]
    assert bodies() == ["Order 17 has shipped.", "Order 18 is delayed."]
    assert counts(store.ingest(put(box, {"a.mbox": mailbox(first, second)}))) == (0, 0, 2, 0)

    earlier = mail("Order 16 is lost.", Date="Tue, 30 Apr 2024 12:00:00 +0000")
    (box / "b.eml").unlink()
    store.ingest(put(box, {"a.mbox": mailbox(earlier, first, second)}))
    assert bodies() == ["Order 16 is lost.", "Order 17 has shipped.", "Order 18 is delayed."]
    store.ingest(put(box, {"a.mbox": mailbox(second)}))
    assert bodies() == ["Order 18 is delayed."]


@pytest.mark.parametrize(
    "other",
    [
        mail("Pay Ann 100 and Bob 900.", subject="Other plans for May"),
        mail("Pay Ann 100 and Bob 900.", sender="bo@example.org", Date="Thu, 2 May 2024 12:00:00 +0000"),
        mail("Pay Ann 900 and Bob 100."),
    ],
)
def test_a_subject_a_date_or_the_order_of_words_tells_mails_with_one_id_apart(store, tmp_path, other):
    box = put(tmp_path / "box", {"a.eml": mail("Pay Ann 100 and Bob 900."), "b.eml": other})
    assert store.ingest(box).added == 2
