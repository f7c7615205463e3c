"""Delta tables on S3."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from pyspark.errors import PySparkException

from tests.python.delta_tables import fails, rows

FEATURES = "delta.enableDeletionVectors = true, delta.enableChangeDataFeed = true"


def test_the_life_of_a_table(spark, s3, bucket):
    name = f"delta.`{bucket}/t`"
    spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", False)
    for statement in [
        f"CREATE TABLE {name} (k INT, p STRING) USING delta PARTITIONED BY (p) "
        f"TBLPROPERTIES ({FEATURES}, delta.checkpointInterval = 2)",
        f"INSERT INTO {name} SELECT id, 'a b/%' FROM range(0, 4, 1, 2)",
        f"DELETE FROM {name} WHERE k = 0",
        f"MERGE INTO {name} USING (SELECT 3 AS n) ON k = n WHEN MATCHED THEN UPDATE SET p = 'c'",
        f"OPTIMIZE {name}",
    ]:
        spark.sql(statement)
    assert rows(spark.sql(f"SELECT k FROM {name} VERSION AS OF 2")) == [(1,), (2,), (3,)]
    assert spark.sql(f"SELECT * FROM table_changes('{name}', 2)").count() == 3
    spark.sql(f"VACUUM {name} RETAIN 0 HOURS")
    assert rows(spark.table(name)) == [(1, "a b/%"), (2, "a b/%"), (3, "c")]
    assert sum("_delta_log" not in key for key in s3.keys(f"{bucket}/t")) == 2
    with fails("FAVILLA_DELTA_PLAIN_WRITE"):
        spark.range(1).write.mode("overwrite").parquet(f"{bucket}/t")


def test_eight_writers_lose_no_commit(spark, bucket):
    def append(writer):
        spark.range(writer, writer + 1).write.save(f"{bucket}/t", "delta", "append")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(append, range(16)))
    assert sorted(rows(spark.read.load(f"{bucket}/t", "delta"))) == [(n,) for n in range(16)]


def test_a_commit_that_is_stored_but_reported_as_failed_succeeds(spark, s3, bucket):
    lost = []

    def store_and_fail(request):
        if request.method == "PUT" and request.path.endswith("00.json") and not lost:
            lost.append(request)
            s3.put(f"s3a:/{request.path}", request.environ["wsgi.input"].read())
            return "500 Internal Server Error"

    spark.conf.set("fs.s3a.retry.limit", "0")
    with s3.watch(store_and_fail):
        spark.range(1).write.format("delta").save(f"{bucket}/t")
    assert lost
    assert rows(spark.read.load(f"{bucket}/t", "delta")) == [(0,)]


def test_a_store_that_would_overwrite_a_commit_is_refused(spark, s3, bucket):
    with (
        s3.watch(lambda request: request.environ.pop("HTTP_IF_NONE_MATCH", None) and None),
        pytest.raises(PySparkException, match="ignores conditional writes"),
    ):
        spark.range(1).write.format("delta").save(f"{bucket}/t")
    spark.range(1).write.format("delta").save(f"{bucket}/t")
    assert rows(spark.read.load(f"{bucket}/t", "delta")) == [(0,)]
