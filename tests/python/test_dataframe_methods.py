"""The DataFrame methods that SQL has no spelling for. The expected values are Spark's."""

import pytest
from pyspark.errors import AnalysisException
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

NAN = float("nan")


@pytest.fixture
def dirty(spark):
    return spark.createDataFrame(
        [(1, NAN, "a"), (None, 2.0, None), (3, 4.0, "5")], "i int, d double, s string"
    )


def rows(df):
    return [tuple(row) for row in df.collect()]


def test_fillna_fills_the_columns_that_fit_and_treats_nan_as_missing(dirty):
    assert rows(dirty.fillna(7.5)) == [(1, 7.5, "a"), (7, 2.0, None), (3, 4.0, "5")]
    assert rows(dirty.fillna({"s": 0, "i": -1}).drop("d")) == [(1, "a"), (-1, "0"), (3, "5")]
    assert not dirty.fillna("x").schema["s"].nullable


def test_dropna_counts_values(dirty):
    assert [
        dirty.dropna().count(),
        dirty.dropna(thresh=2).count(),
        dirty.dropna("all", subset=["i", "s"]).count(),
    ] == [
        1,
        2,
        2,
    ]


def test_replace_swaps_values_at_once(dirty):
    assert rows(dirty.replace({1: 3, 3: 1}).replace("a", None).drop("d")) == [
        (3, None),
        (None, None),
        (1, "5"),
    ]


def test_summary_gives_strings(dirty):
    assert rows(dirty.drop("d").summary("count", "mean", "50%", "max")) == [
        ("count", "2", "2"),
        ("mean", "2.0", "5.0"),
        ("50%", "1", "5.0"),
        ("max", "3", "a"),
    ]


def test_union_by_name_aligns_nested_fields(spark):
    left = spark.sql("SELECT 1 AS a, named_struct('x', 1, 'y', 2) AS s")
    right = spark.sql("SELECT named_struct('z', 5, 'x', 3) AS S, 'b' AS b")
    both = left.unionByName(right, allowMissingColumns=True)
    assert both.schema.simpleString() == "struct<a:int,s:struct<x:int,y:int,z:int>,b:string>"
    assert rows(both) == [(1, (1, 2, None), None), (None, (3, None, 5), "b")]
    with pytest.raises(AnalysisException, match="UNRESOLVED_COLUMN_AMONG_FIELD_NAMES"):
        left.drop("s").unionByName(right).collect()


def test_to_reorders_casts_and_fills(spark):
    df = spark.sql("SELECT 1 AS a, array(named_struct('x', 1, 'y', 2)) AS r")
    assert rows(df.to(StructType.fromDDL("r array<struct<y:string>>, A long, z date"))) == [
        ([("2",)], 1, None)
    ]
    with pytest.raises(AnalysisException, match="INVALID_COLUMN_OR_FIELD_DATA_TYPE"):
        df.to(StructType.fromDDL("a date")).collect()


@pytest.mark.parametrize("width", [3, 200])
def test_pivot_finds_its_values(spark, width):
    df = spark.range(width).select(
        (F.col("id") % 2).alias("odd"), F.nullif("id", F.lit(0)).alias("k"), "id"
    )
    pivoted = df.groupBy("odd").pivot("k").sum("id").orderBy("odd")
    assert pivoted.columns == ["odd", "null", *map(str, range(1, width))]
    assert rows(pivoted) == [
        (odd, *(k if k % 2 == odd else None for k in range(width))) for odd in (0, 1)
    ]


def test_unpivot_keeps_nulls_and_widens(dirty):
    assert rows(dirty.filter("s IS NULL").unpivot("s", None, "k", "v")) == [
        (None, "i", None),
        (None, "d", 2.0),
    ]


def test_filter_and_sort_can_add_aggregates(spark):
    sums = spark.range(6).groupBy((F.col("id") % 3).alias("k")).agg(F.count("*").alias("n"))
    assert sorted(rows(sums.filter(F.sum("id") > 3))) == [(1, 2), (2, 2)]
    assert rows(sums.orderBy(F.max("id").desc())) == [(2, 2), (1, 2), (0, 2)]


def test_tail_takes_the_last_rows(spark):
    assert [row.id for row in spark.range(0, 10, 1, 3).tail(4)] == [6, 7, 8, 9]


def test_a_path_names_a_table(spark, tmp_path):
    spark.range(3).write.parquet(f"{tmp_path}/t")
    assert rows(spark.sql(f"SELECT sum(id) FROM parquet.`{tmp_path}/t`")) == [(3,)]


@pytest.mark.parametrize(
    "hint, join", [("broadcast", "BroadcastHashJoin"), ("shuffle_hash", "ShuffledHashJoin")]
)
def test_a_join_hint_reaches_the_join_above(spark, capsys, hint, join):
    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "-1" if hint == "broadcast" else "10m")
    spark.range(9).join(spark.range(5).hint(hint).filter("id > 1"), "id").explain()
    spark.sql(f"SELECT /*+ {hint}(b) */ * FROM range(9) a JOIN range(5) b USING (id)").explain()
    assert [join in plan for plan in capsys.readouterr().out.split("== Physical Plan ==")[1:]] == [
        True,
        True,
    ]


def test_an_integer_literal_sorts_by_position(spark):
    df = spark.createDataFrame([(1, 5), (2, 1), (3, 3)], "a int, b int")
    assert [row.a for row in df.orderBy(F.lit(2)).collect()] == [2, 3, 1]
