"""RDDs and Hadoop's FileSystem on S3, with keys from `hadoopConfiguration`."""

import os
import subprocess

PROGRAM = """
from pyspark import SparkContext, SparkFiles

sc = SparkContext("local[2]")
conf = sc._jsc.hadoopConfiguration()
for key, value in SETTINGS.items():
    conf.set(key, value)
sc.parallelize(["a", "b", 3], 2).saveAsTextFile(f"{BUCKET}/out")
assert sorted(sc.textFile(f"{BUCKET}/out").collect()) == ["3", "a", "b"]
assert sorted(sc.wholeTextFiles(f"{BUCKET}/out").values().collect()) == ["a\\n", "b\\n3\\n"]

Path = sc._jvm.org.apache.hadoop.fs.Path
fs = Path(BUCKET).getFileSystem(conf)
assert fs.rename(fs.globStatus(Path("/out/part-00000*"))[0].getPath(), Path("/first.txt"))
assert fs.delete(Path("/out"), True)
assert [str(status.getPath()) for status in fs.listStatus(Path("/"))] == [f"{BUCKET}/first.txt"]
sc.addFile(f"{BUCKET}/first.txt")
assert sc.range(1).map(lambda _: open(SparkFiles.get("first.txt")).read()).first() == "a\\n"
"""


def test_a_classic_program(favilla_binary, s3, bucket, tmp_path):
    program = f"SETTINGS, BUCKET = {s3.settings('fs.s3a.')!r}, {bucket!r}{PROGRAM}"
    run = subprocess.run(
        [favilla_binary, "run", "-c", program],
        cwd=tmp_path,
        env={**os.environ, "FAVILLA_BINARY": str(favilla_binary)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert run.returncode == 0, run.stderr
