"""Files and repositories to ingest."""

import os
import random
import re
import time
from collections.abc import Sequence
from pathlib import Path

from pinpack.core.records import Entry
from pinpack.evals.bench.child import run

LAST_WORD = "zyxomancy"
_SECTIONS_PER_FILE = 10
_PACKAGES = 40
_FIRST_COMMIT_TIME = 1_700_000_000

_HOUR_SECONDS = 3600
_DAY_SECONDS = 86_400


def write_documents(folder: Path, entries: Sequence[Entry]) -> Path:
    """Markdown files with a section for each record, so that their chunks are much like the records' own."""
    folder.mkdir()
    sections = [f"## {entry.draft.title or entry.draft.key}\n\n{entry.draft.text}\n\n" for entry in entries]
    sections[-1] += f"## The end\n\nThe last word is {LAST_WORD}.\n"
    for start in range(0, len(sections), _SECTIONS_PER_FILE):
        text = "".join(sections[start : start + _SECTIONS_PER_FILE])
        (folder / f"{start:07}.md").write_text(f"# Part {start}\n\n{text}", encoding="utf-8")
    return folder


def write_repository(folder: Path, files: int, commits: int, texts: Sequence[str]) -> Path:
    """Small Python modules, named from the words of `texts`. Each commit adds a few of them."""
    # Git must ignore the user's own settings, hooks and templates.
    plain = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    git: list[str | Path] = ["git", "--git-dir", folder / ".git", "--work-tree", folder]
    folder.mkdir()
    run([*git, "init", "--initial-branch", "main"], b"", **plain)
    run([*git, "fast-import"], _history(files, commits, texts).encode(), **plain)
    run([*git, "reset", "--hard"], b"", **plain)
    # Neither git nor an ingest trusts the time of a file just written, so the files are aged, as in an older clone.
    yesterday = time.time() - _DAY_SECONDS
    for path in folder.glob("package_*/*.py"):
        os.utime(path, (yesterday, yesterday))
    run([*git, "update-index", "--refresh"], b"", **plain)
    return folder


def _history(files: int, commits: int, texts: Sequence[str]) -> str:
    """The commits, as input for `git fast-import`."""
    rng = random.Random(files)
    words = re.findall(r"\b[a-z]{4,12}\b", " ".join(texts)) or ["word"]
    stream = []
    for commit in range(commits):
        timestamp = _FIRST_COMMIT_TIME + _HOUR_SECONDS * commit
        subject = " ".join(rng.choices(words, k=4))
        body = " ".join(rng.choices(words, k=20))
        stream.append(f"commit refs/heads/main\ncommitter Dev <dev@example.org> {timestamp} +0000\n")
        stream.append(_data(f"Add {subject}\n\n{body}.\n"))
        for number in range(commit, files, commits):
            stream.append(f"M 100644 inline package_{number % _PACKAGES}/{rng.choice(words)}_{number}.py\n")
            functions = [_function(rng, words) for _ in range(rng.randint(1, 4))]
            stream.append(_data("\n\n".join(functions)))
    return "".join(stream)


def _function(rng: random.Random, words: Sequence[str]) -> str:
    verb, noun, field = rng.choices(words, k=3)
    return (
        f'def {verb}_{noun}(items, limit={rng.randint(1, 99)}):\n    """{" ".join(rng.choices(words, k=8))}."""\n'
        f"    kept = [item for item in items if item.{field}_count < limit]\n    return sorted(kept)\n"
    )


def _data(text: str) -> str:
    return f"data {len(text.encode())}\n{text}\n"
