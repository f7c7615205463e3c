"""Runs generated queries on Favilla and on real Spark, and shrinks each difference to a test."""

import argparse
import logging
import secrets
import sys
import time
import traceback
from contextlib import ExitStack
from pathlib import Path

from scripts import registry, servers
from tests.differential.engine import Engine, ServerLost
from tests.differential.generator import REFUSED_SHARE, Generator, cast_name
from tests.differential.tester import Tester
from tests.sqltest import runner


def main() -> int:
    args = _parser().parse_args()
    logging.disable()  # The client logs each expected error.
    print(f"seed {args.seed}", flush=True)
    with ExitStack() as stack:
        spark_url = args.remote or stack.enter_context(servers.spark()).url
        favilla_url = stack.enter_context(servers.favilla(master=args.master)).url
        spark, favilla = (
            Engine(stack.enter_context(runner.session(url))) for url in (spark_url, favilla_url)
        )
        generator = Generator(args.seed, registry.load(), favilla, args.only, args.refused)
        tester = Tester(spark, favilla, generator.reuse)
        finished = _run(generator, tester, args.count, args.seconds)

    cases = [tester.examples[cause].as_test(n) for cause, n in sorted(tester.found.items())]
    text = "".join(f"{case}\n\n" for case in cases)
    if args.output:
        args.output.write_text(text, encoding="utf-8")
    else:
        print(text, end="")
    _print_coverage("functions gave values", [f.name for f in generator.functions], tester.answered)
    _print_coverage("cast pairs ran", [cast_name(*c) for c in generator.casts], tester.compared)
    for reason, count in tester.accepted.most_common():
        print(f"{count} accepted: {reason}")
    print(
        f"{tester.queries} queries in {spark.requests} requests to Spark ({spark.seconds:.0f} s):"
        f" {tester.found.total()} differences with {len(tester.found)} causes"
    )
    return int(bool(tester.found) or not finished or not tester.queries)


def _run(generator: Generator, tester: Tester, count: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    try:
        for batch in generator.batches(count):
            tester.test(batch)
            if sys.stderr.isatty():
                print(f"{tester.queries}: {len(tester.found)} causes", end="\r", file=sys.stderr)
            if time.monotonic() > deadline:
                break
    except ServerLost as error:
        print(f"A server stopped answering at: {error}")
        return False
    except (KeyboardInterrupt, Exception):  # What was found so far is still worth printing.
        traceback.print_exc()
        return False
    return True


def _print_coverage(title: str, names: list[str], covered: set[str]) -> None:
    if names:
        missed = [name for name in names if name not in covered]
        listed = f"; not {', '.join(missed)}" if 0 < len(missed) <= 60 else ""
        print(f"{len(names) - len(missed)} of {len(names)} {title}{listed}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=secrets.randbelow(10**9), help="default: a fresh one")
    add("--count", type=int, default=2000, help="queries to generate; default: %(default)s")
    add("--seconds", type=float, default=float("inf"), help="stop early after this long")
    add("--only", nargs="+", default=[], metavar="FUNCTION", help="or 'try_*', cast, relation")
    add(
        "--refused",
        type=float,
        default=REFUSED_SHARE,
        metavar="SHARE",
        help="keep this share of the calls that Favilla's analyzer refuses; default: %(default)s",
    )
    add("--remote", metavar="URL", help="use this Spark instead of starting one")
    add("--master", help="for Favilla, such as local-cluster[2,1,2048]")
    add("--output", type=Path, metavar="FILE", help="write the cases there")
    return parser


if __name__ == "__main__":
    sys.exit(main())
