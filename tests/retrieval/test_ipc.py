"""Several processes on one folder."""

import subprocess
import sys

import pytest

import pinpack
from tests.support.builders import keys, python

HOLDER = """
    import sys, pinpack
    with pinpack.open(sys.argv[1]) as store:
        store.write("The gateway is slow", key="theirs")
        store.pack("gateway")
        print("holding")
        sys.stdin.read()
"""


@pytest.mark.parametrize("name", ["store", "a-path-too-long-for-a-socket-" * 5])
@pytest.mark.parametrize("killed", [False, True])
def test_the_next_process_takes_over_the_index(tmp_path, name, killed):
    with python(HOLDER, tmp_path / name) as holder:
        assert holder.stdout.readline() == "holding\n"
        with pinpack.open(tmp_path / name) as store:
            store.write("The gateway is back", key="ours")
            store.wait()
            before = store.pack("gateway")
            assert sorted(keys(before.items)) == ["ours", "theirs"]
            if killed:
                holder.kill()
            else:
                holder.stdin.close()
            holder.wait()
            assert store.pack("gateway").text == before.text


def test_forked_children_write_and_pack(tmp_path):
    script = """
        import os, sys, pinpack
        store = pinpack.open(sys.argv[1])
        store.write("gateway parent")
        store.wait()
        for number in range(2):
            child = os.fork()
            if child == 0:
                store.write(f"gateway child {number}")
                print(len(store.search("gateway")))
                sys.exit()
            os.waitpid(child, 0)
        if os.fork():
            sys.exit()
        sys.stdin.read()  # This returns once the parent is gone.
        store.write("gateway orphan")
        store.wait()
        print(len(store.search("gateway")))
    """
    with python(script, tmp_path) as process:
        assert process.wait(60) == 0
        process.stdin.close()
        assert process.stdout.read().split() == ["2", "3", "4"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells whether the holder is working")
def test_a_holder_that_keeps_the_gil_is_not_taken_for_suspended(tmp_path, monkeypatch):
    monkeypatch.setattr("pinpack.core.waiting._PATIENCE_SECONDS", 0.5)
    # `sum` over a range keeps the GIL for seconds, so the holder answers no ping.
    busy = HOLDER.replace(
        "sys.stdin.read()", "sys.stdin.readline(); print('busy'); sum(range(10**8)); sys.stdin.read()"
    )
    with python(busy, tmp_path) as holder:
        assert holder.stdout.readline() == "holding\n"
        with pinpack.open(tmp_path) as store:
            print(file=holder.stdin, flush=True)
            assert holder.stdout.readline() == "busy\n"
            assert keys(store.search("gateway")) == ["theirs"]


def test_stores_that_are_dropped_unclosed_neither_hang_nor_complain(tmp_path):
    script = """
        import gc, sys, pinpack
        gc.set_threshold(20, 1, 1)
        for number in range(6):
            cycle = [pinpack.open(sys.argv[1])]
            cycle.append(cycle)
            cycle[0].write_many({"text": f"gateway {number} {n} " * 20} for n in range(40))
            assert cycle[0].search("gateway")
    """
    with python(script, tmp_path, stderr=subprocess.STDOUT) as process:
        assert (process.communicate(timeout=120)[0], process.returncode) == ("", 0)
