"""The records that are files, by their roles and by the words of their names."""

from collections import defaultdict
from collections.abc import Sequence

from pinpack.core.source_code import is_program
from pinpack.retrieval.text.paths import FileName, Role, read_path
from pinpack.retrieval.visibility.columns import Table

NO_ROLE = -1
_FILE_KINDS = ("code", "doc", "decision")


class FileIndex:
    """It holds every record of a catalog, so whoever looks a name up must check what the caller may see."""

    def __init__(self) -> None:
        self.records = Table(role="i1", is_program="?")
        self.names: dict[int, FileName] = {}
        self.by_stem: dict[str, list[int]] = defaultdict(list)
        self.by_folded_name: dict[str, list[int]] = defaultdict(list)
        self.by_last_part: dict[str, list[int]] = defaultdict(list)

    def extend(self, keys: Sequence[str], kinds: Sequence[str]) -> None:
        records = enumerate(zip(keys, kinds, strict=True), self.records.size)
        roles = [self._add(record, key, kind) for record, (key, kind) in records]
        programs = [kind == "code" and is_program(key) for key, kind in zip(keys, kinds, strict=True)]
        self.records.append(role=roles, is_program=programs)

    def _add(self, record: int, key: str, kind: str) -> int:
        if kind not in _FILE_KINDS:
            return Role.COMMIT if kind == "commit" else NO_ROLE
        name = read_path(key, is_prose=kind != "code")
        self.names[record] = name
        self.by_folded_name[name.folded].append(record)
        self.by_last_part[key.rpartition("/")[2]].append(record)
        for stem in name.stems:
            self.by_stem[stem].append(record)
        return name.role
