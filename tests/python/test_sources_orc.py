"""Exchanges ORC with pyarrow, and reads files that Spark wrote.

The expected values are Spark 4.3's. spark_orc/README.md says how its files were made.
"""

import datetime as dt
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import orc
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

FROM_SPARK = Path(__file__).with_name("spark_orc")


@pytest.fixture
def put(tmp_path):
    def write(columns, name="data.orc", **options):
        orc.write_table(pa.table(columns), tmp_path / name, **options)
        return str(tmp_path / name)

    return write


def texts(df):
    return [row[0] for row in df.select(F.struct("*").cast("string")).collect()]


def test_sparks_types_and_old_calendar(spark, tmp_path):
    df = spark.read.orc(str(FROM_SPARK / "types.orc"))
    df.write.orc(str(tmp_path), "append")
    for read in [df, spark.read.orc(str(tmp_path))]:
        assert read.schema.simpleString() == (
            "struct<local:timestamp_ntz,months:interval year to month,days:interval day,"
            "day:date,instant:timestamp,nested:map<int,array<decimal(38,1)>>>"
        )
        assert texts(read) == [
            "{2020-01-02 03:04:05, INTERVAL '1-2' YEAR TO MONTH, INTERVAL '3' DAY, 1500-01-02, "
            "1000-01-02 03:04:05.678, {1 -> [-1234567890123456789012345.5, null]}}"
        ]


def test_sparks_runs_and_row_index(spark):
    df = spark.read.orc(str(FROM_SPARK / "runs.orc"))
    expected = [
        (n, n % 7 - 3 + (10**12 if n % 100 == 0 else 0), None if n % 3 else f"w{n % 5}", n % 4 == 0)
        for n in range(3000)
    ]
    assert df.collect() == expected
    assert df.where("id = 2001").collect() == [expected[2001]]


def test_a_readers_zone_keeps_the_wall_clock(favilla, tmp_path):
    favilla.env["TZ"] = "America/Los_Angeles"
    times = ["1500-01-02 03:04:05", "1960-07-01 12:00:00.25", "2024-07-01 12:00:00"]
    favilla.check(f"""
        df = spark.createDataFrame([(time,) for time in {times}], "t string")
        df.select(df.t.cast("timestamp")).coalesce(1).write.orc("out")
        assert spark.read.orc("out").selectExpr("cast(t AS STRING)").collect() == df.collect()
    """)
    favilla.env["TZ"] = "Asia/Tokyo"
    favilla.check(f"""
        df = spark.read.orc("out")
        assert [row[0] for row in df.selectExpr("cast(t AS STRING)").collect()] == {times}
    """)


def test_the_second_before_1970_comes_back(spark, tmp_path):
    df = spark.range(-1_500_000, 1_500_000, 250_000).select(F.timestamp_micros("id").alias("t"))
    df.write.orc(str(tmp_path), "append")
    assert sorted(spark.read.orc(str(tmp_path)).collect()) == df.collect()


CONVERSIONS = [
    (pa.array([300, -1]), "tinyint", ["null", "-1"]),
    (pa.array([300, -1], pa.int16()), "decimal(6,2)", ["300.00", "-1.00"]),
    (pa.array([1.5, 0.1], pa.float32()), "boolean", ["true", "false"]),
    (pa.array([1e10, -2.7]), "int", ["null", "-2"]),
    (pa.array([True, False]), "string", ["TRUE", "FALSE"]),
    (pa.array(["12", " 7", "1.5"]), "bigint", ["12", "null", "null"]),
    (pa.array([b"\x0a\xff"]), "string", ["0a ff"]),
    (pa.array([dt.date(2020, 1, 2)]), "timestamp", ["2020-01-02 00:00:00"]),
    (pa.array([[1]]), "array<string>", ["[1]"]),
    (pa.array([{"a": 1, "B": 2}, None]), "struct<b:double,z:int>", ["{2.0, null}", "null"]),
]


@pytest.mark.parametrize(("stored", "wanted", "expected"), CONVERSIONS)
def test_reading_as_another_type(spark, put, stored, wanted, expected):
    df = spark.read.schema(f"C {wanted}").orc(put({"c": stored}))
    assert texts(df) == [f"{{{text}}}" for text in expected]
    assert df.where("c IS NULL").count() == expected.count("null")


def test_impossible_conversions_name_the_column(spark, put):
    with pytest.raises(PySparkException, match=r"data\.orc.*`c` is stored as \"DATE\""):
        spark.read.schema("c int").orc(put({"c": [dt.date(2020, 1, 2)]})).collect()


def test_columns_by_position(spark, put):
    reader = spark.read.schema("a long, b string, c int")
    assert texts(reader.orc(put({"_col0": [1], "_col1": ["x"]})).select("b", "c")) == ["{x, null}"]
    named = put({"b": [1], "a": ["x"]}, "named.orc")
    assert texts(reader.option("orc.force.positional.evolution", True).orc(named)) == [
        "{1, x, null}"
    ]


def test_merged_schemas(spark, put, tmp_path):
    put({"a": [1], "s": [{"x": 1}]}, "1.orc")
    put({"s": [{"y": 2}], "b": ["z"]}, "2.orc")
    assert spark.read.orc(str(tmp_path)).columns == ["a", "s"]
    merged = spark.read.orc(str(tmp_path), mergeSchema=True)
    assert sorted(texts(merged)) == ["{1, {1, null}, null}", "{null, {null, 2}, z}"]
    put({"a": ["text"]}, "3.orc")
    with pytest.raises(PySparkException, match="CANNOT_MERGE_SCHEMAS"):
        spark.read.orc(str(tmp_path), mergeSchema=True).collect()


def test_only_what_a_query_needs_is_decoded(spark, tmp_path):
    """Spoils one field in one row group, which only a query that reads just that can notice."""
    parts = ["id AS n", "if(id = 1500, 'spoil me', cast(id AS STRING)) AS text"]
    df = spark.range(3000, numPartitions=1).select(F.struct(*map(F.expr, parts)).alias("s"))
    options = {"compression": "zlib", "orc.row.index.stride": 1000, "orc.compress.size": 16}
    df.write.options(**options).orc(str(tmp_path), "append")
    file = next(tmp_path.glob("*.orc"))
    content = bytearray(file.read_bytes())
    # Chunks this small are stored as they are, each after a header of three bytes.
    header = content.index(b"\x21\0\0", content.index(b"1510"))
    content[header] = 0x20
    file.write_bytes(content)

    read = spark.read.orc(str(file))
    assert read.agg(F.sum("s.n")).first() == (sum(range(3000)),)
    assert texts(read.where("s.n = 2500")) == ["{{2500, 2500}}"]
    with pytest.raises(PySparkException, match="FAILED_READ_FILE"):
        read.where("s.n = 1999").collect()


def test_statistics_hide_no_row(spark, tmp_path):
    rows = spark.range(400, numPartitions=1).selectExpr(
        "id",
        "if(id = 150, double('nan'), id) AS x",
        "repeat('é', 600) || id AS long",
        "if(id < 100, NULL, id > 300) AS flag",
        "cast(id / 8 - 9 AS DECIMAL(9, 3)) AS price",
        "timestamp_micros(id * 1000001) AS t",
        "date_from_unix_date(cast(id AS INT)) AS d",
    )
    rows.write.option("orc.row.index.stride", 100).orc(str(tmp_path), "append")
    for condition in [
        "x > 1000",
        "long = repeat('é', 600) || '99'",
        "flag IS NULL",
        "flag",
        "price <= -9",
        "t = timestamp_micros(99000099)",
        "d >= DATE'1971-02-04'",
    ]:
        found = spark.read.orc(str(tmp_path)).where(condition).select("id").collect()
        assert found == rows.where(condition).select("id").collect() != []


@pytest.mark.parametrize(
    ("options", "ending"),
    [
        ({}, "000.zstd.orc"),
        ({"compression": "uncompressed"}, "000.orc"),
        ({"orc.compress": "ZLIB"}, "000.zlib.orc"),
        ({"compression": "brotli", "orc.compress": "ZLIB"}, "000.brotli.orc"),
    ],
)
def test_codec_options(spark, tmp_path, options, ending):
    df = spark.range(500, numPartitions=1).selectExpr("repeat('ab', id) AS s")
    df.write.options(**options).orc(str(tmp_path), "append")
    assert next(tmp_path.glob("part*")).name.endswith(ending)
    assert spark.read.orc(str(tmp_path)).collect() == df.collect()


def test_refused_writes(spark, tmp_path):
    for column, options, condition in [
        ("NULL", {}, "UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE"),
        ("1", {"compression": "gzip"}, "CODEC_NOT_AVAILABLE"),
        ("1", {"orc.encrypt": "key:c"}, "FAVILLA_UNSUPPORTED"),
    ]:
        with pytest.raises(PySparkException, match=condition):
            spark.sql(f"SELECT {column} AS c").write.options(**options).orc(str(tmp_path / "out"))


def test_splits_share_a_stripe(spark, tmp_path):
    df = spark.range(5000, numPartitions=1).selectExpr("id", "array(md5(cast(id AS STRING))) AS a")
    df.write.option("orc.row.index.stride", 300).orc(str(tmp_path), "append")
    spark.conf.set("spark.sql.files.maxPartitionBytes", 9000)
    read = spark.read.orc(str(tmp_path))
    assert read.select(F.spark_partition_id()).distinct().count() > 5
    assert sorted(read.collect()) == df.collect()
