"""Finding in an open store the records that questions name."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from pinpack.core.errors import InvalidInput
from pinpack.core.records import Record
from pinpack.evals.datasets.types import Corpus, Lines, Question

_HASH = re.compile(r"(?:commit )?([0-9a-f]{7,64})")
_KEYS_SHOWN = 3


def questions_by_key(corpus: Corpus, records: Mapping[str, Record]) -> list[Question]:
    """The corpus's questions, with a key in place of each path, title or short hash. `records` goes by key."""
    if corpus.tree:
        # Ingest leaves out a few files that git tracks, such as those for secrets. Nobody could mend such a label.
        return [question for question in corpus.questions if question.evidence.keys() <= records.keys()]
    questions = []
    for question in corpus.questions:
        try:
            evidence = {_key_of(name, records): grade for name, grade in question.evidence.items()}
            lines = tuple(_lines_by_key(span, records) for span in question.lines)
        except InvalidInput as error:
            raise InvalidInput(f"{corpus.places.get(question.id, question.id)}: {error}") from error
        questions.append(replace(question, evidence=evidence, lines=lines))
    return questions


def text_of(span: Lines, text: str) -> str:
    return "\n".join(text.split("\n")[span.start - 1 : span.end])


def _lines_by_key(span: Lines, records: Mapping[str, Record]) -> Lines:
    record = records[_key_of(span.key, records)]
    if not text_of(span, record.text).strip():
        count = record.text.rstrip().count("\n") + 1
        raise InvalidInput(
            f"{span.key!r} has {count:,} lines, and no text in lines {span.start}-{span.end}. Correct the numbers."
        )
    return replace(span, key=record.key)


def _key_of(name: str, records: Mapping[str, Record]) -> str:
    if name in records:
        return name
    path = name.removeprefix("./")
    commit = _HASH.fullmatch(name)
    # From the most exact reading to the least. A file's title is its path, as the heading in a pack shows it.
    readings: list[Callable[[Record], object]] = [
        lambda record: record.title == path,
        lambda record: record.key.endswith(f"/{path}"),
        lambda record: commit and record.kind == "commit" and record.key.rpartition("@")[2].startswith(commit[1]),
    ]
    for is_meant in readings:
        keys = sorted(key for key, record in records.items() if is_meant(record))
        if len(keys) == 1:
            return keys[0]
        if keys:
            shown = ", ".join(map(repr, keys[:_KEYS_SHOWN]))
            raise InvalidInput(f"{name!r} fits {len(keys):,} records, such as {shown}. Give the whole key.")
    raise InvalidInput(
        f"the store has no current record with the key {name!r}, nor with that path, or none that the caller may read. "
        "`pinpack search` shows keys."
    )
