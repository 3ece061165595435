"""Named conversations: the store remembers what each caller has been shown."""

import httpx
import pytest

import pinpack
from tests.support.builders import keys, served
from tests.support.in_process_cli import printed_by


def news(handle, **options):
    return keys(handle.pack(conversation="c", **options).items)


@pytest.mark.every_backend
def test_each_pack_follows_the_callers_last_and_replays_from_the_log(store):
    store.write("The gateway is slow.", key="old")
    store.wait()
    ann, bob = store.acting_as("ann"), store.acting_as("bob")
    assert news(ann) == news(bob) == []
    store.write("Auth moved.", key="auth")
    second = ann.pack("gateway", conversation="c")
    assert keys(second.items) == ["auth", "old"]
    store.write("Auth moved back.", key="auth")
    third = ann.pack("gateway", conversation="c")
    assert [(item.citation, item.text) for item in third.items] == [(3, "Auth moved back.")]
    assert (third.after, third.notices[0].citations) == (second.id, (1,))
    assert keys(ann.pack(conversation="other").items) == []
    assert news(bob) == ["auth", "auth"]

    [logged] = [entry for entry in store.audit() if entry.id == second.id]
    assert (logged.conversation, logged.request["min_seq"]) == ("c", 2)
    assert store.replay(second.id).text == ann.pack(**logged.request, snapshot=logged.snapshot).text == second.text
    assert ann.pack("gateway", conversation="c", snapshot=second.snapshot).text == second.text
    assert ann.pack(conversation="c").after == third.id


def test_a_run_is_pinned_from_its_start_and_the_conversation_outlasts_a_restart(tmp_path, cli):
    with pinpack.open(tmp_path / "store") as store:
        store.write("The plan.", key="plan", run="r")
        store.write("Elsewhere.", key="other")
        assert news(store.acting_as("ann"), run="r") == ["plan"]
        store.write("The result.", key="result", run="r")
    text = cli("pack", "--as", "ann", "--conversation", "c").stdout
    assert "[2] owner (result)" in text
    assert "The plan" not in text
    assert "[1] owner (plan)" in cli("pack", "--as", "ann", "--conversation", "c", "--afresh").stdout


@pytest.mark.every_backend
def test_a_lost_reply_skips_nothing(store):
    first = store.pack(conversation="c")
    store.write("One.", key="one")
    assert news(store, idempotency_key="try") == ["one"]
    store.write("Two.", key="two")
    assert news(store, idempotency_key="try") == ["one", "two"]
    assert news(store, after=first.id) == ["one", "two"]
    assert news(store, afresh=True) == ["one", "two"]
    assert news(store) == []


def lose_the_next_reply(monkeypatch):
    post = httpx.Client.post

    def losing_the_reply(*arguments, **options):
        monkeypatch.setattr(httpx.Client, "post", post)
        post(*arguments, **options)
        raise httpx.ReadError("cut")

    monkeypatch.setattr(httpx.Client, "post", losing_the_reply)


def test_a_lost_reply_is_not_made_up_for_by_another_keys_call(store, monkeypatch):
    ann, bob = (store.create_key(name).secret for name in ("ann", "bob"))
    with served(store) as url, pinpack.open(url, api_key=ann, retry_seconds=0) as remote:
        news(remote)
        store.write("One.", key="one")
        lose_the_next_reply(monkeypatch)
        with pytest.raises(pinpack.StoreError):
            news(remote)
        with pinpack.open(url, api_key=bob) as other:
            news(other)
        assert news(remote) == ["one"]


@pytest.mark.parametrize("retry_seconds", [0, 15])
def test_a_client_whose_reply_is_lost_gets_it_with_its_next_try_or_call(store, monkeypatch, retry_seconds):
    with served(store) as url, pinpack.open(url, retry_seconds=retry_seconds) as remote:
        news(remote)
        store.write("One.", key="one")
        lose_the_next_reply(monkeypatch)
        if not retry_seconds:
            with pytest.raises(pinpack.StoreError):
                news(remote)
        assert news(remote) == ["one"]
        assert news(remote) == []


def test_a_conversation_outlives_its_older_entries_and_an_admins_look(store):
    ann = store.acting_as("ann")
    first = ann.pack(conversation="c")
    store.write("One.", key="one")
    assert news(store.viewing_as("ann")) == news(ann) == ["one"]
    with store._local.audit_log.database.write_transaction() as transaction:
        transaction.execute("DELETE FROM packs WHERE id = ?", (first.id,))
    assert news(ann) == ["one"]
    assert news(ann) == []


def test_a_conversation_that_moves_to_a_run_gets_that_runs_work_from_its_start(store):
    for run in ("r1", "r2"):
        store.write("The plan.", key=run, run=run)
    assert [news(store, run=run, overflow="newest") for run in (None, "r1", "r2", "r1")] == [[], ["r1"], ["r2"], []]


def test_a_command_that_refuses_its_pack_moves_nothing(store):
    store.write("\x1b[31mred " * 50, run="r")
    options = ("pack", "--store", store.location, "--run", "r", "--conversation", "c", "--budget")
    with pytest.raises(pinpack.BudgetTooSmall):
        printed_by(*options, store.pack(min_seq=1).tokens)
    assert "red" in printed_by(*options, 4000)


def test_erasing_a_caller_erases_the_names_of_its_conversations(store):
    store.acting_as("ann").write("Mine.")
    store.acting_as("ann").pack(conversation="with ann")
    store.forget(author="ann")
    assert [entry.conversation for entry in store.audit()] == [None]
    assert store.acting_as("ann").pack(conversation="with ann").after is None


@pytest.mark.parametrize(
    "options", [{"afresh": True}, {"conversation": " "}, {"conversation": "c", "afresh": True, "after": "x"}]
)
def test_mistakes_are_refused(store, options):
    with pytest.raises(pinpack.InvalidInput, match="conversation"):
        store.pack(**options)
