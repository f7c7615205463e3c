"""`DataFrame.stat`, `transpose` and `observe`. The expected values are Spark's."""

import math
from decimal import Decimal

import pytest
from pyspark.errors import AnalysisException, ArithmeticException, IllegalArgumentException
from pyspark.sql import Observation, Row
from pyspark.sql import functions as F


@pytest.fixture
def df(spark):
    data = [(1, "a", 1.5), (2, "b", None), (3, None, math.nan), (1, "a", 4.0)]
    return spark.createDataFrame(data, "i int, s string, x double")


def rows(df):
    return [tuple(row) for row in df.collect()]


def test_transpose_sorts_the_index_and_drops_its_nulls(spark):
    table = "VALUES ('b', 1, 2L), ('a', 3, NULL), (NULL, 1, 1) t(k, x, y)"
    transposed = spark.sql(f"SELECT * FROM {table}").transpose()
    assert transposed.dtypes == [("key", "string"), ("a", "bigint"), ("b", "bigint")]
    assert rows(transposed) == [("x", 3, 1), ("y", None, 2)]


def test_transpose_refuses(spark, df):
    for bad, condition in [
        (lambda: df.transpose(), "TRANSPOSE_NO_LEAST_COMMON_TYPE"),
        (lambda: df.transpose(F.col("i") + 1), "TRANSPOSE_INVALID_INDEX_COLUMN"),
        (lambda: spark.range(501).transpose(), "TRANSPOSE_EXCEED_ROW_LIMIT"),
    ]:
        with pytest.raises(AnalysisException, match=condition):
            bad().collect()


def test_crosstab_spells_null(df):
    table = df.crosstab("i", "s").sort("i_s")
    assert table.columns == ["i_s", "a", "b", "null"]
    assert rows(table) == [("1", 2, 0, 0), ("2", 0, 1, 0), ("3", 0, 0, 1)]


def test_frequent_items_hold_every_value_that_reaches_the_support(spark, df):
    found = df.freqItems(["i", "s"]).first()
    assert (set(found.i_freqItems), set(found.s_freqItems)) == ({1, 2, 3}, {"a", "b", None})
    skewed = spark.range(1000).selectExpr("if(id % 3 = 0, -1, id) AS n")
    [items] = skewed.freqItems(["n"], 0.25).first()
    assert -1 in items and len(items) <= 4


def test_quantiles_skip_null_and_nan(spark, df):
    assert df.approxQuantile(["i", "x"], [0.0, 0.5, 1.0], 0) == [[1, 1, 3], [1.5, 1.5, 4]]
    assert df.limit(0).approxQuantile("i", [0.5], 0.1) == []
    numbers = spark.range(0, 10000, 1, 1)
    assert numbers.approxQuantile("id", [0.1, 0.5, 0.93], 0.03) == [813, 4813, 9013]


def test_statistics_need_numbers(df):
    with pytest.raises(IllegalArgumentException):
        df.approxQuantile("s", [0.5], 0.1)
    with pytest.raises(IllegalArgumentException):
        df.cov("i", "s")


def test_sample_by_draws_as_rand_does(spark):
    numbers, key = spark.range(0, 60, 1, 2), F.col("id") % 3
    drawn = numbers.where(F.rand(7) < F.when(key == 0, 0.5).when(key == 1, 0.9).otherwise(0))
    assert rows(numbers.sampleBy(key, {0: 0.5, 1: 0.9}, 7)) == rows(drawn)


def test_pivot_on_nan_finds_no_number(df):
    counts = df.where("i = 3").groupBy("i").pivot("x")
    assert rows(counts.count()) == [(3, None)]
    assert rows(counts.agg(F.max(F.lit("found")))) == [(3, "found")]


@pytest.mark.client(4, 1)
def test_metrics_see_the_rows_at_their_place_in_the_plan(df):
    seen = Observation()
    metrics = [
        F.count("s").alias("count"),
        F.max(F.struct("i", "s")).alias("last"),
        F.sort_array(F.collect_list("i")).alias("all"),
        F.lit(Decimal("1.50")).alias("constant"),
    ]
    assert df.observe(seen, *metrics).where("i > 1").count() == 2
    last, constant = Row(i=3, s=None), Decimal("1.50")
    assert seen.get == {"count": 3, "last": last, "all": [1, 1, 2, 3], "constant": constant}


def test_metrics_of_a_write_are_those_of_its_input(spark, tmp_path):
    path, seen = str(tmp_path / "numbers"), Observation()
    spark.range(5).write.parquet(path)
    spark.read.parquet(path).observe(seen, F.sum("id")).write.mode("append").parquet(path)
    assert seen.get == {"sum(id)": 10}


def test_a_failing_metric_fails_the_action(df):
    with pytest.raises(ArithmeticException, match="DIVIDE_BY_ZERO"):
        df.observe(Observation(), F.sum(F.col("i") / 0)).collect()


@pytest.mark.parametrize(
    ("metric", "condition"),
    [
        ("i", "NON_AGGREGATE_FUNC_ARG_IS_ATTRIBUTE"),
        ("rand()", "NON_AGGREGATE_FUNC_ARG_IS_NON_DETERMINISTIC"),
        ("count(DISTINCT i)", "WITH_DISTINCT_UNSUPPORTED"),
        ("count(i) FILTER (WHERE i > 1)", "WITH_FILTER_UNSUPPORTED"),
        ("sum(sum(i))", "NESTED_AGGREGATES_UNSUPPORTED"),
        ("rank() OVER (ORDER BY i)", "WINDOW_EXPRESSIONS_UNSUPPORTED"),
    ],
)
def test_invalid_metrics(df, metric, condition):
    with pytest.raises(AnalysisException, match=condition):
        df.observe("metrics", F.expr(metric)).collect()
