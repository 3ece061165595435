"""A Slack export gives a record for each message, readable only by those who may read its channel."""

import json
import shutil
import zipfile
from datetime import UTC, datetime

import pytest

from pinpack.ingest.formats.protocol import Failed
from pinpack.ingest.formats.slack.text import text_of
from tests.support.builders import counts, put
from tests.support.formats import read_path


def ts(second):
    return f"{1_740_823_200 + second}.000100"


def said(second, text, user="U1", **more):
    return {"type": "message", "user": user, "text": text, "ts": ts(second), **more}


def export(folder, **changes):
    files = {
        "users.json": [
            {"id": "U1", "name": "ann", "profile": {"real_name": "Ann Roe", "email": "ann@example.org"}},
            {"id": "U2", "name": "bob", "real_name": "Bob Poe"},
            {"id": "U3", "name": "cy", "profile": {"real_name": "hr"}},
        ],
        "channels.json": [{"id": "C1", "name": "café", "members": ["U1", "U2"]}],
        "groups.json": [{"id": "G1", "name": "pay", "members": ["U1", "U3"]}],
        "dms.json": [{"id": "D1", "members": ["U1", "U2"]}],
        "integration_logs.json": [{"user_id": "U1"}],
        "café/2025-03-01.json": [
            said(0, "<@U2> has joined the channel", subtype="channel_join"),
            said(1, "<@U2> is the grinder fixed?", thread_ts=ts(1)),
            said(2, "Lunch at noon"),
        ],
        "café/2025-03-02.json": [said(90_000, "Yes, see <#C1>", "U2", thread_ts=ts(1))],
        "pay/2025-03-01.json": [said(3, "The salary bands go up", "U3")],
        "D1/2025-03-01.json": [said(4, "My salary is too low", "U2")],
    }
    return put(folder, {name: json.dumps(value, indent=4) for name, value in (files | changes).items()})


def test_a_slack_export_reads_the_same_zipped_and_unpacked(tmp_path):
    folder = export(tmp_path / "outer/export")
    unpacked = [part for path in sorted(folder.glob("*/*.json")) for part in read_path(path)]
    for root in (folder, folder.parent):
        shutil.make_archive(tmp_path / "e", "zip", root)
        assert read_path(tmp_path / "e.zip") == unpacked
    assert [(part.key, part.thread, part.title, part.author, part.text) for part in unpacked[:4]] == [
        (f"s/D1/{ts(4)}", "s/D1", "Direct messages: Ann Roe, Bob Poe", "Bob Poe", "My salary is too low"),
        (f"s/C1/{ts(1)}", f"s/C1/{ts(1)}", "#café", "Ann Roe", "@Bob Poe is the grinder fixed?"),
        (f"s/C1/{ts(2)}", "s/C1", "#café", "Ann Roe", "Lunch at noon"),
        (f"s/C1/{ts(90_000)}", f"s/C1/{ts(1)}", "#café", "Bob Poe", "Yes, see #café"),
    ]
    assert unpacked[0].time == datetime(2025, 3, 1, 10, 0, 4, 100, UTC)


def test_private_talk_is_for_its_members(store, tmp_path):
    report = store.ingest(export(tmp_path / "slack"))
    assert (report.added, report.failed, len({path for path, _ in report.skipped})) == (5, [], 5)
    for name, expected in {"ann@example.org": (1, 1), "bob": (0, 1), "U3": (1, 0), "hr": (0, 0), "eve": (0, 0)}.items():
        text = store.acting_as(name).pack("salary", min_seq=1).text
        assert (text.count("bands"), text.count("too low"), text.count("Lunch")) == (*expected, 1)


@pytest.mark.parametrize("is_zipped", [False, True])
def test_the_readers_of_an_export_get_only_its_public_channels(store, tmp_path, is_zipped):
    path = export(tmp_path / "slack")
    if is_zipped:
        path = shutil.make_archive(tmp_path / "e", "zip", path)
    store.ingest(path, readers=["ops"])
    for name, expected in {"ops": (0, 0, 1), "ann": (1, 1, 0), "eve": (0, 0, 0)}.items():
        text = store.acting_as(name).pack("salary", min_seq=1).text
        assert (text.count("bands"), text.count("too low"), text.count("Lunch")) == expected


def test_a_channel_whose_readers_are_unknown_is_not_stored(store, tmp_path):
    folder = export(tmp_path / "slack")
    (folder / "groups.json").unlink()
    shutil.copytree(folder / "D1", tmp_path / "alone/D1")
    report = store.ingest(folder, tmp_path / "alone")
    assert ["readers are unknown" in reason for _, reason in report.failed] == [True, True]
    assert report.added == 4


def test_an_edit_is_a_new_version_and_a_deletion_retires(store, tmp_path):
    store.ingest(export(tmp_path / "slack"))
    day = [
        said(1, "Grinder?"),
        said(2, "Lunch at noon"),
        {"type": "message", "subtype": "message_changed", "ts": ts(9), "message": said(2, "Lunch at one")},
        {"type": "message", "subtype": "message_deleted", "ts": ts(8), "deleted_ts": ts(1)},
    ]
    assert counts(store.ingest(export(tmp_path / "slack", **{"café/2025-03-01.json": day}))) == (0, 1, 3, 1)
    assert [record.text for record in store.history(f"slack/C1/{ts(2)}")] == ["Lunch at noon", "Lunch at one"]


def test_a_bad_message_or_day_fails_alone(tmp_path):
    folder = export(tmp_path / "e", **{"pay/2025-03-01.json": [7, {"text": "When?"}, said(5, "Fine")]})
    put(folder, {"D1/2025-03-01.json": '[{"type": "mess'})
    shutil.make_archive(folder, "zip", folder)
    parts = read_path(tmp_path / "e.zip")
    assert [part.part for part in parts if isinstance(part, Failed)] == [
        "D1/2025-03-01.json, line 1",
        "pay/2025-03-01.json, line 1, item 1",
        "pay/2025-03-01.json, line 1, item 2",
    ]
    assert len(parts) == 3 + 4


@pytest.mark.parametrize(
    ("message", "text"),
    [
        ({"text": "a &lt;b&gt; &amp;lt; <!here> <!subteam^S1|@ops> <@U9|old>"}, "a <b> &lt; @here @ops @old"),
        (
            {"text": "<https://a.example/?x=1&amp;y=2|plan> <http://b.example|b.example> <mailto:a@c.test|a@c.test>"},
            "plan (https://a.example/?x=1&y=2) http://b.example a@c.test",
        ),
        ({"files": [{"name": "q1.pdf", "title": "Budget"}, {"mode": "tombstone"}]}, "[file: q1.pdf - Budget]"),
        (
            {"attachments": [{"title": "Build", "fields": [{"title": "State", "value": "red"}], "fallback": "x"}]},
            "[attachment] Build\nState: red",
        ),
        (
            {"text": "Alert", "blocks": [{"type": "section", "text": {"text": "Disk full, <@U1>"}}]},
            "Alert\nDisk full, @Ann",
        ),
        (
            {
                "blocks": [
                    {"elements": [{"type": "rich_text_section", "elements": [{"text": "Hi "}, {"user_id": "U1"}]}]}
                ]
            },
            "Hi @Ann",
        ),
    ],
)
def test_slack_markup_becomes_plain_text(message, text):
    assert text_of(message, {"U1": "Ann"}) == text


def test_the_public_slack_export(store, public_data, tmp_path):
    (path,) = (public_data / "formats/slack").glob("*.zip")
    with zipfile.ZipFile(path) as archive:
        archive.extractall(tmp_path / "slack")
    days = sorted((tmp_path / "slack").glob("*/*.json"))
    drafts = read_path(path)
    assert drafts == [part for day in days for part in read_path(day)]
    entries = [entry for day in days for entry in json.loads(day.read_text())]
    assert len(drafts) == sum(entry.get("subtype") not in ("channel_join", "bot_add") for entry in entries)
    assert not any("<@U" in draft.text or "<http" in draft.text for draft in drafts)
    assert store.ingest(path).added == len(drafts)
    assert "maxmind" in store.search("world cities database")[0].text
