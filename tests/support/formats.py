"""Helpers that run a format's reader on a file, without a store or a child process."""

import io
import json
import zipfile
from datetime import UTC, datetime

from pinpack.core.records import Draft
from pinpack.ingest.formats import documents
from pinpack.ingest.formats.protocol import SourceFile, Unsettled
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
    [draft] = parts_of(folder, name, content)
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
