"""Each format yields its text, cut along its structure; a file that can't be read says why."""

import io
from datetime import timedelta

import pytest

from pinpack.core.records import Draft
from pinpack.ingest.formats import limits
from pinpack.ingest.formats.documents import READERS
from pinpack.ingest.formats.protocol import Failed, Skipped, Unreadable
from tests.support.builders import counts, put
from tests.support.formats import SAVED, archive, file_of, located, parts_of, text_of


def pdf(*pages, trailer=""):
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for text in pages:
        font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]{font}/Contents {len(objects) + 2} 0 R>>")
        drawn = "BT /F 12 Tf 14 TL 50 700 Td " + "".join(f"({line})' " for line in text.splitlines()) + "ET"
        objects.append(f"<</Length {len(drawn)}>>\nstream\n{drawn}\nendstream")
    objects.append("<</Author(Ann)/ModDate(D:20240302)>>")
    body = "".join(f"{number} 0 obj\n{content}\nendobj\n" for number, content in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R/Info {len(objects)} 0 R{trailer}>>\n%%EOF\n".encode()


def docx(body, author="Ann Roe", modified="2024-03-02T10:00:00Z"):
    space = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    return archive(
        {
            "[Content_Types].xml": '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types"/>',
            "word/document.xml": f"<w:document {space}><w:body>{body}</w:body></w:document>",
            "word/footer1.xml": f"<w:ftr {space}>{paragraph('Internal')}{paragraph('Page 1')}</w:ftr>",
            "docProps/core.xml": f"<core><creator>{author}</creator><modified>{modified}</modified></core>",
        }
    )


def paragraph(text, style="Normal"):
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>'


def calendar(*events):
    return "BEGIN:VCALENDAR\n" + "".join(f"BEGIN:VEVENT\n{event}\nEND:VEVENT\n" for event in events) + "END:VCALENDAR\n"


def test_front_matter_gives_what_is_believable(tmp_path):
    [memory] = parts_of(tmp_path, "m.md", "---\nname: Deploy rules\ntype: feedback\nupdated: 2 March 2024\n---\nAsk.")
    assert (memory.title, memory.time.month) == ("Deploy rules (m.md)", 3)
    assert memory.text == "name: Deploy rules\ntype: feedback\n\nAsk."
    [post] = parts_of(tmp_path, "pay.md", '+++\ntitle = "Pay"\nauthor = "Ann"\ndate = 2199-01-01\n+++\nSoon.')
    assert (post.title, post.author, post.time) == ("pay.md", "Ann", SAVED)
    doubt, note = parts_of(tmp_path, "n.md", "---\ndate: 01/02/2024\n---\nWhen?")
    assert ("01/02/2024" in doubt.reason, "01/02/2024" in note.text, note.time) == (True, True, SAVED)
    assert text_of(tmp_path, "r.md", "---\n\n# Top\n\nText\n\n---\nEnd") == "---\n\n# Top\n\nText\n\n---\nEnd"


def test_a_long_markdown_table_names_its_columns_in_every_chunk(tmp_path):
    head = "# Stock\n| item | count |\n|--|--|\n"
    assert text_of(tmp_path, "a.md", head + "| nut | 1 |\n") == head + "| nut | 1 |\n"
    *rows, end = located(tmp_path, "a.md", head + "".join(f"| nut | {n} |\n" for n in range(99)) + "\nDone.")
    assert all(locator.startswith("Stock, rows ") and "item: nut | count: " in text for locator, text in rows)
    assert (sum(text.count("nut") for _, text in rows), end) == (99, ("Stock", "Done."))


def test_rst_is_cut_at_its_titles(tmp_path):
    text = "=====\n Pay\n=====\n\nFees\n====\nnone\n\n----\n\n"
    text += "::\n\n  Code\n  ----\n\nCards\n-----\nall\n\nTax\n===\nsome\n"
    assert [place for place, _ in located(tmp_path, "a.rst", text)] == ["Pay > Fees", "Pay > Fees > Cards", "Pay > Tax"]
    assert text_of(tmp_path, "a.rst", text) == text


def test_html(tmp_path):
    page = """<html><head><meta charset="koi8-r"><style>p{}</style></head><body><nav>Home</nav><script>x()</script>
    <h1>Pay</h1><table><tr><td><h2>Fees</h2><p>Сбор is <del>two</del> <b>th</b>ree<span hidden>no</span>.
    <ol start="3"><li>cards<ul><li>all</ul></ol><pre>a\n  b</pre></td></tr></table><h2>Tax</h2>
    <table><tr><th rowspan="2">land<th colspan="2">rate<tr><th>low<th>high<tr><td>DE<td>7<td>19</table></html>Late"""
    for name in ("a.HTM", "a.xls", "a.doc", "a"):
        assert located(tmp_path, name, page.encode("koi8-r")) == [
            ("Pay > Fees", "# Pay\n\n## Fees\n\nСбор is ~~two~~ three.\n\n3. cards\n  - all\n\na\n  b"),
            ("Pay > Tax", "## Tax\n\nland: DE | rate low: 7 | rate high: 19\n\nLate"),
        ]
    assert text_of(tmp_path, "old.html", "<font>a " * 1500).count("a") == 1500


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.php", "<html><?php x() ?>"),
        ("a.txt", "Hi, Ann\nYes, do\nBye, now\n"),
        ("a.py", "'%PDF-1.4'"),
        ("a.zip", archive({"a.txt": "x"})),
        ("Makefile", "a:\n\tb\n\tc\n\td\n"),
    ],
)
def test_other_files_are_left_to_other_readers(tmp_path, name, content):
    assert not any(reader.accepts(file_of(tmp_path, name, content)) for reader in READERS)


@pytest.mark.parametrize(
    ("name", "content", "saved_as"),
    [
        ("a.html", "<p>Zoë</p>", "cp850"),
        ("a.html", '<meta charset="utf-8"><p>Zoë</p>', "utf-8"),
        ("a.html", '<meta charset="klingon"><p>Zoë</p>', "cp850"),
        ("a.html", '<meta charset="utf-8"><p>Zoë</p>', "cp850"),
        ("a.ics", calendar("SUMMARY:Zoë"), "cp850"),
        ("a.ics", calendar("SUMMARY:Zoë"), "utf-16"),
    ],
    ids=[
        "page",
        "page with a charset",
        "unknown charset",
        "wrong charset",
        "calendar",
        "calendar with a byte order mark",
    ],
)
def test_the_given_encoding_applies_unless_the_file_declares_one_that_fits(tmp_path, name, content, saved_as):
    [draft] = parts_of(tmp_path, name, content.encode(saved_as), encoding="cp850")
    assert draft.text.strip() == "Zoë"


def test_pdf_pages(tmp_path):
    data = pdf("The migra-\ntion is done.", "", "", "Fees")
    blank, draft = parts_of(tmp_path, "download", data)
    assert (type(blank), blank.part, draft.author, draft.time.year) == (Skipped, "pages 2–3", "Ann", 2024)
    assert located(tmp_path, "A.PDF", data) == [("page 1", "The migration is done."), ("page 4", "Fees")]


def test_docx(tmp_path):
    changes = (
        "<w:p><w:del><w:r><w:delText>two</w:delText></w:r></w:del><w:ins><w:r><w:t>three</w:t></w:r></w:ins></w:p>"
    )
    rows = "".join(f"<w:tr><w:tc>{paragraph(a)}</w:tc><w:tc>{paragraph(b)}</w:tc></w:tr>" for a, b in ("ab", "12"))
    body = paragraph("Pay", "Heading1") + changes + paragraph("Fees", "Heading2") + f"<w:tbl>{rows}</w:tbl>"
    assert located(tmp_path, "download", docx(body)) == [
        ("Pay", "# Pay\n\nthree"),
        ("Pay > Fees", "## Fees\n\na: 1 | b: 2"),
        ("header and footer", "Internal"),
    ]
    [own] = parts_of(tmp_path, "a.docx", docx(body))
    [made] = parts_of(tmp_path, "a.docx", docx(body, "python-docx", "2013-12-23T23:15:00Z"))
    assert (own.author, own.time.year, made.author, made.time) == ("Ann Roe", 2024, None, SAVED)


def test_pptx(tmp_path):
    from pptx import Presentation
    from pptx.chart.data import CategoryChartData
    from pptx.enum.chart import XL_CHART_TYPE

    deck = Presentation()
    deck.slides.add_slide(deck.slide_layouts[6])
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Plan"
    table = slide.shapes.add_table(2, 2, 0, 200, 9, 9).table
    for cell, text in zip(table.iter_cells(), ("item", "cost", "desk", "90"), strict=True):
        cell.text = text
    slide.shapes.add_group_shape().shapes.add_group_shape().shapes.add_textbox(0, 100, 9, 9).text = "Grouped"
    figures = CategoryChartData()
    figures.categories = ["Q1"]
    figures.add_series("Sales", [7])
    slide.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 300, 9, 9, figures)
    slide.notes_slide.notes_text_frame.text = "Say why"
    data = io.BytesIO()
    deck.save(data)
    [(locator, text)] = located(tmp_path, "deck", data.getvalue())
    assert locator == "slide 2: Plan"
    assert text.split("\n\n") == ["# Plan\nGrouped", "item: desk | cost: 90", "Q1 | Sales: 7", "Notes: Say why"]
    assert [(draft.author, draft.time) for draft in parts_of(tmp_path, "deck", data.getvalue())] == [(None, SAVED)]


SERIES = """UID:u1
SUMMARY:Café review
DTSTART;TZID=Europe/Berlin:20240329T100000
DURATION:PT1H
RRULE:FREQ=MONTHLY;INTERVAL=2;BYDAY=-1FR;COUNT=5
EXDATE;TZID=Europe/Berlin:20240726T100000
LOCATION:Oslo\\, room 2
ORGANIZER;CN=Ann Roe:mailto:ann@example.org
ATTENDEE;PARTSTAT=DECLINED:mailto:bob@example.org
DESCRIPTION:Bring<br><b>figures</b>"""
MOVED = "UID:u1\nSUMMARY:Moved\nRECURRENCE-ID;TZID=Europe/Berlin:20240531T100000\nDTSTART;VALUE=DATE:20240603"


def test_calendar(tmp_path):
    data = calendar(SERIES, MOVED + "\nSEQUENCE:2", MOVED.replace("Moved", "Stale"), "SUMMARY:Bad\nDTSTART:soon")
    bad, series, september, november, moved = parts_of(
        tmp_path, "invite", data.encode().replace(b"\xc3\xa9", b"\xc3\r\n \xa9")
    )
    assert series.text.split("\n") == [
        "Café review",
        "When: Friday 2024-03-29 10:00–11:00 Europe/Berlin",
        "Repeats: every 2 months on the last Friday, 5 times",
        "Except: 2024-07-26",
        "Where: Oslo, room 2",
        "Organiser: Ann Roe",
        "Attendees: bob@example.org (declined)",
        "",
        "Bring",
        "figures",
    ]
    assert (series.key, series.kind, series.author, series.time.hour) == ("s/invite#u1", "calendar", "Ann Roe", 10)
    assert series.time.utcoffset() == timedelta(hours=1)
    assert (moved.key, moved.thread, moved.title) == ("s/invite#u1/20240531T080000Z", series.thread, "Moved")
    assert september.text == "Café review\nWhen: Friday 2024-09-27 10:00–11:00 Europe/Berlin\nWhere: Oslo, room 2"
    assert (september.key, november.key) == (
        "s/invite#u1/recurs-20240927T080000Z",
        "s/invite#u1/recurs-20241129T090000Z",
    )
    assert (type(bad), bad.part) == (Failed, "event 4 (Bad)")


def test_stray_spaces_and_colour_codes_cost_an_event_nothing(tmp_path):
    stray = calendar(SERIES.replace("Bring", "\x1b[1mBring")).replace("\n", " \n")
    assert parts_of(tmp_path, "a.ics", stray) == parts_of(tmp_path, "a.ics", calendar(SERIES))


def test_a_calendar_syncs_by_event(store, tmp_path):
    folder = put(tmp_path / "in", {"a.ics": calendar(SERIES, MOVED)})
    assert counts(store.ingest(folder)) == (4, 0, 0, 0)
    cut_off = store.ingest(put(folder, {"a.ics": calendar(MOVED).removesuffix("END:VCALENDAR\n")}))
    assert (cut_off.removed, len(cut_off.failed)) == (0, 1)
    assert counts(store.ingest(put(folder, {"a.ics": calendar(MOVED)}))) == (0, 0, 1, 3)


def test_bad_files_are_reported_and_the_rest_goes_on(store, tmp_path):
    lock = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'ab' * 32}>/U<{'cd' * 32}>>>/ID[<00><00>]"
    bad = {
        "scan.pdf": (pdf("", ""), "probably a scan"),
        "locked.pdf": (pdf("x", trailer=lock), "without the password"),
        "cut.pdf": (pdf("x")[:40], "damaged"),
        "lfs.xlsx": ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        "cut.docx": (docx("")[:200], "damaged"),
        "broken.docx": (docx("<w:p>"), "damaged"),
        "hollow.pptx": (archive({"[Content_Types].xml": "<a/>", "ppt/a.xml": ""}), "damaged"),
        "hollow.xlsx": (archive({"[Content_Types].xml": "<a/>", "xl/a.xml": ""}), "damaged"),
        "cut.rtf": ("{\\rtf1 x", "damaged"),
        "cut.ipynb": ('{"cells": [', "damaged"),
        "hollow.odt": (archive({"mimetype": "application/vnd.oasis.opendocument.text"}), "damaged"),
        "hollow.epub": (archive({"mimetype": "application/epub+zip", "META-INF/container.xml": "<a/>"}), "damaged"),
        "hollow.mht": ("Subject: none\n\nplain", "no page"),
        "cut.zip": (archive({"a.md": "x"})[:30], "damaged"),
        "noise.vtt": ("Sign in first", "neither WebVTT"),
        "noise.jsonl.zst": ("Sign in first", "damaged"),
        "noise.csv": (bytes(range(256)), "binary data"),
        "noise.ics": ("Sign in first", "BEGIN:VCALENDAR"),
    }
    files = {name: content for name, (content, _) in bad.items()} | {"good.pdf": pdf("Fine"), "~$a.docx": b"\x03Ann"}
    report = store.ingest(put(tmp_path / "in", files))
    reasons = {path.rpartition("/")[2]: reason for path, reason in report.failed}
    assert (report.added, reasons.keys()) == (1, bad.keys())
    for name, (_, cause) in bad.items():
        assert cause in reasons[name]
    assert any("lock file" in reason for _, reason in report.skipped)


def test_a_document_that_unpacks_too_far_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 10_000)
    with pytest.raises(Unreadable, match="unpacks to"):
        parts_of(tmp_path, "a.docx", docx(paragraph("x" * 20_000)))


@pytest.mark.parametrize("kind", ["html", "docx", "xlsx", "pptx", "pdf", "ics"])
def test_every_public_file_yields_text(public_data, tmp_path, kind):
    paths = list((public_data / "formats" / kind).glob(f"*.{kind}"))
    assert paths
    for path in paths:
        parts = [part for part in parts_of(tmp_path, path.name, path.read_bytes()) if not isinstance(part, Skipped)]
        assert parts, path
        assert all(isinstance(part, Draft) and part.text.strip() for part in parts), path
