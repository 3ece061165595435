"""The arguments of an ingest, checked."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pinpack.core.errors import InvalidInput
from pinpack.core.settings import Settings
from pinpack.core.validation import check_members, check_name
from pinpack.ingest.formats.decoding import check_encoding
from pinpack.ingest.formats.patterns import compile_patterns
from pinpack.ingest.sources.locations import location_of
from pinpack.ingest.sync.people import NOBODY, People


@dataclass(frozen=True, slots=True)
class Options:
    source: str | None = None
    readers: tuple[str, ...] | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    participants_read: bool | None = None
    redact: bool = True
    encoding: str | None = None
    people: People = NOBODY
    retires_excluded: bool = False
    """The patterns say what the source holds, and not only what this run reads."""
    follows_permissions: bool = True
    inner_sources: tuple[str, ...] = ()
    """The folders inside this source's that are sources of their own."""


def check_options(
    *,
    source: object,
    readers: object,
    include: Iterable[str],
    exclude: Iterable[str],
    participants_read: bool | None,
    redact: bool,
    encoding: object,
) -> Options:
    return Options(
        include=check_patterns(include),
        exclude=check_patterns(exclude),
        source=None if source is None else check_name(source, "source"),
        readers=None if readers is None else check_members(readers, "readers"),
        participants_read=participants_read,
        redact=redact,
        encoding=None if encoding is None else check_encoding(encoding),
    )


def check_patterns(lines: Iterable[str] | None) -> tuple[str, ...]:
    """The patterns keep their order, which matters as it does in a .gitignore file."""
    if isinstance(lines, str):
        lines = [lines]
    patterns = tuple(check_name(line, "A pattern") for line in lines or ())
    if patterns:
        compile_patterns(patterns, strict=True)
    return patterns


def resolve_paths(paths: Sequence[object], settings: Settings) -> list[str]:
    """Return real paths, outer ones first, and servers' URLs. A missing path stops the ingest before it begins."""
    if not paths:
        raise InvalidInput("No path was given. Name the files, folders or repositories to ingest.")
    return sorted({_resolve(path, settings) for path in paths})


def _resolve(path: object, settings: Settings) -> str:
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text:
        raise InvalidInput(f"{path!r} is not a path. Pass each path as an argument of its own.")
    return location_of(text).resolve(settings)
