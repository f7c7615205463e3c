"""Runs what an installed full PySpark ships: its examples, and the docstrings of its RDD class."""

import argparse
import ast
import datetime
import doctest
import json
import os
import random
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts import servers, venvs

# Left out: the examples for MLlib, streaming, Hadoop's input formats, Hive and JDBC.
EXAMPLES = {
    "als.py": [],
    "kmeans.py": ["points.txt", "2", "0.01"],
    "logistic_regression.py": ["labelled.txt", "3"],
    "pagerank.py": ["links.txt", "10"],
    "pi.py": ["4"],
    "sort.py": ["links.txt"],
    "status_api_demo.py": [],
    "transitive_closure.py": [],
    "wordcount.py": ["links.txt"],
    "sql/arrow.py": [],
    "sql/basic.py": [],
    "sql/datasource.py": [],
    "sql/udtf.py": [],
}
# These need Hadoop's formats.
SKIPPED_DOCSTRINGS = [
    "saveAsHadoopDataset",
    "saveAsHadoopFile",
    "saveAsNewAPIHadoopDataset",
    "saveAsNewAPIHadoopFile",
    "saveAsSequenceFile",
]
_DOCSTRINGS = "docstrings"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m scripts.bundled", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"only these examples, or {_DOCSTRINGS}")
    parser.add_argument("--master", default="local[4]")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.inside:
        return _run_inside(args.names[0])
    passed = [_run(name, args.master) for name in args.names or [_DOCSTRINGS, *EXAMPLES]]
    return int(not all(passed))


def _installed(path: str) -> Path:
    return venvs.CACHE / "clients/full/pyspark" / path


def _example(name: str) -> Path:
    return _installed("examples/src/main/python") / name


def _run(name: str, master: str) -> bool:
    environment = venvs.with_client("full")
    environment["PYTHONPATH"] += f":{venvs.ROOT}"
    if name in (_DOCSTRINGS, "sql/datasource.py"):
        program = [__file__, "--inside", name]
    else:
        program = [str(_example(name)), *EXAMPLES[name]]
    if name == "transitive_closure.py":
        # Otherwise each of its rounds doubles the number of partitions, as it does in Spark.
        program = ["--conf", "spark.default.parallelism=4", *program]
    with tempfile.TemporaryDirectory() as scratch:
        _write_inputs(Path(scratch))
        run = subprocess.run(
            [str(servers.favilla_binary()), "submit", "--master", master, *program],
            cwd=scratch,
            env=environment,
            capture_output=True,
            text=True,
            timeout=600,
        )
    if run.returncode or name == _DOCSTRINGS:
        print(run.stdout[-4000:], run.stderr[-2000:], sep="", end="")
    print(f"{name}: {'failed' if run.returncode else 'passed'}", flush=True)
    return run.returncode == 0


def _run_inside(name: str) -> int:
    """In a process that has Favilla active."""
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.getOrCreate()
    if name == _DOCSTRINGS:
        return _run_docstrings(spark.sparkContext)
    # Its own `main` would stop at the part that needs a database.
    for part, run in runpy.run_path(str(_example(name))).items():
        if part.endswith("_example") and not part.startswith("jdbc"):
            run(spark)
            shutil.rmtree("output", ignore_errors=True)  # Two of them write there.
    return 0


def _run_docstrings(context: object) -> int:
    import numpy as np
    import pyspark

    np.set_printoptions(legacy="1.25")  # As PySpark's own runner does.

    context.setCheckpointDir("checkpoints")  # type: ignore[attr-defined]
    names = {**vars(pyspark), **vars(sys.modules["pyspark.core.rdd"]), "sc": context}
    runner, parser = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS), doctest.DocTestParser()
    source, results = _installed("core/rdd.py"), []
    for node in ast.walk(ast.parse(source.read_text())):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name not in SKIPPED_DOCSTRINGS:
            text = ast.get_docstring(node) or ""
            test = parser.get_doctest(text, dict(names), node.name, str(source), node.lineno)
            if test.examples:
                results.append(runner.run(test).failed == 0)
    print(
        f"{sum(results)} of {len(results)} docstrings pass; {len(SKIPPED_DOCSTRINGS)} are skipped"
    )
    return int(not all(results))


def _write_inputs(folder: Path) -> None:
    """The package leaves out the data files that its examples read."""
    import pyarrow as pa
    import pyarrow.orc
    import pyarrow.parquet

    draw = random.Random(0)
    people = [("Ada", 19), ("Bo", 42), ("Cy", 15)]
    resources = "examples/src/main/resources"
    lines = {
        "points.txt": [f"{n % 2 * 9 + draw.random()} {draw.random()}" for n in range(40)],
        "labelled.txt": [
            " ".join(map(str, [n % 2 * 2 - 1, *(draw.random() for _ in range(10))]))
            for n in range(40)
        ],
        "links.txt": [f"{n % 9} {draw.randrange(9)}" for n in range(40)],
        f"{resources}/people.txt": [f"{name}, {age}" for name, age in people],
        f"{resources}/people.csv": ["name;age", *(f"{name};{age}" for name, age in people)],
        f"{resources}/people.json": [json.dumps({"name": n, "age": age}) for n, age in people],
        f"{resources}/people.xml": [
            "<people>",
            *(f"<person><name>{name}</name><age>{age}</age></person>" for name, age in people),
            "</people>",
        ],
        f"{resources}/dir1/dir2/file3.json": ['{"file": "not Parquet"}'],
    }
    (folder / resources / "dir1/dir2").mkdir(parents=True)
    for name, content in lines.items():
        (folder / name).write_text("\n".join(content) + "\n")
    users = pa.table({"name": ["Ada", "Bo"], "favorite_color": [None, "red"], "ids": [[1], []]})
    pyarrow.parquet.write_table(users, folder / resources / "users.parquet")
    pyarrow.orc.write_table(users, folder / resources / "users.orc")
    for name in ("dir1/file1.parquet", "dir1/dir2/file2.parquet"):
        pyarrow.parquet.write_table(pa.table({"file": [name]}), folder / resources / name)
    # One example asks for files from before July 2050, and then from after the first of June.
    stamp = datetime.datetime(2050, 6, 15).timestamp()
    os.utime(folder / resources / "dir1/file1.parquet", (stamp, stamp))


if __name__ == "__main__":
    sys.exit(main())
