"""The table that gives the callers whom an address or an id stands for."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from pinpack.core.hashing import digest


class People:
    def __init__(self, identities_by_name: Mapping[str, Sequence[str]] | None = None) -> None:
        table = sorted((name, sorted(identities)) for name, identities in (identities_by_name or {}).items())
        self.version = digest(table).hex() if table else ""
        self._names: dict[str, set[str]] = defaultdict(set)
        for name, identities in table:
            for identity in identities:
                for spelling in _spellings(identity.strip().lower()):
                    self._names[spelling].add(name)

    def __repr__(self) -> str:
        return f"People({self.version})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, People) and other.version == self.version

    def __hash__(self) -> int:
        return hash(self.version)

    def readers(self, identities: Iterable[str]) -> tuple[str, ...]:
        """The identities themselves, which a caller may have as its name or a group, and the callers they stand for."""
        readers = set(identities)
        for identity in list(readers):
            readers |= self._names.get(identity.lower(), set())
        return tuple(sorted(readers))


def _spellings(identity: str) -> list[str]:
    if identity.startswith("slack:"):
        return [identity, identity.removeprefix("slack:")]  # An export's readers have the bare id.
    return [identity]


NOBODY = People()
