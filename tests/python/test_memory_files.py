"""Reads, writes and results under a small memory limit."""

import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from scripts import servers
from tests.python import spilling
from tests.sqltest import runner


@pytest.mark.parametrize("format", ["parquet", "orc", "csv", "delta"])
@pytest.mark.parametrize("folders", [0, 5, 100])
def test_a_write_needs_little_memory(small, tmp_path, format, folders):
    rows = small.range(0, 40_000, 1, 2).selectExpr(
        "md5(string(id)) text", f"string(id % {folders or 1}) p"
    )
    rows.write.format(format).partitionBy(["p"] if folders else []).save(str(tmp_path / "out"))
    read = small.read.format(format).load(str(tmp_path / "out")).toDF("text", "p")
    total = ("count(*)", "sum(hash(text, string(p)))")
    assert read.selectExpr(*total).first() == rows.selectExpr(*total).first()
    assert len(list(tmp_path.glob("out/**/part*"))) == 2 * (folders or 1)


@pytest.fixture(scope="module")
def small():
    with spilling.limited(300_000) as spark:
        yield spark


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_large_values_are_read_a_few_at_a_time(tmp_path):
    """One batch of all rows would take 600 MB."""
    values = pa.chunked_array([pa.array([bytes([n]) * 200_000] * 100) for n in range(30)])
    options = {"use_dictionary": False, "write_batch_size": 4, "compression": "zstd"}
    pq.write_table(pa.table({"data": values}), tmp_path / "large", **options)
    with (
        servers.favilla(None, "local[2]", ["--driver-memory", "256m"]) as server,
        runner.session(server.url) as spark,
    ):
        read = spark.read.parquet(str(tmp_path / "large"))
        assert read.selectExpr("sum(length(data))").first()[0] == 600_000_000
        assert max(servers.peak_bytes(server.process.pid)) < 320 << 20


def test_a_spill_that_fails_names_its_folder_and_fails_its_query_alone(tmp_path):
    (tmp_path / "file").touch()
    with spilling.limited(300_000, **{"spark.local.dir": tmp_path / "file/spill"}) as spark:
        with pytest.raises(PySparkException, match=r"a sort.*file/spill.*spark\.local\.dir"):
            spark.range(0, 400_000, 1, 1).sortWithinPartitions(F.hash("id")).collect()
        assert spark.range(9).distinct().count() == 9
