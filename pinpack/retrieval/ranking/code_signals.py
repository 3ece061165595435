"""What is known of a candidate that is a file or a commit of a repository. docs/ranking.md lists the signals."""

import re
from itertools import pairwise

import numpy as np

from pinpack.retrieval.ranking.code_search import CodeMatches, FileMatch
from pinpack.retrieval.ranking.legs import best_scores
from pinpack.retrieval.ranking.searcher import Searcher
from pinpack.retrieval.text.intent import VERSION, Intent
from pinpack.retrieval.text.languages import STOP_WORDS
from pinpack.retrieval.text.parse_query import ParsedQuery
from pinpack.retrieval.text.paths import Role
from pinpack.retrieval.visibility.columns import Floats, Ints, Mask
from pinpack.retrieval.visibility.repositories import Repositories

_ROLE_SIGNALS = {
    Role.TEST: "is_test",
    Role.EXAMPLE: "is_example",
    Role.VENDORED: "is_vendored",
    Role.CONFIGURATION: "is_configuration",
    Role.DOCUMENTATION: "is_documentation",
    Role.CHANGELOG: "is_changelog",
    Role.COMMIT: "is_commit",
}
# A role that a query asks for loses its usual handicap, and gains this much of the weight of `asked_for`.
_ASKED_FOR: dict[Intent, dict[Role, float]] = {
    Intent.TESTS: {Role.TEST: 1.0},
    Intent.EXAMPLES: {Role.EXAMPLE: 1.0, Role.DOCUMENTATION: 0.8},
    Intent.DOCUMENTATION: {Role.DOCUMENTATION: 0.8, Role.EXAMPLE: 0.0, Role.CONFIGURATION: 0.0},
    Intent.CONFIGURATION: {Role.CONFIGURATION: 0.5},
    Intent.VENDORED: {Role.VENDORED: 1.0},
    Intent.REASON: {Role.DOCUMENTATION: 0.4, Role.CHANGELOG: 0.4, Role.COMMIT: 0.4},
    Intent.RELEASE: {Role.CHANGELOG: 1.5, Role.COMMIT: 0.4},
    Intent.HISTORY: {Role.COMMIT: 1.2, Role.CHANGELOG: 1.0},
    Intent.OUTCOME: {Role.COMMIT: 0.0, Role.CHANGELOG: 0.0},
}
# The text of only this many candidates is read.
_READ_CHUNKS = 50
_GENERATED = re.compile(r"(?i)@generated|\b(?:auto-?generated|(?:code|file|automatically) generated)\b|\bdo not edit\b")
_TRIVIAL_COMMIT = re.compile(
    r"(?i)\W*(?:merge (?:branch|remote|pull request #\d+ from \S+\s*(?:Files:|$))|bump|wip\b|(?:chore|build)\(deps"
    r"|(?:\w+\W+){0,3}(?:typos?|whitespace|linting|formatting|spelling|gofmt|rustfmt)\b|update \S+\s*(?:\(#\d+\))?\n)"
)
_INLINE_TEST = re.compile(r'(?m)^\s*(?:#\[(?:\w+::)?test\]|#\[cfg\(test\)\]|test ".*" \{)')
_OLDER_FOLDER = re.compile(r"(?P<parent>.*?)/_?(?P<name>v(?P<version>\d{1,3})|legacy|deprecated|old)/")
_TEST_AFFIX = re.compile(r"^tests?|(?:tests?|spec|suite)$")
_MOST_FOLDER_WORDS = 2
_WORD = re.compile(r"\w+")


def code_signals(
    searcher: Searcher,
    repositories: Repositories,
    parsed: ParsedQuery,
    found: CodeMatches,
    slots: Ints,
    general: dict[str, Floats],
) -> dict[str, Floats]:
    """`general` has the signals that every kind of record gets. The new ones are 0 outside a repository."""
    view = searcher.view
    records = view.record[slots]
    is_member = repositories.is_member[records]
    signals = {name: best_scores(slots, [leg]) for name, leg in found.legs.items()}
    signals["asked_definition"] = signals["defines"] * _share_of_names(parsed)
    signals["in_repository"] = np.ones(len(slots))
    strength = general["words"] + 3 * general["meaning"]
    signals |= _file_evidence(searcher, records, general["meaning"], strength)
    signals |= _path_signals(repositories, found, records)
    role = repositories.files.records["role"][records]
    signals["is_superseded"] = _is_superseded(searcher, parsed, records)
    signals["file_tests"] = _best_of_its_tests(repositories, records, role, signals["file_total"])

    strength_as_code = (strength + signals["defines"] + 2 * signals["calls"]) * is_member
    strongest = view.best(slots, strength_as_code.round(6), _READ_CHUNKS)
    signals |= _text_signals(searcher, parsed, slots, role, strongest)
    role = np.where(_is_generated(searcher, records, role, strongest), Role.VENDORED, role)
    role = np.where(_is_inline_test(searcher, slots, role, strongest), Role.TEST, role)
    signals |= _role_signals(parsed.intent, role)
    # A file's author and time are those of its last change, which say nothing of most of its lines.
    signals["commit_author"] = general["named_author"] * (role == Role.COMMIT)
    signals["commit_date"] = general["named_date"] * (role == Role.COMMIT)
    return {name: values * is_member for name, values in signals.items()}


def is_trivial_commit(message: str) -> bool:
    return _TRIVIAL_COMMIT.match(message) is not None


def _share_of_names(parsed: ParsedQuery) -> float:
    """How much of the question is names of code. It is 1 for "show me `parse_header`"."""
    names = parsed.code.names if parsed.code else {}
    weights = [names.get(word, 0) for word in parsed.telling_words]
    return (sum(weights) / len(weights)) ** 2 if weights else 0.0


def _file_evidence(searcher: Searcher, records: Ints, meaning: Floats, strength: Floats) -> dict[str, Floats]:
    """What all the matches in a file say for each of them."""
    begins_file = np.diff(records, prepend=-1) != 0
    starts = np.flatnonzero(begins_file)
    file_of = np.cumsum(begins_file) - 1
    order = np.lexsort((-strength, file_of))
    place = np.arange(len(records)) - starts[file_of]
    # A file's further matches count at a falling weight.
    total = np.add.reduceat(strength[order] / (1 + place), starts)
    tokens = searcher.view.tokens_of(records[starts])
    by_file = {
        "file_total": total / max(total.max(initial=0), 1e-9),
        "file_meaning": np.maximum.reduceat(meaning, starts),
        "file_size": np.log(np.clip(tokens, 100, 50_000) / 2000),
    }
    return {name: values[file_of] for name, values in by_file.items()}


def _path_signals(repositories: Repositories, found: CodeMatches, records: Ints) -> dict[str, Floats]:
    files, file_of = np.unique(records, return_inverse=True)
    matches = np.array([found.files.get(record, FileMatch()) for record in files.tolist()], float)
    signals = dict(zip(FileMatch._fields, matches.reshape(-1, len(FileMatch._fields))[file_of].T, strict=True))
    folder_words = [_folder_words(repositories, found, record) for record in files.tolist()]
    return signals | {"folder_name": np.array(folder_words, float)[file_of]}


def _folder_words(repositories: Repositories, found: CodeMatches, record: int) -> float:
    name = repositories.files.names.get(record)
    if name is None:
        return 0
    return min(sum(found.stems.get(stem, 0) for stem in sorted(name.folder_stems)), _MOST_FOLDER_WORDS)


def _is_superseded(searcher: Searcher, parsed: ParsedQuery, records: Ints) -> Floats:
    """Whether a file is in a folder such as `legacy`, or in `v3` beside a `v4`, that the query doesn't name."""
    files, file_of = np.unique(records, return_inverse=True)
    folders = [_OLDER_FOLDER.match(searcher.view.catalog.key_of(record)) for record in files.tolist()]
    newest: dict[str, int] = {}
    for match in filter(None, folders):
        newest[match["parent"]] = max(int(match["version"] or 0), newest.get(match["parent"], 0))
    is_superseded = np.zeros(len(files))
    for at, folder in enumerate(folders):
        if folder and folder["name"] not in parsed.question:
            is_superseded[at] = not folder["version"] or int(folder["version"]) < newest[folder["parent"]]
    values: Floats = is_superseded[file_of]
    return values


def _best_of_its_tests(repositories: Repositories, records: Ints, role: Ints, file_total: Floats) -> Floats:
    """A report reads much like the test of what it is about, and a test's file is named after the file it tests."""
    files, first_at, file_of = np.unique(records, return_index=True, return_inverse=True)
    names = [repositories.files.names.get(record) for record in files.tolist()]
    by_tested_name: dict[str, float] = {}
    for name, at in zip(names, first_at.tolist(), strict=True):
        if name and role[at] == Role.TEST:
            tested = _TEST_AFFIX.sub("", name.folded)
            by_tested_name[tested] = max(file_total[at], by_tested_name.get(tested, 0))
    of_tests = np.array([by_tested_name.get(name.folded, 0) if name else 0 for name in names], float)
    values: Floats = of_tests[file_of] * (role == Role.SOURCE)
    return values


def _text_signals(searcher: Searcher, parsed: ParsedQuery, slots: Ints, role: Ints, read: Ints) -> dict[str, Floats]:
    signals = {name: np.zeros(len(slots)) for name in ("phrase", "named_release", "is_trivial")}
    asked_pairs = {pair for pair in _word_pairs(parsed.text) if not STOP_WORDS.issuperset(pair)}
    versions = set(VERSION.findall(parsed.question))
    for at, (_, text) in zip(read.tolist(), searcher.texts_at(slots[read]), strict=True):
        if asked_pairs:
            signals["phrase"][at] = np.log1p(len(asked_pairs.intersection(_word_pairs(text))))
        signals["is_trivial"][at] = role[at] == Role.COMMIT and is_trivial_commit(text)
    if versions and Intent.RELEASE in parsed.intent:
        in_changelog = np.flatnonzero(role == Role.CHANGELOG)
        for at, (context, text) in zip(in_changelog.tolist(), searcher.texts_at(slots[in_changelog]), strict=True):
            signals["named_release"][at] = not versions.isdisjoint(_versions_in_headings(context, text))
    return signals


def _versions_in_headings(context: str, text: str) -> list[str]:
    """A line with a version near its start is a changelog's heading, unless it defines a link: `[1.2]: URL`."""
    headings = [line for line in text.split("\n") if VERSION.search(line[:20]) and "]: " not in line]
    return VERSION.findall("\n".join([context, *headings]))


def _word_pairs(text: str) -> "pairwise[tuple[str, str]]":
    return pairwise(_WORD.findall(text.lower()))


def _is_generated(searcher: Searcher, records: Ints, role: Ints, read: Ints) -> Mask:
    """Whether each candidate's file says in its first lines that a program wrote it."""
    view = searcher.view
    files = np.unique(records[read][role[read] == Role.SOURCE])
    openings = searcher.texts_at(view.first_slots(files))
    is_generated = [bool(_GENERATED.search(text[:300])) for _, text in openings]
    return np.isin(records, files[np.array(is_generated, bool)])


def _is_inline_test(searcher: Searcher, slots: Ints, role: Ints, read: Ints) -> Mask:
    """Rust and Zig keep tests in the file of what they test."""
    is_test = np.zeros(len(slots), bool)
    read = read[role[read] == Role.SOURCE]
    for at, (context, text) in zip(read.tolist(), searcher.texts_at(slots[read]), strict=True):
        is_test[at] = " tests." in context or bool(_INLINE_TEST.search(text[:200]))
    return is_test


def _role_signals(intent: Intent, role: Ints) -> dict[str, Floats]:
    asked: dict[Role, float] = {}
    for each in intent:
        for asked_role, share in _ASKED_FOR.get(each, {}).items():
            asked[asked_role] = max(share, asked.get(asked_role, 0))
    signals = {"asked_for": np.zeros(len(role))}
    for each_role, name in _ROLE_SIGNALS.items():
        has_role = role == each_role
        signals[name] = has_role * (0.0 if each_role in asked else 1.0)
        signals["asked_for"] += has_role * asked.get(each_role, 0)
    return signals
