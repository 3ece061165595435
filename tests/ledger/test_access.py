"""Readers, acting_as and rules."""

import pytest

import pinpack
from tests.support.builders import keys, put

pytestmark = pytest.mark.every_backend


def sees(agent, key):
    """Whether the agent can read the key. Every way of reading must agree on that."""
    found = key in keys(agent.search("salary"))
    assert found == (key in keys(agent.pack(min_seq=1).items))
    for read in (agent.get, agent.history):
        if found:
            assert read(key)
        else:
            with pytest.raises(pinpack.NotFound):
                read(key)
    return found


@pytest.mark.parametrize(
    ("readers", "expected"),
    [
        (None, "ann bob cy owner"),
        ([], "ann"),
        (["bob"], "ann bob"),
        (["hr"], "ann cy"),
        (["*"], "ann bob cy owner"),
    ],
)
def test_readers(store, readers, expected):
    store.acting_as("ann").write("salary bands", key="k", readers=readers)
    # An agent that is merely named "owner" has none of the owner's rights.
    agents = {"ann": [], "bob": [], "cy": ["hr"], "owner": ["bo"]}
    allowed = [name for name, groups in agents.items() if sees(store.acting_as(name, groups), "k")]
    assert allowed == expected.split()
    assert sees(store, "k")


def test_a_new_version_keeps_the_readers_and_a_losing_one_changes_none(store):
    store.write("salary one", key="k", readers=["hr"], time="2024-01-01")
    store.write("salary two", key="k", time="2024-03-01")
    store.write("salary stale", key="k", readers=["*"], time="2024-02-01")
    assert not sees(store.acting_as("bob"), "k")
    store.write("salary public", key="k", readers=["*"])
    assert len(store.acting_as("bob").history("k")) == 4


def test_revocation_is_immediate_overrides_replay_and_embeds_nothing(store, monkeypatch):
    bob = store.acting_as("bob")
    store.write("salary bands", key="k")
    store.wait()
    before = bob.pack("salary", min_seq=1)
    monkeypatch.setattr("pinpack.retrieval.embedders.minilm.MiniLM.embed_documents", None)
    store.write("salary bands", key="k", readers=["hr"])
    assert not sees(bob, "k")
    assert bob.pack("salary", min_seq=1, snapshot=before.snapshot).items == []
    assert bob.pack("salary", snapshot=before.snapshot).items == []
    store.wait()
    assert store.status().backlog == 0


def test_a_later_grant_does_not_change_a_replay(store):
    store.write("salary bands", key="k", readers=["hr"])
    before = store.acting_as("bob").pack("salary", min_seq=1)
    store.write("salary bands", key="k", readers=["bob"])
    assert store.acting_as("bob").pack("salary", min_seq=1, snapshot=before.snapshot) == before


def test_what_an_agent_may_not_do(store, tmp_path):
    store.write("salary bands", key="k", readers=["hr"])
    store.ingest(put(tmp_path / "wiki", {"a.md": "text"}))
    bob = store.acting_as("bob", ["dev"])
    for attempt in (
        lambda: bob.write("x", key="k"),
        lambda: bob.write("x", key="wiki/a.md"),
        lambda: bob.forget("wiki/a.md"),
        lambda: bob.write("x", author="ann"),
        lambda: bob.acting_as("ann"),
        lambda: bob.acting_as("bob", ["hr"]),
        lambda: bob.ingest(tmp_path / "wiki"),
        lambda: bob.set_rules({}),
        bob.rules,
        bob.status,
    ):
        with pytest.raises(pinpack.Forbidden):
            attempt()
    with pytest.raises(pinpack.NotFound):
        bob.forget("k")
    assert store.status().head_seq == 2


@pytest.mark.parametrize("match", [{"key": "pay/*"}, {"source": "hr"}, {"kind": ["doc", "mail"]}, {"author": "C*"}])
def test_a_rule_gives_readers_at_once_and_can_be_lifted(store, match):
    store.write("salary bands", key="pay/bands", source="hr", kind="doc", author="Cy")
    store.write("salary day is Friday", key="payday")
    bob = store.acting_as("bob")
    assert sees(bob, "pay/bands")
    store.set_rules({"rule": [match | {"readers": ["hr"]}]})
    assert (sees(bob, "pay/bands"), sees(bob, "payday")) == (False, True)
    assert sees(store.acting_as("di", ["hr"]), "pay/bands")
    store.set_rules({})
    assert sees(bob, "pay/bands")


def test_a_rule_never_widens_and_a_new_version_does_not_slip_out_of_it(store):
    store.set_rules({"rule": [{"source": "hr", "readers": ["hr"]}]})
    store.write("salary of the chief", key="chief", source="hr", readers=["board"])
    store.write("salary bands", key="bands", source="hr")
    store.write("salary bands, revised", key="bands")
    assert not sees(store.acting_as("di", ["hr"]), "chief")
    assert not sees(store.acting_as("bob"), "bands")


def test_weights_for_one_group_from_a_toml_file(store, tmp_path):
    store.write("Refunds take five days.", key="wiki", source="old-wiki", time="2024-01-01")
    store.write("Our refunds arrive after about a week, thanks.", key="mail", source="customers", time="2024-01-01")
    store.wait()
    toml = """
        [[rule]]
        group = "support"
        source = "customers"
        weight = 1.5
        [[rule]]
        group = "support"
        source = "old-wiki"
        weight = 0.5
    """
    store.set_rules(put(tmp_path, {"rules.toml": toml}) / "rules.toml")
    plain = store.acting_as("a").search("How long do refunds take?")
    support = store.acting_as("a", ["support"]).search("How long do refunds take?")
    assert (keys(plain), keys(support)) == (["wiki", "mail"], ["mail", "wiki"])
    assert support[0].score == pytest.approx(1.5 * plain[1].score, abs=1e-4)


def test_a_rule_gives_a_half_life(store):
    store.write("the build is green", key="k", kind="doc", time="2024-01-01")
    store.write("the build is slow", key="new", kind="doc", time="2024-03-01")
    store.wait()
    before = {item.key: item.score for item in store.search("build")}
    store.set_rules({"rule": [{"kind": "doc", "half_life_days": 1}]})
    assert {item.key: item.score for item in store.search("build")}["k"] < before["k"]


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("[[rule]\n", "not valid TOML"),
        ("[[rule]]\nsorce = 'a'\nweight = 2", "sorce"),
        ("[[rule]]\nweight = -1", "weight"),
        ("[[rule]]\nsource = 'a'", "Rule 1: it does nothing"),
        ("[[rule]]\nkind = 'email'\nweight = 2", "not a kind"),
        ("[[rule]]\ngroup = 'a'\nreaders = ['b']", "two rules"),
    ],
)
def test_wrong_rules_leave_the_old_ones(store, tmp_path, toml, message):
    old = {"rule": [{"source": "hr", "readers": ["hr"]}]}
    store.set_rules(old)
    with pytest.raises(pinpack.InvalidInput, match=message):
        store.set_rules(put(tmp_path, {"rules.toml": toml}) / "rules.toml")
    assert store.rules() == old
