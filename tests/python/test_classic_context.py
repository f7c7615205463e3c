"""SparkContext's own features, and the stand-ins for the JVM."""

import json


def test_a_program_that_starts_from_a_context(favilla):
    script = favilla.script("""
        import pyspark.core.rdd, pyspark.rdd
        from pyspark import RDD, HiveContext, SparkConf
        from pyspark.context import SparkContext
        from pyspark.sql import SQLContext

        conf = SparkConf().set("spark.default.parallelism", "3")
        with SparkContext("local[2]", "old", conf=conf, environment={"GREETING": "hi"}) as sc:
            spark = SparkSession(sc)
            assert spark is SparkSession.builder.getOrCreate() and spark.sparkContext is sc
            rdd: RDD[int] = sc.parallelize([(1, 2)], 1)
            assert type(rdd) is RDD is pyspark.rdd.RDD is pyspark.core.rdd.RDD
            assert SparkConf().get("spark.app.name") == "old"
            assert rdd.groupByKey().getNumPartitions() == 3
            assert rdd.map(lambda _: __import__("os").environ["GREETING"]).first() == "hi"

            old = SQLContext(sc)
            old.registerDataFrameAsTable(old.createDataFrame(rdd, ["a", "b"]), "t")
            assert old.tableNames() == ["t"]
            assert HiveContext(sc).sql("SELECT b FROM t").first().b == 2
        assert sc._jsc is None
    """)
    favilla.lines("run", script)


def test_a_retried_task_counts_once(favilla):
    script = favilla.script("""
        from pyspark import AccumulatorParam, SparkContext, TaskContext

        class Sets(AccumulatorParam):
            def zero(self, value): return set()
            def addInPlace(self, a, b): return a | b

        sc = SparkContext("local[2, 3]")
        total, attempts = sc.accumulator(0), sc.accumulator(set(), Sets())

        def visit(numbers):
            total.add(sum(numbers))
            attempts.add({TaskContext.get().attemptNumber()})
            assert TaskContext.get().attemptNumber() == 1

        sc.range(10).foreachPartition(visit)
        assert (total.value, attempts.value) == (45, {1})
    """)
    favilla.lines("run", script)


def test_broadcasts_and_files_reach_every_session(favilla):
    favilla.write("table.txt", "from a file")
    favilla.write("tree/leaf.txt", "from a folder")
    favilla.write("elsewhere/helper.py", "NAME = 'from a module'")
    favilla.check("""
        import pytest, shutil
        from pyspark import SparkFiles

        sc = spark.sparkContext
        sc.addFile("table.txt")
        sc.addFile("tree", recursive=True)
        sc.addPyFile("elsewhere/helper.py")
        sc.addArchive(shutil.make_archive("packed", "zip", "tree") + "#unpacked")
        shared = sc.broadcast("from a broadcast")

        def find(_):
            import helper
            names = ["table.txt", "tree/leaf.txt", "unpacked/leaf.txt"]
            return [shared.value, helper.NAME, *(open(SparkFiles.get(n)).read() for n in names)]

        expected = [f"from a {it}" for it in ["broadcast", "module", "file", "folder", "folder"]]
        assert find(0) == sc.range(1).map(find).first() == expected
        later = spark.newSession().range(1).select(F.udf(find, "array<string>")("id"))
        assert later.first()[0] == expected
        shared.destroy()
        with pytest.raises(Exception, match="after it was destroyed"):
            sc.range(1).map(find).first()
    """)


def test_a_job_group_is_inherited_logged_and_cancelled(favilla):
    script = favilla.script("""
        import os, time
        from pyspark import InheritableThread, SparkContext, TaskContext

        sc = SparkContext("local[2]")
        status, errors = sc.statusTracker(), []

        def hang(_):
            open(TaskContext.get().getLocalProperty("spark.jobGroup.id"), "w").close()
            time.sleep(600)

        def run():
            try:
                sc.range(1, numSlices=1).foreach(hang)
            except Exception as error:
                errors.append(str(error))

        sc.setJobGroup("nightly", "the slow part")
        thread = InheritableThread(run)
        thread.start()
        sc.setJobGroup("other", "the quick part")
        while not os.path.exists("nightly"):
            assert thread.is_alive(), errors
            time.sleep(0.01)
        sc.cancelJobGroup("other")
        assert sc.range(3).count() == 3
        assert status.getActiveJobsIds() == status.getJobIdsForGroup("nightly") == [0]
        sc.cancelJobGroup("nightly")
        thread.join()
        assert "CANCEL" in errors[0] and status.getJobInfo(0).status == "FAILED"
        sc.stop()
    """)
    logs = favilla.folder / "logs"
    logs.mkdir()
    settings = {"enabled": "true", "dir": logs, "compress": "false", "rolling.enabled": "false"}
    favilla.lines(
        "submit", *(f"--conf=spark.eventLog.{k}={v}" for k, v in settings.items()), script
    )
    events = map(json.loads, next(logs.iterdir()).read_text().splitlines())
    labels = [e["Properties"] for e in events if e["Event"] == "SparkListenerJobStart"]
    assert {(p["spark.jobGroup.id"], p["spark.job.description"]) for p in labels} == {
        ("nightly", "the slow part"),
        ("other", "the quick part"),
    }


def test_log4j(favilla):
    script = favilla.script("""
        spark = SparkSession.builder.getOrCreate()
        log4j = spark._jvm.org.apache.log4j
        logger = log4j.LogManager.getLogger("com.acme.Job")
        logger.info("shown")
        logger.debug("hidden")
        spark.sparkContext.setLogLevel("ERROR")
        logger.warn("hidden")
        log4j.Logger.getLogger("com.acme").setLevel(log4j.Level.DEBUG)
        spark._jvm.org.slf4j.LoggerFactory.getLogger("com.acme.Job").debug("{} of {}", 1, 2)
    """)
    _address_of_ui, *lines = favilla.run("run", script).stderr.splitlines()
    assert [line.split(" ", 2)[2] for line in lines] == ["INFO Job: shown", "DEBUG Job: 1 of 2"]


def test_hadoop_settings_reach_every_session(favilla):
    favilla.check("""
        conf = spark._jsc.hadoopConfiguration()
        conf.set("fs.s3a.path.style.access", "true")
        assert conf.getBoolean("fs.s3a.path.style.access", False)
        for session in (spark, spark.newSession()):
            assert session.conf.get("spark.hadoop.fs.s3a.path.style.access") == "true"

        path = spark._jvm.org.apache.hadoop.fs.Path("notes/today.txt")
        stream = path.getFileSystem(conf).create(path)
        stream.write(b"text")
        stream.close()
        assert open("notes/today.txt").read() == "text"
    """)


def test_the_names_that_programs_take_from_py4j(favilla):
    favilla.check("""
        import pytest
        from py4j.java_gateway import java_import
        from py4j.protocol import Py4JJavaError

        java_import(spark._jvm, "org.apache.hadoop.fs.Path")
        assert spark._jvm.Path("a/b").getName() == "b"
        sc = spark.sparkContext
        for rdd, text in [(sc.textFile("none"), "not exist"), (sc.range(1).map(len), "TypeError")]:
            with pytest.raises(Py4JJavaError, match=text) as raised:
                rdd.first()
            assert text in raised.value.java_exception.toString()
    """)
