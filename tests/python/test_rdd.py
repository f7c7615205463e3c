"""RDDs. What programs can see of partitions and order is in `classic_answers.txt`."""

from pathlib import Path

import pytest

ANSWERS = Path(__file__).with_name("classic_answers.txt")


@pytest.mark.parametrize("master", ["local[2]", "local-cluster[2,1,2048]"])
def test_the_answers_of_classic_spark(favilla, master):
    script = favilla.script(f"""
        import doctest, sys, time

        spark = SparkSession.builder.getOrCreate()
        names = dict(spark=spark, sc=spark.sparkContext, __name__="__main__")
        failed, tried = doctest.testfile({str(ANSWERS)!r}, module_relative=False, globs=names)
        sys.exit(failed > 0 or tried < 80)
    """)
    result = favilla.run("submit", "--master", master, script)
    assert result.returncode == 0, result.stdout + result.stderr


def test_failures(favilla):
    favilla.check("""
        import os, pytest
        from pyspark.errors import PythonException

        sc = spark.sparkContext
        numbers = sc.range(4)
        for message, rdd in {
            "ZeroDivisionError": numbers.map(lambda n: 1 / n),
            "StopIteration": numbers.filter(lambda n: next(iter([]))),
            "same number of elements": numbers.zip(sc.range(6)),
            "exited with error code 1": numbers.pipe("false", checkCode=True),
        }.items():
            with pytest.raises(PythonException, match=message):
                rdd.collect()
        for captured in (sc, numbers):
            with pytest.raises(Exception, match="only on the driver"):
                numbers.map(lambda n: captured).collect()
        missing = sc.textFile("absent").map(len)
        with pytest.raises(FileNotFoundError, match="Input path does not exist"):
            missing.count()
        with pytest.raises(PythonException, match="can not accept object"):
            numbers.map(str).toDF("int").collect()
        with pytest.raises(ValueError, match="empty"):
            numbers.filter(lambda n: n > 9).reduce(max)

        with pytest.raises(PythonException):
            numbers.map(lambda n: 1 / (n - 3)).saveAsTextFile("results/out")
        assert os.listdir("results") == []
        with pytest.raises(FileExistsError):
            numbers.saveAsTextFile("results")
    """)


def test_checkpoints_cut_the_lineage(favilla):
    favilla.check("""
        sc = spark.sparkContext
        sc.setCheckpointDir("saved")
        calls = sc.accumulator(0)
        for mark in ("checkpoint", "localCheckpoint"):
            calls.value = 0
            rdd = sc.range(6, numSlices=4).map(lambda n: calls.add(1) or n)
            getattr(rdd, mark)()
            assert not rdd.isCheckpointed()
            assert rdd.glom().collect() == [[0], [1, 2], [3], [4, 5]] and rdd.sum() == 15
            assert rdd.isCheckpointed() and calls.value == 6
    """)


def test_a_long_lineage_and_a_view_that_outlives_its_rdd(favilla):
    favilla.check("""
        import gc

        sc = spark.sparkContext
        ranks = sc.parallelize([(0, 1), (1, 1)], 1)
        for _ in range(30):
            ranks = ranks.join(ranks, 1).mapValues(sum)
        assert ranks.collectAsMap() == {0: 2**30, 1: 2**30}
        large = "x" * 200_000
        assert sc.range(1).map(lambda _: len(large)).collect() == [200_000]

        sc.parallelize([(n,) for n in range(50_000)]).toDF("n int").createTempView("numbers")
        gc.collect()
        sc.broadcast(None)
        assert spark.sql("SELECT max(n) FROM numbers").first()[0] == 49_999
    """)
