"""Which source a path belongs to, who may read it, and which key it gets. None depends on the working directory.

A place is a path that was given to ingest, now or earlier. Places may lie inside each other.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, count

from pinpack.core.validation import one_line
from pinpack.ingest.sources.locations import LocalPath, location_of, storable
from pinpack.ledger.sync.protocol import KnownFile
from pinpack.ledger.sync.roots import Place, is_within, places_around, readers_of


class Places:
    def __init__(self, places: Iterable[Place], files: Iterable[KnownFile]) -> None:
        self._places = {place.path: place for place in places}
        self._paths_by_key = {file.key: file.path for file in files}
        self._around: dict[str, tuple[Place, ...]] = {}
        self.moved: list[str] = []
        """Places and files that no longer exist, and whose names have been taken over."""

    def all(self) -> list[Place]:
        return list(self._places.values())

    def of(self, path: str) -> Place:
        """Return the innermost place around `path`, so that a file has one key through whichever folder it is met."""
        return self._places.get(path) or self.around(path)[0]

    def around(self, path: str) -> tuple[Place, ...]:
        """Return the places from the innermost outwards. The answer is cached, so register all places first."""
        start = path if path in self._places else path.rpartition("/")[0] or "/"
        if start not in self._around:
            self._around[start] = tuple(places_around(self._places, start))
        return self._around[start]

    def readers_of(self, path: str) -> tuple[str, ...] | None:
        return readers_of(self._places, path)

    def participants_read(self, path: str) -> bool:
        for place in self.around(path):
            if place.participants_read is not None:
                return place.participants_read
        return False

    def name_of(self, path: str) -> str:
        relative_path = path[len(self.of(path).root) :].lstrip("/")
        return one_line(relative_path)

    def key_of(self, path: str, own_name: str | None = None) -> str:
        """Return `<source>/<relative path>`. If another folder's file has that key, add this folder's name.

        An item that has its `own_name` has that in place of its path, and adds its id if the name is taken.
        """
        place = self.of(path)
        name = one_line(own_name) if own_name else self.name_of(path)
        stored_path = storable(path)
        plain_key = f"{place.source}/{name}"
        if self._paths_by_key.get(plain_key) == stored_path:
            return plain_key
        own_keys = [plain_key, f"{plain_key} ({self.name_of(path)})"] if own_name else []
        keys = chain(own_keys, _possible_keys(place, name))
        key = next(key for key in keys if self._is_available(key, stored_path, place))
        self._claim(key, stored_path)
        return key

    def reserve(self, paths_by_key: Mapping[str, str]) -> None:
        """Keep each key for the item that once had it. If another took it, its readers could read the old versions."""
        self._paths_by_key = {**paths_by_key, **self._paths_by_key}

    def forget(self, files: Iterable[KnownFile]) -> None:
        """Free the keys of local files that are gone. Those of a service's items stay reserved."""
        for file in files:
            if self._paths_by_key.get(file.key) == file.path and isinstance(location_of(file.path), LocalPath):
                del self._paths_by_key[file.key]

    def _is_available(self, key: str, stored_path: str, place: Place) -> bool:
        """Whether the key is free, or is this file's, or is that of a file which was in another place and is gone."""
        owner = self._paths_by_key.get(key, stored_path)
        if owner == stored_path:
            return True
        return not location_of(owner).exists() and not is_within(owner, place.root)

    def _claim(self, key: str, stored_path: str) -> None:
        owner = self._paths_by_key.get(key, stored_path)
        if owner != stored_path:
            self.moved.append(owner)
        self._paths_by_key[key] = stored_path

    def register(
        self, path: str, source: str | None, readers: tuple[str, ...] | None, participants_read: bool | None
    ) -> None:
        """Note a path given to ingest. Its source and readers are remembered for later runs that name none."""
        root = location_of(path).naming_root()
        if source and self._innermost(path) is None:
            self._follow_move(path, root, source)
        outer = self._innermost(path)
        if outer is None:
            outer = Place(path, root, source or self._free_source_name(path), None)
        if outer.path == path:
            if readers is None:
                readers = outer.readers
            if participants_read is None:
                participants_read = outer.participants_read
        self._places[path] = replace(outer, path=path, readers=readers, participants_read=participants_read)

        if source and source != outer.source:
            # The place gets a source of its own, and so do the places inside it that shared its old one.
            for place in self.all():
                if is_within(place.path, path) and (place.root, place.source) == (outer.root, outer.source):
                    self._places[place.path] = replace(place, root=root, source=source)

    def _innermost(self, path: str) -> Place | None:
        return next(places_around(self._places, path), None)

    def _follow_move(self, path: str, root: str, source: str) -> None:
        """A new place with the source of a vanished one is that place, moved."""
        same_source = [place.path for place in self.all() if place.source == source]
        vanished = [old for old in same_source if not location_of(old).exists()]
        if not vanished:
            return
        old = min(vanished)
        was_folder = self._places[old].root == old
        is_folder = root == path
        if was_folder != is_folder:
            return
        self.moved.append(old)
        for place in self.all():
            if is_within(place.path, old):
                new_path = path + place.path[len(old) :]
                new_root = path + place.root[len(old) :] if is_within(place.root, old) else root
                del self._places[place.path]
                self._places[new_path] = replace(place, path=new_path, root=new_root)

    def _free_source_name(self, path: str) -> str:
        taken = {place.source for place in self._places.values()}
        return next(name for name in _possible_source_names(path) if name not in taken)


def _possible_source_names(path: str) -> Iterator[str]:
    name = location_of(path).default_source_name()
    parent = one_line(os.path.basename(os.path.dirname(path)))
    yield name
    yield f"{parent}-{name}"
    for number in count(2):
        yield f"{parent}-{name}-{number}"


def _possible_keys(place: Place, name: str) -> Iterator[str]:
    folder = one_line(os.path.basename(place.root))
    yield f"{place.source}/{name}"
    yield f"{place.source}/{folder}/{name}"
    for number in count(2):
        yield f"{place.source}/{folder}-{number}/{name}"
