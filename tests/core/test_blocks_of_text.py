"""Names of definitions, statements, paragraphs and boilerplate."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinpack.core.paragraphs import boilerplate_among, paragraphs_of
from pinpack.core.source_code import defined_name
from pinpack.core.statements import statements_of

FRAGMENTS = [*"(){}'\"`|\t ", "\n", "\r\n", "\n\n", '"""', "```", "/*", "*/", "# ", "- ", "--", "def f", "else:", "end"]
TEXTS = st.lists(st.sampled_from([*FRAGMENTS, "Some words. " * 30]) | st.text(max_size=3), max_size=60).map("".join)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("class Cart:", "Cart"),
        ("func (c *Cart) Total() int {", "Total"),
        ("    public override int Total() => sum;", "Total"),
        ("static struct heap *heap_of(const loop_t* loop) {", "heap_of"),
        ("cart.total = function (items) {", "total"),
        ("total :: Cart -> Int", "total"),
        ("LIMIT = 3", "LIMIT"),
        ("class names are long", None),
        ("      name: z.string(),", None),
        ("  struct timeval now;", None),
    ],
)
def test_defined_name(line, name):
    assert defined_name(line) == name


@pytest.mark.parametrize("blocks_of", [statements_of, paragraphs_of])
@given(text=TEXTS)
def test_blocks_are_all_of_the_text_in_order(blocks_of, text):
    blocks = blocks_of(text)
    assert "".join("".join(text[block.start : block.end] for block in blocks).split()) == "".join(text.split())
    assert all(block.parent is None or block.parent < number for number, block in enumerate(blocks))


@pytest.mark.parametrize("unit", [*FRAGMENTS, '\\"', "a<", "a ", "a.", "@a\n", "(\n", " <<EOF\n", "static "])
def test_a_long_repetition_is_read_to_its_end(unit):
    text = unit * (2_000 if "\n" in unit else 100_000) + "x"
    defined_name(text)
    assert statements_of(text)[-1].end == len(text)
    blocks = paragraphs_of(text)
    assert blocks[-1].end == len(text)
    boilerplate_among(text, blocks)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_statement_is_not_cut(line_end):
    text = line_end.join(["if ready:", "\tsend(", '\t\t")",', "\t)", "\tstop()"])
    assert [block.parent for block in statements_of(text)] == [None, 0, 0]


@pytest.mark.parametrize(
    ("said", "boilerplate"),
    [
        ("We ship on Friday.", "Best regards,\nAnn Lee\nHead of Sales | Acme\nTel: +1 555 010 2000"),
        ("Wir liefern am Freitag.", "Mit freundlichen Grüßen\nAnn Lee\n\nVon meinem iPhone gesendet"),
        ("Nous livrons vendredi.", "Cordialement,\nAnn Lee\n\nEnvoyé de mon iPhone"),
        ("Yes.", "This email is confidential. If you are not the intended recipient, notify the sender."),
        ("Fix the cart", "Signed-off-by: Ann <ann@example.com>"),
        ("Hi Bob,\n\nThanks!", "Sent from Gmail Mobile"),
        ("Done.\n\nSent from the warehouse today.\n\nThanks,\nbut it still fails on Windows.", ""),
        ("It fails.\n\nThanks,\nR version 3.3.1 (2016-06-21)\nPlatform: x86_64", ""),
        ("Done.\n\nP.S. Bring Keys", ""),
    ],
)
def test_only_boilerplate_is_left_out(said, boilerplate):
    text = f"{said}\n\n{boilerplate}"
    blocks = paragraphs_of(text)
    left_out = boilerplate_among(text, blocks)
    kept = [text[block.start : block.end] for number, block in enumerate(blocks) if number not in left_out]
    assert " ".join(kept).split() == said.split()
