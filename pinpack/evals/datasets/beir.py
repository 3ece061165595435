"""The BEIR layout: corpus.jsonl, queries.jsonl and qrels/test.tsv."""

from collections.abc import Container
from pathlib import Path

import msgspec

from pinpack.core.errors import InvalidInput
from pinpack.evals.datasets.files import at, json_lines, lines_of, question_text, read_text, record_from
from pinpack.evals.datasets.types import UNDATED, Corpus, Fields, Question


class _Metadata(msgspec.Struct):
    author: str | None = None
    time: str | None = None
    thread: str | int | None = None
    url: str | None = None
    kind: str | int | None = None


class _Line(msgspec.Struct):
    id: str | int = msgspec.field(name="_id")
    text: str
    title: str | None = None
    metadata: _Metadata | None = None


def is_beir(folder: Path) -> bool:
    return (folder / "corpus.jsonl").exists()


def read_beir(folder: Path, name: str) -> Corpus:
    questions = _questions(folder / "queries.jsonl", folder / "qrels" / "test.tsv")
    return Corpus(name, _records(folder / "corpus.jsonl", name), questions)


def _by_id(path: Path) -> dict[str, tuple[str, _Line]]:
    """Each line's place in the file and its value, by its `_id`."""
    lines: dict[str, tuple[str, _Line]] = {}
    for place, line in json_lines(read_text(path), path, _Line):
        if str(line.id) in lines:
            first_place, _ = lines[str(line.id)]
            raise InvalidInput(f"{path}, {place}: the _id {line.id!r} is on {first_place} too. Give each line its own.")
        lines[str(line.id)] = (place, line)
    return lines


def _records(path: Path, source: str) -> list[Fields]:
    records = []
    for key, (place, line) in _by_id(path).items():
        metadata = line.metadata or _Metadata()
        text = line.text if line.text.strip() else line.title or ""
        if text.strip():
            with at(path, place):
                record = record_from(
                    text=text,
                    key=key,
                    title=line.title,
                    source=source,
                    author=metadata.author,
                    url=metadata.url,
                    time=metadata.time or UNDATED,
                    thread=None if metadata.thread is None else str(metadata.thread),
                )
            records.append(record)
    return records


def _questions(path: Path, labels_path: Path) -> list[Question]:
    """The queries that have labels. BEIR keeps the queries of all splits in one file."""
    queries = _by_id(path)
    evidence = _evidence(labels_path, queries, path.name)
    questions = []
    for query_id, (place, line) in queries.items():
        if query_id not in evidence:
            continue
        kind = line.metadata.kind if line.metadata else None
        with at(path, place):
            text = question_text(line.text)
        questions.append(Question(query_id, text, evidence[query_id], None if kind is None else str(kind)))
    return questions


def _evidence(path: Path, query_ids: Container[str], queries_file: str) -> dict[str, dict[str, int]]:
    """By query id, the grade of each record that is labelled as relevant."""
    evidence: dict[str, dict[str, int]] = {}
    for count, (number, row) in enumerate(lines_of(read_text(path))):
        separator = "\t" if "\t" in row else None
        with at(path, f"line {number}"):
            try:
                query_id, key, score = (cell.strip() for cell in row.strip().split(separator))
                grade = int(score)
            except ValueError:
                is_heading = count == 0 and "query" in row.lower()
                if is_heading:
                    continue
                raise InvalidInput("Expected a query's id, a record's id and a whole number, between tabs.") from None
            if query_id not in query_ids:
                raise InvalidInput(f"The query {query_id!r} is not in {queries_file}. Add it, or remove this line.")
        grades = evidence.setdefault(query_id, {})
        if grade > 0:
            grades[key] = grade
    return evidence
