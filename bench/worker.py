"""Runs queries on one engine, inside that engine's environment.

The first line of stdin is the set-up and each later one a query, all in JSON. Each gets one line
of JSON in reply. A query is its text, `{"discard": text, "seconds": limit}` to compute its rows
and drop them, or `{"save": text, "path": folder}` to write them as Parquet, or in a `format`.
`{"files": job}` is a job of `bench.formats_jobs`, and `{"everyday": job}` of `bench.everyday_jobs`.
`{"together": texts, "small": text}` runs each text in a session of its own, and ends their rows
with the longest that `small` took meanwhile.
"""

import json
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from bench import everyday_jobs, formats_jobs

Rows = Sequence[Sequence[Any]]
# Runs a query; returns its rows and a function that lists its columns, which is not timed.
Execute = Callable[[Any], tuple[Rows, Callable[[], list[tuple[str, str]]]]]


def open_connect(tables: dict[str, str], url: str) -> Execute:
    from pyspark.sql.connect.session import SparkSession

    # Otherwise the functions of full PySpark look for a JVM.
    os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"

    def connect() -> Any:
        spark = SparkSession.builder.remote(url).create()
        spark.client.set_retry_policies([])
        for name, path in tables.items():
            spark.read.parquet(path).createOrReplaceTempView(name)
        return spark

    spark = connect()

    def together(texts: list[str], small: str) -> Rows:
        longest = 0.0
        with ThreadPoolExecutor(len(texts)) as pool:
            running = [pool.submit(connect().sql(text).head) for text in texts]
            while wait(running, timeout=0.5).not_done:
                start = time.perf_counter()
                spark.sql(small).collect()
                longest = max(longest, time.perf_counter() - start)
        return [*(query.result() for query in running), [longest]]

    def discard(sql: str, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        alarm = threading.Timer(seconds, spark.interruptAll)
        alarm.start()
        try:
            spark.sql(sql).write.format("noop").mode("overwrite").save()
        except Exception:
            if time.monotonic() < deadline:
                raise
        finally:
            alarm.cancel()
            alarm.join()  # A late interrupt would hit the next query.

    def execute(query: Any) -> tuple[Rows, Callable[[], list[tuple[str, str]]]]:
        if isinstance(query, dict) and "files" in query:
            return [formats_jobs.on_connect(spark, formats_jobs.Job(**query["files"]))], list
        if isinstance(query, dict) and "everyday" in query:
            return [everyday_jobs.run(spark, everyday_jobs.Job(**query["everyday"]))], list
        if isinstance(query, dict) and "together" in query:
            return together(query["together"], query["small"]), list
        if isinstance(query, dict) and "save" in query:
            writer = spark.sql(query["save"]).write.format(query.get("format", "parquet"))
            (writer.options(header=True) if query.get("format") == "csv" else writer).save(
                query["path"]
            )
            return [], list
        if isinstance(query, dict):
            discard(query["discard"], query["seconds"])
            return [], list
        frame = spark.sql(query)
        return frame.collect(), lambda: frame.dtypes

    return execute


def _files(table: str) -> str:
    return f"{table}/*.parquet" if os.path.isdir(table) else table


def open_duckdb(tables: dict[str, str]) -> Execute:
    import duckdb  # type: ignore[import-not-found, unused-ignore]

    duckdb.sql("SET default_null_order = 'nulls_first_on_asc_last_on_desc'")
    duckdb.sql("SET enable_progress_bar = false")
    for name, path in tables.items():
        duckdb.read_parquet(_files(path)).create_view(name)

    def execute(query: Any) -> tuple[Rows, Callable[[], list[tuple[str, str]]]]:
        if isinstance(query, dict):
            return [formats_jobs.on_duckdb(duckdb, formats_jobs.Job(**query["files"]))], list
        return duckdb.sql(query).fetchall(), list

    return execute


def open_polars(tables: dict[str, str]) -> Execute:
    import polars  # type: ignore[import-not-found, unused-ignore]

    context = polars.SQLContext(
        {name: polars.scan_parquet(_files(path)) for name, path in tables.items()}
    )
    return lambda sql: (context.execute(sql).collect().rows(), list)


def main() -> None:
    logging.disable()
    setup = json.loads(input())
    if setup["url"]:
        execute = open_connect(setup["tables"], setup["url"])
    else:
        execute = {"duckdb": open_duckdb, "polars": open_polars}[setup["engine"]](setup["tables"])
    execute(f"SELECT count(*) FROM {min(setup['tables'], default='range(1)')}")
    print("{}", flush=True)
    for line in sys.stdin:
        start = time.perf_counter()
        try:
            rows, columns = execute(json.loads(line))
            reply = {"seconds": time.perf_counter() - start, "columns": columns(), "rows": rows}
        except Exception as error:
            reply = {"error": str(error).strip().partition("\n")[0] or repr(error)}
        print(json.dumps(reply, default=str), flush=True)


if __name__ == "__main__":
    main()
