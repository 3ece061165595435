"""What ranks first, what stays out, and the account that `explain` gives of it."""

import math
from datetime import UTC, datetime, timedelta

import pytest

from pinpack.evals.tuning.fit import example_of, fit
from pinpack.packer.pack import Candidate
from tests.support.builders import keys

START = datetime(2024, 3, 1, 9, tzinfo=UTC)
CHORES = ["Lunch is at noon.", "The printer is out of paper.", "Parking opens at seven.", "Bring a raincoat."]


def chat(store, thread, lines, start=START):
    store.write_many(
        {"text": text, "author": author, "key": f"{thread}{n}", "thread": thread, "time": start + timedelta(minutes=n)}
        for n, (author, text) in enumerate(lines)
    )


def test_an_answer_comes_with_the_question_that_it_follows(store):
    chat(store, "a", [("Ann", "Which database did you pick for billing?"), ("Bob", "The one with the elephant.")])
    chat(store, "b", [("Cy", text) for text in CHORES])
    store.wait()
    assert sorted(keys(store.pack("billing database").items)) == ["a0", "a1"]


def test_a_named_author_is_a_boost_and_not_a_filter(store):
    store.write("I painted the fence green.", key="ann", author="Ann Roe")
    store.write("I painted the fence blue.", key="bob", author="Bob Ash")
    store.wait()
    assert keys(store.search("How did Ann paint the fence?")) == ["ann", "bob"]
    assert keys(store.search("How did Bob Ash paint the fence?")) == ["bob", "ann"]


def test_a_quiet_author_and_a_named_day_are_found_among_many_better_matches(store):
    store.write_many(
        {"text": f"deploy {n} of the gateway done", "author": "ci", "time": "2024-06-01"} for n in range(300)
    )
    store.write("That deploy worries me, to be honest with you.", key="zed", author="Zed", time="2024-06-01")
    store.write("Rolled back after the smoke tests failed.", key="day", author="ci", time="2024-03-02")
    store.wait()
    assert "zed" in keys(store.search("What did Zed say about the gateway deploy?"))
    assert "day" in keys(store.pack("What happened on 2 March 2024?", budget=300).items)


def test_of_two_near_equal_statements_the_newer_is_first(store):
    for newer, older in (("40", "50"), ("50", "40")):
        for key, limit, days in (("new", newer, 2), ("old", older, 400)):
            text, time = f"The rate limit is {limit} requests a second.", datetime.now(UTC) - timedelta(days)
            store.write(text, key=key + newer, kind="message", title="Limits", source=newer, time=time)
        store.wait()
        assert keys(store.search("What is the rate limit?", sources=[newer])) == ["new" + newer, "old" + newer]


def test_an_old_exact_answer_beats_new_chatter(store):
    store.write(
        "Checkout retries 3 times because the vendor books a fourth as a new charge.", key="why", time="2019-01-01"
    )
    lines = ["Is checkout slow today?", "Checkout looks fine to me.", "I had to retry my login.", "Same here.", *CHORES]
    chat(store, "t", [("Ann", line) for line in lines], datetime.now(UTC))
    store.wait()
    assert store.search("Why does checkout retry 3 times?")[0].key == "why"


def test_a_pack_is_not_padded(store):
    chat(store, "t", [("Ann", f"{text} Many people say so.") for text in CHORES])
    store.wait()
    pack = store.pack("Mitochondrial enzymes regulate apoptosis in people with leukaemia", budget=2000)
    assert (pack.items, "nothing relevant" in pack.text) == ([], True)


def test_a_long_chunk_comes_as_an_excerpt_when_room_is_short(store):
    filler = [f"Paragraph {word} says nothing of note and goes on for a while." for word in "abcdefghijkl"]
    text = " ".join([*filler[:6], "The gateway times out after nine seconds.", *filler[6:]])
    store.write(text)
    store.wait()
    (whole,), short = store.pack("gateway timeout").items, store.pack("gateway timeout", budget=140)
    assert whole.text == text
    assert "nine seconds" in short.items[0].text
    assert short.items[0].text in text
    assert f"… {short.items[0].text} …" in short.text


def test_explain_accounts_for_every_candidate_and_changes_nothing(store):
    for key, text in {"best": "The gateway times out.", "twin": "the gateway  times out.", "off": CHORES[0]}.items():
        store.write(text, key=key, title="Notes", time="2024-01-01")
    store.write("The gateway is down. " * 12, key="long", time="2024-01-01")
    store.write("The gateway is secret.", key="hidden", readers=["hr"])
    pin = store.write("The gateway times out at night.", key="pin")
    store.wait()
    agent, request = store.acting_as("ann"), {"query": "gateway times out", "budget": 120, "min_seq": pin.seq}
    pack = agent.pack(**request, explain=True)
    assert (pack.text, None) == (agent.pack(**request).text, agent.pack(**request).explanation)
    reasons = {candidate.key: candidate.reason for candidate in pack.explanation}
    assert {reasons.pop("best"), reasons.pop("twin")} == {"packed", "repeats text that is in the pack"}
    assert reasons == {"pin": "already pinned or standing", "long": "no room in the budget", "off": "too weak a match"}
    for candidate in pack.explanation:
        assert sum(candidate.contributions.values()) == pytest.approx(4 * math.log(candidate.score), abs=0.01)
    assert agent.search("gateway", explain=True)[0].contributions["words"] > 0


def test_fitting_finds_the_signal_that_tells():
    def candidate(key, **signals):
        return Candidate(key, 1, 0, "s", "", 1.0, True, "", {"base": 1, **signals}, {})

    candidates = [candidate("yes", tells_time=1), candidate("no", first_person=1)]
    weights = fit([(example_of(candidates, {"yes"}), 1.0)], without=["words", "burst_total"])["statement"]
    assert weights["tells_time"] > 0 > weights["first_person"]
    assert "words" not in weights
