"""The memory of Python workers, and of the rows on their way to and from them."""

import os
import signal
from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
import pytest
from pyspark.errors import PySparkException, PythonException
from pyspark.sql import functions as F

from favilla._worker import parent
from scripts import servers
from tests.sqltest import runner

CAP = "spark.executor.pyspark.memory"


@pytest.fixture(scope="module")
def small():
    flags = ["--driver-memory", "32m", "--conf", f"{CAP}=200m"]
    with (
        servers.favilla(master="local[2]", arguments=flags) as server,
        runner.session(server.url) as spark,
    ):
        yield spark


@pytest.fixture
def wide(small):
    """40 MB in one partition."""
    return small.range(0, 8000, 1, 1).select("id", F.lpad("id", 5000, "x").alias("text"))


def test_batches_to_a_worker_are_bounded_in_bytes(wide):
    def sizes(batches):
        return (pa.record_batch({"size": [batch.nbytes]}) for batch in batches)

    largest, total = wide.mapInArrow(sizes, "size long").agg(F.max("size"), F.sum("size")).first()
    assert largest <= 512 << 10
    assert total > 40e6


def test_a_result_larger_than_the_limit_comes_back_in_parts(small):
    def one_batch(_):
        yield pa.record_batch({"text": pa.repeat("x" * 1000, 30_000)})

    texts = small.range(0, 1, 1, 1).mapInArrow(one_batch, "text string")
    assert texts.agg(F.sum(F.length("text"))).first() == (30_000_000,)


def test_rows_that_wait_for_a_function_spill(wide):
    @F.pandas_udf("long")
    def at_the_end(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        yield pd.concat(list(batches))

    doubled = wide.withColumn("again", at_the_end("id"))
    assert doubled.where("lpad(again, 5000, 'x') = text").count() == 8000


def test_a_group_that_cannot_fit_names_itself(wide):
    def first(table):
        return table[:1]

    with pytest.raises(PySparkException, match="no room for one group of a Python function"):
        wide.groupBy(F.lit(1)).applyInArrow(first, wide.schema).collect()
    assert wide.groupBy(F.expr("id DIV 500")).applyInArrow(first, wide.schema).count() == 16


@pytest.mark.client(4, 1)
def test_a_function_that_iterates_takes_a_group_of_any_size(wide):
    def count(
        key: tuple[pa.Scalar, ...], batches: Iterator[pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        # The last group's rest is left unread.
        rows = sum(map(len, batches)) if key[0].as_py() < 2 else 0
        yield pa.record_batch({"key": [key[0].as_py()], "rows": [rows]})

    keyed = wide.withColumn("key", F.expr("IF(id < 3, 0, IF(id < 7000, 1, 2))"))
    counts = keyed.groupBy("key").applyInArrow(count, "key long, rows long")
    assert sorted(counts.collect()) == [(0, 3), (1, 6997), (2, 0)]


def test_the_cap_is_split_between_the_slots(small):
    allocate = F.udf(lambda mib: len(bytearray(mib << 20)) >> 20, "long")
    with pytest.raises(PythonException, match=f"(?s)MemoryError.*100 MiB.*{CAP}"):
        small.range(120, 121).select(allocate("id")).collect()
    assert small.range(70, 71).select(allocate("id")).first() == (70,)


def test_a_crash_under_the_cap_names_it(small):
    with pytest.raises(PySparkException, match=f"perhaps because memory ran out.*{CAP}"):
        small.range(1).select(F.udf(lambda _: os.abort())("id")).collect()


def test_a_kill_by_the_system_is_told_from_others():
    killed = parent._describe(-signal.SIGKILL, 3 << 30, system_has_killed=True)
    assert ", because memory ran out. Its peak was 3072 MiB" in killed
    assert CAP in killed
    assert "perhaps" in parent._describe(-signal.SIGKILL, 0, system_has_killed=False)


def test_rdds_far_larger_than_the_cap_finish(favilla):
    script = favilla.script("""
        sc = SparkSession.builder.getOrCreate().sparkContext
        rows = 6000
        pairs = sc.range(rows, numSlices=1).map(lambda n: (n * 7919 % rows, f"{n:020000}"))
        one_key = pairs.map(lambda pair: (0, pair[1]))

        def is_in_order(texts):
            return len(texts) == rows and all(int(text[-9:]) == n for n, text in enumerate(texts))

        assert one_key.groupByKey(1).values().map(is_in_order).collect() == [True]
        assert one_key.join(sc.parallelize([(0, "a"), (0, "b")]), 1).count() == 2 * rows
        assert pairs.values().distinct(1).count() == rows
        assert pairs.sortByKey(False, 1).keys().collect() == [*reversed(range(rows))]
        assert pairs.zip(pairs).filter(lambda both: both[0] == both[1]).count() == rows
    """)
    favilla.lines("submit", "--master", "local[1]", "--conf", f"{CAP}=80m", script)


def test_spilling_keeps_the_order_of_an_rdds_results(favilla):
    script = favilla.script("""
        import operator

        sc = SparkSession.builder.getOrCreate().sparkContext

        def pair(n):
            return (f"k{n * 7919 % 20_000}" if n % 3 else None), f"{n:0200}"

        pairs, lists = sc.range(60_000, numSlices=2).map(pair), {}
        for key, value in map(pair, range(60_000)):
            lists.setdefault(key, []).append(value)

        groups = pairs.groupByKey(1).collect()
        assert [(key, list(values)) for key, values in groups] == [*lists.items()]
        joined = pairs.filter(lambda pair: pair[0]).reduceByKey(operator.add, 1).collect()
        assert joined == [(key, "".join(values)) for key, values in lists.items() if key]
        ordered = pairs.sortBy(lambda pair: pair[1][-2:], False, 1).collect()
        assert ordered == sorted(map(pair, range(60_000)), key=lambda p: p[1][-2:], reverse=True)
    """)
    favilla.lines("submit", "--conf", "spark.python.worker.memory=1m", script)
