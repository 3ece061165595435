"""Arrays that grow, and the numbering of strings so that they fit in arrays."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import count, filterfalse
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
T = TypeVar("T", bound=Hashable)


class Table:
    """Columns of equal length that grow at the end."""

    def __init__(self, **types: str) -> None:
        self.size = 0
        self._columns: dict[str, NDArray[Any]] = {name: np.empty(0, dtype) for name, dtype in types.items()}

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._columns[name][: self.size]

    def append(self, **values: Sequence[Any] | NDArray[Any]) -> None:
        end = self.size + len(next(iter(values.values())))
        for name, column in self._columns.items():
            if end > len(column):
                column = np.resize(column, end + end // 4)
                self._columns[name] = column
            column[self.size : end] = values[name]
        self.size = end


class Numbering(Generic[T]):
    """Numbers values in the order they are first seen. That order must never reach a score."""

    def __init__(self) -> None:
        self.values: list[T] = []
        self.numbers: dict[T, int] = {}

    def number(self, value: T) -> int:
        number = self.numbers.setdefault(value, len(self.values))
        if number == len(self.values):
            self.values.append(value)
        return number

    def number_all(self, values: Iterable[T]) -> list[int]:
        """This is several times as fast as numbering one by one, which shows when a store is opened."""
        listed = list(values)
        new = list(filterfalse(self.numbers.__contains__, dict.fromkeys(listed)))
        self.numbers.update(zip(new, count(len(self.values))))
        self.values += new
        return list(map(self.numbers.__getitem__, listed))
