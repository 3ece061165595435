"""Cutting a record into chunks."""

from hypothesis import given
from hypothesis import strategies as st

from pinpack.core.records import Draft, Span
from pinpack.core.tokens import count_tokens
from pinpack.ingest.prepare.chunking import CHUNK_TOKENS, chunk_draft


@given(
    st.lists(
        st.sampled_from(["word ", "End. ", "\n", "\n\n", "長い文。", "x" * 700, " " * 50, "a b c d " * 30]), min_size=1
    ),
    st.lists(st.integers(0, 3000), max_size=3),
)
def test_chunks_are_small_and_join_to_the_text(parts, starts):
    text = "".join(parts) + "."
    chunks = chunk_draft(Draft(text, spans=tuple(map(Span, starts)))).chunks
    assert "".join(chunk.text for chunk in chunks) == text
    assert all(count_tokens(chunk.text) <= CHUNK_TOKENS * 1.05 for chunk in chunks)


def test_blank_opening_lines_do_not_shift_line_numbers():
    text = "\n\ndef first():\n" + "    total = total + 1\n" * 80 + "def second(): ...\n"
    spans = (Span(2, "first", 3), Span(text.index("def second"), "second", 84))
    chunks = chunk_draft(Draft(text, spans=spans)).chunks
    assert len(chunks) > 2
    line = 1
    for chunk in chunks:
        assert chunk.line == line
        line += chunk.text.count("\n")
