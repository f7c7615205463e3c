"""Runs each operator on many times more data than the memory limit, and measures its peak."""

import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bench.engines import Engine, Options, QueryFailed

_DEFAULT_MIB = 512
_TOLERANCE = 1.25
# In memory: three numbers, and a string of 128 bytes with its view.
_ROW_BYTES = 3 * 8 + 16 + 128
_COLUMNS = (
    "id, pmod(id * 1000003, {rows}) k, pmod(xxhash64(id), {rows} div 10) g, "
    "repeat(lpad(hex(xxhash64(id)), 16, '0'), 8) text"
)


def _total(query: str) -> str:
    return f"SELECT count(*), sum(hash(*)) FROM ({query})"


def _pairs(hint: str, join: str) -> str:
    return _total(f"SELECT {hint} a.text p, b.text q FROM {join}")


_SKEWED = "(SELECT if(id % 10 > 0, 0, k) k, text FROM t)"
_LEFT, _RIGHT = (f"SELECT text FROM t WHERE {test}" for test in ("id % 8 > 0", "k % 9 > 0"))
_WINDOW = "SELECT id, row_number() OVER w, lag(text) OVER w, sum(k) OVER w FROM t WINDOW w AS"

# Each job is some statements. The rows of the last one are compared with those under no limit.
_JOBS = {
    "join": [_pairs("", "t a JOIN t b ON a.id = b.k")],
    "full-join": [_pairs("", "t a FULL JOIN t b ON a.id = 2 * b.k")],
    "anti-join": [_total("SELECT id FROM t a ANTI JOIN t b ON a.id = b.k AND a.text < b.text")],
    "broadcast": [_pairs("/*+ BROADCAST(b) */", "t a JOIN t b ON a.id = b.k")],
    "one-key": [_pairs("/*+ SHUFFLE_HASH(b) */", f"t a LEFT JOIN {_SKEWED} b ON a.id = b.k")],
    "nested-loop": [
        _pairs(
            "/*+ BROADCAST(b) */",
            "(SELECT * FROM t WHERE id < 3) a LEFT JOIN t b ON b.id % 3 < a.id",
        )
    ],
    "cross-join": [
        _pairs("/*+ BROADCAST(b) */", "(SELECT * FROM t WHERE id < 2) a CROSS JOIN t b")
    ],
    "aggregate": [_total("SELECT text, sum(k) FROM t GROUP BY text")],
    "distincts": ["SELECT count(DISTINCT text), count(DISTINCT k), count(DISTINCT g) FROM t"],
    "collect-list": [_total("SELECT g, sort_array(collect_list(text)) FROM t GROUP BY g")],
    "percentile": ["SELECT percentile(k, array(0.1, 0.5, 0.99)), median(g) FROM t"],
    "sort": ["SELECT * FROM t ORDER BY text OFFSET {rows} - 5"],
    "window": [_total(f"{_WINDOW} (PARTITION BY g ORDER BY k)")],
    "one-window": [_total(f"{_WINDOW} (ORDER BY k)")],
    "whole-window": [_total("SELECT text, max(k) OVER (), ntile(9) OVER (ORDER BY id) FROM t")],
    "except": [_total(f"{_LEFT} EXCEPT {_RIGHT}")],
    "intersect-all": [_total(f"{_LEFT} INTERSECT ALL {_RIGHT}")],
    "partitions": [
        "CREATE TABLE w USING parquet PARTITIONED BY (p) AS SELECT *, g % 3000 p FROM t",
        _total("FROM w"),
    ],
    "cache": ["CACHE TABLE t", _total("FROM t")],
}
_TOGETHER = [
    "join",
    "aggregate",
    "collect-list",
    "window",
    "sort",
    "except",
    "one-key",
    "distincts",
]
NAMES = [*_JOBS, "eight-clients", "cached-join"]


@dataclass(frozen=True)
class _Run:
    seconds: float
    mib: int
    rows: Any


class _Bench:
    def __init__(self, folder: Path, scale: float, options: Options) -> None:
        self._limit = options.memory or _DEFAULT_MIB
        self._limited = replace(options, memory=self._limit)
        self._free = replace(options.local(), memory=None)
        self._folder = folder
        self._rows = int(scale * (self._limit << 20) / _ROW_BYTES)

    def _run(
        self,
        requests: Sequence[object],
        rows: int,
        options: Options,
        engine: str = "favilla",
        warm_up: Sequence[str] = (),
    ) -> _Run:
        """In a new server, so that the peak is this job's."""
        table = self._folder / str(rows)
        if not table.exists():
            with closing(Engine("favilla", {}, self._free)) as writer:
                data = f"SELECT {_COLUMNS.format(rows=rows)} FROM range({rows})"
                writer.request({"save": data, "path": str(table)})
        with closing(Engine(engine, {"t": str(table)}, options)) as running:
            replies = [running.request(request) for request in (*warm_up, *requests)][
                len(warm_up) :
            ]
        total = sum(seconds for seconds, _ in replies)
        return _Run(total, running.largest_process_bytes >> 20, replies[-1][1].rows)

    def _verdict(self, run: _Run, found: Any, expected: Any) -> str:
        if found != expected:
            return "WRONG"
        return "OVER" if run.mib > _TOLERANCE * self._limit else ""

    def operator(self, name: str) -> tuple[str, str]:
        def run(rows: int, options: Options) -> _Run:
            return self._run([sql.format(rows=rows) for sql in _JOBS[name]], rows, options)

        free, full = run(self._rows, self._free), run(self._rows, self._limited)
        half = run(self._rows // 2, self._limited)
        cells = f"{full.seconds:7.1f} {full.mib:5} {full.seconds / half.seconds:7.2f}x"
        return f"{cells} {free.seconds:9.1f}", self._verdict(full, full.rows, free.rows)

    def eight_clients(self) -> tuple[str, str]:
        rows = self._rows // 5
        request = {
            "together": [_JOBS[name][0].format(rows=rows) for name in _TOGETHER],
            "small": "SELECT g % 3, count(*) FROM t WHERE id < 1000 GROUP BY 1",
        }
        free, run = (self._run([request], rows, own) for own in (self._free, self._limited))
        cells = f"{run.seconds:7.1f} {run.mib:5} {'':8} {free.seconds:9.1f}"
        cells += f"  a small query took at most {run.rows[-1][0]:.2f} s"
        return cells, self._verdict(run, run.rows[:-1], free.rows[:-1])

    def cached_join(self) -> tuple[str, str]:
        join = (
            "SELECT a.id, a.g % 1000 g, b.k, left(b.text, 2) code FROM t a JOIN t b ON a.g = b.id"
        )
        queries = [
            "SELECT g, sum(k), count(*) FROM j GROUP BY g ORDER BY g",
            "SELECT code, max(id) FROM j WHERE k % 7 = 0 GROUP BY code ORDER BY code",
            "SELECT count(*), sum(g) FROM j WHERE id < 100000",
        ]
        warm_up = [f"CACHE TABLE j AS {join}", *queries]
        ours, spark = (
            self._run(queries * 5, self._rows // 5, self._free, engine, warm_up)
            for engine in ("favilla", "spark")
        )
        cells = (
            f"{ours.seconds:7.2f}  Spark {spark.seconds:.2f}, {spark.seconds / ours.seconds:.1f}x"
        )
        return cells, "" if ours.rows == spark.rows else "WRONG"


def run(names: Sequence[str], scale: float, with_spark: bool, options: Options) -> bool:
    print(f"\n{'memory':14} seconds   MiB  to half  no limit")
    passed = True
    with tempfile.TemporaryDirectory(prefix="favilla-bench-") as folder:
        bench = _Bench(Path(folder), scale, options)
        for name in names:
            try:
                if name in _JOBS:
                    cells, problem = bench.operator(name)
                elif name == "eight-clients":
                    cells, problem = bench.eight_clients()
                elif with_spark:
                    cells, problem = bench.cached_join()
                else:
                    continue
            except QueryFailed as error:
                cells, problem = "", f"FAILED: {error}"
            print(f"{name:14} {cells} {problem}")
            sys.stdout.flush()
            passed &= not problem
    return passed
