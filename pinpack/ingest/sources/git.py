"""A git repository: its commits as a source, its tracked files, and who last changed each."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path
from typing import IO, NamedTuple

from pinpack.core.hashing import digest
from pinpack.core.links import CHANGES, IS, definition_link, file_names
from pinpack.core.records import Draft, Link
from pinpack.core.source_code import is_program
from pinpack.core.validation import one_line
from pinpack.core.zones import in_zone, zone_named
from pinpack.ingest.formats.decoding import decode, is_binary
from pinpack.ingest.formats.protocol import Part, Skipped, Unreadable
from pinpack.ingest.prepare.secret_patterns import SECRET_FILE, find_secrets
from pinpack.ingest.sources.definitions import changed_names
from pinpack.ingest.sources.protocol import Content, Item, Listing, Omissions, Problem, Request

# Each commit begins with an empty field, which no path can be. Its hash, author, time and message follow, and then two
# fields for each file: its modes and blobs, and its path.
_FORMAT = "--format=%x00%H%x00%aN%x00%ad%x00%B"
_LOG = ("log", "-z", "--raw", "--no-abbrev", "--no-renames", "--no-show-signature", "--date=raw", _FORMAT)
_REGULAR_FILE_MODE = "100"
_SHOWN_FILES = 12
_MOST_LINKED_FILES = 200
# A commit past one of these limits explains none of its definitions, and a larger file is seldom written by hand.
_MOST_DEFINITIONS = 300
_MOST_COMMIT_BYTES = 8_000_000
_MOST_FILE_BYTES = 1_000_000
_LEAST_SHARE_OF_A_RENAME = 0.5
# A commit may claim any time. This one, in the year 6325, still fits a datetime.
_LATEST_SECONDS = 2**37
_BLOCK_BYTES = 65_536
_BATCH_COMMITS = 200
# Raise this when commits get other links than before. The next ingest then reads each history again, and adds them.
_LINKS_VERSION = 1


Definitions = dict[str, set[str]]
"""The names of the definitions that a commit changed, by the path of their file."""


class Change(NamedTuple):
    """A file of a commit. The id of a blob is empty if there was no regular file on that side."""

    path: str
    old_blob: str
    new_blob: str


@dataclass(frozen=True, slots=True)
class Commit:
    hash: str
    author: str
    time: datetime
    message: str
    changes: tuple[Change, ...]
    """A merge has none."""

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(change.path for change in self.changes)

    def draft(self, key_prefix: str, source: str, definitions: Definitions) -> Draft:
        links = [Link(IS, f"commit:{self.hash}")]
        # A commit that sweeps through the whole tree explains none of its files.
        if len(self.files) <= _MOST_LINKED_FILES:
            for name in self.files:
                links.append(Link(CHANGES, file_names(f"{key_prefix}/{one_line(name)}")[0]))
        for path, names in sorted(definitions.items()):
            for name in sorted(names):
                links.append(Link(CHANGES, definition_link(f"{key_prefix}/{one_line(path)}", name)))
        return Draft(
            text=self._text(),
            key=f"{key_prefix}@{self.hash}",
            kind="commit",
            source=source,
            author=self.author or None,
            time=self.time,
            title=f"commit {self.hash[:7]}",
            mode="mirror",
            links=tuple(links),
        )

    def _text(self) -> str:
        text = self.message or "(no message)"
        shown = ", ".join(one_line(name) for name in self.files[:_SHOWN_FILES])
        if shown:
            text += f"\nFiles: {shown}"
        if len(self.files) > _SHOWN_FILES:
            text += f" and {len(self.files) - _SHOWN_FILES} more"
        return text


class Repository:
    """Runs git. Every method raises `Unreadable` if git fails."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.history_path = str(root / ".git")
        """The path under which the store knows the commits. A bare repository has no such folder."""

    def tracked(self) -> list[str]:
        return sorted(set(self._names("ls-files", "-z")))

    def not_ignored(self, under: str) -> list[str]:
        names = self._names("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", f":(literal){under}")
        return sorted(set(names))

    def untracked(self) -> list[str]:
        """Return what is neither tracked nor ignored. A folder with nothing tracked in it is listed once."""
        return self._names("ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory")

    @cached_property
    def head(self) -> str | None:
        """The commit that is checked out, or None before the first commit."""
        output = b"".join(self._fields("rev-list", "-1", "--ignore-missing", "HEAD", "--"))
        return output.decode().strip() or None

    def count_commits(self, *revisions: str) -> int:
        return int(b"".join(self._fields("rev-list", "--count", "--ignore-missing", *revisions, "--")))

    def commits(self, *options: str) -> Generator[Commit, None, None]:
        with closing(self._fields(*_LOG, "--encoding=UTF-8", "--root", *options, "--")) as fields:
            next(fields, None)  # The empty field before the first commit.
            for commit_hash in fields:
                author = decode(next(fields), "utf-8")
                time = _time_of(next(fields).decode())
                message = decode(next(fields), "utf-8")
                # This also takes the empty field before the next commit.
                changes = [_change(blobs, next(fields)) for blobs in takewhile(bool, fields)]
                yield Commit(
                    hash=commit_hash.decode(),
                    author=one_line(author),
                    time=time,
                    message=message.strip(),
                    changes=tuple(changes),
                )

    def last_commits(self, names: set[str]) -> dict[str, Commit]:
        """Return the last commit of each of these files. A file with uncommitted changes has none."""
        if not self.head:
            return {}
        uncommitted = self._names("diff", "-z", "--name-only", "--no-renames", "--no-ext-diff", "HEAD", "--")
        wanted = names.difference(uncommitted)
        found: dict[str, Commit] = {}
        if not wanted:
            return found
        with closing(self.commits("HEAD")) as commits:
            for commit in commits:
                for name in wanted.intersection(commit.files):
                    found[name] = commit
                    wanted.remove(name)
                if not wanted:
                    break
        return found

    def with_definitions(
        self, commits: Sequence[Commit], is_wanted: Callable[[str], bool]
    ) -> Iterator[tuple[Commit, Definitions | None]]:
        """Yield each commit with what it changed in the wanted files, or with None if the clone lacks those files."""
        programs = [self._changed_programs(commit, is_wanted) for commit in commits]
        sizes = self._blob_sizes({blob for changes in programs for blob in _blobs(changes)})
        to_read = [_within_limits(changes, sizes) for changes in programs]
        all_blobs = [blob for changes in to_read for blob in _blobs(changes or [])]
        with closing(self._blob_texts(all_blobs)) as texts:
            for commit, changes in zip(commits, to_read, strict=True):
                if changes is None:
                    yield commit, None
                else:
                    yield commit, _definitions(changes, {blob: next(texts) for blob in _blobs(changes)})

    def _changed_programs(self, commit: Commit, is_wanted: Callable[[str], bool]) -> list[Change]:
        if len(commit.changes) > _MOST_LINKED_FILES or commit.hash in self._shallow_commits:
            return []
        programs = [change for change in commit.changes if is_program(change.path) and is_wanted(change.path)]
        return [change for change in programs if not SECRET_FILE.fullmatch(os.path.basename(change.path))]

    @cached_property
    def _shallow_commits(self) -> set[str]:
        """The oldest commits of a shallow clone. Each seems to add every file, as its parents are missing."""
        [name] = self._names("rev-parse", "--git-path", "shallow")
        path = self.root / name.removesuffix("\n")
        return set(path.read_text("ascii").split()) if path.exists() else set()

    def _blob_sizes(self, blobs: set[str]) -> dict[str, int]:
        """Leave out the blobs that a partial clone lacks. Only `rev-list` can be asked for one without a fetch."""
        options = ("--objects", "--no-object-names", "--missing=allow-any", "--ignore-missing", "--stdin")
        with self._output("rev-list", *options, lines=blobs) as output:
            present = output.read().decode().split()
        with self._output("cat-file", "--batch-check=%(objectsize)", "--buffer", lines=present) as output:
            sizes = output.read().split()
        return {blob: int(size) for blob, size in zip(present, sizes, strict=True)}

    def _blob_texts(self, blobs: list[str]) -> Generator[str, None, None]:
        """Blobs are read as they are stored, so no filter or diff driver of the repository runs."""
        with self._output("cat-file", "--batch=%(objectsize)", "--buffer", lines=blobs) as output:
            for size in output:
                data = output.read(int(size) + 1)
                yield "" if is_binary(data[:_BLOCK_BYTES]) else data.decode("utf-8-sig", "replace")

    def _names(self, *arguments: str) -> list[str]:
        return [os.fsdecode(field) for field in self._fields(*arguments)]

    def _fields(self, *arguments: str) -> Generator[bytes, None, None]:
        """Stream git's output, split at NUL."""
        with self._output(*arguments) as output:
            yield from _split_at_nul(output)

    @contextmanager
    def _output(self, *arguments: str, lines: Iterable[str] = ()) -> Iterator[IO[bytes]]:
        """Run git with these lines as its input."""
        command = ["git", "-C", str(self.root), "-c", "core.fsmonitor=false", *arguments]
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as errors:
            given.writelines(f"{line}\n".encode() for line in lines)
            given.seek(0)
            try:
                process = subprocess.Popen(
                    command, stdin=given, stdout=subprocess.PIPE, stderr=errors, env=git_environment(self.root)
                )
            except FileNotFoundError as error:
                raise Unreadable("it is a git repository, and git is not installed") from error
            with process:
                assert process.stdout is not None
                yield process.stdout
            if process.returncode:
                errors.seek(0)
                raise Unreadable(f"git {arguments[0]} failed: {one_line(decode(errors.read()))}")


def git_environment(root: Path) -> dict[str, str]:
    """Inside a git hook, GIT_DIR and similar variables would point git at another repository."""
    environment = {}
    for name, value in os.environ.items():
        if not name.startswith("GIT_") or name.startswith(("GIT_CONFIG", "GIT_EXEC_PATH")):
            environment[name] = value
    return environment | {"GIT_OPTIONAL_LOCKS": "0", "GIT_CEILING_DIRECTORIES": str(root.parent)}


def _time_of(raw_date: str) -> datetime:
    """Git gives seconds since 1970, and the offset of the author's clock. It gives neither for a broken date."""
    seconds, _, offset = raw_date.partition(" ")
    return in_zone(zone_named(offset) or UTC, min(int(seconds or 0), _LATEST_SECONDS) * 1_000_000)


def _change(modes_and_blobs: bytes, path: bytes) -> Change:
    old_mode, new_mode, old_blob, new_blob, _ = modes_and_blobs.decode().lstrip("\n:").split()
    return Change(
        path=os.fsdecode(path),
        old_blob=old_blob if old_mode.startswith(_REGULAR_FILE_MODE) else "",
        new_blob=new_blob if new_mode.startswith(_REGULAR_FILE_MODE) else "",
    )


def _blobs(changes: list[Change]) -> list[str]:
    return [blob for change in changes for blob in (change.old_blob, change.new_blob) if blob]


def _within_limits(changes: list[Change], sizes: dict[str, int]) -> list[Change] | None:
    """Return the changes that are to be read, or None if a blob is missing."""
    if any(blob not in sizes for blob in _blobs(changes)):
        return None
    small = [change for change in changes if all(sizes[blob] <= _MOST_FILE_BYTES for blob in _blobs([change]))]
    return small if sum(sizes[blob] for blob in _blobs(small)) <= _MOST_COMMIT_BYTES else []


def _definitions(changes: list[Change], texts: dict[str, str]) -> Definitions:
    found: Definitions = {}
    for path, old_blob, new_blob in _with_renames(changes, texts):
        names = changed_names(path, texts.get(old_blob, ""), texts.get(new_blob, ""))
        names = {name for name in names if not any(find_secrets(name))}
        if names:
            found[path] = names
        if sum(map(len, found.values())) > _MOST_DEFINITIONS:
            return {}
    return found


def _with_renames(changes: list[Change], texts: dict[str, str]) -> Iterator[Change]:
    """Join each added file with the deleted one that it shares most lines with, if that is over half of them."""
    deleted = {change: set(texts[change.old_blob].split("\n")) for change in changes if _is_deletion(change)}
    for change in changes:
        if change.new_blob and not change.old_blob and deleted:
            lines = set(texts[change.new_blob].split("\n"))
            shares = {old: len(lines & theirs) / max(len(lines), len(theirs)) for old, theirs in deleted.items()}
            origin = max(shares, key=shares.__getitem__)
            if shares[origin] > _LEAST_SHARE_OF_A_RENAME:
                del deleted[origin]
                yield change._replace(old_blob=origin.old_blob)
                continue
        if change.new_blob:
            yield change
    yield from deleted


def _is_deletion(change: Change) -> bool:
    return bool(change.old_blob) and not change.new_blob


def _split_at_nul(stream: IO[bytes]) -> Iterator[bytes]:
    rest = b""
    while block := stream.read(_BLOCK_BYTES):
        *fields, rest = (rest + block).split(b"\0")
        yield from fields
    if rest:
        yield rest


class HistorySource:
    """A repository's commits, as one item that is stamped with its settings and its head."""

    def __init__(
        self, repository: Repository, settings: str, would_read: Callable[[str], bool], omissions: Omissions
    ) -> None:
        """`would_read` tests the name of a file. `settings` changes whenever that test or the history's key does."""
        self._repository = repository
        self._would_read = would_read
        self._omissions = omissions
        self._stamp_prefix = digest(_LINKS_VERSION, settings).hex()

    def listings(self) -> list[Listing]:
        path = self._repository.history_path
        try:
            head = self._repository.head
            if head:
                # Deepening a shallow clone adds commits and keeps the head, so their number is compared too.
                item = Item(path, self._stamp_prefix + head, size=0, records=self._repository.count_commits(head))
                return [Listing([item], is_complete=True)]
        except Unreadable as error:
            self._omissions.failed.append(Problem(path, str(error)))
        self._omissions.unlisted.append(path)
        return []

    def fetch(self, requests: Sequence[Request]) -> Iterator[Content]:
        """Fetch the commits since the last ingest, or all of them if the history was rewritten or deepened."""
        for request in requests:
            head = request.item.stamp.removeprefix(self._stamp_prefix)
            try:
                earlier_head = self._head_to_go_on_from(request, head)
            except Unreadable as error:
                self._omissions.failed.append(Problem(request.item.path, str(error)))
                continue
            if earlier_head:
                drafts = self._drafts(request, head, f"^{earlier_head}")
                yield Content(request, drafts, kept_records=request.earlier_records)
            else:
                yield Content(request, self._drafts(request, head))

    def close(self) -> None:
        pass

    def _head_to_go_on_from(self, request: Request, head: str) -> str | None:
        """Return the head of the last ingest, if the only change since then is new commits on top of it."""
        if not request.earlier_stamp.startswith(self._stamp_prefix):
            return None
        earlier_head = request.earlier_stamp.removeprefix(self._stamp_prefix)
        dropped = self._repository.count_commits(earlier_head, f"^{head}")
        added = self._repository.count_commits(head, f"^{earlier_head}")
        if dropped == 0 and request.earlier_records + added == request.item.records:
            return earlier_head
        return None

    def _drafts(self, request: Request, *revisions: str) -> Iterator[Part]:
        source = request.file.source
        folder = os.path.dirname(request.file.name)
        key_prefix = f"{source}/{folder}" if folder else source

        def is_wanted(path: str) -> bool:
            return self._would_read(os.path.join(folder, path))

        incomplete = 0
        with closing(self._repository.commits("--reverse", *revisions)) as commits:
            for first in commits:
                batch = [first, *islice(commits, _BATCH_COMMITS - 1)]
                for commit, definitions in self._repository.with_definitions(batch, is_wanted):
                    if definitions is None:
                        incomplete += 1
                    yield commit.draft(key_prefix, source, definitions or {})
        if incomplete:
            reason = "this partial clone lacks their files; ingest a full clone to have them"
            yield Skipped(f"the definitions that {incomplete:,} of the commits changed", reason)
