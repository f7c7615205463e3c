"""The data and the queries of TPC-H and TPC-DS, made on first use and kept in the cache folder."""

import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from scripts import venvs

_HOME = venvs.CACHE / "bench"

_EXPORT_QUERIES = """
import importlib.resources, pathlib, sys, duckdb
suite, folder = sys.argv[1:]
package = importlib.resources.files(f"duckdb_extension_{suite}")
duckdb.load_extension(str(next(package.rglob("*.duckdb_extension"))))
for number, text in duckdb.sql(f"FROM {suite}_queries()").fetchall():
    pathlib.Path(folder, f"q{number}.sql").write_text(text)
"""

LAYOUTS = ["generated", "shuffled", "spark"]
# Each gets the folder of the generated files and the one to fill.
_SHUFFLE = """
import pathlib, sys, duckdb
for file in pathlib.Path(sys.argv[1]).glob("*.parquet"):
    rows = duckdb.sql(f"FROM '{file}' t ORDER BY hash(t)")
    rows.write_parquet(str(pathlib.Path(sys.argv[2], file.name)))
"""
_WRITE_WITH_SPARK = """
import pathlib, sys
from pyspark.sql import SparkSession
settings = {"spark.driver.memory": "4g", "spark.sql.files.maxPartitionBytes": "32m"}
spark = SparkSession.builder.config(map=settings).getOrCreate()
for file in pathlib.Path(sys.argv[1]).glob("*.parquet"):
    if file.stem != "dbgen_version":
        spark.read.parquet(str(file)).write.parquet(str(pathlib.Path(sys.argv[2], file.name)))
"""
_REWRITERS = {"shuffled": ("duckdb", _SHUFFLE), "spark": ("spark", _WRITE_WITH_SPARK)}


@dataclass(frozen=True)
class Suite:
    name: str
    scale: float
    layout: str = LAYOUTS[0]

    def __str__(self) -> str:
        return f"{self.name}-sf{self.scale:g}"

    def title(self) -> str:
        return f"{self}-{self.layout}" if self.layout in _REWRITERS else str(self)

    def tables(self) -> dict[str, str]:
        """The Parquet file or folder of each table."""
        folder = _HOME / "data" / str(self)
        if not folder.exists():
            generate = [str(venvs.ensure("tpcgen") / "tpcgen-cli"), self.name, "parquet"]
            _fill(folder, [*generate, "--scale-factor", f"{self.scale:g}", "--output-dir"])
        if self.layout in _REWRITERS:
            (engine, program), generated = _REWRITERS[self.layout], folder
            folder = folder.with_name(self.title())
            if not folder.exists():
                _fill(folder, [str(venvs.ensure(engine) / "python"), "-c", program, str(generated)])
        files = sorted(folder.glob("*.parquet"))
        # The generator's own metadata has a TIME column, and no query reads it.
        return {file.stem: str(file) for file in files if file.stem != "dbgen_version"}

    def queries(self) -> dict[int, str]:
        """Each query by its number, in standard SQL."""
        folder = _HOME / "queries" / self.name
        if not folder.exists():
            _fill(
                folder, [str(venvs.ensure("duckdb") / "python"), "-c", _EXPORT_QUERIES, self.name]
            )
        texts = {int(f.stem[1:]): f.read_text().strip().rstrip(";") for f in folder.glob("q*.sql")}
        return dict(sorted(texts.items()))

    def answer_file(self, number: int) -> Path:
        return _HOME / "answers" / str(self) / f"q{number}.json"


def spark_dialect(sql: str) -> str:
    """Spark reads double quotes as a string, and quotes names with backticks."""
    return re.sub(r"""('[^']*')|"([^"]*)\"""", lambda match: match[1] or f"`{match[2]}`", sql)


def _fill(folder: Path, command: list[str]) -> None:
    """Runs `command FOLDER` so that an interrupted run leaves no folder that looks complete."""
    print(f"Generating {folder}", file=sys.stderr)
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    subprocess.run([*command, partial], check=True)
    partial.rename(folder)
