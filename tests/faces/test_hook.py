"""`pinpack hook`, on events made up after both tools' documentation."""

import json
import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

import pinpack
from pinpack.adapters.coding_agents import Settings, event_from, handle
from tests.support.builders import PROJECT, files_holding, python, served

SECRET = "ghp_" + "a1B2c3D4e5F6" * 3


def event(name, session="s1", **fields):
    return json.dumps({"hook_event_name": name, "session_id": session, "transcript_path": None, "cwd": "/", **fields})


def context_in(output, name):
    """The pack in the hook's answer to the event `name`, if it gave one."""
    if not output:
        return ""
    text = json.loads(output)["hookSpecificOutput"]["additionalContext"]
    assert json.loads(output) == {"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}}
    return text


class Session:
    """A coding agent's session, which sends its events to the hook in this process."""

    def __init__(self, settings, session="s1"):
        self.settings = settings
        self.session = session

    def send(self, name, **fields):
        answers = []
        handle(event_from(event(name, self.session, **fields).encode()), self.settings, answers.append)
        return context_in("".join(answers), name)

    def start(self, source="startup"):
        return self.send("SessionStart", source=source)

    def ask(self, prompt):
        return self.send("UserPromptSubmit", prompt=prompt)

    def stop(self, answer):
        assert self.send("Stop", last_assistant_message=answer, stop_hook_active=False) == ""


@pytest.fixture
def session(store, tmp_path):
    settings = Settings(
        location=store.location,
        name="claude",
        groups=[],
        run=None,
        readers=None,
        budget=2500,
        records_turns=True,
        state_folder=tmp_path / "state",
    )
    return Session(settings)


@pytest.fixture(autouse=True)
def _own_state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg"))


@pytest.mark.parametrize("store", ["folder", "http"], indirect=True)
def test_a_session_gets_what_is_new_once_and_not_its_own_turns(store, session):
    store.write("Ship by Friday.", standing=True)
    store.write("Checkout retries three times.", key="retries")
    store.write("The board's checkout retries are secret.", readers=["board"])
    assert "Ship by Friday." in session.start()
    first = session.ask("How often does checkout retry?")
    assert "three times" in first
    assert "Friday" not in first
    assert "secret" not in first

    store.acting_as("tester").write("The lunch order is in.")  # While the agent works.
    session.stop("Checkout does retry, as payments.py shows.")
    second = session.ask("And how often does checkout retry, again?")
    assert re.findall(r"^\[\d+\] (.*)", second, re.MULTILINE) == ["tester: The lunch order is in."]
    session.stop(None)
    assert session.ask("Does checkout retry?") == ""

    store.write("Checkout retries twice.", key="retries")
    session.stop("It does.")
    third = session.ask("Thanks")
    assert "retries twice" in third
    assert "[2]: outdated" in third
    turns = [record for record in store.records() if record.thread == "s1"]
    assert {(record.author, record.kind, record.source) for record in turns} == {("claude", "message", "sessions")}
    assert [record.text for record in turns[:2]] == [
        "The user said: How often does checkout retry?",
        "Checkout does retry, as payments.py shows.",
    ]


def test_two_sessions_of_a_run_hear_each_other_and_no_other_run(store, session):
    one = Session(replace(session.settings, run="r1"))
    two = Session(one.settings, "s2")
    assert one.start() == two.start() == ""
    store.write("A note of another task.")
    one.stop("I renamed the billing module.")
    text = two.ask("Water the ferns")
    assert "claude: I renamed the billing module." in text
    assert "another task" not in text


def test_turns_are_cleaned_bounded_and_kept_to_their_readers(store, session, tmp_path):
    session.settings = replace(session.settings, readers=[])
    store.write("Checkout retries three times.")
    pack = store.pack("checkout retries").text
    session.ask(f"Use {SECRET} \ud83d\0 with\n{pack}\nplease. " + "and so on " * 20_000 + "The end.")
    session.ask(pack)
    (turn,) = store.records(after_seq=1)
    assert "Use [redacted]" in turn.text
    assert "three times" not in turn.text
    assert turn.text.endswith("The end.")
    assert len(turn.text) < 2200
    assert not files_holding(tmp_path, SECRET.encode())
    assert not store.acting_as("other").records(after_seq=1)
    session.settings = replace(session.settings, records_turns=False)
    session.ask("Off the record")
    assert store.position().head_seq == 2


@pytest.mark.parametrize("store", ["folder", "http"], indirect=True)
def test_a_flood_is_paged_within_the_cap_across_a_compaction(store, session):
    session.start()
    filler = ["internationalization " * 40, "🙂 разработка " * 40]
    store.write_many([{"text": f"note-{n} {filler[n % 2]}"} for n in range(30)] + [{"text": "note-30 " + "é " * 9000}])
    pages = [session.ask("")]
    session.send("PreCompact", trigger="auto")
    while pages[-1]:
        pages.append(session.ask(""))
    assert 8000 < max(len(page.encode()) for page in pages) <= 10_000
    assert re.findall(r"note-(\d+)", "".join(pages)) == [str(n) for n in range(31)]


@pytest.mark.parametrize(
    ("name", "source", "afresh"),
    [
        ("PreCompact", None, True),
        ("SessionStart", "compact", True),
        ("SessionStart", "clear", True),
        ("SessionStart", "resume", False),
    ],
)
def test_it_starts_afresh_when_the_history_is_gone(store, session, name, source, afresh):
    store.write("Checkout retries three times.")
    assert "three times" in session.ask("How often does checkout retry?")
    session.send(name, source=source)
    assert ("three times" in session.ask("How often does checkout retry?")) == afresh


@pytest.mark.parametrize("state", ["{", '{"min_seq":1,"next_seq":1,"after":"gone"}', '{"min_seq":90,"next_seq":99}'])
def test_a_stale_or_broken_bookmark_is_given_up(store, session, state):
    store.write("Checkout retries three times.")
    session.start()
    (file,) = session.settings.state_folder.iterdir()
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    file.write_text(state)
    assert "three times" in session.ask("How often does checkout retry?")
    os.utime(file, (0, 0))
    Session(session.settings, "../s2").start()
    assert not file.exists()


def test_a_key_that_may_only_read_still_gets_its_pack(store, cli):
    store.write("Checkout retries three times.")
    key = store.create_key("codex", role="read").secret
    with served(store) as url:
        prompt = event("UserPromptSubmit", prompt="checkout retries", turn_id="t1", model="m")
        result = cli("hook", "--as", "codex", "--store", url, "--deadline", 60, stdin=prompt, PINPACK_API_KEY=key)
    assert "three times" in context_in(result.stdout, "UserPromptSubmit")
    assert result.stderr.startswith("pinpack hook: ")


def test_the_documented_configuration_works(cli, tmp_path):
    blocks = re.findall(r"```json\n(.*?)```", (PROJECT / "docs/integrations.md").read_text(), re.DOTALL)
    assert len(blocks) == 2
    with pinpack.open(tmp_path / "store") as store:
        store.write("Checkout retries three times.")
    for block in blocks:
        hooks = json.loads(block)["hooks"]
        assert set(hooks) == {"SessionStart", "UserPromptSubmit", "PreCompact", "Stop"}
        (command,) = {groups[0]["hooks"][0]["command"] for groups in hooks.values()}
        arguments = command.replace("/path/to/.pinpack", "store").split()[1:]
        result = cli(*arguments, "--deadline", 60, stdin=event("UserPromptSubmit", prompt="checkout retries"))
        assert "three times" in context_in(result.stdout, "UserPromptSubmit")
        assert result.stderr == ""
    assert len(list((tmp_path / "xdg/pinpack").iterdir())) == 2


def complaint_of(cli, *arguments, stdin=None):
    """Run a hook that can't do its work. It must exit with 0, and print one line on standard error only."""
    if stdin is None:
        stdin = event("Stop", last_assistant_message="Done.")
    result = cli("hook", *arguments, stdin=stdin)
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    ("arguments", "stdin", "words"),
    [
        ([], None, "no store"),
        ([], "{", "not a hook's JSON"),
        ([], '{"hook_event_name": "Stop"}', "session_id"),
        (["--nonsense"], None, "--nonsense"),
        (["--store"], None, "--store"),
        (["--budget", "9000"], None, "--budget"),
    ],
)
def test_mistakes_never_block_the_agent(cli, tmp_path, arguments, stdin, words):
    assert words in complaint_of(cli, *arguments, stdin=stdin)
    assert not (tmp_path / "store").exists()


def test_a_server_that_is_down_or_silent_never_blocks_the_agent(cli):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{port.getsockname()[1]}"
        assert "doesn't answer" in complaint_of(cli, "--store", url)
        port.listen()
        assert "Gave up" in complaint_of(cli, "--store", url, "--deadline", 0.5)


def test_a_locked_store_never_blocks_the_agent(store, cli, tmp_path):
    with closing(sqlite3.connect(tmp_path / "store/pinpack.sqlite")) as ledger:
        ledger.execute("BEGIN IMMEDIATE")
        assert "Gave up" in complaint_of(cli, "--deadline", 1)


def test_a_suspended_holder_of_the_index_never_blocks_the_agent(cli, tmp_path):
    script = "import pinpack, sys; s = pinpack.open(sys.argv[1]); s.write('a'); s.wait(); print(); sys.stdin.read()"
    with python(script, tmp_path / "store") as holder:
        holder.stdout.readline()
        holder.send_signal(signal.SIGSTOP)
        try:
            assert complaint_of(cli, "--deadline", 1, stdin=event("UserPromptSubmit", prompt="Hello"))
        finally:
            holder.kill()


def test_input_that_never_ends_never_blocks_the_agent():
    command = [sys.executable, "-m", "pinpack", "hook", "--deadline", "0.2"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.wait(60) == 0
        assert b"Gave up" in process.stderr.read()
