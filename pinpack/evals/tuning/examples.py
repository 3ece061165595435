"""What the weights are fitted on: each question's candidates, and which of them its labels point to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pinpack.core.defaults import DEFAULT_BUDGET
from pinpack.core.records import Record
from pinpack.evals.datasets.types import Corpus, Lines, Question, QuestionSet
from pinpack.evals.labels import questions_by_key
from pinpack.evals.metrics import holds_literals
from pinpack.evals.stores import Setup, all_records, loaded
from pinpack.packer.pack import Candidate


@dataclass(frozen=True, slots=True)
class Labelled:
    corpus: Corpus
    question: Question
    candidates: list[Candidate]
    """Best first. A candidate is of a right record if its key is in the question's evidence."""
    right_chunks: list[list[int]]
    """For each span of lines and each literal answer, the places among the candidates of the chunks that have it."""


def labelled_candidates(question_set: QuestionSet, setup: Setup, budget: int = DEFAULT_BUDGET) -> Iterator[Labelled]:
    """Every question that has evidence."""
    for corpus in question_set.corpora:
        with loaded(corpus, setup) as ready:
            records = {record.key: record for record in all_records(ready.store)}
            for question in questions_by_key(corpus, records):
                if question.evidence:
                    candidates = ready.store.pack(question.text, budget=budget, explain=True).explanation or []
                    yield Labelled(corpus, question, candidates, _right_chunks(question, candidates, records))


def _right_chunks(
    question: Question, candidates: Sequence[Candidate], records: Mapping[str, Record]
) -> list[list[int]]:
    right = {place: candidate for place, candidate in enumerate(candidates) if candidate.key in question.evidence}
    groups = []
    for span in question.lines:
        groups.append([place for place, each in right.items() if _overlaps(each, span, records[span.key].text)])
    for literal in question.must_contain:
        groups.append([place for place, each in right.items() if holds_literals(each.text, [literal])])
    return groups


def _overlaps(candidate: Candidate, span: Lines, record_text: str) -> bool:
    """A candidate doesn't say where in its record it stands, so its text is looked for around the span."""
    if candidate.key != span.key:
        return False
    text = candidate.text.strip()
    reach = text.count("\n")
    around = record_text.split("\n")[max(span.start - 1 - reach, 0) : span.end + reach]
    return text in "\n".join(around)
