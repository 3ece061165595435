"""RTF. striprtf decodes the text, after a first pass has marked its styles and freed what striprtf would drop."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product, starmap

from pinpack.ingest.formats import left_out
from pinpack.ingest.formats.decoding import join_surrogates
from pinpack.ingest.formats.markup.inline import (
    LEAST_SHIFT_HALF_POINTS,
    PLAIN,
    Position,
    Run,
    Style,
    check_box,
    marked_text,
    position_of,
    symbol_font,
)
from pinpack.ingest.formats.protocol import Part, Reader, SourceFile
from pinpack.ingest.formats.sections import Block, Heading, document_drafts, tidy, under_headings
from pinpack.ingest.formats.sniffing import damaged, opening, require_text
from pinpack.ingest.formats.tables.row_text import table_blocks
from pinpack.ingest.formats.text import TEXT

_TOKEN = re.compile(r"(?:\\\*\s*)?\\(?P<word>[a-zA-Z]{1,32})(?P<number>-?\d{1,10})? ?|\\.|[{}]", re.DOTALL)
# Private-use characters carry the styles and the structure through striprtf. The style None is for hidden text.
_POSITIONS: tuple[Position, ...] = ("normal", "raised", "lowered")
_FONTS = ("", "Symbol", "Webdings", "Wingdings", "Wingdings 2", "Wingdings 3")
_STYLES = [None, *starmap(Style, product((False, True), _POSITIONS, _FONTS))]
_FONT_ENTRY = re.compile(r"\{\\f(\d+)(?:\\[a-z]+\d* ?|\{[^{}]*\})*+([^\\{};]+)")
_MARK_OF = {style: chr(0xF0100 + index) for index, style in enumerate(_STYLES)}
_STYLE_OF = {mark: style for style, mark in _MARK_OF.items()}
_MARK = re.compile(f"([{''.join(_STYLE_OF)}])")
_CELL_END = "\U000f0020"
_HEADING = "\U000f0021"
_HEADING_LEVEL = re.compile(_HEADING + r"(\d)")

# The groups that striprtf would drop and that are kept, with the text before and after each.
_PLAIN_GROUPS = "pntext shp shpinst shpgrp mmath moMath moMathPara mr me mf msSup msSub msSubSup mfunc mfName"
_KEPT_GROUPS = dict.fromkeys(_PLAIN_GROUPS.split(), ("", "")) | {
    "footnote": (" [Footnote: ", "]"),
    "atnauthor": (" [Comment by ", ""),
    "annotation": (": ", "]"),
    "shptxt": (" ", " "),
    "mnum": (" (", ")/"),
    "mden": ("(", ") "),
    "msup": ("^(", ")"),
    "msub": ("_(", ")"),
    "mrad": ("√(", ")"),
    "md": ("(", ")"),
}
_KEPT_GROUPS |= {f"{margin}{pages}": ("", "\\line ") for margin in ("header", "footer") for pages in ("", *"lrf")}
_OMISSIONS = {"pict": left_out.PICTURE, "object": left_out.OBJECT}
_OMISSIONS |= dict.fromkeys(("mnary", "mm", "macc", "mbar", "meqArr", "mlimLow", "mlimUpp"), left_out.FORMULA)
# These hold a second copy of a picture or of a formula, or formatting that only defines a style.
_SKIPPED_GROUPS = {
    "fonttbl",
    "nonshppict",
    "mmathPict",
    "shprslt",
    "stylesheet",
    "listtable",
    "pnseclvl",
    "nonesttables",
}
_FIELD_SETTINGS = {"fftype", "ffres", "ffdefres"}
_CHECK_BOX_FIELD = 1
_DEFAULT_RESULT = 25


@dataclass(frozen=True, slots=True)
class _Group:
    style: Style = PLAIN
    is_shown: bool = True
    is_skipped: bool = False
    is_aside: bool = False
    """The group is a footnote, a comment or a text box, whose paragraphs must not break the one around it."""
    is_in_table: bool = False
    closing_text: str = ""

    @property
    def mark(self) -> str:
        return _MARK_OF[self.style if self.is_shown else None]


def _accepts(file: SourceFile) -> bool:
    return file.suffix == ".rtf" or opening(file).startswith("{\\rtf")


def _read(file: SourceFile) -> Iterator[Part]:
    source = file.decode(file.path.read_bytes())
    if not source.lstrip().startswith("{\\rtf"):
        require_text(file, "RTF")
        yield from TEXT.read(file)  # Some programs save plain text under this suffix.
        return
    if not source.rstrip("\0 \n").endswith("}"):
        raise damaged(file, "it ends before its last group does")
    omitted = left_out.LeftOut()
    yield from document_drafts(file, under_headings(_blocks(source, omitted)))
    yield from omitted.parts()


def rtf_text(source: str) -> str:
    return "".join(section.text for section in under_headings(_blocks(source, left_out.LeftOut())))


def _blocks(source: str, omitted: left_out.LeftOut) -> Iterator[Block]:
    from striprtf.striprtf import remove_pict_groups, rtf_to_text

    marked = _Marker(omitted).marked(remove_pict_groups(source))
    # RTF writes a character beyond 16 bits as two surrogates.
    text = join_surrogates(rtf_to_text(marked, errors="replace"))
    rows: list[list[str]] = []
    for line in _styled_lines(text):
        heading = _HEADING_LEVEL.search(line)
        line = _HEADING_LEVEL.sub("", line)
        if _CELL_END in line:
            rows.append([tidy(cell) for cell in line.split(_CELL_END)[:-1]])
            continue
        yield from table_blocks(rows)
        rows = []
        line = tidy(line)
        if heading and line:
            level = int(heading[1]) + 1
            yield Heading(level, line, f"{'#' * level} {line}\n")
        elif line:
            yield line + "\n"
    yield from table_blocks(rows)


def _styled_lines(text: str) -> Iterator[str]:
    style: Style | None = PLAIN
    for line in text.split("\n"):
        runs = []
        for piece in _MARK.split(line):
            if piece in _STYLE_OF:
                style = _STYLE_OF[piece]
            elif style is not None:
                runs.append(Run(piece, style))
        yield marked_text(runs)


class _Marker:
    """The first pass, from RTF to RTF."""

    def __init__(self, omitted: left_out.LeftOut) -> None:
        self._omitted = omitted
        self._group = _Group()
        self._outer_groups: list[_Group] = []
        self._field: dict[str, int] = {}
        self._choices: list[str] = []
        self._fonts: dict[int, str] = {}

    def marked(self, source: str) -> str:
        self._fonts = {int(number): symbol_font(name) for number, name in reversed(_FONT_ENTRY.findall(source))}
        return _TOKEN.sub(self._rewritten, source)

    def _rewritten(self, token: re.Match[str]) -> str:
        before = self._group
        text = token[0]
        if text == "{":
            self._outer_groups.append(before)
            self._group = replace(before, closing_text="")
        elif text == "}" and self._outer_groups:
            self._group = self._outer_groups.pop()
            text = before.closing_text + text
        elif token["word"] == "ffl":  # An entry of a drop-down list.
            self._choices.append(token.string[token.end() : token.string.find("}", token.end())])
        elif token["word"] and not before.is_skipped:
            text = self._control_word(token["word"], int(token["number"] or 1), text)
        return text if self._group.mark == before.mark else text + self._group.mark

    def _control_word(self, word: str, number: int, text: str) -> str:
        group = self._group
        if word in _KEPT_GROUPS:
            opening_text, closing_text = _KEPT_GROUPS[word]
            self._group = _Group(is_aside=True, is_in_table=group.is_in_table, closing_text=closing_text)
            # Any unknown control word keeps the text apart from the word before it.
            return f"\\noop {self._group.mark}{opening_text}"
        if word in _OMISSIONS or word in _SKIPPED_GROUPS:
            self._group = replace(group, is_skipped=True)
            omission = _OMISSIONS.get(word)
            if omission:
                self._omitted[omission] += 1
            placeholder = "\\noop […]" if omission == left_out.FORMULA else ""
            return placeholder + "\\*" + text
        if word in _FIELD_SETTINGS:
            self._field[word] = number
        elif word == "fldrslt":
            return text + self._take_field_value()
        elif word == "f":
            self._group = replace(group, style=group.style._replace(font=self._fonts.get(number, "")))
        elif word in ("cell", "outlinelevel") and not group.is_aside:
            heading = f"{_HEADING}{number}" if number in range(6) else ""
            structure = _CELL_END if word == "cell" else heading
            return f"\\noop {_MARK_OF[PLAIN]}{structure}{group.mark}"
        elif word in ("par", "line", "nestcell") and (group.is_aside or group.is_in_table):
            return "\\tab "
        elif word in ("intbl", "pard"):
            self._group = replace(group, is_in_table=word == "intbl")
        else:
            self._omitted[left_out.HIDDEN] += word == "v" and number != 0
            self._group = _restyled(group, word, number)
        return text

    def _take_field_value(self) -> str:
        field, choices = self._field, self._choices
        self._field, self._choices = {}, []
        result = field.get("ffres", _DEFAULT_RESULT)
        if result == _DEFAULT_RESULT:
            result = field.get("ffdefres", 0)
        if field.get("fftype") == _CHECK_BOX_FIELD:
            return check_box(bool(result))
        return "".join(choices[result : result + 1])


def _restyled(group: _Group, word: str, number: int) -> _Group:
    if word == "plain":
        return replace(group, style=PLAIN, is_shown=True)
    if word in ("deleted", "v"):
        return replace(group, is_shown=number == 0)
    if word in ("strike", "striked"):
        return replace(group, style=group.style._replace(is_struck=number != 0))
    if word in ("up", "dn") and number < LEAST_SHIFT_HALF_POINTS:
        number = 0
    direction = {"super": 1, "up": 1, "sub": -1, "dn": -1, "nosupersub": 0}.get(word)
    if direction is None:
        return group
    return replace(group, style=group.style._replace(position=position_of(direction * number)))


RTF = Reader("rtf", _accepts, _read)
