"""User-defined types. These tests pass on Spark too."""

import pytest
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import functions as F
from pyspark.testing.objects import PythonOnlyPoint, PythonOnlyUDT

VECTORS = [Vectors.dense(1, 2), Vectors.sparse(3, {1: 2.5}), None]


def column(frame):
    return [row[0] for row in frame.collect()]


@pytest.fixture
def vectors(spark):
    return spark.createDataFrame(list(enumerate(VECTORS)), ["id", "v"])


def test_values_keep_their_class_through_operators_and_parquet(spark, vectors, tmp_path):
    assert vectors.dtypes == [("id", "bigint"), ("v", "vector")]
    assert column(vectors.union(vectors).distinct().orderBy("id").select("v")) == VECTORS
    assert column(vectors.coalesce(1).select(F.collect_list("v"))) == [VECTORS[:2]]
    vectors.write.parquet(str(tmp_path / "out"))
    assert column(spark.read.parquet(str(tmp_path / "out")).orderBy("id").select("v")) == VECTORS


def test_they_can_be_shown_and_unwrapped(vectors):
    assert column(vectors.select(F.col("v").cast("string"))) == ["[1.0,2.0]", "(3,[1],[2.5])", None]
    assert (
        vectors.select(F.to_json(F.struct("v"))).first()[0] == '{"v":{"type":1,"values":[1.0,2.0]}}'
    )
    assert column(vectors.select(F.unwrap_udt("v")["values"])) == [[1.0, 2.0], [2.5], None]


@pytest.mark.parametrize("arrow", [False, True])
def test_functions_take_and_give_them(spark, vectors, arrow):
    dense = F.udf(lambda v: v and Vectors.dense(v.toArray()), VectorUDT(), useArrow=arrow)
    assert column(vectors.select(dense("v"))) == [VECTORS[0], Vectors.dense(0, 2.5, 0), None]
    point = F.udf(lambda n: PythonOnlyPoint(1.0, float(n)), PythonOnlyUDT(), useArrow=arrow)
    frame = spark.range(2, 3).select(point("id").alias("p"))
    assert column(frame) == [PythonOnlyPoint(1.0, 2.0)]
    assert column(
        frame.coalesce(1).select(F.udf(lambda p: p.x, "double", useArrow=arrow)("p"))
    ) == [1.0]
