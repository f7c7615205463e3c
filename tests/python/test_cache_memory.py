"""Where cached rows are, what is read of them, and what happens when they do not fit."""

import random

import pytest
from pyspark import StorageLevel
from pyspark.sql import functions as F

from tests.python.test_events import INPUT_ROWS, logging_server, run
from tests.sqltest import runner

ROWS = 100_000
# Operators and the cache share 9.6 MiB, which is room for one frame and not for two.
SMALL = {"spark.driver.memory": "256m", "spark.memory.fraction": 0.05}
DISK_BYTES = "Disk Bytes Spilled"


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    with logging_server("local[2]", tmp_path_factory.mktemp("events"), **SMALL) as log:
        yield log


@pytest.fixture
def spark(log):
    with runner.session(log.url) as session:
        yield session
        session.catalog.clearCache()
        log.next_query()


def frame(spark, salt, rows=ROWS):
    return spark.range(0, rows, 1, 4).selectExpr("id", f"md5(string(id + {salt})) text")


def fill(log, cached):
    run(cached)
    filling = log.next_query()
    log.next_query()
    return filling


def bytes_from_cache(log, cached):
    """Rows that are computed from a range have no input bytes."""
    run(cached.select("id"))
    return log.next_query().total("Input Metrics/Bytes Read")


@pytest.mark.parametrize("level", [StorageLevel.MEMORY_ONLY, StorageLevel.DISK_ONLY])
def test_batches_that_no_row_can_pass_are_skipped(spark, log, level):
    cached = frame(spark, 0).persist(level)
    assert (fill(log, cached).total(DISK_BYTES) > 0) == level.useDisk
    assert cached.where("id BETWEEN 30000 AND 30009").count() == 10
    assert 10 <= log.next_query().total(INPUT_ROWS) <= 8192
    assert bytes_from_cache(log, cached) == 8 * ROWS


def test_the_least_recently_used_rows_are_dropped_and_then_kept_anew(spark, log):
    first, second, third = (
        frame(spark, salt, 60_000).persist(StorageLevel.MEMORY_ONLY) for salt in range(3)
    )
    for cached in (first, second):
        fill(log, cached)
    assert bytes_from_cache(log, first) == 8 * 60_000
    assert fill(log, third).total(DISK_BYTES) == 0
    assert bytes_from_cache(log, first) == 8 * 60_000
    assert bytes_from_cache(log, second) < 8 * 60_000
    assert bytes_from_cache(log, second) == 8 * 60_000


@pytest.mark.parametrize(
    "level, value, spills",
    [
        (StorageLevel.MEMORY_ONLY, "id", False),
        (StorageLevel.MEMORY_AND_DISK, "id", True),
        # Computing these again would give other rows.
        (StorageLevel.MEMORY_ONLY, "uuid()", True),
    ],
)
def test_more_rows_than_fit_stay_the_same(spark, log, level, value, spills):
    cached = frame(spark, 0, 3 * ROWS).withColumn("value", F.expr(value)).persist(level)
    assert (fill(log, cached).total(DISK_BYTES) > 0) == spills
    totals = [cached.selectExpr("count(*)", "sum(hash(*))").first() for _ in range(2)]
    for _ in totals:
        log.next_query()
    assert totals[0] == totals[1] and totals[0][0] == 3 * ROWS


def test_skipping_loses_no_row(server_url):
    pick = random.Random(7).choice
    columns = {
        "n": ("if(id % 3000 < 1000, NULL, id)", ["-1", "0", "999", "1000", "2500", "NULL"]),
        "d": (
            "CASE id div 1000 WHEN 0 THEN double('NaN') WHEN 1 THEN -0D ELSE 3000D - id END",
            ["double('NaN')", "0D", "-0D", "-1D", "500D"],
        ),
        "s": ("concat(if(id < 2000, 'b', 'C'), id div 1000)", ["'b0'", "'b1'", "'C'", "''"]),
        "c": ("if(id < 2000, 'a', 'B') COLLATE UTF8_LCASE", ["'A'", "'b'", "'c'"]),
        "m": ("cast(id / 7 AS decimal(9, 2))", ["0", "142.71", "142.715", "999"]),
        "t": ("date_from_unix_date(int(id div 1000))", ["DATE'1970-01-02'", "DATE'1971-01-01'"]),
        "b": ("id < 1000", ["true", "false"]),
        "i": ("make_dt_interval(int(id))", ["INTERVAL '999' DAY", "INTERVAL '5000' DAY"]),
    }

    def condition():
        name = pick(list(columns))
        test = f"{name} {pick(['=', '<', '<=', '>', '>=', '<>', '<=>'])} {pick(columns[name][1])}"
        return pick([test, test, f"NOT ({test})", f"{name} IS NULL"])

    with runner.session(server_url) as spark:
        rows = spark.range(0, 5000, 1, 5).selectExpr(*(f"{v} {k}" for k, (v, _) in columns.items()))
        tests = [pick([condition(), f"{condition()} OR {condition()}"]) for _ in range(120)]
        expected = rows.select(*(F.count_if(F.expr(test)) for test in tests)).first()
        rows.cache()
        assert [rows.where(test).count() for test in tests] == list(expected)
        rows.unpersist()
