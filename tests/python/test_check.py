"""`favilla check`, on projects that it reads and never runs."""

import json
import keyword
import subprocess
import textwrap

import pytest
from pyspark.errors import PySparkException

from scripts import servers


@pytest.fixture
def check(tmp_path):
    def run(files, *flags):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text).lstrip("\n"), newline="")
        command = [servers.favilla_binary(), "check", *flags, "."]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def marked(text, mark):
    return [n for n, line in enumerate(text.lstrip("\n").splitlines(), 1) if line.endswith(mark)]


JOB = '''
    import pandas as pd
    from pyspark.ml.feature import Tokenizer  # lacks
    from pyspark.sql import SparkSession, functions as F
    from pyspark.sql.protobuf.functions import from_protobuf as decode
    open("ran", "w")
    SOURCE = "kafka"
    spark = (
        SparkSession.builder.master("local[2]")
        .config("spark.sql.shuffle.partitions", 4)
        .config("spark.sql.legacy.doLooseUpcast", "true")  # lacks
        .config("spark.jars", "udfs.jar")  # lacks
        .config("hive.metastore.uris", "thrift://metastore:9083")  # lacks
        .config("spark.sql.ansi.enabled", input())  # unknown
        .config("spark.app.name", input())
        .getOrCreate()
    )
    spark.read.format("csv").load("s3a://bucket/in").write.format("delta").save("out")
    spark.read.format(SOURCE).load()  # lacks
    spark.read.format(input()).load()  # unknown
    spark.read.format("ours").load()  # unknown
    spark.read.jdbc("jdbc:postgresql:shop", "orders")  # lacks
    frame = spark.read.parquet("dbfs:/mnt/orders")  # lacks
    frame.writeStream  # lacks
    frame.select(F.upper("a"), F.col("b"), "{}".format("kafka"))
    frame.select(F.java_method("a"))  # lacks
    frame.select(decode("a", "Order"))  # lacks
    frame.where("reflect('A', 'b') = 1")  # lacks
    frame.rdd.saveAsSequenceFile("out")  # lacks
    pd.DataFrame().filter("not sql !")
    jvm = spark._jvm
    jvm.org.apache.log4j.LogManager.getLogger("job").info("hello")
    jvm.com.shop.Rules.apply(1)  # lacks
    spark.sparkContext._jsc.hadoopConfiguration().set("fs.s3a.endpoint", "x")
    spark.sql("""
        SELECT 'reflect(', own_function(1),
            try_reflect('A', 'b')  -- lacks
    """)
    spark.sql(f"SELECT * FROM {input()}")  # unknown
    spark.sql(input())  # unknown
    spark.sql("SELEC 1")  # unknown
'''


def test_each_use_is_reported_at_its_line_and_nothing_runs(check, tmp_path):
    done = check({"job.py": JOB, ".venv/lib.py": "import pyspark.ml"}, "--json")
    report = json.loads(done.stdout)
    assert [finding["line"] for finding in report["unsupported"]] == marked(JOB, " lacks")
    assert [finding["line"] for finding in report["unjudged"]] == marked(JOB, " unknown")
    assert (done.returncode, report["files"]) == (1, 1)
    assert not (tmp_path / "ran").exists()


def test_sql_files_notebooks_and_settings(check):
    cells = ["%pip install x\nimport pyspark.sql.functions as F", "1\nF.reflect('a')"]
    cells += ["%%sql\nSELECT 1;\nADD JAR 'a.jar'", "%scala\nval x = 1", "%%bash\nls -l ("]
    notebook = {"cells": [{"cell_type": "code", "source": cell} for cell in cells]}
    done = check(
        {
            "a.sql": "\ufeffSELECT ';';\r\n\r\nCREATE TABLE t (a int)\r\nUSING iceberg;\r\n",
            "b.ipynb": json.dumps(notebook),
            "c.py": "x = 1\n# MAGIC %sql\n# MAGIC SELECT * FROM text.`dbfs:/a`\n",
            "conf/spark-defaults.conf": "# spark.jars a\nspark.master mesos://host\n",
        }
    )
    assert [line.split(": ")[0] for line in done.stdout.splitlines()] == [
        "a.sql:4",
        "b.ipynb:cell 2:2",
        "b.ipynb:cell 3:3",
        "b.ipynb:cell 4:1",
        "c.py:3",
        "conf/spark-defaults.conf:2",
        "4 files",
    ]
    assert done.stdout.endswith("6 unsupported, 0 not judged\n")


def test_what_cannot_be_read_is_said_and_fails_only_a_strict_check(check):
    files = {"old.py": "print 'hello'", "broken.ipynb": "[1", "deep.py": "x" + ".y" * 100_000}
    done = check(files)
    assert (done.returncode, done.stdout.count("not judged: ")) == (0, 3)
    assert check(files, "--strict").returncode == 1
    assert check({}, "absent").returncode == 2


def test_the_functions_that_it_lists_are_those_that_the_engine_refuses(check, spark):
    names = [name for (name,) in spark.sql("SHOW FUNCTIONS").collect() if name.isidentifier()]
    calls = "".join(f"F.{name}()\n" for name in names if not keyword.iskeyword(name))
    done = check({"all.py": f"from pyspark.sql import functions as F\n{calls}"}, "--json")
    listed = [
        calls.splitlines()[f["line"] - 2][2:-2] for f in json.loads(done.stdout)["unsupported"]
    ]
    assert listed == ["java_method", "reflect", "try_reflect"]
    for name in listed:
        with pytest.raises(PySparkException, match="FAVILLA_UNSUPPORTED"):
            spark.sql(f"SELECT {name}('java.lang.Math', 'abs', 1)").collect()
