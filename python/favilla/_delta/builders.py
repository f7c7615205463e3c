"""The builders of `DeltaTable` that end in one SQL statement."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from pyspark.sql.types import DataType, StructField

from favilla._delta import spelling

if TYPE_CHECKING:
    from favilla._delta.tables import DeltaTable


@dataclass
class IdentityGenerator:
    start: int = 1
    step: int = 1


class DeltaTableBuilder:
    """Describes a table to create or replace."""

    def __init__(self, spark: Any, verb: str, for_name: Callable[[Any, str], "DeltaTable"]):
        self._spark, self._verb, self._for_name = spark, verb, for_name
        self._name: str | None = None
        self._location: str | None = None
        self._columns: list[str] = []
        self._clauses: dict[str, str] = {}
        self._properties: dict[str, str] = {}

    def tableName(self, identifier: str) -> "DeltaTableBuilder":
        self._name = identifier
        return self

    def location(self, location: str) -> "DeltaTableBuilder":
        self._location = location
        return self

    def comment(self, comment: str) -> "DeltaTableBuilder":
        self._clauses["COMMENT"] = spelling.string(comment)
        return self

    def addColumn(
        self,
        colName: str,
        dataType: DataType | str,
        nullable: bool = True,
        generatedAlwaysAs: str | IdentityGenerator | None = None,
        generatedByDefaultAs: IdentityGenerator | None = None,
        comment: str | None = None,
    ) -> "DeltaTableBuilder":
        if isinstance(generatedAlwaysAs, IdentityGenerator) or generatedByDefaultAs is not None:
            raise NotImplementedError("Favilla does not support identity columns in Delta tables.")
        column = spelling.declaration(colName, dataType, nullable, generatedAlwaysAs, comment)
        self._columns.append(column)
        return self

    def addColumns(self, cols: Iterable[StructField]) -> "DeltaTableBuilder":
        self._columns.extend(map(spelling.column, cols))
        return self

    def partitionedBy(self, *cols: str | Iterable[str]) -> "DeltaTableBuilder":
        return self._arranged("PARTITIONED BY", spelling.names(cols))

    def clusterBy(self, *cols: str | Iterable[str]) -> "DeltaTableBuilder":
        return self._arranged("CLUSTER BY", spelling.names(cols))

    def _arranged(self, clause: str, columns: list[str]) -> "DeltaTableBuilder":
        if columns:
            self._clauses[clause] = f"({', '.join(map(spelling.quoted, columns))})"
        return self

    def property(self, key: str, value: str) -> "DeltaTableBuilder":
        self._properties[spelling.string(key)] = spelling.string(value)
        return self

    def execute(self) -> "DeltaTable":
        clauses, name = dict(self._clauses), self._name
        if self._location is not None and name is not None:
            clauses["LOCATION"] = spelling.string(self._location)
        elif self._location is not None:
            name = spelling.path_name(self._location)
        if name is None:
            raise ValueError("A table needs a tableName or a location.")
        if self._properties:
            clauses["TBLPROPERTIES"] = f"({', '.join(map(' = '.join, self._properties.items()))})"
        columns = f"({', '.join(self._columns)})" if self._columns else ""
        rest = " ".join(map(" ".join, clauses.items()))
        self._spark.sql(f"{self._verb} {name} {columns} USING delta {rest}")
        return self._for_name(self._spark, name)


@dataclass(frozen=True)
class DeltaOptimizeBuilder:
    _spark: Any
    _name: str
    _filters: tuple[str, ...] = ()

    def where(self, partitionFilter: str) -> "DeltaOptimizeBuilder":
        return replace(self, _filters=(*self._filters, f"({partitionFilter})"))

    def executeCompaction(self) -> Any:
        return self._execute("")

    def executeZOrderBy(self, *cols: str | Iterable[str]) -> Any:
        return self._execute(f"ZORDER BY ({', '.join(spelling.names(cols))})")

    def _execute(self, order: str) -> Any:
        condition = f"WHERE {' AND '.join(self._filters)}" if self._filters else ""
        return self._spark.sql(f"OPTIMIZE {self._name} {condition} {order}")
