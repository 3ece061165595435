"""Hard limits on callers and runs."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

import pinpack
from pinpack.core import times
from tests.support.builders import put, served


@pytest.mark.every_backend
@pytest.mark.with_admin_key
def test_a_rate_limit_refuses_a_whole_batch_and_lifts_with_time(store, open_as, monkeypatch):
    ann = open_as("ann")
    store.set_limits(caller="ann", writes_per_minute=3)
    ann.write_many([{"text": "a"}, {"text": "b"}])
    with pytest.raises(pinpack.LimitExceeded) as refused:
        ann.write_many([{"text": "c"}, {"text": "d"}])
    assert refused.value.limit == "writes_per_minute"
    assert store.position().head_seq == 2
    with pytest.raises(pinpack.Forbidden):
        ann.set_limits(caller="ann")
    monkeypatch.setattr(times, "now", lambda: datetime.now(UTC) + timedelta(seconds=refused.value.retry_after))
    assert len(ann.write_many([{"text": "c"}, {"text": "d"}])) == 2


@pytest.mark.every_backend
@pytest.mark.with_admin_key
@pytest.mark.parametrize("scope", [{"caller": "ann"}, {"caller": "*"}, {"run": "r"}, {"run": "*"}])
@pytest.mark.parametrize(
    ("limit", "packs_allowed"),
    [
        ({"tokens": 70}, 2),
        ({"tokens_per_minute": 70}, 2),
        ({"requests_per_minute": 3}, 3),
        ({"repeats_per_minute": 1}, 1),
        ({"deadline": "2020-01-01"}, 0),
    ],
)
def test_each_limit(store, scope, limit, packs_allowed):
    store.set_limits(**scope, **limit)
    ann = store.acting_as("ann")
    for _ in range(packs_allowed):
        ann.pack(run="r")
    with pytest.raises(pinpack.LimitExceeded) as refused:
        ann.pack(run="r")
    assert [refused.value.limit] == list(limit)
    store.pack()  # The owner, outside the run, is not bound.
    if "repeats_per_minute" in limit:
        ann.pack(run="r", budget=999)  # Another request is no repeat.


@pytest.mark.every_backend
@pytest.mark.with_admin_key
def test_a_limit_holds_under_a_race(store):
    store.set_limits(run="r", writes_per_minute=10)

    def write_until_refused(number):
        agent = store.acting_as(f"a{number}")
        for _ in range(11):
            agent.write("x", run="r")

    with ThreadPoolExecutor(max_workers=6) as pool:
        writers = [pool.submit(write_until_refused, number) for number in range(6)]
    assert all(isinstance(writer.exception(), pinpack.LimitExceeded) for writer in writers)
    assert store.position().head_seq == 10


def test_every_kind_of_batch_counts_against_the_limits(store, tmp_path):
    store.set_limits(caller="*", writes_per_minute=2)
    with pytest.raises(pinpack.LimitExceeded):
        store.acting_as("ann").write_many({n: {"text": "x"} for n in range(3)}.values())
    secret = store.create_key("job", role="ingest").secret
    with served(store) as url, pinpack.open(url, api_key=secret) as job, pytest.raises(pinpack.LimitExceeded):
        job.ingest(put(tmp_path / "docs", {f"{n}.txt": f"Text {n}." for n in range(3)}))
    assert store.position().head_seq == 0


def test_new_limits_for_each_caller_start_only_their_counts_afresh(store):
    ann, bob = store.acting_as("ann"), store.acting_as("bob")
    store.set_limits(caller="bob", requests_per_minute=1)
    store.set_limits(caller="*", requests_per_minute=1)
    ann.position()
    bob.position()
    store.set_limits(caller="*", requests_per_minute=1)
    assert ann.position().head_seq == 0
    with pytest.raises(pinpack.LimitExceeded):
        bob.position()
