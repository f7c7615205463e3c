"""Times reading, inferring and writing each file format, and checks every result."""

import math
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from bench import engines, report, suites
from bench.engines import Engine, Options, QueryFailed
from bench.formats_jobs import Job
from bench.report import Results

_ALL = ["parquet", "csv", "json", "xml", "orc", "avro", "text", "delta"]
# PyPI's Spark has no Delta, and knows Avro only by the name of its class.
_SPARK_AVRO = "org.apache.spark.sql.avro.AvroFileFormat"
_FORMATS = {
    "favilla": _ALL,
    "spark": ["parquet", "csv", "json", "xml", "orc", "avro", "text"],
    "sail": ["parquet", "csv", "json", "avro", "text", "delta"],
    "duckdb": ["parquet", "csv", "json", "avro", "delta"],
}
_NO_WRITER = [("duckdb", "delta", "write"), ("sail", "avro", "write")]
ENGINES = list(_FORMATS)

_SMALL_ROWS = 1000
_LARGE_ROWS = 1_000_000
_SMALL_FILES = 20_000
_FILES_IN_FOLDER = 100
_NESTED = """
SELECT id, timestamp_seconds(1700000000 + id) AS time,
  named_struct('name', concat('user ', id % 9973), 'age', int(id % 80),
    'address', named_struct('city', concat('city ', id % 500), 'latitude', id % 9000 / 100)) AS who,
  transform(sequence(1, int(id % 4) + 1),
    n -> named_struct('sku', concat('sku ', id + n), 'price', id % 1000 / 4)) AS items
FROM range({rows})
"""


def run(names: list[str], scale: float, options: Options) -> bool:
    lineitem = suites.Suite("tpch", scale).tables()["lineitem"]
    with tempfile.TemporaryDirectory(prefix="favilla-bench-") as scratch:
        print("Writing the input files", file=sys.stderr)
        with closing(Engine("favilla", {"lineitem": lineitem}, options.local())) as favilla:
            jobs = dict(_Inputs(favilla, Path(scratch)).jobs(lineitem, scale))
        results = [_measure(name, jobs, own) for name, own in engines.runs(names, options)]
    report.print_table("formats", list(jobs), results, totals=False)
    return not any(result.problems for result in results if result.engine.startswith("favilla"))


def _request(engine: Engine, job: Job) -> tuple[float, list[Any]]:
    seconds, answer = engine.request({"files": asdict(job)})
    return seconds, answer.rows[0]


class _Inputs:
    """Writes the files that all engines read. What each job must give comes from Parquet."""

    def __init__(self, favilla: Engine, folder: Path) -> None:
        self._favilla, self._folder = favilla, folder

    def jobs(self, lineitem: str, scale: float) -> Iterator[tuple[str, tuple[Job, list[Any]]]]:
        large = int(_LARGE_ROWS * scale)
        for size, rows in {"small": _SMALL_ROWS, "large": large}.items():
            table = self._source(size, _lineitem(rows))
            text = f"SELECT concat_ws('|', *) AS value FROM ({_lineitem(rows)})"
            others = {"text": self._source(f"{size}-text", text)}
            if size == "large":
                # XML is five times the size of CSV.
                others["xml"] = self._source("large-xml", _lineitem(rows // 5))
            for name in _ALL:
                yield from self._three_ways(f"{name} {size}", name, others.get(name, table))
        nested = self._source("nested", _NESTED.format(rows=large // 2))
        for name in ("parquet", "json"):
            yield from self._three_ways(f"{name} nested", name, nested)

        whole = self._written("csv", self._described(lineitem))
        convert = replace(whole, action="convert", partition_by="l_shipmode")
        yield f"csv to parquet, sf{scale:g}", (convert, self._totals(self._described(lineitem)))
        yield from self._small_files(int(_SMALL_FILES * scale))

    def _three_ways(
        self, label: str, name: str, source: Job
    ) -> Iterator[tuple[str, tuple[Job, list[Any]]]]:
        read, totals = self._written(name, source), self._totals(source)
        yield f"{label} read", (read, totals)
        if name != "text":
            names = sorted(column for column, _ in source.columns)
            yield f"{label} infer", (replace(read, action="infer"), names)
        yield f"{label} write", (replace(read, action="write", path=source.path), totals)

    def _small_files(self, count: int) -> Iterator[tuple[str, tuple[Job, list[Any]]]]:
        """Files of five rows, in partition folders."""
        select = (
            f"SELECT id, concat('name ', id) AS name, int(id DIV {5 * _FILES_IN_FOLDER}) AS day"
        )
        source = self._source("few-rows", f"{select} FROM range({5 * count})")
        for name in ("parquet", "json"):
            files = self._written(name, replace(source, partition_by="day", rows_in_file=5))
            for label, where in {"all": "true", "one folder": "day = 1"}.items():
                job = replace(files, action="discover", where=where)
                totals = self._totals(replace(source, where=where))
                yield f"{count} {name} files, {label}", (job, totals)

    def _source(self, name: str, sql: str) -> Job:
        path = str(self._folder / name)
        self._favilla.request({"save": sql, "path": path})
        return self._described(path)

    def _described(self, path: str) -> Job:
        columns = self._favilla.request(f"SELECT * FROM parquet.`{path}` LIMIT 0")[1].columns
        return Job("read", "parquet", path, columns, str(self._folder / "output"))

    def _written(self, name: str, source: Job) -> Job:
        path = str(self._folder / f"{Path(source.path).name}-as-{name}")
        _request(self._favilla, replace(source, action="write", format=name, output=path))
        return replace(source, format=name, path=path)

    def _totals(self, source: Job) -> list[Any]:
        return _request(self._favilla, source)[1]


def _lineitem(rows: int) -> str:
    """About that many rows, since keys and rows of TPC-H's lineitem are about as many."""
    return f"SELECT * FROM lineitem WHERE l_orderkey <= {rows}"


def _measure(name: str, jobs: dict[str, tuple[Job, list[Any]]], options: Options) -> Results:
    results = Results(engines.label(name, options), digits=3)
    with closing(Engine(name, {}, options)) as engine:
        for label, (job, expected) in jobs.items():
            if job.format not in _FORMATS[name] or (name, job.format, job.action) in _NO_WRITER:
                continue
            if (name, job.format) == ("spark", "avro"):
                job = replace(job, format=_SPARK_AVRO)
            try:
                # The first use of a format loads its code, which only a small job would show.
                runs = options.repeat + ("small" in label)
                times, answers = zip(*(_request(engine, job) for _ in range(runs)), strict=True)
                found = answers[-1]
                if job.action in ("write", "convert"):
                    written = "parquet" if job.action == "convert" else job.format
                    check = replace(job, action="read", format=written, path=job.output)
                    found = _request(engine, check)[1]
            except QueryFailed as error:
                results.add(label, None, str(error)[:200])
                continue
            agrees = len(found) == len(expected) and all(map(_same, found, expected))
            results.add(label, min(times), None if agrees else f"{found}, not {expected}")
    results.peak_bytes = engine.peak_bytes
    return results


def _same(found: Any, expected: Any) -> bool:
    """An inferred schema has floats where the source has decimals."""
    try:
        return math.isclose(float(found), float(expected), rel_tol=1e-9)
    except (TypeError, ValueError):
        return bool(found == expected)
