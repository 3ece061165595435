"""From a path to sets of questions. The kinds of input are told apart by what they hold."""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from pinpack.core.errors import InvalidInput
from pinpack.core.hashing import digest
from pinpack.core.validation import check_name, check_names, check_text
from pinpack.evals.datasets.beir import is_beir, read_beir
from pinpack.evals.datasets.conversations import read_locomo, read_longmemeval
from pinpack.evals.datasets.files import at, json_lines, parse_json, question_text, read_text, shaped
from pinpack.evals.datasets.types import Corpus, Lines, Question, QuestionSet, pooled


class _OwnLines(msgspec.Struct, forbid_unknown_fields=True):
    start: int
    end: int | None = None
    key: str | None = None
    path: str | None = None


class _OwnQuestion(msgspec.Struct):
    question: str
    evidence: list[str] | str = []
    kind: str | None = None
    id: str | int | None = None
    must_contain: list[str] | str = []
    lines: list[_OwnLines] | _OwnLines = []
    unanswerable: bool = False


def load_sets(*paths: str | os.PathLike[str]) -> list[QuestionSet]:
    sets: dict[str, QuestionSet] = {}
    for given in paths:
        path = Path(os.path.expanduser(given))
        found = _in_folder(path) if os.path.isdir(path) else [_in_file(path)]
        for question_set in found:
            if question_set.name in sets:
                raise InvalidInput(
                    f"Two sets are called {question_set.name!r}. Rename one, or evaluate them in two runs."
                )
            sets[question_set.name] = question_set
    return list(sets.values())


def holds_sets(folder: Path) -> bool:
    """Whether there is a BEIR corpus in the folder, or in the two levels below it."""
    return bool(_corpora(folder)) or any(_corpora(child) for child in _children(folder))


def _in_folder(folder: Path) -> list[QuestionSet]:
    own_corpora = _corpora(folder)
    if own_corpora:
        return [_beir_set(folder, own_corpora)]
    sets = []
    for child in _children(folder):
        corpora = _corpora(child)
        if corpora:
            sets.append(_beir_set(child, corpora))
    if not sets:
        raise InvalidInput(
            f"{folder} holds no corpus.jsonl, nor do the two levels below it. Name a BEIR folder, a folder of them, "
            "or a file of questions."
        )
    return sets


def _beir_set(folder: Path, corpora: Iterable[Path]) -> QuestionSet:
    return pooled(_name(folder), (read_beir(corpus, _name(corpus)) for corpus in corpora))


def _corpora(folder: Path) -> list[Path]:
    """The BEIR folders that make `folder` one set: itself, or its children. A mix of corpora and sets gives none."""
    with at(folder):
        if is_beir(folder):
            return [folder]
        corpora = []
        for child in _children(folder):
            if is_beir(child):
                corpora.append(child)
            elif any(is_beir(grandchild) for grandchild in _children(child)):
                return []
        return corpora


def _children(folder: Path) -> list[Path]:
    with at(folder):
        return sorted(child for child in folder.iterdir() if child.is_dir() and not child.name.startswith("."))


def _name(folder: Path) -> str:
    return os.path.basename(os.path.abspath(folder))


def _in_file(path: Path) -> QuestionSet:
    text = read_text(path)
    if not text.lstrip().startswith("["):
        return _own_questions(json_lines(text, path, _OwnQuestion), path)
    entries = parse_json(text, path)
    fields = entries[0] if entries and isinstance(entries[0], dict) else {}
    if "conversation" in fields or "qa" in fields:
        return read_locomo(entries, path)
    if "haystack_sessions" in fields:
        return read_longmemeval(entries, path)
    places = {f"entry {number}": entry for number, entry in enumerate(entries, 1)}
    questions = ((place, shaped(entry, _OwnQuestion, path, place)) for place, entry in places.items())
    return _own_questions(questions, path)


def _own_questions(lines: Iterable[tuple[str, _OwnQuestion]], path: Path) -> QuestionSet:
    questions = []
    places: dict[str, str] = {}
    for place, line in lines:
        with at(path, place):
            text = question_text(line.question)
            # The default id is not the line's number: runs are compared by id, also after the file has grown.
            id = digest(text).hex()[:8] if line.id is None else check_name(str(line.id), "id")
            if id in places:
                raise InvalidInput(f"This repeats {places[id]}. Remove one, or give each an id of its own.")
            questions.append(_own_question(id, text, line))
        places[id] = f"{path}, {place}"
    if not questions:
        raise InvalidInput(f'{path} holds no questions. Write one a line: {{"question": "…", "evidence": ["a key"]}}.')
    return QuestionSet(path.stem, [Corpus(path.stem, None, questions, places)])


def _own_question(id: str, text: str, line: _OwnQuestion) -> Question:
    spans = tuple(map(_own_lines, line.lines if isinstance(line.lines, list) else [line.lines]))
    keys = [*check_names(line.evidence, "evidence"), *(span.key for span in spans)]
    literals = (line.must_contain,) if isinstance(line.must_contain, str) else tuple(line.must_contain)
    for literal in literals:
        if not check_text(literal, "must_contain").strip():
            raise InvalidInput("A text in must_contain is blank, so every pack would hold it. Remove it.")
    if line.unanswerable and (keys or literals):
        raise InvalidInput("The question is unanswerable, and yet has evidence or an answer. Remove one or the other.")
    if not (line.unanswerable or keys or literals):
        raise InvalidInput(
            'The evidence is empty. List the keys or paths of the records that answer the question, give "lines" or '
            '"must_contain", or say "unanswerable": true.'
        )
    kind = check_name(line.kind, "kind") if line.kind else None
    return Question(id, text, dict.fromkeys(keys, 1), kind, literals, spans)


def _own_lines(span: _OwnLines) -> Lines:
    if (span.key is None) == (span.path is None):
        raise InvalidInput('Lines need either a key or a path. Write them like {"path": "a.py", "start": 3, "end": 9}.')
    end = span.start if span.end is None else span.end
    if not 1 <= span.start <= end:
        raise InvalidInput(f"The lines run from {span.start} to {end}. Count from 1, and end at the start or after it.")
    return Lines(check_name(span.key or span.path, "The key or path of lines"), span.start, end)
