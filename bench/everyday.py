"""Times everyday jobs on tiny and on large inputs, and compares their results between engines."""

import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bench import engines, report
from bench.engines import Engine, Options, QueryFailed
from bench.everyday_jobs import KINDS, SQL, WIDE_COLUMNS, Job
from bench.report import Results

ENGINES = ["favilla", "spark", "sail"]
NAMES = list(SQL)
_TINY_ROWS = 1000
_LARGE_ROWS = 5_000_000
# PyPI's Spark has no Delta, and Sail no DeltaTable API.
_ONLY_SQL = "delta merge"


def _draw(salt: int, below: int) -> str:
    return f"pmod(xxhash64(id, {salt}), {below})"


def _inputs(rows: int) -> Iterator[tuple[str, str, str]]:
    """The name, format and query of each."""
    time = f"timestamp_seconds(1700000000 + {_draw(1, 30 * 86400)})"
    kind = f"elt(1 + int(sqrt({_draw(2, len(KINDS) ** 2)})), {', '.join(map(repr, KINDS))})"
    page = f"concat('/shop/', {_draw(3, 40)}, '/item-', {_draw(4, 2000)})"
    events = f"""SELECT id, {_draw(5, rows // 10)} who, {kind} kind, {time} time,
        cast({_draw(6, 100000)} / 100 AS decimal(9, 2)) amount,
        concat('https://shop.example', {page}) url FROM range({rows})"""
    for name, format in {"events": "parquet", "events_csv": "csv", "events_delta": "delta"}.items():
        yield name, format, events
    people = f"""SELECT id, concat('  ', hex({_draw(1, 10**6)}), 'na van ', hex(id), 'son ') name,
        format_string('(%03d) %03d-%04d', {_draw(2, 999)}, {_draw(3, 999)}, {_draw(4, 9999)}) phone,
        concat('Person.', id, '@Mail', {_draw(5, 50)}, '.Example') email,
        date_format({time}, 'dd/MM/yyyy HH:mm:ss') seen,
        date_format(date_from_unix_date(int({_draw(6, 12000)})), 'MMM d, yyyy') born
        FROM range({rows // 2})"""
    yield "people", "parquet", people
    logs = f"""SELECT format_string('192.0.2.%d - [%s] "%s %s" %d %d', {_draw(5, 250)},
        string({time}), elt(1 + int({_draw(6, 3)}), 'GET', 'POST', 'PUT'), {page},
        200 + 100 * {_draw(7, 4)}, {_draw(8, 50000)}) line FROM range({rows // 2})"""
    yield "logs", "parquet", logs
    orders = f"""SELECT id, named_struct('name', concat('person ', id), 'age', int(id % 80)) who,
        transform(sequence(1, int(id % 4) + 1), n -> named_struct(
        'sku', concat('sku ', pmod(xxhash64(id, n), 50000)), 'n', n)) items
        FROM range({rows // 3})"""
    yield "orders_json", "json", orders
    values = (f"nullif({_draw(n, 10 ** (1 + n % 6))}, 3) c{n}" for n in range(WIDE_COLUMNS))
    yield "wide", "parquet", f"SELECT {', '.join(values)} FROM range({rows // 25})"


class _Bench:
    def __init__(self, folder: Path, rows: int, favilla: Engine) -> None:
        self._folder, self._favilla = folder, favilla
        self._tables = {}
        self._expected: dict[str, Any] = {}
        for name, format, query in _inputs(rows):
            favilla.request({"save": query, "path": str(folder / name), "format": format})
            if format == "parquet":
                self._tables[name] = str(folder / name)

    def measure(
        self, engine: str, jobs: dict[str, tuple[str, bool]], runs: int, options: Options
    ) -> Iterator[tuple[str, float | None, str | None]]:
        with closing(Engine(engine, self._tables, options)) as running:
            for label, (name, in_sql) in jobs.items():
                if (engine, name) == ("spark", _ONLY_SQL):
                    continue
                try:
                    self._request(running, "prepare", in_sql)
                    times, found = zip(
                        *(self._run(running, name, in_sql) for _ in range(runs)), strict=True
                    )
                except QueryFailed as error:
                    yield label, None, str(error)[:200]
                    continue
                expected = self._expected.setdefault(name, found[-1])
                problem = None if found[-1] == expected else f"{found[-1]}, not {expected}"
                yield label, min(times), problem

    def _request(self, engine: Engine, name: str, in_sql: bool) -> tuple[float, list[Any]]:
        job = Job(name, in_sql, str(self._folder), str(self._folder / "output"))
        seconds, answer = engine.request({"everyday": asdict(job)})
        return seconds, answer.rows[0]

    def _run(self, engine: Engine, name: str, in_sql: bool) -> tuple[float, Any]:
        output, format = self._folder / "output", "delta" if name == _ONLY_SQL else "parquet"
        shutil.rmtree(output, ignore_errors=True)
        if format == "delta":
            shutil.copytree(self._folder / "events_delta", output)
        seconds, values = self._request(engine, name, in_sql)
        digest = f"SELECT count(*), sum(hash(string(struct(*)))) FROM {format}.`{output}`"
        return seconds, values or self._favilla.request(digest)[1].rows


def run(names: Sequence[str], chosen: Sequence[str], scale: float, options: Options) -> bool:
    runs = engines.runs(names, options)
    results = [Results(engines.label(*each), digits=3) for each in runs]
    labels: list[str] = []
    for size, rows in {"tiny": _TINY_ROWS, "large": int(_LARGE_ROWS * scale)}.items():
        jobs = {
            f"{name}, {size}, {'SQL' if in_sql else 'frame'}": (name, in_sql)
            for name in chosen
            for in_sql in (False, True)
            if in_sql or name != _ONLY_SQL
        }
        labels += jobs
        with (
            tempfile.TemporaryDirectory(prefix="favilla-bench-") as folder,
            closing(Engine("favilla", {}, options.local())) as favilla,
        ):
            bench = _Bench(Path(folder), rows, favilla)
            # The first engine to finish a job gives the right values, so Spark goes first.
            for (name, own), result in sorted(
                zip(runs, results, strict=True), key=lambda each: each[0][0] != "spark"
            ):
                for measured in bench.measure(name, jobs, options.repeat + (size == "tiny"), own):
                    result.add(*measured)
    report.print_table("everyday", labels, results, totals=False)
    _print_ratios(labels, *results)
    return not any(result.problems for result in results if result.engine.startswith("favilla"))


def _print_ratios(labels: list[str], ours: Results, *others: Results) -> None:
    ratios = {}
    for label in labels:
        theirs = [other.seconds[label] for other in others if label in other.seconds]
        if theirs and label in ours.seconds:
            ratios[label] = min(theirs) / ours.seconds[label]
    for size in ("tiny", "large") if ratios else ():
        mean = statistics.geometric_mean(r for label, r in ratios.items() if size in label)
        print(f"{size}: {mean:.2f}x the fastest other engine, in geometric mean")
    print(*(f"behind on {label}\n" for label, ratio in ratios.items() if ratio < 1), sep="", end="")
    sys.stdout.flush()
