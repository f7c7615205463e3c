"""Launches each job of `latency_jobs.py` the way that a user of each engine would."""

import os
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from bench import engines
from bench.engines import Options, QueryFailed
from bench.report import Results
from scripts import servers, venvs

ENGINES = ["favilla", "spark", "sail"]
JOBS = ["first_result", "tiny_tests", "with_column_loop", "tiny_rdd_jobs", "rdd_word_count"]

_SCRIPT = str(Path(__file__).with_name("latency_jobs.py"))


def measure(engine: str, options: Options) -> Results:
    results = Results(engines.label(engine, options))
    for job in JOBS:
        try:
            results.add(job, min(_run(engine, job, options) for _ in range(options.repeat)))
        except QueryFailed as error:
            results.add(job, None, str(error))
    return results


def _run(engine: str, job: str, options: Options) -> float:
    scripts = engines.environment(engine)
    environment = {**os.environ, **servers.spark_environment(scripts), "RUST_LOG": "error"}
    if engine == "favilla":
        binary = str(options.favilla or servers.favilla_binary())
        master = ["--master", options.master] if options.master else []
        command = [binary, "submit", *master, _SCRIPT, job]
        environment["PYTHONPATH"] = str(venvs.ROOT / "python")
    elif engine == "spark":
        settings = {"spark.log.level": "OFF", **servers.spark_master_settings(options.master)}
        flags = [f"--conf={key}={value}" for key, value in settings.items()]
        command = [str(scripts / "spark-submit"), *flags, _SCRIPT, job]
    else:
        command = [str(scripts / "python"), _SCRIPT, job, "--sail"]
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        with subprocess.Popen(
            command,
            cwd=scratch,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                seconds = float(engines.read_reply(process, options.timeout))
                return time.perf_counter() - start if job == "first_result" else seconds
            except (QueryFailed, ValueError) as error:
                log.seek(0)
                raise QueryFailed(f"{error}: {log.read()[-300:].strip()}") from error
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
