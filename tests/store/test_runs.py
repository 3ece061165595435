"""A run's own keys, and what an agent in a run finds of its work."""

import pytest

import pinpack
from tests.support.builders import keys


@pytest.mark.every_backend
def test_each_run_has_its_own_key_which_only_its_packs_recall(store):
    store.write("The plan is to paint the hall.", key="plan")
    for run, room in (("r1", "kitchen"), ("r 2", "cellar")):
        receipt = store.write(f"The plan is to paint the {room}.", key="plan", run=run, run_private=True)
        assert receipt.version == 1
    assert store.write("The plan is to paint the attic.", key="plan", run="r1").key == "plan@run:r1"
    store.wait()
    rooms = [store.get("plan", run=run).text.split()[-1] for run in (None, "r1", "r 2", "r3")]
    assert rooms == ["hall.", "attic.", "cellar.", "hall."]
    assert len(store.history("plan", run="r1")) == 2
    assert sorted(keys(store.pack("paint plan", run="r1").items)) == ["plan", "plan@run:r1"]
    assert keys(store.pack("paint plan").items) == keys(store.search("paint plan")) == ["plan"]

    store.write("So buy a ladder.", key="ladder", run="r1", derived_from=["plan"])
    assert keys(store.why("plan", run="r1").records) == ["plan@run:r1", "ladder"]
    assert store.write("All paint the porch.", key="plan", run="r1", run_private=False).key == "plan"
    assert store.forget("plan", run="r 2") == 1
    assert store.get("plan", run="r 2").text == "All paint the porch."


def test_a_runs_key_needs_its_run_and_stays_under_the_rules(store):
    store.set_rules({"rule": [{"key": "board/*", "readers": ["board"]}]})
    receipt = store.write("Sell.", key="board/plan", run="r1", run_private=True)
    assert store.acting_as("ann").pack(min_seq=1, run="r1").items == []
    for key in (receipt.key, "goal@run:r1"):
        with pytest.raises(pinpack.Forbidden, match="private to the run"):
            store.write("Buy.", key=key, run="r2")
    with pytest.raises(pinpack.InvalidInput, match="both the key and the run"):
        store.write("Buy.", key="plan", run_private=True)


def test_a_retry_is_known_though_the_run_has_taken_the_key_meanwhile(store):
    write = {"key": "plan", "run": "r", "idempotency_key": "once"}
    first = store.write("Shared.", **write)
    store.write("Own.", key="plan", run="r", run_private=True)
    assert store.write("Shared.", **write) == first


def test_what_to_do_next_finds_the_runs_plan(store):
    store.write("First move billing, then load test it.", key="plan", run="r")
    store.write_many({"text": f"Checked file {n} of the audit.", "run": "r"} for n in range(30))
    store.wait()
    assert "plan" in keys(store.pack("What should I do next?", run="r").items)
    assert "plan" not in keys(store.pack("What does the audit do?", run="r").items)


def test_an_unusual_line_in_a_long_output_is_recalled_ahead_of_the_routine_ones(store):
    lines = [f"INFO billing worker {n} finished job_{n * 31} in {n % 7} ms\n" for n in range(150)]
    lines.insert(70, "The timeout of billing is now 45 seconds.\n")
    store.write("".join(lines), key="log")
    store.wait()
    assert store.get("log").text == "".join(lines)
    assert store.search("How long does billing wait?")[0].text == lines[70].strip()
    assert "job_3100" in store.search("job_3100")[0].text
