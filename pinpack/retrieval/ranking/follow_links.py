"""Following links from the best hits to records that may share no word with the query."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pinpack.core.links import CHANGES, IS, KEY, MENTIONS, REPLIES_TO, WHOLE, describe_link, linked_records
from pinpack.retrieval.ranking.searcher import Searcher
from pinpack.retrieval.visibility.columns import Ints, rows_with
from pinpack.retrieval.visibility.view import View

_HOPS = 2
# Costs are in log odds. A reply, or a file that a commit changed, says less about a hit than what the hit cites does.
_HOP_COST = 1.0
_WEAK_HOP_COST = 2.5
_WEAK_RELATIONS = frozenset((CHANGES, REPLIES_TO))
_MOST_COST = 4.5
_OPENING_CHUNKS = 3
_NEAR_CHUNKS = 2
# From a passage with links to more records than this, only those that match the query are followed.
_FEW_LINKS = 3

_Bearers = dict[tuple[int, str], int]
"""The records that carry one name: from each record and its relation, to the position of the chunk with the link."""


class Pull(NamedTuple):
    """A chunk that a link leads to, or one from which links are followed."""

    slot: int
    log_odds: float
    via_record: int = -1
    via: str = ""


class _Arrival(NamedTuple):
    record: int
    pull: Pull
    slots: list[int]
    """The chunks that are taken, from the pull's slot on."""
    is_telling: bool
    """The link alone is reason enough to show the record."""


def pulled_by(searcher: Searcher, seeds: Sequence[Pull], matching: set[int], *, asks_why: bool) -> list[Pull]:
    """`seeds` come best first, and `matching` are the records that match the query by themselves.

    Only visible records are reached, or led through.
    """
    view = searcher.view
    if not view.may_have_links or not seeds:
        return []
    least_log_odds = seeds[0].log_odds - _MOST_COST
    reached = {int(view.record[seed.slot]) for seed in seeds}
    pulls: list[Pull] = []
    frontier = seeds
    for _ in range(_HOPS):
        best: dict[int, _Arrival] = {}
        for arrival in _hop(searcher, frontier, asks_why=asks_why):
            if arrival.record in reached or arrival.pull.log_odds < least_log_odds:
                continue
            if not arrival.is_telling and arrival.record not in matching:
                continue
            known = best.get(arrival.record)
            if known is None or _precedence(view, arrival.pull) > _precedence(view, known.pull):
                best[arrival.record] = arrival
        for _, pull, slots, _ in best.values():
            for step, slot in enumerate(slots):
                pulls.append(pull._replace(slot=slot, log_odds=pull.log_odds - step * _HOP_COST))
        reached |= best.keys()
        frontier = [arrival.pull for arrival in best.values()]
    return pulls


def _precedence(view: View, pull: Pull) -> tuple[float, str, str, int]:
    """Ties between two ways to a record are broken by names, and never by the order of loading."""
    via_key = view.catalog.key_of(pull.via_record)
    return round(pull.log_odds, 6), via_key, pull.via, -pull.slot


def _hop(searcher: Searcher, frontier: Sequence[Pull], *, asks_why: bool) -> Iterator[_Arrival]:
    """Each record that is one link away from the frontier."""
    view = searcher.view
    links_of_each = [_links_at(searcher, start.slot) for start in frontier]
    bearers = _bearers_of(view, {name for links in links_of_each for _, name in links})
    for start, links in zip(frontier, links_of_each, strict=True):
        origin = int(view.record[start.slot])
        ends = []
        for ours, name in links:
            others = {bearer: position for bearer, position in bearers[name].items() if bearer[0] != origin}
            if ours != IS and name.startswith(KEY):
                others |= {(record, IS): WHOLE for record in _current_of_key(view, name.removeprefix(KEY))}
            for record, theirs in linked_records(ours, name, others):
                ends.append((record, others[record, theirs], name, (ours, theirs)))

        # The more records a chunk is linked to, the less each of them says about it.
        linked = len({record for record, *_ in ends})
        crowding = math.log(linked or 1) / 2
        for record, position, name, relations in ends:
            slots = view.slots_of(record)
            if not len(slots):
                continue
            if CHANGES in relations and linked > _FEW_LINKS:
                continue  # Most commits of a file have nothing to do with this part of it.
            in_repository = _are_of_a_repository(view, origin, record)
            if in_repository and relations == (IS, MENTIONS) and name.startswith(("file:", "url:")):
                continue  # A table of contents that lists the file says nothing of this passage.
            is_weak = not _WEAK_RELATIONS.isdisjoint(relations)
            cost = crowding + (_WEAK_HOP_COST if is_weak else _HOP_COST)
            slots = slots[_place_of(view, slots, position) :]
            pull = Pull(int(slots[0]), start.log_odds - cost, origin, describe_link(name, relations))
            takes_opening = position == WHOLE and not is_weak
            taken = slots[: _OPENING_CHUNKS if takes_opening else 1].tolist()
            # Links are everywhere in a repository, so there a link alone is enough only if the query asks why.
            is_routine = is_weak or in_repository
            may_give_reason = asks_why and not (in_repository and name.startswith("url:"))
            is_telling = linked <= _FEW_LINKS and (may_give_reason or not is_routine)
            yield _Arrival(record, pull, taken, is_telling)


def _are_of_a_repository(view: View, *records: int) -> bool:
    return view.repositories is not None and bool(view.repositories.is_member[list(records)].all())


def _links_at(searcher: Searcher, slot: int) -> list[tuple[str, str]]:
    """A chunk's links as (relation, name): those of its whole record, and those found in its passage."""
    view = searcher.view
    catalog = view.catalog
    record = view.record[slot]
    rows = catalog.link_rows(record)
    links = [(IS, KEY + catalog.key_of(record))]
    positions = {WHOLE, *_passage_positions(searcher, slot)} if rows else set()
    for row in rows:
        if catalog.links["position"][row] in positions:
            relation = catalog.relations.values[catalog.links["relation"][row]]
            links.append((relation, catalog.link_names.values[catalog.links["name"][row]]))
    return links


def _passage_positions(searcher: Searcher, slot: int) -> list[int]:
    """The positions of the chunk and of those near it that are in the same section or definition."""
    view = searcher.view
    of_record = view.slots_of(view.record[slot])
    place = int(np.searchsorted(of_record, slot))
    first = max(place - _NEAR_CHUNKS, 0)
    near = of_record[first : place + _NEAR_CHUNKS + 1]
    contexts = [context for context, _ in searcher.texts_at(near)]
    own = contexts[place - first]
    positions: list[int] = view.of_chunks("position", near[[context == own for context in contexts]]).tolist()
    return positions


def records_linking(view: View, relation: str, names: set[str]) -> Ints:
    """The visible records that have this relation to one of the names."""
    bearers = _bearers_of(view, names).values()
    linking = {record for of_name in bearers for record, theirs in of_name if theirs == relation}
    records = np.array(sorted(linking), np.intp)
    return records[view.shows(records)]


def _bearers_of(view: View, names: set[str]) -> dict[str, _Bearers]:
    """The current records that carry each of these names."""
    view.load_named("link", names)
    catalog = view.catalog
    known_links = np.searchsorted(catalog.links["record"], np.int32(len(view.current)))
    wanted = np.array(catalog.link_names.numbers_of(names), np.intp)
    rows = rows_with(catalog.links["name"][:known_links], wanted)
    rows = rows[view.current[catalog.links["record"][rows]]]
    columns = [catalog.links[column][rows].tolist() for column in ("record", "relation", "name", "position")]
    bearers: dict[str, _Bearers] = defaultdict(dict)
    for record, relation, name, position in zip(*columns, strict=True):
        bearers[catalog.link_names.values[name]][record, catalog.relations.values[relation]] = position
    return bearers


def _current_of_key(view: View, key: str) -> list[int]:
    number = view.catalog.keys.numbers.get(key)
    records: list[int] = [] if number is None else view.records_with("key", [number], among=view.current).tolist()
    return records


def _place_of(view: View, slots: Ints, position: int) -> int:
    """Which of a record's slots has `position`. If it is not visible, or no chunk is named, its first own words."""
    is_named = view.of_chunks("position", slots) == position
    return int(np.argmax(is_named) if is_named.any() else np.argmin(view.of_chunks("quoted", slots)))
