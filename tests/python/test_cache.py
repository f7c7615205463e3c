"""`cache`, `persist` and `checkpoint`."""

import shutil

import pytest
from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import functions as F


@pytest.fixture(autouse=True)
def empty_cache(spark):
    yield
    spark.catalog.clearCache()


@pytest.fixture
def folder(spark, tmp_path):
    path = str(tmp_path / "rows")
    spark.range(100, numPartitions=2).withColumn("k", F.col("id") % 3).write.parquet(path)
    return path


def is_read_from_cache(frame):
    return "InMemoryTableScan" in frame._explain_string()


@pytest.mark.parametrize("level", [StorageLevel.MEMORY_AND_DISK_DESER, StorageLevel.DISK_ONLY])
def test_every_plan_that_contains_a_cached_one_reads_it(spark, folder, level):
    frame = spark.read.parquet(folder).where("id < 10").persist(level)
    frame.createOrReplaceTempView("cached")
    assert (frame.count(), frame.storageLevel) == (10, level)
    for query in (
        frame.select("k"),
        frame.join(frame.select("id"), "id"),
        frame.union(frame).groupBy("k").count(),
        spark.sql("SELECT (SELECT max(id) FROM cached), k FROM cached"),
        spark.read.parquet(folder).where("id < 10").orderBy("id"),
    ):
        assert is_read_from_cache(query) and "FileScan" not in query._explain_string()
    assert not is_read_from_cache(spark.read.parquet(folder).where("id < 11"))
    assert frame.join(frame.select("id"), "id").agg(F.sum("k")).first()[0] == 9
    assert not is_read_from_cache(frame.unpersist())
    assert frame.storageLevel == StorageLevel.NONE


def test_rows_are_computed_once_and_only_when_they_are_needed(spark):
    failing = spark.range(3).select(F.raise_error(F.lit("ran"))).cache()
    assert is_read_from_cache(failing)
    with pytest.raises(PySparkException, match="ran"):
        failing.count()
    ids = spark.sql("SELECT uuid() AS u, id FROM range(0, 6, 1, 4)").cache()
    assert ids.collect() == ids.collect()
    parts = ids.select(F.spark_partition_id(), "id").collect()
    assert [tuple(row) for row in parts] == [(0, 0), (1, 1), (1, 2), (2, 3), (3, 4), (3, 5)]


def test_hidden_columns_come_from_the_files(spark, folder):
    frame = spark.read.parquet(folder).cache()
    assert frame.select("_metadata.file_name").distinct().count() == 2
    assert frame.where("_metadata.row_index = 0").select("id").count() == 2


def test_a_write_to_its_path_refreshes_a_cached_frame(spark, folder):
    frame = spark.read.parquet(folder).cache()
    assert frame.count() == 100
    frame.limit(5).write.mode("append").parquet(folder)
    assert frame.count() == spark.read.parquet(folder).count() == 105
    frame.limit(7).write.mode("overwrite").parquet(folder)
    assert frame.count() == 7


def test_a_cached_table_follows_its_changes(spark):
    spark.sql("CREATE TABLE cached_table USING parquet AS SELECT 1 AS a")
    spark.sql("CACHE TABLE cached_table OPTIONS (storageLevel 'disk_only')")
    spark.sql("CACHE LAZY TABLE doubled AS SELECT a * 2 AS b FROM cached_table")
    spark.sql("INSERT INTO cached_table VALUES (2)")
    assert sorted(b for (b,) in spark.table("doubled").collect()) == [2, 4]
    assert is_read_from_cache(spark.table("cached_table").where("a > 1"))
    spark.sql("DROP TABLE cached_table")
    spark.sql("CREATE TABLE cached_table USING parquet AS SELECT 3 AS a")
    assert not spark.catalog.isCached("cached_table")
    assert spark.table("cached_table").first().a == 3
    spark.sql("DROP TABLE cached_table")
    spark.sql("UNCACHE TABLE IF EXISTS cached_table")
    with pytest.raises(PySparkException, match="no storage level FAST"):
        spark.sql("CACHE TABLE doubled OPTIONS (storageLevel 'FAST')")


@pytest.mark.parametrize("eager", [True, False])
def test_a_checkpoint_needs_its_sources_no_more(spark, folder, eager):
    frame = spark.read.parquet(folder).select("k", "k", "id").localCheckpoint(eager)
    if not eager:
        frame.count()
    shutil.rmtree(folder)
    ids = frame.select("id")
    assert ids.join(ids, "id").count() == 100
    assert frame.columns == ["k", "k", "id"]


def test_time_travel_does_not_read_the_rows_of_a_later_version(spark, tmp_path):
    path = str(tmp_path / "table")
    spark.range(3).write.format("delta").save(path)
    latest = spark.read.format("delta").load(path).cache()
    assert latest.count() == 3
    spark.sql(f"DELETE FROM delta.`{path}` WHERE id = 0")
    assert latest.count() == 2
    assert is_read_from_cache(latest)
    assert spark.read.format("delta").option("versionAsOf", 0).load(path).count() == 3
