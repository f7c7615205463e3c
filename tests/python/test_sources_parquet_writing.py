"""Writes Parquet with each option and in each old form, and checks the files with pyarrow."""

import datetime as dt

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException
from pyspark.sql.types import LongType, StructField, StructType

COLUMNS = [
    "id",
    "tinyint(id % 200 - 100) AS tiny",
    "nullif(int(id / 3000), 2) AS runs",
    "if(id % 11 = 0, NULL, hash(id)) AS scattered",
    "float(id % 5 - 2) AS single",
    "if(id = 9000, double('NaN'), -id / 7d) AS real",
    "cast(id % 999 - 500 AS decimal(7, 2)) AS small",
    "cast(hash(id) AS decimal(18, 3)) AS medium",
    "cast(hash(id) AS decimal(30, 10)) AS large",
    "date'2020-01-01' + int(id % 400) AS day",
    "timestamp_micros(hash(id) * 1000003L) AS instant",
    "timestamp_ntz'2020-01-01 00:00:00' + make_dt_interval(0, 0, 0, id) AS clock",
    "nullif(repeat('é', int(id % 60)), 'éé') AS repeated",
    "if(id < 9000, 'same', md5(string(id))) AS changing",
    "unhex(repeat(md5(string(id)), 5)) AS bytes",
    "string(NULL) AS nothing",
    "id % 3 = 0 AS flag",
    "if(id % 4 = 0, NULL, array(named_struct('d', nullif(1.5, id), "
    "'t', timestamp_seconds(nullif(id, 1))), NULL)) AS list",
    "map(string(id % 3), array(id)) AS pairs",
]


def write(df, tmp_path, **options):
    df.coalesce(1).write.options(**options).parquet(str(tmp_path / "out"))
    return pq.ParquetFile(next(tmp_path.glob("out/part*")), coerce_int96_timestamp_unit="us")


def assert_same(actual, expected):
    for name in expected.column_names:
        stored, wanted = actual[name].cast(expected[name].type), expected[name]
        if name == "real":
            stored, wanted = stored.cast(pa.string()), wanted.cast(pa.string())
        assert stored.equals(wanted), name


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"compression": c}
            for c in ["none", "snappy", "zstd", "gzip", "lz4", "lz4_raw", "brotli"]
        ),
        {"parquet.writer.version": "v2"},
        {"parquet.enable.dictionary": "false", "parquet.block.size": "200000"},
        {"parquet.page.size": "3000", "parquet.dictionary.page.size": "1000"},
        {"parquet.bloom.filter.enabled": "true", "parquet.page.row.count.limit": "700"},
        {"spark.sql.parquet.writeLegacyFormat": "true"},
    ],
    ids=lambda options: "-".join(options.values()),
)
def test_every_layout_reads_back(spark, tmp_path, options):
    for key, value in options.items():
        if key.startswith("spark."):
            spark.conf.set(key, value)
    df = spark.range(0, 20_000, 1, 1).selectExpr(*COLUMNS)
    expected = df.toArrow()
    assert_same(write(df, tmp_path, **options).read(), expected)
    assert_same(spark.read.parquet(str(tmp_path / "out")).toArrow(), expected)


def test_statistics_bound_the_values(spark, tmp_path):
    df = spark.range(0, 20_000, 1, 1).selectExpr(*COLUMNS[:-2])
    file = write(df, tmp_path, **{"parquet.block.row.count.limit": "9500"})
    assert file.num_row_groups == 3
    for group in range(3):
        for at, values in enumerate(file.read_row_group(group).columns):
            known = file.metadata.row_group(group).column(at).statistics
            assert known.null_count == values.null_count
            name = file.schema.names[at]
            assert known.has_min_max == (name != "nothing" and (name, group) != ("real", 0))
            if known.has_min_max:
                assert known.min <= pc.min(values).as_py() and pc.max(values).as_py() <= known.max
    stored = spark.read.parquet(str(tmp_path / "out"))
    for test in ["repeated = repeat('é', 59)", "real > 1", "runs IS NULL", "changing < 'a'"]:
        assert stored.where(test).count() == df.where(test).count()


def test_the_legacy_layout(spark, tmp_path):
    spark.conf.set("spark.sql.parquet.writeLegacyFormat", "true")
    file = write(spark.sql("SELECT array(1.5) a, timestamp'2020-01-01' t"), tmp_path)
    columns = [(column.path, column.physical_type) for column in file.schema]
    assert columns == [("a.bag.array", "FIXED_LEN_BYTE_ARRAY"), ("t", "INT96")]


def test_the_legacy_calendar_keeps_the_clock_in_any_zone(spark, tmp_path):
    spark.conf.set("spark.sql.session.timeZone", "America/Los_Angeles")
    df = spark.sql("SELECT date'1000-01-01' d, timestamp'1850-06-01 12:00:00' t")
    spark.conf.set("spark.sql.parquet.datetimeRebaseModeInWrite", "EXCEPTION")
    with pytest.raises(PySparkException, match="WRITE_ANCIENT_DATETIME"):
        write(df, tmp_path)
    for setting in ["datetimeRebaseModeInWrite", "int96RebaseModeInWrite"]:
        spark.conf.set(f"spark.sql.parquet.{setting}", "LEGACY")
    raw = write(df, tmp_path).read().to_pylist()
    assert raw == [{"d": dt.date(1000, 1, 6), "t": dt.datetime(1850, 6, 1, 20)}]
    read = spark.read.parquet(str(tmp_path / "out")).selectExpr("string(d)", "string(t)")
    assert read.collect() == [("1000-01-01", "1850-06-01 12:00:00")]


def with_id(name, id, of=None):
    return StructField(name, of or LongType(), metadata={"parquet.field.id": id})


def test_field_ids(spark, tmp_path):
    written = StructType([with_id("a", 1), with_id("s", 2, StructType([with_id("b", 3)]))])
    file = write(spark.createDataFrame([(10, (20,))], written), tmp_path)
    assert file.schema_arrow.field("s").type[0].metadata[b"PARQUET:field_id"] == b"3"
    spark.conf.set("spark.sql.parquet.fieldId.read.enabled", "true")
    inner = StructType([with_id("y", 3)])
    renamed = spark.read.schema(StructType([with_id("x", 2, inner), with_id("a", 9)]))
    assert renamed.parquet(str(tmp_path / "out")).select("x.y", "a").collect() == [(20, None)]
    pq.write_table(pa.table({"a": [1]}), tmp_path / "plain")
    with pytest.raises(PySparkException, match="no field ids"):
        renamed.parquet(str(tmp_path / "plain")).collect()
    spark.conf.set("spark.sql.parquet.fieldId.read.ignoreMissing", "true")
    assert renamed.parquet(str(tmp_path / "plain")).collect() == [(None, None)]


def test_bloom_filters_skip_row_groups(spark, tmp_path):
    df = spark.range(0, 2000, 2, 1).selectExpr("id", "string(id) AS text", "decimal(id) AS exact")
    file = write(df, tmp_path, **{"parquet.bloom.filter.enabled": "true"})
    stored = spark.read.parquet(str(tmp_path / "out"))
    assert stored.where("id IN (7, 8) AND text = '8' AND exact = 8").count() == 1
    path = next(tmp_path.glob("out/part*"))
    content = bytearray(path.read_bytes())
    for at in range(3):
        start = file.metadata.row_group(0).column(at).dictionary_page_offset
        content[start : start + 40] = b"\xff" * 40
    path.write_bytes(content)
    for absent in ["id IN (7, 9)", "text = '7'", "exact = 7"]:
        assert stored.where(absent).collect() == []
    with pytest.raises(PySparkException, match=path.name):
        stored.where("id = 8").collect()


def test_int96_from_impala_may_be_local_time(spark, tmp_path):
    table = pa.table({"t": [dt.datetime(2020, 1, 1, 12)]})
    pq.write_table(table, tmp_path / "data", use_deprecated_int96_timestamps=True)
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    for converts, text in [("false", "2020-01-01 21:00:00"), ("true", "2020-01-01 12:00:00")]:
        spark.conf.set("spark.sql.parquet.int96TimestampConversion", converts)
        assert spark.read.parquet(str(tmp_path / "data")).selectExpr("string(t)").first() == (text,)


def test_a_task_gives_each_of_many_folders_one_file(spark, tmp_path):
    spark.conf.set("spark.favilla.write.sortBytes", "100k")
    df = spark.range(0, 30_000, 1, 1).selectExpr("id", "array(md5(string(id))) a", "id % 100 AS k")
    df.write.partitionBy("k").parquet(str(tmp_path / "out"))
    assert len(list(tmp_path.glob("out/k=*/part*"))) == 100
    held = pq.ParquetFile(next(tmp_path.glob("out/k=7/part*"))).read().to_pylist()
    assert held == [row.asDict() for row in df.where("k = 7").drop("k").collect()]


def test_strings_that_are_not_utf8_keep_their_bytes(spark, tmp_path):
    text = "string(x'ff41')"
    write(spark.sql(f"SELECT {text} a, array({text}) b, named_struct('s', {text}) c"), tmp_path)
    read = spark.read.parquet(str(tmp_path / "out")).selectExpr("hex(a)", "hex(b[0])", "hex(c.s)")
    assert read.collect() == [("FF41",) * 3]
