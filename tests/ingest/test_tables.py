"""Tables give the same text however they were saved, and every chunk of one names its columns."""

import re
import struct
from datetime import UTC, date, datetime

import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from pinpack.ingest.formats import sections
from pinpack.ingest.formats.dates import AmbiguousDate, is_day_first, read_date
from pinpack.ingest.formats.protocol import Skipped, Unreadable
from pinpack.ingest.formats.tables.csv_rows import csv_rows
from pinpack.ingest.prepare.chunking import CHUNK_TOKENS
from tests.support.builders import put
from tests.support.formats import archive, chunks_of, parts_of, text_of

CLEAN = "name,hired,pay\nZoë,2024-03-15,1234.5\nBob,2024-02-01,42\n"
TEXT = "name: Zoë | hired: 2024-03-15 | pay: 1234.5\nname: Bob | hired: 2024-02-01 | pay: 42\n\n"


def workbook(path, rows, merged=()):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
        sheet = book.add_worksheet("Staff")
        for cells in merged:
            sheet.merge_range(cells, "")
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        book.add_worksheet("Empty")
    return path.read_bytes()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CLEAN),
        ("A.CSV", CLEAN.replace("\n", "\r\n")),
        ("a.csv", CLEAN.encode("utf-8-sig")),
        ("a.txt", CLEAN.replace(",", "\t").encode("utf-16")),
        ("export", CLEAN),
        ("a.xls", CLEAN),
        ("a.csv", "sep=;\n" + CLEAN.replace(",", ";")),
        ("a.csv", "Staff list,,\n\n" + CLEAN + ",,\n,,\n"),
        ("a.csv", "Staff list\n" + CLEAN.replace("\n", "\n\n")),
        ("a.csv", "name;hired;pay\nZoë;15.03.2024;1.234,5\nBob;01.02.2024;42,0\n"),
        ("a.csv", "name;hired;pay;\nZoë;15/03/2024;1\xa0234,5;\n;;;\nBob;01/02/2024;42;\n"),
        ("a.csv", 'name, hired, pay\n"Zoë", 3/15/24, "1,234.5"\nBob, 2/1/24, 42.0\n'),
        ("a.csv", 'name,hired,pay\nZoë,15 März 2024,1.2345E+03\nBob,"Feb 1st, 2024",42'),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, name, content):
    assert [part.text for part in parts_of(tmp_path, name, content)] == [TEXT]


def test_a_short_table_is_read_in_the_given_encoding(tmp_path):
    # One accented letter is too little for detection, which takes this ë for the ė of a Baltic encoding.
    [draft] = parts_of(tmp_path, "a.csv", CLEAN.encode("cp1252"), encoding="cp1252")
    assert draft.text == TEXT


def test_a_workbook_reads_as_its_csv_does(tmp_path):
    rows = [[], ["Staff list"], [], ["name", "hired", "pay"], ["Zoë", date(2024, 3, 15), 1234.5], []]
    data = workbook(tmp_path / "made.xlsx", [*rows, ["Bob", "2024/02/01", 42.0]])
    for name in ("a.XLSX", "a.xls", "a.csv", "download"):
        [chunk] = chunks_of(tmp_path, name, data)
        assert (chunk.text, chunk.locator) == (TEXT, "Staff > Staff list, rows 5–7")


def test_ods(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = cell.format("item") + cell.format("count"), cell.format("nut")
    rows = rows[0], rows[1] + '<table:table-cell office:value-type="float" office:value="42"/>'
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    content = f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="Stock">'
    content += "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    content += "</table:table></office:spreadsheet></office:body></office:document-content>"
    members = {"mimetype": "application/vnd.oasis.opendocument.spreadsheet", "content.xml": content}
    [chunk] = chunks_of(tmp_path, "a.ods", archive(members | {"META-INF/manifest.xml": "<manifest/>"}))
    assert (chunk.text.strip(), chunk.locator) == ("item: nut | count: 42", "Stock, row 2")


def compound(name, stream=b""):
    """The container of Office before 2007, with one stream."""
    end, free = 0xFFFFFFFE, 0xFFFFFFFF

    def entry(name, kind, child, start, size):
        label = (name + "\0").encode("utf-16-le")
        return struct.pack("<64sHBBIII36xIQ", label, len(label), kind, 1, free, free, child, start, size)

    head = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H6x9I", 62, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, end, 0, end, 0
    )
    table = struct.pack("<10I", 0xFFFFFFFD, end, *range(3, 10), end)
    folder = entry("Root Entry", 5, 1, end, 0) + entry(name, 2, free, 2, 4096)
    sectors = (head + bytes(4)).ljust(512, b"\xff"), table.ljust(512, b"\xff"), folder.ljust(512, b"\0")
    return b"".join(sectors) + stream.ljust(4096, b"\0")


def test_xls(tmp_path):
    def record(kind, body=b""):
        return struct.pack("<HH", kind, len(body)) + body

    def label(row, column, text):
        return record(0x204, struct.pack("<4HB", row, column, 0, len(text), 0) + text)

    def book(offset):
        sheet = record(0x85, struct.pack("<IHBB", offset, 0, 5, 0) + b"Stock")
        return record(0x809, struct.pack("<HH12x", 0x600, 5)) + sheet + record(0xA)

    cells = label(0, 0, b"item") + label(0, 1, b"count") + label(1, 0, b"nut")
    cells += record(0x203, struct.pack("<3Hd", 1, 1, 0, 42.0))
    stream = book(len(book(0))) + record(0x809, struct.pack("<HH12x", 0x600, 16)) + cells + record(0xA)
    assert text_of(tmp_path, "a.xls", compound("Workbook", stream)).strip() == "item: nut | count: 42"


@pytest.mark.parametrize(
    ("name", "stream", "remedy"),
    [
        ("a.doc", "WordDocument", "save it as .docx"),
        ("a", "PowerPoint Document", "save it as .pptx"),
        ("a.xlsx", "EncryptedPackage", "without the password"),
        ("a.docx", "EncryptedPackage", "without the password"),
    ],
)
def test_old_and_encrypted_office_files_name_the_remedy(tmp_path, name, stream, remedy):
    with pytest.raises(Unreadable, match=remedy):
        parts_of(tmp_path, name, compound(stream))


def test_several_tables_on_a_sheet_keep_their_own_names(tmp_path):
    rows = [
        ["team", "size"],
        ["pay", 4, None, "room", "seats"],
        [None, 5, None, "Oslo", 8],
        [None, None, None, "Rome", 6],
        [],
        ["Budget"],
        ["item", "cost"],
        ["desk", 0.1 + 0.2],
        [],
        ["tool", "licences"],
        ["git", 3],
    ]
    chunks = chunks_of(tmp_path, "a.xlsx", workbook(tmp_path / "made.xlsx", rows, ["A2:A3"]))
    assert [(chunk.locator, chunk.text.strip()) for chunk in chunks] == [
        ("Staff, rows 2–3", "team: pay | size: 4\nteam: pay | size: 5"),
        ("Staff, rows 3–4", "room: Oslo | seats: 8\nroom: Rome | seats: 6"),
        ("Staff > Budget, row 8", "item: desk | cost: 0.3"),
        ("Staff, row 11", "tool: git | licences: 3"),
    ]


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("1,2\n3,4\n", "1 | 2\n3 | 4"),
        ("name,pay\n", "name | pay"),
        ("city\nOslo\nRome\n", "city: Oslo\ncity: Rome"),
        ("area,2023,2024\nNorth,5,6\n", "area: North | 2023: 5 | 2024: 6"),
        (",a,b\n0,x,y\n", "0 | a: x | b: y"),
        ("a,b\nx,y\n\nz,w\nu,v,more\n", "a: x | b: y\na: z | b: w\na: u | b: v | more"),
        ("Who,,What,\na,b,c,d\n1,2,3,4\n", "Who | What\na: 1 | b: 2 | c: 3 | d: 4"),
        ('a\tb\n"Big" deal\t5" nail\n', 'a: "Big" deal | b: 5" nail'),
        ("due date,n\n45366,1\n", "due date: 2024-03-15 | n: 1"),
        ("id,n\n42.0,1\n", "id: 42 | n: 1"),
    ],
)
def test_headers_are_found_and_nothing_is_lost(tmp_path, content, text):
    assert text_of(tmp_path, "a.csv", content).strip() == text


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("version", ["1.0", "2.0"]),
        ("Python", ["3.0", "3.10"]),
        ("x", ["1.2.24", "2024.1.2"]),
        ("x", ["007", "1.0"]),
        ("x", ["+49301234567", "030 123456"]),
        ("x", ["612 345 678"]),
        ("x", ["192.168.100.200"]),
        ("x", ["12e345"]),
        ("x", ["12345678901234567890"]),
        ("Part no", ["10-11-2024", "13-11-2024"]),
        ("x", ["101,102,103"]),
        ("orderId", ["1.234", "1,5"]),
        ("x", ["1,2", "1,2,3"]),
    ],
)
def test_ids_versions_and_phone_numbers_stay_as_written(tmp_path, name, values):
    [draft] = parts_of(tmp_path, "a.csv", f"who;{name}\n" + "".join(f"Ann;{value}\n" for value in values))
    assert draft.text.strip() == "\n".join(f"who: Ann | {name}: {value}" for value in values)


@pytest.mark.parametrize(
    ("value", "cause"), [("01/02/2024", "day or the month"), ("1.234", "thousands"), ("1,234", "thousands")]
)
def test_an_ambiguous_value_is_kept_and_reported(tmp_path, value, cause):
    doubt, draft = parts_of(tmp_path, "a.csv", f"who;what\nAnn;n/a\nBob;{value}\n")
    assert isinstance(doubt, Skipped)
    assert (doubt.part, value in doubt.reason, cause in doubt.reason) == ("line 3, what", True, True)
    assert f"what: {value}" in draft.text


@settings(max_examples=25)
@given(width=st.integers(2, 120), height=st.integers(1, 30), words=st.integers(1, 400))
def test_every_line_of_every_chunk_names_its_row_and_columns(tmp_path_factory, width, height, words):
    rows = [[f"c{n}" for n in range(width)]]
    rows += [[f"r{row}", "So long. " * words, *["x"] * (width - 2)] for row in range(height)]
    chunks = chunks_of(tmp_path_factory.mktemp("t"), "a.csv", "\n".join(map(",".join, rows)))
    text = "".join(chunk.text for chunk in chunks)
    assert (text.count("long."), text.count(": x")) == (words * height, (width - 2) * height)
    for chunk in chunks:
        assert chunk.tokens <= CHUNK_TOKENS
        for line in chunk.text.strip().split("\n"):
            assert line.startswith("c0: r")
            assert all(field.partition(": ")[0] in rows[0] for field in line.split(" | "))


def test_a_table_too_long_for_one_record_goes_on_in_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(sections, "MAX_TEXT_CHARS", 2000)
    drafts = parts_of(tmp_path, "a.csv", "n,word\n" + "".join(f"{n},nut\n" for n in range(200)))
    assert [draft.key for draft in drafts] == ["s/a.csv", "s/a.csv#2"]
    assert sum(draft.text.count("word: nut") for draft in drafts) == 200


def test_a_pack_shows_a_late_row_with_its_names(store, tmp_path):
    rows = "".join(f"OPS-{n:04};{n},5\n" for n in range(300))
    store.ingest(put(tmp_path / "in", {"costs.csv": "ticket;cost\n" + rows}))
    assert "ticket: OPS-0271 | cost: 271.5" in store.pack("OPS-0271", budget=300).text


def test_csv_rows_know_their_lines():
    assert list(csv_rows('sep=;\na;b\n\n"x\ny";"z;"\n1;2')) == [(2, ["a", "b"]), (4, ["x\ny", "z;"]), (6, ["1", "2"])]
    with pytest.raises(Unreadable, match="line 2: a quote opens and never closes"):
        list(csv_rows('a,b\n"x,y\n1,2\n'))


def test_dates():
    assert read_date("15/Mar/24 12:05 AM") == datetime(2024, 3, 15, 0, 5)
    assert read_date("Fri, 15 Mar 2024 14:00:00 +0200") == datetime(2024, 3, 15, 12, tzinfo=UTC)
    assert read_date("01/02/2024", is_day_first(["01/02/2024", "13/02/2024"])) == date(2024, 2, 1)
    assert is_day_first(["13/02/2024", "02/13/2024"]) is None
    assert [read_date(text) for text in ("31/02/2024", "1.2.3", "15 Marble 2024", "")] == [None] * 4
    with pytest.raises(AmbiguousDate):
        read_date("01/02/2024")


def test_one_column_of_decimal_commas(store, tmp_path):
    (tmp_path / "a.csv").write_text("Betrag\n1,5\n2,25\n")
    store.ingest(tmp_path / "a.csv")
    assert re.findall(r"\d[.,]\d+", store.get("a.csv/a.csv").text.replace(",", ".")) == ["1.5", "2.25"]


def test_names_that_repeat_take_the_name_of_their_group(tmp_path):
    text = text_of(tmp_path, "a.csv", ",North,,South,\nitem,sold,left,sold,left\nnails,1,2,3,4\nbolts,5,6,7,8\n")
    assert "item: nails | North sold: 1 | North left: 2 | South sold: 3 | South left: 4\n" in text
    noted = text_of(tmp_path, "b.csv", "Made by,Ann,,,\nitem,amount,unit,price,unit\nbolts,1,kg,3,EUR\n")
    assert "item: bolts | amount: 1 | unit: kg | price: 3 | unit: EUR\n" in noted
