"""Plain text: any file that is not binary and that no other reader takes."""

from collections.abc import Iterator

from pinpack.core.records import Draft, Span
from pinpack.ingest.formats.decoding import is_binary
from pinpack.ingest.formats.protocol import Reader, SourceFile

_PROSE_SUFFIXES = {"", ".txt", ".text", ".rst", ".adoc", ".org", ".log", ".tex", ".csv", ".tsv"}


def _accepts(file: SourceFile) -> bool:
    return not is_binary(file.head)


def _read(file: SourceFile) -> Iterator[Draft]:
    text = file.text()
    if text.strip():
        is_prose = file.suffix in _PROSE_SUFFIXES and not text.startswith("#!")
        yield file.draft(text, "doc" if is_prose else "code", [Span(0, line=1)])


TEXT = Reader("text", _accepts, _read, isolated=False)
