"""The event log: what each task reports, on any master, and what must stay out of the file."""

import json
import time
from collections import defaultdict
from contextlib import contextmanager

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from scripts import servers
from tests.sqltest import runner

INPUT_ROWS = "Input Metrics/Records Read"
READ_ROWS = "Shuffle Read Metrics/Total Records Read"
WRITTEN_ROWS = "Shuffle Write Metrics/Shuffle Records Written"
WRITTEN_BYTES = "Shuffle Write Metrics/Shuffle Bytes Written"


class Events(list):
    def named(self, name):
        return [event for event in self if event["Event"].endswith(name)]

    def stages(self):
        """Each stage, in the order of their ends."""
        return [event["Stage Info"] for event in self.named("StageCompleted")]

    def each(self, metric, stage=None):
        """The metric of each task, by partition."""
        ends = [e for e in self.named("TaskEnd") if not stage or e["Stage ID"] == stage["Stage ID"]]
        values = [e["Task Metrics"] for e in sorted(ends, key=lambda e: e["Task Info"]["Index"])]
        for key in metric.split("/"):
            values = [value[key] for value in values]
        return values

    def total(self, metric, stage=None):
        return sum(self.each(metric, stage))


class Log:
    """Follows the log of a running application."""

    def __init__(self, url, file):
        self.url, self.file = url, file

    def next_query(self):
        events, line, deadline = Events(), "", time.monotonic() + 30
        while not events[-1:] or not events[-1]["Event"].endswith("SQLExecutionEnd"):
            line += self.file.readline()
            if line.endswith("\n"):
                # A slow listing is a job of its own, before the query.
                if events or "SQLExecutionStart" in line:
                    events.append(json.loads(line))
                line = ""
            else:
                assert time.monotonic() < deadline, events
                time.sleep(0.01)
        return events


def flags(folder, **settings):
    settings = {"spark.eventLog.enabled": "true", "spark.eventLog.dir": folder, **settings}
    return [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]


@contextmanager
def logging_server(master, folder, **settings):
    with servers.favilla(master=master, arguments=flags(folder, **settings)) as server:
        (path,) = folder.glob("*.inprogress")
        with path.open() as file:
            yield Log(server.url, file)


@pytest.fixture(scope="module")
def master(pytestconfig):
    return pytestconfig.getoption("server_master") or "local[2]"


@pytest.fixture(scope="module")
def log(master, tmp_path_factory):
    with logging_server(master, tmp_path_factory.mktemp("events")) as log:
        yield log


@pytest.fixture
def spark(log):
    with runner.session(log.url) as session:
        yield session


def run(df):
    df.write.format("noop").mode("overwrite").save()


@pytest.mark.parametrize("format", ["parquet", "csv", "json"])
def test_writes_and_scans_count_their_rows_and_bytes(spark, log, tmp_path, format):
    spark.range(0, 30000, 1, 3).write.format(format).save(str(tmp_path / "out"))
    written = log.next_query()
    size = sum(file.stat().st_size for file in (tmp_path / "out").glob("part-*"))
    assert written.each("Output Metrics/Records Written") == [10000] * 3
    assert written.total("Output Metrics/Bytes Written") == size

    df = spark.read.schema("id long").format(format).load(str(tmp_path / "out"))
    assert len(df.where("id % 100 = 0").collect()) == 300
    read = log.next_query()
    assert read.total(INPUT_ROWS) == 30000
    assert size / 2 < read.total("Input Metrics/Bytes Read") < 2 * size
    assert read.total("Result Size") > 0
    assert read.total(WRITTEN_ROWS) == read.total(READ_ROWS) == 0


def test_each_task_reports_its_share_of_a_shuffle(spark, log):
    df = spark.range(0, 40000, 1, 4).repartition(3, F.col("id") % 5)
    partitions = [row[0] for row in df.select(F.spark_partition_id()).collect()]
    events = log.next_query()
    writer, reader = events.stages()
    assert reader["Parent IDs"] == [writer["Stage ID"]]
    assert events.each(INPUT_ROWS, writer) == events.each(WRITTEN_ROWS, writer) == [10000] * 4
    assert events.each(READ_ROWS, reader) == [partitions.count(p) for p in range(3)]
    read_bytes = (f"Shuffle Read Metrics/{place} Bytes Read" for place in ("Local", "Remote"))
    assert sum(map(events.total, read_bytes)) == events.total(WRITTEN_BYTES) > 0
    assert all(events.each("Shuffle Write Metrics/Shuffle Write Time", writer))


def test_an_aggregate_shuffles_only_its_groups(spark, log):
    assert len(spark.range(0, 40000, 1, 4).groupBy(F.col("id") % 7).count().collect()) == 7
    events = log.next_query()
    assert events.total(WRITTEN_ROWS) == events.total(READ_ROWS) == 4 * 7


@pytest.mark.parametrize("keys", [[], ["key"]], ids=["to one partition", "by hash"])
def test_time_belongs_to_the_stage_that_works(spark, log, keys):
    rows = spark.range(0, 300000, 1, 2).withColumn("key", F.col("id") % 7)
    rows.groupBy(*keys).agg(F.max(F.sha2(F.col("id").cast("string"), 512))).collect()
    events = log.next_query()
    slow, quick = events.stages()
    assert quick["Parent IDs"] == [slow["Stage ID"]]
    for metric in ["Executor Run Time", "Executor CPU Time"]:
        assert events.total(metric, slow) > 2 * events.total(metric, quick)
    lengths = [stage["Completion Time"] - stage["Submission Time"] for stage in (slow, quick)]
    assert lengths[0] > lengths[1] >= 0
    times = zip(events.each("Executor CPU Time"), events.each("Executor Run Time"), strict=True)
    assert all(cpu_nanos / 1e6 < run_millis + 5 for cpu_nanos, run_millis in times)


def test_peak_memory_is_each_tasks_own(spark, log):
    small, large = spark.range(0, 1000, 1, 1), spark.range(0, 200000, 1, 1)
    run(small.union(large).sortWithinPartitions(F.desc("id")))
    events = log.next_query()
    small, large = events.each("Peak Execution Memory")
    assert 8 * 1000 <= small < 8 * 200000 <= large
    assert events.total("Disk Bytes Spilled") == 0


def test_python_memory_is_each_tasks_own(spark, log):
    allocate = F.udf(lambda n: len(b"x" * (100_000_000 * n)), "long")
    peaks = []
    for n in (1, 0):
        run(spark.range(n, n + 1, 1, 1).select(allocate("id")))
        events = log.next_query()
        peaks += events.each("Favilla Peak Python Memory")
        (end,) = events.named("TaskEnd")
        assert end["Task Executor Metrics"]["ProcessTreePythonRSSMemory"] == peaks[-1]
    assert 0 < peaks[1] < peaks[0] - 80e6


def test_spills_are_reported(master, tmp_path):
    # A cluster's executors get their memory from the master's URL, so this asks for a small one.
    small = master if master.startswith("local[") else "local-cluster[1,1,64]"
    with (
        logging_server(small, tmp_path, **{"spark.driver.memory": "32m"}) as log,
        runner.session(log.url) as spark,
    ):
        df = spark.range(0, 150000, 1, 1).select(F.lpad(F.col("id"), 1000, "x").alias("text"))
        for query in [df.sortWithinPartitions("text"), df.distinct()]:
            run(query)
            events = log.next_query()
            assert events.total("Memory Bytes Spilled") > 50e6
            assert 1e6 < events.total("Disk Bytes Spilled") < 25e6, "compressed"
            assert max(events.each("Peak Execution Memory")) > 5e6


def test_a_failure_names_its_condition_and_quotes_no_data(spark, log):
    with pytest.raises(PySparkException, match="private-0"):
        spark.range(0, 1, 1, 1).select(F.concat(F.lit("private-"), "id").cast("int")).collect()
    events = log.next_query()
    reason = events.named("TaskEnd")[-1]["Task End Reason"]
    assert (reason["Reason"], reason["Class Name"]) == ("ExceptionFailure", "CAST_INVALID_INPUT")
    assert events.stages()[-1]["Failure Reason"] == "[CAST_INVALID_INPUT]"
    assert events.named("JobEnd")[-1]["Job Result"]["Result"] == "JobFailed"
    assert events[-1]["errorMessage"] == "[CAST_INVALID_INPUT]"
    assert "private" not in json.dumps(events)


def test_a_limit_that_stops_tasks_early_is_no_failure(spark, log):
    assert len(spark.range(0, 10**7, 1, 20).limit(5).collect()) == 5
    events = log.next_query()
    assert {event["Job Result"]["Result"] for event in events.named("JobEnd")} == {"JobSucceeded"}
    assert not any("Failure Reason" in stage for stage in events.stages())


def test_a_finished_log_is_whole_and_holds_no_secret(favilla, master, tmp_path):
    job = """
        spark = SparkSession.builder.appName("nightly").getOrCreate()
        spark.range(0, 100, 1, 4).repartition(3).join(spark.range(50), "id").orderBy("id").collect()
    """
    hidden = {
        "spark.hadoop.fs.s3a.secret.key": "hush1",
        "spark.my.database": "jdbc:postgresql://db/sales?user=ann&pass=hush2",
        "spark.my.password": "7654321",
        "anything": "hush3",
        "spark.redaction.regex": "hush4",
        "spark.sql.sources.default": "hush4",
    }
    settings = flags(f"file://{tmp_path}/logs", **hidden, **{"spark.sql.shuffle.partitions": 5})
    favilla.lines("submit", "--master", master, *settings, favilla.script(job))
    (path,) = (tmp_path / "logs").iterdir()
    text = path.read_text()
    assert "hush" not in text and ':"7654321"' not in text

    events = Events(map(json.loads, text.splitlines()))
    assert (events[0]["Event"], events[0]["Favilla Log Format"]) == ("SparkListenerLogStart", 1)
    assert events[-1]["Event"] == "SparkListenerApplicationEnd"
    (start,), (environment,) = events.named("ApplicationStart"), events.named("EnvironmentUpdate")
    assert (start["App Name"], start["App ID"]) == ("nightly", path.name)
    assert environment["Spark Properties"]["spark.sql.shuffle.partitions"] == "5"
    task_events = defaultdict(list)
    for event in events.named("TaskStart") + events.named("TaskEnd"):
        task_events[event["Task Info"]["Task ID"]].append(event["Event"])
    assert set(map(tuple, task_events.values())) == {
        ("SparkListenerTaskStart", "SparkListenerTaskEnd")
    }
    assert sum(stage["Number of Tasks"] for stage in events.stages()) == len(task_events)
    assert len(events.named("JobStart")) == len(events.named("JobEnd")) == len(events.stages())
    executors = {event["Executor ID"] for event in events.named("ExecutorAdded")}
    assert {event["Task Info"]["Executor ID"] for event in events.named("TaskEnd")} <= executors


@pytest.mark.parametrize("folder", ["file/logs", "hdfs://namenode/logs"])
def test_a_log_that_cannot_be_written_names_the_setting(favilla, folder):
    favilla.write("file", "")
    assert "spark.eventLog.dir" in favilla.failure("server", "--port", "0", *flags(folder))
