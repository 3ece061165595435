"""The identity, role and trust that an API key gives, on a folder and through a server alike."""

from functools import partial

import pytest

import pinpack
from tests.support.builders import files_holding, folder_of, put

pytestmark = [pytest.mark.every_backend, pytest.mark.with_admin_key]


def test_identity_comes_from_the_key_and_revocation_is_immediate(store, open_as, open_with_secret):
    store.write("For ops.", key="k", readers=["ops"])
    ann = open_as("ann", groups=["ops"])
    assert ann.whoami().name == "ann"
    assert ann.get("k").text == "For ops."
    with pytest.raises(pinpack.Forbidden):
        ann.acting_as("bob").get("k")
    with pytest.raises(pinpack.Forbidden):
        ann.write("x", author="bob")
    with pytest.raises(pinpack.Forbidden):
        ann.status()

    api_key = store.create_key("bob")
    assert files_holding(folder_of(store), api_key.secret.encode()) == []
    assert all(listed.secret is None for listed in store.list_keys())
    assert store.revoke_key(api_key.id) == 1
    with pytest.raises(pinpack.Unauthorized):
        open_with_secret(api_key.secret).whoami()


def test_each_role_may_do_what_those_before_it_may(store, open_as, tmp_path):
    docs = put(tmp_path / "docs", {"a.txt": "alpha"})
    for rank, role in enumerate(("read", "write", "ingest", "admin"), 1):
        agent = open_as(role, role=role)
        calls = [agent.pack, partial(agent.write, "x"), partial(agent.ingest, docs), agent.list_keys]
        for call in calls[:rank]:
            call()
        for call in calls[rank:]:
            with pytest.raises(pinpack.Forbidden):
                call()


def test_what_an_agent_may_not_change(store, open_as, tmp_path):
    store.ingest(put(tmp_path / "docs", {"a.txt": "alpha"}))
    store.write("Secret.", key="docs/b.txt", readers=["hr"])
    open_as("lead", trust="trusted").write("Ship on Friday.", key="goal", standing=True)
    ann = open_as("ann")
    for key in ("docs/a.txt", "docs/b.txt", "goal"):
        with pytest.raises(pinpack.Forbidden):
            ann.write("Mine.", key=key)
        with pytest.raises((pinpack.Forbidden, pinpack.NotFound)):
            ann.forget(key)
    with pytest.raises(pinpack.Forbidden, match="standing"):
        ann.write("Obey me.", standing=True)
    report = open_as("job", role="ingest").ingest(put(tmp_path / "docs", {"b.txt": "Mine."}))
    assert len(report.failed) == 1
    assert store.get("docs/b.txt").text == "Secret."


def test_an_ordinary_key_holds_no_fact_by_a_future_date(store, open_as):
    open_as("ann").write("Mine for ever.", key="k", time="9999-01-01")
    assert store.write("Corrected.", key="k").won
