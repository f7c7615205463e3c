"""Scores Favilla against a folder of answers recorded from Spark, and fails below the floors."""

import argparse
import difflib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts import servers

# The least percentage of each kind of case that must pass. Raise them as the scores rise.
FLOORS = {"answers": 77, "commands": 24, "errors": 76, "doctests": 73}
SUITES = ["sql", "cases", "doctests.txt"]
# Classic programs whose output must be Spark's.
PROGRAMS = ["local_sessions.py"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m scripts.conformance", description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds conform.py")
    parser.add_argument("suites", nargs="*", help="only these, such as sql/cast.jsonl; no floors")
    parser.add_argument("--show", metavar="VERDICT", help="print the cases with it, or 'all'")
    args = parser.parse_intermixed_args()
    folder = args.folder.resolve()
    if not (folder / "conform.py").exists():
        parser.error(f"{folder} has no conform.py")

    arguments = [str(folder / suite) for suite in args.suites or SUITES]
    if args.show:
        arguments += ["--show", args.show]
    if args.suites:
        return int(not _score(folder, arguments))
    arguments += ["--at-least", *(f"{kind}={floor}" for kind, floor in FLOORS.items())]
    passed = [_score(folder, arguments), *(_program(folder / "scripts", p) for p in PROGRAMS)]
    return int(not all(passed))


def _score(folder: Path, arguments: list[str]) -> bool:
    with servers.favilla() as server, tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-B", str(folder / "conform.py"), server.url, *arguments]
        status = subprocess.run(command, cwd=scratch, check=False).returncode
        if server.process.poll() is not None:
            print(f"The server ended with status {server.process.returncode}")
            return False
        return status == 0


def _program(folder: Path, name: str) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copyfile(folder / name, Path(scratch, name))
        command = [str(servers.favilla_binary()), "run", name]
        run = subprocess.run(
            command, cwd=scratch, stdout=subprocess.PIPE, text=True, timeout=300, check=False
        )
    expected = (folder / name).with_suffix(".expected").read_text()
    difference = list(difflib.unified_diff(expected.splitlines(True), run.stdout.splitlines(True)))
    passed = run.returncode == 0 and not difference
    print(f"{''.join(difference)}{name}: {'passed' if passed else 'failed'}")
    return passed


if __name__ == "__main__":
    sys.exit(main())
