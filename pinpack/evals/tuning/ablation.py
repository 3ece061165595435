"""Measuring how fitted weights carry over to other data, and what each technique of ranking earns."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from msgspec import structs

from pinpack.core.errors import InvalidInput, NotFound, require_extra
from pinpack.evals.datasets.types import Question, QuestionSet
from pinpack.evals.judge import judge
from pinpack.evals.labels import questions_by_key
from pinpack.evals.stores import Setup, all_records, loaded
from pinpack.evals.systems import Pinpack
from pinpack.evals.tuning.examples import labelled_candidates
from pinpack.evals.tuning.fit import Example, example_of, fit
from pinpack.retrieval.weights import DEFAULT_RANKING, RankingConfig, Weights
from pinpack.store.operation import ranked_by

FOLDS = 5
Row = dict[str, dict[str, float]]
"""Means, by set and measure."""
Asked = tuple[str, str]
"""A set's name and a question's id."""
Trial = dict[Asked, RankingConfig]
"""The constants with which each question is asked, for one row."""


@dataclass(frozen=True, slots=True)
class Technique:
    signals: tuple[str, ...] = ()
    """The signals that get no weight when the technique is off, by name or by pattern."""
    config: RankingConfig = DEFAULT_RANKING
    """The other constants of ranking when the technique is off."""


TECHNIQUES = {
    "named authors": Technique(("named_author",), RankingConfig(reads_authors=False)),
    "named dates": Technique(("named_date",), RankingConfig(reads_dates=False)),
    "neighbours": Technique(("after_hit", "after_stronger_hit", "after_question", "two_after_hit", "before_hit")),
    "bursts": Technique(("alone", "burst_size", "burst_best", "burst_total", "burst_words")),
    "stretches": Technique(("stretch", "long_burst")),
    "titles": Technique(("title_words",)),
    "parts": Technique(config=RankingConfig(reads_parts=False)),
    "the second hop": Technique(config=RankingConfig(takes_second_hop=False)),
    "length and wording": Technique(("length", "long", "first_person", "tells_time", "answers_when")),
    "new records first": Technique(config=RankingConfig(repeat_power=0.0)),
    "excerpts": Technique(config=RankingConfig(least_excerpted_tokens=10**9)),
    "excerpts and value per token": Technique(config=RankingConfig(fills_by_value_per_token=False)),
    "the cuts against padding": Technique(
        config=RankingConfig(most_behind=99.0, least_strength=0.0, least_best_cosine=-1.0)
    ),
}
REPOSITORY_TECHNIQUES = {
    "definitions": Technique(("defines", "asked_definition", "name_words")),
    "file and folder names": Technique(("*file_name*", "folder_name", "named_path")),
    "evidence over a file": Technique(("file_total", "file_meaning", "file_size", "file_tests")),
    "roles of files": Technique(("is_*", "asked_for")),
    "phrases": Technique(("phrase",)),
    "stack frames": Technique(("frame_*",)),
}


class Tuning:
    def __init__(self, sets: Sequence[QuestionSet], shares: Mapping[str, float], setup: Setup, budgets: Sequence[int]):
        """`shares` says how much each set counts in the fit, by its name; 1 by default."""
        with require_extra("evals", "Tuning", NotFound):
            import scipy  # noqa: F401
        names = [question_set.name for question_set in sets]
        if len(set(names)) < len(names):
            raise InvalidInput(f"Two sets have one name, among {', '.join(names)}. Rename one.")
        unknown = set(shares) - set(names)
        if unknown:
            raise InvalidInput(f"No set is named {min(unknown)!r}. Name any of: {', '.join(names)}.")
        self._sets = sets
        self._setup = setup
        self._budgets = budgets
        self._examples: dict[Asked, tuple[Example, float]] = {}
        self._repositories: dict[str, set[Asked]] = {}
        """The questions about each repository, by the origin of their corpora."""
        for question_set in sets:
            self._add_examples(question_set, shares.get(question_set.name, 1.0))
        for question_set in sets:
            for corpus in question_set.corpora:
                if corpus.origin in self._repositories:
                    self._repositories[corpus.origin] |= _asked(question_set, corpus.questions)

    def fitted(self, held_out: Collection[Asked] = (), without: Collection[str] = ()) -> Weights:
        return fit([example for asked, example in self._examples.items() if asked not in held_out], without)

    def validation(self) -> dict[str, Trial]:
        if len(self._repositories) == 1:
            raise InvalidInput(
                "Validation holds out whole repositories, and there is only one. Add one with --history."
            )
        repositories = list(self._repositories.values())
        of_repositories: set[Asked] = set().union(*repositories)
        folds = []
        for number in range(FOLDS):
            others: set[Asked] = set().union(*(_fold(question_set, number) for question_set in self._sets))
            folds.append((others - of_repositories).union(*repositories[number::FOLDS]))
        trials = {
            "weights in force": self._everywhere(DEFAULT_RANKING),
            f"{FOLDS}-fold cross-validation": self._held_out(folds),
        }
        other_sets = [_asked(question_set, question_set.questions) - of_repositories for question_set in self._sets]
        if any(other_sets) and len(self._sets) > 1:
            trials["fitted on the other sets"] = self._held_out([*other_sets, *repositories])
        return trials

    def ablation(self) -> dict[str, Trial]:
        """Only the techniques that the questions can show: those for repositories, the general ones, or both."""
        has_general = any(example.is_evidence.any() for example, _ in self._examples.values())
        techniques = (TECHNIQUES if has_general else {}) | (REPOSITORY_TECHNIQUES if self._repositories else {})
        trials = {"with every technique": self._everywhere(RankingConfig(weights=self.fitted()))}
        for name, technique in techniques.items():
            config = structs.replace(technique.config, weights=self.fitted(without=technique.signals))
            trials[f"without {name}"] = self._everywhere(config)
        return trials

    def measure(self, trials: Mapping[str, Trial]) -> dict[str, Row]:
        """All trials are run together, since bringing a repository's store to each of its trees takes time."""
        rows: dict[str, Row] = {label: {} for label in trials}
        if not trials:
            return rows
        for question_set in self._sets:
            for label, values in self._values(question_set, trials).items():
                rows[label][question_set.name] = {measure: fmean(each) for measure, each in values.items()}
        return rows

    def _add_examples(self, question_set: QuestionSet, share: float) -> None:
        weight = share / len(question_set.questions)
        for labelled in labelled_candidates(question_set, self._setup, max(self._budgets)):
            example = example_of(labelled.candidates, labelled.question.evidence, labelled.right_chunks)
            self._examples[question_set.name, labelled.question.id] = example, weight
            if example.targets:
                self._repositories.setdefault(labelled.corpus.origin, set())

    def _everywhere(self, config: RankingConfig) -> Trial:
        return {asked: config for each in self._sets for asked in _asked(each, each.questions)}

    def _held_out(self, folds: Sequence[set[Asked]]) -> Trial:
        """Each fold is asked with weights that were fitted without it."""
        trial: Trial = {}
        for fold in filter(None, folds):
            trial |= dict.fromkeys(fold, RankingConfig(weights=self.fitted(fold)))
        return trial

    def _values(self, question_set: QuestionSet, trials: Mapping[str, Trial]) -> dict[str, dict[str, list[float]]]:
        """By trial and measure, the value of each question."""
        values: dict[str, dict[str, list[float]]] = {label: defaultdict(list) for label in trials}
        for corpus in question_set.corpora:
            with loaded(corpus, self._setup) as ready, self._setup.progress(f"Asking about {corpus.name}") as progress:
                records = {record.key: record for record in all_records(ready.store)}
                questions = questions_by_key(corpus, records)
                for done, question in enumerate(questions, 1):
                    for label, trial in trials.items():
                        system = Pinpack(ranked_by(ready.store, trial[question_set.name, question.id]))
                        outcome = judge(system.answer(question.text, self._budgets), question, records)
                        for measure, value in outcome.measures.items():
                            values[label][measure].append(value)
                    progress(done, len(questions))
        return values


def _asked(question_set: QuestionSet, questions: Sequence[Question]) -> set[Asked]:
    return {(question_set.name, question.id) for question in questions}


def _fold(question_set: QuestionSet, number: int) -> set[Asked]:
    """A fold holds whole stores where there are several, since questions about one store share their evidence."""
    if len(question_set.corpora) == 1:
        return _asked(question_set, question_set.questions[number::FOLDS])
    corpora = question_set.corpora[number::FOLDS]
    return _asked(question_set, [question for corpus in corpora for question in corpus.questions])
