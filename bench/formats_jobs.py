"""The jobs of the `formats` suite, as they run inside each engine's environment."""

import importlib.resources
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_OPTIONS = {"csv": {"header": "true"}, "xml": {"rowTag": "row"}}
# What stands for the nested columns in the totals, in Spark's dialect and in DuckDB's.
_NESTED_TOTALS = {
    "who": ["sum(length(who.name))", "sum(who.age)", "sum(who.address.latitude)"],
    "items": ["sum(items[{first}].price)", "max(items[{first}].sku)"],
}


@dataclass(frozen=True)
class Job:
    action: str
    """`read` with the schema or `discover` without, and total every column; `infer` the schema;
    `write` the Parquet at `path` in the format; or `convert` from it to Parquet with inference."""
    format: str
    path: str
    columns: list[list[str]]
    output: str
    partition_by: str | None = None
    rows_in_file: int = 0
    where: str = "true"

    def totals(self, first: int) -> list[str]:
        """`first` is the index of an array's first element."""
        totals = ["count(*)"]
        for name, kind in self.columns:
            if name in _NESTED_TOTALS:
                totals += [total.format(first=first) for total in _NESTED_TOTALS[name]]
            elif kind == "string":
                # By default, Spark's CSV writer and its XML reader drop the spaces around a value.
                totals.append(f"sum(length(trim({name})))")
            elif kind == "timestamp":
                totals.append(f"sum(minute({name}))")
            else:
                totals.append(f"max({name})" if kind == "date" else f"sum({name})")
        return totals


def set_aside(output: str) -> None:
    """Frees the path of a write. Deleting its files takes time, which is no engine's."""
    if Path(output).exists():
        shutil.move(output, f"{output}-{uuid.uuid4()}")


def on_connect(spark: Any, job: Job) -> list[Any]:
    options = _OPTIONS.get(job.format, {})
    reader = spark.read.format(job.format).options(**options)
    if job.action in ("read", "discover"):
        if job.action == "read" and job.format in ("csv", "json", "xml"):
            reader = reader.schema(", ".join(" ".join(column) for column in job.columns))
        return list(reader.load(job.path).where(job.where).selectExpr(*job.totals(0)).collect()[0])
    if job.format == "csv":
        reader = reader.option("inferSchema", "true")
    if job.action == "infer":
        return sorted(reader.load(job.path).columns)
    if job.action == "write":
        writer = spark.read.parquet(job.path).write.format(job.format).options(**options)
    else:
        writer = reader.load(job.path).write.format("parquet")
    if job.rows_in_file:
        writer = writer.option("maxRecordsPerFile", job.rows_in_file)
    set_aside(job.output)
    (writer.partitionBy(job.partition_by) if job.partition_by else writer).save(job.output)
    return []


def on_duckdb(duckdb: Any, job: Job) -> list[Any]:
    if job.format in ("avro", "delta"):
        for name in ("avro", "delta"):
            package = Path(str(importlib.resources.files(f"duckdb_extension_{name}")))
            duckdb.load_extension(str(next(package.rglob("*.duckdb_extension"))))
    files = f"'{job.path}/**/*.{job.format}'"
    if job.format == "delta":
        source = f"delta_scan('{job.path}')"
    elif job.action == "read" and job.format in ("csv", "json"):
        types = {name: _duckdb_type(kind) for name, kind in job.columns}
        header = ", header = true" if job.format == "csv" else ""
        source = f"read_{job.format}({files}, columns = {types}{header})"
    else:
        source = f"read_{job.format}({files})"
    if job.action in ("read", "discover"):
        totals = ", ".join(job.totals(1))
        return list(duckdb.sql(f"SELECT {totals} FROM {source} WHERE {job.where}").fetchall()[0])
    if job.action == "infer":
        return sorted(duckdb.sql(f"FROM {source}").columns)
    if job.action == "write":
        source, how = f"read_parquet('{job.path}/*.parquet')", f"{job.format}, PER_THREAD_OUTPUT"
    else:
        how = f"parquet, PARTITION_BY ({job.partition_by})"
    set_aside(job.output)
    duckdb.sql(f"COPY (FROM {source}) TO '{job.output}' (FORMAT {how})")
    return []


def _duckdb_type(spark_type: str) -> str:
    if spark_type.startswith("array<"):
        return _duckdb_type(spark_type[len("array<") : -1]) + "[]"
    return spark_type.translate(str.maketrans("<>:", "() "))
