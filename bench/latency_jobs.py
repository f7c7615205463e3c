"""Plain PySpark jobs, timed as they are launched. Usage: latency_jobs.py JOB [--sail]

Prints the job's seconds, not counting the session's start, once its result is checked.
"""

import operator
import os
import random
import sys
import time

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

WORDS = 10_000_000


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


def tiny_rdd_jobs(spark: SparkSession) -> None:
    for n in range(100):
        pairs = spark.sparkContext.parallelize([("a", n), ("a", 1), ("b", 2)])
        assert pairs.reduceByKey(operator.add).collectAsMap() == {"a": n + 1, "b": 2}


def write_words() -> None:
    """Ten to a line, from a vocabulary of 50,000 with Zipf's frequencies."""
    vocabulary = [f"word{rank}" for rank in range(50_000)]
    weights = [1 / rank for rank in range(1, len(vocabulary) + 1)]
    words = random.Random(0).choices(vocabulary, weights, k=WORDS)
    with open("words.txt", "w") as file:
        file.writelines(" ".join(words[at : at + 10]) + "\n" for at in range(0, WORDS, 10))


def rdd_word_count(spark: SparkSession) -> None:
    words = spark.sparkContext.textFile("words.txt").flatMap(lambda line: line.split())
    counts = words.map(lambda word: (word, 1)).reduceByKey(operator.add).collect()
    assert sum(count for _, count in counts) == WORDS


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
    if job is rdd_word_count:
        write_words()
    start = time.perf_counter()
    job(spark)
    print(time.perf_counter() - start, flush=True)
    spark.stop()


if __name__ == "__main__":
    main()
