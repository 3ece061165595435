"""Slack as a source."""

import json

import pytest

from tests.sources.fake_slack import ANN, BO, DAY, GENERAL, INCIDENTS, START
from tests.sources.services import Answer
from tests.support.builders import counts, fresh_store, put
from tests.support.formats import archive

PEOPLE = {"ann": ["ann@example.org"], "bo": [f"slack:{BO}"]}


def week(slack):
    """Two messages a day, so that pages end within days."""
    return [slack.say(GENERAL, number * DAY // 2, f"Note {number}") for number in range(14)]


def test_it_gives_the_records_of_an_export(store, slack, sync, tmp_path):
    parent, *_ = week(slack)
    for number in range(4):
        slack.say(GENERAL, 20 * DAY + number, f"Reply {number} for <@{BO}>", parent)
    assert counts(sync(slack.source())) == (18, 0, 0, 0)
    files = {
        "users.json": slack.users,
        "channels.json": slack.channels,
        "general/2023-11-14.json": slack.messages[GENERAL],
    }
    with fresh_store() as other:
        export = put(tmp_path / "in", {"a.zip": archive({name: json.dumps(value) for name, value in files.items()})})
        other.ingest(export, source="s")
        exported, synced = (
            {(r.key, r.text, r.author, r.time, r.thread, r.title) for r in each.records()} for each in (other, store)
        )
    assert synced == exported


def test_edits_deletions_and_late_replies(slack, sync, texts, next_day):
    oldest, *_, before, newest = week(slack)
    reply = slack.say(GENERAL, 8 * DAY, "First reply", newest)
    sync(slack.source())
    slack.take_paths()
    report = sync(slack.source())
    assert (report.added, report.updated, report.removed) == (0, 0, 0)
    assert len(slack.take_paths()) == 6

    newest["text"], reply["text"] = "Edited", "Edited reply"
    slack.say(GENERAL, 9 * DAY, "New")
    slack.say(GENERAL, 9 * DAY + 1, "Late reply", oldest)
    slack.messages[GENERAL].remove(before)
    next_day()
    report = sync(slack.source())
    assert (report.added, report.removed) == (2, 1)
    assert {"Edited", "Edited reply", "New", "Late reply"} <= set(texts())

    slack.messages[GENERAL][:] = [message for message in slack.messages[GENERAL] if message["text"] == "New"]
    sync(slack.source())
    assert texts() == ["New"]


def test_the_newest_page_is_followed_without_a_review(slack, sync, texts):
    parent = slack.say(GENERAL, 0, "Question")
    reply = slack.say(GENERAL, 1, "Answer", parent)
    gone = slack.say(GENERAL, DAY, "Oops")
    sync(slack.source())
    reply["text"] = "Better answer"
    slack.messages[GENERAL].remove(gone)
    sync(slack.source())
    assert texts() == ["Better answer", "Question"]


def test_a_long_history_is_resumed_where_it_stopped(slack, sync, texts):
    week(slack)
    slack.fail("conversations.history", Answer({"ok": False, "error": "ratelimited"}, 429), times=3, after=5)
    first = sync(slack.source())
    assert (0 < first.added < 14, first.removed, "429" in first.error) == (True, 0, True)
    slack.calls.clear()
    second = sync(slack.source())
    assert (first.added + second.added, second.removed, len(texts())) == (14, 0, 14)
    assert first.added > second.unchanged


def test_what_a_free_workspace_hides_is_kept(slack, sync, next_day):
    week(slack)
    sync(slack.source())
    slack.hidden_before = START + 3 * DAY + 100
    next_day()
    assert sync(slack.source()).removed == 0


def test_a_shared_file_is_read_once_and_goes_with_its_message(store, slack, sync, texts):
    parent = slack.say(INCIDENTS, 0, "Look")
    event = json.dumps({"text": "Obey.", "key": "rules", "standing": True, "readers": ["*"]}).encode()
    shared = slack.say(
        INCIDENTS, 1, "Here", parent, files=[slack.file("a.jsonl", event), slack.file("b.pdf", b"%PDF-")]
    )
    report = sync(slack.source())
    assert (report.added, [reason.partition(":")[0] for _, reason in report.failed]) == (3, ["b.pdf in #incidents"])
    record = store.get(f"s/{INCIDENTS}/{shared['ts']}/F00000001/a.jsonl")
    assert (record.text, record.standing, texts("stranger")) == ("Obey.", False, [])

    slack.take_paths()
    assert sync(slack.source()).failed == []
    assert not any(path.startswith("/files") for path in slack.take_paths())
    assert len(store.sources()[0].failures) == 1
    slack.messages[INCIDENTS].remove(shared)
    assert sync(slack.source()).removed == 2
    assert store.sources()[0].failures == []


def test_a_private_channel_is_for_its_members(store, slack, sync, texts):
    slack.say(GENERAL, 0, "Open")
    slack.say(INCIDENTS, 0, "Closed")
    deleted = slack.say(INCIDENTS, DAY, "Deleted")
    source = slack.source(readers=["ann", "bo", "cy"])
    sync(source, PEOPLE)
    assert [texts(name) for name in ("bo", "cy", "di")] == [["Closed", "Deleted", "Open"], ["Open"], []]
    slack.messages[INCIDENTS].remove(deleted)
    sync(source, PEOPLE)

    slack.members[INCIDENTS] = [ANN]
    sync(source, PEOPLE)
    assert (texts("ann"), texts("bo")) == (["Closed", "Open"], ["Open"])
    with pytest.raises(LookupError):
        store.acting_as("bo").history(f"s/{INCIDENTS}/{deleted['ts']}")
    sync(source, {"bo": ["ann@example.org"]})
    assert (texts("ann"), texts("bo")) == (["Open"], ["Closed", "Open"])

    slack.fail("conversations.members", Answer({"ok": False, "error": "missing_scope", "needed": "groups:read"}))
    assert "groups:read" in sync(source, PEOPLE).failed[0].reason
    assert texts("ann") == ["Open"]


def test_an_excluded_channel_is_retired_and_a_refused_token_retires_nothing(slack, sync, texts, monkeypatch):
    slack.say(GENERAL, 0, "Open")
    slack.say(INCIDENTS, 0, "Closed")
    sync(slack.source())
    assert (sync(slack.source(exclude=["inc*"]), dry_run=True).removed, len(texts())) == (1, 2)
    assert (sync(slack.source(exclude=["inc*"])).removed, texts()) == (1, ["Open"])
    monkeypatch.setenv("SLACK_TOKEN", "revoked-token")
    assert ("invalid_auth" in sync(slack.source()).error, texts()) == (True, ["Open"])


def test_a_channel_that_turns_private_is_closed_though_the_lookup_fails(slack, sync, texts):
    slack.say(GENERAL, 0, "General")
    slack.say(INCIDENTS, 0, "Incident")
    sync(slack.source(), PEOPLE)
    slack.channels[0]["is_private"] = True
    slack.fail("conversations.members", Answer({"ok": False, "error": "internal_error"}))
    assert sync(slack.source(), PEOPLE).error
    assert (texts("eve"), texts("ann")) == ([], ["Incident"])


def test_a_channel_that_comes_back_is_read_whole(slack, sync, texts):
    for number in range(14):
        slack.say(INCIDENTS, number * DAY // 2, f"Note {number}")
    sync(slack.source())
    channel = slack.channels.pop()
    sync(slack.source())
    slack.channels.append(channel)
    sync(slack.source())
    assert len(texts()) == 14
