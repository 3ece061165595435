"""Formatting that changes what a text says is kept, in every format that can have it."""

import io
from pathlib import Path

import pytest

from pinpack.ingest.formats.markup.list_labels import numeral
from pinpack.ingest.formats.tables.number_formats import formatted
from pinpack.ingest.formats.tables.sheet_details import address_of
from tests.support.builders import keys, mail, put
from tests.support.formats import archive, left_out, lines_of, read, read_path

SAVED_BY_LIBREOFFICE = Path(__file__).parent / "saved"
WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
MATH = 'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'


def saved(name):
    return [" ".join(line.split()) for line in lines_of(read_path(SAVED_BY_LIBREOFFICE / name))]


@pytest.mark.parametrize("suffix", ["docx", "odt", "fodt", "rtf", "pdf", "html", "epub"])
def test_a_saved_document_keeps_its_exponents_and_strokes(suffix):
    text = "\n".join(saved(f"contract.{suffix}"))
    for phrase in ("café stores 10⁶ orders", "CO₂ yearly", "~~3 March~~ 17 March", "~~900~~ 700", "~~40~~ 30"):
        assert phrase in text
    assert ("2501" in text, "Before tax." in text) == (False, True)


@pytest.mark.parametrize("suffix", ["docx", "odt", "fodt", "rtf", "pdf"])
def test_a_saved_document_keeps_its_clauses_and_comments(suffix):
    lines = saved(f"contract.{suffix}")
    assert {"7. Payment", "7.1 Invoices are monthly.", "(b) by mail", "8. Notice is thirty days."} <= set(lines)
    assert any(line.endswith("Part II Terms") for line in lines)
    assert any("Comment by Ida Berg" in line and "The carrier agreed." in line for line in lines)


@pytest.mark.parametrize("suffix", ["docx", "odt", "fodt", "pdf", "html"])
def test_a_saved_document_keeps_its_ticks(suffix):
    assert "☐Approved☒Rejected" in [line.replace(" ", "") for line in saved(f"contract.{suffix}")]


@pytest.mark.parametrize(("suffix", "fraction"), [("docx", "u/t"), ("odt", "u/t"), ("rtf", "(u)/(t)")])
def test_a_saved_equation_stays_in_its_sentence(suffix, fraction):
    assert f"A credit is due when {fraction} <0.995 in a month." in saved(f"contract.{suffix}")


@pytest.mark.parametrize("suffix", ["htm", "odt", "pdf"])
def test_a_saved_form_keeps_its_values(suffix):
    assert saved(f"form.{suffix}") == ["Supplier: Norrland Paper", "☒ Urgent ☐ Insured"]


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_a_saved_workbook_reads_as_it_is_shown(suffix):
    assert saved(f"partners.{suffix}") == [
        "Name: Acme | Share: 7.5% | Fee: £1,234.50 | Postcode: 02134 | Note: 10⁶ calls",
        "Name: Birch | Share: 100.0% | Fee: ~~£80.00~~ | Postcode: 90210 | Note: ~~May~~ July",
        "Comment by Ida Berg on B2 (Acme, 7.5%): Only until June.",
    ]


@pytest.mark.parametrize("suffix", ["pptx", "odp", "fodp"])
def test_a_saved_presentation_keeps_its_steps_and_comments(suffix):
    expected = ["1. Ship in ~~May~~ July", "2. Reach 10⁶ users", "Comment by Ida Berg: The board wants August."]
    assert saved(f"roadmap.{suffix}")[1:4] == expected


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (0.075, "0.0%", "7.5%"),
        (-0.125, "0%", "-13% (-0.125)"),
        (1 / 3, "0%", "33%"),
        (0.0035, "$0.00", "$0.00 (0.0035)"),
        (-0.05, "▲0%;▼0%", "▼5%"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (-1234.5, "$#,##0_);[Red]($#,##0)", "($1,235) (-1234.5)"),
        (-5, "$0;[Red]$0", "-$5"),
        (5, "#,##0.00\\ [$€-407]", "5.00 €"),
        (0, '_($* #,##0.00_);_($* (#,##0.00);_($* "-"??_);_(@_)', "$-"),
        (2134, "00000", "02134"),
        (21341234, "00000-0000", "02134-1234"),
        (6175551234, "[<=9999999]###-####;(###) ###-####", "(617) 555-1234"),
        (5551234, "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####", "555-1234"),
        (1_250_000, '0.0,,"M"', "1.3M (1250000)"),
        (4.5, 'General" kg"', "4.5 kg"),
        (1.5, "# ?/?", "1 1/2"),
        (1, '"Yes";;"No"', "Yes"),
        (7, '"INV-"0000', "INV-0007"),
        (3.14159, "0.00", None),
        (1234, "#,##0_);(#,##0)", None),
        (1234, "0.00E+00", None),
        (45366, "yyyy-mm-dd", None),
        (5, "General", None),
        (5, "@", None),
    ],
)
def test_number_formats(value, number_format, shown):
    assert formatted(value, number_format) == shown


def test_numerals():
    assert [numeral(28, kind) for kind in ("1", "a", "AA", "i", "?")] == ["28", "ab", "BB", "xxviii", "28"]
    assert [numeral(7, "01"), numeral(0, "a"), numeral(10**9, "I")] == ["07", "0", "1000000000"]


def test_a_cell_has_its_address_up_to_the_last_column():
    assert [address_of((4, column)) for column in (0, 26, 16_383)] == ["A5", "AA5", "XFD5"]


@pytest.mark.parametrize(
    ("html", "lines"),
    [
        ("2<sup>31</sup>, x<sup>n+1</sup>, 1<sup>st</sup>, H<sub>2</sub>O", ["2³¹, x^(n+1), 1st, H₂O"]),
        ("<style>.a{vertical-align:super}</style>$250<span class=a>1</span>", ["$250¹"]),
        (
            "<style>i,b{text-decoration:line-through} .x{text-decoration:none}</style><i>a</i> <b class=x>b</b>",
            ["~~a~~ b"],
        ),
        ("<del><p>one<p>two</p></del><p>three", ["~~one~~", "~~two~~", "three"]),
        ("<table><tr><th>a<th>b<tr style='text-decoration:line-through'><td>1<td>2</table>", ["a: ~~1~~ | b: ~~2~~"]),
        ("<pre>x = 10<sup>3</sup> <s>old</s></pre>", ["x = 10³ ~~old~~"]),
        (
            "<ul><li><input type=checkbox checked><p>done</p><li><input type=checkbox>open</ul>",
            ["- ☒ done", "- ☐ open"],
        ),
        ("<ul><li><div class='checkbox checkbox-on'></div><span>done</span></ul>", ["- ☒ done"]),
        (
            "<ul><li data-inline-task-id=1 class=checked>done<li data-inline-task-id=2>open</ul>",
            ["- ☒ done", "- ☐ open"],
        ),
        ("Size <select><option>S<option selected>M</select> <input type=password value=x>", ["Size M"]),
        ("<style>@media screen{i{text-decoration:line-through}}</style><i>4</i> 3", ["~~4~~ 3"]),
        ("10<span style='vertical-align:.4em;font-size:70%'>6</span> <font face=Symbol>m</font>g", ["10⁶ μg"]),
        ("<ol style='list-style:none'><li>(a) own</ol>", ["(a) own"]),
        (
            "<style>.a>li{counter-increment:x} .b>li:before{content:counter(x) '.' counter(y,lower-latin)}</style>"
            "<ol class=a start=7><li>Pay</ol><ol class=b><li>Due<li>Late</ol>",
            ["7. Pay", "7.a Due", "7.b Late"],
        ),
        ("<ol type=a start=3><li>x<li value=7>y<li>z</ol>", ["c. x", "g. y", "h. z"]),
        ("<ol reversed style='list-style:upper-roman'><li>x<li>y</ol>", ["II. x", "I. y"]),
        ("So <math><msqrt><mi>n</mi></msqrt><mo>=</mo><msup><mi>x</mi><mn>2</mn></msup></math>.", ["So √(n)=x²."]),
    ],
)
def test_a_page(tmp_path, html, lines):
    assert lines_of(read(tmp_path, "a.html", html)) == lines


def test_confluence_macros(tmp_path):
    page = """<p>See <ac:link><ri:page ri:content-title="Runbook"/></ac:link> by <time datetime="2025-03-01"/>.</p>
    <ac:structured-macro ac:name="code"><ac:parameter ac:name="language">sh</ac:parameter>
    <ac:plain-text-body><![CDATA[test a <b && echo "<p>"]]></ac:plain-text-body></ac:structured-macro>
    <ac:structured-macro ac:name="warning"><ac:rich-text-body><p>Not on Fridays.</p></ac:rich-text-body>
    </ac:structured-macro><ac:task-list><ac:task><ac:task-id>4</ac:task-id><ac:task-status>complete</ac:task-status>
    <ac:task-body>Tell ops</ac:task-body></ac:task></ac:task-list>"""
    expected = ["See Runbook by 2025-03-01.", 'test a <b && echo "<p>"', "Warning:", "Not on Fridays.", "- ☒ Tell ops"]
    for name in ("a.html", "a.xml", "a"):
        assert lines_of(read(tmp_path, name, page)) == expected


def test_a_mail_takes_its_html_where_the_plain_text_has_lost_the_formatting(tmp_path):
    def alternatives(html):
        plain = "Price: 90 80. See here <https://a.example/1>. " + "Regards. " * 30
        body = f"--b\n\n{plain}\n--b\nContent-Type: text/html\n\n{html}\n--b--"
        return lines_of(read(tmp_path, "m.eml", mail(body, Content_Type="multipart/alternative; boundary=b")))

    assert alternatives("<s>90</s> 80. See here.") == ["~~90~~ 80. See here <https://a.example/1>."]
    assert alternatives("Price: <b>90</b> 80<sup>th</sup>.")[0].startswith("Price: 90 80. See")


def word(body, **parts):
    members = {f"word/{name}.xml": f"<w:{name} {WORD}>{content}</w:{name}>" for name, content in parts.items()}
    members["word/document.xml"] = f"<w:document {WORD} {MATH}><w:body>{body}</w:body></w:document>"
    return archive({"[Content_Types].xml": "<Types/>", **members})


def test_word_counts_by_styles_restarts_and_legal_numbering(tmp_path):
    def level(depth, number_format, pattern, more=""):
        values = f'<w:start w:val="1"/><w:numFmt w:val="{number_format}"/><w:lvlText w:val="{pattern}"/>'
        return f'<w:lvl w:ilvl="{depth}">{values}{more}</w:lvl>'

    def item(text, list_id=1, depth=0, more=""):
        place = f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{list_id}"/></w:numPr>'
        return f"<w:p><w:pPr>{place}{more}</w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>"

    levels = level(0, "upperRoman", "Article %1") + level(1, "decimalZero", "%1.%2", "<w:isLgl/>")
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride>'
    numbering = f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>'
    numbering += '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
    numbering += f'<w:num w:numId="2"><w:abstractNumId w:val="0"/>{restart}</w:num>'
    styles = (
        '<w:style w:type="paragraph" w:styleId="C"><w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr></w:style>'
    )
    body = item("a") + item("", more="<w:rPr><w:del/></w:rPr>") + item("b") + item("c", depth=1)
    body += '<w:p><w:pPr><w:pStyle w:val="C"/></w:pPr><w:r><w:t>d</w:t></w:r></w:p>' + item("e", 2) + item("f", 2)
    lines = lines_of(read(tmp_path, "a.docx", word(body, numbering=numbering, styles=styles)))
    assert lines == ["Article I a", "Article II b", "  2.01 c", "Article III d", "Article I e", "Article II f"]


def test_word_fields_and_equations(tmp_path):
    def math(text):
        return f"<m:r><m:t>{text}</m:t></m:r>"

    total = f"<m:naryPr><m:chr m:val='∑'/></m:naryPr><m:sub>{math('i=1')}</m:sub><m:sup>{math('n')}</m:sup>"
    mean = f"<m:f><m:num><m:nary>{total}<m:e>{math('x')}</m:e></m:nary></m:num><m:den>{math('n')}</m:den></m:f>"
    body = f"<w:p><m:oMathPara><m:oMath>{mean}</m:oMath></m:oMathPara></w:p>"
    body += '<w:p><w:fldSimple w:instr="REF x"><w:r><w:t>clause 4</w:t></w:r></w:fldSimple></w:p>'
    assert lines_of(read(tmp_path, "a.docx", word(body))) == ["(∑_(i=1)^n x)/n", "clause 4"]


def test_word_hidden_text_and_symbol_fonts(tmp_path):
    def run(text, properties=""):
        return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'

    body = run("þ", '<w:rFonts w:ascii="Wingdings"/>') + run("900", "<w:vanish/>") + run(" 5 ")
    parts = read(tmp_path, "a.docx", word(f'<w:p>{body}<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r></w:p>'))
    assert (lines_of(parts), left_out(parts)) == (["☒ 5 μ"], ["1 hidden passage"])


def test_a_workbook_s_text_boxes_and_pictures(tmp_path):
    import xlsxwriter
    from PIL import Image

    data, picture = io.BytesIO(), io.BytesIO()
    Image.new("RGB", (9, 9)).save(picture, "PNG")
    with xlsxwriter.Workbook(data) as book:
        sheet = book.add_worksheet()
        sheet.write_row("C3", ["item", "share"])
        sheet.write_row("C4", ["nut", 0.5], book.add_format({"num_format": 9}))
        sheet.insert_textbox("F1", "Figures are drafts.")
        sheet.insert_image("H1", "a.png", {"image_data": picture})
    parts = read(tmp_path, "a.xlsx", data.getvalue())
    assert (lines_of(parts), left_out(parts)) == (["item: nut | share: 50%", "Figures are drafts."], ["1 picture"])


def test_rtf_leaves_out_deleted_text_and_keeps_form_fields(tmp_path):
    box = r"{\field{\*\fldinst FORMCHECKBOX{\*\formfield{\fftype1\ffres25\ffdefres1}}}{\fldrslt}}"
    source = r"{\rtf1{\deleted old }new \u-10179?\u-8704? " + box + r" ok\par 2\super 8\nosupersub  bytes{\pict 00}}"
    parts = read(tmp_path, "a.doc", source)
    assert (lines_of(parts), left_out(parts)) == (["new 😀 ☒ ok", "2⁸ bytes"], ["1 picture"])


def test_a_footnote_s_mark_is_no_part_of_the_word_that_is_searched(store, tmp_path):
    store.ingest(put(tmp_path / "in", {"a.html": "A seat is 250<sup>1</sup>.", "b.html": "A room is 2501."}))
    assert keys(store.search("250"))[0] == "in/a.html"
    assert keys(store.search("2501"))[0] == "in/b.html"
