"""A clone that borrows a repository's objects. It has no remote, hook or filter, so the original is only read."""

import logging
import os
import subprocess
from pathlib import Path

from pinpack.core.errors import InvalidInput, NotFound
from pinpack.core.validation import one_line
from pinpack.evals.datasets.files import at
from pinpack.evals.datasets.types import Tree

log = logging.getLogger("pinpack")

_WITHOUT_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": "0"}
_SHA1_HEX_DIGITS = 40


def is_repository(folder: Path) -> bool:
    """Whether the folder looks like the top of a work tree, or like a bare repository."""
    return os.path.exists(folder / ".git") or all(os.path.exists(folder / name) for name in ("HEAD", "objects"))


def head_of(repository: Path) -> Tree:
    """The tree at the repository's HEAD. Raises unless there is a whole history behind it."""
    if not os.path.exists(repository):
        raise NotFound(f"{repository} does not exist. Check the path.")
    folder = repository.resolve()
    found = _git(folder, "rev-parse", "--is-shallow-repository", "--git-path", "objects")
    if found.returncode:
        raise InvalidInput(
            f"{repository} can't be read as a git repository ({_complaint(found)}). Name a repository's top folder."
        )
    is_shallow, _, objects = os.fsdecode(found.stdout).removesuffix("\n").partition("\n")
    if is_shallow == "true":
        raise InvalidInput(f"{repository} is a shallow clone, which lacks its history. Run `git fetch --unshallow`.")
    head = _git(folder, "rev-parse", "--verify", "--quiet", "HEAD^{commit}")
    if head.returncode:
        raise InvalidInput(f"{repository} has no commits on its current branch. Name a repository with a history.")
    return Tree(str((folder / objects).resolve()), head.stdout.decode().strip())


class Clone:
    def __init__(self, folder: Path, tree: Tree) -> None:
        """Make the clone in `folder`, or go on with the one that is there."""
        self.folder = folder
        object_format = "sha1" if len(tree.commit) == _SHA1_HEX_DIGITS else "sha256"
        with at(folder):
            folder.mkdir(exist_ok=True)
            self._output("init", "--quiet", "--template=", f"--object-format={object_format}")
            (folder / ".git/objects/info/alternates").write_bytes(os.fsencode(tree.objects) + b"\n")

    def parent_of(self, commit: str) -> str | None:
        return self._run("rev-parse", "--verify", "--quiet", f"{commit}^").stdout.decode().strip() or None

    def file_at(self, commit: str, path: str) -> bytes | None:
        """None if the commit has no such file, or if a partial clone lacks its content."""
        found = self._run("cat-file", "blob", f"{commit}:{path}")
        return None if found.returncode else found.stdout

    def distance(self, ancestor: str, commit: str) -> int | None:
        """How many commits `commit` has that `ancestor` lacks. None if it is no ancestor."""
        behind, ahead = map(int, self._output("rev-list", "--left-right", "--count", f"{ancestor}...{commit}").split())
        return None if behind else ahead

    def has_message(self, commit: str, words: str) -> bool:
        """Whether these words stand in the message of the commit or of one before it."""
        return bool(self._output("rev-list", "-1", "--fixed-strings", "-i", f"--grep={words}", commit))

    def check_out(self, commit: str) -> None:
        """Files that no commit in between has changed are left alone, so that an ingest doesn't read them again."""
        # Only a run that was killed leaves this lock, since the caller has the folder to itself.
        (self.folder / ".git/index.lock").unlink(missing_ok=True)
        # A file that was changed and changed back has the same text, and yet another time and author.
        changed = self._run("log", "-z", "--name-only", "--no-renames", "--format=", f"HEAD...{commit}", "--").stdout
        self._output("update-index", "-z", "--force-remove", "--stdin", stdin=changed)
        self._output("read-tree", "--reset", commit)
        self._output("clean", "-ffdxq")
        self._output("update-ref", "--no-deref", "HEAD", commit)
        written = self._run("checkout-index", "--all", "--force", "--index")
        if written.returncode:
            log.warning("Some files of commit %s are left out: %s", commit[:7], _complaint(written))

    def _run(self, *arguments: str, stdin: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
        settings = _WITHOUT_SETTINGS | {"GIT_DIR": ".git", "GIT_WORK_TREE": "."}
        return _git(self.folder, *arguments, settings=settings, stdin=stdin)

    def _output(self, *arguments: str, stdin: bytes = b"") -> bytes:
        done = self._run(*arguments, stdin=stdin)
        if done.returncode:
            raise InvalidInput(
                f"git {arguments[0]} failed in {self.folder}: {_complaint(done)}. "
                "Delete that folder, and check the repository with `git fsck`."
            )
        return done.stdout


def _git(
    folder: Path, *arguments: str, settings: dict[str, str] | None = None, stdin: bytes = b""
) -> "subprocess.CompletedProcess[bytes]":
    # Inside a git hook, GIT_DIR and similar variables would point git at another repository.
    kept = ("GIT_CONFIG_", "GIT_EXEC_PATH")
    inherited = {
        name: text for name, text in os.environ.items() if name.startswith(kept) or not name.startswith("GIT_")
    }
    inherited.pop("GIT_CONFIG_PARAMETERS", None)
    environment = inherited | {"GIT_CEILING_DIRECTORIES": str(folder.parent)} | (settings or {})
    try:
        return subprocess.run(["git", "-C", folder, *arguments], input=stdin, capture_output=True, env=environment)
    except FileNotFoundError as error:
        raise NotFound("A repository's history can't be read without git. Install it.") from error


def _complaint(done: "subprocess.CompletedProcess[bytes]") -> str:
    first_line = done.stderr.decode(errors="replace").partition("\n")[0]
    return one_line(first_line).removeprefix("fatal: ")
