"""Runs each file under tests/sql as one test."""

import pytest

from tests.sqltest import cases, runner


@pytest.mark.parametrize(
    "path", cases.find([cases.SQL_TESTS]), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_sql(path, server_url):
    if problems := runner.check(path, server_url):
        pytest.fail("\n".join(problems), pytrace=False)
