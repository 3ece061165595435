"""Questions from a repository's log: a commit's message asks for the definitions that it changed."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache
from pathlib import Path

from pinpack.core.errors import InvalidInput
from pinpack.core.source_code import is_program
from pinpack.core.validation import check_count, one_line
from pinpack.evals.datasets.types import TREE_SOURCE, Corpus, Lines, Question, QuestionSet, Tree, left_out
from pinpack.evals.history.clones import Clone, head_of
from pinpack.evals.history.definitions import Definition, definitions_in
from pinpack.evals.history.messages import question_of
from pinpack.ingest.formats.protocol import Unreadable
from pinpack.ingest.sources.git import Commit, Repository
from pinpack.retrieval.text.paths import Role, read_path

QUESTIONS = 50
MOST_QUESTIONS = 10_000
# A commit beyond any of these is sweeping: its message can't name all that it changed.
_MOST_FILES = 12
_MOST_SOURCE_FILES = 3
_MOST_DEFINITIONS = 6
# One tree is used for the questions of up to this many later commits. Still later ones may speak of code it lacks.
_MOST_COMMITS_BEHIND = 10
_REMEMBERED_FILES = 256


class _Unfit(StrEnum):
    """Why a commit is no question."""

    TRIVIAL = "commits with a trivial message"
    SWEEPING = "sweeping commits"
    NO_DEFINITION = "commits that changed no existing definition in a source file"
    REPEATED = "commits whose subject is in an earlier message"


@dataclass(frozen=True, slots=True)
class _Change:
    commit: str
    parent: str
    question: str
    definitions: list[tuple[str, Definition]]
    """Those that it changed, as they were in the parent, each after its file's path."""


def history_sets(*repositories: str | os.PathLike[str], questions: int = QUESTIONS) -> list[QuestionSet]:
    """A set for each repository, from the newest commits behind its HEAD that make a question."""
    check_count(questions, "The number of questions", 1, MOST_QUESTIONS)
    paths = [Path(os.path.expanduser(repository)) for repository in repositories]
    heads = [head_of(path) for path in paths]
    names = _names_of(paths)
    if len(set(names)) < len(names) or len({head.objects for head in heads}) < len(heads):
        raise InvalidInput("Two of the repositories are the same, or have one name. Evaluate them in two runs.")
    return [_set_of(name, head, questions) for name, head in zip(names, heads, strict=True)]


def _names_of(paths: list[Path]) -> list[str]:
    """The folders' names, and their parents' too where two are alike."""
    folders = [Path(os.path.abspath(path)) for path in paths]
    folders = [folder.parent if folder.name == ".git" else folder for folder in folders]
    counts = Counter(folder.name for folder in folders)
    names = [folder.name if counts[folder.name] == 1 else f"{folder.parent.name}-{folder.name}" for folder in folders]
    return [one_line(name) for name in names]


def _set_of(name: str, head: Tree, size: int) -> QuestionSet:
    with tempfile.TemporaryDirectory() as scratch:
        history = _History(head, Path(scratch).resolve())
        try:
            changes, unfit = history.newest_changes(size)
        except Unreadable as error:
            raise InvalidInput(f"The log of {name} can't be read: {error}. Check it with `git fsck`.") from error
        if not changes:
            counts = "; ".join(f"{reason}: {unfit[reason]:,}" for reason in _Unfit if unfit[reason])
            raise InvalidInput(
                f"No commit of {name} makes a question ({counts}). "
                "Name a repository in which commits change functions or classes, and say what they change."
            )
        corpora = [
            Corpus(f"{name} at {commit[:7]}", None, questions, tree=replace(head, commit=commit))
            for commit, questions in history.by_tree(changes[::-1])
        ]
    notes = [f"From the log up to {head.commit[:7]}, without merges. Trees: {len(corpora):,}."]
    for reason in _Unfit:
        notes += left_out(unfit[reason], reason)
    return QuestionSet(name, corpora, tuple(notes))


class _History:
    def __init__(self, head: Tree, scratch: Path) -> None:
        self._head = head
        self._scratch = scratch
        self._clone = Clone(scratch / "clone", head)
        self._definitions_in = lru_cache(_REMEMBERED_FILES)(definitions_in)

    def newest_changes(self, size: int) -> tuple[list[_Change], Counter[_Unfit]]:
        """The changes, newest first, and how many of the commits among them were unfit."""
        changes = []
        unfit: Counter[_Unfit] = Counter()
        with closing(Repository(self._clone.folder).commits("--no-merges", "--topo-order", self._head.commit)) as log:
            for commit in log:
                change = self._change_of(commit)
                if isinstance(change, _Unfit):
                    unfit[change] += 1
                else:
                    changes.append(change)
                if len(changes) == size:
                    break
        return changes, unfit

    def by_tree(self, changes: list[_Change]) -> Iterator[tuple[str, list[Question]]]:
        """Each tree's commit, with the questions that are asked in it. `changes` are oldest first."""
        tree = changes[0].parent
        questions: list[Question] = []
        for change in changes:
            definitions = self._unchanged_in(tree, change)
            if definitions is None:
                yield tree, questions
                tree = change.parent
                questions = []
                definitions = change.definitions
            questions.append(_question(change, definitions))
        yield tree, questions

    def _change_of(self, commit: Commit) -> _Change | _Unfit:
        question = question_of(commit.message)
        if question is None:
            return _Unfit.TRIVIAL
        if len(commit.files) > _MOST_FILES:
            return _Unfit.SWEEPING
        paths = [path for path in commit.files if _is_source(path)]
        parent = self._clone.parent_of(commit.hash) if paths else None
        if parent is None:
            return _Unfit.NO_DEFINITION
        kept = {definition.code for path in paths for definition in self._definitions(commit.hash, path)}
        before = [(path, definition) for path in paths for definition in self._definitions(parent, path)]
        changed = [(path, each) for path, each in before if each.code not in kept and not each.is_test]
        if not changed:
            return _Unfit.NO_DEFINITION
        if len(changed) > _MOST_DEFINITIONS or len({path for path, _ in changed}) > _MOST_SOURCE_FILES:
            return _Unfit.SWEEPING
        # A commit that was applied before, or reverted, would find its own message in the store.
        if self._clone.has_message(parent, question.partition("\n")[0]):
            return _Unfit.REPEATED
        return _Change(commit.hash, parent, question, changed)

    def _unchanged_in(self, tree: str, change: _Change) -> list[tuple[str, Definition]] | None:
        """The change's definitions, at their lines in an earlier tree. None unless that tree can serve the change."""
        if tree == change.parent:
            return change.definitions
        distance = self._clone.distance(tree, change.parent)
        if distance is None or distance > _MOST_COMMITS_BEHIND:
            return None
        found = []
        for path, wanted in change.definitions:
            same = [
                each
                for each in self._definitions(tree, path)
                if (each.symbol, each.code) == (wanted.symbol, wanted.code)
            ]
            if len(same) != 1:
                return None
            found.append((path, same[0]))
        return found

    def _definitions(self, commit: str, path: str) -> list[Definition]:
        content = self._clone.file_at(commit, path)
        return self._definitions_in(path, content, self._scratch) if content else []


def _is_source(path: str) -> bool:
    """Tests and examples change along with the code that a message speaks of, and are not what it asks for."""
    return is_program(path) and read_path(_key_of(path), is_prose=False).role == Role.SOURCE


def _key_of(path: str) -> str:
    return f"{TREE_SOURCE}/{one_line(path)}"


def _question(change: _Change, definitions: list[tuple[str, Definition]]) -> Question:
    lines = tuple(Lines(_key_of(path), each.start, each.end, each.symbol) for path, each in definitions)
    return Question(change.commit[:12], change.question, {span.key: 1 for span in lines}, lines=lines)
