"""Python table functions and data sources. These tests pass on Spark too, unless they say not."""

from dataclasses import dataclass

import pyarrow as pa
import pytest
from pyspark.errors import AnalysisException, PythonException
from pyspark.sql import Row
from pyspark.sql import functions as F
from pyspark.sql.datasource import (
    DataSource,
    DataSourceReader,
    DataSourceWriter,
    InputPartition,
    WriterCommitMessage,
)
from pyspark.sql.types import StructType


def rows_of(frame):
    return sorted(map(tuple, frame.collect()), key=repr)


@pytest.mark.parametrize("arrow", [False, True])
def test_a_table_function_alone_and_lateral(spark, arrow):
    @F.udtf(returnType="n int, text string", useArrow=arrow)
    class Count:
        def eval(self, end, text="x"):
            for n in range(end):
                yield n, text

    assert Count(F.lit(2)).collect() == [Row(n=0, text="x"), Row(n=1, text="x")]
    spark.udtf.register("count_up", Count)
    assert rows_of(spark.sql("FROM count_up(text => 'y', end => 1) t(a, b) SELECT t.b")) == [("y",)]
    assert rows_of(spark.sql("FROM range(3), LATERAL count_up(id) SELECT id, n")) == [
        (1, 0),
        (2, 0),
        (2, 1),
    ]
    joined = spark.range(2).lateralJoin(Count(F.col("id").outer()))
    assert rows_of(joined) == [(1, 0, "x")]


@pytest.mark.parametrize("condition", ["ON true", ""])
def test_a_left_lateral_join_keeps_rows_that_yield_nothing(spark, condition):
    """Spark loses them if the join has no condition."""

    @F.udtf(returnType="n int")
    class Count:
        def eval(self, end):
            yield from ((n,) for n in range(end))

    spark.udtf.register("count_up", Count)
    joined = spark.sql(f"FROM range(2) LEFT JOIN LATERAL count_up(id) {condition} SELECT id, n")
    assert rows_of(joined) == [(0, None), (1, 0)]


@pytest.fixture
def gather(spark):
    @F.udtf(returnType="ids string")
    class Gather:
        def __init__(self):
            self.ids = []

        def eval(self, row, stop=None):
            if row.id == stop:
                raise F.SkipRestOfInputTableException()
            self.ids.append(row["id"])

        def terminate(self):
            yield (str(self.ids),)

    return spark.udtf.register("gather", Gather)


def test_table_arguments_are_partitioned_and_ordered(spark, gather):
    def ids(arguments):
        return [row[0] for row in rows_of(spark.sql(f"SELECT * FROM gather({arguments})"))]

    spark.range(0, 5, 1, 2).createOrReplaceTempView("five")
    assert ids("TABLE(five)") == ["[0, 1]", "[2, 3, 4]"]
    assert ids("TABLE five PARTITION BY id % 2 ORDER BY id DESC") == ["[3, 1]", "[4, 2, 0]"]
    assert ids("TABLE(five) PARTITION BY (id < 3, 1) ORDER BY id, stop => 1") == ["[0]", "[3, 4]"]
    assert ids("row => TABLE(SELECT * FROM five) WITH SINGLE PARTITION ORDER BY (-id)") == [
        "[4, 3, 2, 1, 0]"
    ]
    table = spark.range(3).asTable().withSinglePartition().orderBy(F.desc("id"))
    assert rows_of(gather(table)) == [("[2, 1, 0]",)]
    with pytest.raises(AnalysisException, match="TOO_MANY_TABLE_ARGUMENTS"):
        ids("TABLE(five), TABLE(five)")


def test_terminate_joins_the_last_row_of_a_lateral_join(spark, gather):
    query = "SELECT * FROM range(0, 3, 1, 1), LATERAL gather(named_struct('id', id))"
    assert spark.sql(query).collect() == [(2, "[0, 1, 2]")]


def test_analyze_chooses_the_schema_and_arranges_the_table(spark):
    @dataclass
    class Choice(F.AnalyzeResult):
        seen: str = ""

    @F.udtf
    class First:
        def __init__(self, choice):
            self.choice, self.first = choice, None

        @staticmethod
        def analyze(name, table):
            return Choice(
                StructType().add(name.value, "string"),
                partitionBy=[F.PartitioningColumn("id % 2")],
                orderBy=[F.OrderingColumn("id", ascending=False)],
                select=[F.SelectedColumn("id"), F.SelectedColumn("id * 10", "tens")],
                seen=f"{table.isTable} {table.dataType.simpleString()}",
            )

        def eval(self, name, table):
            self.first = self.first or table

        def terminate(self):
            if self.first:
                yield (f"{self.choice.seen} {self.first.tens}",)

    spark.udtf.register("first_row", First)
    frame = spark.sql("SELECT * FROM first_row('a' || 'b', TABLE(SELECT * FROM range(4)))")
    assert frame.columns == ["ab"]
    assert rows_of(frame) == [("True struct<id:bigint> 20",), ("True struct<id:bigint> 30",)]
    with pytest.raises(AnalysisException, match="FAILED_TO_ANALYZE_IN_PYTHON"):
        spark.sql("SELECT * FROM first_row()").collect()


def test_rows_that_do_not_fit_are_errors(spark):
    @F.udtf(returnType="a int, b int")
    class Short:
        def eval(self):
            yield (1,)

    with pytest.raises(PythonException, match="UDTF_RETURN_SCHEMA_MISMATCH"):
        Short().collect()
    with pytest.raises(PythonException, match="ARGUMENTS_DO_NOT_MATCH_SIGNATURE"):
        Short(F.lit(1)).collect()


@pytest.mark.skipif(not hasattr(F, "arrow_udtf"), reason="the client lacks them")
def test_an_arrow_table_function_gets_batches(spark):
    @F.arrow_udtf(returnType="rows int")
    class Sizes:
        def eval(self, batch):
            yield pa.table({"rows": [len(batch["id"])]})

    assert rows_of(Sizes(spark.range(5).asTable().partitionBy(F.col("id") % 2))) == [(2,), (3,)]


def test_a_data_source_is_read_by_partition(spark):
    class Reader(DataSourceReader):
        def __init__(self, options):
            self.options = options

        def partitions(self):
            return [InputPartition(n) for n in range(int(self.options["PARTS"]))]

        def read(self, partition):
            if partition.value:
                yield pa.record_batch({"n": pa.array([partition.value], "int32"), "path": ["-"]})
            else:
                yield 0, self.options["path"]

    class Numbers(DataSource):
        def schema(self):
            return "n int, path string"

        def reader(self, schema):
            return Reader(self.options)

    spark.dataSource.register(Numbers)
    frame = spark.read.format("numbers").option("parts", 3).load("here")
    assert frame.select("*", F.spark_partition_id()).collect() == [
        (0, "here", 0),
        (1, "-", 1),
        (2, "-", 2),
    ]
    with pytest.raises(AnalysisException, match=r"(?s)PYTHON_DATA_SOURCE_ERROR.*KeyError"):
        spark.read.format("numbers").load().collect()


def test_a_write_is_committed_or_aborted(spark, tmp_path):
    @dataclass
    class Total(WriterCommitMessage):
        value: int

    class Writer(DataSourceWriter):
        def write(self, rows):
            return Total(sum(6 // row.id for row in rows))

        def commit(self, messages):
            (tmp_path / "outcome").write_text(str([message.value for message in messages]))

        def abort(self, messages):
            (tmp_path / "outcome").write_text("aborted")

    class Sink(DataSource):
        def writer(self, schema, overwrite):
            return Writer()

    spark.dataSource.register(Sink)
    spark.range(1, 4, 1, 2).write.format("sink").mode("append").save()
    assert (tmp_path / "outcome").read_text() == "[6, 5]"
    with pytest.raises(PythonException, match="ZeroDivisionError"):
        spark.range(1).write.format("sink").mode("overwrite").save()
    assert (tmp_path / "outcome").read_text() == "aborted"
