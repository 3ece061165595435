"""The files under local paths, with a reason for each that stays out."""

import logging
import os
import stat
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pinpack.core.times import from_micros
from pinpack.ingest.formats.decoding import decode
from pinpack.ingest.formats.patterns import compile_patterns
from pinpack.ingest.formats.protocol import FOR_SECRETS, Unreadable
from pinpack.ingest.formats.registry import read_file
from pinpack.ingest.prepare.secret_patterns import SECRET_FILE
from pinpack.ingest.sources.git import Commit, Repository
from pinpack.ingest.sources.protocol import Content, Item, Listing, Omissions, Problem, Request
from pinpack.ledger.db.sqlite import LEDGER_FILE
from pinpack.ledger.sync.roots import is_within

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

TOOL_FOLDERS = {".git", ".hg", ".svn", "node_modules", "__pycache__", ".venv", ".tox", ".mypy_cache", ".pytest_cache"}
_IN_A_BARE_REPOSITORY = ("HEAD", "objects", "refs", "config")
_SECOND_NS = 1_000_000_000
# How often a file system's clock advances: one that keeps only whole seconds, and any other.
_COARSE_TICK_NS = 2 * _SECOND_NS
_FINE_TICK_NS = 20_000_000

log = logging.getLogger("pinpack")


@dataclass(frozen=True, slots=True)
class _FoundFile:
    status: os.stat_result
    repository: Repository | None


class _IgnoreFile(NamedTuple):
    folder: str
    patterns: "GitIgnoreSpec"


class FolderSource:
    """All local paths of one ingest. They are one source, so that a file which is reached twice is listed once."""

    def __init__(self, roots: Sequence[str], omissions: Omissions) -> None:
        self._roots = roots
        self._omissions = omissions
        self._walk = _Walk(omissions)

    @property
    def repositories(self) -> list[Repository]:
        """The repositories that the listing came across. The history of each is a source of its own."""
        return list(self._walk.repositories.values())

    def listings(self) -> list[Listing]:
        for root in self._roots:
            self._walk.add(root)
        items = []
        for path, found in sorted(self._walk.files.items()):
            status = found.status
            stamp = f" {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
            items.append(Item(path, stamp, size=status.st_size, is_file=True))
        return [Listing(items, is_complete=True)]

    def fetch(self, requests: Sequence[Request]) -> Iterator[Content]:
        commits = self._last_commits(request.item.path for request in requests)
        for request in requests:
            found = self._walk.files[request.item.path]
            commit = commits.get(request.item.path)
            if commit:
                file = replace(request.file, time=commit.time, author=commit.author or None)
            else:
                file = replace(request.file, time=from_micros(found.status.st_mtime_ns // 1000))
            # A commit will give the file an author and a time, and leave its stamp as it is.
            awaits_commit = found.repository is not None and commit is None
            is_settled = not awaits_commit and not _has_just_changed(found.status)
            yield Content(request, read_file(file), is_settled=is_settled)

    def close(self) -> None:
        pass

    def _last_commits(self, paths: Iterable[str]) -> dict[str, Commit]:
        paths_by_name: dict[Repository, dict[str, str]] = defaultdict(dict)
        for path in paths:
            repository = self._walk.files[path].repository
            if repository:
                paths_by_name[repository][os.path.relpath(path, repository.root)] = path

        commits = {}
        for repository, path_of in paths_by_name.items():
            try:
                for name, commit in repository.last_commits(set(path_of)).items():
                    commits[path_of[name]] = commit
            except Unreadable as error:
                self._omissions.failed.append(Problem(str(repository.root), str(error)))
        return commits


def _has_just_changed(status: os.stat_result) -> bool:
    """A file that changed within one tick of the file system's clock can change again and keep its stamp."""
    tick_ns = _COARSE_TICK_NS if status.st_ctime_ns % _SECOND_NS == 0 else _FINE_TICK_NS
    return time.time_ns() - status.st_ctime_ns <= tick_ns


class _Walk:
    """Gathers files and repositories by their real paths."""

    def __init__(self, omissions: Omissions) -> None:
        self._omissions = omissions
        self.files: dict[str, _FoundFile] = {}
        self.repositories: dict[str, Repository] = {}

    def add(self, root: str) -> None:
        if any(_is_store(str(folder)) for folder in (root, *Path(root).parents)):
            self._skip(root, "a Pinpack store's own folder")
            self._omissions.unlisted.append(root)
        elif not self._visit_part_of_repository(root):
            self._visit(root, root, None, [])

    def _visit(self, path: str, root: str, repository: Repository | None, ignores: list[_IgnoreFile]) -> None:
        try:
            status = os.lstat(path)
            is_folder = stat.S_ISDIR(status.st_mode)
            if _is_ignored(f"{path}/" if is_folder else path, ignores):
                self._skip(path, "ignored by .gitignore")
            elif stat.S_ISLNK(status.st_mode):
                is_inside = is_within(os.path.realpath(path), root)
                self._skip(path, "a link to something that is read anyway" if is_inside else "a link out of the folder")
            elif is_folder:
                self._visit_folder(path, root, repository, ignores)
            elif not stat.S_ISREG(status.st_mode):
                self._skip(path, "not a regular file")
            elif SECRET_FILE.fullmatch(os.path.basename(path)):
                self._skip(path, FOR_SECRETS)
            else:
                self.files.setdefault(path, _FoundFile(status, repository))
        except FileNotFoundError:
            log.debug("A file that git tracks, or that its folder listed a moment ago, is gone.")
        except (OSError, Unreadable) as error:
            cause = getattr(error, "strerror", None) or error
            self._omissions.failed.append(Problem(path, f"it can't be listed: {cause}"))
            self._omissions.unlisted.append(path)

    def _visit_folder(self, path: str, root: str, repository: Repository | None, ignores: list[_IgnoreFile]) -> None:
        if _is_store(path):
            self._skip(path, "a Pinpack store's own folder")
        elif os.path.basename(path) in TOOL_FOLDERS and (path != root or path.endswith("/.git")):
            self._skip(path, "a tool's own folder")
        elif _is_repository(path):
            self._visit_repository(path, root)
        elif repository is not None:
            return  # Inside a repository, git lists the files.
        elif _is_bare_repository(path):
            self.repositories[path] = Repository(Path(path))
        else:
            self._visit_plain_folder(path, root, ignores)

    def _visit_plain_folder(self, path: str, root: str, ignores: list[_IgnoreFile]) -> None:
        names = sorted(os.listdir(path))
        if ".gitignore" in names:
            lines = decode(Path(path, ".gitignore").read_bytes()).splitlines()
            ignores = [*ignores, _IgnoreFile(path, compile_patterns(lines))]
        for name in names:
            self._visit(os.path.join(path, name), root, None, ignores)

    def _visit_repository(self, path: str, root: str) -> None:
        repository = Repository(Path(path))
        self._visit_listed(repository, repository.tracked(), root)
        for name in repository.untracked():
            self._skip(os.path.join(path, name), "not tracked by git")
        self.repositories[path] = repository

    def _visit_part_of_repository(self, root: str) -> bool:
        """Visit the files that git doesn't ignore, new ones too. Return False if git knows of none under `root`."""
        top = next((folder for folder in Path(root).parents if _is_repository(str(folder))), None)
        if top is None or _is_repository(root):
            return False
        repository = Repository(top)
        try:
            names = repository.not_ignored(os.path.relpath(root, top))
        except Unreadable as error:
            log.debug("%s is read as a plain folder: %s", root, error)
            return False
        self._visit_listed(repository, names, root)
        return bool(names)

    def _visit_listed(self, repository: Repository, names: list[str], root: str) -> None:
        """Visit the files that git has listed, except those in a folder that stays out."""
        top = str(repository.root)
        is_left_out = {"": False}

        def stays_out(folder: str) -> bool:
            if folder not in is_left_out:
                parent = os.path.dirname(folder)
                is_left_out[folder] = stays_out(parent) or self._skips_tracked_folder(os.path.join(top, folder))
            return is_left_out[folder]

        for name in names:
            if not stays_out(name.rpartition("/")[0]):
                self._visit(os.path.join(top, name.rstrip("/")), root, repository, [])

    def _skips_tracked_folder(self, path: str) -> bool:
        if os.path.basename(path) in TOOL_FOLDERS or _is_store(path):
            self._skip(path, "a tool's own folder")
            return True
        if os.path.islink(path):
            self._skip(path, "a link in place of a tracked folder")
            return True
        return False

    def _skip(self, path: str, reason: str) -> None:
        self._omissions.skipped.append(Problem(path, reason))


def _is_repository(folder: str) -> bool:
    dot_git = os.path.join(folder, ".git")
    return os.path.isfile(dot_git) or os.path.exists(os.path.join(dot_git, "HEAD"))


def _is_bare_repository(folder: str) -> bool:
    return all(os.path.exists(os.path.join(folder, name)) for name in _IN_A_BARE_REPOSITORY)


def _is_store(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, LEDGER_FILE))


def _is_ignored(path: str, ignores: list[_IgnoreFile]) -> bool:
    """The innermost .gitignore file with a matching line decides."""
    for folder, patterns in reversed(ignores):
        is_ignored = patterns.check_file(path[len(folder) :].lstrip("/")).include
        if is_ignored is not None:
            return is_ignored
    return False
