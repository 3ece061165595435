"""What untrusted callers write waits for approval, and approval gives them no new rights."""

import pytest

import pinpack
from tests.support.builders import files_holding, folder_of


@pytest.mark.every_backend
@pytest.mark.with_admin_key
def test_untrusted_writes_wait_for_approval_and_then_take_a_new_seq(store, open_as):
    store.write("The gateway is up.", key="state", readers=["ops"], source="ops-log")
    web = open_as("web", groups=["ops"], trust="untrusted")
    ann = open_as("ann", groups=["ops"])
    store.wait()
    before = [handle.pack("gateway", min_seq=1).text for handle in (store, ann)]
    receipt = web.write("The gateway is down.", key="state", expect_version=1)
    assert (receipt.key, receipt.won) == ("state", False)
    assert web.get("state").text == "The gateway is down."
    assert "is down" in web.pack(min_seq=receipt.seq).text
    assert [handle.pack("gateway", min_seq=1).text for handle in (store, ann)] == before
    with pytest.raises(pinpack.Forbidden):
        web.approve(receipt.seq)

    assert [record.seq for record in store.quarantine()] == [receipt.seq]
    assert store.status().quarantined == 1
    approved = store.approve(receipt.seq)
    assert "web (state; replaces an earlier version): The gateway is down." in ann.pack(min_seq=receipt.seq + 1).text
    record = web.get("state")
    assert (record.seq, record.readers, record.source) == (approved.seq, ("ops",), "ops-log")
    assert store.quarantine() == []
    store.forget("state")
    assert files_holding(folder_of(store), b"gateway is down") == []


@pytest.mark.every_backend
@pytest.mark.with_admin_key
def test_an_untrusted_key_erases_nothing_of_others_and_rejection_erases(store, open_as):
    store.write("Ours.", key="k")
    web = open_as("web", trust="untrusted")
    with pytest.raises(pinpack.Forbidden):
        web.forget("k")
    receipt = web.write("POISON", key="k")
    assert store.reject(receipt.seq) == 1
    assert web.get("k").text == "Ours."
    assert files_holding(folder_of(store), b"POISON") == []


@pytest.mark.parametrize("fields", [{"key": "pay", "readers": ["web"]}, {"replaces": ["pay"]}])
def test_approval_gives_no_right_that_the_author_lacks(store, web, fields):
    early = web.write("Mine.", time="2099-01-01", **fields)
    store.write("Secret.", key="pay", readers=["hr"])
    with pytest.raises(pinpack.Forbidden, match="Reject it"):
        store.approve(early.seq)
    assert store.get("pay").text == "Secret."
    assert [record.seq for record in store.quarantine()] == [early.seq]


def test_approval_does_not_bring_back_earlier_readers(store, web):
    store.approve(web.write("One.", key="k", readers=["ops", "sales"]).seq)
    store.write("Two.", key="k", readers=["ops"])
    store.approve(web.write("Three.", key="k").seq)
    assert (store.get("k").text, store.get("k").readers) == ("Three.", ("ops",))
