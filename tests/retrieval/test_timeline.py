"""Questions about mail that are answered by time: how a thread ended or began, and what a day was about."""

import pytest

import pinpack
from tests.support.shop import make_thread


@pytest.fixture(scope="module")
def inbox(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inbox")
    with pinpack.open(folder / "store") as store:
        store.ingest(make_thread(folder / "mail"))
        store.wait()
        yield store


@pytest.mark.parametrize(
    ("query", "opening"),
    [
        ("What was the conclusion of the office move thread?", "I signed for the second one"),
        ("Any news on the office move?", "I signed for the second one"),
        ("Who started the discussion about the office at the harbour?", "Should the office move"),
        ("What are the latest mails?", "I signed for the second one"),
    ],
)
def test_the_end_or_the_start_of_a_thread_comes_first(inbox, query, opening):
    pack = inbox.pack(query)
    assert max(pack.items, key=lambda item: item.score).text.startswith(opening)
    assert "Sent from my phone" not in pack.text


def test_a_day_is_shown_by_its_threads(inbox):
    pack = inbox.pack("What was discussed on 3 May 2024?")
    assert [item.text for item in pack.items if item.time.day == 3] == [
        "I measured both: the office at the harbour is larger.",
        "The printer is out of toner.",
    ]
