"""Which records the patterns of a filter match. The answers are kept, and extended as the catalog grows."""

from collections import OrderedDict
from collections.abc import Sequence

import numpy as np

from pinpack.core.key_patterns import matching
from pinpack.retrieval.visibility.columns import Mask, Table

_KEPT_FILTERS = 64


class KeyMatches:
    def __init__(self, records: Table, keys: Sequence[str], sources: Sequence[str]) -> None:
        """The arguments are a catalog's own, and grow with it."""
        self._records = records
        self._keys = keys
        self._sources = sources
        self._masks: OrderedDict[tuple[str, ...], Mask] = OrderedDict()

    def of(self, patterns: tuple[str, ...]) -> Mask:
        """For each record, whether one of the patterns matches it."""
        known = self._masks.pop(patterns, np.zeros(0, bool))
        keys = [self._keys[key] for key in self._records["key"][len(known) :].tolist()]
        sources = [self._sources[source] for source in self._records["source"][len(known) :].tolist()]
        added = np.zeros(len(keys), bool)
        added[list(matching(patterns, keys, sources))] = True

        self._masks[patterns] = np.concatenate([known, added])
        if len(self._masks) > _KEPT_FILTERS:
            self._masks.popitem(last=False)
        return self._masks[patterns]
