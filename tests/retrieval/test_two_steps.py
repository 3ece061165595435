"""Answers that take a second record, a second part of the question, or the query before."""

import pytest

from pinpack.retrieval.text.follow_up import with_its_topic
from pinpack.retrieval.text.names import names_in, titles_in
from pinpack.retrieval.text.parts import parts_of
from pinpack.retrieval.text.terms import query_vector
from tests.support.builders import keys, put

THINGS = ("boiler", "lift", "roof", "fence", "printer", "canteen", "car park", "garden")
FILLER = [{"text": f"The {thing} was checked in week {week}."} for thing in THINGS for week in range(3)]
QUESTION = "Where does the lead of the Heron project live?"


@pytest.mark.parametrize(
    ("context", "titles"),
    [
        ("Dune (novel)", ("dune novel", "dune")),
        ("Launch plan (notes/q3 plan.md) Goals > Budget", ("launch plan", "q3 plan", "goals")),
        ("people/tove-aas", ("people tove aas", "tove aas")),
        ("shop/billing.py total", ()),
        ("", ()),
    ],
)
def test_the_titles_of_a_chunks_record(context, titles):
    assert titles_in(context) == titles


def test_the_names_in_a_text():
    text = "Yesterday we met Tove Aas's team at the Bank of Norway. "
    text += "See [[night shift|this]] and [it](../on%20call.md#top)."
    names = ["night shift", "on call", "Tove Aas", "Bank of Norway", "Bank", "Norway"]
    assert [name.written for name in names_in(text, also_single_words=True) if not name.may_be_a_word] == names
    assert [name.written for name in names_in(text, also_single_words=False)] == names[:4]


@pytest.mark.parametrize(
    "second",
    [
        {"title": "Tove Aas", "text": "A geologist who settled in a cabin by the fjord."},
        {"text": "A cabin by the fjord was bought by Tove Aas."},
    ],
)
def test_a_name_in_the_best_hit_leads_on_and_only_to_what_may_be_read(store, second):
    store.write_many([*FILLER, {"text": "The lead of the Heron project is Tove Aas."}])
    store.wait()
    outsider = store.acting_as("outsider")
    before = outsider.pack(QUESTION)
    store.write(**second, readers=["hr"])
    store.wait()
    pack = store.pack(QUESTION)
    [first] = [item.citation for item in pack.items if "Heron" in item.text]
    assert f"linked to [{first}]: Tove Aas): {second['text']}" in pack.text
    after = outsider.pack(QUESTION)
    assert (after.text, [item.score for item in after.items]) == (before.text, [item.score for item in before.items])


@pytest.mark.parametrize("first", ["The lead of the Heron project is Ingeborg.", "Ingeborg leads the Heron project."])
def test_a_title_is_reached_though_it_is_an_authors_name_or_begins_the_sentence(store, first):
    store.write_many([*FILLER, {"text": first}, {"text": "Lunch is at noon.", "author": "Ingeborg"}])
    store.write("A geologist who settled in a cabin by the fjord.", title="Ingeborg")
    store.wait()
    assert ": Ingeborg): A geologist" in store.pack(QUESTION).text


def test_a_sign_off_leads_nowhere(store):
    texts = ["The lead of the Heron project is away.", *(f"The {thing} was checked." for thing in THINGS[:4])]
    store.write_many([*FILLER, *({"text": f"{text}\n\nBest Regards,\nAnn Roe\n"} for text in texts)])
    store.wait()
    assert "linked" not in store.pack(QUESTION).text


@pytest.mark.parametrize("link", ['[them](teams/t7/README.md "Us")', "[them](teams/t7/README)", "[[t7/README]]"])
def test_a_link_with_a_path_leads_to_that_file_alone(store, tmp_path, link):
    notes = {f"teams/t{n}/README.md": f"Ring extension 44{n}0.\n" for n in range(9)}
    put(tmp_path / "wiki", notes | {"osprey.md": f"The Osprey service is run by {link}.\n"})
    store.ingest(tmp_path / "wiki")
    store.wait()
    [linked] = [item for item in store.pack("Who runs Osprey?").text.split("\n[") if "linked to" in item]
    assert "4470" in linked


def test_a_name_that_is_everywhere_leads_nowhere(store):
    store.write_many([{"text": f"{record['text']} That was at Acme Works."} for record in FILLER])
    store.write("The lead of the Heron project is at Acme Works.")
    store.wait()
    assert "linked" not in store.pack(QUESTION).text


@pytest.mark.parametrize("link", ["[[night shift]]", "[[Night Shift#Rules|them]]", "[them](teams/night%20shift.md)"])
def test_a_link_between_notes_leads_on(store, tmp_path, link):
    notes = {f"{thing}.md": f"# {thing}\n\nIt is checked weekly.\n" for thing in THINGS}
    notes["backups.md"] = f"# Backups\n\nA failed backup is reported to {link}.\n"
    notes["teams/night shift.md"] = "Ring extension 4410, and let it ring twice.\n"
    put(tmp_path / "wiki", notes)
    store.ingest(tmp_path / "wiki")
    store.wait()
    text = store.pack("What do I do about a failed backup?").text
    assert "extension 4410" in text
    assert "linked to [" in text


@pytest.mark.parametrize(
    ("query", "parts"),
    [
        ("Who pays for parking?", []),
        ("Did Mr. Lee visit St. Ives with salt and pepper?", []),
        ("Who pays for parking? Thanks!", []),
        ("Who pays for parking, and when does the gym open?", ["Who pays for parking,", "when does the gym open?"]),
        ("Do this:\n1. Renew the lease\n2. Order new chairs", ["Renew the lease", "Order new chairs"]),
    ],
)
def test_the_parts_of_a_query(query, parts):
    assert [part.meaning for part in parts_of(query, query_vector(query))] == parts


def test_one_part_of_a_question_does_not_take_the_whole_budget(store):
    refunds = [f"The refund policy for damaged goods gives customers of shop {n} their money back." for n in range(60)]
    store.write_many([*FILLER, *({"text": text} for text in refunds), {"text": "The pool closes at nine.", "key": "1"}])
    store.wait()
    pack = store.pack(
        "What is the refund policy for customers with damaged goods? When does the pool shut?", budget=300
    )
    assert "1" in keys(pack.items)
    assert "refund policy" in pack.text


@pytest.mark.parametrize(
    ("query", "read_as"),
    [
        ("and where is it tested?", "and where is round_total tested?"),
        ("Who calls that function?", "Who calls round_total function?"),
        ("why?", "round_total, why?"),
        ("What about refunds?", "round_total, What about refunds?"),
        ("Is it possible to pay later?", None),
        ("What is the retry limit and why is it 3?", None),
        ("What are the latest commits?", None),
        ("How is IT staffed?", None),
        ("What time is it in Tokyo?", None),
        ("How long does it take to onboard?", None),
        ("Does Ann like her job?", None),
        ("thanks!", None),
        ("fix it", None),
    ],
)
def test_a_follow_up_takes_the_topic_of_the_queries_before_it(query, read_as):
    assert with_its_topic(query, ["Who wrote it?", "thanks!", "Show me round_total"]) == (read_as or query)


@pytest.mark.parametrize(
    ("before", "query", "read_as"),
    [
        ("What was the revenue in Q2?", "and in Q3?", "revenue, and in Q3?"),
        ("What did Ann say about billing?", "and Bob?", "billing, and Bob?"),
        ("What was decided on 3 March?", "and on 5 April?", "and on 5 April?"),
    ],
)
def test_a_new_date_or_name_takes_the_old_ones_place(before, query, read_as):
    assert with_its_topic(query, [before, "Show me round_total"]) == read_as


def test_a_follow_up_in_a_chain_finds_the_tests_and_replays(store, tmp_path):
    names = ("round_total", "ship_order", "send_receipt")
    files = {f"shop/{name}.py": f"def {name}(order):\n    return order\n" for name in names}
    files |= {f"tests/test_{n}.py": f"def test_it():\n    assert {name}(1) == 1\n" for n, name in enumerate(names)}
    put(tmp_path / "shop", files)
    store.ingest(tmp_path / "shop")
    store.wait()
    first = store.pack("Show me the send_receipt function", budget=110)
    assert "assert" not in first.text
    pack = store.pack("and where is it tested?", after=first.id)
    assert "assert send_receipt" in max(pack.items, key=lambda item: item.score).text
    assert store.replay(pack.id).text == pack.text


def test_a_long_meeting_gives_the_stretch_on_the_topic_and_does_not_bury_a_note(store):
    turns = [f"Item {n}: the {THINGS[n % 8]} is fine." for n in range(450)]
    turns[200:205] = [
        "Now the bicycle shed.",
        "Green, I'd say.",
        "A shed for bicycles needs paint.",
        "Too dark.",
        "Blue then.",
    ]
    minutes = [f"2025-03-03T{9 + n // 60:02}:{n % 60:02}Z" for n in range(450)]
    store.write_many({"text": text, "thread": "meeting", "time": at} for text, at in zip(turns, minutes, strict=True))
    store.write("The code for the lock of the garden gate is 4410.", key="1")
    store.wait()
    assert "Blue then." in store.pack("What was said about the bicycle shed?", budget=300).text
    assert keys(store.search("What is the code of the garden gate's lock?"))[0] == "1"
