"""A job gives the same rows under any memory limit, or says what cannot fit."""

import sys

import pytest

from scripts import servers
from tests.python import spilling
from tests.sqltest import runner

WIDE = "(SELECT id, sequence(id, 12500) wide FROM range(1))"


def test_the_same_rows_under_a_small_limit(spark, spill_seed):
    spilling.check_same_rows(spill_seed, spark)


@pytest.mark.parametrize(
    "query, operator",
    [
        ("SELECT repeat('x', 300000000 + int(id)) FROM range(1)", "a computed row"),
        (
            "SELECT size(collect_list(repeat(string(id), 30000))) FROM range(1000, 3000)",
            "one group of an aggregate",
        ),
    ],
)
def test_what_cannot_fit_fails_its_query_alone(query, operator):
    with spilling.limited(100 << 20) as spark:
        with pytest.raises(Exception, match=f"{operator}.*consumers.*spark.driver.memory") as error:
            spark.sql(query).collect()
        assert error.value.getCondition() == "FAVILLA_OUT_OF_MEMORY"
        assert spark.range(9).distinct().count() == 9


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "query",
    [
        "SELECT repeat(string(id), 25000) wide, id n FROM range(1000, 9000, 1, 1)",
        f"SELECT wide, explode(sequence(1, 8000)) n FROM {WIDE}",
        f"SELECT /*+ BROADCAST(b) */ wide, a.id n FROM range(0, 8000, 1, 1) a JOIN {WIDE} b "
        "ON a.id % 1 = b.id",
    ],
)
def test_wide_rows_come_in_small_batches(query):
    """One batch of all rows would take 800 MB."""
    with (
        servers.favilla(None, "local[2]", ["--driver-memory", "256m"]) as server,
        runner.session(server.url) as spark,
    ):
        spark.sql(query).write.format("noop").mode("overwrite").save()
        assert max(servers.peak_bytes(server.process.pid)) < 400 << 20
