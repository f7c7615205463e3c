"""Plans built in loops, which the client sends to the engine by reference."""

RECORD_REQUESTS = """
        requests = []
        stub = spark.client._internal_stub

        def recording(call):
            return lambda request, **options: requests.append(request) or call(request, **options)

        for name in ("AnalyzePlan", "ExecutePlan", "Config"):
            setattr(stub, name, recording(getattr(stub, name)))
"""


def test_a_loop_that_reads_columns_sends_each_step_once(favilla):
    favilla.check(f"""{RECORD_REQUESTS}
        df = spark.range(2)
        for step in range(300):
            df = df.withColumn(f"c{{step}}", F.col(df.columns[-1]) + 1)
        assert sorted(row.c299 for row in df.collect()) == [300, 301]
        assert len(requests) < 310 and max(request.ByteSize() for request in requests) < 1500
    """)


def test_a_long_chain_that_is_never_inspected(favilla):
    favilla.check("""
        first = df = spark.range(2)
        for step in range(1200):
            df = df.withColumn("n", (F.col("n") if step else F.col("id")) + 1)
        assert df.where(first["id"] == 1).collect() == [(1, 1201)]
        df.createTempView("chain")
        assert spark.sql("SELECT max(n) FROM chain").first()[0] == 1201
        assert spark.sql("SELECT min(n) FROM {df}", df=df).first()[0] == 1200
    """)


def test_a_deep_expression(favilla):
    favilla.check("""
        import functools, operator, sys

        limit = sys.getrecursionlimit()
        total = functools.reduce(operator.add, [F.col("id")] * 600)
        assert spark.range(2, 3).select(total.alias("total")).first().total == 1200
        assert sys.getrecursionlimit() == limit
    """)


def test_stored_plans_keep_their_identity_in_joins_and_subqueries(favilla):
    favilla.check("""
        left = spark.range(3)
        right = left.select((F.col("id") + 1).alias("id"))
        largest = left.agg(F.max("id").alias("id"))
        assert left.columns == right.columns == largest.columns == ["id"]
        joined = left.join(right, left["id"] == right["id"])
        assert joined.columns == ["id", "id"]
        assert sorted(joined.select(right["id"]).collect()) == [(1,), (2,)]
        assert right.where(F.col("id") > largest.scalar()).collect() == [(3,)]
    """)


def test_callers_may_change_the_schema_they_are_given(favilla):
    favilla.check("""
        df = spark.range(1)
        df.columns.append("x")
        df.schema.add("y", "string")
        assert df.columns == df.schema.names == ["id"]
    """)


def test_dead_plans_are_released_in_batches(favilla):
    favilla.check(f"""{RECORD_REQUESTS}
        kept = spark.range(4)
        for step in range(200):
            assert kept.columns == kept.select("id").columns
        commands = [request.plan.command for request in requests if hasattr(request, "plan")]
        batches = [c.remove_cached_remote_relation_command.relation.relation_id for c in commands]
        assert [len(batch.split(",")) for batch in batches] == [64, 64, 64]
        assert kept.count() == 4
    """)


def test_a_tiny_test_takes_one_call_to_check_and_one_to_run(favilla):
    favilla.check(f"""{RECORD_REQUESTS}
        def tiny_test():
            df = spark.createDataFrame([("a", 1), ("a", 2)], "k string, n int")
            assert df.groupBy(F.col("k")).agg(F.sum("n") + 1).collect() == [("a", 4)]

        tiny_test()
        requests.clear()
        tiny_test()
        assert len(requests) == 2
    """)


def test_a_stored_plan_still_reports_its_metrics(favilla):
    favilla.check("""
        from pyspark.sql import Observation

        seen = Observation()
        df = spark.range(4).observe(seen, F.sum("id"))
        for step in range(60):
            df = df.withColumn("id", F.col(df.columns[0]) + 1)
        assert df.where("id > 61").count() == 2
        assert seen.get == {"sum(id)": 6}
    """)
