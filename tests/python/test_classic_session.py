"""The builder, the session and the context, as a classic program uses them."""


def test_builder_and_context(favilla):
    script = favilla.script("""
        from pyspark import SparkConf, SparkContext
        from pyspark.sql import DataFrame, Window

        assert SparkSession.getActiveSession() is None
        conf = SparkConf().setMaster("local[3, 2]").setAppName("first").set("spark.a", 1)
        spark = SparkSession.builder.config(conf=conf).getOrCreate()
        sc = spark.sparkContext
        assert (sc.master, sc.appName, sc.defaultParallelism) == ("local[3, 2]", "first", 3)
        assert sc.applicationId and sc.getConf().get("spark.a") == "1"
        assert isinstance(spark, SparkSession) and SparkSession.getActiveSession() is spark
        assert SparkContext.getOrCreate() is sc
        sc.setLogLevel("error")

        again = SparkSession.builder.master("local").config("spark.a", 2).getOrCreate()
        assert again is spark and spark.conf.get("spark.a") == "2" and sc.defaultParallelism == 3

        rank = F.rank().over(Window.partitionBy(F.lit(0)).orderBy(F.desc("id")))
        ranked = spark.range(2).select("id", rank)
        assert isinstance(ranked, DataFrame) and sorted(ranked.collect()) == [(0, 2), (1, 1)]
    """)
    favilla.lines("run", script)


def test_stop_ends_the_application_and_the_next_starts_clean(favilla):
    favilla.check("""
        spark.range(1).createTempView("numbers")
        spark.conf.set("spark.a", "1")
        other = spark.newSession()
        assert spark.catalog.tableExists("numbers") and not other.catalog.tableExists("numbers")
        spark.stop()
        spark.stop()
        assert other.is_stopped and SparkSession.getActiveSession() is None

        with SparkSession.builder.master("local").getOrCreate() as spark:
            assert spark.sparkContext.defaultParallelism == 1
            assert not spark.catalog.tableExists("numbers")
            assert spark.conf.get("spark.a", None) is None
    """)


def test_threads_share_one_session(favilla):
    script = favilla.script("""
        from concurrent.futures import ThreadPoolExecutor

        def work(n):
            spark = SparkSession.builder.getOrCreate()
            return spark.session_id, spark.range(n).count()

        with ThreadPoolExecutor(4) as pool:
            sessions, counts = zip(*pool.map(work, range(8)))
        assert len(set(sessions)) == 1 and counts == tuple(range(8))
    """)
    favilla.lines("run", script)


def test_unsupported_parts_are_named(favilla):
    favilla.check("""
        import pytest
        from pyspark import BarrierTaskContext, SparkContext

        sc = spark.sparkContext
        for name, use in {
            "_jvm.com.acme.Job": lambda: spark._jvm.com.acme.Job.main(),
            "_jsc.getExecutorMemoryStatus": lambda: sc._jsc.sc().getExecutorMemoryStatus(),
            "FileSystem.setAcl": lambda: spark._jvm.org.apache.hadoop.fs.FileSystem.setAcl,
            "_jsparkSession": lambda: spark._jsparkSession,
            "_jdf": lambda: spark.range(1)._jdf,
            "sequenceFile": lambda: sc.sequenceFile("x"),
            "BarrierTaskContext": BarrierTaskContext.get,
        }.items():
            with pytest.raises(NotImplementedError, match=f"{name} is unsupported"):
                use()
        assert not hasattr(spark.range(1), "_jdf")
        with pytest.raises(ValueError, match="multiple SparkContexts"):
            SparkContext("local")
        with pytest.raises(Exception, match="LOUD is not a log level"):
            sc.setLogLevel("LOUD")
    """)


def test_sources_are_bound_where_they_are_named(favilla):
    favilla.check("""
        import pytest
        from pyspark.errors import AnalysisException

        with pytest.raises(AnalysisException, match="TABLE_OR_VIEW_NOT_FOUND"):
            spark.table("t")
        with pytest.raises(AnalysisException, match="PATH_NOT_FOUND"):
            spark.read.parquet("absent")

        spark.range(1).createTempView("t")
        before = spark.table("t")
        spark.sql("SELECT id + 1 AS id FROM t").createOrReplaceTempView("t")
        assert (before.first().id, spark.table("t").first().id) == (0, 1)
    """)


def test_pysparks_own_test_helpers_work(favilla):
    favilla.check("""
        from pyspark.testing import assertDataFrameEqual

        assertDataFrameEqual(spark.range(2), spark.createDataFrame([(1,), (0,)], "id long"))
    """)


def test_remembered_settings_follow_every_change(favilla):
    favilla.check("""
        key = "spark.sql.timestampType"

        def state():
            return spark.conf.get(key), spark.createDataFrame([], "t timestamp").dtypes[0][1]

        assert state() == ("TIMESTAMP_LTZ", "timestamp")
        spark.conf.set(key, "TIMESTAMP_NTZ")
        assert state() == ("TIMESTAMP_NTZ", "timestamp_ntz")
        spark.conf.unset(key)
        assert state() == ("TIMESTAMP_LTZ", "timestamp")
        spark.sql(f"SET {key} = TIMESTAMP_NTZ")
        assert state() == ("TIMESTAMP_NTZ", "timestamp_ntz")
    """)


def test_a_killed_engine_is_reported_at_once_and_can_be_replaced(favilla):
    favilla.check("""
        import pytest

        spark.range(1).count()
        spark.sparkContext._engine._process.kill()
        with pytest.raises(RuntimeError, match="killed by signal 9"):
            spark.range(1).count()
        assert SparkSession.builder.getOrCreate().range(2).count() == 2
    """)


def test_a_remote_address_is_honoured(favilla, server_url):
    favilla.env["SPARK_REMOTE"] = server_url
    script = favilla.script("""
        spark = SparkSession.builder.getOrCreate()
        print(hasattr(spark, "sparkContext"), spark.range(2).columns, spark.range(2).count())
    """)
    assert favilla.lines("run", script) == ["False ['id'] 2"]
