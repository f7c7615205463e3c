"""One call of a user's function within a task."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql.types import DataType

from favilla._worker import client


class Step:
    def __init__(
        self,
        description: dict[str, Any],
        command: Any,
        types: list[DataType],
        settings: client.Settings,
    ) -> None:
        self.name: str = description["name"]
        self.convention: str = description["convention"]
        self.iterates: bool = description["iterates"]
        # The keyword or column name of each argument that the function sees.
        self.names: list[str] = description["names"]
        # Each argument's column in the input, or the complement of the step that gives it.
        self.sources: list[int] = description["args"]
        self.types = types
        self.returns = client.parse_schema(description["returns"])[0].dataType
        self.settings = settings
        # A function comes with its result type, and a class without one.
        self.function: Any = command[0] if isinstance(command, tuple) else command
        role = description["role"]
        self.role: str = role if isinstance(role, str) else next(iter(role))
        self.details: Any = None if isinstance(role, str) else role[self.role]

    @property
    def leading(self) -> int:
        """The number of arguments that only say how the rows are arranged."""
        return len(self.sources) - len(self.names)

    @functools.cached_property
    def parameter_count(self) -> int:
        return len(inspect.getfullargspec(self.function).args)

    def arguments(self, batch: pa.RecordBatch) -> list[pa.Array]:
        return [batch.column(source) for source in self.sources]

    def positional(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, taking its keyword arguments by position too."""
        keywords = [name for name in self.names if name]
        if not keywords:
            return function
        count = len(self.names) - len(keywords)
        return lambda *values: function(
            *values[:count], **dict(zip(keywords, values[count:], strict=True))
        )


def batch_of(columns: Sequence[pa.Array], rows: int = 0) -> pa.RecordBatch:
    """The engine matches columns by position. `rows` counts only if there are none."""
    if not columns:
        return pa.record_batch({"_": pa.nulls(rows)}).select([])
    return pa.RecordBatch.from_arrays(list(columns), [f"_{at}" for at in range(len(columns))])


def whole(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def checked_iterator(result: Any, element: str) -> Iterator[Any]:
    try:
        return iter(result)
    except TypeError:
        raise wrong_result(f"an iterator of {element}", result) from None


def wrong_result(expected: str, result: Any) -> TypeError:
    return TypeError(
        f"[UDF_RETURN_TYPE] The function should return {expected}, not {type(result).__name__}."
    )


def check_length(results: int, rows: int) -> None:
    if results != rows:
        raise RuntimeError(
            f"[RESULT_ROWS_MISMATCH] The function gave {results} results for {rows} rows."
        )


def check_columns(given: Sequence[Any], declared: Sequence[str], by_name: bool) -> None:
    if by_name and set(given) != set(declared):
        missing = ", ".join(sorted(set(declared) - set(given)))
        extra = ", ".join(sorted(map(str, set(given) - set(declared))))
        raise RuntimeError(
            "[RESULT_COLUMN_NAMES_MISMATCH] The returned columns are not those of the schema."
            + (f" Missing: {missing}." if missing else "")
            + (f" Unexpected: {extra}." if extra else "")
        )
    if not by_name and len(given) != len(declared):
        raise RuntimeError(
            f"[RESULT_COLUMN_SCHEMA_MISMATCH] The function returned {len(given)} columns, "
            f"but its schema has {len(declared)}."
        )
