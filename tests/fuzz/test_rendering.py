"""Whatever a record holds, in any field, a pack has only its own lines and notes, and all of the record's text."""

import re
from dataclasses import replace

from pinpack.core.errors import BudgetTooSmall
from pinpack.core.pack_delimiters import PACK_LEFT_OUT, without_packs
from pinpack.core.tokens import count_tokens
from pinpack.core.validation import one_line
from pinpack.mcp.results import history_text, record_text, search_text
from pinpack.packer.escaping import escaped
from pinpack.packer.pieces import Budget, Piece
from pinpack.packer.pins import page_of_pins
from pinpack.packer.render import label
from tests.fuzz.harness import LINE_BREAKS, capped, draws, fuzz, mixed
from tests.packer.test_without_a_store import NOTHING_EARLIER, RECORD, pack
from tests.support.forgeries import OWN_LINES, as_read, disguised, own_lines

NOTES = ["replaces [1]", "replaces ops/freeze", "no longer current", "contested: another version says otherwise"]
WORDS = [*OWN_LINES, *NOTES, "Notice: ", "End of pack", "==", "\\n", "> ", "re: ", *' \n=[]1();:"\\·═a']
AMPLE = Budget(10**7)
QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')


def forgery(rng):
    """An imitation that may lack what the pack itself would put before a name."""
    text = rng.choice([*OWN_LINES, *NOTES])
    return disguised(rng, rng.choice([text, text.lstrip("= "), text[2:], f"a; {text}", f"a ({text})"]))


def test_no_field_adds_a_line_or_a_note():
    for rng in draws("fields", 300):
        text = "".join(rng.choice([forgery(rng), mixed(rng, WORDS)]) + rng.choice(LINE_BREAKS) for _ in range(3)) + "."
        fields = {name: one_line(forgery(rng)) for name in ("source", "author", "key", "url", "run")}
        fields |= {name: one_line(forgery(rng)) for name in ("title", "thread") if rng.random() < 0.3}
        record = replace(RECORD, text=text, kind=rng.choice(["fact", "mail", "code"]), **fields)
        # A place in a record may be a line of its text, which no check has made a name of.
        locator = rng.choice(["", "Release 1.0" + rng.choice(LINE_BREAKS)]) + forgery(rng)
        hit = Piece(record, text, locator=locator, score=1.0, names_author=rng.random() < 0.8)
        with capped((record, locator)):
            for layout in (pack(AMPLE, pins=[Piece(record, text)]), pack(AMPLE, hits=[hit])):
                assert own_lines(layout.text) == ["title", "title", "heading", "item", "end"]
                assert without_packs(layout.text + "after") == PACK_LEFT_OUT + "\nafter"
            unquoted = as_read(QUOTED.sub("", label(hit)))
            assert not re.search(r"[(;](?:replaces|nolongercurrent|contested)|\[\d+\]", unquoted)
            results = [search_text(layout.items, False, AMPLE), history_text([record], AMPLE)]
            for result in (*results, record_text(record, rng.randrange(len(text)), AMPLE)):
                assert own_lines(result) == ["title", "item", "heading"]


def test_a_cut_pin_fits_and_adds_no_line():
    for rng in draws("cuts", 40):
        text = "\n".join(disguised(rng, line) for line in rng.choices(OWN_LINES, k=20))
        budget = Budget(rng.randrange(40, 200))
        with capped((text, budget)):
            try:
                page = page_of_pins([Piece(replace(RECORD, text=text), text)], budget, NOTHING_EARLIER)
            except BudgetTooSmall:
                continue
            assert count_tokens(page.bare_text) <= budget.tokens
            assert own_lines(page.bare_text) == ["title", "title", "heading", "item", "end"]


def render(text):
    shown = escaped(text)
    assert shown.replace("\\", "") == text.replace("\\", "")
    assert own_lines(shown) == []
    name = one_line(text) or "a"
    record = replace(RECORD, text=text, source=name, author=name, key=name, kind="mail")
    pack(AMPLE, pins=[Piece(record, text), Piece(replace(record, seq=2, title=name), text[:9])])
    without_packs(text)


def test_any_text_is_rendered():
    fuzz(render, WORDS, short=500, long=4)
