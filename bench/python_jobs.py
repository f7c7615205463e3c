"""Plain PySpark jobs that spend their time in Python. Usage: python_jobs.py URL ROWS REPEAT JOB...

Prints a line of JSON for each job: its best seconds, or its error. Each job checks its result.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.connect.session import SparkSession

_GROUPS = 1000


class Jobs:
    def __init__(self, spark: Any, rows: int) -> None:
        self._spark, self._rows = spark, rows
        self._sum = rows * (rows - 1) // 2
        self._numbers = spark.range(0, rows, 1, 2).withColumn("k", F.col("id") % _GROUPS)
        self._local = pd.DataFrame({"id": np.arange(rows // 3), "text": "some text"})

    def _check(self, frame: DataFrame, column: Column | str, expected: int) -> None:
        assert frame.agg(F.sum(column)).collect()[0][0] == expected

    def _shout(self, arrow: bool) -> None:
        shout = F.udf(lambda text: text.upper(), "string", useArrow=arrow)
        text = F.concat(F.lit("user_"), F.lpad(F.col("id").cast("string"), 9, "0"))
        self._check(self._numbers.select(shout(text).alias("t")), F.length("t"), 14 * self._rows)

    def _doubles(self, function: Any) -> None:
        self._check(self._numbers.select(function("id").alias("v")), "v", 2 * self._sum)

    def row_udf(self) -> None:
        self._shout(arrow=True)

    def pickled_udf(self) -> None:
        self._shout(arrow=False)

    def pandas_udf(self) -> None:
        def double(values: pd.Series) -> pd.Series:
            return values * 2

        self._doubles(F.pandas_udf(double, "long"))  # type: ignore[call-overload]

    def iterator_udf(self) -> None:
        def double(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
            return (values * 2 for values in batches)

        self._doubles(F.pandas_udf(double, "long"))  # type: ignore[call-overload]

    def arrow_udf(self) -> None:
        def double(values: pa.Array) -> pa.Array:
            return pc.multiply(values, 2)

        self._doubles(F.arrow_udf(double, "long"))  # type: ignore[call-overload]

    def _total(self) -> Any:
        def total(values: pd.Series) -> int:
            return int(values.sum())

        return F.pandas_udf(total, "long")("id")  # type: ignore[call-overload]

    def aggregate_udf(self) -> None:
        self._check(self._numbers.groupBy("k").agg(self._total().alias("v")), "v", self._sum)

    def window_udf(self) -> None:
        totals = self._numbers.select("id", self._total().over(Window.partitionBy("k")).alias("v"))
        self._check(totals, F.when(F.col("id") < _GROUPS, F.col("v")), self._sum)

    def apply_in_pandas(self) -> None:
        doubled = self._numbers.groupBy("k").applyInPandas(
            lambda rows: rows.assign(id=rows.id * 2), self._numbers.schema
        )
        self._check(doubled, "id", 2 * self._sum)

    def apply_in_arrow(self) -> None:
        same = self._numbers.groupBy("k").applyInArrow(lambda rows: rows, self._numbers.schema)
        self._check(same, "id", self._sum)

    def cogroup(self) -> None:
        pairs = self._numbers.groupBy("k").cogroup(self._spark.range(_GROUPS).groupBy("id"))
        sizes = pairs.applyInPandas(lambda a, b: pd.DataFrame({"n": [len(a) * len(b)]}), "n long")
        self._check(sizes, "n", self._rows)

    def map_in_pandas(self) -> None:
        doubled = self._numbers.mapInPandas(
            lambda parts: (rows.assign(id=rows.id * 2) for rows in parts), self._numbers.schema
        )
        self._check(doubled, "id", 2 * self._sum)

    def map_in_arrow(self) -> None:
        self._check(self._numbers.mapInArrow(lambda b: b, self._numbers.schema), "id", self._sum)

    def table_function(self) -> None:
        class Twice:
            def eval(self, number: int) -> Iterator[tuple[int]]:
                yield (number,)
                yield (number,)

        rows = self._rows // 30
        self._spark.udtf.register("twice", F.udtf(Twice, returnType="v long"))
        frame = self._spark.sql(f"SELECT v FROM range(0, {rows}, 1, 2) r, LATERAL twice(r.id)")
        self._check(frame, "v", rows * (rows - 1))

    def to_pandas(self) -> None:
        assert self._numbers.withColumn("text", F.lit("text")).toPandas().id.sum() == self._sum

    def from_pandas(self) -> None:
        self._check(self._spark.createDataFrame(self._local), "id", int(self._local.id.sum()))


def main(url: str, rows: str, repeat: str, *names: str) -> None:
    # Otherwise the functions of full PySpark look for a JVM.
    os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"
    spark = SparkSession.builder.remote(url).create()
    spark.client.set_retry_policies([])
    warm_up, jobs = Jobs(spark, 2 * _GROUPS), Jobs(spark, int(rows))
    for name in names:
        times = []
        try:
            getattr(warm_up, name)()
            for _ in range(int(repeat)):
                start = time.perf_counter()
                getattr(jobs, name)()
                times.append(time.perf_counter() - start)
            print(json.dumps([min(times), None]), flush=True)
        except Exception as error:
            print(json.dumps([None, str(error).strip()[-200:] or "wrong result"]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
