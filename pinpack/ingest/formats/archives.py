"""Files that hold other files: a ZIP archive of documents, such as a wiki's export, and a compressed transcript."""

import io
import posixpath
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from pinpack.core.normal_forms import normalised
from pinpack.core.records import Draft
from pinpack.core.validation import one_line
from pinpack.ingest.formats import limits
from pinpack.ingest.formats.patterns import compile_patterns
from pinpack.ingest.formats.protocol import (
    EXCLUDED,
    FOR_SECRETS,
    NO_TEXT,
    Failed,
    Part,
    Reader,
    ReadInside,
    Skipped,
    SourceFile,
    Unsupported,
    reason_of,
    within,
)
from pinpack.ingest.formats.sandbox import show_progress
from pinpack.ingest.formats.sections import believable_time
from pinpack.ingest.formats.sniffing import damaged
from pinpack.ingest.prepare.secret_patterns import SECRET_FILE

_OWN_FILES_OF_TOOLS = {"__MACOSX", ".DS_Store", "Thumbs.db", ".git", "node_modules", "__pycache__"}
_BLOCK_BYTES = 1 << 20


def archive_readers(read_file: Callable[[SourceFile], Iterator[Part]], read_inside: ReadInside) -> tuple[Reader, ...]:
    """What an archive holds may be in any format, so the registry hands in its calls for reading that."""
    return (
        Reader("zip", lambda file: file.suffix == ".zip", partial(_read_zip, read_inside=read_inside), streams=True),
        Reader("zstd", _is_compressed_log, partial(_read_compressed, read_file=read_file), streams=True),
    )


def member_name(name: str) -> str:
    """Many archives don't mark their names as UTF-8, so zipfile takes them for CP437. macOS takes accents apart."""
    try:
        repaired = name.encode("cp437").decode()
    except UnicodeError:
        repaired = name  # The name was read correctly.
    return normalised("NFC", repaired)


@dataclass(slots=True)
class _Total:
    """What an archive unpacks to, with the archives inside it."""

    size_bytes: int = 0
    members: int = 0

    def add(self, archive: zipfile.ZipFile, depth: int) -> None:
        members = archive.infolist()
        self.size_bytes += sum(member.file_size for member in members)
        self.members += len(members)
        limits.require_unpackable(self.size_bytes, self.members)
        for member in members:
            is_readable = depth < limits.MAX_NESTING and member.file_size <= limits.MAX_FILE_BYTES
            if member.filename.lower().endswith(".zip") and is_readable:
                self._add_inner(archive, member, depth + 1)

    def _add_inner(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, depth: int) -> None:
        try:
            with zipfile.ZipFile(io.BytesIO(archive.read(member))) as inner:
                self.add(inner, depth)
        except (zipfile.BadZipFile, RuntimeError):
            return  # The member fails by itself, when it is read.


def _read_zip(file: SourceFile, read_inside: ReadInside) -> Iterator[Part]:
    excluded = compile_patterns(file.exclude)
    with limits.open_zip(file.path) as archive:
        _Total().add(archive, file.depth)
        members = {_path_of(member): member for member in archive.infolist() if not member.is_dir()}
        for path, member in sorted(members.items()):
            show_progress()
            if not _OWN_FILES_OF_TOOLS.isdisjoint(path.split("/")):
                yield Skipped(path, "a tool's own file")
            elif excluded.match_file(f"{file.name}/{path}"):
                yield Skipped(path, EXCLUDED)
            elif SECRET_FILE.fullmatch(posixpath.basename(path)):
                yield Skipped(path, FOR_SECRETS)
            else:
                yield from _read_member(file, archive, member, read_inside)


def _path_of(member: zipfile.ZipInfo) -> str:
    steps = one_line(member_name(member.filename)).replace("\\", "/").split("/")
    return "/".join(step for step in steps if step not in ("", ".", ".."))


def _read_member(
    file: SourceFile, archive: zipfile.ZipFile, member: zipfile.ZipInfo, read_inside: ReadInside
) -> Iterator[Part]:
    path = _path_of(member)
    try:
        limits.require_bytes(member.file_size)
        dated = replace(file, time=_time_of(member) or file.time)
        parts = read_inside(dated, path, f"{file.key}/{path}", archive.read(member))
    except Unsupported as error:
        yield Skipped(path, str(error))
    except Exception as error:  # The other members go on.
        yield Failed(path, reason_of(error))
    else:
        yield from (within(path, part) for part in parts)
        if not any(isinstance(part, Draft | Skipped | Failed) for part in parts):
            yield Skipped(path, NO_TEXT)


def _time_of(member: zipfile.ZipInfo) -> datetime | None:
    try:
        return believable_time(datetime(*member.date_time, tzinfo=UTC))
    except ValueError:
        return None


def _is_compressed_log(file: SourceFile) -> bool:
    return file.name.lower().endswith((".jsonl.zst", ".ndjson.zst"))


def _read_compressed(file: SourceFile, read_file: Callable[[SourceFile], Iterator[Part]]) -> Iterator[Part]:
    """The log keeps the name and the key that it had, so compressing it changes no record."""
    import zstandard

    suffix_chars = len(".zst")
    with tempfile.TemporaryDirectory(prefix="pinpack-") as folder:
        path = Path(folder, "inner.jsonl")
        try:
            _unpack(file, path)
        except zstandard.ZstdError as error:
            raise damaged(file, error) from error
        name, key = file.name[:-suffix_chars], file.key[:-suffix_chars]
        yield from read_file(replace(file, path=path, name=name, key=key, depth=file.depth + 1))


def _unpack(file: SourceFile, path: Path) -> None:
    import zstandard

    with file.path.open("rb") as packed, path.open("wb") as target:
        stream = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
        while block := stream.read(_BLOCK_BYTES):
            target.write(block)
            if target.tell() > limits.MAX_UNPACKED_BYTES:
                raise limits.unpacked_too_much()
    # zstandard takes a file that was cut off for a shorter one, whose lost turns would be retired.
    with path.open("rb") as unpacked:
        unpacked.seek(max(path.stat().st_size - 1, 0))
        if unpacked.read() not in (b"\n", b"}"):
            raise damaged(file, "it ends inside a line")
