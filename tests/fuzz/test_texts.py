"""Reading a stored text: its chunks, mentions, index terms, paragraphs and signatures."""

from itertools import pairwise

from pinpack.core.paragraphs import boilerplate_among, paragraphs_of
from pinpack.core.records import Draft
from pinpack.ingest.prepare.chunking import chunk_draft
from pinpack.ingest.prepare.mentions import names_in
from pinpack.retrieval.text.code_terms import point_vector
from pinpack.retrieval.text.excerpts import best_stretch
from pinpack.retrieval.text.terms import query_vector
from tests.fuzz.harness import fuzz, survive

MENTIONS = [
    *("https://", "github.com/", "a/b/", "/pull/", "/-/", "/commit/", "/browse/", "www.", "PAY-", "UTF-8", "#"),
    *("commit ", "ae1b9f6", "1234567", "src/", "../", "pay", ".py", ".md", "<1a@b.org>", *" \n<>@./-_&(a1A"),
]
PROSE = [
    *("word ", "End. ", "e.g. ", "1. ", "長い文。", "\n\n", "\r\n", "> ", "- ", "# ", "```", "~~~", "---", "==="),
    *("| a ", "diff -", "def f(", "-- \n", "Best regards", "Thanks,", "Hi ", "Ann Roe", "P.S. ", "Sent from my "),
    *("iPhone", "On 1 May ", "wrote:", "This message ", "confidential ", " mailing list\n", "/listinfo/"),
    *("Signed-off-by: ", "+1 555 0100", *' \t\n.?!")]>@:/_a1A'),
]


def find_mentions(text):
    for name in names_in(text):
        assert name.partition(":")[0] in ("url", "mail", "file", "commit", "ticket")
        assert len(name.split()) == 1
        assert len(name) < 2000


def cut_into_chunks(text):
    text += "."  # A blank text is refused before it is cut.
    name = " ".join(text[:2000].split())
    chunks = chunk_draft(Draft(text, key=name, title=name, url=name)).chunks
    assert "".join(chunk.text for chunk in chunks) == text
    for chunk in chunks[:3]:
        point_vector("pay.py", chunk.text)
        start, end = best_stretch(chunk.text, query_vector("word"), "word")
        assert 0 <= start < end <= len(chunk.text)


def find_paragraphs(text):
    blocks = paragraphs_of(text)
    assert all(before.end <= after.start for before, after in pairwise(blocks))
    assert "".join("".join(text[block.start : block.end] for block in blocks).split()) == "".join(text.split())
    assert boilerplate_among(text, blocks, "Ann Roe") <= set(range(len(blocks)))


def test_mentions_are_found_in_any_text():
    fuzz(find_mentions, MENTIONS, short=1000, long=8)


def test_any_text_is_cut_into_chunks():
    fuzz(cut_into_chunks, PROSE + MENTIONS, short=300, long=3)


def test_any_text_has_paragraphs_and_perhaps_a_signature():
    fuzz(find_paragraphs, PROSE, short=1000, long=4)


def test_a_long_run_of_blank_lines_is_cut():
    survive(cut_into_chunks, "Start.\r\n" + "\r\n" * 200_000 + "End")
