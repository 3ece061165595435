"""pinpack.toml: the store, its rules, the people and the sources."""

import os
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from pinpack.core.defaults import DEFAULT_STORE
from pinpack.core.errors import InvalidInput
from pinpack.core.records import EVERYONE, PRIVATE
from pinpack.core.rules import Rule, Rules, rules_from
from pinpack.core.times import parse_duration
from pinpack.core.validation import check_caller_name, check_names
from pinpack.ingest.formats.decoding import check_encoding
from pinpack.ingest.sources.clones import GitOptions, host_and_path
from pinpack.ingest.sources.protocol import SourceType
from pinpack.ingest.sources.types import load_type, type_names
from pinpack.ingest.sync.options import Options, check_options, check_patterns
from pinpack.ingest.sync.people import People
from pinpack.ingest.sync.toml_file import TomlFile
from pinpack.ledger.sync.roots import is_within

_SHORTEST_INTERVAL = timedelta(seconds=1)


@dataclass(frozen=True, slots=True)
class FolderOptions:
    path: str


@dataclass(frozen=True, slots=True)
class _SharedKeys:
    """The keys that a source of any type takes."""

    type: str
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    readers: tuple[str, ...] | None = None
    readers_from: str = ""
    follow_permissions: bool = True
    participants_read: bool | None = None
    redact: bool = True
    encoding: str | None = None
    interval: str = "15m"
    warn_after: str = "1d"


@dataclass(frozen=True, slots=True)
class _TopKeys:
    store: str = DEFAULT_STORE
    space: str | None = None
    model: str | None = None
    rules: str = ""
    people: dict[str, Any] | None = None
    sources: dict[str, dict[str, Any]] | None = None


@dataclass(frozen=True, slots=True)
class SourceSettings:
    name: str
    type: str
    service: SourceType | None
    """None for a folder or a git URL, which are read from this machine's disk."""
    own_options: Any
    """An instance of the type's own dataclass."""
    options: Options
    readers_from: str
    interval: timedelta
    warn_after: timedelta


@dataclass(frozen=True, slots=True)
class Configuration:
    path: Path
    store: str
    space: str | None
    model: str | None
    rules: Path | dict[str, Any] | None
    """The file that has them, or the rules themselves. None if the store's rules are to be left as they are."""
    sources: dict[str, SourceSettings]
    """In the order in which they run."""


_LOCAL_TYPES = {"folder": FolderOptions, "git": GitOptions}


def read_configuration(path: str | os.PathLike[str]) -> Configuration:
    """Paths in the file are relative to the file."""
    file = TomlFile(Path(path))
    folder = file.path.resolve().parent
    rules = {name: value for name, value in file.document.items() if name in Rules.__struct_fields__}
    others = {name: value for name, value in file.document.items() if name not in rules}
    top = file.convert(others, _TopKeys, (), also_valid=Rules.__struct_fields__)
    _check_rules(file, rules, top)

    for name, identities in (top.people or {}).items():
        with file.blame("people", name):
            if not isinstance(identities, list):
                raise InvalidInput('It takes a list of addresses and ids, as in ["ann@example.org"].')
            check_names(identities, "An address or id")
            if check_caller_name(name) in (EVERYONE, PRIVATE):
                raise InvalidInput("That is no caller's name.")
    people = People(top.people)
    sources = {name: _source(file, name, table, folder, people) for name, table in (top.sources or {}).items()}
    sources = {name: _with_origin_of_readers(file, source, sources) for name, source in sources.items()}
    _check_folders_differ(file, sources)
    sources = {name: _with_inner_sources(source, sources) for name, source in sources.items()}
    return Configuration(
        path=file.path,
        store=top.store if "://" in top.store else _beside(folder, top.store),
        space=top.space,
        model=top.model,
        rules=Path(_beside(folder, top.rules)) if top.rules else rules or None,
        sources=dict(sorted(sources.items(), key=lambda entry: _turn(entry[1]))),
    )


def _with_inner_sources(source: SourceSettings, sources: dict[str, SourceSettings]) -> SourceSettings:
    if source.type != "folder":
        return source
    folders = [other.own_options.path for other in sources.values() if other.type == "folder" and other is not source]
    inner = tuple(path for path in folders if is_within(path, source.own_options.path))
    return replace(source, options=replace(source.options, inner_sources=inner))


def _turn(source: SourceSettings) -> tuple[bool, int]:
    """A source comes after the one whose readers it has, and after the folders inside it, which have their own."""
    inner = source.options.inner_sources
    return bool(source.readers_from or inner), len(inner)


def _beside(folder: Path, path: str) -> str:
    return os.path.realpath(folder / os.path.expanduser(path))


def _check_rules(file: TomlFile, rules: dict[str, Any], top: _TopKeys) -> None:
    with file.blame("rules"):
        if rules and top.rules:
            raise InvalidInput("The rules are both in this file and in another. Keep one of the two.")
    listed = rules.get("rule")
    for index, rule in enumerate(listed if isinstance(listed, list) else ()):
        file.convert(rule, Rule, ("rule", index))
    with file.blame(next(iter(rules), "rule")):
        rules_from(rules)


def _source(file: TomlFile, name: str, table: dict[str, Any], folder: Path, people: People) -> SourceSettings:
    place = ("sources", name)
    type_name = file.choice(table.get("type"), [*_LOCAL_TYPES, *type_names()], (*place, "type"))
    with file.blame(*place, "type"):
        service = None if type_name in _LOCAL_TYPES else load_type(type_name)
    own_type = service.options if service else _LOCAL_TYPES[type_name]
    shared_names = [field.name for field in fields(_SharedKeys)]
    own_table = {key: value for key, value in table.items() if key not in shared_names}
    own_options: Any = file.convert(own_table, own_type, place, also_valid=shared_names)
    if isinstance(own_options, FolderOptions):
        own_options = FolderOptions(_beside(folder, own_options.path))
    shared = file.convert({key: table[key] for key in shared_names if key in table}, _SharedKeys, place)

    for key, check in (("include", check_patterns), ("exclude", check_patterns), ("encoding", check_encoding)):
        if key in table:
            with file.blame(*place, key):
                check(table[key])
    with file.blame(*place):
        if "/" in name or "#" in name:
            raise InvalidInput("A source's name begins its records' keys, so it has no / or # in it.")
        options = check_options(
            source=name,
            readers=shared.readers,
            include=shared.include,
            exclude=shared.exclude,
            participants_read=shared.participants_read,
            redact=shared.redact,
            encoding=shared.encoding,
        )
    options = replace(options, people=people, retires_excluded=True, follows_permissions=shared.follow_permissions)
    durations = []
    for key in ("interval", "warn_after"):
        with file.blame(*place, key):
            durations.append(max(parse_duration(getattr(shared, key), key), _SHORTEST_INTERVAL))
    return SourceSettings(name, type_name, service, own_options, options, shared.readers_from, *durations)


def _with_origin_of_readers(
    file: TomlFile, source: SourceSettings, sources: dict[str, SourceSettings]
) -> SourceSettings:
    """A clone has the readers of its GitHub project, if that is a source too."""
    place = ("sources", source.name)
    projects = {other.name: other.own_options for other in sources.values() if other.type == "github"}
    if source.readers_from:
        file.choice(source.readers_from, list(projects), (*place, "readers_from"))
        with file.blame(*place, "readers_from"):
            if source.service or source.options.readers is not None:
                raise InvalidInput("It is for a folder or a git URL, in place of readers.")
    if source.type != "git" or source.readers_from or source.options.readers is not None:
        return source
    for name, project in projects.items():
        if host_and_path(f"{project.url.rstrip('/')}/{project.repository}") == host_and_path(source.own_options.url):
            return replace(source, readers_from=name)
    with file.blame(*place):
        if source.own_options.may_be_private:
            raise InvalidInput(
                'The repository may be private, and git can\'t tell for whom. Give readers; ["*"] is all.'
            )
    return source


def _check_folders_differ(file: TomlFile, sources: dict[str, SourceSettings]) -> None:
    names_by_root: dict[str, str] = {}
    for source in sources.values():
        root = source.own_options.path if source.type == "folder" else source.name
        if source.service and source.service.root:
            root = source.service.root(source.own_options)
        with file.blame("sources", source.name):
            if names_by_root.setdefault(root, source.name) != source.name:
                raise InvalidInput(f"The source {names_by_root[root]} reads the same place. Make the two one.")
