"""Gives tests a bucket on a server of their own. Every session has its endpoint and static keys."""

import sys
import uuid
from collections.abc import Iterator
from pathlib import Path

import pytest
from pyspark.sql.connect.session import SparkSession

from tests.cluster.harness import Cluster
from tests.stores.s3 import S3

collect_ignore = [] if sys.platform == "linux" else ["test_crashes.py"]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--kill-runs", type=int, default=12, help="how many seeds test_crashes runs")
    parser.addoption("--kill-seed", type=int, default=0, help="the first of those seeds")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "kill_seed" in metafunc.fixturenames:
        first, runs = map(metafunc.config.getoption, ["kill_seed", "kill_runs"])
        metafunc.parametrize("kill_seed", range(first, first + runs))


@pytest.fixture(scope="session")
def s3() -> Iterator[S3]:
    server = S3()
    yield server
    server.close()


@pytest.fixture
def bucket(s3: S3) -> str:
    """The URL of a new bucket."""
    name = f"b{uuid.uuid4().hex}"
    s3.client.create_bucket(Bucket=name)
    return f"s3a://{name}"


@pytest.fixture
def spark(spark: SparkSession, s3: S3) -> SparkSession:
    for key, value in s3.settings().items():
        spark.conf.set(key, value)
    return spark


@pytest.fixture
def cluster(favilla_binary: Path, tmp_path: Path, s3: S3) -> Iterator[Cluster]:
    """Starts processes that know the store, and ends them."""
    settings = s3.settings("spark.hadoop.fs.s3a.")
    with Cluster(favilla_binary, tmp_path / "cluster", settings) as cluster:
        yield cluster
