"""`pinpack pack` and `pinpack hook` as guests of the process that holds the index, and the resident that does so."""

import fcntl
import inspect
import json
import shlex
import signal
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest
import typer

import pinpack
from pinpack.adapters.guest import Guest
from pinpack.cli.quick_options import quick_call
from pinpack.cli.verbs import app
from pinpack.maintenance.resident import has_resident, start_resident, stop_resident
from tests.support.builders import files_holding
from tests.support.faults import fill, held_elsewhere, until


def prompt(text):
    return json.dumps({"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": text})


def guest_of(folder, caller=None):
    @contextmanager
    def open_own():
        with pinpack.open(folder) as store:
            yield store.acting_as(caller) if caller else store

    return closing(Guest(str(folder), caller, (), open_own))


def is_held(folder):
    with guest_of(folder) as guest:
        guest.position()
        return guest.own_store is None


@pytest.fixture
def folder(closed):
    yield closed[0]
    stop_resident(closed[0])


def test_a_guest_gets_the_packs_and_errors_of_its_own_caller(store):
    fill(store)
    store.write("The gateway's CANARY.", readers=["hr"])
    store.wait()
    with guest_of(store.location, "ann") as guest:
        pack = guest.pack("gateway", explain=True)
        assert pack == store.acting_as("ann").pack("gateway", explain=True, snapshot=pack.snapshot)
        assert "CANARY" not in pack.text
        with pytest.raises(pinpack.BudgetTooSmall) as refusal:
            guest.pack("", min_seq=1, budget=100)
        assert refusal.value.needed > 100
        assert guest.own_store is None
    assert store.audit()[0].caller == "ann"


def test_a_guest_does_not_take_on_the_hosts_key_or_tokenizer(tmp_path):
    with pinpack.open(tmp_path) as store:
        store.write("For hr.", readers=["hr"])
        api_key = store.create_key("ann").secret
    with pinpack.open(tmp_path, api_key=api_key, tokenizer=len) as holder, guest_of(tmp_path) as guest:
        holder.search("hr")
        pack = guest.pack("", min_seq=1)
        assert (len(pack.items), guest.own_store) == (1, None)
        assert pack.tokens < len(pack.text)


def test_a_write_whose_answer_is_lost_is_made_once(store):
    fill(store)
    retriever = store._local.retriever
    answer_guest = retriever.answer_guest
    retriever.answer_guest = lambda request: answer_guest(request) and None
    with guest_of(store.location) as guest:
        assert guest.write({"text": "Once."}).seq == store.position().head_seq == 13
        assert guest.own_store is not None


def test_a_guest_of_a_suspended_holder_still_gets_its_pins(folder):
    with held_elsewhere(folder) as holder, guest_of(folder) as guest:
        holder.send_signal(signal.SIGSTOP)
        try:
            assert len(guest.pack("gateway", min_seq=12).items) == 1
        finally:
            holder.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("verb", [["pack", "gateway"], ["hook", "--state", "state"]])
def test_a_guest_loads_neither_the_ledger_nor_numpy(store, tmp_path, verb):
    fill(store)
    command = [sys.executable, "-X", "importtime", "-m", "pinpack", *verb, "--store", store.location]
    done = subprocess.run(command, input=prompt("gateway"), capture_output=True, text=True, check=True, cwd=tmp_path)
    assert "retried invoice" in done.stdout
    assert "pinpack.adapters.guest" in done.stderr
    assert not any(name in done.stderr for name in ("numpy", "pydantic", "pinpack.ledger", "pinpack.store"))


@pytest.mark.parametrize(
    ("line", "is_usual"),
    [
        ("pack", True),
        ("pack why --budget=500 --group a --groups b,c --overflow page --history-share 0.5 --json", True),
        ("pack --as null --store elsewhere -- --odd", True),
        ("hook --no-record --resident --state dir --deadline 2 --budget 100 --readers ''", True),
        ("hook --budget 99", False),
        ("hook --deadline nan", False),
        ("pack --min-seq null", False),
        ("pack --overflow other", False),
        ("pack one two", False),
        ("pack --unknown", False),
        ("pack -h", False),
    ],
)
def test_options_are_read_as_typer_reads_them_or_are_left_to_it(line, is_usual, monkeypatch):
    monkeypatch.setenv("PINPACK_STORE", "there")
    verb, *arguments = shlex.split(line)
    call = quick_call(verb, arguments)
    assert (call is not None) == is_usual
    if call:
        bound = inspect.signature(call.func).bind(**call.keywords)
        bound.apply_defaults()
        by_typer = typer.main.get_command(app).commands[verb].make_context(verb, arguments).params
        assert bound.arguments == {name: None if value == () else value for name, value in by_typer.items()}


def test_the_hook_leaves_a_resident_unless_that_is_turned_off(folder, cli):
    assert "invoice" in cli("hook", "--state", "state", "--deadline", 60, stdin=prompt("gateway")).stdout
    assert not has_resident(folder)
    cli("hook", "--state", "state", "--deadline", 60, stdin=prompt("The walrus"), PINPACK_RESIDENT="1")
    until(lambda: is_held(folder))
    assert "running already" in cli("resident").stdout
    assert "has ended" in cli("resident", "--stop").stdout
    assert not is_held(folder)
    assert "No resident" in cli("resident", "--stop").stdout


def test_the_hook_answers_though_no_resident_can_be_started(folder, cli):
    (folder / "resident.lock").mkdir()
    done = cli("hook", "--state", "state", "--deadline", 60, stdin=prompt("gateway"), PINPACK_RESIDENT="1")
    assert "invoice" in done.stdout
    assert "No resident process can be started" in done.stderr


def test_a_resident_ends_when_its_store_is_gone(folder):
    start_resident(folder)
    until(lambda: is_held(folder))
    with (folder / "resident.lock").open() as lock:
        folder.rename(folder.with_name("trash"))
        fcntl.flock(lock, fcntl.LOCK_EX)  # This returns when the resident has ended.
    assert not folder.exists()


def test_forget_leaves_its_scrub_to_a_resident_that_ends_when_idle(folder, cli):
    cli("forget", "note/6", "--no-wait")
    assert not has_resident(folder)
    assert files_holding(folder, b"invoice 6") == []
    assert "Erased 1" in cli("forget", "note/7", "--no-wait", "--resident").stdout
    assert has_resident(folder)
    assert "invoice 7" not in cli("pack", "--min-seq", 1).stdout
    until(lambda: not has_resident(folder))
    assert files_holding(folder, b"invoice 7") == []
    assert "scrubbing  complete" in cli("status").stdout
