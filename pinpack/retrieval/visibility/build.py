"""Building a view: from the whole catalog, or from an earlier view and the records that have changed since."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pinpack.core.filters import Filters
from pinpack.retrieval.index.protocol import Corpus
from pinpack.retrieval.visibility.catalog import Catalog
from pinpack.retrieval.visibility.columns import Ints, Mask, distinct, lengthened, rows_with
from pinpack.retrieval.visibility.current import current_records
from pinpack.retrieval.visibility.passing import passing_by_fields, passing_by_own_values
from pinpack.retrieval.visibility.point_filter import PointSet, point_set
from pinpack.retrieval.visibility.readable import Access, readable_records
from pinpack.retrieval.visibility.repositories import repositories_in
from pinpack.retrieval.visibility.versions import Versions, all_versions, versions_around
from pinpack.retrieval.visibility.view import View

# If more than one record in so many has changed, it is quicker to decide all of them than to pick those out.
_RECORDS_PER_CHANGE = 8
_NO_ROWS = np.empty(0, np.intp)
_NO_MASK = np.empty(0, bool)


class Viewpoint(NamedTuple):
    """All that a view depends on, besides the catalog."""

    then: Access
    """The caller's access at the snapshot."""
    now: Access
    """The same at the head."""
    filters: Filters
    head_seq: int
    instant_micros: int
    scope: int
    """The catalog's number for the caller's run, or -1."""


class _Chunks(NamedTuple):
    """A set of chunks, with their points."""

    has: Mask
    points: PointSet


@dataclass(frozen=True, eq=False)
class Built:
    """A view as it is once all is embedded, with what it takes to build the next one from it."""

    view: View
    viewpoint: Viewpoint
    _shown: _Chunks
    _corpus: _Chunks


def build_view(catalog: Catalog, viewpoint: Viewpoint, earlier: Built | None = None) -> Built:
    """`earlier` must be of the same catalog, rights and filters."""
    changed = _changed_records(catalog, viewpoint, earlier) if earlier else _NO_ROWS
    if earlier and not len(changed):
        return earlier
    if earlier and len(changed) * _RECORDS_PER_CHANGE > catalog.records.size:
        earlier = None
    versions = versions_around(catalog, changed) if earlier else all_versions(catalog)
    current = lengthened(earlier.view.current if earlier else _NO_MASK, catalog.records.size)
    current[versions.rows] = _current(versions, viewpoint)
    if earlier:
        # Whether a mail's quote is shown depends on the mail that it quotes.
        records = np.asarray(versions.rows)
        quotes = catalog.echoes["slot"][rows_with(catalog.echoes["original"], records)]
        if len(quotes):
            versions = versions_around(catalog, np.concatenate([records, catalog.chunks["record"][quotes]]))
    slots = catalog.slots_of(np.asarray(versions.rows)) if earlier else slice(None)

    in_corpus = lengthened(earlier._corpus.has if earlier else _NO_MASK, catalog.chunks.size)
    in_corpus[slots] = current[catalog.chunks["record"][slots]]
    # A quote of a mail is left out where the caller can read the mail itself.
    in_corpus[catalog.echoes["slot"][current[catalog.echoes["original"]]]] = False
    corpus = _with_points(catalog, in_corpus, slots, earlier._corpus if earlier else None)

    shown = corpus
    has_wanted_fields = _has_wanted_fields(versions, viewpoint)
    is_wanted = has_wanted_fields & passing_by_own_values(versions, viewpoint.filters)
    if not is_wanted.all() or (earlier and earlier._shown is not earlier._corpus):
        is_shown = lengthened(earlier._shown.has if earlier else _NO_MASK, catalog.chunks.size)
        is_shown[slots] = in_corpus[slots] & np.repeat(is_wanted, versions["end_slot"] - versions["first_slot"])
        shown = _with_points(catalog, is_shown, slots, earlier._shown if earlier else None)

    counted = _records_of(versions, slots, in_corpus, earlier.view.counted if earlier else _NO_MASK)
    counted[versions.rows] &= has_wanted_fields
    view = _view(versions, slots, viewpoint, current, counted, shown, corpus, earlier.view if earlier else None)
    return Built(view, viewpoint, shown, corpus)


def _changed_records(catalog: Catalog, new: Viewpoint, earlier: Built) -> Ints:
    """The records that are new, or that the two viewpoints may see differently by themselves."""
    old = earlier.viewpoint
    first = len(earlier.view.current)
    if new.head_seq != old.head_seq:
        first = min(first, catalog.records_up_to(min(new.head_seq, old.head_seq)))
    changed = [np.arange(first, catalog.records.size)]
    if catalog.expiring.size:
        expiring = catalog.expiring["record"]
        valid_until = catalog.records["valid_until"][expiring]
        changed.append(expiring[(valid_until <= new.instant_micros) != (valid_until <= old.instant_micros)])
    if new.scope != old.scope:
        changed += [np.flatnonzero(catalog.records["scope"] == scope) for scope in (new.scope, old.scope) if scope >= 0]
    return np.concatenate(changed)


def _current(versions: Versions, viewpoint: Viewpoint) -> Mask:
    then, now, filters, head_seq, instant_micros, scope = viewpoint
    head_now = versions.catalog.head_seq
    readable = readable_records(versions, then, head_seq)
    if then.classes is not now.classes or head_seq < head_now:
        readable &= readable_records(versions, now, head_now)
    current = current_records(versions, readable, head_seq, instant_micros, filters.as_of)
    # Scratch of other runs is removed only after versions are settled, so that a version it replaced stays hidden.
    current &= (versions["scope"] == -1) | (versions["scope"] == scope)
    return current


def _has_wanted_fields(versions: Versions, viewpoint: Viewpoint) -> Mask:
    """The records that pass the filters on fields, and that no rule gives the weight 0."""
    access = viewpoint.then
    has_weight = (access.classes["weight"] > 0)[access.class_of[versions.rows]]
    wanted: Mask = passing_by_fields(versions, viewpoint.filters) & has_weight
    return wanted


def _with_points(catalog: Catalog, has: Mask, changed: Ints | slice, earlier: _Chunks | None) -> _Chunks:
    point_of = catalog.chunks["point"]
    has_point = lengthened(earlier.points.has if earlier else _NO_MASK, catalog.points.size)
    if earlier is None:
        has_point[point_of[has]] = True
        return _Chunks(has, point_set(catalog, has_point))
    points = distinct(point_of[changed])
    slots = catalog.slots_at(points)
    has_point[points] = False
    has_point[point_of[slots[has[slots]]]] = True
    return _Chunks(has, earlier.points.changed_to(catalog, has_point))


def _records_of(versions: Versions, slots: Ints | slice, has: Mask, earlier: Mask) -> Mask:
    """For each record, whether it has one of these chunks."""
    catalog = versions.catalog
    has_one = lengthened(earlier, catalog.records.size)
    has_one[versions.rows] = False
    has_one[catalog.chunks["record"][slots][has[slots]]] = True
    return has_one


def _view(
    versions: Versions,
    slots: Ints | slice,
    viewpoint: Viewpoint,
    current: Mask,
    counted: Mask,
    shown: _Chunks,
    corpus: _Chunks,
    earlier: View | None,
) -> View:
    """`versions` and `slots` are the records and chunks that may differ from `earlier`."""
    catalog = versions.catalog
    visible = _records_of(versions, slots, shown.has, earlier.visible if earlier else _NO_MASK)
    was_counted = lengthened(earlier.counted if earlier else _NO_MASK, catalog.records.size)[versions.rows]
    is_counted = counted[versions.rows]

    def count_by(column: str, values: int, earlier_counts: Ints) -> Ints:
        counts: Ints = lengthened(earlier_counts, values)
        counts += np.bincount(versions[column][is_counted], minlength=values)
        counts -= np.bincount(versions[column][was_counted], minlength=values)
        return counts

    size = int(np.count_nonzero(shown.has))
    return View(
        catalog=catalog,
        access=viewpoint.then,
        current=current,
        visible=visible,
        counted=counted,
        is_shown=shown.has,
        size=size,
        embedded=size,
        embedded_records=catalog.records.size,
        urgent_records=_NO_ROWS,
        records_by_author=count_by(
            "author", len(catalog.authors.values), earlier.records_by_author if earlier else _NO_ROWS
        ),
        records_by_day=count_by("day", len(catalog.days.values), earlier.records_by_day if earlier else _NO_ROWS),
        repositories=repositories_in(catalog, current, visible),
        lexical=shown.points.filter,
        dense=shown.points.filter,
        corpus=Corpus(corpus.points.filter, corpus.points.has),
    )
