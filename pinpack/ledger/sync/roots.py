"""The paths that ingest was given, each with its source and readers. They are stored in the table `places`.

"Root" and "place" are two words for such a path. Only the field `Place.root` is narrower.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.rows import dump_readers, load_readers

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Place:
    """A path that was given to ingest. Its files have the keys `<source>/<path relative to root>`."""

    path: str
    root: str
    """The folder that keys are relative to: this one, the one that this file is in, or that of a place around it."""
    source: str
    readers: tuple[str, ...] | None
    """None if the readers of the nearest place above this one apply."""
    participants_read: bool | None = None
    """Whether the people who sent or received a mail may read it."""


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def nearest_above(values_by_path: Mapping[str, T], path: str) -> T | None:
    """The value of the path, or else of the nearest path above it that has one."""
    while values_by_path and path:
        if path in values_by_path:
            return values_by_path[path]
        path = path.rpartition("/")[0]
    return None


def places_around(places: Mapping[str, Place], path: str) -> Iterator[Place]:
    """The places that contain `path`, from the innermost outwards."""
    while True:
        if path in places:
            yield places[path]
        parent = os.path.dirname(path)
        if parent == path:
            return
        path = parent


def readers_of(places: Mapping[str, Place], path: str) -> tuple[str, ...] | None:
    """The readers of the innermost place around `path` that names any."""
    for place in places_around(places, path):
        if place.readers is not None:
            return place.readers
    return None


def read_places(transaction: Transaction) -> list[Place]:
    rows = transaction.execute("SELECT path, root, source, readers, participants_read FROM places").fetchall()
    places = []
    for path, root, source, readers, flag in rows:
        participants_read = None if flag is None else bool(flag)
        places.append(Place(path, root, source, load_readers(readers), participants_read))
    return places


def places_by_path(transaction: Transaction) -> dict[str, Place]:
    return {place.path: place for place in read_places(transaction)}


def write_places(transaction: Transaction, places: Sequence[Place]) -> None:
    """Replace all the stored places."""
    rows = []
    for place in places:
        flag = None if place.participants_read is None else int(place.participants_read)
        rows.append((place.path, place.root, place.source, dump_readers(place.readers), flag))
    transaction.execute("DELETE FROM places")
    transaction.executemany("INSERT INTO places VALUES (?, ?, ?, ?, ?)", rows)
