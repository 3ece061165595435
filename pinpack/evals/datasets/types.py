"""What an evaluation is run on: questions, their evidence, and the records to find it in."""

import random
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pinpack.core.errors import InvalidInput

Fields = Mapping[str, Any]
"""The keywords of one write."""

# Left to itself, an undated record would take the time of loading, and no two runs would be alike.
UNDATED = "2000-01-01T00:00:00Z"
TREE_SOURCE = "repo"
"""The source under which a `Tree` is ingested. It is fixed, so that a folder's name moves no figure."""


@dataclass(frozen=True, slots=True)
class Lines:
    """Lines of a record's text, from 1 and inclusive."""

    key: str
    start: int
    end: int
    symbol: str = ""
    """The name of the definition, if the lines are one that a commit changed."""


@dataclass(frozen=True, slots=True)
class Tree:
    """A git repository as it was at one commit, with the history up to there."""

    objects: str
    """The repository's folder of objects."""
    commit: str


@dataclass(frozen=True, slots=True)
class Question:
    id: str
    text: str
    evidence: dict[str, int]
    """The keys of the records that answer it, each with a grade of 1 or more. Only nDCG looks at the grade."""
    kind: str | None = None
    """For reports. No system sees it."""
    must_contain: tuple[str, ...] = ()
    """Literal answers: a pack must hold all of these texts."""
    lines: tuple[Lines, ...] = ()
    """Where in the evidence the answer stands."""

    @property
    def is_unanswerable(self) -> bool:
        return not self.evidence and not self.must_contain


@dataclass(frozen=True, slots=True)
class Corpus:
    """The records of one store, and the questions about them."""

    name: str
    records: list[Fields] | None
    """None when the questions are about the user's own store, or about a tree."""
    questions: list[Question]
    places: dict[str, str] = field(default_factory=dict, compare=False)
    """By question id: the file and line, for a fault that shows only when the store is open."""
    tree: Tree | None = None

    @property
    def origin(self) -> str:
        """Corpora of one origin share a store: the trees of a repository do, and so do the user's own questions."""
        if self.tree:
            return self.tree.objects
        return "" if self.records is None else self.name


@dataclass(frozen=True, slots=True)
class QuestionSet:
    """Corpora whose questions are pooled into one set of figures."""

    name: str
    corpora: list[Corpus]
    notes: tuple[str, ...] = ()
    """What was left out."""

    @property
    def questions(self) -> list[Question]:
        return [question for corpus in self.corpora for question in corpus.questions]

    def sample(self, size: int) -> "QuestionSet":
        """At most `size` questions, the same ones every time, and only the corpora that they need."""
        ids = [question.id for question in self.questions]
        chosen = set(random.Random(0).sample(ids, min(size, len(ids))))
        corpora = []
        for corpus in self.corpora:
            questions = [question for question in corpus.questions if question.id in chosen]
            if questions:
                corpora.append(replace(corpus, questions=questions))
        return replace(self, corpora=corpora)


def pooled(name: str, corpora: Iterable[Corpus], notes: Iterable[str] = ()) -> QuestionSet:
    """A set from published data, whose labels have faults that its user can't mend: they are counted and left out."""
    kept = []
    names = set()
    stray_labels = 0
    unlabelled = 0
    for corpus in corpora:
        if corpus.name in names:
            raise InvalidInput(f"{name} has two parts with the id {corpus.name!r}. Give each its own.")
        names.add(corpus.name)
        keys = {record["key"] for record in corpus.records or ()}
        questions = []
        for question in corpus.questions:
            evidence = {key: grade for key, grade in question.evidence.items() if key in keys}
            stray_labels += len(question.evidence) - len(evidence)
            if evidence:
                questions.append(replace(question, id=f"{corpus.name}/{question.id}", evidence=evidence))
            else:
                unlabelled += 1
        if questions:
            kept.append(replace(corpus, questions=questions))
    if not kept:
        raise InvalidInput(f"No question of {name} has evidence among its records. Check that the labels name them.")
    faults = left_out(stray_labels, "labels that name no record") + left_out(unlabelled, "questions without evidence")
    return QuestionSet(name, kept, (*notes, *faults))


def left_out(count: int, what: str) -> list[str]:
    return [f"Left out: {what} ({count:,})."] if count else []
