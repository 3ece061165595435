"""Which records a `where` filter matches. Each distinct metadata is tested once, and the answers are kept."""

from collections import OrderedDict
from collections.abc import Sequence

import numpy as np

from pinpack.core.fields import load
from pinpack.core.where import is_met
from pinpack.retrieval.visibility.columns import Mask

_KEPT_FILTERS = 64


class MetadataMatches:
    def __init__(self, distinct_metadata: Sequence[str | None]) -> None:
        """The argument is a catalog's own, and grows with it."""
        self._distinct = distinct_metadata
        self._masks: OrderedDict[str, Mask] = OrderedDict()

    def of(self, where: str) -> Mask:
        """For each distinct metadata, whether it meets the filter."""
        known = self._masks.pop(where, np.zeros(0, bool))
        added = [is_met(where, load(stored)) for stored in self._distinct[len(known) :]]
        self._masks[where] = np.concatenate([known, np.array(added, bool)])
        if len(self._masks) > _KEPT_FILTERS:
            self._masks.popitem(last=False)
        return self._masks[where]
