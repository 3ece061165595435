"""Budgets that the caller's own function counts, and budgets with a margin."""

import pytest

import pinpack
from pinpack.core.tokens import count_tokens

COUNTS = {
    "a fifth more": lambda text: count_tokens(text) * 6 // 5 + 8,
    "characters": len,
    "words": lambda text: len(text.split()),
    "dear digits": lambda text: count_tokens(text) + 4 * sum(map(str.isdigit, text)),
}


@pytest.fixture
def notes(store):
    store.write_many({"text": f"The gateway was slow on day {n}, at {n * 7919} requests."} for n in range(150))
    store.wait()
    return store


@pytest.mark.parametrize("store", ["folder", "http"], indirect=True)
def test_a_function_is_called_five_times_at_most_and_the_pack_fits_and_fills(notes):
    requests = [{"query": "gateway"}, {"min_seq": 1, "overflow": "page"}, {"min_seq": 1, "overflow": "newest"}]
    for name, count in COUNTS.items():
        for request in (*requests, {"query": "gateway", "min_seq": 148, "explain": True}):
            calls = []
            pack = notes.pack(budget=900, tokenizer=lambda text: calls.append(text) or count(text), **request)  # noqa: B023
            assert len(calls) <= 5
            assert 0.8 * 900 < pack.tokens == count(pack.text) <= 900, (name, request)


@pytest.mark.parametrize("store", ["folder", "http"], indirect=True)
def test_needed_is_exact_under_any_count_and_margin(notes):
    for options in (
        {"tokenizer": len},
        {"tokenizer": COUNTS["words"]},
        {"margin": 0.3},
        {"margin": 0.1, "tokenizer": len},
    ):
        with pytest.raises(pinpack.BudgetTooSmall) as refusal:
            notes.pack("gateway", min_seq=100, budget=200, **options)
        needed = refusal.value.needed
        assert notes.pack("gateway", min_seq=100, budget=needed, **options).complete
        with pytest.raises(pinpack.BudgetTooSmall):
            notes.pack("gateway", min_seq=100, budget=needed - 1, **options)


@pytest.mark.parametrize("store", ["folder", "http"], indirect=True)
def test_a_conversation_remembers_the_pack_that_was_returned_and_no_other_try(notes):
    seen = []
    for _ in range(4):
        pack = notes.pack(conversation="c", min_seq=1, overflow="page", budget=700, tokenizer=COUNTS["dear digits"])
        seen += [item.seq for item in pack.items]
    assert seen == list(range(1, len(seen) + 1))


@pytest.mark.parametrize("store", ["folder", "http"], indirect=True)
def test_pins_that_just_fit_are_all_there_under_any_overflow(notes):
    for count in COUNTS.values():
        budget = count(notes.pack(min_seq=130).text)
        for overflow in ("page", "newest"):
            assert notes.pack(min_seq=130, budget=budget, overflow=overflow, tokenizer=count).complete


def test_a_margin_leaves_its_share_unused(notes, cli):
    pack = notes.pack("gateway", budget=1000, margin=0.25)
    assert pack.text == notes.pack("gateway", budget=750).text == notes.replay(pack.id).text
    assert cli("pack", "gateway", "--budget", 1000, "--margin", 0.25).stdout == pack.text
    for options in ({"margin": 20}, {"tokenizer": str.split}, {"tokenizer": 3}, {"max_chars": 900, "max_bytes": 900}):
        with pytest.raises(pinpack.InvalidInput, match=next(iter(options))):
            notes.pack("gateway", **options)


@pytest.mark.parametrize("store", ["folder", "http"], indirect=True)
def test_needed_is_by_the_callers_count_when_the_characters_are_too_many(notes):
    with pytest.raises(pinpack.BudgetTooSmall, match="max_chars is 400") as refusal:
        notes.pack("gateway", min_seq=100, budget=100_000, max_chars=400, tokenizer=len)
    assert notes.pack(min_seq=100, budget=refusal.value.needed, tokenizer=len).tokens == refusal.value.needed
