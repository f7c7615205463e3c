"""PySpark jobs that each have one planted fault, and the same jobs with it fixed.

As a program it runs on Spark or Favilla: `jobs.py FOLDER ROWS SEED NAME...` writes the inputs, and
then an event log `FOLDER/logs/NAME/*` and `FOLDER/logs/NAME-fixed/*` for each job.
"""

import gzip
import os
import random
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as F

NO_BROADCAST = {"spark.sql.autoBroadcastJoinThreshold": "-1"}
STATIC = {"spark.sql.adaptive.enabled": "false", "spark.sql.shuffle.partitions": "8"}
CLUSTER = {"spark.master": "local-cluster[2,1,1024]", "spark.cores.max": "2"}
CLUSTER["spark.scheduler.minRegisteredResourcesRatio"] = "1"
# Each engine goes by one of these: Spark's driver is already running.
LITTLE_MEMORY = {
    "spark.driver.memory": "256m",
    "spark.testing.memory": "80000000",
    "spark.testing.reservedMemory": "0",
}


@dataclass(frozen=True)
class Job:
    kind: str
    run: Callable
    settings: dict
    fixed_settings: dict
    remains: str | None


JOBS: dict[str, Job] = {}


def planted(kind, settings=None, fixed=None, remains=None):
    """`fixed` overrides `settings` in the fixed job, which may still have the kind `remains`."""

    def register(run):
        own = settings or {}
        JOBS[run.__name__] = Job(kind, run, own, {**own, **(fixed or {})}, remains)
        return run

    return register


class Case:
    """A session with its inputs. The seed decides the sizes and shares."""

    def __init__(self, spark, folder, rows, seed, fixed):
        self.spark, self.folder, self.fixed = spark, folder, fixed
        draw = random.Random(seed)
        self.rows, self.hot_percent = int(rows * draw.uniform(0.8, 1.3)), draw.randint(60, 95)
        self.files, self.days = draw.choice([4, 6, 8]), draw.randint(20, 40)
        self.key = "even" if fixed else "hot"

    def path(self, name):
        return str(self.folder / "data" / name)

    def table(self, name="facts", share=1):
        table = self.spark.read.parquet(self.path(name))
        return table if share == 1 else table.where(F.col("id") < int(self.rows * share))

    def ids(self, share):
        return self.spark.range(0, int(self.rows * share), 1, self.files)

    def write_inputs(self):
        keys, is_hot = self.rows // 4, f"pmod(hash(id, 1), 100) < {self.hot_percent}"
        facts = self.ids(1).selectExpr(
            "id",
            f"pmod(xxhash64(id), {keys}) even",
            f"if({is_hot}, 7, pmod(xxhash64(id), {keys})) hot",
            f"if({is_hot}, null, pmod(xxhash64(id), {keys})) sparse",
            f"timestamp_seconds(1704067200 + id * {self.days * 86400} div {self.rows}) time",
            "pmod(hash(id, 2), 1000) amount",
            "md5(string(id)) text",
        )
        facts.write.parquet(self.path("facts"))
        facts, halves = self.table(), self.table(share=0.5).repartition(2)
        facts.withColumn("day", F.to_date("time")).write.partitionBy("day").parquet(
            self.path("days")
        )
        names = self.spark.range(0, keys, 1, 4).selectExpr("id key", "sha1(string(id)) name")
        names.write.parquet(self.path("names"))
        names.where("key < 2000").write.parquet(self.path("codes"))
        halves.write.csv(self.path("csv"), header=True)
        halves.write.json(self.path("json"))
        few = self.table(share=0.01).repartition(2)
        each = max(1, int(self.rows * 0.01) // int(self.rows**0.55))
        for format in ("parquet", "json"):
            few.write.option("maxRecordsPerFile", each).save(self.path(f"many_{format}"), format)
            few.write.save(self.path(f"few_{format}"), format)
        texts = [file.read_bytes() for file in Path(self.path("csv")).glob("part-*")]
        for name, parts in {"one_gzip": [b"".join(texts)], "two_gzips": texts}.items():
            Path(self.path(name)).mkdir()
            for number, part in enumerate(parts):
                Path(self.path(name), f"{number}.csv.gz").write_bytes(gzip.compress(part, 1))


def consume(frame):
    frame.write.format("noop").mode("overwrite").save()


def digested(frame):
    return frame.withColumn("digest", F.sha2(F.sha2("text", 512), 256))


def with_names(case, key, how="inner"):
    return case.table().join(case.table("names"), F.col(key) == F.col("key"), how)


@planted("skew", NO_BROADCAST | STATIC)
def join_on_a_hot_key(case):
    consume(with_names(case, case.key).select(F.sha2(F.concat("text", "name"), 256)))


@planted("skew", NO_BROADCAST | STATIC)
def join_on_nulls(case):
    joined = with_names(case, "even" if case.fixed else "sparse", "left")
    consume(joined.select(F.sha2(F.concat_ws("", "text", "name"), 256)))


@planted("skew")
def window_over_a_hot_key(case):
    consume(case.table().select(F.row_number().over(Window.partitionBy(case.key).orderBy("text"))))


@planted("skew")
def sort_within_a_hot_partition(case):
    consume(case.table().repartition(10, case.key).sortWithinPartitions("text"))


@planted("skew", STATIC, remains="python-udf")
def pandas_over_a_hot_group(case):
    groups = case.table(share=0.5).withColumn("group", F.col(case.key) % 16).groupBy("group")
    consume(groups.applyInPandas(lambda rows: rows.sort_values("text")[["id"]], "id long"))


@planted("spill", LITTLE_MEMORY | STATIC | {"spark.sql.shuffle.partitions": "2"})
def sort_beyond_memory(case):
    rows = case.table(share=0.02 if case.fixed else 1)
    consume(rows.repartition(2, "id").sortWithinPartitions("text"))


@planted("spill", LITTLE_MEMORY | STATIC | {"spark.sql.shuffle.partitions": "2"})
def aggregate_beyond_memory(case):
    consume(case.table().groupBy("amount" if case.fixed else "text").agg(F.max("id")))


@planted(
    "memory-pressure",
    CLUSTER | {"spark.executor.extraJavaOptions": "-XX:+UseSerialGC -Xmn400k"},
    fixed={"spark.executor.extraJavaOptions": ""},
)
def tiny_young_generation(case):
    consume(case.table(share=0.3).select(F.split("text", "a"), F.upper("text")))


@planted("cache-too-large", LITTLE_MEMORY)
def cache_beyond_memory(case):
    from pyspark import StorageLevel

    rows = digested(case.table(share=0.01 if case.fixed else 0.5)).persist(StorageLevel.MEMORY_ONLY)
    for total in (F.max("digest"), F.min("digest"), F.max("text")):
        rows.agg(total).collect()


@planted("large-shuffle")
def repartition_before_an_aggregate(case):
    rows = case.table() if case.fixed else case.table().repartition(8)
    rows.groupBy("amount").agg(F.max("text")).collect()


@planted("large-shuffle")
def repartition_by_another_key(case):
    rows = case.table() if case.fixed else case.table().repartition(6, "even")
    rows.agg(F.max(F.length("text")), F.sum("id"), F.min("time")).collect()


def customers(case, share, keys):
    return case.ids(share).selectExpr("id", f"id % {keys} k")


@planted("row-explosion")
def join_on_half_the_key(case):
    rows = customers(case, 0.1, case.rows // 2000)
    other = rows.selectExpr("id other", "k j")
    condition = "k = j AND id = other" if case.fixed else "k = j"
    consume(rows.join(other, F.expr(condition)).select(F.xxhash64("id", "other")))


@planted("row-explosion", NO_BROADCAST)
def join_with_duplicates(case):
    rates = customers(case, 0.01, case.rows // 6000).selectExpr("k", "id rate")
    rates = rates.groupBy("k").agg(F.max("rate").alias("rate")) if case.fixed else rates
    rows = customers(case, 0.3, case.rows // 6000).join(rates.hint("broadcast"), "k")
    rows.groupBy(F.hash("id", "rate") % 100).count().collect()


@planted("too-few-partitions")
def coalesce_to_one(case):
    consume(digested(case.table() if case.fixed else case.table().coalesce(1)))


@planted("too-few-partitions")
def window_without_partitions(case):
    window = (Window.partitionBy("amount") if case.fixed else Window).orderBy("id")
    totals = case.table().withColumn("total", F.sum("amount").over(window))
    consume(totals.select(F.sha2(F.concat("text", "total"), 512)))


@planted("too-few-partitions")
def one_gzip_file(case):
    files = case.path("two_gzips" if case.fixed else "one_gzip")
    consume(case.spark.read.csv(files, case.table().schema, header=True))


@planted("too-many-partitions")
def thousands_of_slices(case):
    slices = 4 if case.fixed else int(case.rows**0.62 / 3)
    case.spark.range(0, 100_000, 1, slices).agg(F.sum("id")).collect()


@planted("too-many-partitions", {"spark.sql.adaptive.enabled": "false"})
def thousands_of_shuffle_partitions(case):
    count = 4 if case.fixed else int(case.rows**0.62 / 3)
    consume(case.table(share=0.01).repartition(count, "id").sortWithinPartitions("text"))


@planted("nested-loop-join")
def join_on_ranges(case):
    bands = case.spark.range(250).selectExpr("id * 4 low", "id band")
    condition = "amount >= low AND amount < low + 4" + " AND amount div 4 = band" * case.fixed
    case.table(share=0.5).join(bands, F.expr(condition)).groupBy("band").count().collect()


@planted("nested-loop-join")
def join_on_either_key(case):
    condition = "even = key" if case.fixed else "even = key OR amount = key"
    case.table(share=0.1).join(case.table("codes"), F.expr(condition)).count()


@planted("nested-loop-join", NO_BROADCAST)
def cross_join(case):
    condition = "amount = key" if case.fixed else "abs(amount - key) < 1"
    case.table(share=0.02).crossJoin(case.table("codes")).where(condition).count()


@planted("missed-broadcast", NO_BROADCAST, fixed={"spark.sql.autoBroadcastJoinThreshold": "10m"})
def broadcasts_turned_off(case):
    consume(case.table().join(case.table("codes"), F.col("amount") == F.col("key")))


@planted("missed-broadcast")
def merge_hint_on_a_small_side(case):
    codes = case.table("codes").hint("broadcast" if case.fixed else "merge")
    joined = case.table().join(codes, F.col("amount") == F.col("key"), "left")
    joined.groupBy("name").agg(F.max("text")).collect()


@planted("filter-not-pushed")
def filter_on_formatted_times(case):
    bare = "time >= '2024-01-03' AND time < '2024-01-04'"
    consume(
        case.table().where(bare if case.fixed else "date_format(time, 'yyyyMMdd') = '20240103'")
    )


@planted("filter-not-pushed")
def filter_on_a_cast(case):
    consume(case.table().where("id = 1234" if case.fixed else "upper(string(id)) = '1234'"))


@planted("partition-pruning")
def filter_on_time_and_not_day(case):
    days = case.table("days").where("date_format(time, 'MM-dd') = '01-03'")
    consume(days.where("day = '2024-01-03'") if case.fixed else days)


@planted("partition-pruning")
def partition_column_mixed_with_another(case):
    mixed = "concat(day, text) LIKE '2024-01-05%'"
    consume(case.table("days").where("day = '2024-01-05'" if case.fixed else mixed))


@planted("repeated-subplan")
def one_join_for_four_reports(case):
    joined = with_names(case, "even").select("amount", "time", F.length("name").alias("size"))
    # Spark would keep all 200 partitions of the join.
    joined = joined.coalesce(4).cache() if case.fixed else joined
    for key in ("amount", "size", F.hour("time"), F.dayofmonth("time")):
        joined.groupBy(key).count().collect()


@planted("repeated-subplan")
def one_json_file_for_five_counts(case):
    rows = case.spark.read.json(case.path("json"), case.table().schema).select("amount", "even")
    rows = rows.cache() if case.fixed else rows
    for digit in range(5):
        rows.agg(F.sum(F.col("amount") % (digit + 2)), F.max("even")).collect()


@planted("small-files")
def small_parquet_files(case):
    case.table("few_parquet" if case.fixed else "many_parquet").agg(F.max("text")).collect()


@planted("small-files")
def small_json_files(case):
    files = case.path("few_json" if case.fixed else "many_json")
    case.spark.read.json(files, case.table().schema).groupBy("amount").count().collect()


@planted("schema-inference")
def inferred_csv(case):
    schema = case.table().schema if case.fixed else None
    case.spark.read.csv(case.path("csv"), schema, header=True, inferSchema=True).count()


@planted("schema-inference")
def inferred_json(case):
    case.spark.read.json(case.path("json"), case.table().schema if case.fixed else None).take(5)


@planted("python-udf")
def row_udf(case):
    shout = F.upper if case.fixed else F.udf(lambda text: "".join(c.upper() for c in text))
    consume(case.table(share=0.3).select(shout("text")))


@planted("python-udf")
def pandas_udf_that_loops(case):
    looping = F.pandas_udf(lambda texts: texts.map(lambda text: sum(map(ord, text))), "long")
    consume(case.table(share=0.5).select((F.length if case.fixed else looping)("text")))


@planted("slow-host", CLUSTER)
def one_slow_executor(case):
    delay = 0.1 if case.fixed else 0.9

    def work(rows):
        # An executor's folder is named after it.
        time.sleep(delay if Path.cwd().name == "0" else 0.1)
        return rows

    case.spark.sparkContext.parallelize(range(4800), 48).mapPartitions(work).count()


@planted("lost-executor", CLUSTER)
def killed_executor(case):
    mark, fixed = case.folder / "killed", case.fixed

    def work(index, rows):
        time.sleep(0.3)
        if index == 5 and not fixed and not mark.exists():
            mark.touch()
            # A worker's parent forks the workers, and its parent is this test's executor.
            status = Path(f"/proc/{os.getppid()}/status").read_text()
            os.kill(int(status.split("PPid:")[1].split()[0]), signal.SIGKILL)
            time.sleep(5)
        return rows

    case.spark.sparkContext.parallelize(range(800), 8).mapPartitionsWithIndex(work).count()


@planted("task-failures", {"spark.master": "local[2,3]"})
def flaky_tasks(case):
    fixed = case.fixed

    def work(rows):
        from pyspark import TaskContext

        time.sleep(0.4)
        if not fixed and TaskContext.get().attemptNumber() < 2:
            raise OSError("the service is busy")
        return rows

    case.spark.sparkContext.parallelize(range(400), 4).mapPartitions(work).count()


def session(name, settings):
    builder = SparkSession.Builder().appName(name).master("local[2]")
    quiet = {"spark.log.level": "OFF", "spark.ui.enabled": "false"}
    return builder.config(
        map={"spark.sql.session.timeZone": "UTC", **quiet, **settings}
    ).getOrCreate()


def main(folder, rows, seed, *names):
    folder, rows, seed = Path(folder), int(rows), int(seed)
    if not (folder / "data").exists():
        with session("inputs", {}) as spark:
            Case(spark, folder, rows, seed, False).write_inputs()
    for name in names:
        job = JOBS[name]
        for fixed, label in ((False, name), (True, f"{name}-fixed")):
            logs = folder / "logs" / label
            logs.mkdir(parents=True)
            settings = {"spark.eventLog.enabled": "true", "spark.eventLog.dir": str(logs)}
            with session(
                label, settings | (job.fixed_settings if fixed else job.settings)
            ) as spark:
                job.run(Case(spark, folder, rows, seed, fixed))


if __name__ == "__main__":
    main(*sys.argv[1:])
