"""Delta tables on S3."""

from concurrent.futures import ThreadPoolExecutor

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
