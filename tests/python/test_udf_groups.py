"""Python functions over partitions, groups and windows. These tests pass on Spark too."""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pyspark import TaskContext
from pyspark.errors import AnalysisException, PythonException
from pyspark.sql import Window
from pyspark.sql import functions as F

needs_4_1 = pytest.mark.skipif(not hasattr(F, "arrow_udf"), reason="the client is too old")


@pytest.fixture
def frame(spark):
    rows = [("a", 1), ("b", 5), ("a", 2), (None, None), ("a", 2), ("b", 9), (None, 4)]
    return spark.createDataFrame(rows, "k string, v int")


def rows_of(frame):
    return sorted(map(tuple, frame.collect()), key=repr)


def test_a_map_is_called_once_for_every_partition(spark):
    def count(batches):
        rows = sum(batch.num_rows for batch in batches)
        yield pa.record_batch({"partition": [TaskContext.get().partitionId()], "rows": [rows]})

    counted = spark.range(0, 2, 1, 4).mapInArrow(count, "partition long, rows long")
    assert counted.collect() == [(0, 0), (1, 1), (2, 0), (3, 1)]
    assert spark.range(9).repartition(5).mapInArrow(count, counted.schema).count() == 5


def test_a_map_may_leave_its_input_unread(spark):
    first = spark.range(0, 10**6, 1, 2).mapInArrow(lambda rows: iter([next(rows)[:1]]), "id long")
    assert [first.collect() for _ in range(2)] == [[(0,), (500_000,)]] * 2


def test_pandas_columns_are_matched_by_name_or_else_by_position(frame):
    named = frame.mapInPandas(lambda parts: (part[["v", "k"]] for part in parts), frame.schema)
    numbered = frame.mapInPandas(lambda ps: (p.set_axis([0, 1], axis=1) for p in ps), frame.schema)
    assert named.collect() == numbered.collect() == frame.collect()
    with pytest.raises(PythonException, match=r"(?s)RESULT_COLUMN_NAMES_MISMATCH.*Missing: x"):
        frame.mapInPandas(lambda parts: parts, "k string, x int").collect()


def test_foreach_sees_every_row(frame, tmp_path):
    frame.foreach(lambda row: (tmp_path / f"{row.k}{row.v}").touch())
    frame.coalesce(1).foreachPartition(lambda rows: (tmp_path / str(len(list(rows)))).touch())
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"a1", "a2", "b5", "b9", "NoneNone", "None4", "7"}


def test_each_group_gets_its_own_dtypes_index_and_key(frame):
    def describe(key, rows):
        text = f"{rows.v.dtype} {list(rows.index)} {rows.v.tolist()}"
        return pd.DataFrame({"key": [key[0]], "text": [text]})

    assert rows_of(
        frame.groupBy(F.upper("k")).applyInPandas(describe, "key string, text string")
    ) == [
        ("A", "int32 [0, 1, 2] [1, 2, 2]"),
        ("B", "int32 [0, 1] [5, 9]"),
        (None, "float64 [0, 1] [nan, 4.0]"),
    ]


def test_groups_of_any_size_arrive_whole(spark):
    def total(rows):
        rows["id"] += 1
        return pd.DataFrame({"k": rows.k[:1], "total": rows.id.sum()})

    rows = spark.range(60_000).selectExpr("id", "if(id % 2 = 0, -1, id % 300) AS k")
    expected = rows.groupBy("k").agg(F.sum(F.col("id") + 1))
    assert rows_of(rows.groupBy("k").applyInPandas(total, "k long, total long")) == rows_of(
        expected
    )


def test_arrow_groups_must_have_the_declared_types(frame):
    def largest(key, rows):
        return pa.table({"v": [pc.max(rows["v"])], "k": [key[0]]})

    grouped = frame.groupBy("k")
    assert rows_of(grouped.applyInArrow(largest, frame.schema)) == [("a", 2), ("b", 9), (None, 4)]
    with pytest.raises(PythonException, match="RESULT_COLUMN_TYPES_MISMATCH"):
        grouped.applyInArrow(largest, "k string, v long").collect()


@needs_4_1
def test_a_group_can_come_in_batches(spark, frame):
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 2)

    def sizes(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        yield pa.record_batch({"size": [batch.num_rows for batch in batches]})

    assert rows_of(frame.groupBy("k").applyInArrow(sizes, "size long")) == [(1,), (2,), (2,), (2,)]


def test_cogroups_pair_the_groups_of_equal_keys(spark, frame):
    def describe(key, left, right):
        return pd.DataFrame([(key[0], len(left), str(right.to_dict("list")))])

    other = spark.createDataFrame([(1, "b"), (2, "c"), (3, None)], "w long, j string")
    pairs = frame.groupBy("k").cogroup(other.groupBy("j"))
    assert rows_of(pairs.applyInPandas(describe, "k string, left int, right string")) == [
        ("a", 3, "{'w': [], 'j': []}"),
        ("b", 2, "{'w': [1], 'j': ['b']}"),
        ("c", 0, "{'w': [2], 'j': ['c']}"),
        (None, 2, "{'w': [3], 'j': [None]}"),
    ]
    itself = frame.groupBy("k").cogroup(frame.groupBy("k"))
    assert rows_of(itself.applyInArrow(lambda _, right: right, frame.schema)) == rows_of(frame)


def pandas_sum():
    @F.pandas_udf("long")
    def total(values: pd.Series) -> int:
        return None if values.isna().all() else int(values.sum())

    return total


def arrow_sum():
    @F.arrow_udf("long")
    def total(values: pa.Array) -> int:
        return pc.sum(values)

    return total


@pytest.mark.parametrize("define", [pandas_sum, pytest.param(arrow_sum, marks=needs_4_1)])
def test_aggregates_agree_with_sum_over_groups_and_frames(spark, frame, define):
    total, by_key = define(), Window.partitionBy("k")
    windows = [
        by_key,
        by_key.orderBy("v"),
        by_key.orderBy(F.desc("v")).rowsBetween(1, 2),
        by_key.orderBy(F.col("v") + 1).rangeBetween(-4, -1),
    ]

    def results(function):
        return [
            rows_of(frame.groupBy("k").agg(function(F.col("v") * 2) + 1)),
            rows_of(frame.select(function("v"))),
            rows_of(frame.where("v < 0").groupBy("k").agg(function("v"))),
            *(rows_of(frame.select("k", "v", function("v").over(window))) for window in windows),
        ]

    assert results(total) == results(F.sum)
    assert frame.where("v < 0").agg(total("v")).collect() == []
    spark.udf.register("total", total)
    query = "SELECT total(values => id) FROM range(4) GROUP BY id % 2 HAVING total(id) > 2"
    assert spark.sql(query).collect() == [(4,)]


def test_python_aggregates_mix_with_neither_built_in_ones_nor_pivots(spark):
    total, groups = pandas_sum(), spark.range(4).groupBy(F.col("id") % 2)
    mixed = groups.agg(total("id").alias("ours"), F.max("id").alias("theirs"))
    with pytest.raises(AnalysisException, match="INVALID_PANDAS_UDF_PLACEMENT"):
        mixed.collect()
    assert rows_of(mixed.select("ours")) == [(2,), (4,)]
    assert rows_of(mixed.select("theirs")) == [(2,), (3,)]
    assert rows_of(groups.agg(total("id"), total(-F.col("id")))) == [(0, 2, -2), (1, 4, -4)]
    with pytest.raises(AnalysisException, match="PANDAS_UDAF_IN_PIVOT"):
        groups.pivot("id", [0, 1]).agg(total("id")).collect()
