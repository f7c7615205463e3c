"""A rehearsal on a tenth of the rows predicts the shuffles and the spills of the full run."""

import json
import subprocess

import pytest

from tests.cluster import rehearsed_jobs

TOLERANCE = 0.25
# The others take the optimized engine: see `make forecasts`.
QUICK = ["skewed repartition", "join"]
QUICK_ROWS = 1_000_000


@pytest.fixture(scope="module")
def rows(pytestconfig):
    return pytestconfig.getoption("forecast_rows") or QUICK_ROWS


@pytest.fixture(scope="module")
def submit(favilla_binary, tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("data")

    def submit(job, *flags):
        program = [rehearsed_jobs.__file__, job, folder, str(rows)]
        subprocess.run([favilla_binary, "submit", *flags, *program], check=True, cwd=folder)

    submit("prepare")
    return submit


def measured(log):
    events = map(json.loads, log.read_text().splitlines())
    tasks = [own["Task Metrics"] for own in events if own["Event"] == "SparkListenerTaskEnd"]
    reads = (task["Shuffle Read Metrics"] for task in tasks)
    return (
        sum(task["Shuffle Write Metrics"]["Shuffle Bytes Written"] for task in tasks),
        max(read["Local Bytes Read"] + read["Remote Bytes Read"] for read in reads),
        sum(task["Disk Bytes Spilled"] for task in tasks),
    )


@pytest.mark.parametrize("job", rehearsed_jobs.JOBS)
def test_the_forecast_is_near_the_full_run(request, submit, tmp_path, rows, job):
    if job == "many groups":
        reason = "A table that is indexed by its key fills memory sooner than its groups suggest."
        request.applymarker(pytest.mark.xfail(reason=reason))
    if rows == QUICK_ROWS and job not in QUICK:
        pytest.skip("It needs --forecast-rows.")
    master = "--master=local-cluster[2,1,512]"
    submit(job, master, "--rehearse", f"--report={tmp_path / 'report.json'}")
    submit(job, master, "-cspark.eventLog.enabled=true", f"-cspark.eventLog.dir={tmp_path / 'log'}")
    report = json.loads((tmp_path / "report.json").read_text())
    predicted = [report[f"{name}_bytes"] for name in ("shuffle", "largest_partition", "spill")]
    actual = measured(*(tmp_path / "log").iterdir())
    pairs = (f"{a / 2**20:.2f}/{b / 2**20:.2f}" for a, b in zip(predicted, actual, strict=True))
    print(f"\n{job}: shuffle, largest partition and spill in MiB, predicted/actual:", *pairs)
    assert predicted[:2] == pytest.approx(actual[:2], rel=TOLERANCE)
    # A job at the very edge spills a few rows.
    is_at_edge = actual[2] < actual[0] / 100 and any("may spill" in w for w in report["warnings"])
    assert is_at_edge or bool(predicted[2]) == bool(actual[2])
