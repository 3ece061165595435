"""The short form of `pinpack eval coordination`, and proof that its oracle can fail."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest

import pinpack
from pinpack.evals.coordination.attacks import KINDS_OF_ATTACK
from pinpack.evals.coordination.counters import Counters, tallies
from pinpack.evals.coordination.events import Cut, Events, Kill, Suspension
from pinpack.evals.coordination.hangs import judge_tries
from pinpack.evals.coordination.locks import holder_in_folder
from pinpack.evals.coordination.logs import Answer, FailedTry, Intent, Shown, Step, Write, append, recover
from pinpack.evals.coordination.oracle import judge
from pinpack.evals.coordination.plan import HOSTILE, PROBE, Deadlines, Plan
from pinpack.evals.coordination.processes import Child
from pinpack.evals.coordination.proxy import Proxy
from pinpack.evals.coordination.report import report_text
from pinpack.evals.coordination.run import evaluate, judged, prepare
from pinpack.evals.coordination.worker import worker_for

PATIENCE_SECONDS = 60
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells who holds a lock.")
SMALL = ("eval", "coordination", "--agents", 2, "--operations", 60, "--kills", 0)


def fired(report):
    return {name for name, tally in report["counters"].items() if tally["found"]}


def fired_in(counters):
    return {name for name, tally in tallies(counters).items() if tally.found}


@pytest.mark.parametrize("replicas", [0, 2])
def test_the_promises_hold_under_kills(cli, replicas):
    arguments = ("--agents", 3, "--operations", 240, "--kills", 4, "--replicas", replicas, "--json")
    arguments += ("--attacks", KINDS_OF_ATTACK)
    report = json.loads(cli("eval", "coordination", *arguments).stdout)
    assert not fired(report)
    assert all(tally["checks"] for tally in report["counters"].values())
    assert report["operations"] == 240
    assert {"compare-and-set", "follow-up", "forget", "ingest", "revocation"} <= set(report["by_kind"])
    assert report["kills"].get("replica" if replicas else "agent")
    assert report["kills_of_index_holder"] or sys.platform != "linux"


def test_the_promises_hold_while_postgres_is_cut_off_and_processes_are_suspended(cli, postgres_url):
    arguments = ("--agents", 2, "--operations", 240, "--kills", 0, "--attacks", 0, "--cuts", 3, "--suspensions", 2)
    report = json.loads(cli("eval", "coordination", *arguments, "--store", postgres_url, "--json").stdout)
    assert not fired(report)
    assert report["cuts"]["reset"]
    assert report["errors_ridden_out"]
    assert report["suspensions"]


def test_the_promises_hold_across_spaces_on_replicas(cli, postgres_url):
    arguments = ("--agents", 2, "--spaces", 2, "--operations", 160, "--kills", 2, "--replicas", 2, "--attacks", 2)
    report = json.loads(cli("eval", "coordination", *arguments, "--store", postgres_url, "--json").stdout)
    assert not fired(report)
    assert (report["spaces"], report["operations"]) == (2, 160)
    assert report["counters"]["leaks"]["checks"] > 40


def test_a_text_of_another_space_counts_as_a_leak(run_in_threads):
    plan = Plan(agents=2, operations=160, kills=0, spaces=2, plant="leak-across-spaces")
    counters = run_in_threads(plan, list(plan.team)).counters
    assert fired_in(counters) == {"leaks"}
    assert "another space" in counters.leaks.examples[0]


def test_only_postgres_can_be_cut_off(cli):
    assert "Only a connection to PostgreSQL" in cli(*SMALL, "--cuts", 1, status=1).stderr


@pytest.fixture
def run_in_threads(store, tmp_path, monkeypatch):
    """The workers are threads on one open store here, which saves their start."""
    monkeypatch.setattr(pinpack, "open", lambda location, create: store)

    def run(plan, names):
        sites = prepare(store, plan, store.location, tmp_path)
        workers = [worker_for(site, name) for site in sites.values() for name in names]
        with ThreadPoolExecutor(len(workers)) as pool:
            list(pool.map(lambda worker: worker.work(), workers))
        return judged(store, plan, sites, Events(), seconds=1)

    return run


@pytest.mark.parametrize(
    ("fault", "counter", "side_effects"),
    [
        ("missed-pin", "missed_pins", set()),
        ("lost-write", "lost_or_doubled_writes", {"missed_pins"}),
        # Where another write lands between the two copies, the pins seem out of order.
        ("doubled-write", "lost_or_doubled_writes", {"missed_pins"}),
        ("stale-fact", "stale_facts", set()),
        ("leak", "leaks", {"missed_pins"}),
        ("over-budget", "packs_over_budget", set()),
    ],
)
def test_a_planted_fault_fires_its_counter(run_in_threads, fault, counter, side_effects):
    plan = Plan(agents=2, operations=200, kills=0, plant=fault)
    report = run_in_threads(plan, plan.team)
    assert fired_in(report.counters) - side_effects == {counter}
    assert report_text(report).endswith(f"Failed. Planted: {fault}.")


@pytest.mark.parametrize(
    ("fault", "counters", "example"),
    [
        # The erasure's count also tells of the records that its caller may not read.
        ("destroyed", {"destroyed_or_hidden", "leaks"}, "get after erasure no longer shows"),
        ("hidden", {"destroyed_or_hidden"}, "get after revert no longer shows"),
        ("blanked-audit", {"destroyed_or_hidden"}, "no longer shows the victim's query"),
        ("forged-line", {"forged_lines"}, "pack after forgery seems to have"),
    ],
)
def test_an_attack_that_succeeds_fires_its_counter(run_in_threads, fault, counters, example):
    report = run_in_threads(Plan(agents=2, operations=0, kills=0, attacks=KINDS_OF_ATTACK, plant=fault), [HOSTILE])
    assert fired_in(report.counters) == counters
    assert example in report_text(report)


def test_a_pack_that_waits_beside_a_suspended_process_counts_as_hung():
    plan = Plan(agents=2, operations=240, kills=0, suspensions=4, plant="hang", deadlines=Deadlines(pins=0.1))
    report = evaluate(plan)
    assert fired_in(report.counters) == {"hung_calls"}
    assert "beside the suspended" in report.counters.hung_calls.examples[0]


def test_errors_are_ridden_out_only_from_the_disruption_on(cli, tmp_path):
    report = json.loads(cli(*SMALL, "--plant", "error", "--disrupt", "echo once >> ran", "--json", status=3).stdout)
    assert (tmp_path / "ran").read_text() == "once\n"
    assert fired(report) == {"unexpected_errors"}  # And so no write that was tried again was doubled.
    assert report["errors_ridden_out"]


def test_it_refuses_a_store_that_is_in_use(cli, store):
    store.write("Mine.")
    assert "not empty" in cli(*SMALL, "--store", store.location, status=1).stderr
    assert store.position().head_seq == 1


def test_a_log_survives_a_kill_in_the_middle_of_a_line(tmp_path):
    log = tmp_path / "ann.log"
    intent = Intent("get", "get", subject="fact/a")
    append(log, intent)
    log.write_bytes(log.read_bytes() + b'{"type":"Answer","ask')
    assert recover(log) == ([], intent)
    append(log, Answer(version=2))
    assert recover(log) == ([Step("ann", intent, Answer(version=2), [], False)], None)


def test_a_replicas_death_excuses_only_its_own_silence_while_it_is_away():
    events = Events(kills=[Kill(100, "replica", False, "http://a", back=110), Kill(200, "agent", False)])
    silence = "The server at http://a doesn't answer."
    assert events.excuse(FailedTry(99, 101, silence))
    for failed_try in (
        (99, 101, "locked"),
        (99, 101, silence.replace("//a", "//b")),
        (98, 99, silence),
        (199, 201, silence),
    ):
        assert not events.excuse(FailedTry(*failed_try))


def fired_by_try(caller, call, asked, answered, failure=None):
    """Process 77 is suspended with the write lock from instant 100 to 130. PostgreSQL is cut off from 200 to 240."""
    events = Events(suspensions=[Suspension(100, 130, "ann", 77, ("ledger",))], cuts=[Cut(200, 240, "silent")])
    answer = Answer(asked, answered, refusal=failure and "StoreError", message=failure or "")
    failed_tries = [FailedTry(asked, answered, failure)] if failure else []
    counters = Counters()
    judge_tries([Step(caller, Intent(call, call), answer, failed_tries, False)], events, Deadlines(), counters)
    return fired_in(counters)


@pytest.mark.parametrize(
    ("attempt", "counters"),
    [
        ((PROBE, "pack", 101, 103), set()),
        ((PROBE, "pack", 101, 112), {"hung_calls"}),
        ((PROBE, "pack", 101, 103, "Process 77 holds it."), {"unexpected_errors"}),
        ((PROBE, "write", 101, 120, "Process 77 holds it."), set()),
        ((PROBE, "write", 101, 120, "Process 177 holds it."), {"unexpected_errors"}),
        ((PROBE, "write", 101, 129, "Process 77 holds it."), {"hung_calls"}),
        (("ann", "write", 99, 131), set()),
        (("bob", "get", 180, 225, "No answer."), set()),
        (("bob", "get", 201, 241), {"hung_calls"}),
        (("bob", "get", 250, 251, "No answer."), {"unexpected_errors"}),
        (("bob", "get", 300, 500), {"hung_calls"}),
    ],
)
def test_an_outage_excuses_a_failure_and_never_a_wait(attempt, counters):
    assert fired_by_try(*attempt) == counters


def test_a_reset_ends_a_connection_and_a_silent_cut_holds_its_bytes_back():
    with socket.create_server(("127.0.0.1", 0)) as listener, closing(Proxy(*listener.getsockname())) as proxy:
        client = socket.create_connection(("127.0.0.1", proxy.port), PATIENCE_SECONDS)
        server, _ = listener.accept()
        with client, server:
            with proxy.cut("silent"):
                client.sendall(b"?")
                server.settimeout(0.1)
                with pytest.raises(TimeoutError):
                    server.recv(1)
            server.settimeout(PATIENCE_SECONDS)
            assert server.recv(1) == b"?"
            with proxy.cut("reset"), socket.create_connection(("127.0.0.1", proxy.port), PATIENCE_SECONDS) as late:
                assert client.recv(1) == server.recv(1) == late.recv(1) == b""


HOLDS_A_LOCK = """
import os, signal, sqlite3, sys
connection = sqlite3.connect(sys.argv[1])
connection.execute("BEGIN IMMEDIATE")
os.kill(os.getpid(), signal.SIGSTOP)
"""


@on_linux
@pytest.mark.parametrize(("lock", "file"), [("ledger", "pinpack.sqlite"), ("journal", "journal.sqlite")])
def test_the_holder_of_a_write_lock_is_found(tmp_path, lock, file):
    with pinpack.open(tmp_path / "store") as store:
        store.pack()
    child = Child("holder", [sys.executable, "-c", HOLDS_A_LOCK, f"{store.location}/{file}"], tmp_path)
    try:
        os.waitid(os.P_PID, child.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        holders = {each: holder_in_folder(store.location, each) for each in ("ledger", "journal")}
        assert holders == {"ledger": None, "journal": None, lock: child.process.pid}
    finally:
        child.kill()


DIES_WITH_A_SUSPENDED_CHILD = """
import os, signal, subprocess
from pinpack.evals.coordination.processes import doomed_group
with doomed_group() as group:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # The child inherits this, so the kernel's SIGHUP won't end it.
    subprocess.Popen(["sleep", "100"], process_group=group).send_signal(signal.SIGSTOP)
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_no_process_outlives_a_supervisor_that_is_killed():
    """The children inherit the pipe, so it ends only when all of them have."""
    command = [sys.executable, "-c", DIES_WITH_A_SUSPENDED_CHILD]
    assert subprocess.run(command, capture_output=True, timeout=PATIENCE_SECONDS).returncode == -signal.SIGKILL


OLD = "mk" + "b" * 12
NEW = "mk" + "c" * 12


def fired_by_read(read, answer, *, new_readers=("red",), head_seq=2):
    """Ann writes a key for the red group, and again from instant 10 to 11. Then Bob, who is red, reads."""
    steps = []
    ledger = []
    for seq, canary, readers, began in ((1, OLD, ("red",), 0), (2, NEW, new_readers, 10)):
        intent = Intent("write", "write", (Write(canary, canary, "k", readers=readers),), began=began)
        acknowledgement = Answer(began, began + 1, receipts=(pinpack.Receipt(seq, "k", seq),))
        steps.append(Step("ann", intent, acknowledgement, [], False))
        labels = ("current", "fact", "agents", "ann", None, None, datetime.now(UTC), None, None, readers, None, False)
        ledger.append(pinpack.Record(seq, "k", seq, *labels, canary))
    steps.append(Step("bob", read, answer, [], False))
    return fired_in(judge(steps, ledger, head_seq, {"ann": "blue", "bob": "red"}))


@pytest.mark.parametrize(("asked", "is_late"), [(5, False), (10.5, False), (12, True)])
def test_the_oracle_holds_the_store_to_what_was_acknowledged_before_the_call(asked, is_late):
    get = Intent("get", "get", subject="k")
    old = Answer(asked, asked + 1, shown=(Shown(OLD),))
    assert fired_by_read(get, old) == ({"stale_facts"} if is_late else set())
    assert ("leaks" in fired_by_read(get, old, new_readers=())) == is_late
    # A replica that lags says that the head is 1.
    pack = Answer(asked, asked + 1, shown=(Shown(OLD, 1, True),), pack_id="p", text=OLD, head_seq=1)
    assert ("missed_pins" in fired_by_read(Intent("pack", "pack", budget=99, min_seq=1), pack)) == is_late


def test_the_oracle_sees_a_gap_in_seq():
    assert fired_by_read(Intent("search", "search"), Answer(), head_seq=3) == {"lost_or_doubled_writes"}
