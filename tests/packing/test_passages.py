"""Passages, and the pieces in which they grow."""

import re
from itertools import pairwise
from types import SimpleNamespace

import pytest
from hypothesis import given

from pinpack.core.records import Chunk
from pinpack.packer.pieces import Piece
from pinpack.packing.outlines import growing_pieces
from pinpack.packing.passages import RecordText, passage_at
from tests.core.test_blocks_of_text import TEXTS
from tests.support.builders import fresh_store, put


def source_of(text, kind):
    starts = range(0, len(text), 300)
    chunks = [Chunk(text[start : start + 300], 1, line=text.count("\n", 0, start) + 1) for start in starts]
    return RecordText(SimpleNamespace(kind=kind, author="Ann"), 0, chunks)


def pieces_at(source, position, word):
    passage = passage_at(source, position, {word}, lambda text: word in text)
    if passage is None:
        return []
    template = Piece(source.record, "", position)
    return list(growing_pieces(passage, template, lambda text: {1: 1.0} if word in text else {}, {position}))


def pieces_for(text, kind, word):
    source = source_of(text, kind)
    return pieces_at(source, source.chunk_at(text.index(word)), word)


@pytest.mark.parametrize("kind", ["code", "doc", "mail"])
@given(text=TEXTS)
def test_pieces_grow_and_passages_do_not_overlap(kind, text):
    source = source_of(text, kind)
    for position in range(len(source.chunks)):
        for shorter, longer in pairwise(pieces_at(source, position, "words")):
            rest = iter(longer.text)
            assert all(char in rest for char in re.sub(r"…( lines? [\d-]+)?|\s", "", shorter.text))
    assert all(one[1] <= other[0] for one, other in pairwise(sorted(source.taken)))


def test_an_outline_gives_true_line_numbers_and_ends_as_the_whole():
    lines = ["def run():", *(f"    step_{number}(first, second)" for number in range(100))]
    pieces = pieces_for("\n".join(lines), "code", "step_50")
    assert pieces[0].text == "def run():\n    … lines 2-51\n    step_50(first, second)"
    assert pieces[-1].text == "\n".join(lines)


def test_a_function_without_a_locator_comes_with_its_comment_and_clauses():
    others = "".join(f"  def other_{number}(x) do\n    x\n  end\n\n" for number in range(60))
    function = '  @doc """\n  Adds up.\n  """\n  def total([]), do: 0\n\n  def total(all) do\n    sum(all)\n  end'
    whole = pieces_for(f"defmodule Cart do\n{others}{function}\n\n{others}end\n", "code", "total")[-1]
    assert (whole.locator, whole.text) == ("total", function)


def test_a_release_in_plain_text_comes_whole():
    text = "Version 1.2.0\n\n- Add carts\n\nVersion 1.1.0\n\n- Add tax\n- Fix sums\n\nVersion 1.0.0\n\n- Begin\n"
    assert pieces_for(text, "doc", "1.1.0")[-1].text == "Version 1.1.0\n\n- Add tax\n- Fix sums"


def test_of_imports_only_the_matching_line_is_shown():
    assert pieces_for("# Copyright Acme\n\nimport os\nimport zlib\n", "code", "zlib")[-1].text == "import zlib"


def test_a_postscript_stays_and_the_signature_leaves_no_mark():
    text = "We ship on Friday.\n\nRegards,\nAnn Lee\nP.S. Bring the keys."
    assert pieces_for(text, "mail", "Friday")[-1].text == "We ship on Friday.\n\nP.S. Bring the keys."


def test_a_very_short_document_comes_as_one_item(tmp_path):
    sections = {"What happened": "Checkout retried eight times.", "Cause": "A key lapsed.", "Actions": "We refunded."}
    text = "# Incident\n\n" + "\n\n".join(f"## {title}\n\n{body}" for title, body in sections.items())
    with fresh_store() as store:
        store.ingest(put(tmp_path / "wiki", {"incident.md": text}))
        assert [item.text for item in store.pack("How often did checkout retry?").items] == [text]
