"""Reads Parquet files that pyarrow wrote."""

import datetime as dt
import random
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException


@pytest.fixture
def put(tmp_path):
    def write(columns, name="data", metadata=None, **options):
        table = pa.table(columns).replace_schema_metadata(metadata)
        pq.write_table(table, tmp_path / name, **options)
        return str(tmp_path / name)

    return write


def values(df):
    return [row[0] for row in df.collect()]


def error(action):
    with pytest.raises(PySparkException) as caught:
        action()
    return caught.value


TYPES = [
    (pa.bool_(), True, "boolean"),
    (pa.int8(), -128, "tinyint"),
    (pa.uint8(), 255, "smallint"),
    (pa.uint16(), 65535, "int"),
    (pa.uint32(), 2**32 - 1, "bigint"),
    (pa.uint64(), 2**64 - 1, "decimal(20,0)"),
    (pa.float32(), 1.5, "float"),
    (pa.decimal128(5, 2), Decimal("-1.25"), "decimal(5,2)"),
    (pa.decimal128(38, 0), Decimal("-" + "9" * 38), "decimal(38,0)"),
    (pa.large_string(), "longer than twelve bytes, é", "string"),
    (pa.binary(2), b"\xff\x00", "binary"),
    (pa.date32(), dt.date(1000, 1, 1), "date"),
    (pa.timestamp("ms"), dt.datetime(1969, 12, 31, 1, 2, 3, 4000), "timestamp_ntz"),
    (pa.list_(pa.list_(pa.uint8())), [[1, None], None, []], "array<array<smallint>>"),
]


@pytest.mark.parametrize("dictionary", [True, False])
def test_types(spark, put, dictionary):
    columns = {f"c{i}": pa.array([v, None], arrow) for i, (arrow, v, _) in enumerate(TYPES)}
    df = spark.read.parquet(put(columns, use_dictionary=dictionary))
    assert [name for _, name in df.dtypes] == [name for *_, name in TYPES]
    assert [list(row) for row in df.collect()] == [[v for _, v, _ in TYPES], [None] * len(TYPES)]


def test_int96_reaches_beyond_nanoseconds(spark, put):
    micros = [-(10**16) - 1, 2 * 10**17, None]
    times = pa.array(micros, pa.timestamp("us"))
    nested = pa.StructArray.from_arrays([times], ["t"])
    df = spark.read.parquet(put({"t": times, "s": nested}, use_deprecated_int96_timestamps=True))
    assert values(df.selectExpr("unix_micros(t)")) == micros
    assert values(df.selectExpr("unix_micros(s.t)")) == micros


def test_nanoseconds_are_refused(spark, put):
    path = put({"t": pa.array([1], pa.timestamp("ns"))})
    assert error(lambda: spark.read.parquet(path).schema).getCondition() == "PARQUET_TYPE_ILLEGAL"


@pytest.mark.parametrize(
    ("stored", "wanted", "expected"),
    [
        (pa.array([300], pa.int32()), "tinyint", 44),
        (pa.array([300], pa.int32()), "double", 300.0),
        (pa.array([300], pa.int32()), "decimal(12,2)", Decimal("300.00")),
        (pa.array([300], pa.int16()), "bigint", 300),
        (pa.array([Decimal("1.25")], pa.decimal128(5, 2)), "decimal(7,3)", Decimal("1.250")),
        (pa.array([dt.date(2020, 1, 2)]), "timestamp_ntz", dt.datetime(2020, 1, 2)),
        (pa.array([b"a\xff"]), "string", "a\ufffd"),
        (pa.array([300]), "int", None),
        (pa.array([300], pa.int32()), "decimal(9,0)", None),
        (pa.array([Decimal("1.25")], pa.decimal128(5, 2)), "decimal(5,1)", None),
        (pa.array(["x"]), "array<string>", None),
    ],
)
def test_reading_as_another_type(spark, put, stored, wanted, expected):
    df = spark.read.schema(f"a {wanted}").parquet(put({"a": stored}))
    if expected is None:
        condition = error(df.collect).getCondition()
        assert condition == "FAILED_READ_FILE.PARQUET_COLUMN_DATA_TYPE_MISMATCH"
    else:
        assert values(df) == [expected]


def test_fields_match_by_name_at_any_depth(spark, put):
    items = pa.array([[{"X": 1, "y": "a"}], None])
    pairs = pa.array([[("k", {"X": 2})], []], pa.map_(pa.string(), pa.struct([("X", pa.int32())])))
    schema = "gone int, items array<struct<Y:string, z:int, x:long>>, m map<string, struct<x:long>>"
    df = spark.read.schema(schema).parquet(put({"M": pairs, "ITEMS": items}))
    assert [row.asDict(True) for row in df.collect()] == [
        {"gone": None, "items": [{"Y": "a", "z": None, "x": 1}], "m": {"k": {"x": 2}}},
        {"gone": None, "items": None, "m": {}},
    ]
    assert (df.where("gone IS NULL").count(), df.where("gone = 1").count()) == (2, 0)


def test_merging_schemas(spark, put, tmp_path):
    put({"a": [1], "s": [{"x": 1}]}, "1")
    put({"s": [{"y": "y"}], "b": [2.5]}, "2")
    merging = spark.read.option("mergeSchema", True)
    assert spark.read.parquet(str(tmp_path)).columns == ["a", "s"]
    merged = merging.parquet(str(tmp_path))
    assert merged.schema.simpleString() == "struct<a:bigint,s:struct<x:bigint,y:string>,b:double>"
    assert merged.orderBy("a").collect() == [(None, (None, "y"), 2.5), (1, (1, None), None)]
    put({"a": ["text"]}, "3")
    assert (
        error(lambda: merging.parquet(str(tmp_path)).schema).getCondition()
        == "CANNOT_MERGE_SCHEMAS"
    )


def test_legacy_calendar(spark, put):
    first_day = -719164
    columns = {
        "d": pa.array([first_day, 0], pa.date32()),
        "t": pa.array([first_day * 86400 * 10**6, 0], pa.timestamp("us", "UTC")),
    }
    metadata = {"org.apache.spark.version": "2.4.8", "org.apache.spark.timeZone": "UTC"}
    df = spark.read.parquet(put(columns, metadata=metadata))
    rows = df.where("d >= DATE'0001-01-01'").selectExpr("string(d)", "string(t)").collect()
    assert rows == [("0001-01-01", "0001-01-01 00:00:00"), ("1970-01-01", "1970-01-01 00:00:00")]
    unknown = spark.read.option("datetimeRebaseMode", "EXCEPTION").parquet(put(columns, "other"))
    assert "READ_ANCIENT_DATETIME" in str(error(unknown.select("d").collect))


def test_damaged_and_missing_files(spark, put, tmp_path):
    put({"a": [1]}, "1")
    put({"a": [2]}, "2")
    (tmp_path / "2").write_bytes((tmp_path / "2").read_bytes()[:-9])
    root = str(tmp_path)
    failure = error(spark.read.parquet(root).collect)
    assert failure.getCondition().startswith("FAILED_READ_FILE")
    assert f"{root}/2" in str(failure)
    assert values(spark.read.option("ignoreCorruptFiles", True).parquet(root)) == [1]
    alone = error(lambda: spark.read.parquet(f"{root}/2").schema)
    assert alone.getCondition() == "FAILED_READ_FILE.CANNOT_READ_FILE_FOOTER"

    spark.read.parquet(root).createOrReplaceTempView("strict")
    spark.read.option("ignoreMissingFiles", True).parquet(root).createOrReplaceTempView("lenient")
    (tmp_path / "2").unlink()
    assert error(spark.table("strict").collect).getCondition() == "FAILED_READ_FILE.FILE_NOT_EXIST"
    assert values(spark.table("lenient")) == [1]


def test_damage_that_the_library_does_not_expect_is_an_error_and_no_crash(favilla, put):
    path = Path(put({"a": range(100)}, compression="none", use_dictionary=False))
    content = path.read_bytes()
    footer = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    # The offset of the first page goes from 4 to -4.
    path.write_bytes(content[:footer] + content[footer:].replace(b"\x26\x08", b"\x26\x07", 1))
    code = f"SparkSession.builder.getOrCreate().read.parquet('{path}').collect()"
    printed = favilla.failure("run", favilla.script(code))
    assert f"Cannot read file://{path}: its content is malformed (column start" in printed
    assert "panicked" not in printed


def test_a_rewritten_file_is_not_read_through_its_old_footer(spark, put):
    assert values(spark.read.parquet(put({"a": [1]})).where("a = 1")) == [1]
    assert values(spark.read.parquet(put({"a": [2]})).where("a = 2")) == [2]


@pytest.mark.parametrize(
    ("condition", "count"),
    [("x > 5", 1), ("x = 0", 2), ("x < 0", 0), ("x = double('NaN')", 1), ("NOT x <= 1", 1)],
)
def test_statistics_hide_neither_nan_nor_negative_zero(spark, put, condition, count):
    path = put({"x": [1.0, float("nan"), -0.0, -0.0]}, row_group_size=2)
    assert spark.read.parquet(path).where(condition).count() == count


def test_a_filter_may_rely_on_the_ones_before_it(spark, put):
    rows = 40_000
    kinds = ["text" if i % 100 == 0 else "number" for i in range(rows)]
    texts = ["n/a" if i % 100 == 0 else str(i % 50) for i in range(rows)]
    df = spark.read.parquet(put({"kind": kinds, "text": texts}))
    assert df.where("kind = 'number' AND int(text) = 7").count() == rows // 50
    assert error(df.where("int(text) = 7").count).getCondition() == "CAST_INVALID_INPUT"


FILTERS = {
    "id BETWEEN 9000 AND 9100": lambda r: 9000 <= r["id"] <= 9100,
    "id < 50 OR id > 29000": lambda r: r["id"] < 50 or r["id"] > 29000,
    "id > 17000 AND few IN (1, 3)": lambda r: r["id"] > 17000 and r["few"] in (1, 3),
    "few IS NULL AND flag": lambda r: r["few"] is None and r["flag"],
    "NOT few <=> 2 AND text LIKE '%77%'": lambda r: r["few"] != 2 and "77" in (r["text"] or ""),
    "few * 6000 > id AND id % 9 = 0": lambda r: (
        (r["few"] or 0) * 6000 > r["id"] and r["id"] % 9 == 0
    ),
}
LAYOUTS = [
    {"write_page_index": True, "data_page_size": 2000},
    {"row_group_size": 7001, "data_page_version": "2.0", "dictionary_pagesize_limit": 9000},
    {
        "use_dictionary": False,
        "column_encoding": {"id": "DELTA_BINARY_PACKED"},
        "compression": "zstd",
    },
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_filters_pick_the_right_rows(spark, put, layout):
    chance = random.Random(1)
    rows = [
        {
            "id": i,
            "few": chance.choice([None, 0, 1, 2, 3]),
            "text": None if i % 11 == 0 else str(chance.random())[: i % 20],
            "flag": chance.random() < 0.1,
            "list": [i] * (i % 3),
        }
        for i in range(30_000)
    ]
    df = spark.read.parquet(put(pa.Table.from_pylist(rows), **layout))
    for condition, passes in FILTERS.items():
        assert df.where(condition).toArrow().to_pylist() == list(filter(passes, rows)), condition


def test_splits_read_each_row_once_and_in_order(spark, put):
    path = put({"id": range(20_000)}, row_group_size=900)
    spark.conf.set("spark.sql.files.maxPartitionBytes", "20k")
    df = spark.read.parquet(path)
    partitions = df.selectExpr("spark_partition_id()").distinct().count()
    ids = df.toArrow()["id"].to_pylist()
    spark.conf.unset("spark.sql.files.maxPartitionBytes")
    assert partitions > 3
    assert ids == list(range(20_000))
