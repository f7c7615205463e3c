"""An analysis error is raised at the line that causes it, as in classic Spark."""


def test_each_kind_of_step_fails_at_once(favilla):
    favilla.check("""
        import pytest
        from pyspark.errors import AnalysisException

        df = spark.createDataFrame([(1, (2,))], "n int, s struct<x: int>")
        for step in [
            lambda: df.select("m"),
            lambda: df.selectExpr("m + 1"),
            lambda: df.where("m > 1"),
            lambda: df.withColumn("a", F.col("m")),
            lambda: df.groupBy("m").count(),
            lambda: df.orderBy("m"),
            lambda: df.join(df, "m"),
            lambda: df.union(df.select("n")),
            lambda: df.dropDuplicates(["m"]),
            lambda: df.repartition("m"),
            lambda: df.toDF("a", "b").select("n"),
            lambda: df["m"],
        ]:
            with pytest.raises(AnalysisException):
                step()
        assert hasattr(df, "n") and not hasattr(df, "m")
        assert df.select(df["N"], df["s.x"]).first() == (1, 2)
    """)


def test_steps_that_need_more_than_their_input_still_work(favilla):
    favilla.check("""
        df = spark.range(3).withColumn("twice", F.col("id") * 2)
        assert df.select("id").where(df.twice > 0).orderBy(F.desc("twice")).first().id == 2

        few = spark.createDataFrame([(0,), (1,)], "n int")
        smaller = few.where(F.col("n") < F.col("id").outer())
        counted = smaller.select(F.count("*")).scalar()
        assert df.select(counted).collect() == [(0,), (1,), (2,)]
        assert df.lateralJoin(smaller.select(smaller.n)).count() == 3
    """)


def test_a_step_keeps_the_settings_that_it_was_made_under(favilla):
    favilla.check("""
        spark.conf.set("spark.sql.ansi.enabled", False)
        lenient = spark.range(1).select(F.lit("x").cast("int"))
        spark.conf.set("spark.sql.ansi.enabled", True)
        assert lenient.first()[0] is None
    """)
