"""Jupyter notebooks: their prose, their code and what it printed, cut at the headings."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pinpack.ingest.formats import left_out
from pinpack.ingest.formats.documents.html_blocks import html_text, parse_html
from pinpack.ingest.formats.documents.markdown import markdown_blocks
from pinpack.ingest.formats.json_files import Object, first_of, name_in, objects
from pinpack.ingest.formats.protocol import Part, Reader, SourceFile
from pinpack.ingest.formats.sections import Block, document_drafts, under_headings
from pinpack.ingest.formats.sniffing import damaged, opening
from pinpack.ingest.prepare.trimming import message_text, tool_text

_START = re.compile(r'\{\s*"cells"\s*:\s*\[\s*\{.*"cell_type"', re.DOTALL)
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# A progress bar draws its line again after each carriage return.
_OVERWRITTEN = re.compile(r"^.*\r(?=[^\r\n])", re.MULTILINE)
_NAME_OF_AN_OBJECT = re.compile(r"<[^\n]*>")


def _accepts(file: SourceFile) -> bool:
    if file.suffix == ".ipynb":
        return True
    start = file.head_text if file.suffix == ".json" else opening(file)
    return _START.match(start) is not None


def _read(file: SourceFile) -> Iterator[Part]:
    text = file.decode(file.path.read_bytes(), "utf-8")
    if not text.strip():
        return
    omitted = left_out.LeftOut()
    try:
        blocks = list(_blocks(json.loads(text, strict=False), omitted))
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise damaged(file, f"it is no notebook: {error}") from error
    yield from document_drafts(file, under_headings(blocks))
    yield from omitted.parts()


def _blocks(notebook: Object, omitted: left_out.LeftOut) -> Iterator[Block]:
    metadata = notebook.get("metadata") or {}
    language = name_in(metadata.get("kernelspec"), "language") or name_in(metadata.get("language_info"), "name")
    # Before version 4 of the format, the cells are in worksheets, and a cell's code is its `input`.
    for sheet in objects(notebook.get("worksheets")) or [notebook]:
        for cell in sheet["cells"]:
            source = _joined(first_of(cell, "source", "input")).strip("\n")
            omitted[left_out.PICTURE] += len(cell.get("attachments") or ())
            if cell.get("cell_type") == "code":
                yield _fenced(source, language)
                for output in objects(cell.get("outputs")):
                    yield _output_block(output, omitted)
            elif source.strip():
                yield from markdown_blocks(source + "\n\n")


def _output_block(output: Object, omitted: left_out.LeftOut) -> str:
    whole = _COLOUR_CODE.sub("", _OVERWRITTEN.sub("", _output_text(output, omitted)))
    kept = tool_text(whole)
    omitted[left_out.LONG_OUTPUT] += kept != message_text(whole)
    return _fenced(kept, "output")


def _output_text(output: Object, omitted: left_out.LeftOut) -> str:
    if "ename" in output:
        return f"{output['ename']}: {output.get('evalue', '')}"
    forms = output.get("data") or {}
    omitted[left_out.PICTURE] += any(media_type.startswith("image/") for media_type in forms)
    plain = _joined(forms.get("text/plain") or output.get("text"))
    only_names_the_rest = len(forms) > 1 and _NAME_OF_AN_OBJECT.fullmatch(plain.strip())
    if plain and not only_names_the_rest:
        return plain
    written = _joined(first_of(forms, "text/markdown", "text/latex"))
    return written or html_text(parse_html(_joined(forms.get("text/html"))))


def _joined(lines: Any) -> str:
    return "".join(lines or "")


def _fenced(text: str, language: str) -> str:
    if not text.strip():
        return ""
    longest_inside = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_inside + 1)
    return f"{fence}{language}\n{text}\n{fence}\n\n"


NOTEBOOK = Reader("notebook", _accepts, _read)
