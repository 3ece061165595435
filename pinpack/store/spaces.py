"""The calls that make, list and drop spaces. `Store.space` gives a handle on one."""

from pinpack.backends.spaces import Spaces
from pinpack.core.defaults import DEFAULT_SPACE
from pinpack.core.errors import Forbidden, InvalidInput, NotFound
from pinpack.core.validation import check_count, check_space_name
from pinpack.ledger.spaces import Space
from pinpack.maintenance.spaces import drop_space
from pinpack.packing.request import MAX_LIMIT
from pinpack.store.operation import Handle, operation


class SpaceCalls(Handle):
    @operation("admin")
    def create_space(self, name: str) -> Space:
        """Make an empty space, unless there is one of that name."""
        spaces = self._all_spaces("make a space")
        if check_space_name(name) == DEFAULT_SPACE:
            raise InvalidInput(f"Every store has the space {name!r} already. Choose another name.")
        spaces.create(name)
        for space in spaces.registry.page(name, 1):
            if space.name == name:
                return space
        raise NotFound(f"The space {name!r} was dropped as soon as it was made.")

    @operation("admin", by_get=True)
    def list_spaces(self, *, after: str | None = None, limit: int = 10_000) -> list[Space]:
        """A page of the spaces other than the default one, by name. The next page is `after` the last one's name."""
        registry = self._all_spaces("list the spaces").registry
        check_count(limit, "limit", 1, MAX_LIMIT)
        page = registry.page("" if after is None else check_space_name(after), limit + 1)
        return [space for space in page if space.name != after][:limit]

    @operation("admin", repeatable=False, slow=True)
    def drop_space(self, name: str) -> None:
        """Erase a space from every file, with its records, API keys and audit log. The others go on meanwhile."""
        drop_space(self._all_spaces("drop a space"), check_space_name(name))

    def _all_spaces(self, action: str) -> Spaces:
        if self._backend.space_name != DEFAULT_SPACE:
            raise Forbidden(f"An admin of one space may not {action}. That takes an admin of the default space.")
        return self._backend.local.spaces
