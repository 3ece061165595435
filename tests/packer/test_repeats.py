"""A repeat is left out only when it tells nothing new."""

from tests.support.builders import fresh_store

LONG = "The nightly export to the warehouse fails whenever the upstream schema gains a column. " * 3


def test_a_statement_is_not_contained_in_its_denial():
    records = [
        {"text": "Never restart the database during the nightly export.", "author": "ann"},
        {"text": "Restart the database during the nightly export.", "author": "ann"},
    ]
    with fresh_store(records) as store:
        pack = store.pack("never restart the database during the export")
    assert sorted(item.text for item in pack.items) == [record["text"] for record in records]


def test_two_people_keys_or_days_with_the_same_short_words_are_all_shown():
    said = {"text": "The release is approved.", "author": "ann", "time": "2025-05-05"}
    others = [{"author": "bo"}, {"time": "2025-05-06"}, {"key": "billing/release"}]
    same_again = said | {"time": "2025-05-05T10:00:00Z"}
    with fresh_store([said, same_again, *(said | other for other in others)]) as store:
        assert len(store.pack("Is the release approved?").items) == 4


def test_a_long_text_of_two_people_is_shown_once_and_names_both():
    records = [
        {"text": LONG, "author": "ann", "time": "2025-05-06"},
        {"text": LONG, "author": "bo", "time": "2025-05-05"},
    ]
    with fresh_store(records) as store:
        pack = store.pack("Why does the nightly export fail?")
    assert [item.author for item in pack.items] == ["ann"]
    assert "ann (also said by bo, 2025-05-05):" in pack.text


def test_two_records_that_agree_only_in_their_excerpts_both_come():
    shared = "The restart procedure of the database drains every connection, " * 4 + "and then stops it. "
    filler = "We talked about other things for a long while. " * 7
    endings = {"ann": "I approve it for Friday.", "bo": "I forbid it on Friday."}
    with fresh_store({"text": shared + filler + ending, "author": name} for name, ending in endings.items()) as store:
        pack = store.pack("database restart procedure")
    assert {item.author: item.text.rpartition(". ")[2] for item in pack.items} == endings
