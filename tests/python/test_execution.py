"""Execution as a program sees it: partitions, order, cancellation, spilling and failed writes."""

import re
import threading
import time
from collections import Counter

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

ENDLESS = {
    "slow batch": r"SELECT max(concat(repeat('a', 400), id) RLIKE r'(a*)\1*b') FROM range(9999)",
    "range": "SELECT max(id % 7) FROM range(1000000000000000)",
    "filter": "SELECT id FROM range(1000000000000000) WHERE id % 2 = 3 + sign(id)",
    "join": "SELECT a.id FROM range(1000000) a JOIN range(1000000) b ON a.id + b.id < 0",
    "shuffle": "SELECT id % 5, count(*) FROM range(1000000000000000) GROUP BY 1",
}


def partition_sizes(df):
    counts = df.select(F.spark_partition_id().alias("p")).groupBy("p").count()
    return dict(counts.collect())


@pytest.mark.parametrize("serialized", ["true", "false"])
def test_a_plan_runs_the_same_from_its_serialized_form(spark, serialized):
    spark.conf.set("spark.favilla.execution.serializePlans", serialized)
    df = spark.createDataFrame([(2, ["a", "b"]), (1, ["c"])], "k long, v array<string>")
    joined = df.select("k", F.explode("v")).join(spark.range(9), F.col("k") == F.col("id"))
    assert joined.groupBy("k").count().orderBy("k").collect() == [(1, 1), (2, 2)]


def test_local_rows_keep_their_order(spark):
    values = [n * 7919 % 20011 for n in range(20000)]
    df = spark.createDataFrame([(value,) for value in values], "v int")
    assert [row.v for row in df.collect()] == values
    assert df.agg(F.collect_list("v")).first()[0] == values


def test_a_sort_survives_a_write(spark, tmp_path):
    spark.conf.set("spark.sql.adaptive.enabled", "false")
    spark.conf.set("spark.sql.shuffle.partitions", "3")
    key = (F.col("id") * 7919 % 40009).alias("k")
    spark.range(40000).select(key).orderBy("k").write.parquet(str(tmp_path / "out"))
    files = sorted((tmp_path / "out").glob("*.parquet"))
    keys = [k for f in files for k in spark.read.parquet(str(f)).toArrow()["k"].to_pylist()]
    assert len(files) == 3 and len(keys) == 40000 and keys == sorted(keys)


def test_thousands_of_partitions(spark):
    sizes = partition_sizes(spark.range(0, 30000, 1, 2).repartition(3000))
    assert sizes == dict.fromkeys(range(3000), 10)


def test_too_many_partitions_are_refused(spark):
    with pytest.raises(PySparkException, match="FAVILLA_LIMIT_EXCEEDED"):
        spark.range(5).repartition(2**31 - 1).collect()


def test_ranges_of_a_large_input_are_even(spark):
    sizes = partition_sizes(spark.range(200000).repartitionByRange(4, F.col("id") % 1000))
    assert len(sizes) == 4 and max(sizes.values()) < 1.3 * min(sizes.values())


def test_sampling_with_replacement_picks_the_rows_that_spark_does(spark):
    rows = spark.range(0, 10, 1, 2).sample(True, 1.5, seed=3).collect()
    assert [row.id for row in rows] == [2, 4, 6, 7, 8, 9, 9, 9]


def test_a_limit_does_not_wait_for_rows_that_it_will_not_use(spark):
    assert spark.range(0, 10**15, 1, 4).where("id % 1000000 = 0").take(2) == [(0,), (1000000,)]


@pytest.mark.parametrize("sql", ENDLESS.values(), ids=ENDLESS)
def test_an_interrupt_stops_a_query_that_does_no_io(spark, sql):
    errors = []

    def run():
        try:
            spark.sql(sql).collect()
        except PySparkException as error:
            errors.append(error)

    query = threading.Thread(target=run, daemon=True)
    query.start()
    time.sleep(0.5)
    deadline = time.monotonic() + 10
    while query.is_alive() and time.monotonic() < deadline:
        spark.interruptAll()
        query.join(0.2)
    assert "OPERATION_CANCELED" in str(errors)
    assert spark.range(3).count() == 3


def test_a_failed_write_leaves_the_old_rows_and_no_new_file(spark, tmp_path):
    path = str(tmp_path / "out")
    spark.range(3).write.parquet(path)
    before = set(tmp_path.rglob("*.parquet"))
    failing = spark.range(0, 80000, 1, 8).selectExpr("1 div (id - 70000) AS id")
    with pytest.raises(PySparkException, match="DIVIDE_BY_ZERO"):
        failing.write.mode("overwrite").parquet(path)
    assert set(tmp_path.rglob("*.parquet")) == before
    assert spark.read.parquet(path).count() == 3


def test_a_job_far_above_the_driver_memory_finishes(favilla, tmp_path):
    job = """
        spark = SparkSession.builder.getOrCreate()
        df = spark.range(25000).select("id", F.lpad(F.col("id"), 1000, "x").alias("text"))
        both = df.join(df.withColumnRenamed("text", "copy"), "id").orderBy(F.desc("id"))
        print(both.offset(24999).select("id", F.col("text") == F.col("copy")).first()[:])
    """
    flags = ["--master", "local[2,3]", "--driver-memory", "32m"]
    flags += ["--conf", f"spark.local.dir={tmp_path / 'spill'}"]
    assert favilla.lines("submit", *flags, favilla.script(job)) == ["(0, True)"]
    assert not [path for path in (tmp_path / "spill").rglob("*") if path.is_file()]


def test_the_file_name_follows_a_row_until_it_is_shuffled(spark, tmp_path):
    for name in "ab":
        spark.range(0, 2, 1, 1).write.parquet(str(tmp_path / name))
    a, b = (spark.read.parquet(str(tmp_path / name)) for name in "ab")
    folder = F.regexp_extract(F.input_file_name(), "/([ab])/part", 1)

    def names(df):
        return [row[0] for row in df.collect()]

    both = a.union(b).union(spark.range(1))
    assert names(both.select(folder)) == ["a", "a", "b", "b", ""]
    assert names(both.select("id").where(folder == "b")) == [0, 1]
    assert dict(both.groupBy(folder).count().collect()) == {"a": 2, "b": 2, "": 1}
    assert names(both.orderBy(folder.desc(), "id")) == [0, 1, 0, 1, 0]
    assert names(b.select(F.explode(F.array(folder)))) == ["b", "b"]
    assert names(b.join(F.broadcast(spark.range(1)), "id").select(folder)) == ["b"]
    assert names(a.repartition(3).select(folder)) == ["", ""]


@pytest.mark.parametrize("function", ["row_number", "rank", "dense_rank"])
@pytest.mark.parametrize("keys", ["", "PARTITION BY g", "PARTITION BY g, left(s, 19)"])
@pytest.mark.parametrize("order", ["v DESC, s", "s, d NULLS LAST", "d"])
def test_rows_that_cannot_lead_their_group_go_before_the_sort(spark, function, keys, order):
    spark.conf.set("spark.favilla.execution.mergeTinyInputs", "false")
    spark.sql(
        """SELECT nullif(hash(id) % 9, 0) g, nullif(hash(id, 1) % 50, 7) v,
        concat('a long shared prefix', hash(id, 2) % 40) s,
        array(-0d, 0d, double('nan'), null, 1.5d, -1d)[pmod(hash(id, 3), 6)] d
        FROM range(0, 20000, 1, 3)"""
    ).createOrReplaceTempView("t")
    ranked = spark.sql(f"SELECT g, {function}() OVER ({keys} ORDER BY {order}) n FROM t")
    leaders, expected = (ranked.where(test) for test in ("n <= 3", "n + 0.5 < 4"))
    plans = [df._explain_string() for df in (leaders, expected)]
    assert ["WindowGroupLimit" in plan for plan in plans] == [True, False]
    assert Counter(leaders.collect()) == Counter(expected.collect())


@pytest.mark.parametrize("kind", ["inner", "left_semi"])
def test_a_shuffled_join_filters_the_scan_of_its_other_side(spark, tmp_path, kind):
    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "-1")
    spark.conf.set("spark.favilla.execution.mergeTinyInputs", "false")
    spark.range(0, 60000, 1, 3).write.parquet(str(tmp_path / "t"))
    table = spark.read.parquet(str(tmp_path / "t"))
    joined = table.join(table.where("id BETWEEN 700 AND 709").hint("shuffle_hash"), "id", kind)
    assert re.search("ShuffledHashJoin.*RuntimeFilters", joined._explain_string(), re.DOTALL)
    assert sorted(row.id for row in joined.collect()) == list(range(700, 710))


def test_counting_a_self_join_on_few_keys_makes_no_pairs(spark):
    keys = spark.range(2_000_000).select((F.col("id") % 10).alias("k"))
    assert keys.join(keys.alias("other"), "k").count() == 10 * 200_000**2
