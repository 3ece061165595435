"""History by the line: the commits that changed the definition which a query asks about."""

import numpy as np

from pinpack.core.links import CHANGES, definition_link, file_names
from pinpack.retrieval.ranking.code_signals import is_trivial_commit
from pinpack.retrieval.ranking.follow_links import Pull, records_linking
from pinpack.retrieval.ranking.searcher import Searcher
from pinpack.retrieval.ranking.timeline import by_time
from pinpack.retrieval.text.code_terms import definitions_in
from pinpack.retrieval.text.intent import LATEST_OR_FIRST, Intent
from pinpack.retrieval.text.parse_query import ParsedQuery
from pinpack.retrieval.text.paths import Role
from pinpack.retrieval.visibility.columns import Floats, Ints, marked_in
from pinpack.retrieval.visibility.view import View

_MOST_DEFINITIONS = 3
_MOST_BEHIND = 2.0
_MOST_COMMITS = 6
_MOST_READ = 40
# These are in log odds, against those of the best match.
_FIRST_COMMIT = -0.5
_FIRST_COMMIT_IF_ASKED_FOR = 3.0
_STEP = 0.4
_STEP_IF_ONE_IS_ASKED_FOR = 2.0
_GAIN_FOR_TOUCHING = 2.0


def history_pulls(searcher: Searcher, parsed: ParsedQuery, slots: Ints, log_odds: Floats) -> list[Pull]:
    """`slots` and `log_odds` are those of all the candidates that match the query at all."""
    view = searcher.view
    if not parsed.intent & (Intent.REASON | Intent.HISTORY) or not parsed.code or not view.repositories:
        return []
    own_odds = dict(zip(slots.tolist(), log_odds.tolist(), strict=True))
    if not view.repositories.has_files:
        return _of_filtered_definitions(searcher, parsed, own_odds)
    roles = view.repositories.files.records["role"][view.record[slots]]
    in_source = np.flatnonzero(roles == Role.SOURCE)
    best = in_source[view.best(slots[in_source], log_odds[in_source].round(6), _MOST_DEFINITIONS)]
    best = best[log_odds[best] >= log_odds[best].max(initial=-np.inf) - _MOST_BEHIND]

    pulls: list[Pull] = []
    for slot, (context, text) in zip(slots[best].tolist(), searcher.texts_at(slots[best]), strict=True):
        names = sorted(definitions_in(context, text))
        named = [name for name in names if name in parsed.code.names]
        file = int(view.record[slot])
        for name in named or names[:_MOST_DEFINITIONS]:
            commits = _commits_changing(searcher, parsed, file, name)
            if named:
                odds = _odds_by_place(parsed, commits, own_odds)
            else:
                # The query doesn't name the definition, so a commit must also match by its own words.
                odds = {each: min(own_odds[each] + _GAIN_FOR_TOUCHING, 0) for each in commits if each in own_odds}
            pulls += (Pull(commit, value, file, f"changed {name}") for commit, value in odds.items())
    return pulls


def _of_filtered_definitions(searcher: Searcher, parsed: ParsedQuery, own_odds: dict[int, float]) -> list[Pull]:
    """The commits that changed a named definition, when the filters leave out all files, as `kinds=["commit"]` does."""
    view = searcher.view
    names = parsed.code.names if parsed.code else {}
    pulls: list[Pull] = []
    for name in [name for name, weight in names.items() if weight == 1][:_MOST_DEFINITIONS]:
        view.load_named("definition", [name])
        commits = records_linking(view, CHANGES, {link for link, _ in view.catalog.definition_links.get(name, ())})
        ordered = by_time(view, commits, _MOST_READ, oldest_first=Intent.FIRST in parsed.intent)
        odds = _odds_by_place(parsed, view.first_slots(ordered).tolist(), own_odds)
        pulls += (Pull(commit, value) for commit, value in odds.items())
    return pulls


def _commits_changing(searcher: Searcher, parsed: ParsedQuery, file: int, name: str) -> list[int]:
    """The first slot of each commit that changed the definition and is not trivial, the newest first."""
    view = searcher.view
    commits = records_linking(view, CHANGES, _links_to(view, file, name))
    source = view.catalog.records["source"]
    commits = commits[source[commits] == source[file]]
    ordered = by_time(view, commits, _MOST_READ, oldest_first=Intent.FIRST in parsed.intent)
    slots = view.first_slots(ordered)
    if Intent.LATEST in parsed.intent:
        return list(map(int, slots))
    texts = searcher.texts_at(slots)
    return [int(slot) for slot, (_, text) in zip(slots, texts, strict=True) if not is_trivial_commit(text)]


def _links_to(view: View, file: int, name: str) -> set[str]:
    """The links to this definition in its file, and in files that are gone, from which it may have moved."""
    assert view.repositories
    own = definition_link(view.catalog.key_of(file), name)
    is_compound = "_" in name.strip("_") or name[1:] != name[1:].lower()
    if not is_compound:  # Many files have a `get` or an `__init__`.
        return {own}
    links = {own}
    view.load_named("definition", [name])
    definitions = view.catalog.definition_links.get(name, ())
    view.load_named("part", (path.rpartition("/")[2] for _, path in definitions))
    for link, path in definitions:
        namesakes = view.repositories.files.by_last_part.get(path.rpartition("/")[2], ())
        present = [view.catalog.key_of(record) for record in marked_in(view.repositories.is_current, namesakes)]
        if file_names(path)[0] not in {file_names(key)[0] for key in present}:
            links.add(link)
    return links


def _odds_by_place(parsed: ParsedQuery, commits: list[int], own_odds: dict[int, float]) -> dict[int, float]:
    """Commits that match the query come first, then the one that brought the definition in, then the newest."""
    asks_for_one = bool(parsed.intent & LATEST_OR_FIRST)
    if not asks_for_one:
        commits = [*commits[-1:], *commits[:-1]]
        commits.sort(key=lambda commit: -round(own_odds.get(commit, -np.inf), 6))
    first = _FIRST_COMMIT_IF_ASKED_FOR if Intent.HISTORY in parsed.intent else _FIRST_COMMIT
    step = _STEP_IF_ONE_IS_ASKED_FOR if asks_for_one else _STEP
    return {commit: first - step * place for place, commit in enumerate(commits[:_MOST_COMMITS])}
