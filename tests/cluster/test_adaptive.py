"""What a cluster makes of the real sizes of its shuffles."""

import contextlib
import io
import statistics

import pytest
from pyspark.sql import functions as F

THRESHOLD = "spark.sql.autoBroadcastJoinThreshold"


@pytest.fixture
def application(cluster):
    return cluster.start_application(master="local-cluster[2,1,64]", executors=2)


@pytest.fixture
def spark(application):
    with application.session() as session:
        yield session


def explained(df):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        df.explain()
    return text.getvalue()


def plans(df):
    """The final and the initial plan of a DataFrame that has run."""
    head, _, rest = explained(df).partition("== Final Plan ==")
    assert "isFinalPlan=true" in head
    return rest.split("== Initial Plan ==")


def stages(application):
    """The successful tasks of each stage, in the order of the stages' ids."""
    application.log.wait_until_idle()
    tasks = application.log.tasks("Success")
    return [[t for t in tasks if t.stage == stage] for stage in sorted({t.stage for t in tasks})]


def test_a_tiny_aggregate_runs_as_a_few_tasks(application, spark):
    counts = spark.range(100_000).groupBy(F.col("id") % 10).count()
    assert "isFinalPlan=false" in explained(counts)
    assert [row["count"] for row in counts.collect()] == [10_000] * 10
    assert list(map(len, stages(application))) == [2, 1]
    assert "AQEShuffleRead coalesced" in plans(counts)[0]
    assert ", 200)" in plans(counts)[0]


@pytest.mark.parametrize(
    "switch", ["spark.sql.adaptive.enabled", "spark.sql.adaptive.coalescePartitions.enabled"]
)
def test_without_merging_each_partition_is_a_task(application, spark, switch):
    spark.conf.set(switch, False)
    spark.conf.set("spark.sql.shuffle.partitions", 7)
    assert len(spark.range(100_000).groupBy(F.col("id") % 10).count().collect()) == 10
    assert list(map(len, stages(application))) == [2, 7]


def test_partitions_are_merged_to_the_advisory_size(application, spark):
    spark.conf.set("spark.sql.adaptive.advisoryPartitionSizeInBytes", "100k")
    spark.range(100_000).select(F.xxhash64("id")).distinct().write.format("noop").save()
    maps, reduces = stages(application)
    metrics = (task.event["Task Metrics"]["Shuffle Write Metrics"] for task in maps)
    written = sum(of_task["Shuffle Bytes Written"] for of_task in metrics)
    assert abs(len(reduces) - written / 102_400) < 2


def test_narrow_operations_and_known_partitioning_add_no_shuffle(application, spark):
    rows = spark.range(50_000).withColumn("k", F.col("id") % 100).where("id > 9")
    keyed = rows.union(rows).repartition(3, "k").withColumn("twice", F.col("id") * 2)
    ranked = keyed.selectExpr("k", "rank() OVER (PARTITION BY k ORDER BY twice) AS r")
    assert len(ranked.groupBy("k").max("r").collect()) == 100
    assert list(map(len, stages(application))) == [4, 3]


def test_a_few_rows_that_the_program_spread_stay_spread(application, spark):
    dealt = spark.range(0, 40, 1, 1).repartition(5).selectExpr("spark_partition_id() AS part")
    assert dealt.agg(F.max("part")).first() == (4,)
    assert list(map(len, stages(application))) == [1, 5, 1]


@pytest.mark.parametrize("side", ["l", "r"])
def test_an_aggregate_on_either_key_of_a_join_needs_no_shuffle(application, spark, side):
    left, right = spark.range(30_000).toDF("l"), spark.range(20_000).toDF("r")
    joined = left.join(right.hint("merge"), left.l == right.r)
    assert len(joined.groupBy(side).count().collect()) == 20_000
    assert len(stages(application)) == 3


def test_a_side_that_turns_out_small_spares_the_other_its_shuffle(application, spark):
    spark.conf.set(THRESHOLD, "10k")
    few = spark.range(200_000).where("hash(id) % 1000 = 0 OR id < 0")
    joined = spark.range(300_000).join(few, "id")
    assert sorted(joined.collect()) == few.collect()
    final, initial = plans(joined)
    assert "ShuffledHashJoin" in initial and "BroadcastHashJoin" in final
    assert sum(task.rows_written for stage in stages(application) for task in stage) < 1000


def test_hints_and_a_negative_threshold_are_obeyed(spark):
    large, small = spark.range(300_000), spark.range(20_000)
    for hinted, threshold, expected in [
        (small, "10m", "BroadcastHashJoin"),
        (small, -1, "ShuffledHashJoin"),
        (F.broadcast(small), -1, "BroadcastHashJoin"),
        (small.hint("merge"), "10m", "ShuffledHashJoin"),
        (small.hint("shuffle_hash"), "10m", "ShuffledHashJoin"),
    ]:
        spark.conf.set(THRESHOLD, threshold)
        total = large.join(hinted, "id").agg(F.count("*"))
        assert total.collect() == [(20_000,)]
        assert expected in plans(total)[0]


@pytest.mark.parametrize("hinted", [False, True])
def test_a_broadcast_that_turns_out_too_large_is_shuffled(spark, hinted):
    grown = spark.range(10_000).selectExpr("explode(sequence(id * 150, id * 150 + 149)) AS id")
    total = (
        spark.range(3_000_000).join(F.broadcast(grown) if hinted else grown, "id").agg(F.count("*"))
    )
    assert total.collect() == [(1_500_000,)]
    final, initial = plans(total)
    assert "BroadcastHashJoin" in initial and "ShuffledHashJoin" in final


def test_the_keys_of_one_side_filter_the_scan_of_the_other(application, spark, tmp_path):
    spark.range(200_000).write.parquet(str(tmp_path / "ids"))
    spark.conf.set(THRESHOLD, -1)
    ids, before = spark.read.parquet(str(tmp_path / "ids")), len(stages(application))
    assert ids.join(ids.where("id < 100").selectExpr("id"), "id").count() == 100
    shuffled = [task.rows_written for stage in stages(application)[before:] for task in stage]
    assert sum(shuffled) < 20_000


@pytest.mark.parametrize("is_on", [True, False])
def test_a_join_with_one_hot_key_is_spread_over_even_tasks(application, spark, is_on):
    spark.conf.set(THRESHOLD, -1)
    spark.conf.set("spark.sql.adaptive.skewJoin.enabled", is_on)
    spark.conf.set("spark.sql.adaptive.advisoryPartitionSizeInBytes", "256k")
    facts = spark.range(0, 400_000, 1, 16).selectExpr(
        "if(id % 10 < 9, 0, id) AS k", "xxhash64(id) AS v"
    )
    total = facts.join(spark.range(0, 400_000, 9).toDF("k"), "k").agg(F.count("*"), F.max("v"))
    assert total.first()[0] == 360_000 + len(range(9, 400_000, 90))
    rows = [task.rows_read for task in stages(application)[-2]]
    assert max(rows) <= 3 * statistics.median(rows) if is_on else max(rows) > 360_000


def test_a_large_sort_runs_in_even_ranges(application, spark):
    spark.conf.set("spark.sql.adaptive.advisoryPartitionSizeInBytes", "300k")
    keys = spark.range(0, 200_000, 1, 5).select(F.xxhash64("id").alias("k")).orderBy("k")
    found = keys.toArrow()["k"].to_pylist()
    assert len(found) == 200_000 and found == sorted(found)
    rows = [task.rows_read for task in stages(application)[-1]]
    assert len(rows) >= 4 and max(rows) < 1.3 * min(rows)


def test_a_limit_runs_only_the_partitions_that_it_needs(application, spark):
    rare = spark.range(0, 1_000_000, 1, 100).where("id % 20000 = 7")
    assert [row.id for row in rare.limit(3).collect()] == [7, 20_007, 40_007]
    assert len(stages(application)[0]) == 5
