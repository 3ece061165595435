"""Hypothesis strategies for records and requests. A failing case shrinks to a few short records."""

from datetime import timedelta

from hypothesis import strategies as st

from tests.support.random_records import ODD_TEXTS, START, WORDS

EXPIRED = "2020-01-01"


def sentences(most_words):
    return st.lists(st.sampled_from(WORDS), min_size=1, max_size=most_words).map(" ".join)


@st.composite
def texts(draw):
    """Mostly a few common words, so that many scores tie. Now and then an odd text, or one of several chunks."""
    shape = draw(st.sampled_from(["short"] * 3 + ["sentence"] * 7 + ["odd", "long"]))
    if shape == "odd":
        return draw(st.sampled_from(ODD_TEXTS))
    text = draw(sentences(2 if shape == "short" else 12))
    if shape == "long":
        return ". ".join(f"{text} {number}" for number in range(300 // (len(text.split()) + 2)))
    return text


@st.composite
def record_lists(draw, prefix="k", readers=(None,)):
    """Records with distinct times. Some keys have several versions, which share their readers."""
    fields = st.fixed_dictionaries(
        {
            "text": texts(),
            "key": st.sampled_from([f"{prefix}{number}" for number in range(25)]),
            "kind": st.sampled_from(["event", "message", "doc", "fact"]),
            "source": st.sampled_from(["chat", "wiki"]),
            "author": st.sampled_from(["Cy Young", "Di Prince"]),
            "run": st.sampled_from([None, "r1", "r2"]),
            "thread": st.sampled_from([None, "t1", "t2"]),
            "time": st.integers(0, 2000).map(lambda hours: START + timedelta(hours=hours)),
            "readers": st.sampled_from(readers),
            "standing": st.sampled_from([False] * 19 + [True]),
            "valid_until": st.sampled_from([None] * 8 + [EXPIRED, "2999-01-01"]),
        }
    )
    # Hypothesis keeps a list short. A list of lists gives dozens of records, and still shrinks to one.
    batches = draw(st.lists(st.lists(fields, min_size=1, max_size=12), min_size=1, max_size=8))
    records = [record for batch in batches for record in batch]
    readers_of_key = {}
    for number, record in enumerate(records):
        record["readers"] = readers_of_key.setdefault(record["key"], record["readers"])
        record["time"] += timedelta(seconds=len(prefix), milliseconds=number)
    return records


@st.composite
def requests(draw, **choices):
    """The arguments of a pack. `choices` are strategies for further arguments, or for other values."""
    query = draw(sentences(4)) + draw(st.sampled_from(["", "", " by Cy", " in February 2024"]))
    options = {
        "sources": ["wiki"],
        "kinds": ["doc", "message"],
        "authors": ["Cy Young"],
        "since": "2024-01-20",
        "until": "2024-03-01",
        "as_of": "2024-02-10",
        "run": "r1",
    }
    names = draw(st.lists(st.sampled_from(list(options)), max_size=3, unique=True))
    chosen = draw(st.fixed_dictionaries({"budget": st.sampled_from([5000, 600, 150])} | choices))
    return {"query": query} | {name: options[name] for name in names} | chosen


def request_lists(**choices):
    return st.lists(requests(**choices), min_size=1, max_size=12)
