"""What the tests of faults share."""

import random
import sqlite3
import time
from contextlib import closing, contextmanager

from tests.support.builders import python

NOTES = [{"key": f"note/{n}", "text": f"The gateway retried invoice {n}", "time": "2024-01-01"} for n in range(12)]
HOLDER = """
    import sys, pinpack
    with pinpack.open(sys.argv[1]) as store:
        print(len(store.search("gateway", limit=100)))
        sys.stdin.read()
"""


def fill(store):
    """Write and embed the notes, and return the text of a pack of them."""
    store.write_many(NOTES)
    store.wait()
    return store.pack("gateway").text


@contextmanager
def held_elsewhere(folder):
    """Have another process hold the store's index."""
    with python(HOLDER, folder) as holder:
        assert int(holder.stdout.readline())
        yield holder


def run_sql(folder, script):
    with closing(sqlite3.connect(folder / "pinpack.sqlite")) as connection:
        connection.executescript(script)


def overwrite(path, offset, size=4096):
    """Damage a file with random bytes."""
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(random.Random(0).randbytes(size))


def found(checkup):
    """The part that each of the doctor's findings names, and whether it was repaired."""
    return [(finding.part, finding.repaired) for finding in checkup.findings]


def until(condition):
    """Wait for a condition, and fail after a minute."""
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.01)
