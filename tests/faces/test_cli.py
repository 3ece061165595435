"""The command. `cli` runs it as a user does, and `verb` runs it in this process, which is quicker.

A pack with a query always goes through `cli`, because it forks.
"""

import json
import logging
import os
import socket

import pytest

import pinpack
from pinpack.cli import head_start
from pinpack.core.tokens import count_tokens
from tests.support.builders import put
from tests.support.verbs import verbs_in


@pytest.fixture
def verb(tmp_path):
    return verbs_in(tmp_path)


def test_every_verb(cli, verb, tmp_path):
    rules = '[[rule]]\nkey = "x*"\nreaders = ["hr"]\n'
    put(tmp_path, {"wiki/a.md": "The gateway allows three retries.", "r.toml": rules.replace('"', "'")})
    assert "1 added" in verb("ingest", "wiki").stdout
    receipt = json.loads(cli("write", "-", "--key", "k", "--run", "r1", "--as", "ann", "--json", stdin="A note").stdout)
    assert receipt == {"seq": 2, "key": "k", "version": 1, "won": True, "reason": None}

    request = ("pack", "gateway", "--budget", 300, "--min-seq", 2, "--run", "r1")
    pack = json.loads(cli(*request, "--json").stdout)
    assert [(item["section"], item["key"]) for item in pack["items"]] == [("pinned", "k"), ("recalled", "wiki/a.md")]
    verb("write", "A second note", "--key", "k", "--no-wait", "--readers", "hr,ops")
    assert cli(*request, "--snapshot", pack["snapshot"]).stdout == pack["text"]

    assert verb("search", "retries", "--kind", "doc").stdout.startswith("1. wiki/a.md")
    assert verb("get", "k", "--as", "bob", "--group", "ops").stdout == "A second note\n"
    assert "version 1 (replaced)" in verb("history", "k").stdout
    verb("rules", "r.toml")
    assert verb("rules").stdout == rules
    assert verb("wait").stdout == "Embedded up to seq 3.\n"
    assert verb("forget", "k").stdout == "Erased 2 records.\n"
    assert json.loads(verb("status", "--json").stdout)["sources"] == {"wiki": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("write", ""), "text is empty"), (("ingest", "nowhere"), "does not exist"), (("pack", "x"), "no store")],
)
def test_a_mistake_makes_no_store(cli, tmp_path, arguments, message):
    assert message in cli(*arguments, status=1).stderr
    assert not (tmp_path / "store").exists()


def test_errors_name_flags_and_come_as_json_too(cli, verb):
    verb("write", "word " * 200)
    assert "at least 1" in cli("pack", "x", "--budget", 0, status=1).stderr
    assert "no record" in cli("get", "nope", status=1).stderr
    result = cli("pack", "--min-seq", 1, "--budget", 100, "--json", status=1)
    assert "--overflow page" in result.stderr
    assert json.loads(result.stdout)["needed"] > 200


def test_a_model_that_cannot_be_downloaded_changes_nothing(cli, verb, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        offline = {"HF_HUB_CACHE": str(tmp_path / "cache"), "HF_ENDPOINT": endpoint, "PINPACK_MODEL_DIR": ""}
        assert "PINPACK_MODEL_DIR" in cli("write", "x", status=1, **offline).stderr
        assert not (tmp_path / "store").exists()
        verb("write", "first")
        assert "can't be downloaded" in cli("write", "second", status=1, **offline).stderr
    assert json.loads(verb("status", "--json").stdout)["head_seq"] == 1


def test_a_failed_file_shows_in_the_exit_code(cli, tmp_path):
    put(tmp_path, {"in/good.txt": "fine", "in/bad.mbox": "not a mailbox"})
    report = json.loads(cli("ingest", "in", "--json", status=3).stdout)
    assert (report["added"], report["failed"][0]["path"]) == (1, str(tmp_path / "in/bad.mbox"))


def test_control_characters_do_not_reach_the_terminal(cli, verb, store):
    store.write("red \x1b[31m \x9b alert", key="k")
    printed = [
        verb("get", "k"),
        verb("history", "k"),
        verb("search", "alert"),
        cli("pack", "alert"),
        cli("pack", "alert", "--json"),
    ]
    for result in printed:
        assert "alert" in result.stdout
        assert not set("\x1b\x9b") & set(result.stdout)
    store.write("\x1b[0m " * 60)
    assert count_tokens(verb("pack", "--min-seq", 2, "--budget", 150, "--overflow", "page").stdout) <= 150
    assert json.loads(verb("get", "k", "--json").stdout)["text"] == "red \x1b[31m \x9b alert"


def test_a_pack_is_the_same_whoever_holds_the_index_and_leaves_it_closed(cli, tmp_path):
    with pinpack.open(tmp_path / "store") as store:
        store.write("The gateway retries three times.")
        store.wait()
        text = store.pack("gateway").text
        assert cli("pack", "gateway").stdout == text
    result = cli("pack", "gateway")
    assert (result.stdout, result.stderr) == (text, "")
    assert not (tmp_path / "store/index.sock").exists()


@pytest.mark.parametrize(("error", "level"), [(RuntimeError, logging.WARNING), (pinpack.NotFound, logging.DEBUG)])
def test_the_child_that_opens_the_index_logs_its_failure(tmp_path, monkeypatch, caplog, error, level):
    def fail(location, **options):
        raise error("It broke.")

    exits = []
    monkeypatch.setattr(pinpack, "open", fail)
    monkeypatch.setattr(os, "_exit", exits.append)
    read_end, write_end = os.pipe()
    with caplog.at_level(logging.DEBUG, "pinpack"):
        head_start._run_child(str(tmp_path), None, read_end, write_end)
    os.close(read_end)
    assert exits == [0]
    assert [record.levelno for record in caplog.records if "It broke." in record.message] == [level]
