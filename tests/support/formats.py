"""Helpers that run a format's reader on a file, without a store or a child process."""

import io
import json
import zipfile
from datetime import UTC, datetime

from pinpack.core.records import Draft
from pinpack.ingest.formats import documents
from pinpack.ingest.formats.protocol import Skipped, SourceFile, Unsettled
from pinpack.ingest.formats.registry import all_readers
from pinpack.ingest.prepare.chunking import chunk_draft
from tests.support.builders import put

SAVED = datetime(2025, 1, 1, tzinfo=UTC)


def file_of(folder, name, content, encoding=None):
    return SourceFile(put(folder, {name: content}) / name, name, f"s/{name}", "s", SAVED, encoding=encoding)


def parts_of(folder, name, content, encoding=None):
    """Read a file as a document, a table or a calendar."""
    file = file_of(folder, name, content, encoding)
    return list(next(reader for reader in documents.READERS if reader.accepts(file)).read(file))


def text_of(folder, name, content):
    [draft] = [part for part in parts_of(folder, name, content) if isinstance(part, Draft)]
    return draft.text


def chunks_of(folder, name, content):
    [draft] = [part for part in parts_of(folder, name, content) if isinstance(part, Draft)]
    return chunk_draft(draft).chunks


def located(folder, name, content):
    return [(chunk.locator, chunk.text.strip()) for chunk in chunks_of(folder, name, content)]


def archive(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in members.items():
            packed.writestr(name, content)
    return data.getvalue()


def read_path(path):
    """Read a file in whichever format accepts it."""
    file = SourceFile(path, path.name, f"s/{path.name}", "s", SAVED)
    reader = next(reader for reader in all_readers() if reader.accepts(file))
    return [part for part in reader.read(file) if not isinstance(part, Unsettled)]


def read(folder, name, content):
    """Save the content, as JSON unless it is text or bytes, and read the file."""
    if not isinstance(content, str | bytes):
        content = json.dumps(content)
    return read_path(put(folder, {name: content}) / name)


def lines_of(parts):
    """The lines of the records among these parts, without the empty ones."""
    return [line for part in parts if isinstance(part, Draft) for line in part.text.split("\n") if line]


def left_out(parts):
    return [part.part for part in parts if isinstance(part, Skipped)]


def pdf_of(content, annotations=(), fields=False):
    """A PDF of one page, with these drawing commands. Its font is /F."""
    listed = " ".join(f"{5 + number} 0 R" for number in range(len(annotations)))
    font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    form = f"/AcroForm<</Fields[{listed}]/DA(/F 11 Tf)/DR{font}>>" if fields else ""
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{form}>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Resources{font}/Contents 4 0 R/Annots[{listed}]>>",
        f"<</Length {len(content)}>>\nstream\n{content}\nendstream",
        *(f"<</Type/Annot{annotation}>>" for annotation in annotations),
    ]
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.7\n{body}trailer\n<</Root 1 0 R>>\n%%EOF\n".encode()


def drawn(text, x, y, size=11):
    return f"BT /F {size} Tf {x} {y} Td ({text}) Tj ET\n"
