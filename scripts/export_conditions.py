"""Exports the names of Spark's error conditions from the installed `pyspark`, for handlers."""

import json
import pathlib
import zipfile

import pyspark

if __name__ == "__main__":
    jars = pathlib.Path(pyspark.__file__).parent / "jars"
    with zipfile.ZipFile(next(jars.glob("spark-common-utils_*.jar"))) as jar:
        conditions = json.loads(jar.read("error/error-conditions.json"))
    lines = (" ".join([name, *each.get("subClass", [])]) for name, each in conditions.items())
    target = pathlib.Path(__file__).parent.parent / "crates/sql/src/script/spark_conditions.txt"
    target.write_text("".join(f"{line}\n" for line in sorted(lines)))
