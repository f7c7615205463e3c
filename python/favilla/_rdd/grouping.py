"""Gathers the values of each key, which may be more than a worker can hold."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Any, NamedTuple

from favilla._rdd.partitions import length
from favilla._rdd.spilling import (
    SPILL_BLOCK_BYTES,
    Budget,
    Rereadable,
    SpillFile,
    kept,
    merged_by_key,
)
from favilla._rdd.tasks import pickled


class _Shelved(NamedTuple):
    """Stands in a list for values that are in a file."""

    extent: range
    size: int


class SpilledValues(Rereadable):
    def __init__(self, read: Callable[[], Iterator[Any]], size: int) -> None:
        super().__init__(read)
        self._size = size

    def __len__(self) -> int:
        return self._size

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)


Values = list[Any] | SpilledValues


def lists_by_key(pairs: Iterable[Any]) -> Iterable[tuple[Any, list[Any]]]:
    lists: dict[Any, list[Any]] = {}
    for key, value in pairs:
        if key in lists:
            lists[key].append(value)
        else:
            lists[key] = [value]
    return lists.items()


def gathered(lists: Iterator[tuple[Any, list[Any]]], mib: int) -> Iterable[tuple[Any, Values]]:
    """Joins the lists of each key."""
    budget = Budget(mib)
    shelf: SpillFile | None = None

    def shelve_long_lists(table: dict[Any, list[Any]]) -> None:
        nonlocal shelf
        longest = sum(map(len, table.values())) * SPILL_BLOCK_BYTES * 4 // budget.size
        for values in table.values():
            if len(values) > longest:
                shelf = shelf or SpillFile()
                values[:] = [_Shelved(shelf.write_items(values), len(values))]

    pairs = merged_by_key(lists, list.__iadd__, budget, shelve_long_lists)
    return ((key, _unshelved(parts, shelf)) for key, parts in pairs) if shelf else pairs


def _unshelved(parts: list[Any], shelf: SpillFile) -> Values:
    shelved = [part.size for part in parts if type(part) is _Shelved]

    def read() -> Iterator[Any]:
        for part in parts:
            yield from shelf.read_items(part.extent) if type(part) is _Shelved else [part]

    return SpilledValues(read, len(parts) - len(shelved) + sum(shelved)) if shelved else parts


def by_side(marked: Values, sides: int) -> list[Values]:
    """Sorts out pairs of a side and a value."""
    if isinstance(marked, SpilledValues):
        return [_of_side(marked, side) for side in range(sides)]
    lists: list[Any] = [[] for _ in range(sides)]
    for side, value in marked:
        lists[side].append(value)
    return lists


def _of_side(marked: SpilledValues, side: int) -> Values:
    values = kept(pickled(value for own, value in marked if own == side))
    if isinstance(values, list):
        return values
    return SpilledValues(values.__iter__, length(iter(values)))


def pairs_of(left: Iterable[Any], right: Iterable[Any]) -> Iterable[tuple[Any, Any]]:
    """`itertools.product`, which would hold both."""
    if isinstance(left, list) and isinstance(right, list):
        return product(left, right)
    return ((a, b) for a in left for b in right)
