"""Zips, ranking joins, plan equality and parsing a DataFrame. The expected values are Spark's."""

import pytest
from pyspark.errors import AnalysisException
from pyspark.errors.exceptions.connect import InvalidPlanInput
from pyspark.sql import functions as F


@pytest.fixture
def prices(spark):
    return spark.createDataFrame([(1, 10), (2, 20), (5, 50), (None, 60)], "at int, price long")


def rows(df):
    return [tuple(row) for row in df.collect()]


def lines(spark, *texts):
    return spark.createDataFrame([(text,) for text in texts], "value string")


@pytest.mark.client(4, 3)
def test_zip_joins_projections_of_the_same_rows(prices):
    doubled = prices.withColumn("twice", prices.at * 2).select(F.col("twice") + 1)
    assert rows(prices.select("price").zip(doubled)) == [(10, 3), (20, 5), (50, 11), (60, None)]
    with pytest.raises(AnalysisException, match="ZIP_PLANS_NOT_MERGEABLE"):
        prices.zip(prices.where("at > 1")).collect()


@pytest.mark.client(4, 2)
def test_an_index_runs_across_partitions(spark):
    indexed = spark.range(0, 50_000, 1, 7).where("id % 2 = 1").zipWithIndex()
    assert rows(indexed) == [(2 * index + 1, index) for index in range(25_000)]


@pytest.mark.client(4, 1)
def test_repartition_by_id_places_each_row(spark):
    placed = spark.range(20).repartitionById(7, (F.col("id") - 4).cast("int"))
    found = sorted(rows(placed.select("id", F.spark_partition_id())))
    assert found == [(n, (n - 4) % 7) for n in range(20)]


@pytest.mark.client(4, 2)
def test_nearest_by_skips_null_ranks(spark, prices):
    nearest = spark.range(2).nearestByJoin(
        prices, F.abs(F.col("id") - prices.at), 2, "exact", "distance"
    )
    assert rows(nearest.select("id", "at").sort("id", "at")) == [(0, 1), (0, 2), (1, 1), (1, 2)]
    score = F.col("id") * prices.at
    best = prices.nearestByJoin(
        spark.range(3), score, 1, "exact", "similarity", joinType="leftouter"
    )
    assert rows(best.sort("price").select("id")) == [(2,), (2,), (2,), (None,)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [None, 1, 2, 2, 2, 5]),
        ({"allowExactMatches": False}, [None, None, 1, 2, 2, 2]),
        ({"direction": "forward"}, [1, 1, 2, 5, 5, 5]),
        ({"direction": "nearest"}, [1, 1, 2, 2, 5, 5]),
    ],
)
def test_as_of_join(spark, prices, options, expected):
    joined = spark.range(6)._joinAsOf(prices, "id", "at", how="left", **options)
    assert [row.at for row in joined.sort("id").collect()] == expected


def test_same_semantics_ignores_names_and_the_order_of_operands(spark, prices):
    late = prices.where("at > 1")
    same = [prices.where("1 < at"), prices.alias("p").where("at > 1"), late.select("*")]
    assert all(late.sameSemantics(df) and late.semanticHash() == df.semanticHash() for df in same)
    assert not any(late.sameSemantics(df) for df in [prices.where("at > 2"), late.limit(1)])
    assert lines(spark, "a").sameSemantics(lines(spark, "a"))
    assert not lines(spark, "a").sameSemantics(lines(spark, "b"))


@pytest.mark.client(4, 2)
def test_json_from_a_data_frame(spark):
    parsed = spark.read.json(lines(spark, '{"a":1}', '[{"a":2},{"a":3}]', "", "bad"))
    assert parsed.columns == ["_corrupt_record", "a"]
    assert rows(parsed) == [(None, 1), (None, 2), (None, 3), ("bad", None)]
    assert rows(spark.read.json(lines(spark, "bad"), "a int", mode="DROPMALFORMED")) == []


@pytest.mark.client(4, 2)
def test_csv_from_a_data_frame_drops_every_header(spark):
    texts = lines(spark, "a,b", "1,x", "", "a,b", "2")
    parsed = spark.read.csv(texts, header=True, inferSchema=True)
    assert parsed.dtypes == [("a", "int"), ("b", "string")]
    assert rows(parsed) == [(1, "x"), (2, None)]


def test_a_hidden_join_key_is_a_metadata_column(spark, prices):
    joined = spark.createDataFrame([(1,), (3,)], "at int").join(prices, "at", "left").sort("at")
    assert rows(joined.select(joined.metadataColumn("at"))) == [(1,), (None,)]


def test_changes_to_a_struct_are_named_as_one(spark):
    df = spark.sql("SELECT named_struct('a', named_struct('b', 1)) AS s")
    changed = df.select(df.s.withField("a.c", F.lit(2)).withField("d", F.lit(3)))
    name = "update_fields(s, WithField(update_fields(s.a, WithField(2))), WithField(3))"
    assert changed.columns == [name]
    assert rows(df.select(df.s.dropFields("a").withField("b", F.lit(1)))) == [((1,),)]


def test_a_long_chain_of_changes_stays_small(spark):
    df = spark.sql(
        "SELECT if(id = 0, named_struct('a', named_struct('b', 1)), NULL) s FROM range(2)"
    )
    column = df.s
    for n in range(25):
        column = column.withField(f"a.f{n}", F.lit(n))
    assert rows(df.select(column["a"]["f24"].alias("last"))) == [(24,), (None,)]


def test_drop_duplicates_needs_a_key(prices):
    with pytest.raises(InvalidPlanInput, match="DEDUPLICATE_REQUIRES_COLUMNS_OR_ALL"):
        prices.dropDuplicates([]).count()
