"""Times Favilla and other engines, and checks their answers against Spark's."""

import argparse
import sys
from pathlib import Path

from bench import (
    engines,
    everyday,
    formats,
    functions,
    latency,
    memory,
    python,
    report,
    suites,
    tpc,
)

_DEFAULT_SCALES = {"tpch": 10, "tpcds": 1}


def main() -> int:
    args = _parser().parse_args()
    options = engines.Options(
        args.favilla, args.spark_memory, args.timeout, args.repeat, args.master, args.memory
    )
    passed = [_run(name, args, options) for name in args.suite]
    return int(not all(passed))


def _run(name: str, args: argparse.Namespace, options: engines.Options) -> bool:
    if name == "latency":
        chosen = [engine for engine in args.engines if engine in latency.ENGINES]
        if not chosen or args.prepare or args.print_sql:
            return True
        results = [latency.measure(*run) for run in engines.runs(chosen, options)]
        report.print_table(name, latency.JOBS, results, totals=False)
    elif name == "python":
        chosen = [engine for engine in args.engines if engine in python.ENGINES]
        if not chosen or args.prepare or args.print_sql:
            return True
        runs = engines.runs(chosen, options)
        results = [python.measure(engine, args.scale or 1, own) for engine, own in runs]
        report.print_table(name, python.JOBS, results, totals=False)
    elif name == "formats":
        chosen = [engine for engine in args.engines if engine in formats.ENGINES]
        if not chosen or args.prepare or args.print_sql:
            return True
        return formats.run(chosen, args.scale or 1, options)
    elif name == "memory":
        if "favilla" not in args.engines or args.prepare or args.print_sql:
            return True
        jobs = [job for job in args.jobs if job in memory.NAMES]
        return memory.run(jobs, args.scale or 10, "spark" in args.engines, options)
    elif name == "everyday":
        chosen = [engine for engine in args.engines if engine in everyday.ENGINES]
        if not chosen or args.prepare or args.print_sql:
            return True
        jobs = [job for job in args.jobs if job in everyday.NAMES]
        return everyday.run(chosen, jobs, args.scale or 1, options)
    elif name == "functions":
        chosen = [engine for engine in args.engines if engine in functions.ENGINES]
        if not chosen or args.prepare:
            return True
        scale = args.scale or 1
        return functions.run(chosen, args.functions, scale, options, args.print_sql)
    else:
        suite = suites.Suite(name, args.scale or _DEFAULT_SCALES[name], args.layout)
        queries = suite.queries()
        if unknown := set(args.queries) - queries.keys():
            sys.exit(f"{name} has no query {min(unknown)}")
        queries = {number: queries[number] for number in args.queries or queries}
        if args.print_sql:
            print(*(f"{suites.spark_dialect(sql)};" for sql in queries.values()), sep="\n\n")
            return True
        suite.tables()
        saved = not args.check or tpc.save_answers(suite, queries, options)
        if args.prepare:
            return saved
        runs = engines.runs(args.engines, options)
        results = [tpc.measure(engine, suite, queries, own, args.check) for engine, own in runs]
        report.print_table(
            suite.title(), [f"q{number}" for number in queries], results, totals=True
        )
    return not any(result.problems for result in results if result.engine.startswith("favilla"))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    all_suites = [
        *_DEFAULT_SCALES,
        "everyday",
        "latency",
        "formats",
        "python",
        "functions",
        "memory",
    ]
    add("--suite", nargs="+", choices=all_suites, default=all_suites, help="default: all")
    add("--scale", type=float, help=f"scale factor; default: {_DEFAULT_SCALES}")
    add("--engines", nargs="+", choices=engines.NAMES, default=engines.NAMES, help="default: all")
    add("--queries", nargs="+", type=int, default=[], metavar="N", help="default: all")
    add("--functions", nargs="+", default=[], metavar="NAME", help="default: all")
    jobs = [*memory.NAMES, *everyday.NAMES]
    add("--jobs", nargs="+", choices=jobs, default=jobs, metavar="NAME", help="default: all")
    add("--layout", choices=suites.LAYOUTS, default=suites.LAYOUTS[0], help="of the TPC files")
    add("--memory", type=int, metavar="MIB", help="the limit of each of Favilla's processes")
    add("--favilla", type=lambda text: Path(text).absolute(), metavar="BINARY")
    add("--master", metavar="URL", help="for Favilla and Spark, such as local-cluster[2,1,4096]")
    add("--repeat", type=int, default=1, metavar="N", help="report the best of N runs")
    add("--timeout", type=float, default=900, metavar="SECONDS", help="for each query")
    add("--spark-memory", default="8g", metavar="SIZE", help="default: %(default)s")
    add("--no-check", dest="check", action="store_false", help="do not compare with Spark")
    add("--prepare", action="store_true", help="only generate data and save Spark's answers")
    add("--print-sql", action="store_true", help="only print the queries, in Spark's dialect")
    return parser


if __name__ == "__main__":
    sys.exit(main())
