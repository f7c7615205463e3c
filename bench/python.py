"""Runs the jobs of `python_jobs.py` against each engine's server."""

import subprocess

from bench import engines
from bench.engines import Options, QueryFailed
from bench.report import Results
from scripts import venvs

ENGINES = ["favilla", "spark", "sail"]
JOBS = [
    *["row_udf", "pickled_udf", "pandas_udf", "iterator_udf", "arrow_udf", "aggregate_udf"],
    *["window_udf", "apply_in_pandas", "apply_in_arrow", "cogroup", "map_in_pandas"],
    *["map_in_arrow", "table_function", "to_pandas", "from_pandas"],
]
ROWS = 6_000_000


def measure(engine: str, scale: float, options: Options) -> Results:
    results = Results(engines.label(engine, options))
    python, rows = str(engines.environment(engine) / "python"), int(ROWS * scale)
    server = engines.new_server(engine, options)
    assert server
    with server as running:
        command = [python, "-m", "bench.python_jobs", running.url, str(rows), str(options.repeat)]
        with subprocess.Popen(
            command + JOBS, cwd=venvs.ROOT, stdout=subprocess.PIPE, text=True
        ) as process:
            for job in JOBS:
                try:
                    results.add(job, *engines.read_reply(process, options.timeout))
                except QueryFailed as error:
                    results.add(job, None, str(error))
                    process.kill()
    return results
