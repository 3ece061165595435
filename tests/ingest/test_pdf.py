"""A PDF's columns, hyphens, forms and notes, and the pages that are only pictures."""

import io

import pytest

from pinpack.ingest.formats import limits, ocr
from pinpack.ingest.formats.documents.pdf_text import rejoin_words, spelling_of
from pinpack.ingest.formats.protocol import Unreadable
from tests.support.builders import put
from tests.support.formats import drawn, left_out, lines_of, pdf_of, read
from tests.support.frameworks import needs

COLUMNS = [
    ["The first van leaves at five and", "comes back before the noon rush."],
    ["Our second van is kept for frozen", "goods that must not be delayed."],
    ["A third one is hired in winter", "when the roads are at their worst."],
]


def row_by_row(columns):
    rows = enumerate(zip(*columns, strict=True))
    return "".join(
        drawn(text, 20 + 190 * column, 700 - 14 * row) for row, texts in rows for column, text in enumerate(texts)
    )


@pytest.mark.parametrize("count", [2, 3])
def test_columns_that_are_drawn_row_by_row_are_read_one_after_another(tmp_path, count):
    title = "A title that is long enough to run across all of the gutters between the columns below it"
    content = drawn(title, 20, 720) + row_by_row(COLUMNS[:count]) + drawn("Page 1", 20, 40)
    expected = [title, *(line for column in COLUMNS[:count] for line in column), "Page 1"]
    assert lines_of(read(tmp_path, "a.pdf", pdf_of(content))) == expected


@pytest.mark.parametrize(
    "table",
    [
        [["Delivery within the city", "Delivery to the islands"], ["Takes one working day.", "Takes a week at most."]],
        [["timeout of one request", "number of attempts made"], ["thirty seconds by default", "three unless changed"]],
        [
            ["Error", "disk quota exceeded here", "key expired. (code 17)", "refused by the proxy"],
            ["Remedy", "remove the old snapshots.", "renew it with the tool.", "restart the gateway."],
        ],
    ],
)
def test_a_table_keeps_its_rows(tmp_path, table):
    assert lines_of(read(tmp_path, "a.pdf", pdf_of(row_by_row(table)))) == list(map(" ".join, zip(*table, strict=True)))


@pytest.mark.parametrize(
    ("text", "rejoined"),
    [
        ("see OPS-\n4417.", "see OPS-4417."),
        ("on 2024-\n03-01", "on 2024-03-01"),
        ("the migra-\ntion", "the migration"),
        ("a third-\nparty tool", "a third-party tool"),
        ("state-of-the-\nart", "state-of-the-art"),
        ("Anne-\nMarie", "Anne-Marie"),
        ("example.org/re-\nlease", "example.org/re-lease"),
        ("pre-\nand post-tax", "pre- and post-tax"),
        ("re-sign, and re-\nsign", "re-sign, and re-sign"),
        ("on us-\neast, re-\nsign", "on us-east, re-sign"),
        ("a list:\n-\nitem", "a list:\n-\nitem"),
    ],
)
def test_a_hyphen_goes_only_where_it_divided_a_word(text, rejoined):
    assert rejoin_words(text, spelling_of(text)) == rejoined


def test_notes_strokes_and_fields(tmp_path):
    content = drawn("Due in May", 50, 700) + drawn("Signed by:", 50, 650)
    annotations = [
        "/Subtype/StrikeOut/Rect[83 697 106 710]/QuadPoints[83 710 106 710 83 697 106 697]/T(Ida)/Contents(July)",
        "/Subtype/Widget/FT/Tx/T(f1)/V(Ann Roe)/Rect[110 645 300 662]",
        "/Subtype/Widget/FT/Tx/T(f2)/TU(Cost centre)/V(4410)/Rect[110 600 300 620]",
        "/Subtype/Widget/FT/Tx/Ff 8192/T(pin)/V(1234)/Rect[110 560 300 580]",
    ]
    assert lines_of(read(tmp_path, "a.pdf", pdf_of(content, annotations, fields=True))) == [
        "Due in ~~May~~",
        "Signed by: Ann Roe",
        "Cost centre: 4410",
        "Comment by Ida on “May”: July",
    ]


def test_an_underline_and_a_chart_s_grid_strike_nothing_out(tmp_path):
    content = drawn("Total", 50, 700) + "50 698.5 m 75 698.5 l S 20 703.5 m 500 703.5 l S"
    assert lines_of(read(tmp_path, "a.pdf", pdf_of(content))) == ["Total"]


def test_a_drop_cap_a_large_stroke_and_a_filled_box(tmp_path):
    content = drawn("T", 50, 686, 36) + drawn("he fee rose in May", 72, 700)
    content += drawn("$99", 50, 600, 40) + "50 610 67 4 re f "
    content += "0 0 1 rg 50 500 10 10 re f 1 G 52 505 m 55 502 l 59 508 l S 0 g " + drawn("Done", 64, 501)
    content += "1 0 0 rg 50 400 10 10 re f 0 g " + drawn("Sales", 64, 401)
    text = "\n".join(lines_of(read(tmp_path, "a.pdf", pdf_of(content))))
    assert text.endswith("he fee rose in May\n~~$99~~\n☒ Done\nSales")


def test_a_pdf_of_too_many_pages_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PAGES", 0)
    with pytest.raises(Unreadable, match="1 pages, and the limit is 0"):
        read(tmp_path, "a.pdf", pdf_of(drawn("x", 50, 700)))


def picture(image_format):
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("RGB", (640, 120), "white")
    ImageDraw.Draw(image).text((20, 40), "Invoice 4417 is due in March", "black", ImageFont.load_default(32))
    data = io.BytesIO()
    image.save(data, image_format, resolution=300)
    return data.getvalue()


@needs("rapidocr")
def test_scans_and_screenshots_are_recognised_and_marked(store, tmp_path):
    report = store.ingest(put(tmp_path / "in", {"shot.png": picture("PNG"), "scan.pdf": picture("PDF")}))
    assert (report.added, report.failed) == (2, [])
    for key in ("in/shot.png", "in/scan.pdf"):
        assert store.get(key).text.strip() == "[Recognised by OCR]\nInvoice 4417 is due in March"
    assert {hit.locator for hit in store.search("invoice 4417")} == {"recognised by OCR", "page 1, recognised by OCR"}


def test_without_the_extra_a_scan_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setattr(ocr, "is_installed", lambda: False)
    with pytest.raises(Unreadable, match=r"probably a scan.*\[ocr\]"):
        read(tmp_path, "scan.pdf", picture("PDF"))


@needs("rapidocr")
def test_an_icon_is_not_recognised(tmp_path):
    from PIL import Image

    Image.new("RGB", (32, 32)).save(tmp_path / "icon.png")
    assert left_out(read(tmp_path, "icon.png", (tmp_path / "icon.png").read_bytes())) == ["a picture"]
