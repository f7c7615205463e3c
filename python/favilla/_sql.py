"""`favilla sql`: statements from a prompt, an argument, a file or a pipe."""

import contextlib
import io
import logging
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from pyspark.errors import PySparkException
from pyspark.logger import PySparkLogger
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from favilla._engine import EngineError

_PROMPT_ROWS = 1000
_INTERRUPTED = 130

# An open quote runs to the end of the text, which leaves its statement unfinished.
_TOKEN = re.compile(
    r"""--[^\n]* | /\* | ;
      | \b[rR]'[^']*'? | \b[rR]"[^"]*"?
      | '(?:[^'\\]|\\.)*'? | "(?:[^"\\]|\\.)*"? | `[^`]*`?
      | \w+ | \S""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")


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


def split_statements(text: str) -> tuple[list[str], str]:
    """The statements that a semicolon ends, and the unfinished one after them, if any."""
    statements: list[str] = []
    start = position = 0
    has_code = False
    while token := _TOKEN.search(text, position):
        position = token.end()
        if token[0] == "/*":
            end = _comment_end(text, position)
            if end is None:
                return statements, text[start:].lstrip()
            position = end
        elif token[0] == ";":
            if has_code:
                statements.append(text[start : token.start()].strip())
            start, has_code = position, False
        elif not token[0].startswith("--"):
            has_code = True
    return statements, text[start:].lstrip() if has_code else ""


def _comment_end(text: str, position: int) -> int | None:
    depth = 1  # Spark's comments nest.
    for mark in _COMMENT_MARK.finditer(text, position):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    return None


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
