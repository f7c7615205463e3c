"""Fixtures that give tests one shared server and a fresh session each."""

import os
import signal
from collections.abc import Iterator
from pathlib import Path

import pyspark
import pytest
from pyspark.sql.connect.client.reattach import ExecutePlanResponseReattachableIterator
from pyspark.sql.connect.session import SparkSession

from scripts import servers
from tests.sqltest import runner

CLIENT = tuple(map(int, pyspark.__version__.split(".")[:2]))

if CLIENT == (4, 0):
    # Its sessions share one thread pool, which any of them shuts down as it is collected.
    ExecutePlanResponseReattachableIterator.shutdown = lambda: None


def pytest_configure(config: pytest.Config) -> None:
    # A background job ignores Ctrl-C, and the processes that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "client(4, minor): uses an API that older clients lack")


def pytest_runtest_setup(item: pytest.Item) -> None:
    for mark in item.iter_markers("client"):
        if mark.args > CLIENT:
            pytest.skip("The client is too old.")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--server-master", metavar="MASTER", help="master of the shared server")
    parser.addoption(
        "--server-conf", metavar="KEY=VALUE", action="append", default=[], help="a setting of it"
    )
    parser.addoption("--spill-runs", type=int, default=3, help="how many seeds test_spilling runs")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "spill_seed" in metafunc.fixturenames:
        metafunc.parametrize("spill_seed", range(metafunc.config.getoption("spill_runs")))


@pytest.fixture(scope="session")
def favilla_binary() -> Path:
    return servers.favilla_binary()


@pytest.fixture(scope="session")
def server_url(pytestconfig: pytest.Config) -> Iterator[str]:
    if remote := os.environ.get("FAVILLA_TEST_REMOTE"):
        yield remote
    else:
        flags = [f"--conf={setting}" for setting in pytestconfig.getoption("server_conf")]
        with servers.favilla(None, pytestconfig.getoption("server_master"), flags) as server:
            yield server.url


@pytest.fixture
def spark(server_url: str) -> Iterator[SparkSession]:
    with runner.session(server_url) as session:
        yield session
