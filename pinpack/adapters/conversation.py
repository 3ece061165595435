"""The chain of packs of one conversation."""

import logging
from typing import TYPE_CHECKING, Any, NamedTuple

from pinpack.core.defaults import MAX_QUERY_CHARS
from pinpack.core.errors import NotFound
from pinpack.core.filters import Filters
from pinpack.packer.pack import Pack

if TYPE_CHECKING:
    from pinpack.adapters.guest import Guest
    from pinpack.store import Store


class _ChainState(NamedTuple):
    after: str | None
    min_seq: int | None
    next_seq: int | None


class Conversation:
    """Asks for follow-up packs, for a caller who appends each to its history. `options` are `Store.pack`'s."""

    def __init__(
        self, store: "Store | Guest", *, min_seq: int | None = None, after: str | None = None, **options: Any
    ) -> None:
        self.store = store
        self.options = options
        self.min_seq = min_seq
        self.after = after
        """The id of the chain's last pack."""
        self.next_seq = min_seq
        """Every pin before this one has been shown."""
        self.shown: list[Pack] = []
        self._states_before: list[_ChainState] = []
        """For each pack in `shown`, the state to go back to if the history loses it."""

    def next_pack(self, query: str) -> Pack | None:
        """What the conversation hasn't seen, or None if there is nothing."""
        before = self._state()
        pack = self._pack(query)
        keeps_newest = self.options.get("overflow") == "newest"
        if self.min_seq is not None:
            is_paging = pack.next_min_seq is not None and not keeps_newest
            self.next_seq = pack.next_min_seq if is_paging else pack.head_seq + 1
        if not has_news(pack):
            return None
        if keeps_newest:
            self.min_seq = self.next_seq  # The pins that were left out stay out.
        return self._showing(pack, before)

    def aside(self, query: str = "", **options: Any) -> Pack | None:
        """A pack with other options and without the pins, which wait for `next_pack`. None if it recalls nothing."""
        before = self._state()
        pack = self._pack(query, min_seq=self.store.position().head_seq + 1, **options)
        if not any(item.section == "recalled" for item in pack.items):
            return None
        return self._showing(pack, before)

    def rewind(self, kept: int) -> None:
        """Note that the history has only the first `kept` packs left. What the others held counts as unseen."""
        if kept < len(self.shown):
            self.after, self.min_seq, self.next_seq = self._states_before[kept]
            del self.shown[kept:]
            del self._states_before[kept:]

    def skip(self, seq: int) -> None:
        """Count a record that was just written as shown, since its words are in the history already.

        That takes a pack which pins it and is thrown away. If the pack brings anything else, the record stays unseen.
        """
        pack = self._pack("", min_seq=seq, overflow="page", skip_pins=[])
        if [item.seq for item in pack.items] == [seq] and not _has_corrections(pack):
            self.after = pack.id

    def _state(self) -> _ChainState:
        return _ChainState(self.after, self.min_seq, self.next_seq)

    def _showing(self, pack: Pack, before: _ChainState) -> Pack:
        self.after = pack.id
        self.shown.append(pack)
        self._states_before.append(before)
        return pack

    def _pack(self, query: str, **other_options: Any) -> Pack:
        def follow_up() -> Pack:
            options = {**self.options, "min_seq": self.min_seq, "after": self.after, **other_options}
            if not query.strip():  # Filters without a query would ask for the newest records, and not for the news.
                options = {name: value for name, value in options.items() if name not in Filters.__struct_fields__}
            return self.store.pack(query[-MAX_QUERY_CHARS:], **options)

        try:
            return follow_up()
        except NotFound:
            logging.getLogger("pinpack").debug("The audit log has dropped a chain of packs, so a new one starts.")
            # The history still holds the old chain's pins, so the new chain pins only what came after them.
            self.after = None
            self.min_seq = self.next_seq
            return follow_up()


def has_news(pack: Pack) -> bool:
    """Whether a pack is worth showing to a model."""
    return bool(pack.items) or _has_corrections(pack)


def _has_corrections(pack: Pack) -> bool:
    """Whether a notice is about a cited item. The others, such as that nothing was found, are no news."""
    return any(notice.citations for notice in pack.notices)
