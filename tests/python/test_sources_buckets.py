"""Bucketed tables: their files, and the shuffles and reads that they spare."""

import re
import uuid

import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F


@pytest.fixture
def rows(spark, tmp_path):
    database = f"buckets_{uuid.uuid4().hex}"
    spark.sql(f"CREATE DATABASE {database} LOCATION '{tmp_path}/db'")
    spark.sql(f"USE {database}")
    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "-1")
    yield spark.range(0, 600, 1, 2).selectExpr(
        "id", "nullif(id % 50, 49) AS k", "string(id % 7) AS s", "int(id % 2) AS p"
    )
    spark.sql(f"DROP DATABASE {database} CASCADE")


def shuffles(df):
    return df._explain_string().count("Exchange hashpartitioning")


def test_files_hold_their_buckets_rows_in_order(spark, rows, tmp_path):
    rows.write.partitionBy("p").bucketBy(4, "k", "s").sortBy("s", "id").saveAsTable("t")
    rows.select("id", "k", "s", "p").write.insertInto("t")
    bucket_of = dict(rows.select("id", F.pmod(F.hash("k", "s"), 4)).collect())
    files = list(tmp_path.glob("db/t/p=*/part*"))
    assert len(files) == 2 * 2 * 2 * 4
    for path in files:
        name = re.fullmatch(r"part-\d{5}-[-0-9a-f]{36}_(\d{5})\.c000\.snappy\.parquet", path.name)
        held = pq.ParquetFile(path).read().to_pylist()
        assert {bucket_of[row["id"]] for row in held} == {int(name[1])}
        assert held == sorted(held, key=lambda row: (row["s"], row["id"]))
    assert spark.table("t").count() == 1200


@pytest.mark.parametrize(
    ("count", "key_type", "expected"),
    [(4, "long", 0), (3, "long", 1), (4, "int", 1), (0, "long", 1)],
)
@pytest.mark.parametrize("how", ["inner", "full"])
def test_joins_shuffle_only_the_side_that_does_not_fit(spark, rows, count, key_type, expected, how):
    other = rows.where("id % 9 = 0").select(F.col("k").cast(key_type), "s", F.col("id").alias("n"))
    rows.write.bucketBy(4, "k", "s").saveAsTable("a")
    (other.write.bucketBy(count, "k", "s") if count else other.write).saveAsTable("b")
    joined = spark.table("a").join(spark.table("b"), ["s", "k"], how).select("id", "n")
    assert shuffles(joined) == expected
    plain = rows.join(other, ["s", "k"], how).select("id", "n")
    assert sorted(joined.collect(), key=repr) == sorted(plain.collect(), key=repr)


def test_aggregates_and_windows_need_no_shuffle(spark, rows):
    rows.write.bucketBy(5, "k").saveAsTable("t")
    rows.createTempView("plain")
    for query in [
        "SELECT key, s, sum(id) FROM (SELECT k AS key, s, id FROM {}) GROUP BY key, s",
        "SELECT id, rank() OVER (PARTITION BY k ORDER BY id) FROM {}",
    ]:
        bucketed, plain = spark.sql(query.format("t")), spark.sql(query.format("plain"))
        assert "Bucketed: true" in bucketed._explain_string()
        assert "Exchange" not in bucketed._explain_string()
        assert sorted(bucketed.collect(), key=repr) == sorted(plain.collect(), key=repr)
    assert "Bucketed" not in spark.table("t").groupBy("s").count()._explain_string()


@pytest.mark.parametrize("test", ["k = 7", "k IN (1, 2)", "k IS NULL OR k = 3", "k = 7 AND id > 9"])
def test_filters_choose_buckets(spark, rows, test):
    rows.write.bucketBy(16, "k").saveAsTable("t")
    found = spark.table("t").where(test)
    assert re.search(r"SelectedBucketsCount: [12] out of 16", found._explain_string())
    assert sorted(found.collect()) == sorted(rows.where(test).collect())


def test_a_file_without_a_bucket_fails_only_where_buckets_matter(spark, rows, tmp_path):
    rows.write.bucketBy(2, "k").saveAsTable("t")
    rows.write.mode("append").parquet(f"{tmp_path}/db/t")
    spark.catalog.refreshTable("t")
    assert spark.table("t").where("k = 1").count() == 24
    with pytest.raises(PySparkException, match="INVALID_BUCKET_FILE"):
        spark.table("t").groupBy("k").count().collect()


def test_writes_that_cannot_have_buckets(rows, tmp_path):
    rows.write.bucketBy(2, "k").saveAsTable("t")
    for write, reason in [
        (lambda: rows.write.bucketBy(2, "k").parquet(f"{tmp_path}/out"), "saveAsTable"),
        (lambda: rows.write.bucketBy(2, "k").insertInto("t"), "saveAsTable"),
        (lambda: rows.write.sortBy("k").saveAsTable("u"), "SORT_BY_WITHOUT_BUCKETING"),
        (lambda: rows.write.bucketBy(10**6, "k").saveAsTable("u"), "INVALID_BUCKET_COUNT"),
        (lambda: rows.write.bucketBy(3, "k").saveAsTable("t", mode="append"), "bucketing"),
        (lambda: rows.write.clusterBy("k").bucketBy(2, "k").saveAsTable("u"), "WITH_BUCKETING"),
    ]:
        with pytest.raises(PySparkException, match=reason):
            write()


def test_clustering_leaves_plain_files_as_they_are(spark, rows, tmp_path):
    rows.write.clusterBy("k").parquet(f"{tmp_path}/out")
    assert sorted(spark.read.parquet(f"{tmp_path}/out").collect()) == rows.collect()
