"""Checks SQL test files, or fills in their expected text."""

import argparse
import logging
import os
import sys
from contextlib import ExitStack
from pathlib import Path

from scripts import servers
from tests.sqltest import cases, runner


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.sqltest", description=__doc__)
    parser.add_argument(
        "action",
        choices=["check", "record", "plans"],
        help="check Favilla, record answers from Spark, or regenerate plans from Favilla",
    )
    parser.add_argument("paths", nargs="*", type=Path, default=[cases.SQL_TESTS])
    parser.add_argument("--remote", metavar="URL", help="use this server instead of starting one")
    args = parser.parse_intermixed_args()
    logging.disable()  # The client logs each expected error.

    source = "spark" if args.action == "record" else "favilla"
    failures = 0
    with ExitStack() as stack:
        start = servers.spark if source == "spark" else servers.favilla
        url = args.remote or stack.enter_context(start()).url
        for path in cases.find(args.paths):
            if args.action == "check":
                problems = runner.check(path, url)
            else:
                problems = runner.update(path, url, source)
            print(*problems, f"{os.path.relpath(path)}: {len(problems)} failed", sep="\n")
            failures += len(problems)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
