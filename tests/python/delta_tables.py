"""What the tests of Delta tables share. `deltalake` is the independent implementation."""

import json
from contextlib import contextmanager
from pathlib import Path

import deltalake
import pyarrow as pa
import pytest
from pyspark.errors import PySparkException


class Table:
    """A Delta table in a folder. In `sql`, `{t}` stands for its name."""

    def __init__(self, spark, folder: Path):
        self.spark, self.folder, self.path = spark, folder, str(folder)
        self.name = f"delta.`{folder}`"

    def sql(self, text: str, **arguments) -> list[tuple]:
        return rows(self.spark.sql(text.replace("{t}", self.name), arguments or None))

    def create(self, columns: str, clauses: str = "", values: str = "") -> "Table":
        self.sql(f"CREATE TABLE {{t}} ({columns}) USING delta {clauses}")
        if values:
            self.sql(f"INSERT INTO {{t}} SELECT /*+ COALESCE(1) */ * FROM VALUES {values}")
        return self

    def write(self, query: str, mode: str = "append", by: tuple[str, ...] = (), **options) -> None:
        writer = self.spark.sql(query).write.format("delta").mode(mode).options(**options)
        writer.partitionBy(*by).save(self.path)

    def read(self, **options):
        return self.spark.read.format("delta").options(**options).load(self.path)

    def rows(self, **options) -> list[tuple]:
        return rows(self.read(**options))

    def theirs(self, version: int | None = None) -> list[tuple]:
        """The rows as `deltalake` reads them."""
        table = deltalake.DeltaTable(self.path, version=version)
        result = deltalake.QueryBuilder().register("t", table).execute("SELECT * FROM t")
        found = pa.table(result.read_all()).to_pylist()
        return sorted((tuple(row.values()) for row in found), key=repr)

    def holds(self, *expected: tuple) -> None:
        assert self.rows() == sorted(expected, key=repr)
        assert self.theirs() == sorted(expected, key=repr)

    def commit(self, version: int) -> Path:
        return self.folder / "_delta_log" / f"{version:020}.json"

    def version(self) -> int:
        return max(int(path.stem) for path in self.commit(0).parent.glob("*[0-9].json"))

    def actions(self, kind: str, version: int | None = None) -> list[dict]:
        lines = self.commit(self.version() if version is None else version).read_text().splitlines()
        return [action[kind] for action in map(json.loads, lines) if kind in action]

    def add_commit(self, *actions: dict) -> None:
        self.commit(self.version() + 1).write_text("\n".join(map(json.dumps, actions)))


def rows(frame) -> list[tuple]:
    return sorted(map(tuple, frame.collect()), key=repr)


@contextmanager
def fails(condition: str, match: str | None = None):
    with pytest.raises(PySparkException, match=match) as caught:
        yield
    assert caught.value.getCondition() == condition, caught.value
