"""Where an RDD's elements come from, and how that becomes a relation of the engine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from favilla._rdd.tasks import Step, read_blocks

if TYPE_CHECKING:
    from favilla._pyspark.relations import Relation


@dataclass(frozen=True)
class Input:
    """What the tasks of a stage are given, and the step that makes elements of it."""

    # None if `read` finds a partition by its index alone.
    relation: Relation | None
    read: Step = read_blocks
    # An upload that must live as long as any plan that reads it.
    needs: Any = None


class Source:
    """Lazy in both parts: files are listed, and checkpoints written, when they are first needed."""

    def __init__(
        self,
        name: str,
        partitions: Callable[[], int],
        open_input: Callable[[], Input],
        frame: Any = None,
    ) -> None:
        self.name, self._partitions, self._open_input = name, partitions, open_input
        # The DataFrame whose rows these are, which answers simple actions without Python.
        self.frame = frame

    @classmethod
    def of_blocks(cls, name: str, partitions: int, relation: Relation) -> Source:
        return cls(name, lambda: partitions, lambda: Input(relation))

    @classmethod
    def of_splits(
        cls, name: str, list_splits: Callable[[], Sequence[Any]], read: Callable[[Any], Any]
    ) -> Source:
        """One partition for each split, which `read` turns into elements in a worker."""
        found: list[Sequence[Any]] = []

        def splits() -> Sequence[Any]:
            if not found:
                found.append(list_splits())
            return found[0]

        def open_input() -> Input:
            listed = splits()
            return Input(None, lambda index, _: read(listed[index]))

        return cls(name, lambda: len(splits()), open_input)

    @cached_property
    def partitions(self) -> int:
        return self._partitions()

    @cached_property
    def input(self) -> Input:
        given, count = self._open_input(), self.partitions
        # The functions held the earlier lineage, which a checkpoint must let go of.
        self._open_input, self._partitions = lambda: given, lambda: count
        return given

    @property
    def is_open(self) -> bool:
        return "input" in vars(self)
