"""Cached rows on executors."""

import pytest
from pyspark import StorageLevel
from pyspark.sql import functions as F

TOTAL = ("count(*)", "sum(hash(*))")


def tasks_of(application, action):
    """Those of the first stage."""
    before = len(application.log.tasks())
    action()
    application.log.wait_until_idle()
    tasks = application.log.tasks()[before:]
    return {task.index: task for task in tasks if task.stage == tasks[0].stage}


@pytest.mark.parametrize("level", [StorageLevel.MEMORY_AND_DISK, StorageLevel.DISK_ONLY])
def test_tasks_go_to_their_partitions(cluster, level):
    application = cluster.start().start_application()
    application.log.wait_for("ExecutorAdded", 2)
    with application.session() as spark:
        cached = spark.range(0, 200_000, 1, 20).withColumn("k", F.col("id") % 7).persist(level)
        filled = tasks_of(application, cached.count)
        homes = [filled[index].executor for index in range(20)]
        assert len(set(homes)) == 2
        twice = tasks_of(application, cached.union(cached.where("k > 1")).agg(F.sum("k")).collect)
        assert [twice[index].executor for index in range(40)] == homes * 2
        from_files = sum(task.rows_read for task in twice.values())
        assert from_files == (0 if level.useMemory else 400_000)


def test_a_lost_partition_is_computed_again(cluster):
    application = cluster.start().start_application()
    application.log.wait_for("ExecutorAdded", 2)
    with application.session() as spark:
        rows = spark.range(0, 100_000, 1, 8).selectExpr("id", "md5(string(id)) text")
        expected = rows.selectExpr(*TOTAL).first()
        assert rows.cache().selectExpr(*TOTAL).first() == expected
        cluster.workers[0].kill()
        assert rows.selectExpr(*TOTAL).first() == expected
        assert rows.where("id = 99999").select("text").count() == 1
