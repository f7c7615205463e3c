"""Scores Favilla against a folder of answers recorded from Spark, and fails below the floors."""

import argparse
import difflib
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from scripts import servers, venvs

# The least percentage of each kind of case that must pass. Raise them as the scores rise.
FLOORS = {"answers": 99.8, "commands": 99.9, "errors": 99, "doctests": 98.5}
SUITES = ["sql", "cases", "doctests.txt"]
CLUSTER = "local-cluster[2,1,2048]"

_VERDICTS = ["wrong-rows", "wrong-types", "wrong-names", "failed", "accepted", "wrong-error"]
_SUITE_SCORE = re.compile(r"(\S+)\.(?:jsonl|py|txt): (\d+/\d+)")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m scripts.conformance", description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds conform.py")
    parser.add_argument("suites", nargs="*", help="only these, such as sql/cast.jsonl; no floors")
    parser.add_argument("--show", metavar="VERDICT", help="print the cases with it, or 'all'")
    parser.add_argument("--master", help="such as local-cluster[2,1,2048]")
    parser.add_argument("--programs", action="store_true", help="only the classic programs")
    args = parser.parse_intermixed_args()
    folder = args.folder.resolve()
    if not (folder / "conform.py").exists():
        parser.error(f"{folder} has no conform.py")

    if args.programs:
        return int(not _programs(folder / "scripts"))

    arguments = [str(folder / suite) for suite in args.suites or SUITES]
    if not args.suites:
        arguments += ["--at-least", *(f"{kind}={floor}" for kind, floor in FLOORS.items())]
    passed = [_score(folder, arguments, args.master, args.show)]
    if not args.suites:
        passed.append(_programs(folder / "scripts"))
    return int(not all(passed))


def _score(folder: Path, arguments: list[str], master: str | None, show: str | None) -> bool:
    with servers.favilla(master=master) as server, tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-B", str(folder / "conform.py"), server.url, *arguments]
        with subprocess.Popen(
            [*command, "--show", "all"], cwd=scratch, stdout=subprocess.PIPE, text=True
        ) as run:
            _summarize(run.stdout or [], show)
        if server.process.poll() is not None:
            print(f"The server ended with status {server.process.returncode}")
            return False
        return run.returncode == 0


def _summarize(output: Iterable[str], show: str | None) -> None:
    """Prints the cases with the verdict `show`, a row for each suite with misses, and totals."""
    suites: list[tuple[str, str, Counter[str]]] = []
    misses: Counter[str] = Counter()
    verdict, totals = None, ""
    for line in output:
        if score := _SUITE_SCORE.fullmatch(line.rstrip()):
            suites.append((score[1], score[2], misses))
            verdict, misses = None, Counter()
            continue
        if (start := line.partition(": ")[0]) in _VERDICTS:
            verdict = start
            misses[verdict] += 1
        if verdict is None:
            totals += line
        elif show in (verdict, "all"):
            print(line, end="")
    if missed := sorted((s for s in suites if s[2]), key=lambda suite: -suite[2].total()):
        width = max(len(name) for name, _, _ in missed)
        print("".ljust(width), "passed".rjust(9), *_VERDICTS)
        for name, passed, counts in missed:
            cells = (str(counts[verdict] or ".").rjust(len(verdict)) for verdict in _VERDICTS)
            print(name.ljust(width), passed.rjust(9), *cells)
    print(f"{len(suites) - len(missed)} of {len(suites)} suites have no miss\n{totals}", end="")


def _programs(folder: Path) -> bool:
    """Runs each with both clients, by the command on its first line, and on a cluster too."""
    passed = []
    for program in sorted(folder.glob("*.py")):
        launcher, *arguments = shlex.split(program.read_text().partition("\n")[0].lstrip("# "))
        command = [{"python": "run", "spark-submit": "submit"}[launcher], *arguments]
        passed += [_program(program, command, client) for client in (None, "full")]
        if "--master" in command:
            command[command.index("--master") + 1] = CLUSTER
            passed.append(_program(program, command, None))
    return all(passed)


def _program(program: Path, command: list[str], client: str | None) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(program.parent, scratch, dirs_exist_ok=True, copy_function=shutil.copyfile)
        run = subprocess.run(
            [servers.favilla_binary(), *command],
            cwd=scratch,
            env=venvs.with_client(client),
            capture_output=True,
            text=True,
            timeout=300,
        )
    recorded = program.with_suffix(".expected")
    expected = recorded.read_text() if recorded.exists() else run.stdout
    difference = list(difflib.unified_diff(expected.splitlines(True), run.stdout.splitlines(True)))
    passed = run.returncode == 0 and not difference
    if not passed:
        print("".join(difference) or run.stdout, run.stderr[-2000:], sep="")
    where = "on a cluster" if CLUSTER in command else f"with the {client or 'small'} client"
    print(f"{program.name} {where}: {'passed' if passed else 'failed'}")
    return passed


if __name__ == "__main__":
    sys.exit(main())
