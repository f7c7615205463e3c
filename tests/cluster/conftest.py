"""Gives each test a cluster of its own, and the fault tests their seeds."""

import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.cluster.harness import Cluster

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--forecast-rows", type=int, help="run all of test_forecasts on so many rows")
    parser.addoption("--fault-runs", type=int, default=14, help="how many seeds test_faults runs")
    parser.addoption("--fault-seed", type=int, default=0, help="the first of those seeds")
    parser.addoption("--queries", type=int, default=60, help="how many test_same_answers runs")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "fault_seed" in metafunc.fixturenames:
        first, runs = map(metafunc.config.getoption, ["fault_seed", "fault_runs"])
        metafunc.parametrize("fault_seed", range(first, first + runs))
    if "query_seed" in metafunc.fixturenames:
        metafunc.parametrize("query_seed", range(metafunc.config.getoption("queries")))


@pytest.fixture
def cluster(favilla_binary: Path, tmp_path: Path) -> Iterator[Cluster]:
    """Nothing runs in it yet: `start` gives it a master and two workers."""
    with Cluster(favilla_binary, tmp_path / "cluster") as cluster:
        yield cluster
