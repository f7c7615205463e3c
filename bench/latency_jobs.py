"""Plain PySpark jobs whose time is all overhead. Usage: latency_jobs.py JOB [--sail]

Prints the job's seconds, not counting the session's start, once its result is checked.
"""

import os
import sys
import time

from pyspark.sql import SparkSession
from pyspark.sql import functions as F


def first_result(spark: SparkSession) -> None:
    assert spark.range(10).agg(F.sum("id")).collect()[0][0] == 45


def tiny_tests(spark: SparkSession) -> None:
    for n in range(100):
        frame = spark.createDataFrame([("a", n), ("a", 1), ("b", 2)], "key string, value int")
        rows = frame.groupBy("key").agg(F.sum("value")).collect()
        assert sorted(map(tuple, rows)) == [("a", n + 1), ("b", 2)]


def with_column_loop(spark: SparkSession) -> None:
    frame = spark.range(10)
    for n in range(300):
        frame = frame.withColumn(f"c{n}", F.col("id") + len(frame.columns))
    assert sorted(row[-1] for row in frame.collect()) == list(range(300, 310))


def main() -> None:
    if "--sail" in sys.argv:
        # Sail has no launcher; its quickest start is a server inside the job's process.
        from pysail.spark import SparkConnectServer  # type: ignore[import-not-found, unused-ignore]

        server = SparkConnectServer()
        server.start()
        os.environ["SPARK_REMOTE"] = f"sc://localhost:{server.listening_address[1]}"
    spark = SparkSession.builder.getOrCreate()
    job = globals()[sys.argv[1]]
    if job is not first_result:
        first_result(spark)
    start = time.perf_counter()
    job(spark)
    print(time.perf_counter() - start, flush=True)
    spark.stop()


if __name__ == "__main__":
    main()
