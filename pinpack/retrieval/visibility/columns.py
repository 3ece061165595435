"""Arrays that grow, the numbering of strings so that they fit in arrays, and a few steps on such arrays."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import count, filterfalse
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
T = TypeVar("T", bound=Hashable)

# Up to this many values, comparing a column with each is quicker than looking every row up in a table.
_FEW_VALUES = 6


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
                column = lengthened(column[: self.size], end + end // 4)
                self._columns[name] = column
            column[self.size : end] = values[name]
        self.size = end

    def cut(self, size: int) -> None:
        """Drop the rows from `size` on."""
        self.size = size

    def to_buffers(self) -> dict[str, memoryview]:
        return {name: self[name].view(np.uint8).data for name in self._columns}

    def append_buffers(self, buffers: Mapping[str, memoryview]) -> None:
        self.append(**{name: np.frombuffer(buffers[name], column.dtype) for name, column in self._columns.items()})

    def take(self, rows: Ints) -> None:
        """Keep these rows alone, in this order."""
        self._columns = {name: column[rows] for name, column in self._columns.items()}
        self.size = len(rows)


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
        self.add_new(list(filterfalse(self.numbers.__contains__, dict.fromkeys(listed))))
        return list(map(self.numbers.__getitem__, listed))

    def numbers_of(self, values: Iterable[T]) -> list[int]:
        """Values that have no number are left out."""
        return [self.numbers[value] for value in values if value in self.numbers]

    def add_new(self, values: list[T]) -> None:
        self.numbers.update(zip(values, count(len(self.values))))
        self.values += values


def ranges(firsts: Ints, ends: Ints) -> Ints:
    """`range(first, end)` for each pair, joined into one array."""
    sizes = ends - firsts
    offsets = np.cumsum(sizes) - sizes
    joined: Ints = np.repeat(firsts - offsets, sizes) + np.arange(sizes.sum())
    return joined


def distinct(values: Ints) -> Ints:
    """The values in order, each once. `np.unique` gives the same, but it hashes, and takes several times as long."""
    ordered = np.sort(values)
    is_first = np.ones(len(ordered), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return ordered[is_first]


def is_among(values: Ints, ordered: Ints) -> Mask:
    """`np.isin` for a sorted second argument, without its sorting and its fixed costs."""
    found: Mask = np.searchsorted(ordered, values, "right") > np.searchsorted(ordered, values)
    return found


def rows_with(column: Ints, values: Ints) -> Ints:
    """The rows of a long column that have one of these values. Neither holds a negative number."""
    if not len(column) or not len(values):
        return np.empty(0, np.intp)
    if len(values) <= _FEW_VALUES:
        first, *others = values.tolist()
        has_one = column == first
        for value in others:
            has_one |= column == value
        return np.flatnonzero(has_one)
    # The last entry stays False, and stands for all numbers past it.
    is_wanted = np.zeros(values.max() + 2, bool)
    is_wanted[values] = True
    return np.flatnonzero(is_wanted.take(column, mode="clip"))


def marked_in(mask: Mask, rows: Iterable[int]) -> list[int]:
    """The rows that the mask marks. A row that is newer than the mask lies past its end, and is left out."""
    return [row for row in rows if row < len(mask) and mask[row]]


def lengthened(values: NDArray[Any], size: int) -> NDArray[Any]:
    """A copy with zeros at the end."""
    longer = np.zeros(size, values.dtype)
    longer[: len(values)] = values
    return longer
