"""GitHub as a source, and what all requests to a service have in common."""

import json
import logging
import time
from dataclasses import replace

import pytest

from pinpack import NotFound
from pinpack.ingest.sources import service
from tests.sources.fake_github import TOKEN, GitHub, described, now
from tests.sources.services import Answer, Service
from tests.support.builders import counts, files_holding, folder_of, fresh_store, keys, put

SHA = "ab12" * 10


@pytest.fixture
def shop(github):
    github.issue(1, "Cart is slow", "It takes 4 s.")
    github.comment(1, "Seen here too.")
    github.pull(2, "Cache the cart", "Fixes #1.", commits=[SHA])
    github.review(2, "APPROVED", "Good.", "src/cart.py", 12, "Why ten minutes?")
    github.review(2, "PENDING", "Unsent.", "src/cart.py", 3, "Unsent too.")
    github.issue(3, "Typo")
    github.release("v1.0", "The first.")
    github.release("v2.0", "Not yet.", draft=True)
    return github


def test_it_gives_the_records_of_an_export(store, shop, sync, texts, tmp_path):
    assert counts(sync(shop.source())) == (7, 0, 0, 0)
    assert "On src/cart.py:12: Why ten minutes?" in texts()
    export = [shop._as_issue(number) for number in shop.tickets] + [
        described("Release", each) for each in shop.releases
    ]
    export += [described("IssueComment", shop.comments[0]), described("PullRequestReview", shop.reviews[0])]
    export += [described("PullRequestReviewComment", shop.review_comments[0])]
    with fresh_store() as other:
        other.ingest(
            put(tmp_path / "export", {"all.jsonl": "".join(json.dumps(each) + "\n" for each in export)}), source="s"
        )
        exported, synced = (
            {(r.key, r.text, r.author, r.time, r.thread) for r in each.records()} for each in (other, store)
        )
    assert synced == exported

    store.write("Keep carts for ten minutes.", key=SHA[:7])
    assert SHA[:7] in keys(store.why("s/acme/shop#2").records)


def test_changes_follow_and_an_unchanged_repository_costs_five_requests(shop, sync, texts, next_day):
    sync(shop.source())
    shop.take_paths()
    assert counts(sync(shop.source())) == (0, 0, 1, 0)
    assert len(shop.take_paths()) == 5

    shop.review_comments[0] |= {"body": "Why an hour?", "updated_at": now()}
    shop.comments.clear()
    shop.tickets[1]["updated_at"] = now()
    shop.releases.clear()
    assert counts(sync(shop.source())) == (0, 1, 3, 2)
    assert "On src/cart.py:12: Why an hour?" in texts()

    del shop.tickets[3]
    next_day()
    assert counts(sync(shop.source())) == (0, 0, 4, 1)
    assert sync(shop.source(exclude=["pulls"])).removed == 3


@pytest.mark.every_backend
def test_a_private_repository_is_for_its_collaborators(store, shop, sync, texts):
    people = {"ann": ["github:Ann-Roe"], "bo": ["github:bo"]}
    sync(shop.source(), people)
    store.wait()
    shop.is_private, shop.collaborators = True, ["ann-roe", "Bo", "cy"]
    shop.take_paths()
    assert sync(shop.source(), people).updated == 7
    assert [len(texts(name)) for name in ("ann", "bo", "github:cy", "cy")] == [7, 7, 7, 0]
    assert not any("/pulls/2" in path for path in shop.take_paths())

    shop.collaborators.remove("Bo")
    shop.fail("/issues", Answer({}, 503), times=3)
    assert sync(shop.source(), people).error
    assert (len(texts("ann")), texts("bo")) == (7, [])

    shop.fail("/collaborators", Answer({"message": "Must have push access"}, 403))
    report = sync(shop.source(), people)
    assert (texts("ann"), "only the store's owner" in report.failed[0].reason) == ([], True)
    sync(shop.source(follow_permissions=False, readers=["di"]), people)
    assert (len(texts("di")), texts("ann")) == (7, [])


def test_a_run_that_is_cut_off_retires_nothing_and_the_next_resumes(shop, sync, next_day):
    shop.fail("/issues", Answer({"message": "Oops"}, 500), times=3, after=1)
    report = sync(shop.source())
    assert (report.added, "500: Oops" in report.error) == (5, True)
    shop.take_paths()
    assert counts(sync(shop.source())) == (2, 0, 5, 0)
    assert not any("/pulls/2" in path for path in shop.take_paths())

    next_day()
    shop.fail("/issues", Answer(b"<html>Sign in</html>"), after=1)
    report = sync(shop.source())
    assert (report.removed, "no JSON" in report.error) == (0, True)


def test_a_short_limit_is_waited_for_and_a_long_one_is_kept_to(store, shop, sync):
    shop.fail("/issues", Answer({"message": "secondary rate limit"}, 403, {"Retry-After": "1"}))
    start = time.monotonic()
    assert (sync(shop.source()).added, time.monotonic() - start >= 1) == (7, True)

    used_up = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": int(time.time()) + 3000}
    shop.fail("/shop", Answer({"message": "API rate limit exceeded"}, 403, used_up))
    assert "rate limit" in sync(shop.source()).error
    shop.take_paths()
    assert "asked not to be called" in sync(shop.source()).error
    assert shop.take_paths() == []


def test_the_token_goes_to_no_other_host(shop, sync):
    with Service() as elsewhere:
        shop.fail("/releases", Answer({}, 302, {"Location": f"{elsewhere.url}/moved"}))
        shop.fail("/issues/comments", Answer([], headers={"Link": f'<{elsewhere.url}/next>; rel="next"'}))
        sync(shop.source())
        assert "is not given the token" in sync(shop.source()).error
        assert [(call.path, call.headers.get("authorization")) for call in elsewhere.calls] == [("/moved", None)]


def test_the_token_is_in_no_record_log_or_error(store, shop, sync, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    shop.issue(4, f"Leaked {TOKEN}", f"It was {TOKEN}.")
    sync(shop.source(redact=False))
    monkeypatch.setenv("GITHUB_TOKEN", f"{TOKEN}-revoked")
    report = sync(shop.source(redact=False))
    assert (report.removed, "The token is refused" in report.error) == (0, True)
    assert TOKEN not in f"{report} {store.sources()} {caplog.text}"
    assert files_holding(folder_of(store), TOKEN.encode()) == []


@pytest.mark.parametrize(("path", "status"), [("/collaborators", 502), ("/acme/shop", 404)])
def test_a_repository_that_turns_private_is_closed_though_the_lookup_fails(shop, sync, texts, path, status):
    sync(shop.source())
    shop.is_private, shop.collaborators = True, ["ann"]
    shop.fail(path, Answer({"message": "No"}, status), times=3 if status == 502 else 1)
    assert (bool(sync(shop.source()).error), texts("eve")) == (True, [])
    sync(shop.source())
    shop.fail("/collaborators", Answer({}, 502), times=3)
    assert (bool(sync(shop.source()).error), len(texts("github:ann"))) == (True, 7)


def test_another_repository_does_not_open_the_first(store, shop, sync, texts):
    shop.is_private, shop.collaborators = True, ["ann"]
    sync(shop.source())
    with GitHub() as public:
        public.web = "https://github.example/acme/open"
        public.issue(1, "Open")
        sync(public.source())
    assert len(texts("eve")) == len(texts()) == 1
    with pytest.raises(NotFound):
        store.acting_as("eve").history("s/acme/shop#3")


def test_a_secondary_limit_that_names_no_pause_gets_a_minute(store, shop, sync, monkeypatch):
    monkeypatch.setattr(service, "RETRIES", replace(service.RETRIES, deadline_seconds=30))
    shop.fail("/issues", Answer({"message": "You have exceeded a secondary rate limit"}, 403))
    sync(shop.source())
    [status] = store.sources()
    assert 55 < (status.retry_at - status.last_attempt).total_seconds() <= 60
