"""Runs the jobs with planted faults on Favilla and on real Spark, and scores the doctor on them."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts import servers, venvs
from tests.doctor import jobs, spark_history

ROWS = {"favilla": 12_000_000, "spark": 2_000_000}
# A fault costs time if its job takes this much longer than the fixed one, and this many times.
COST_MILLIS = {"favilla": 250, "spark": 1250}
COST_FACTOR = 1.3
WANTED_SHARE = 0.9


def run(engine, folder, seed, names):
    arguments = [jobs.__file__, folder, str(ROWS[engine]), str(seed), *names]
    if engine == "favilla":
        subprocess.run([servers.favilla_binary(), "run", *arguments], check=True)
        return
    scripts = venvs.ensure("spark")
    environment = {**os.environ, **servers.spark_environment(scripts)}
    environment["PYSPARK_SUBMIT_ARGS"] = "--driver-memory 3g pyspark-shell"
    environment["SPARK_SCALA_VERSION"] = "2.13"
    subprocess.run([scripts / "python", *arguments], check=True, env=environment, cwd=folder)


def log_in(folder):
    (log,) = (path for path in folder.iterdir() if not path.name.startswith("."))
    return log


def diagnose(folder):
    command = [servers.favilla_binary(), "doctor", "--json", log_in(folder)]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def kinds(report):
    return " ".join(f"{own['kind']}:{own['millis_at_stake']}" for own in report["findings"]) or "-"


def score(engine, logs, names):
    costly = found = flagged = 0
    for name in names:
        faulty, fixed = diagnose(logs / name), diagnose(logs / f"{name}-fixed")
        slow, fast = faulty["job_millis"], fixed["job_millis"]
        costs = slow >= max(fast + COST_MILLIS[engine], fast * COST_FACTOR)
        is_found = [own["kind"] for own in faulty["findings"][:1]] == [jobs.JOBS[name].kind]
        verdict = "found" if is_found else "MISSED" if costs else "free"
        print(f"{verdict:6} {name:36} {slow:6} {fast:6} ms  {kinds(faulty)} | {kinds(fixed)}")
        costly, found = costly + costs, found + (costs and is_found)
        flagged += any(own["kind"] != jobs.JOBS[name].remains for own in fixed["findings"])
    print(f"{engine}: {found} of {costly} costly faults came first", end=", and ")
    print(f"{flagged} of {len(names)} fixed jobs were flagged")
    return found >= WANTED_SHARE * costly and not flagged


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.doctor", description=__doc__)
    parser.add_argument("--engines", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--jobs", nargs="+", choices=jobs.JOBS, default=jobs.JOBS, metavar="NAME")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of the variant")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep and reuse the logs here")
    parser.add_argument("--rest", action="store_true", help="also compare with Spark's REST API")
    args = parser.parse_args()
    print(f"seed {args.seed}", flush=True)
    passed = True
    with tempfile.TemporaryDirectory(prefix="favilla-doctor-") as scratch:
        for engine in args.engines:
            folder = (args.keep or Path(scratch)).absolute() / f"{engine}-{args.seed}"
            folder.mkdir(parents=True, exist_ok=True)
            if missing := [name for name in args.jobs if not (folder / "logs" / name).exists()]:
                run(engine, folder, args.seed, missing)
            passed &= score(engine, folder / "logs", list(args.jobs))
            if args.rest:
                passed &= spark_history.compare([log_in(folder / "logs" / n) for n in args.jobs])
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
