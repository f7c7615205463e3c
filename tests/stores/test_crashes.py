"""Kills and freezes writers, and fills their disk. Readers see all of a write or none."""

import itertools
import os
import random
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
from pyspark.errors import PySparkException

from tests.cluster.harness import PATIENCE_SECONDS, wait_for
from tests.sqltest import runner

ROWS = 240
JOURNAL = "_favilla_journal"
# Two seconds is the shortest lease.
SHORT_LEASE = {"spark.favilla.write.lease": "2s"}


def rows(spark, version, folders, first=0):
    columns = ["id", f"{version} AS version", f"int(id % {folders}) AS k"]
    return spark.range(first, first + ROWS, 1, 2).selectExpr(*columns)


def expected(version, first=0):
    return [(number, version) for number in range(first, first + ROWS)]


def read(spark, path, format="parquet"):
    return sorted(map(tuple, spark.read.load(path, format).select("id", "version").collect()))


def files(s3, path):
    if path.startswith("s3a:"):
        return s3.keys(path)
    found = (Path(at, name) for at, _, names in os.walk(path) for name in names)
    return [str(file.relative_to(path)) for file in found]


def assert_plain(spark, s3, path):
    """Another tool finds the files that Favilla reads, and nothing else."""
    ours = [url.partition(f"{path.rpartition('/')[2]}/")[2] for url in read_files(spark, path)]
    assert sorted(files(s3, path)) == sorted(["_SUCCESS", *ours])


def read_files(spark, path):
    return spark.read.parquet(path).inputFiles()


def succeeded(writing) -> bool:
    with suppress(PySparkException):
        writing.result(PATIENCE_SECONDS)
        return True
    return False


def when_on_disk(path, pattern, count, writing):
    """Returns once that many files match, or the write has ended."""
    while not writing.done():
        with suppress(OSError):
            if len(list(itertools.islice(Path(path).glob(pattern), count))) == count:
                return


@contextmanager
def at_request(s3, number, action, counts=lambda request: request.changes):
    """Runs `action` when that request arrives, and holds the request meanwhile."""
    counter = itertools.count()
    with s3.watch(lambda r: action() if counts(r) and next(counter) == number else None) as seen:
        yield seen


def test_a_killed_write_leaves_the_old_rows_or_the_new(
    cluster, spark, s3, bucket, tmp_path, kill_seed
):
    cases = itertools.product(["append", "overwrite", "merge"], ["driver", "executor"], [0, 1])
    operation, victim, on_s3 = list(cases)[kill_seed % 12]
    chance = random.Random(kill_seed)
    path, folders = (f"{bucket}/table", 3) if on_s3 else (f"{tmp_path}/table", 60)
    format = "delta" if operation == "merge" else "parquet"
    old, first = expected(0), {"append": ROWS, "overwrite": 0, "merge": ROWS // 2}[operation]
    new = old[:first] + expected(1, first)
    overwrite_mode = chance.choice(["static", "dynamic"])

    def write(spark, path):
        if operation == "merge":
            rows(spark, 1, folders, first).createOrReplaceTempView("changes")
            spark.sql(
                f"MERGE INTO delta.`{path}` t USING changes c ON t.id = c.id "
                "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
            )
        else:
            writer = rows(spark, 1, folders, first).write.partitionBy("k")
            writer.option("partitionOverwriteMode", overwrite_mode).parquet(path, operation)

    # A rehearsal shows how many requests the write makes.
    for target in [path, f"{path}-rehearsal"][: 1 + on_s3]:
        rows(spark, 0, folders).write.partitionBy("k").save(target, format)
    if on_s3:
        with s3.watch() as requests:
            write(spark, f"{path}-rehearsal")
        changes = [r for r in requests if r.changes and (victim == "driver" or is_upload(r))]

    application = cluster.start(workers=2).start_application(SHORT_LEASE)
    process = application.driver if victim == "driver" else chance.choice(cluster.executors())
    with application.session() as doomed, ThreadPoolExecutor() as threads, ExitStack() as stack:
        if on_s3:
            answer = chance.choice([None, "500 Internal Server Error"])
            number = chance.randrange(min(len(changes), 1000 if victim == "driver" else folders))
            counts = (lambda r: r.changes) if victim == "driver" else is_upload
            stack.enter_context(at_request(s3, number, lambda: process.kill() or answer, counts))
        writing = threads.submit(write, doomed, path)
        if not on_s3:
            written, decided = f"{JOURNAL}/*/*/*", (f"{JOURNAL}/*.outcome", 1)
            present = len(list(Path(path).glob("k=*/*"))) if operation == "merge" else 0
            if operation == "merge":
                written, decided = "k=*/*", ("_delta_log/*.json", 2)
            moments = [(written, present + chance.randint(1, folders)), decided]
            when_on_disk(path, *chance.choice(moments[: 1 + (victim == "driver")]), writing)
            time.sleep(chance.choice([0, chance.random() / 100]))
            process.kill()
        is_acknowledged = succeeded(writing)
    found = read(spark, path, format)
    assert found == new if is_acknowledged else found in (old, new)
    assert is_acknowledged or victim == "driver"
    assert process.has_ended()

    rows(spark, 2, folders, 2 * ROWS).write.partitionBy("k").save(path, format, "append")
    assert read(spark, path, format) == found + expected(2, 2 * ROWS)


def is_upload(request):
    return request.method == "PUT" and request.path.endswith(".parquet") and not request.is_copy


def check_after_freeze(spark, s3, path, mode, is_acknowledged, had_begun):
    """The frozen writer wrote version 1, and its successor overwrote with version 2."""
    allowed = [expected(2)]
    if is_acknowledged and mode == "append":
        allowed.append(sorted(expected(1) + expected(2)))
    elif is_acknowledged and not had_begun:
        allowed = [expected(1)]
    assert read(spark, path) in allowed
    assert_plain(spark, s3, path)


@pytest.mark.parametrize("mode", ["overwrite", "append", "error"])
def test_a_writer_that_is_frozen_at_any_request_does_no_harm(cluster, spark, s3, bucket, mode):
    application = cluster.start_application(master="local[1]")
    frozen, resumed = threading.Event(), threading.Event()

    def freeze():
        application.driver.signal(signal.SIGSTOP)
        frozen.set()
        resumed.wait(PATIENCE_SECONDS)

    with application.session() as slow, ThreadPoolExecutor() as threads:
        rows(slow, 1, 1).write.parquet(f"{bucket}/first")
        for number in itertools.count():
            path = f"{bucket}/table{number}"
            if mode != "error":
                rows(spark, 0, 1).write.parquet(path)
            frozen.clear(), resumed.clear()
            with at_request(s3, number, freeze):
                writing = threads.submit(rows(slow, 1, 1).write.parquet, path, mode)
                wait_for(lambda w=writing: frozen.is_set() or w.done(), "the freeze")
                if not frozen.is_set():
                    break
                try:
                    rows(spark, 2, 1).write.parquet(path, "overwrite")
                    assert read(spark, path) == expected(2)
                finally:
                    resumed.set()
                    application.driver.signal(signal.SIGCONT)
                had_begun = number > 0 or mode == "error"
                check_after_freeze(spark, s3, path, mode, succeeded(writing), had_begun)
    assert number >= 8


@pytest.mark.parametrize("mode", ["overwrite", "append"])
@pytest.mark.parametrize("moment", [f"{JOURNAL}/*/*/*", f"{JOURNAL}/*.outcome"])
def test_a_writer_that_is_frozen_on_disk_does_no_harm(cluster, spark, s3, tmp_path, mode, moment):
    path = f"{tmp_path}/table"
    rows(spark, 0, 120).write.partitionBy("k").parquet(path)
    application = cluster.start_application(master="local[1]")
    with application.session() as slow, ThreadPoolExecutor() as threads:
        writing = threads.submit(rows(slow, 1, 120).write.partitionBy("k").parquet, path, mode)
        when_on_disk(path, moment, 1, writing)
        application.driver.signal(signal.SIGSTOP)
        try:
            rows(spark, 2, 120).write.partitionBy("k").parquet(path, "overwrite")
            assert read(spark, path) == expected(2)
        finally:
            application.driver.signal(signal.SIGCONT)
        check_after_freeze(spark, s3, path, mode, succeeded(writing), had_begun=True)


@pytest.mark.parametrize("mode", ["overwrite", "append", "error"])
def test_racing_writers_leave_no_mix(spark, server_url, s3, bucket, mode):
    path = f"{bucket}/table"

    def write(version):
        with runner.session(server_url) as session:
            rows(session, version, 2).write.options(**s3.settings()).parquet(path, mode, "k")

    with ThreadPoolExecutor(4) as threads:
        writes = [threads.submit(write, version) for version in range(4)]
        winners = [version for version, writing in enumerate(writes) if succeeded(writing)]
    errors = {writing.exception().getCondition() for writing in writes if writing.exception()}
    assert errors <= {"FAVILLA_CONCURRENT_WRITE", "PATH_ALREADY_EXISTS"}
    if mode == "append":
        assert read(spark, path) == sorted(row for version in range(4) for row in expected(version))
    elif winners:
        assert read(spark, path) in map(expected, winners)
        assert mode == "overwrite" or len(winners) == 1
    else:
        assert s3.keys(path) == []


def test_a_reader_sees_one_version_at_every_request_of_an_overwrite(spark, s3, bucket):
    path, seen, one_at_a_time = f"{bucket}/table", [], threading.Lock()
    rows(spark, 0, 2).write.partitionBy("k").parquet(path)

    def look(request):
        if request.changes:
            with one_at_a_time:
                seen.append(read(spark, path))

    with s3.watch(look):
        rows(spark, 1, 3).write.partitionBy("k").parquet(path, "overwrite")
    assert [version for version, _ in itertools.groupby(seen)] == [expected(0), expected(1)]


def test_a_lease_keeps_a_slow_writer_and_lets_a_dead_one_go(cluster, spark, s3, bucket):
    path = f"{bucket}/table"
    application = cluster.start_application(SHORT_LEASE, master="local[1]")
    spark.conf.set("spark.favilla.write.lease", "3s")

    def outlast_the_lease():
        time.sleep(3.5)
        rows(spark, 1, 1, ROWS).write.parquet(path, "append")

    with application.session() as doomed, at_request(s3, 1, application.driver.kill, is_upload):
        assert not succeeded(ThreadPoolExecutor().submit(rows(doomed, 9, 1).write.parquet, path))
    assert s3.keys(path)
    with at_request(s3, 0, outlast_the_lease, is_upload):
        rows(spark, 0, 1).write.parquet(path, "append")
    assert read(spark, path) == expected(0) + expected(1, ROWS)
    assert_plain(spark, s3, path)


def test_a_dead_first_writer_does_not_make_its_folder_exist(cluster, spark, s3, bucket):
    path = f"{bucket}/table"
    application = cluster.start_application(master="local[1]")
    with application.session() as doomed, at_request(s3, 1, application.driver.kill, is_upload):
        assert not succeeded(ThreadPoolExecutor().submit(rows(doomed, 9, 1).write.parquet, path))
    rows(spark, 0, 1).write.parquet(path)
    assert read(spark, path) == expected(0)
    assert_plain(spark, s3, path)


@pytest.mark.parametrize("format", ["parquet", "csv", "delta"])
def test_a_full_disk_keeps_the_old_rows(cluster, tmp_path, format):
    (disk := tmp_path / "disk").mkdir()
    mount = f'mount -t tmpfs -o size=1m small {disk} && exec "$@"'
    on_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if not shutil.which("unshare") or subprocess.run([*on_small_disk, "true"]).returncode:
        pytest.skip("this user cannot mount a small file system")
    application = cluster.start_application(master="local[2]", prefix=on_small_disk)
    path = f"{disk}/table"
    with application.session() as spark:

        def found():
            frame = spark.read.load(path, format, header=True, inferSchema=True)
            return sorted(map(tuple, frame.select("id", "version").collect()))

        rows(spark, 0, 1).write.save(path, format, header=True)
        large = spark.range(400_000).selectExpr("xxhash64(id) AS id", "1 AS version", "0 AS k")
        for mode in ["overwrite", "append"]:
            with pytest.raises(PySparkException, match="No space left"):
                large.write.save(path, format, mode, header=True)
            assert found() == expected(0)
        # The failed writes have given their space back.
        rows(spark, 2, 1).write.save(path, format, "overwrite", header=True)
        assert found() == expected(2)
