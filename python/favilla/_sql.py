"""`favilla sql`: statements from a prompt, an argument, a file or a pipe."""

import contextlib
import io
import logging
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from pyspark.errors import PySparkException
from pyspark.logger import PySparkLogger
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from favilla._engine import EngineError
from favilla._statements import split_statements

_PROMPT_ROWS = 1000
_INTERRUPTED = 130


def main(kind: str | None = None, source: str = "") -> int:
    """Runs the `text` or the `file` given, or else standard input. Returns the exit code."""
    if kind == "file":
        source = Path(source).read_text(encoding="utf-8-sig")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    # The client would log each error as JSON before raising it.
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        PySparkLogger.getLogger(name).setLevel(logging.CRITICAL)
    try:
        spark = SparkSession.builder.getOrCreate()
        if kind is None and sys.stdin.isatty():
            _prompt(spark)
        else:
            statements, rest = split_statements(source if kind else sys.stdin.read())
            for statement in filter(None, [*statements, rest]):
                _print_rows(spark.sql(statement))
    except (PySparkException, EngineError) as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # The reader has seen enough, as `head` has. Skip the last flush.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _print_rows(result: DataFrame) -> None:
    """Streams every row as tab-separated text, for other programs to read."""
    names = result.columns
    if not names:
        return
    if result.sparkSession.conf.get("spark.sql.cli.print.header", "false") == "true":
        _print_line(names)
    positions = [f"_{index}" for index in range(len(names))]  # Names may repeat.
    text = result.toDF(*positions).select([F.col(name).cast("string") for name in positions])
    for row in text.toLocalIterator():
        _print_line(row)
    sys.stdout.flush()


def _print_line(values: Iterable[str | None]) -> None:
    print("\t".join("NULL" if value is None else value for value in values))


def _prompt(spark: SparkSession) -> None:
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401 - importing it gives input() editing and history

    pending = ""
    while True:
        try:
            line = input("   ...> " if pending else "favilla> ")
            statements, pending = split_statements(f"{pending}{line}\n")
            for statement in statements:
                if statement.lower() in ("exit", "quit"):
                    return
                result = spark.sql(statement)
                if result.columns:
                    result.show(_PROMPT_ROWS, truncate=False)
        except PySparkException as error:
            print(error, file=sys.stderr)
        except KeyboardInterrupt:
            print()
            pending = ""
        except EOFError:
            print()
            return
