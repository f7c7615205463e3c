"""The worker processes: what they are given, how they fail, and that none is left behind."""

import os
import shutil
import signal
import sys
import threading
import time

import pytest
from pyspark.errors import PySparkException, PythonException
from pyspark.sql import functions as F

from tests.sqltest import runner

MASTERS = ["local[2,2]", "local-cluster[2,1,1024]"]


def test_each_call_is_evaluated_once_for_a_row_and_a_chain_is_one_trip(spark, tmp_path, capsys):
    def logged(n):
        with open(tmp_path / "calls", "a") as log:
            log.write(f"{n} ")
        return n + 10

    plus = F.udf(logged, "long")
    frame = spark.range(0, 3, 1, 1).select(plus("id").alias("a"), plus("id") * 2)
    frame = frame.withColumn("b", plus("a")).where("b > 20 AND a < 12")
    assert frame.collect() == [(11, 22, 21)]
    calls = (tmp_path / "calls").read_text().split()
    assert [calls.count(n) for n in ["1", "2", "11"]] == [1, 1, 1]
    spark.range(3).withColumn("a", plus("id")).withColumn("b", plus(plus("a"))).explain()
    assert capsys.readouterr().out.count("EvalPython") == 1


def test_calls_without_arguments_are_not_folded_and_random_ones_not_merged(spark):
    token = F.udf(lambda: os.urandom(8).hex())
    random = F.udf(lambda: os.urandom(8).hex()).asNondeterministic()
    rows = spark.range(3).select(token(), random(), random()).collect()
    assert len({value for row in rows for value in row}) == 9


@pytest.mark.parametrize(
    ("crash", "reason"),
    [(lambda: os._exit(7), "exit code 7"), (lambda: signal.raise_signal(9), "signal 9")],
)
def test_a_crash_fails_its_query_alone(spark, crash, reason):
    with pytest.raises(PySparkException, match=f"exited unexpectedly.*{reason}"):
        spark.range(10**6).select(F.udf(lambda _: crash())("id")).collect()
    assert spark.range(1).select(F.udf(lambda: "well")()).first()[0] == "well"


def test_an_interrupt_or_a_timeout_ends_a_worker_that_hangs(spark, favilla, tmp_path):
    marker = tmp_path / "pid"

    def hang():
        (tmp_path / "draft").write_text(str(os.getpid()))
        (tmp_path / "draft").rename(marker)
        time.sleep(600)

    def interrupt():
        while not marker.exists():
            time.sleep(0.02)
        spark.interruptAll()

    frame = spark.range(1).select(F.udf(hang)())
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(PySparkException, match="OPERATION_CANCELED"):
        frame.collect()
    assert favilla.ends_soon(int(marker.read_text()))
    spark.conf.set("spark.python.worker.idleTimeoutSeconds", "200ms")
    spark.conf.set("spark.python.worker.killOnIdleTimeout", "true")
    with pytest.raises(PySparkException, match="idle timeout"):
        frame.collect()


def test_a_wrong_or_missing_python_says_so(spark):
    frame = spark.range(1).select(F.udf(lambda: 1)())
    spark.conf.set("spark.sql.execution.pyspark.python", "/no/such/python")
    with pytest.raises(PythonException, match="cannot start /no/such/python"):
        frame.collect()
    spark.conf.unset("spark.sql.execution.pyspark.python")
    call = F.udf(lambda: 1)()
    call._expr._function._python_ver = "3.0"
    with pytest.raises(PythonException, match=r"PYTHON_VERSION_MISMATCH.*Python 3\.0"):
        spark.range(1).select(call).collect()


def test_artifacts_belong_to_their_session(spark, server_url, tmp_path):
    def greet():
        import greeting

        return greeting.TEXT

    frame = spark.range(1).select(F.udf(greet)())
    with pytest.raises(PythonException, match="No module named 'greeting'"):
        frame.collect()
    (tmp_path / "greeting.py").write_text("TEXT = 'hello'")
    spark.addArtifact(str(tmp_path / "greeting.py"), pyfile=True)
    assert frame.first()[0] == "hello"
    with runner.session(server_url) as other, pytest.raises(PythonException, match="No module"):
        other.range(1).select(F.udf(greet)()).collect()


@pytest.mark.parametrize("master", MASTERS)
def test_a_job_has_its_files_its_python_and_its_log(favilla, master):
    favilla.write("helpers.py", "FACTOR = 3")
    favilla.write("packed/library/__init__.py", "NAME = 'zipped'")
    favilla.write("lookup.txt", "looked up")
    favilla.write("tools/python", f'#!/bin/sh\nWRAPPED=yes exec {sys.executable} "$@"')
    (favilla.folder / "tools/python").chmod(0o755)
    shutil.make_archive(favilla.folder / "library", "zip", favilla.folder / "packed")
    shutil.make_archive(favilla.folder / "tools", "gztar", favilla.folder / "tools")
    python = "./env/python" if "cluster" in master else favilla.folder / "tools/python"
    favilla.env.update(PYSPARK_PYTHON=str(python), PYSPARK_DRIVER_PYTHON=sys.executable)
    script = favilla.script("""
        import os
        from pyspark import SparkFiles, TaskContext
        spark = SparkSession.builder.getOrCreate()
        large, calls = os.urandom(9 << 20), spark.sparkContext.accumulator(0)

        def look(n):
            import helpers, library
            calls.add(1)
            print("said by a worker")
            assert TaskContext.get().attemptNumber() > 0 or n == 0, "the first attempt fails"
            found = open(SparkFiles.get("lookup.txt")).read(), os.listdir(SparkFiles.get("env"))
            return f"{helpers.FACTOR} {library.NAME} {found} {os.environ['WRAPPED']} {len(large)}"

        rows = spark.range(0, 2, 1, 2).select(F.udf(look)("id"), F.udf(os.getpid)()).collect()
        print(*{row[0] for row in rows}, calls.value, *(row[1] for row in rows), sep="\\n")
    """)
    flags = ["--py-files=helpers.py,library.zip", "--files=lookup.txt"]
    flags += ["--archives=tools.tar.gz#env", f"--conf=spark.local.dir={favilla.folder}/scratch"]
    result = favilla.run("submit", "--master", master, *flags, script)
    assert result.returncode == 0, result.stderr
    seen, calls, *workers = result.stdout.splitlines()
    assert (seen, calls) == (f"3 zipped ('looked up', ['python']) yes {9 << 20}", "2")
    assert "said by a worker" in result.stderr
    assert all(favilla.ends_soon(int(pid)) for pid in workers)


def test_workers_end_with_an_engine_that_is_killed(favilla):
    script = favilla.script("""
        import os, time
        spark = SparkSession.builder.master("local[1]").getOrCreate()

        def hang():
            print(os.getpid(), os.getppid())
            time.sleep(600)

        print(spark.sparkContext._engine._process.pid, flush=True)
        spark.range(1).select(F.udf(hang)()).collect()
    """)
    process = favilla.start("run", script)
    assert "UI" in process.stderr.readline()
    engine, pids = int(process.stdout.readline()), process.stderr.readline().split()
    os.kill(engine, signal.SIGKILL)
    assert [favilla.ends_soon(int(pid)) for pid in pids] == [True, True]
