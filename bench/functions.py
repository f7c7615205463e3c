"""Times a call from the examples of every function, over the columns of Parquet tables."""

import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import geometric_mean

from bench import engines, report
from bench.engines import Engine, Options, QueryFailed
from bench.report import Results
from scripts import registry
from scripts.calls import Argument, Call, Finder

ENGINES = ["favilla", "spark", "sail"]

_ROWS = 1_000_000
_LIMIT_SECONDS = 5
# Another engine is stopped once it is clearly behind Favilla, which keeps a full run short.
_BEHIND_SECONDS = 1
_BEHIND_FACTOR = 3
_WARM_UP_QUERIES = 20
_TRIAL_ROWS = 1000
# On one wide table, a time would mostly be the engine's cost of planning over unread columns.
_TABLE_COLUMNS = 20


def run(names: list[str], only: list[str], scale: float, options: Options, show: bool) -> bool:
    with tempfile.TemporaryDirectory(prefix="favilla-bench-") as scratch:
        with closing(Engine("favilla", {}, options.local())) as favilla:
            workload = _Workload(favilla, options.favilla, only)
            if show:
                views = (f"CREATE TEMP VIEW {n} AS {q}" for n, q in workload.tables(_ROWS).items())
                print(*views, *workload.queries.values(), sep=";\n", end=";\n")
                return True
            paths: dict[str, str] = {}
            for table, sql in workload.tables(int(_ROWS * scale)).items():
                paths[table] = str(Path(scratch, table))
                favilla.request({"save": sql, "path": paths[table]})
        results: list[Results] = []
        stopped: dict[str, list[str]] = {}
        for name, own in engines.runs(names, options):
            rival = results[0] if results and names[0] == "favilla" != name else None
            limits = {label: _limit(label, scale, rival) for label in workload.queries}
            results.append(result := _measure(name, paths, workload.queries, limits, own))
            stopped[result.engine] = [n for n, s in result.seconds.items() if s >= limits[n]]
    report.print_table("functions", list(workload.queries), results, totals=True)
    if workload.skipped:
        print("No example to time:", ", ".join(workload.skipped))
    if workload.constant:
        print("Timed on constants alone:", ", ".join(workload.constant))
    return _summarize(results, stopped)


def _limit(label: str, scale: float, favilla: Results | None) -> float:
    if favilla and label in favilla.seconds:
        return max(_BEHIND_SECONDS * max(scale, 1), _BEHIND_FACTOR * favilla.seconds[label])
    return _LIMIT_SECONDS * max(scale, 1)


class _Workload:
    """The queries by name, and the columns that they read."""

    def __init__(self, favilla: Engine, binary: Path | None, only: list[str]) -> None:
        self.queries: dict[str, str] = {}
        self.skipped: list[str] = []
        self.constant: list[str] = []
        self._favilla = favilla
        self._tables: list[dict[str, str]] = [{}]
        functions = registry.load(binary).functions
        if unknown := set(only) - {function.name for function in functions}:
            sys.exit(f"There is no function {min(unknown)}")
        finder = Finder(functions, self._ask)
        for function in functions:
            if not only or function.name in only:
                calls = sorted(finder.calls(function), key=_is_poor)
                if not any(map(self._add, calls)):
                    self.skipped.append(function.name)

    def tables(self, rows: int) -> dict[str, str]:
        def query(table: dict[str, str]) -> str:
            columns = "".join(f", {value} AS {name}" for value, name in table.items())
            return f"SELECT id, int(id % 1000) AS g{columns} FROM range(0, {rows}, 1, 4)"

        return {f"t{number}": query(table) for number, table in enumerate(self._tables)}

    def _add(self, call: Call) -> bool:
        constants = [a.constant or f"CAST(NULL AS {a.type})" for a in call.arguments]
        columns: dict[int, str] = {}
        if (answered := self._answered(call, constants, columns)) is None:
            return False
        for place, argument in enumerate(call.arguments):
            for value in _by_row(argument, is_data=place == 0 and not call.costly):
                count = self._answered(call, constants, columns | {place: value})
                # A column that mostly gives NULL would time the way out, not the work.
                if count is not None and count * 2 >= answered:
                    columns[place] = value
                    break
        if len(self._tables[-1].keys() | columns.values()) > _TABLE_COLUMNS:
            self._tables.append({})
        table, source = self._tables[-1], f"t{len(self._tables) - 1}"
        names = {n: table.setdefault(value, f"c{len(table)}") for n, value in columns.items()}
        if call.arguments and not columns:
            self.constant.append(call.function.name)
        first = dict(list(names.items())[:1])
        for variant, chosen in {"columns": names, "constants": first}.items():
            if variant == "columns" or first != names:
                text = call.template.format(*(chosen.get(n, c) for n, c in enumerate(constants)))
                self.queries[f"{call.function.name} {variant}"] = _query(call, text, source)
        return True

    def _answered(self, call: Call, constants: list[str], columns: dict[int, str]) -> int | None:
        """How many rows of a trial are not NULL, or None if it fails."""
        text = call.template.format(
            *(f"c{n}" if n in columns else c for n, c in enumerate(constants))
        )
        values = "".join(f", {value} AS c{n}" for n, value in columns.items())
        table = f"(SELECT id, int(id % 10) AS g{values} FROM range({_TRIAL_ROWS}))"
        total = "count(*)" if call.function.kind == "generator" else "count(v)"
        count = self._ask(f"SELECT {total} FROM ({_query(call, text, table)})")
        return None if count is None else int(count)

    def _ask(self, sql: str) -> str | None:
        try:
            rows = self._favilla.request(sql)[1].rows
        except QueryFailed:
            return None
        return None if not rows or rows[0][0] is None else str(rows[0][0])


def _is_poor(call: Call) -> bool:
    return any(argument.constant in (None, "NULL") for argument in call.arguments)


def _query(call: Call, text: str, table: str) -> str:
    match call.function.kind:
        case "aggregate":
            return f"SELECT {text} AS v FROM {table} GROUP BY g"
        case "window":
            return f"SELECT {text} OVER (PARTITION BY g ORDER BY id) AS v FROM {table}"
        case "generator":
            return f"SELECT {text} FROM {table}"
    return f"SELECT {text} AS v FROM {table}"


def _by_row(argument: Argument, is_data: bool) -> Iterator[str]:
    """Expressions for a column like `argument`, the most varied first."""
    value, type = argument.constant, argument.type
    if type == "void":
        yield from ("nullif(int(id % 3), 0)", "nullif(id % 3, 0) = 1")
        return
    if value is None and re.fullmatch(r"array<(int|float)>", type):
        value = f"CAST(array(1, 2, 3) AS {type})"
    if value is None or type == "interval" or type.startswith("time("):
        return  # Not every engine reads these from Parquet.
    if "void" in type:
        type = type.replace("void", "int")
        value = f"CAST({value} AS {type})"
    step = "id * 7919 % 10007" if is_data else "id % 2"
    if type in ("float", "double"):
        yield f"{type}({value} + {step} / 10007)"
    elif type in ("tinyint", "smallint", "int", "bigint") or type.startswith("decimal"):
        yield from (f"CAST({value} + {by} AS {type})" for by in (step, "id % 2"))
    elif type == "boolean":
        yield "id % 3 = 0"
    elif type == "date":
        yield f"date_add({value}, int({step}))"
    elif type.startswith("timestamp"):
        yield f"{value} + INTERVAL '4001' SECOND * ({step})"
    elif type == "string" and is_data:
        if re.match(r"'\d{4}-", value):
            yield f"concat(1950 + id % 97, '{value[5:]})"
        yield f"concat({value}, {step})"
    elif type == "array<int>" and is_data:
        yield f"transform({value}, x -> int(x + {step}))"
    elif type == "array<string>" and is_data:
        yield f"transform({value}, x -> concat(x, {step}))"
    elif type == "binary" and is_data:
        yield f"concat({value}, binary(string({step})))"
    yield value


def _measure(
    name: str,
    paths: dict[str, str],
    queries: dict[str, str],
    limits: dict[str, float],
    own: Options,
) -> Results:
    results = Results(engines.label(name, own), digits=3)
    with closing(Engine(name, paths, own)) as engine:

        def seconds(sql: str, limit: float) -> float:
            return engine.request({"discard": sql, "seconds": limit})[0]

        if name == "spark":
            engine.request("SET spark.sql.timeType.enabled = true")
        for number in range(_WARM_UP_QUERIES):
            seconds(f"SELECT id + {number} AS v FROM t0", own.timeout)
        for label, sql in queries.items():
            try:
                results.add(label, min(seconds(sql, limits[label]) for _ in range(own.repeat)))
            except QueryFailed as error:
                results.add(label, None, str(error)[:120])
    results.peak_bytes = engine.peak_bytes
    return results


def _summarize(results: list[Results], stopped: dict[str, list[str]]) -> bool:
    base, *others = results
    passed = not base.problems and not stopped[base.engine]
    for engine, labels in stopped.items():
        if labels:
            print(f"{engine} was stopped on {len(labels)}:", ", ".join(labels))
    for other in others:
        ratios = {n: other.seconds[n] / s for n, s in base.seconds.items() if n in other.seconds}
        if other.engine.startswith("spark"):
            slower = sorted((ratio, name) for name, ratio in ratios.items() if ratio < 1)
            listed = ", ".join(f"{name} ({ratio:.2f}x)" for ratio, name in slower)
            print(f"{base.engine} is slower than {other.engine} on: {listed or 'none'}")
            passed &= not slower
        if ratios:
            mean = geometric_mean(ratios.values())
            print(f"{other.engine}/{base.engine}: geometric mean {mean:.2f}x over {len(ratios)}")
    return passed or not base.engine.startswith("favilla")
