"""pinpack.toml, and the sync of all that it names."""

import base64
import json
import re
import signal
import subprocess
import sys
import textwrap
import threading
import time

import httpx
import pytest

import pinpack
from pinpack import InvalidInput
from pinpack.ingest.sync.configuration import read_configuration
from tests.ingest.test_documents import calendar, docx, paragraph
from tests.sources.fake_drive import DOCUMENT, person
from tests.sources.fake_slack import ANN, GENERAL, INCIDENTS
from tests.sources.services import Answer, Service, configured
from tests.support.builders import PROJECT, commit, counts, git, keys, put, python, served

FOLDER = '[sources.docs]\ntype = "folder"\npath = "docs"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FOLDER + 'exlude = ["a"]', "line 4: sources.docs.exlude: There is no such key. Did you mean exclude?"),
        ('\n[source.docs]\ntype = "folder"', "line 2: source: There is no such key. Did you mean sources?"),
        ('[sources.a]\ntype = "gihub"', "line 2: sources.a.type: 'gihub' is not known. Did you mean github?"),
        ('[sources.a]\npath = "."', "line 1: sources.a.type: It is missing."),
        ('[sources.a]\ntype = "folder"', "line 1: sources.a: It needs the key `path`."),
        (FOLDER + 'readers = "hr"', "line 4: sources.docs.readers: Expected `array`, got `str`."),
        (FOLDER + 'interval = "often"', "line 4: sources.docs.interval: interval is 'often'"),
        (
            FOLDER + FOLDER.replace("sources.docs", "sources.more"),
            "line 4: sources.more: The source docs reads the same",
        ),
        ('[sources.a]\ntype = "slack"\ntoken = "xoxb-1"', "line 3: sources.a.token: A secret doesn't belong"),
        ('[sources.a]\ntype = "slack"\ntoken_env = "xoxb-1"', "line 3: sources.a.token_env: It takes the name"),
        ('[sources.a]\ntype = "slack"\ntoken_env = "T"\nurl = "http://a.example"', "must begin with https://"),
        ('[sources.a]\ntype = "git"\nurl = "https://u:xoxb-1@a.example/r"', "has a user, a password"),
        ('[sources.a]\ntype = "git"\nurl = "git@a.example:r.git"', "may be private"),
        ('[sources.a]\ntype = "git"\nurl = "ext::sh -c x"', "url begins with https://"),
        (
            '[sources.a]\ntype = "drive"\nfolder = "x"\n[sources.a.oauth]\nclientid = "1"',
            "line 5: sources.a.oauth.clientid: There is no such key. Did you mean client_id?",
        ),
        (
            "[[rule]]\nweight = 2\n[[rule]]\nwieght = 2",
            "line 4: rule.2.wieght: There is no such key. Did you mean weight?",
        ),
        ('[[rule]]\npolicy = "lastest"', "line 2: rule.1.policy: 'lastest' is not known. Did you mean latest?"),
        ('[people]\n"*" = ["a@b"]', "line 2: people.*: That is no caller's name."),
        ('[people]\nbo = []\nann = "a@b"', "line 3: people.ann: It takes a list"),
        (FOLDER + 'encoding = "klingon"', "line 4: sources.docs.encoding:"),
        ("store = docs", "not valid TOML: Invalid value (at line 1, column 9)"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, text, message):
    with pytest.raises(InvalidInput, match=re.escape(message)) as raised:
        read_configuration(put(tmp_path, {"pinpack.toml": text}) / "pinpack.toml")
    assert "xoxb" not in str(raised.value)


@pytest.mark.every_backend
def test_what_is_newly_excluded_is_retired(store, sync, texts, tmp_path):
    turn = {"parentUuid": None, "isSidechain": False, "sessionId": "s", "type": "user", "message": {"content": "Said"}}
    put(tmp_path / "docs", {"a.md": "Kept", "drafts/b.md": "Draft", "drafts/c.jsonl": json.dumps(turn) + "\n"})
    source = {"type": "folder", "path": "docs"}
    assert sync(source).added == 3
    assert (sync(source | {"exclude": ["drafts"]}, dry_run=True).removed, len(texts())) == (2, 3)
    assert (sync(source | {"exclude": ["drafts"]}).removed, texts()) == (2, ["Kept"])
    assert sync(source).added == 2

    put(tmp_path / "moved", {"a.md": "Moved"})
    sync(source | {"path": "moved"})
    assert store.get("s/a.md").text == "Moved"


def test_a_folder_inside_another_keeps_its_own_settings(store, tmp_path):
    put(tmp_path / "all", {"a.md": "Open", "hr/b.md": "Pay", "hr/c.txt": "Left out"})
    inner = {"type": "folder", "path": "all/hr", "readers": ["hr"], "exclude": ["*.txt"]}
    config = configured(tmp_path, all={"type": "folder", "path": "all", "exclude": ["b.md"]}, hr=inner)
    store.sync_sources("all", config=config)
    assert keys(store.records()) == ["all/a.md"]
    for _ in range(2):
        store.sync_sources(config=config)
        assert (sorted(keys(store.records())), keys(store.acting_as("bo").records())) == (
            ["all/a.md", "hr/b.md"],
            ["all/a.md"],
        )


def test_a_source_that_moves_or_is_renamed_loses_nothing(store, sync, texts, tmp_path):
    put(tmp_path / "all", {"a.md": "Outer", "docs/b.md": "Inner"})
    for path, expected in (("all", ["Inner", "Outer"]), ("all/docs", ["Inner"]), ("all", ["Inner", "Outer"])):
        sync({"type": "folder", "path": path})
        assert texts() == expected
    other = {"type": "folder", "path": str(put(tmp_path / "other", {}))}
    renamed = configured(tmp_path, notes={"type": "folder", "path": "all"}, other=other)
    store.sync_sources("notes", config=renamed)
    store.sync_sources("other", config=renamed, prune=True)
    assert texts() == ["Inner", "Outer"]


def test_a_folder_that_was_once_ingested_by_itself_is_kept_in_sync(store, sync, texts, tmp_path):
    put(tmp_path / "all", {"a.md": "Outer", "hr/b.md": "Old"})
    store.ingest(tmp_path / "all/hr", readers=["hr"])
    put(tmp_path / "all", {"hr/b.md": "New"})
    sync({"type": "folder", "path": "all"})
    assert (texts(), texts("bo")) == (["New", "Outer"], ["Outer"])


def test_the_people_and_the_rules_apply_to_files_too(store, texts, tmp_path):
    event = "UID:p\nSUMMARY:Review\nCLASS:PRIVATE\nATTENDEE:mailto:ann@example.org"
    put(tmp_path / "docs", {"a.ics": calendar(event), "pay.md": "Pay"})
    rules = {"rule": [{"key": "s/pay.md", "readers": ["bo"]}]}
    for name in ("ann", "cy"):
        store.sync_sources(
            config=configured(tmp_path, {name: ["ann@example.org"]}, rules, s={"type": "folder", "path": "docs"})
        )
        assert [each for each in ("ann", "bo", "cy") if any("Review" in text for text in texts(each))] == [name]
    assert texts("bo") == ["Pay"]


@pytest.mark.every_backend
def test_a_failing_source_stops_no_other_and_packs_say_so(store, slack, tmp_path, monkeypatch):
    slack.say(GENERAL, 0, "The harbour opens at six.")
    put(tmp_path / "docs", {"a.md": "Pears ripen in autumn."})
    docs = {"type": "folder", "path": "docs"}
    config = configured(tmp_path, chat=slack.source(warn_after="1s"), gone={"type": "folder", "path": "x"}, docs=docs)
    assert [bool(report.error) for report in store.sync_sources(config=config).values()] == [False, True, False]
    store.wait()
    before = store.pack("when does the harbour open?")

    time.sleep(1)
    with monkeypatch.context() as patch:
        patch.delenv("SLACK_TOKEN")
        assert "SLACK_TOKEN is not set" in store.sync_sources("chat", config=config)["chat"].error
    during = store.pack("when does the harbour open?")
    assert [notice.kind for notice in during.notices] == ["failing_source"]
    assert "failed to sync" not in store.pack("pears", sources=["docs"]).text
    chat, docs, gone = store.sources()
    assert (chat.last_success < chat.failing_since, docs.records, gone.last_success) == (True, 1, None)

    store.sync_sources("chat", config=config)
    assert store.pack("when does the harbour open?").notices == []
    for pack in (before, during):
        assert store.pack("when does the harbour open?", snapshot=pack.snapshot).text == pack.text

    config = configured(tmp_path, chat=slack.source())
    assert store.sync_sources(config=config, prune=True)["docs"].removed == 1
    assert [source.name for source in store.sources()] == ["chat"]


def test_an_ingest_key_may_sync_and_the_metrics_show_each_source(store, slack, tmp_path):
    slack.say(INCIDENTS, 0, "Closed")
    config = configured(tmp_path, chat=slack.source())
    job, agent = (store.create_key(role, role=role).secret for role in ("ingest", "write"))
    with served(store) as url:
        with pinpack.open(url, api_key=job) as remote:
            remote.sync_sources(config=config)
            slack.members[INCIDENTS] = [ANN]
            assert remote.sync_sources(config=config)["chat"].updated == 1
        with pinpack.open(url, api_key=agent) as remote, pytest.raises(pinpack.Forbidden):
            remote.ingest_restrict({"slack://chat#": ["*"]})
        metrics = httpx.get(f"{url}/metrics", headers={"Authorization": f"Bearer {job}"}).text
    assert 'pinpack_source_records{source="chat"} 1.0' in metrics


def test_for_good_each_source_runs_at_its_interval_and_follows_the_file(store, tmp_path):
    put(tmp_path, {"a/1.md": "One", "b/2.md": "Two"})
    often, seldom = (
        {"type": "folder", "path": path, "interval": interval} for path, interval in (("a", "1s"), ("b", "1h"))
    )
    stop = threading.Event()
    runs = store.keep_in_sync(config=configured(tmp_path, a=often, b=seldom), stop=stop)
    assert [next(runs)[0] for _ in range(3)] == ["a", "b", "a"]
    put(tmp_path, {"pinpack.toml": "broken ="})
    assert next(runs)[0] == "a"
    configured(tmp_path, b=seldom | {"exclude": ["*.md"]})
    assert next(report for name, report in runs if name == "b").removed == 1
    stop.set()
    assert list(runs) == []


class GitServer(Service):
    """Serves a bare repository's files, as git's plain HTTP protocol needs."""

    def answer(self, call):
        if call.headers.get("authorization") != f"Basic {base64.b64encode(b'x-access-token:git-token').decode()}":
            return Answer(b"", 401)
        path = self.folder / call.path.removeprefix("/acme/shop.git/")
        return Answer(path.read_bytes()) if path.is_file() else Answer(b"", 404)


def test_a_git_url_is_cloned_and_kept_up_to_date(store, sync, tmp_path, monkeypatch):
    def publish(files, message):
        commit(work, files, message)
        git(work, "update-server-info")

    work = tmp_path / "work"
    publish({"a.md": "One"}, "First")
    monkeypatch.setenv("GIT_TOKEN", "git-token")
    with GitServer() as server, Service() as elsewhere:
        server.folder = work / ".git"
        source = {"type": "git", "url": f"{server.url}/acme/shop.git", "token_env": "GIT_TOKEN", "readers": ["ann"]}
        assert counts(sync(source)) == (2, 0, 0, 0)
        git(work, "checkout", "--orphan", "new")
        publish({"a.md": "Two"}, "Rewritten")
        assert counts(sync(source)) == (1, 1, 0, 1)

        server.fail("/info/refs", Answer(b"", 302, {"Location": f"{elsewhere.url}/info/refs"}))
        report = sync(source | {"readers": ["bo"]})
        assert ("git fetch failed" in report.error, report.removed, elsewhere.calls) == (True, 0, [])
    assert (store.acting_as("ann").records(), len(store.acting_as("bo").records())) == ([], 2)


def test_a_clone_has_the_readers_of_its_github_project(tmp_path):
    project = {"type": "github", "repository": "Acme/shop"}
    config = configured(tmp_path, code={"type": "git", "url": "git@github.com:acme/shop.git"}, project=project)
    assert [(name, source.readers_from) for name, source in read_configuration(config).sources.items()] == [
        ("project", ""),
        ("code", "project"),
    ]


def test_another_package_adds_a_source(store, tmp_path):
    manual = (PROJECT / "docs" / "sync.md").read_text()
    plugin = next(block for block in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if "SourceType" in block)
    site = {
        "board.py": textwrap.dedent(plugin),
        "board-1.dist-info/METADATA": "Name: board\nVersion: 1\n",
        "board-1.dist-info/entry_points.txt": "[pinpack.sources]\nboard = board:BOARD\n",
    }
    config = configured(tmp_path, notes={"type": "board", "team": "ops"})
    script = """
        import sys, pinpack
        sys.path.append(sys.argv[3])
        with pinpack.open(sys.argv[1]) as store:
            print([store.sync_sources(config=sys.argv[2])["notes"].added for _ in range(2)])
    """
    with python(script, store.location, config, put(tmp_path / "site", site)) as process:
        assert process.stdout.read() == "[1, 0]\n"
    assert (keys(store.acting_as("ann@example.org").records()), store.acting_as("bo").records()) == (["notes/7"], [])


def test_init_sync_and_sources_on_the_command_line(cli, tmp_path):
    put(tmp_path, {"notes.md": "The harbour opens at six."})
    assert "`pinpack init`" in cli("sync", status=1).stderr
    cli("init")
    assert "there already" in cli("init", status=1).stderr
    [name] = read_configuration(tmp_path / "pinpack.toml").sources
    assert "not synced yet" in cli("sources").stdout
    assert f"{name}: 1 added" in cli("sync", "--dry-run").stdout
    assert not (tmp_path / "store").exists()
    assert f"Did you mean {name}?" in cli("sync", name[:-1], status=1).stderr
    assert json.loads(cli("sync", "--json").stdout)[name]["added"] == 1
    assert f"{name} (folder): 1 record, last success 20" in cli("sources").stdout


def test_other_commands_take_the_store_of_the_file_and_serve_can_sync(tmp_path, monkeypatch):
    monkeypatch.delenv("PINPACK_STORE", raising=False)
    put(tmp_path, {"docs/a.md": "The harbour opens at six."})
    configured(tmp_path, top={"store": "memory"}, docs={"type": "folder", "path": "docs"})
    command = [sys.executable, "-m", "pinpack"]
    with subprocess.Popen(
        [*command, "serve", "--sync", "--port=0"], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as server:
        lines = sorted([server.stdout.readline(), server.stdout.readline()])
        server.send_signal(signal.SIGTERM)
    assert (lines[0][:10], lines[1][:13], server.returncode) == ("Serving on", "docs: 1 added", 0)
    assert (
        "harbour" in subprocess.run([*command, "get", "docs/a.md"], cwd=tmp_path, capture_output=True, text=True).stdout
    )


def test_one_pack_has_the_reason_from_all_four_sources(store, github, slack, drive, tmp_path):
    work = tmp_path / "shop"
    commit(
        work, {"checkout.py": "def pay(cart):\n    return charge(cart)\n", "README.md": "# Shop\nWe sell tea."}, "Start"
    )
    code = "MAX_RETRIES = 3\n\n\ndef pay(cart):\n    return retry(charge, cart, MAX_RETRIES)\n"
    sha = commit(work, {"checkout.py": code}, "Retry checkout 3 times (#7)")
    github.is_private, github.collaborators = True, ["ann", "bo"]
    github.issue(3, "Add oolong to the catalogue", "Customers ask for it.")
    github.pull(7, "Retry failed payments", "Follows the outage.", [sha])
    github.review(
        7, "APPROVED", "", "checkout.py", 1, "Keep it at 3: on the fourth attempt the gateway locks the card."
    )
    slack.say(GENERAL, 0, "Lunch is at noon.")
    thread = slack.say(INCIDENTS, 0, "How often should checkout retry? https://docs.google.com/document/d/post/edit")
    slack.say(INCIDENTS, 60, "Three. The bank told us that a fourth counts as fraud.", thread)
    report = "On 2 March checkout retried without end, and the gateway blocked 412 cards."
    readers = [person("ann@example.org"), person("bo@example.org")]
    drive.put("post", "Incident 12", docx(paragraph(report)), permissions=readers, media_type=DOCUMENT)
    drive.put("menu", "menu.txt", "Soup on Mondays.", permissions=readers)
    people = {name: [f"{name}@example.org", f"github:{name}"] for name in ("ann", "bo")}
    repository = {"type": "git", "url": work.as_uri(), "readers_from": "github"}
    config = configured(
        tmp_path, people, shop=repository, github=github.source(), slack=slack.source(), drive=drive.source()
    )

    def found(name):
        text = store.acting_as(name).pack("why does checkout retry exactly 3 times?").text
        return [
            phrase in text for phrase in ("Retry checkout 3 times", "locks the card", "counts as fraud", "412 cards")
        ]

    assert not any(report.failed for report in store.sync_sources(config=config).values())
    store.wait()
    assert (found("bo"), found("stranger")) == ([True] * 4, [False] * 4)

    slack.members[INCIDENTS] = [ANN]
    store.sync_sources(config=config)
    assert store.position().covered_seq == store.position().head_seq  # Nothing waits to be embedded.
    assert (found("ann"), found("bo")) == ([True] * 4, [True, True, False, True])
