"""The records that are files, by their roles and by the words of their names."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from pinpack.core.source_code import is_program
from pinpack.retrieval.text.paths import FileName, Role, read_path
from pinpack.retrieval.visibility.columns import Ints, Table

NO_ROLE = -1
STEM_START_CHARS = 4
"""A word of a query can stand for a stem of a name only if they agree in this many letters."""
FILE_KINDS = ("code", "doc", "decision")


class FileIndex:
    """It holds every record of a catalog, so whoever looks a name up must check what the caller may see."""

    def __init__(self) -> None:
        self.records = Table(role="i1", is_program="?")
        self.with_role = Table(record="i4")
        self.names: dict[int, FileName] = {}
        self.by_stem: dict[str, list[int]] = defaultdict(list)
        self.by_folded_name: dict[str, list[int]] = defaultdict(list)
        self.by_last_part: dict[str, list[int]] = defaultdict(list)

    def extend(self, kind: Ints, kinds: Sequence[str], key_of: Callable[[int], str]) -> None:
        """Add the next records of the catalog. `kind` has the number of each one's kind among `kinds`."""
        first = self.records.size
        self.records.append(role=np.full(len(kind), NO_ROLE), is_program=np.zeros(len(kind), bool))
        has_role = np.array([name in (*FILE_KINDS, "commit") for name in kinds], bool)
        rows = np.flatnonzero(has_role[kind])
        records = (first + rows).tolist()
        keys = list(map(key_of, records))
        names = [kinds[number] for number in kind[rows].tolist()]
        self.with_role.append(record=records)
        self.records["role"][records] = list(map(self._add, records, keys, names))
        are_programs = [name == "code" and is_program(key) for key, name in zip(keys, names, strict=True)]
        self.records["is_program"][records] = are_programs

    def _add(self, record: int, key: str, kind: str) -> int:
        if kind == "commit":
            return Role.COMMIT
        name = read_path(key, is_prose=kind != "code")
        self.names[record] = name
        self.by_folded_name[name.folded].append(record)
        self.by_last_part[key.rpartition("/")[2]].append(record)
        for stem in name.stems:
            self.by_stem[stem].append(record)
        return name.role
