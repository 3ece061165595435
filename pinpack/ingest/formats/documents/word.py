"""Word documents, by way of HTML. Tracked changes count as accepted.

mammoth makes the HTML. What it would lose or misread is first written into the document's XML as plain runs.
"""

import io
import re
from collections.abc import Iterator
from zipfile import ZipFile

from pinpack.ingest.formats import left_out
from pinpack.ingest.formats.documents.html_blocks import html_blocks, parse_html
from pinpack.ingest.formats.documents.html_lists import OWN_LABELS
from pinpack.ingest.formats.documents.word_numbering import Numbering, WordStyles, value_at
from pinpack.ingest.formats.markup.equations import office_math_text
from pinpack.ingest.formats.markup.inline import (
    LEAST_SHIFT_HALF_POINTS,
    PLAIN,
    Position,
    Run,
    Style,
    comment_line,
    from_symbol_font,
    marked_text,
    position_of,
    symbol_font,
)
from pinpack.ingest.formats.markup.list_labels import whole_number
from pinpack.ingest.formats.markup.xml_parts import (
    Element,
    attribute,
    read_part,
    related_parts,
    related_roots,
    remove,
    tag_of,
)
from pinpack.ingest.formats.sections import Section, header_and_footer, tidy, under_headings

_STYLE_MAP = "p[style-name='Title'] => h1:fresh"  # Without this rule, mammoth takes a title for a plain paragraph.
_HEADER_OR_FOOTER = re.compile(r"word/(header|footer)\d*\.xml")
_NOTES = re.compile(r"word/(footnotes|endnotes)\.xml")
_POSITIONS: dict[str | None, Position] = {"superscript": "raised", "subscript": "lowered", "baseline": "normal"}
_ALIGNMENTS = {position: alignment for alignment, position in _POSITIONS.items()}
_CHARACTER_CODE = re.compile(r"(?i)(00|f0)?[2-9a-f][0-9a-f]|[1-9a-c][0-9a-f]{3}")
_OFF = ("0", "false", "off")


def word_sections(archive: ZipFile, omitted: left_out.LeftOut) -> Iterator[Section]:
    import mammoth

    document = _Document(archive, omitted)
    no_pictures = mammoth.images.img_element(lambda image: {})
    result = mammoth.convert_to_html(
        document.rewritten(), style_map=_STYLE_MAP, include_embedded_style_map=False, convert_image=no_pictures
    )
    root = parse_html(result.value)
    # mammoth ends each footnote with an arrow that links back to the text.
    for arrow in root.xpath("//a[.='↑']"):
        arrow.text = ""
    for numbered in root.xpath("//ol[not(li[contains(@id, 'note-')])]"):
        numbered.set(OWN_LABELS, "")
    yield from under_headings(html_blocks(root))
    yield header_and_footer(document.header_and_footer_lines())


class _Document:
    def __init__(self, archive: ZipFile, omitted: left_out.LeftOut) -> None:
        self._archive = archive
        self._omitted = omitted
        self._main = next(iter(related_parts(archive, "", "officeDocument").values()), "word/document.xml")
        self._styles = WordStyles(self._part("styles"))
        self._numbering = Numbering(self._part("numbering"), self._styles)
        self._comments = {attribute(comment, "id"): comment for comment in self._part("comments")}

    def rewritten(self) -> io.BytesIO:
        """A copy of the archive for mammoth, without the pictures, which it is told not to read."""
        from lxml import etree

        copy = io.BytesIO()
        with ZipFile(copy, "w") as target:
            for name in sorted(set(self._archive.namelist()), key=lambda name: name != self._main):
                if name == self._main or _NOTES.fullmatch(name):
                    root = read_part(self._archive, name)
                    self._rewrite(root)
                    target.writestr(name, etree.tostring(root))
                elif name.endswith((".xml", ".rels")):
                    target.writestr(name, self._archive.read(name))
        return copy

    def header_and_footer_lines(self) -> Iterator[str]:
        """mammoth doesn't read headers and footers."""
        for name in sorted(filter(_HEADER_OR_FOOTER.fullmatch, self._archive.namelist())):
            yield from map(self._text, read_part(self._archive, name).iter("{*}p"))

    def _part(self, kind: str) -> Element:
        found = related_roots(self._archive, self._main, kind)
        return found[0] if found else read_part(self._archive, f"word/{kind}.xml")

    def _rewrite(self, root: Element) -> None:
        _count_objects(root, self._omitted)
        # A text box is there twice, and mammoth reads the fallback.
        for choice in root.findall(".//{*}AlternateContent[{*}Fallback]/{*}Choice"):
            remove(choice)
        for field in root.iter("{*}fldSimple", "{*}dir", "{*}bdo", "{*}ruby", "{*}rubyBase"):
            field.tag = _name(root, "smartTag")  # mammoth reads what a smart tag holds.
        for equation in root.findall(".//{*}oMathPara") + root.findall(".//{*}oMath"):
            equation.addprevious(_new_run(root, office_math_text(equation)))
            remove(equation)
        for choices in root.findall(".//{*}r/{*}fldChar/{*}ffData/{*}ddList"):
            next(choices.iterancestors("{*}r")).addprevious(_new_run(root, _chosen_entry(choices)))
        for sign in root.iter("{*}sym"):
            sign.tag = _name(root, "t")
            sign.text = _sign_text(sign)
        for run in list(root.iter(_name(root, "r"))):
            self._state_style(run)
        for paragraph in list(root.iter(_name(root, "p"))):
            self._add_label(paragraph)
        for reference in reversed(root.findall(".//{*}p//{*}commentReference")):
            self._add_comment(reference)

    def _state_style(self, run: Element) -> None:
        """mammoth sees only what a run says of itself, and only in the commonest of the ways to say it."""
        style = self._style(run)
        if style == PLAIN:
            return
        if style.is_hidden:
            self._omitted[left_out.HIDDEN] += run.find("{*}t") is not None
            remove(run)
            return
        for text in run.iterfind("{*}t"):
            text.text = from_symbol_font(text.text or "", style.font)
        for old in run.findall("{*}rPr"):
            run.remove(old)
        properties = run.makeelement(_name(run, "rPr"))
        for name, value in (("strike", str(int(style.is_struck))), ("vertAlign", _ALIGNMENTS[style.position])):
            properties.append(run.makeelement(_name(run, name), {_name(run, "val"): value}))
        if run.find("{*}footnoteReference") is None and run.find("{*}endnoteReference") is None:
            run.insert(0, properties)

    def _style(self, run: Element) -> Style:
        paragraph = next(run.iterancestors("{*}p"), None)
        holders = [
            run,
            *self._styles.ancestry(value_at(run, "rPr", "rStyle")),
            *self._styles.ancestry(value_at(paragraph, "pPr", "pStyle")),
        ]
        stated: dict[str, str | None] = {}
        for holder in reversed(holders):
            stated |= {
                tag_of(found): attribute(found, "val") or attribute(found, "ascii")
                for found in holder.iterfind("{*}rPr/*")
            }
        is_struck = any(stated.get(name, "off") not in _OFF for name in ("strike", "dstrike"))
        shift = whole_number(stated.get("position"), 0)
        moved = position_of(shift) if abs(shift) >= LEAST_SHIFT_HALF_POINTS else "normal"
        position = moved if moved != "normal" else _POSITIONS.get(stated.get("vertAlign"), "normal")
        return Style(is_struck, position, symbol_font(stated.get("rFonts")), stated.get("vanish", "off") not in _OFF)

    def _add_label(self, paragraph: Element) -> None:
        is_deleted = any(paragraph.find(f"{{*}}pPr/{{*}}rPr/{{*}}{name}") is not None for name in ("del", "moveFrom"))
        label = "" if is_deleted else self._numbering.next_label(paragraph)
        if label:
            paragraph.insert(0, _new_run(paragraph, f"{label} "))

    def _add_comment(self, reference: Element) -> None:
        """A comment follows the paragraph that it is about, so that they mostly share a chunk."""
        comment = self._comments.get(attribute(reference, "id"))
        paragraph = next(reference.iterancestors("{*}p"))
        remove(reference)
        if comment is None:
            return
        text = " ".join(self._text(inner) for inner in comment.iter("{*}p"))
        added = paragraph.makeelement(paragraph.tag)
        added.append(_new_run(paragraph, comment_line(text, attribute(comment, "author"))))
        paragraph.addnext(added)

    def _text(self, paragraph: Element) -> str:
        runs = []
        for run in paragraph.iter("{*}r"):
            text = "".join(piece.text or " " for piece in run.iterchildren("{*}t", "{*}tab", "{*}br"))
            runs.append(Run(text, self._style(run)))
        return tidy(marked_text(runs))


def _name(sibling: Element, name: str) -> str:
    """The full name of an element in the same namespace as `sibling`."""
    return str(sibling.tag).removesuffix(tag_of(sibling)) + name


def _new_run(sibling: Element, text: str) -> Element:
    run = sibling.makeelement(_name(sibling, "r"))
    run.append(sibling.makeelement(_name(sibling, "t")))
    run[0].text = text
    return run


def _sign_text(sign: Element) -> str:
    code = attribute(sign, "char") or ""
    char = chr(int(code, 16)) if _CHARACTER_CODE.fullmatch(code) else ""
    return from_symbol_font(char, symbol_font(attribute(sign, "font")))


def _chosen_entry(choices: Element) -> str:
    entries = [attribute(entry, "val") or "" for entry in choices.iterfind("{*}listEntry")]
    chosen = whole_number(value_at(choices, "result") or value_at(choices, "default"), 0)
    return "".join(entries[chosen : chosen + 1])


def _count_objects(root: Element, omitted: left_out.LeftOut) -> None:
    omitted[left_out.PICTURE] += len(root.findall(".//{*}pic"))
    # The last two are SmartArt and a document that is merged in when Word opens this one.
    omitted[left_out.OBJECT] += len(list(root.iter("{*}object", "{*}chart", "{*}relIds", "{*}altChunk")))
