"""What becomes of map output: who serves it, when it is made again, and when it is removed."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from tests.cluster.harness import PATIENCE_SECONDS, SHORT_TIMEOUTS, wait_for

ROWS = 400_000
MAPS = 8
REDUCERS = 64
FETCH_ALL = {"spark.shuffle.readHostLocalDisk": False}


def shuffled(spark):
    """Two stages, with map output too large to travel without files."""
    frame = spark.range(0, ROWS, 1, MAPS).withColumn("text", F.expr("concat('row number ', id)"))
    return frame.repartition(REDUCERS, "id")


def check(table):
    rows = sorted(zip(*table.to_pydict().values(), strict=True))
    assert len(rows) == ROWS
    assert all(row == (i, f"row number {i}") for i, row in enumerate(rows))


def map_tasks(log):
    return [task for task in log.tasks("Success") if task.rows_written and not task.rows_read]


@contextmanager
def running_job(application):
    with ThreadPoolExecutor(1) as pool, application.session() as spark:
        running = pool.submit(shuffled(spark).toArrow)
        try:
            yield running
        finally:
            if not running.done():
                application.driver.kill()


@pytest.mark.parametrize("service", [True, False])
def test_killing_an_executor_reruns_only_what_is_lost(cluster, service):
    settings = {**FETCH_ALL, "spark.shuffle.service.enabled": service}
    application = cluster.start().start_application(settings)
    log, executors = application.log, {executor.id: executor for executor in cluster.executors()}
    with running_job(application) as running:
        log.wait_for("StageCompleted")
        first = map_tasks(log)
        victim = first[0].executor
        executors[victim].kill()
        check(running.result(PATIENCE_SECONDS))
    log.wait_until_idle()

    removed = log.wait_for("ExecutorRemoved")[0]
    assert removed["Executor ID"] == victim
    assert removed["Timestamp"] / 1000 < max(task.launched for task in log.tasks("Success"))
    assert sorted(task.index for task in first) == list(range(MAPS))
    lost = [] if service else sorted(task.index for task in first if task.executor == victim)
    assert sorted(task.index for task in map_tasks(log)[MAPS:]) == lost


def test_cached_rows_are_computed_again_only_where_they_are_lost(cluster):
    application = cluster.start().start_application(
        {**FETCH_ALL, "spark.shuffle.service.enabled": False}
    )
    log, executors = application.log, {executor.id: executor for executor in cluster.executors()}
    with application.session() as spark:
        frame = spark.range(0, ROWS, 1, MAPS).withColumn(
            "text", F.expr("concat('row number ', id)")
        )
        check(frame.cache().toArrow())
        log.wait_until_idle()
        first = map_tasks(log)
        executors[first[0].executor].kill()
        log.wait_for("ExecutorRemoved")
        check(frame.toArrow())
        log.wait_until_idle()
        lost = sorted(task.index for task in first if task.executor == first[0].executor)
        assert (len(first), sorted(task.index for task in map_tasks(log)[MAPS:])) == (MAPS, lost)
        frame.unpersist()
        wait_for(lambda: not cluster.shuffle_files(), "the files to go")


def test_files_go_when_their_query_ends(cluster):
    application = cluster.start().start_application()
    with running_job(application) as running:
        wait_for(cluster.shuffle_files, "shuffle files", pause=0.002)
        check(running.result(PATIENCE_SECONDS))
        wait_for(lambda: not cluster.shuffle_files(), "the files to go")


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_files_and_executors_go_with_their_driver(cluster, ending):
    cluster.settings = SHORT_TIMEOUTS
    application = cluster.start().start_application()
    with running_job(application):
        file = wait_for(cluster.shuffle_files, "shuffle files", pause=0.002)[0]
        getattr(application.driver, ending)()
    wait_for(lambda: not cluster.executors(), "the executors to end")
    wait_for(lambda: not file.parents[2].exists(), "the application's folder to go")
    wait_for(lambda: not cluster.shuffle_files(), "the files to go")


def test_every_codec_gives_the_rows_in_fewer_bytes(cluster):
    def bytes_written(settings):
        application = cluster.start_application({**FETCH_ALL, **settings})
        with application.session() as spark:
            check(shuffled(spark).toArrow())
        application.driver.terminate()
        metrics = [task.event["Task Metrics"] for task in application.log.tasks("Success")]
        written = sum(m["Shuffle Write Metrics"]["Shuffle Bytes Written"] for m in metrics)
        assert sum(m["Shuffle Read Metrics"]["Remote Bytes Read"] for m in metrics) == written
        return written

    cluster.start()
    plain = bytes_written({"spark.shuffle.compress": False})
    lz4 = bytes_written({})
    zstd = bytes_written({"spark.io.compression.codec": "zstd"})
    snappy = bytes_written(
        {"spark.io.compression.codec": "org.apache.spark.io.SnappyCompressionCodec"}
    )
    assert zstd < min(lz4, snappy) < max(lz4, snappy) < plain


def test_executors_make_a_missing_local_folder_that_they_share(cluster, tmp_path):
    settings = {"spark.local.dir": tmp_path / "not" / "there"}
    application = cluster.start().start_application(settings)
    with application.session() as spark:
        check(shuffled(spark).toArrow())
    application.log.wait_until_idle()
    assert not application.log.tasks("ExceptionFailure")


@pytest.fixture
def small_disk(tmp_path):
    """List it before `cluster`, whose processes must end before it is unmounted."""
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder]
    if (result := subprocess.run(mount, capture_output=True, text=True)).returncode:
        pytest.skip(f"cannot mount a tmpfs: {result.stderr}")
    yield folder
    subprocess.run(["umount", folder], check=True)


def test_a_full_disk_names_the_folder_and_the_setting(small_disk, cluster):
    cluster.start_master()
    cluster.start_worker(settings={"spark.local.dir": small_disk})
    with cluster.start_application().session() as spark:
        with pytest.raises(PySparkException, match=r"spark\.local\.dir") as raised:
            shuffled(spark).toArrow()
        assert raised.value.getCondition() == "FAVILLA_SHUFFLE_DISK_FULL"
        assert str(small_disk) in str(raised.value)
        wait_for(lambda: not list(small_disk.rglob("*.arrow")), "the failed query's files to go")
        assert spark.range(100).repartition(4).count() == 100
