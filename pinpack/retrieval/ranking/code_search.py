"""The search legs that only a repository needs: definitions, calls, file names and stack frames."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pinpack.retrieval.ranking.legs import NO_LEG, Leg
from pinpack.retrieval.ranking.searcher import Searcher
from pinpack.retrieval.text.code_query import CodeQuery
from pinpack.retrieval.text.code_terms import call_term, definition_terms, name_word_term
from pinpack.retrieval.text.intent import Intent
from pinpack.retrieval.text.parse_query import ParsedQuery
from pinpack.retrieval.text.terms import Sparse, query_vector
from pinpack.retrieval.visibility.columns import Mask, marked_in
from pinpack.retrieval.visibility.files import STEM_START_CHARS
from pinpack.retrieval.visibility.repositories import Repositories
from pinpack.retrieval.visibility.view import View

_DEPTH = 100
# A score of the index is a sum of IDFs. This one counts as a full match, so a name that is defined all over has less.
_FULL_DEFINITION = 14.0
_PREFIX_SHARE = 0.6
_BODY_SHARE = 0.4
_MOST_NAMED_FILES = 20
_LEAST_NAME_MATCH = 0.6


class FileMatch(NamedTuple):
    """How well a file's path matches the query. Each field is a signal, from 0 to 1."""

    file_name: float = 0.0
    whole_file_name: float = 0.0
    named_path: float = 0.0
    frame_file: float = 0.0


class CodeMatches(NamedTuple):
    legs: dict[str, Leg]
    """By the name of the signal that each gives."""
    files: dict[int, FileMatch]
    """By record."""
    stems: dict[str, float]
    """The query's words, with their weights."""


def search_code(searcher: Searcher, repositories: Repositories, parsed: ParsedQuery, code: CodeQuery) -> CodeMatches:
    view = searcher.view
    definitions: Sparse = {}
    for name, weight in code.names.items():
        definitions |= {term: max(weight, definitions.get(term, 0)) for term in definition_terms(name)}
    name_words = {name_word_term(stem): weight for stem, weight in code.stems.items()}
    legs = {
        "defines": _saturated(searcher.search(definitions, _DEPTH), _FULL_DEFINITION),
        "name_words": _relative_to_best(searcher.search(name_words, _DEPTH)),
        "mentions": _relative_to_best(searcher.search(_identifiers_of(parsed, code), _DEPTH)),
        "calls": NO_LEG,
        "frame_line": _frame_lines(view, repositories, code),
    }
    if Intent.CALLERS in parsed.intent and code.names:
        surest = max(code.names.values())
        # Of `client.send`, the last name is the one that is called.
        called = [name for name, weight in code.names.items() if weight == surest and f"{name}." not in parsed.text]
        calls = searcher.search(dict.fromkeys(map(call_term, called), 1.0), _DEPTH)
        legs["calls"] = _relative_to_best(calls)
        if len(calls.slots):  # The callers are asked for, and not the definition.
            legs |= dict.fromkeys(("defines", "name_words"), NO_LEG)
    return CodeMatches(legs, _match_files(view, repositories, code), code.stems)


def _identifiers_of(parsed: ParsedQuery, code: CodeQuery) -> Sparse:
    """The terms of whole identifiers and options. In a long text, those of its first line count for more."""
    in_question = query_vector(parsed.question)
    return {term: 1.0 if term in in_question else _BODY_SHARE for term in parsed.identifiers if term in code.terms}


def files_at(view: View, repositories: Repositories, path: str, among: Mask | None = None) -> list[int]:
    """The visible files, or those `among`, whose paths agree with `path` in the most parts, counted from the end."""
    parts = path.split("/")[::-1]
    view.load_named("part", parts[:1])
    namesakes = repositories.files.by_last_part.get(parts[0], ())
    agreement = {}
    for record in marked_in(repositories.is_member if among is None else among, namesakes):
        own_parts = view.catalog.key_of(record).split("/")[::-1]
        differs = [theirs != ours for theirs, ours in zip(parts, own_parts, strict=False)]
        shared = differs.index(True) if True in differs else len(differs)
        # `site-packages/other/utils.py` is not this project's `src/utils.py`, though a file at the top may be meant.
        if shared > 1 or len(parts) == 1 or len(own_parts) <= 2:
            agreement[record] = shared
    most = max(agreement.values(), default=0)
    return [record for record, shared in agreement.items() if shared == most]


def _match_files(view: View, repositories: Repositories, code: CodeQuery) -> dict[int, FileMatch]:
    files = _match_names(view, repositories, code)
    for path in code.paths:
        records = files_at(view, repositories, path)
        for record in records:
            files[record] = files.get(record, FileMatch())._replace(named_path=1 / len(records))
    for frame in reversed(code.frames):
        for record in files_at(view, repositories, frame.path):
            files[record] = files.get(record, FileMatch())._replace(frame_file=frame.weight)
    return files


def _match_names(view: View, repositories: Repositories, code: CodeQuery) -> dict[int, FileMatch]:
    view.load_named("stem", (stem[:STEM_START_CHARS] for stem in code.stems))
    index = repositories.files
    matched: dict[int, float] = {}
    for stem, weight in sorted(_name_stems(index.by_stem, code).items()):
        for record in marked_in(repositories.is_member, index.by_stem[stem]):
            matched[record] = matched.get(record, 0) + weight
    files = {record: FileMatch(weight / len(index.names[record].stems)) for record, weight in matched.items()}
    whole_names = dict.fromkeys(code.joined_words, 0.5)
    whole_names |= {name.replace("_", "").casefold(): max(weight, 0.5) for name, weight in code.names.items()}
    view.load_named("folded", whole_names)
    for name, weight in whole_names.items():
        for record in marked_in(repositories.is_member, index.by_folded_name.get(name, ())):
            files[record] = files.get(record, FileMatch())._replace(whole_file_name=weight)
    return files


def _name_stems(known: Iterable[str], code: CodeQuery) -> dict[str, float]:
    """The stems of file names that the query has. Names are often cut short: `auth` stands for "authentication"."""
    by_start: dict[str, list[str]] = {}
    for stem in code.stems:
        by_start.setdefault(stem[:STEM_START_CHARS], []).append(stem)
    weights: dict[str, float] = {}
    for stem in known:
        for asked in by_start.get(stem[:STEM_START_CHARS], ()):
            if asked.startswith(stem) or stem.startswith(asked):
                weight = code.stems[asked] * (1 if asked == stem else _PREFIX_SHARE)
                weights[stem] = max(weight, weights.get(stem, 0))
    return weights


def best_named_files(view: View, files: dict[int, FileMatch]) -> list[int]:
    """The files that are candidates for their names alone."""
    named = [record for record, match in files.items() if sum(match) >= _LEAST_NAME_MATCH]
    named.sort(key=lambda record: (-round(sum(files[record]), 6), view.catalog.key_of(record)))
    return named[:_MOST_NAMED_FILES]


def _frame_lines(view: View, repositories: Repositories, code: CodeQuery) -> Leg:
    """The chunk that holds each frame's line."""
    weights: dict[int, float] = {}
    for frame in reversed(code.frames):
        for record in files_at(view, repositories, frame.path):
            slots = view.slots_of(record)
            at = int(np.searchsorted(view.of_chunks("line", slots), frame.line, "right")) - 1
            weights[int(slots[max(at, 0)])] = frame.weight
    slots = np.array(sorted(weights), np.intp)
    return Leg(slots, np.array([weights[slot] for slot in slots.tolist()]))


def _saturated(leg: Leg, full_score: float) -> Leg:
    return Leg(leg.slots, np.minimum(leg.scores / max(full_score, leg.scores.max(initial=0)), 1))


def _relative_to_best(leg: Leg) -> Leg:
    return Leg(leg.slots, leg.scores / max(leg.scores.max(initial=0), 1e-9))
