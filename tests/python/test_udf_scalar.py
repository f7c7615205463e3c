"""Python functions that give one value for each row. These tests pass on Spark too."""

import datetime as dt
from collections.abc import Iterator
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pyspark import TaskContext
from pyspark.errors import AnalysisException, PythonException
from pyspark.sql import Row
from pyspark.sql import functions as F

needs_arrow_udfs = pytest.mark.skipif(not hasattr(F, "arrow_udf"), reason="the client lacks them")


def column(frame):
    return [row[0] for row in frame.collect()]


VALUES = {
    "tinyint": 1,
    "bigint": 2**62,
    "float": 1.5,
    "boolean": True,
    "string": "é",
    "binary": b"\x00",
    "decimal(5,2)": Decimal("1.25"),
    "date": dt.date(2024, 2, 29),
    "timestamp": dt.datetime(2024, 2, 29, 1, 2, 3, 4),
    "timestamp_ntz": dt.datetime(2024, 2, 29, 1, 2, 3, 4),
    "interval day to second": dt.timedelta(1, 2, 3),
    "array<string>": ["a", None],
    "map<string,date>": {"k": dt.date(2020, 1, 1)},
    "struct<a:int,b:array<struct<c:string>>>": Row(a=1, b=[Row(c="x")]),
}


@pytest.mark.parametrize("arrow", [False, True])
def test_every_type_reaches_a_row_function_and_comes_back(spark, arrow):
    schema = ", ".join(f"c{at} {name}" for at, name in enumerate(VALUES))
    frame = spark.createDataFrame([tuple(VALUES.values()), (None,) * len(VALUES)], schema)
    same = [F.udf(lambda v: v, name, useArrow=arrow)(f"c{at}") for at, name in enumerate(VALUES)]
    shown = [F.udf(lambda v: repr(v), useArrow=arrow)(name) for name in frame.columns]
    given = frame.collect()
    assert frame.select(same).collect() == given
    texts = frame.select(shown).collect()[0]
    assert [text for text in texts if "b'" not in text] == [
        repr(value) for value in VALUES.values() if not isinstance(value, bytes)
    ]


def test_pickled_results_of_another_type_are_null_or_spelt_as_in_java(spark):
    cases = [
        ("1", "int", None),
        (1.0, "int", None),
        (True, "int", None),
        (1, "double", None),
        (1, "boolean", None),
        (2**31, "int", -(2**31)),
        (300, "tinyint", 44),
        (2**70, "bigint", None),
        (1, "decimal(5,2)", None),
        (Decimal("1.005"), "decimal(5,2)", Decimal("1.01")),
        (True, "string", "true"),
        (1e10, "string", "1.0E10"),
        ([1, None, "a"], "string", "[1, null, a]"),
        ({"a": 1}, "string", "{a=1}"),
        ("é", "binary", "é".encode()),
        ((1, "x"), "array<int>", [1, None]),
        ("ab", "array<string>", None),
        ({"b": "x"}, "struct<a:int,b:string>", Row(a=None, b="x")),
    ]
    calls = [F.udf(lambda v=value: v, kind, useArrow=False)() for value, kind, _ in cases]
    assert list(spark.range(1).select(calls).first()) == [expected for *_, expected in cases]


def test_arrow_results_are_converted(spark):
    cases = [("12", "int", 12), (1, "double", 1.0), (12, "string", "12"), (2.0, "bigint", 2)]
    calls = [F.udf(lambda v=value: v, kind, useArrow=True)() for value, kind, _ in cases]
    assert list(spark.range(1).select(calls).first()) == [expected for *_, expected in cases]
    with pytest.raises(PythonException):
        spark.range(1).select(F.udf(lambda: "x", "int", useArrow=True)()).collect()


def test_names_keywords_and_registration(spark):
    def minus(a, b=0):
        return a - b

    function = F.udf(minus, "long")
    frame = spark.range(5, 6).select(function(F.col("id") + 1), function(b=F.lit(2), a="id"))
    assert frame.columns == ["minus((id + 1))", "minus(b => 2, a => id)"]
    assert frame.collect() == [(6, 3)]
    spark.udf.register("take_away", function)
    assert spark.sql("SELECT TAKE_AWAY(7, b => 3)").first()[0] == 4
    assert spark.catalog.functionExists("take_away")
    assert spark.catalog.getFunction("take_away").isTemporary
    assert column(spark.sql("SHOW USER FUNCTIONS LIKE 'take_*'")) == ["take_away"]
    spark.sql("DROP TEMPORARY FUNCTION take_away")
    assert not spark.catalog.functionExists("take_away")


def test_calls_in_every_clause(spark):
    spark.udf.register("half", lambda n: n // 2, "long")
    query = """
        SELECT half(a.id) AS k, half(sum(half(b.id))) AS s, rank() OVER (ORDER BY half(half(a.id)))
        FROM range(8) a JOIN range(8) b ON half(a.id) = half(b.id) AND half(a.id + b.id) > 0
        WHERE half(a.id) < (SELECT half(max(id)) FROM range(7))
          AND EXISTS (SELECT 1 FROM range(4) c WHERE half(c.id) <= 9 AND c.id = a.id % 4)
        GROUP BY half(a.id) HAVING half(count(*)) > 0 ORDER BY half(k * -2)"""
    assert spark.sql(query).collect() == [(2, 4, 2), (1, 2, 1)]
    with pytest.raises(AnalysisException, match="PYTHON_UDF_IN_ON_CLAUSE"):
        spark.sql(
            "FROM range(2) a LEFT JOIN range(2) b ON half(a.id + b.id) = 0 SELECT *"
        ).collect()
    with pytest.raises(AnalysisException, match="LAMBDA_FUNCTION_WITH_PYTHON_UDF"):
        spark.sql("SELECT transform(array(1), x -> half(x))").collect()


def test_filters_limits_and_pruning_spare_the_function(spark):
    inverse = F.udf(lambda n: 6 // n, "long")
    frame = spark.range(-3, 4, 1, 1).withColumn("inverse", inverse("id"))
    assert column(frame.where("inverse > 1 AND id > 0").select("inverse")) == [6, 3, 2]
    assert frame.select("id").count() == 7
    assert column(frame.select("inverse").limit(2)) == [-2, -3]


def test_pandas_functions_get_series_and_frames(spark):
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")

    @F.pandas_udf("kinds string, hour int")
    def describe(number: pd.Series, pair: pd.DataFrame, time: pd.Series) -> pd.DataFrame:
        kinds = f"{number.dtype} {list(pair.columns)} {pair.b.dtype} {time.dtype}"
        return pd.DataFrame({"hour": time.dt.hour, "kinds": kinds})

    @F.pandas_udf("timestamp")
    def next_day(time: pd.Series) -> pd.Series:
        return time + pd.Timedelta(days=1)

    rows = spark.range(0, 2, 1, 1).selectExpr(
        "nullif(id, 0) n", "named_struct('a', id, 'b', 'x') p", "timestamp_seconds(0) t"
    )
    frame = rows.select(describe("n", "p", "t"), next_day("t").cast("long"))
    assert frame.first() == (("float64 ['a', 'b'] object datetime64[ns]", 9), 86400)


def test_iterator_functions_may_rebatch(spark):
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 3)

    @F.pandas_udf("long")
    def plus_batches(pairs: Iterator[tuple[pd.Series, pd.Series]]) -> Iterator[pd.Series]:
        sums = [a + b for a, b in pairs]
        yield pd.concat(sums) + 100 * len(sums)

    frame = spark.range(0, 7, 1, 1).select("id", plus_batches("id", F.lit(1)))
    assert frame.collect() == [(n, n + 301) for n in range(7)]


def test_a_result_of_the_wrong_length_is_an_error(spark):
    short = F.pandas_udf(lambda values: values[1:], "long")
    with pytest.raises(PythonException, match="RESULT_ROWS_MISMATCH"):
        spark.range(0, 3, 1, 1).select(short("id")).collect()


@needs_arrow_udfs
def test_arrow_functions_chain_with_the_other_kinds(spark):
    @F.arrow_udf("int")
    def length(texts: pa.Array) -> pa.Array:
        return pc.utf8_length(texts)

    @F.arrow_udf("long")
    def doubled(batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
        return (pc.multiply(batch, 2) for batch in batches)

    stars, more = F.udf(lambda n: "*" * n), F.pandas_udf(lambda texts: texts + "!", "string")
    assert column(spark.range(3).select(doubled(length(more(stars("id")))))) == [2, 4, 6]


@pytest.mark.parametrize("arrow", [False, True])
def test_a_chain_passes_results_on_before_they_are_converted(spark, arrow):
    twice = F.udf(lambda value: value * 2, "string", useArrow=arrow)
    frame = spark.range(3, 4)
    assert column(frame.select(twice(twice("id")))) == ["12"]
    assert column(frame.select(twice(F.upper(twice("id"))))) == ["66"]
    assert frame.withColumn("a", twice("id")).withColumn("b", twice("a")).first() == (3, "6", "12")


def test_tiny_inputs_keep_their_partitions(spark):
    partition = F.udf(lambda: TaskContext.get().partitionId(), "int")
    assert column(spark.range(0, 3, 1, 3).select(partition())) == [0, 1, 2]


def test_an_exception_has_the_users_traceback(spark):
    def fragile(n):
        return 1 // n

    with pytest.raises(PythonException, match=r"(?s)in fragile.*1 // n.*ZeroDivisionError"):
        spark.range(1).select(F.udf(fragile)("id")).collect()
