"""Judging one answer. A question gets the measures for which it has labels."""

from collections.abc import Mapping

from pinpack.core.paragraphs import boilerplate_among, paragraphs_of
from pinpack.core.records import Record
from pinpack.core.tokens import count_tokens
from pinpack.evals.datasets.types import Question
from pinpack.evals.labels import text_of
from pinpack.evals.metrics import holds_lines, holds_literals, missing_from, ranking_measures
from pinpack.evals.report.results import Outcome
from pinpack.evals.systems import Answer, Packed

NEARLY_EMPTY_TOKENS = 400
_TOP_FILES = 5


def judge(answer: Answer, question: Question, records: Mapping[str, Record]) -> Outcome:
    """`records` goes by key."""
    evidence = [records[key] for key in question.evidence]
    missing = {budget: _missing(pack, evidence) for budget, pack in answer.packs.items()}
    measures: dict[str, float] = {}
    if evidence:
        measures |= {f"recall_in_{budget}": 1 - len(keys) / len(evidence) for budget, keys in missing.items()}
        measures |= ranking_measures(answer.ranking, question.evidence)
        if any(record.kind == "code" for record in evidence):
            measures["file@5"] = float(question.evidence.keys() <= set(answer.ranking[:_TOP_FILES]))
        measures |= {f"all_in_{budget}": float(not keys) for budget, keys in missing.items()}
    for budget, pack in answer.packs.items():
        measures |= {f"{name}_in_{budget}": value for name, value in _pack_measures(pack, question, records).items()}
    return Outcome(measures, answer.ranking, missing, _milliseconds(answer))


def judge_off_topic(answer: Answer) -> Outcome:
    measures = {f"share_of_{budget}": pack.tokens / budget for budget, pack in answer.packs.items()}
    measures["says_nothing_found"] = sum(pack.says_nothing_found for pack in answer.packs.values()) / len(answer.packs)
    return Outcome(measures, answer.ranking, {}, _milliseconds(answer))


def _pack_measures(pack: Packed, question: Question, records: Mapping[str, Record]) -> dict[str, float]:
    measures: dict[str, float] = {"tokens": pack.tokens}
    if question.is_unanswerable:
        measures["empty"] = float(pack.tokens <= NEARLY_EMPTY_TOKENS)
    if question.must_contain:
        measures["answered"] = float(holds_literals(pack.text, question.must_contain))
    if question.evidence:
        right = [(key, text) for key, text in pack.items if key in question.evidence]
        measures["record"] = len({key for key, _ in right}) / len(question.evidence)
        measures["focus"] = sum(count_tokens(text) for _, text in right) / max(pack.tokens, 1)
    if question.lines:
        held = [holds_lines(pack.text_from(span.key), text_of(span, records[span.key].text)) for span in question.lines]
        measures["definition" if question.lines[0].symbol else "lines"] = float(any(held))
    return measures


def _missing(pack: Packed, evidence: list[Record]) -> list[str]:
    missing = missing_from(pack.text, {record.key: record.text for record in evidence})
    return [record.key for record in evidence if record.key in missing and not _holds_own_words(pack, record)]


def _holds_own_words(pack: Packed, record: Record) -> bool:
    """A pack leaves out a mail's quotes and signature, so a short mail can be whole in fewer than 200 characters."""
    shown = pack.text_from(record.key)
    if record.kind != "mail" or not shown:
        return False
    text = "\n".join("" if line.lstrip().startswith(">") else line for line in record.text.split("\n"))
    blocks = paragraphs_of(text, 0, len(text))
    boilerplate = boilerplate_among(text, blocks)
    paragraphs = [text[block.start : block.end] for number, block in enumerate(blocks) if number not in boilerplate]
    return bool(paragraphs) and holds_literals(shown, paragraphs)


def _milliseconds(answer: Answer) -> dict[int, float]:
    return {budget: round(pack.seconds * 1000, 3) for budget, pack in answer.packs.items()}
