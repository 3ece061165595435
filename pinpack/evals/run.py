"""An evaluation: every system answers every question, at every budget."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from importlib.metadata import version

from pinpack.core.errors import InvalidInput
from pinpack.core.records import Record
from pinpack.core.validation import check_count
from pinpack.evals.baselines import BASELINES, Baseline, Chunks, require_bm25
from pinpack.evals.datasets.types import Question, QuestionSet, left_out
from pinpack.evals.disk_cache import vectors_of
from pinpack.evals.judge import judge, judge_off_topic
from pinpack.evals.labels import questions_by_key
from pinpack.evals.report.results import Outcome, Results, SetResult, SystemResult, summary_of
from pinpack.evals.stores import Loaded, Setup, all_records, loaded
from pinpack.evals.systems import PINPACK, Pinpack, System
from pinpack.packing.request import MAX_BUDGET
from pinpack.retrieval.embedders import Vector

BUDGETS = (1000, 2000, 4000)
SYSTEMS = (PINPACK, *BASELINES)


def evaluate(
    sets: Sequence[QuestionSet],
    setup: Setup | None = None,
    *,
    systems: Iterable[str] = SYSTEMS,
    budgets: Iterable[int] = BUDGETS,
    off_topic: Sequence[str] = (),
) -> Results:
    """`off_topic` holds queries that no store can answer. Each is asked of one store of each set, in turn."""
    setup = setup or Setup()
    systems = list(dict.fromkeys(systems))
    budgets = sorted({check_count(budget, "A budget", 1, MAX_BUDGET) for budget in budgets})
    if not systems or not budgets:
        raise InvalidInput("There is nothing to measure. Name at least one system and one budget.")
    for name in systems:
        if name not in SYSTEMS:
            raise InvalidInput(f"{name!r} is not a system. Use any of: {', '.join(SYSTEMS)}.")
    if "bm25" in systems or "hybrid" in systems:
        require_bm25("The bm25 and hybrid baselines")
    set_results = [_run_set(question_set, setup, systems, budgets, off_topic) for question_set in sets]
    return Results(version("pinpack"), setup.reranker, budgets, set_results)


def _run_set(
    question_set: QuestionSet, setup: Setup, names: Sequence[str], budgets: Sequence[int], off_topic: Sequence[str]
) -> SetResult:
    outcomes: dict[str, dict[str, Outcome]] = defaultdict(dict)
    off_topic_outcomes: dict[str, list[Outcome]] = defaultdict(list)
    questions: list[Question] = []
    record_counts: dict[str, int] = {}
    for number, corpus in enumerate(question_set.corpora):
        with loaded(corpus, setup) as ready:
            records = all_records(ready.store)
            by_key = {record.key: record for record in records}
            asked = questions_by_key(corpus, by_key)
            questions += asked
            record_counts[corpus.origin] = len(records)
            for name, system in _systems(names, ready, records, setup).items():
                system.answer("warm up", budgets)  # Loading a model or building an index is no question's latency.
                with setup.progress(f"Asking {name} about {corpus.name}") as progress:
                    for done, question in enumerate(asked, 1):
                        outcomes[name][question.id] = judge(system.answer(question.text, budgets), question, by_key)
                        progress(done, len(asked))
                for query in off_topic[number :: len(question_set.corpora)]:
                    off_topic_outcomes[name].append(judge_off_topic(system.answer(query, budgets)))
    if not questions:
        raise InvalidInput(f"No question of {question_set.name} is about files that ingest reads. Ask more questions.")
    unasked = left_out(len(question_set.questions) - len(questions), "questions about files that ingest skips")
    return SetResult(
        name=question_set.name,
        model=ready.model,
        stores=len(record_counts),
        records=sum(record_counts.values()),
        notes=(*question_set.notes, *unasked),
        systems={name: _system_result(questions, outcomes[name], off_topic_outcomes[name]) for name in names},
        questions=questions,
    )


def _systems(names: Sequence[str], ready: Loaded, records: Sequence[Record], setup: Setup) -> dict[str, System]:
    def embed(texts: list[str]) -> Vector:
        with setup.progress("Embedding for the baselines") as progress:
            return vectors_of(texts, ready.model, setup.cache, ready.identity, progress)

    has_baseline = any(name != PINPACK for name in names)
    chunks = Chunks(records if has_baseline else [], ready.model, embed)
    return {name: Pinpack(ready.store) if name == PINPACK else Baseline(chunks, BASELINES[name]) for name in names}


def _system_result(
    questions: Sequence[Question], outcomes: dict[str, Outcome], off_topic: list[Outcome]
) -> SystemResult:
    by_kind = defaultdict(list)
    for question in questions:
        if question.kind:
            by_kind[question.kind].append(outcomes[question.id])
    return SystemResult(
        overall=summary_of(list(outcomes.values())),
        by_kind={kind: summary_of(by_kind[kind]) for kind in sorted(by_kind)},
        off_topic=summary_of(off_topic) if off_topic else None,
        outcomes=outcomes,
    )
