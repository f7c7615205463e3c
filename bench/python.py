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

# The seconds after which a job counts as failed, since some engines take minutes for one.
_PATIENCE = 60


def measure(engine: str, scale: float, options: Options) -> Results:
    results, jobs = Results(engines.label(engine, options)), list(JOBS)
    while jobs:
        _run(engine, jobs, int(ROWS * scale), options, results)
    return results


def _run(engine: str, jobs: list[str], rows: int, options: Options, results: Results) -> None:
    """Takes jobs off the list, up to the first that crashes or hangs its server."""
    server = engines.new_server(engine, options)
    assert server
    with server as running:
        command = [str(engines.environment(engine) / "python"), "-m", "bench.python_jobs"]
        command += [running.url, str(rows), str(options.repeat), *jobs]
        with subprocess.Popen(command, cwd=venvs.ROOT, stdout=subprocess.PIPE, text=True) as client:
            try:
                while jobs:
                    job = jobs.pop(0)
                    results.add(job, *engines.read_reply(client, min(options.timeout, _PATIENCE)))
            except QueryFailed as error:
                results.add(job, None, str(error))
            finally:
                client.kill()
