"""Exports of GitHub and Jira give the same tickets however they were saved."""

import csv
import io
import json
from datetime import UTC

import pytest

from tests.support.builders import counts, put
from tests.support.formats import read

PAGE = "https://github.com/acme/shop"
ISSUE = {
    "url": "https://api.github.com/repos/acme/shop/issues/42",
    "html_url": f"{PAGE}/issues/42",
    "number": 42,
    "title": "Double charge",
    "user": {"login": "ann"},
    "labels": [{"name": "bug"}, {"name": "pay"}],
    "state": "closed",
    "state_reason": "not_planned",
    "assignees": [{"login": "bob"}],
    "comments": 1,
    "created_at": "2025-03-01T10:00:00Z",
    "closed_at": "2025-03-04T10:00:00Z",
    "body": "<!-- Say what happened -->\r\nThe café paid twice.",
}
COMMENT = {
    "html_url": f"{PAGE}/issues/42#issuecomment-7",
    "id": 7,
    "user": {"login": "bob"},
    "created_at": "2025-03-02T10:00:00Z",
    "body": "It is the retry.",
}
GH_ISSUE = {
    "assignees": [{"login": "bob"}],
    "author": {"login": "ann"},
    "body": "The café paid twice.",
    "closedAt": "2025-03-04T10:00:00Z",
    "comments": [
        {
            "author": {"login": "bob"},
            "body": "It is the retry.",
            "createdAt": "2025-03-02T10:00:00Z",
            "url": COMMENT["html_url"],
        }
    ],
    "createdAt": "2025-03-01T10:00:00Z",
    "labels": ISSUE["labels"],
    "number": 42,
    "state": "CLOSED",
    "stateReason": "NOT_PLANNED",
    "title": "Double charge",
    "url": ISSUE["html_url"],
}


def links_of(draft):
    return [(link.relation, link.name) for link in draft.links]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps([ISSUE, COMMENT], indent=2),
        json.dumps([ISSUE]) + json.dumps([COMMENT]),
        json.dumps(ISSUE, indent=2) + json.dumps(COMMENT, indent=2),
        json.dumps(ISSUE) + "\n" + json.dumps(COMMENT),
        json.dumps([[ISSUE | {"number": 42.0}], [COMMENT], []]),
        json.dumps({"total_count": 1, "items": [ISSUE]}) + json.dumps([COMMENT]),
        json.dumps([GH_ISSUE], ensure_ascii=False).encode("utf-16"),
        json.dumps([GH_ISSUE | {"body": GH_ISSUE["body"] + " " * 9000}]),
    ],
    ids=range(8),
)
def test_each_form_of_a_github_issue_gives_the_same_records(tmp_path, content):
    issue, comment = read(tmp_path, "export.json", content)
    assert issue.text == (
        "#42 Double charge\nType: issue; State: closed on 2025-03-04; Resolution: not planned; Labels: bug, pay; "
        "Assignee: bob\n\nThe café paid twice."
    )
    assert [(part.key, part.kind, part.thread, part.author, part.time.day, part.url) for part in (issue, comment)] == [
        ("s/acme/shop#42", "ticket", "acme/shop#42", "ann", 1, ISSUE["html_url"]),
        ("s/acme/shop#42/issuecomment-7", "ticket", "acme/shop#42", "bob", 2, COMMENT["html_url"]),
    ]
    assert links_of(issue) == [("is", "ticket:acme/shop#42"), ("is", "ticket:#42")]


def test_a_pull_request_mentions_its_merge_commit_once_it_is_merged(tmp_path):
    pull = ISSUE | {"html_url": f"{PAGE}/pull/42", "merge_commit_sha": "ab" * 20, "base": {"ref": "main"}}
    review = COMMENT | {"html_url": f"{PAGE}/pull/42#discussion_r9", "path": "pay.py", "line": 3}
    merged_at = {"merged_at": ISSUE["closed_at"]}
    ticket, merge, comment = read(tmp_path, "a.json", [pull | merged_at, review])
    assert "Type: pull request; State: merged on 2025-03-04" in ticket.text
    assert links_of(ticket)[-1] == links_of(merge)[-1] == ("mentions", "commit:" + "ab" * 20)
    assert (merge.text, comment.text) == (
        "Merged #42 into main as commit abababababab.",
        "On pay.py:3: It is the retry.",
    )
    assert read(tmp_path, "b.json", [ISSUE | {"pull_request": merged_at}])[0].text == ticket.text
    assert [len(part.links) for part in read(tmp_path, "c.json", [pull | {"state": "open"}])] == [2]


def test_a_ticket_that_moves_to_another_file_keeps_its_key(store, tmp_path):
    other = {"number": 7, "title": "No address", "state": "OPEN"}
    folder = put(tmp_path / "gh", {"1.json": json.dumps([ISSUE, "junk", other])})
    report = store.ingest(folder)
    assert (report.added, [reason[:14] for _, reason in report.failed]) == (2, ["line 1, item 2"])
    put(folder, {"1.json": json.dumps([other | {"state": "CLOSED"}]), "2.json": json.dumps([ISSUE])})
    assert counts(store.ingest(folder)) == (0, 1, 1, 0)
    assert "State: closed" in store.get("gh/#7").text


def jira(created="01/Mar/25 2:30 PM", separator=",", more=()):
    header = "Summary,Issue key,Status,Resolution,Assignee,Assignee Id,Reporter,Created,Labels,Labels,Description"
    rows = [
        [*header.split(","), "Comment", "Comment"],
        [
            "Café till",
            "PAY-7",
            "Done",
            "Fixed",
            "Bob Poe",
            "5b1",
            "Ann Roe",
            created,
            "bug",
            "pay",
            'It says "no",\ntwice.',
            "02/Mar/25 9:00 AM;5b1;Seen; on part",
            "03/Mar/25 9:00 AM;cy;Thanks [~accountid:5b1]",
        ],
        *more,
    ]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        jira(),
        jira("45717.6041667"),
        jira("2025-03-01 14:30", ";").encode("cp1252"),
        jira("01.03.2025 14:30", "\t").encode("utf-16"),
        "\ufeffOpen tickets\n\n" + jira("Sat, 1 Mar 2025 15:30:00 +0100"),
        jira().replace("Labels,Labels", "labels,LABELS.1"),
    ],
    ids=range(6),
)
def test_a_jira_export_however_it_was_saved(tmp_path, content):
    drafts = read(tmp_path, "Jira.CSV", content)
    assert [(part.author, f"{part.time.astimezone(UTC):%m-%d %H:%M}", part.thread, part.text) for part in drafts] == [
        (
            "Ann Roe",
            "03-01 14:30",
            "PAY-7",
            "PAY-7 Café till\nState: Done; Resolution: Fixed; Labels: bug, pay; Assignee: Bob Poe\n\n"
            'It says "no",\ntwice.',
        ),
        ("Bob Poe", "03-02 09:00", "PAY-7", "Seen; on part"),
        ("cy", "03-03 09:00", "PAY-7", "Thanks @Bob Poe"),
    ]
    assert (drafts[0].key, links_of(drafts[0])) == ("s/PAY-7", [("is", "ticket:PAY-7")])


def test_a_jira_date_is_not_guessed(tmp_path):
    failed, other = read(tmp_path, "a.csv", jira("1/3/2025 14:30", more=[["Undated", "PAY-8"]]))
    assert (failed.part, "day or the month" in failed.reason, other.text) == ("line 2", True, "PAY-8 Undated")
    telling = ["Later", "PAY-8", *[""] * 5, "25/3/2025 9:00"]
    assert read(tmp_path, "b.csv", jira("1/3/2025 14:30", more=[telling]))[0].time.month == 3


def test_an_ordinary_table_is_no_jira_export(tmp_path):
    assert [draft.kind for draft in read(tmp_path, "a.csv", "Key,Summary\nA-1,First\n")] == ["doc"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("book.json", [{"number": 1, "title": "Chapter one", "body": "It began.", "state": "open"}]),
        ("post.json", {"author": "Ann", "body": "Long. " * 2000}),
        ("package.json", {"name": "shop", "bugs": {"url": f"{PAGE}/issues"}}),
        ("channels.json", [{"id": "stable", "name": "Stable", "members": []}]),
        ("users.json", [{"id": "U1", "name": "ann"}]),
        ("2025-03-01.json", [{"type": "message", "ts": 5}]),
    ],
    ids=range(6),
)
def test_ordinary_json_stays_one_text(tmp_path, name, value):
    assert [draft.text for draft in read(tmp_path, name, value)] == [json.dumps(value)]
