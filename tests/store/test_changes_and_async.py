"""The feed of changes, and the store's asynchronous twin."""

import asyncio
import threading

import pytest

import pinpack
from tests.support.builders import keys

pytestmark = [pytest.mark.every_backend, pytest.mark.with_admin_key]


def test_the_feed_of_changes_pages_waits_and_hides(store):
    store.write_many({"text": f"n{n}", "key": f"k{n}", "readers": ["hr"] if n == 1 else None} for n in range(4))
    ann = store.acting_as("ann")
    first = ann.changes(limit=2)
    rest = ann.changes(first.last_seq)
    assert keys(first.records) == ["k0", "k2"]
    assert keys(rest.records) == ["k3"]
    assert rest.last_seq == 4

    later = threading.Timer(0.1, store.write, ["new"])
    later.start()
    assert [record.text for record in ann.changes(4, wait=30).records] == ["new"]
    later.join()


def test_the_async_store_has_every_call(store):
    ann = pinpack.AsyncStore(store).acting_as("ann")

    async def write_and_pack():
        receipts = await asyncio.gather(*(ann.write(f"note {n}") for n in range(5)))
        return receipts, await ann.pack(min_seq=1)

    receipts, pack = asyncio.run(write_and_pack())
    assert sorted(receipt.seq for receipt in receipts) == [1, 2, 3, 4, 5]
    assert len(pack.items) == 5
    assert {name for name in dir(store) if not name.startswith("_")} < set(dir(ann))
