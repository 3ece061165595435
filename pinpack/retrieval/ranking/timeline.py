"""Answers that are found by time: the latest or first of something, and how a thread ended."""

from functools import partial

import numpy as np

from pinpack.core.links import CHANGES, file_names
from pinpack.retrieval.ranking.code_search import files_at
from pinpack.retrieval.ranking.days import in_any_zone, is_in_period, spans_of
from pinpack.retrieval.ranking.follow_links import Pull, records_linking
from pinpack.retrieval.ranking.searcher import Searcher
from pinpack.retrieval.ranking.signals import by_named_author
from pinpack.retrieval.text.intent import LATEST_OR_FIRST, VERSION, Intent, intent_of, kinds_named
from pinpack.retrieval.text.parse_query import ParsedQuery
from pinpack.retrieval.text.paths import Role
from pinpack.retrieval.visibility.columns import Floats, Ints
from pinpack.retrieval.visibility.view import Focus, View

# The log odds here are against those of the best match by words and meaning.
_LISTED = 10
_LIST_LEAD = 8.0
_LIST_STEP = 0.2
_FILE_HISTORY_STEP = 1.5
_THREAD_END_LEADS = (1.5, 0.5, -0.8)
_ON_TOPIC = -2.5
# The end of a longer thread, such as a whole channel, says nothing of a topic that came up in it.
_LONGEST_THREAD = 60
_CHANGELOG_OPENING_CHUNKS = 12


def timeline_pulls(searcher: Searcher, parsed: ParsedQuery, slots: Ints, log_odds: Floats) -> list[Pull]:
    """`slots` and `log_odds` are those of the candidates that were kept."""
    view = searcher.view
    if parsed.periods and not parsed.telling_words and not parsed.authors:
        return _threads_of_period(view, parsed)
    if not parsed.intent & (LATEST_OR_FIRST | Intent.OUTCOME | Intent.HISTORY):
        return []
    file_commits = _commits_of_named_files(view, parsed)
    if len(file_commits) and not parsed.telling_words:
        step = _FILE_HISTORY_STEP if parsed.intent & LATEST_OR_FIRST else _LIST_STEP
        return _listed(view, parsed, file_commits, step)
    if not parsed.intent & (LATEST_OR_FIRST | Intent.OUTCOME):
        return []
    if not parsed.telling_words and Intent.RELEASE in parsed.intent:
        return _newest_release(searcher) if Intent.LATEST in parsed.intent else []
    if not _has_topic(parsed) and not (parsed.code and parsed.code.paths):
        kinds = tuple(kinds_named(parsed.question))
        focus = Focus(parsed.authors or None, in_any_zone(spans_of(parsed.periods)), kinds)
        passes = partial(is_in_period, view, parsed) if parsed.periods else None
        view.load_first(focus, _LISTED, oldest_first=Intent.FIRST in parsed.intent, passes=passes)
        return _listed(view, parsed, _records_of_kinds(view, kinds), _LIST_STEP)
    return _end_of_thread(view, parsed, slots, log_odds) or _commits_on_topic(view, parsed, slots, log_odds)


def _has_topic(parsed: ParsedQuery) -> bool:
    """In "Bring me up to date: what are the latest commits?", the words before the colon are no topic."""
    lead_in, _, asked = parsed.question.rpartition(": ")
    asks_for_a_list = bool(lead_in) and Intent.HISTORY in intent_of(asked) and "commits" in asked
    return any(word in asked or not asks_for_a_list for word in parsed.telling_words)


def by_time(view: View, records: Ints, count: int, *, oldest_first: bool = False) -> Ints:
    time = view.catalog.records["time"][records]
    order = view.best(view.first_slots(records), (-time if oldest_first else time).astype(float), count)
    return records[order]


def _listed(view: View, parsed: ParsedQuery, records: Ints, step: float) -> list[Pull]:
    """The newest or oldest of these records that are by the named authors and of the named days."""
    if parsed.authors:
        records = records[by_named_author(view, parsed, records)]
    if parsed.periods:
        records = records[is_in_period(view, parsed, records)]
    ordered = by_time(view, records, _LISTED, oldest_first=Intent.FIRST in parsed.intent)
    return [Pull(_opening(view, record), _LIST_LEAD - step * place) for place, record in enumerate(ordered)]


def _records_of_kinds(view: View, kinds: tuple[str, ...]) -> Ints:
    return view.records_with("kind", view.catalog.kinds.numbers_of(kinds))


def _commits_of_named_files(view: View, parsed: ParsedQuery) -> Ints:
    if not parsed.code or not view.repositories:
        return np.empty(0, np.intp)
    among = view.repositories.is_current
    files = [record for path in parsed.code.paths for record in files_at(view, view.repositories, path, among)]
    return records_linking(view, CHANGES, {file_names(view.catalog.key_of(record))[0] for record in files})


def _newest_release(searcher: Searcher) -> list[Pull]:
    """The first section with a version in its heading, in each changelog."""
    view = searcher.view
    if not view.repositories:
        return []
    view.load_named("role", [Role.CHANGELOG.name])
    roles = view.repositories.files.records["role"][: len(view.current)]
    changelogs = np.flatnonzero(view.repositories.is_member & (roles == Role.CHANGELOG))
    pulls = []
    for place, record in enumerate(by_time(view, changelogs, 3)):
        opening = view.slots_of(record)[:_CHANGELOG_OPENING_CHUNKS]
        for slot, (context, text) in zip(opening.tolist(), searcher.texts_at(opening), strict=True):
            if VERSION.search(context) or VERSION.search(text.strip()[:30]):
                pulls.append(Pull(slot, _LIST_LEAD - place * _FILE_HISTORY_STEP))
                break
    return pulls


def _threads_of_period(view: View, parsed: ParsedQuery) -> list[Pull]:
    """For "what was discussed on that day": the first mail or ticket of each thread in the period."""
    kinds = ("commit",) if Intent.HISTORY in parsed.intent else ("mail", "ticket")
    view.load_first(Focus(times=in_any_zone(spans_of(parsed.periods)), kinds=kinds), None)
    records = _records_of_kinds(view, kinds)
    records = records[is_in_period(view, parsed, records)]
    records = records[np.argsort(view.catalog.records["place"][records])]
    thread = view.catalog.records["thread"][records]
    is_first_of_thread = (thread < 0) | (np.diff(thread, prepend=-1) != 0)
    ordered = by_time(view, records[is_first_of_thread], 3 * _LISTED)
    return [Pull(_opening(view, record), _LIST_LEAD) for record in ordered]


def _end_of_thread(view: View, parsed: ParsedQuery, slots: Ints, log_odds: Floats) -> list[Pull]:
    """The last records of the best match's thread, or its first."""
    if not len(slots):
        return []
    catalog = view.catalog
    best = view.record[slots[view.best(slots, log_odds.round(6), 1)[0]]]
    thread = catalog.records["thread"][best]
    is_chat = catalog.kinds.values[catalog.records["kind"][best]] not in ("mail", "ticket")
    if thread < 0 or (is_chat and "thread" not in parsed.question):
        return []
    view.load_first(Focus(thread=catalog.threads.values[thread]), _LONGEST_THREAD + 1)
    records = catalog.reading_order.of_thread(thread)
    records = records[view.shows(records)]
    if len(records) > _LONGEST_THREAD:
        return []
    if parsed.authors:
        is_named = by_named_author(view, parsed, records)
        if is_named.any():
            records = records[is_named]
    ends = records.tolist() if Intent.FIRST in parsed.intent else records[::-1].tolist()
    return [Pull(_opening(view, record), lead) for record, lead in zip(ends, _THREAD_END_LEADS, strict=False)]


def _commits_on_topic(view: View, parsed: ParsedQuery, slots: Ints, log_odds: Floats) -> list[Pull]:
    """The newest or oldest among the commits that match well."""
    is_commit = view.of_records("kind", slots) == view.catalog.kinds.numbers.get("commit", -1)
    if Intent.HISTORY not in parsed.intent or not is_commit.any():
        return []
    is_good = is_commit & (log_odds >= log_odds[is_commit].max() + _ON_TOPIC)
    commits = np.unique(view.record[slots[is_good]])
    ordered = by_time(view, commits, len(_THREAD_END_LEADS), oldest_first=Intent.FIRST in parsed.intent)
    return [Pull(_opening(view, record), lead) for record, lead in zip(ordered, _THREAD_END_LEADS, strict=False)]


def _opening(view: View, record: int) -> int:
    """The slot of the record's first chunk that is not a quote."""
    slots = view.slots_of(record)
    return int(slots[np.argmin(view.of_chunks("quoted", slots))])
