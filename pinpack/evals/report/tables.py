"""Results as text. The tables are aligned for a terminal, and are Markdown too."""

import re
from collections.abc import Iterator, Mapping, Sequence
from textwrap import shorten

from pinpack.evals.datasets.types import Question
from pinpack.evals.report.compare import Comparison, SetComparison, Worse
from pinpack.evals.report.results import Results, SetResult, Summary

_TITLES = {
    "recall@10": "Recall@10",
    "ndcg@10": "nDCG@10",
    "mrr": "MRR",
    "file@5": "File in top 5",
    "says_nothing_found": "Says nothing found",
}
_PACK_TITLES = {
    "answered": "Answered",
    "lines": "Lines in pack",
    "definition": "Definition in pack",
    "record": "Record in pack",
    "focus": "Focus",
    "empty": "Left nearly empty",
}
_LOST_KEYS_SHOWN = 5
_QUESTION_PREVIEW_CHARS = 100
_LEAST_COLUMN_WIDTH = 3  # Markdown needs three characters in the line under the heading.


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the heading, and the first column names the rows."""
    cells = [[cell.replace("|", "\\|") for cell in row] for row in rows]
    name_width, *widths = (max(_LEAST_COLUMN_WIDTH, *map(len, column)) for column in zip(*cells, strict=True))
    right_aligned_rules = ["-" * (width - 1) + ":" for width in widths]
    cells.insert(1, ["-" * name_width, *right_aligned_rules])
    lines = []
    for name, *values in cells:
        padded = [value.rjust(width) for value, width in zip(values, widths, strict=True)]
        lines.append("| " + " | ".join([name.ljust(name_width), *padded]) + " |")
    return "\n".join(lines)


def results_text(results: Results, *, by_kind: bool = False) -> str:
    """Without `by_kind`, only the first system's recall is broken down."""
    parts: list[str] = []
    for result in results.sets:
        parts += _set_parts(result, results.budgets, by_kind)
    if results.reranker:
        parts.append(f"Pinpack reranked with {results.reranker}.")
    parts.append("± is half the width of a 95% bootstrap interval over questions.")
    return "\n\n".join(filter(None, parts))


def _set_parts(result: SetResult, budgets: Sequence[int], by_kind: bool) -> Iterator[str]:
    yield f"## {result.name}"
    sizes = f"Questions: {len(result.questions):,}. Records: {result.records:,}. Stores: {result.stores:,}."
    yield "\n".join([f"{sizes} Model: {result.model}.", *_label_counts(result.questions), *result.notes])

    recall = [f"recall_in_{budget}" for budget in budgets] + ["recall@10", "ndcg@10", "mrr", "file@5"]
    cost = [f"all_in_{budget}" for budget in budgets] + [f"tokens_in_{budget}" for budget in budgets]
    overall = {name: system.overall for name, system in result.systems.items()}
    yield _summaries("System", overall, recall)
    yield _pack_table("System", overall, budgets)
    yield _summaries("System", overall, cost, timed=True)

    names = list(result.systems)
    broken_down = names if by_kind else names[:1]
    for name in broken_down:
        kinds = {f"{kind} ({summary.questions:,})": summary for kind, summary in result.systems[name].by_kind.items()}
        if not kinds:
            continue
        yield _summaries(f"{name}, by kind", kinds, recall)
        if by_kind:
            yield _pack_table(f"{name}, by kind", kinds, budgets)
            yield _summaries(f"{name}, by kind", kinds, cost, timed=True)

    off_topic = {name: system.off_topic for name, system in result.systems.items() if system.off_topic}
    if off_topic:
        first = next(iter(off_topic.values()))
        yield _summaries(f"Off topic ({first.questions:,})", off_topic, list(first.measures))


def _label_counts(questions: Sequence[Question]) -> list[str]:
    """A measure is a mean over the questions that have labels for it, so say how many do, unless all are alike."""
    counts = {
        "With evidence": sum(bool(question.evidence) for question in questions),
        "With literal answers": sum(bool(question.must_contain) for question in questions),
        "With lines": sum(bool(question.lines) for question in questions),
        "Unanswerable": sum(question.is_unanswerable for question in questions),
    }
    if set(counts.values()) <= {0, len(questions)}:
        return []
    return [" ".join(f"{label}: {count:,}." for label, count in counts.items() if count)]


def _pack_table(corner: str, summaries: Mapping[str, Summary], budgets: Sequence[int]) -> str:
    """What the packs hold, with a row for each summary and budget."""
    shown = [name for name in _PACK_TITLES if _is_measured(f"{name}_in_{budgets[0]}", summaries)]
    rows = [[corner, "Budget", *(_PACK_TITLES[name] for name in shown)]]
    for name, summary in summaries.items():
        for budget in budgets:
            rows.append([name, f"{budget:,}", *(_cell(f"{measure}_in_{budget}", summary) for measure in shown)])
    return table(rows) if shown else ""


def _is_measured(measure: str, summaries: Mapping[str, Summary]) -> bool:
    return any(measure in summary.measures for summary in summaries.values())


def _summaries(corner: str, summaries: Mapping[str, Summary], measures: Sequence[str], *, timed: bool = False) -> str:
    measures = [measure for measure in measures if _is_measured(measure, summaries)]
    if not measures:
        return ""
    heading = [corner, *map(_title, measures)]
    if timed:
        heading += ["p50 ms", "p95 ms"]
    rows = [heading]
    for name, summary in summaries.items():
        row = [name] + [_cell(measure, summary) for measure in measures]
        if timed:
            row += [f"{summary.p50_ms:.1f}", f"{summary.p95_ms:.1f}"]
        rows.append(row)
    return table(rows)


def _title(measure: str) -> str:
    spaced = re.sub(r"\d+$", lambda budget: f"{int(budget[0]):,}", measure).replace("_", " ")
    return _TITLES.get(measure, spaced.capitalize())


def _cell(measure: str, summary: Summary) -> str:
    estimate = summary.measures.get(measure)
    if estimate is None:
        return ""
    if measure.startswith("tokens_"):
        return f"{estimate.mean:,.0f}"
    return f"{estimate.mean:.3f} ±{(estimate.high - estimate.low) / 2:.3f}"


def comparison_text(comparison: Comparison, most_listed: int) -> str:
    parts = []
    for compared in comparison.sets:
        parts += [f"## {compared.name}", _changes_table(compared), _questions_text(compared, most_listed)]
    if comparison.notes:
        parts.append("\n".join(comparison.notes))
    return "\n\n".join(parts)


def _changes_table(compared: SetComparison) -> str:
    rows = [["Measure", "Old", "New", "Difference", "95% interval"]]
    for measure, change in compared.changes.items():
        difference = change.difference
        interval = f"{difference.low:+.3f} to {difference.high:+.3f}"
        rows.append([measure, f"{change.old:.3f}", f"{change.new:.3f}", f"{difference.mean:+.3f}", interval])
    return table(rows)


def _questions_text(compared: SetComparison, most_listed: int) -> str:
    lines = [f"Questions: {compared.questions:,}. Better: {compared.better:,}. Worse: {len(compared.worse):,}."]
    lines += [_worse_text(worse) for worse in compared.worse[:most_listed]]
    unlisted = compared.worse[most_listed:]
    if unlisted:
        lines.append(f"- and {len(unlisted):,} more, which --show or --json lists")
    return "\n".join(lines)


def _worse_text(worse: Worse) -> str:
    question = shorten(worse.question.text, _QUESTION_PREVIEW_CHARS, placeholder=" …")
    drops = ", ".join(f"{measure} {old:.2f} → {new:.2f}" for measure, (old, new) in worse.drops.items())
    lines = [f"- {worse.question.id}: {question}", f"  {drops}"]
    if worse.lost:
        shown = worse.lost[:_LOST_KEYS_SHOWN]
        if len(worse.lost) > _LOST_KEYS_SHOWN:
            shown.append("…")
        lines.append("  lost: " + ", ".join(shown))
    return "\n".join(lines)
