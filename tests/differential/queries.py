"""A generated query, and the SQL of a request that holds many.

Each query is an expression that carries its own input columns, so that queries with the same
`Setup` can share one wide table and one SELECT without depending on each other.
"""

import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

ROWS = 6
ENGINE_BATCH_ROWS = 8192
LONG_ROWS = ENGINE_BATCH_ROWS + 2 * ROWS

_FOLDING_RULE = "org.apache.spark.sql.catalyst.optimizer.ConstantFolding"

# The client cannot read these from Arrow, or their bytes may differ for equal values.
_READ_AS_TEXT = re.compile(r"interval(?! (day|hour|minute|second))|variant")


@dataclass(frozen=True)
class Constant:
    type: str
    sql: str


@dataclass(frozen=True)
class Column:
    type: str
    values: tuple[str, ...]


@dataclass(frozen=True)
class Node:
    name: str
    """The function, cast pair or kind of relation that it tests."""
    template: str
    arguments: tuple["Expression", ...]
    type: str = ""
    """As Favilla's analyzer gives it; empty if that refuses the node."""


Expression = Constant | Column | Node


@dataclass(frozen=True)
class Setup:
    shape: str = "scalar"
    """Or `aggregate`, `grouped`, `window`, `generator`, or `relation` for a whole query."""
    ansi: bool = True
    zone: str = "UTC"
    partitions: int = 0
    """0 reads the VALUES directly, which Spark does with its interpreter, not generated code."""
    size: str = "short"
    """Or `empty`, or `long` to repeat the rows past the end of a batch."""
    folds: bool = True
    """Whether Spark's optimizer computes constants, which it does with its interpreter."""

    def settings(self) -> dict[str, str]:
        return {
            "spark.sql.ansi.enabled": str(self.ansi).lower(),
            "spark.sql.session.timeZone": self.zone,
            "spark.sql.optimizer.excludedRules": "" if self.folds else _FOLDING_RULE,
        }


@dataclass(frozen=True)
class Query:
    root: Node
    setup: Setup
    rows: tuple[int, ...] = tuple(range(ROWS))
    """Which value of the columns each row of the table has."""
    type_only: bool = False
    """For results that change from run to run."""

    def with_setup(self, **changes: object) -> "Query":
        return replace(self, setup=replace(self.setup, **changes))  # type: ignore[arg-type]

    def nodes(self) -> Iterator[Node]:
        return (each for each in walk(self.root) if isinstance(each, Node))


def walk(expression: Expression) -> Iterator[Expression]:
    yield expression
    if isinstance(expression, Node):
        for argument in expression.arguments:
            yield from walk(argument)


def sql(queries: Sequence[Query]) -> str:
    """One request for queries of one setup and row count. Its first column identifies the row."""
    setup, count = queries[0].setup, len(queries[0].rows)
    columns: dict[str, list[str]] = {}

    def item(query: Query) -> str:
        def name(column: Column) -> str:
            values = [column.values[row] for row in query.rows]
            # Names show in answers, so they must not depend on what else is in the request.
            name = f"c_{zlib.crc32(str(values).encode()):08x}"
            columns[name] = values
            return name

        return _readable(query, _text(query.root, name))

    items = ", ".join(map(item, queries))
    rows = (", ".join([str(row), *(c[row] for c in columns.values())]) for row in range(count))
    names = "".join(f", {name}" for name in columns)
    table = f"VALUES {', '.join(f'({row})' for row in rows)} t(i{names})"
    if setup.size == "long":
        ids = f"range(0, {LONG_ROWS}, 1, {setup.partitions or 1})"
        table = f"(SELECT int(id) AS i{names} FROM {ids} JOIN {table} ON id % {count} = i)"
    elif setup.partitions:
        hint = f"REPARTITION({setup.partitions}, i)" if setup.partitions > 1 else "COALESCE(1)"
        table = f"(SELECT /*+ {hint} */ * FROM {table})"
    if setup.size == "empty":
        table = f"(SELECT * FROM {table} WHERE i < 0)"
    match setup.shape:
        case "relation":
            return f"WITH t AS (SELECT * FROM {table}) {items}"
        case "aggregate":
            return f"SELECT 0 AS i, {items} FROM {table}"
        case "grouped":
            return f"SELECT i % 2 AS g, {items} FROM {table} GROUP BY g"
    return f"SELECT i, {items} FROM {table}"


def with_short_names(text: str) -> str:
    """Renames the columns in SQL, and in its answers, to `c0` and so on."""
    numbers: dict[str, int] = {}
    return re.sub(r"\bc_[\da-f]{8}\b", lambda m: f"c{numbers.setdefault(m[0], len(numbers))}", text)


def _text(expression: Expression, name: Callable[[Column], str]) -> str:
    match expression:
        case Constant():
            return expression.sql
        case Column():
            return name(expression)
    return expression.template.format(*(_text(each, name) for each in expression.arguments))


def is_readable(type: str) -> bool:
    return not _READ_AS_TEXT.search(type)


def _readable(query: Query, text: str) -> str:
    if query.setup.shape in ("generator", "relation"):
        return text
    if query.type_only:
        # An empty array shows its element's type and nullability.
        return f"slice(array({text}), 1, 0)"
    return text if is_readable(query.root.type) else f"struct(typeof({text}), string({text}))"
