"""The `_metadata` column, and the `binaryFile` format, which is little else."""

import datetime as dt
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

MODIFIED = dt.datetime(2020, 1, 2, 3, 4, 5)


def condition(action):
    with pytest.raises(PySparkException) as caught:
        action()
    return caught.value.getCondition()


@pytest.fixture
def files(spark, tmp_path):
    for name in ["a b", "c"]:
        pq.write_table(pa.table({"id": range(20_000)}), tmp_path / name, row_group_size=9000)
        os.utime(tmp_path / name, (MODIFIED.timestamp(),) * 2)
    return spark.read.parquet(str(tmp_path))


def test_all_fields(files, tmp_path):
    size = (tmp_path / "a b").stat().st_size
    found = files.where("id = 18001 AND _metadata.file_name != 'c'").select("*", "_metadata")
    metadata = (f"file:{tmp_path}/a%20b", "a%20b", size, 0, size, MODIFIED, 18001)
    assert found.collect() == [(18001, metadata)]
    assert files.columns == files.select("*").columns == files.alias("f").select("f.*").columns


def test_row_indexes_count_from_the_start_of_the_file(spark, files):
    spark.conf.set("spark.sql.files.maxPartitionBytes", "30000")
    assert files.where("id % 7 = 0 AND id != _metadata.row_index").count() == 0
    assert files.where("_metadata.row_index IN (0, 19999)").agg(F.sum("id")).first() == (39998,)


def test_filters_choose_the_files_to_open(files, tmp_path):
    (tmp_path / "c").unlink()
    assert files.where("_metadata.file_name LIKE 'a%'").count() == 20_000


def test_it_outlasts_projections_and_joins_but_not_views_or_groups(spark, files, tmp_path):
    few = files.where("id < 2").select((F.col("id") + 1).alias("n")).alias("f")
    joined = few.join(spark.range(2), F.col("n") == F.col("id"))
    assert joined.select("f._metadata.row_index").collect() == [(0,), (0,)]
    on_path = f"SELECT max(t._metadata.row_index) FROM (SELECT id FROM parquet.`{tmp_path}`) t"
    assert spark.sql(on_path).first() == (19_999,)
    files.createTempView("v")
    for hidden in [spark.table("v"), files.groupBy("id").count(), files.union(files)]:
        assert condition(hidden.select("_metadata").collect).startswith("UNRESOLVED_COLUMN")


def test_it_is_that_of_the_row_that_deduplication_keeps(spark, tmp_path):
    pq.write_table(pa.table({"a": [1, 1, 2], "b": [1, 2, 3]}), tmp_path / "data")
    df = spark.read.parquet(str(tmp_path))
    for kept in [df.select("a").distinct(), df.dropDuplicates(["a"]).alias("d")]:
        assert sorted(kept.select("a", "_metadata.row_index").collect()) == [(1, 0), (2, 2)]


def test_deduplication_of_cached_files_reads_the_cache(spark, tmp_path):
    pq.write_table(pa.table({"a": [1, 1]}), tmp_path / "data")
    df = spark.read.parquet(str(tmp_path)).cache()
    try:
        assert df.count() == 2
        assert df.distinct().select("_metadata.file_name").collect() == [("data",)]
        (tmp_path / "data").unlink()
        assert df.distinct().collect() == [(1,)]
    finally:
        df.unpersist()


def test_a_data_column_keeps_its_name(spark, tmp_path):
    pq.write_table(pa.table({"_metadata": ["mine"]}), tmp_path / "data")
    df = spark.read.parquet(str(tmp_path))
    assert df.select(df.metadataColumn("_metadata")).columns == ["__metadata"]
    assert df.select("_metadata", "__metadata.file_name").collect() == [("mine", "data")]


def test_tables_and_text_formats(spark, tmp_path):
    (tmp_path / "rows.csv").write_text("1\n")
    spark.sql(f"CREATE TABLE with_metadata (n INT) USING csv LOCATION '{tmp_path}'")
    try:
        fields = spark.sql("SELECT _metadata.* FROM with_metadata").first().asDict()
    finally:
        spark.sql("DROP TABLE with_metadata")
    assert (fields["file_name"], fields["file_size"], len(fields)) == ("rows.csv", 2, 6)


def test_binary_files(spark, tmp_path):
    contents = {"a b.png": b"\x89PNG" * 9, "c.png": b"\0", "d.txt": b"text"}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
        os.utime(tmp_path / name, (MODIFIED.timestamp(),) * 2)
    images = spark.read.format("binaryFile").load(str(tmp_path), pathGlobFilter="*.png")
    assert images.orderBy("path").collect() == [
        (f"file:{tmp_path}/{name}", MODIFIED, len(contents[name]), contents[name])
        for name in ["a b.png", "c.png"]
    ]
    spark.conf.set("spark.sql.sources.binaryFile.maxLength", "10")
    assert images.where("length < 10").select("content").collect() == [(b"\0",)]
    assert condition(images.collect) == "FAILED_READ_FILE.NO_HINT"
    written = condition(lambda: images.write.format("binaryFile").save(str(tmp_path / "out")))
    assert written == "UNSUPPORTED_FEATURE.WRITE_FOR_BINARY_SOURCE"
