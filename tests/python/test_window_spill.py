"""A window over a group that exceeds the memory limit gives the rows that it gives in memory."""

import pytest
from pyspark.errors import PySparkException

from scripts import servers
from tests.sqltest import runner

# One large group between small ones. Its keys have NULLs, ties, and one tie of several pages.
# `sparse` has a long run of NULLs. `pad` makes the rows heavy, and so the pages short.
ROWS = """
    SELECT id, CASE WHEN id < 40 OR id >= 15000 THEN id DIV 7 ELSE 100 END AS g,
        CASE WHEN id < 900 THEN NULL WHEN id BETWEEN 5000 AND 8000 THEN 1700 ELSE id DIV 3 END AS k,
        IF(id % 11 = 0, NULL, pmod(hash(id), 1000)) AS n, sin(id) AS x,
        IF(id % 701 = 0 AND id NOT BETWEEN 3000 AND 9000, id, NULL) AS sparse,
        concat('a text that is not inlined ', hash(id)) AS s, repeat('p', 1200) AS pad
    FROM range(0, 15100, 1, 1)
"""

BY_ROW, BY_KEY = "PARTITION BY g ORDER BY id", "PARTITION BY g ORDER BY k"
ROW_FRAMES = [
    "UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING",
    "UNBOUNDED PRECEDING AND CURRENT ROW",
    "UNBOUNDED PRECEDING AND 2000 PRECEDING",
    "CURRENT ROW AND UNBOUNDED FOLLOWING",
    "2 PRECEDING AND 3 FOLLOWING",
    "2500 PRECEDING AND 1000 FOLLOWING",
    "4000 FOLLOWING AND 4002 FOLLOWING",
]
RANGE_FRAMES = [
    "UNBOUNDED PRECEDING AND CURRENT ROW",
    "CURRENT ROW AND CURRENT ROW",
    "5 FOLLOWING AND UNBOUNDED FOLLOWING",
    "700 PRECEDING AND 2 FOLLOWING",
    "900 PRECEDING AND 600 PRECEDING",
]
FRAMED = [
    "sum(n)",
    "count(*) FILTER (WHERE n > 500)",
    "max(s)",
    "min_by(array(id), n)",
    "first(sparse, true)",
    "last(n)",
    "nth_value(s, 1500)",
    "nth_value(sparse, 2) IGNORE NULLS",
    "percentile(n, 0.3)",
]


@pytest.fixture(scope="module")
def small():
    with (
        servers.favilla(master="local[2]", arguments=["--driver-memory", "32m"]) as server,
        runner.session(server.url) as spark,
    ):
        yield spark


def assert_same(small, spark, calls):
    columns = ", ".join(f"{call} AS c{at}" for at, call in enumerate(calls))
    windowed = f"SELECT {columns}, id, pad, rand() AS fence FROM ({ROWS})"
    query = f"SELECT * EXCEPT (pad, fence), hash(pad, id) AS pad FROM ({windowed})"
    given, expected = (own.sql(query).toArrow().sort_by("id") for own in (small, spark))
    assert given.num_rows == 15100
    names = [*calls, "id", "pad"]
    assert [name for at, name in enumerate(names) if given[at] != expected[at]] == []


def test_ranks(small, spark):
    ranks = ["rank()", "dense_rank()", "percent_rank()", "cume_dist()"]
    calls = [f"{rank} OVER ({BY_KEY})" for rank in ranks]
    calls += [f"{call} OVER ({BY_ROW})" for call in ("row_number()", "ntile(7)", "dense_rank()")]
    assert_same(small, spark, calls)


def test_neighbours(small, spark):
    calls = ["lag(s)", "lead(s, 3000, 'none')", "lag(n, 4000, -id)", "lead(array(n), -2)"]
    calls += [f"{name}(sparse, {by}, 0) IGNORE NULLS" for name in ("lag", "lead") for by in (1, 3)]
    calls += ["lag(n, 2000) IGNORE NULLS", "lag(n, 0)", "counter_diff(sparse)", "counter_diff(n)"]
    assert_same(small, spark, [f"{call} OVER ({BY_ROW})" for call in calls])


@pytest.mark.parametrize("frame", ROW_FRAMES)
def test_row_frames(small, spark, frame):
    assert_same(small, spark, [f"{call} OVER ({BY_ROW} ROWS BETWEEN {frame})" for call in FRAMED])


@pytest.mark.parametrize("direction", ["", "DESC NULLS FIRST"])
def test_range_frames(small, spark, direction):
    windows = [f"{BY_KEY} {direction} RANGE BETWEEN {frame}" for frame in RANGE_FRAMES]
    calls = ["sum(n)", "max(s)", "nth_value(k, 9)"]
    assert_same(small, spark, [f"{call} OVER ({window})" for window in windows for call in calls])


def test_running_and_narrow_frames_round_alike(small, spark):
    windows = [f"{BY_ROW} ROWS BETWEEN {ROW_FRAMES[at]}" for at in (0, 1, 4)]
    calls = [f"{call} OVER ({window})" for window in windows for call in ("sum(x)", "stddev(x)")]
    assert_same(small, spark, calls)


def test_aggregates_that_keep_their_input(small, spark):
    windows = ["PARTITION BY g ORDER BY id DIV 500 RANGE BETWEEN " + f for f in RANGE_FRAMES[:3]]
    windows.append("PARTITION BY g ORDER BY id DIV 500 RANGE BETWEEN 7 PRECEDING AND 1 FOLLOWING")
    calls = ["collect_list(sparse)", "approx_count_distinct(n)"]
    assert_same(small, spark, [f"{call} OVER ({window})" for window in windows for call in calls])


def test_a_median_of_more_values_than_fit(small):
    medians = "SELECT median(id) OVER () AS m FROM range(0, 1000001, 1, 1)"
    assert small.sql(f"SELECT min(m), max(m) FROM ({medians})").first() == (500000, 500000)


def test_a_window_without_keys_or_columns(small):
    counted = "SELECT count(*) OVER () AS n FROM range(0, 600000, 1, 1)"
    assert small.sql(f"SELECT min(n), count(n) FROM ({counted})").first() == (600000, 600000)


@pytest.mark.parametrize(("order", "total"), [("", 3000 * 3000), ("ORDER BY id", 1500 * 3001)])
def test_results_far_larger_than_their_input_leave_in_parts(small, order, total):
    lists = f"SELECT collect_list(id) OVER ({order}) AS ids FROM range(0, 3000, 1, 1)"
    assert small.sql(f"SELECT sum(size(ids)) FROM ({lists})").first() == (total,)


def test_a_result_that_cannot_fit_fails_its_query_alone(small):
    texts = "SELECT collect_list(lpad(id, 1000)) OVER () FROM range(0, 40000, 1, 1)"
    with pytest.raises(PySparkException, match=r"FAVILLA_OUT_OF_MEMORY.*no room for a window"):
        small.sql(texts).collect()
    assert small.range(3).count() == 3
