"""Exchanges Avro with fastavro, in files and through `from_avro` and `to_avro`."""

import datetime as dt
import io
import json
from decimal import Decimal

import fastavro
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F
from pyspark.sql.avro.functions import from_avro, to_avro

SUIT = {"type": "enum", "name": "Suit", "symbols": ["CLUBS", "HEARTS"]}
LINKED = {
    "type": "record",
    "name": "Link",
    "fields": [{"name": "n", "type": "int"}, {"name": "next", "type": ["null", "Link"]}],
}


def record(name="Row", **fields):
    """A field's value is its type, or a tuple of that and its other properties."""
    parts = {
        key: value if isinstance(value, tuple) else (value, {}) for key, value in fields.items()
    }
    listed = [{"name": key, "type": type, **more} for key, (type, more) in parts.items()]
    return {"type": "record", "name": name, "fields": listed}


def logical(base, name, /, **more):
    return {"type": base, "logicalType": name, **more}


@pytest.fixture
def put(tmp_path):
    def write(schema, rows, name="data.avro", **options):
        with (tmp_path / name).open("wb") as stream:
            fastavro.writer(stream, schema, rows, **options)
        return str(tmp_path / name)

    return write


@pytest.fixture
def saved(tmp_path):
    def write(df, **options):
        df.coalesce(1).write.save(str(tmp_path / "out"), "avro", "overwrite", **options)
        return fastavro.reader(io.BytesIO(next(tmp_path.glob("out/*.avro")).read_bytes()))

    return write


def texts(df):
    return [row[0] for row in df.select(F.struct("*").cast("string")).collect()]


def fails(condition, text=""):
    return pytest.raises(PySparkException, match=rf"(?s)\[{condition}.*{text}")


TYPES = [
    ("null", None, "void", "null"),
    (SUIT, "HEARTS", "string", "HEARTS"),
    ({"type": "fixed", "name": "Two", "size": 2}, b"hi", "binary", "hi"),
    (
        logical("bytes", "decimal", precision=30, scale=2),
        Decimal("-1.28"),
        "decimal(30,2)",
        "-1.28",
    ),
    (logical("int", "date"), -719162, "date", "0001-01-01"),
    (logical("int", "time-millis"), 5, "int", "5"),
    (logical("long", "timestamp-millis"), -1, "timestamp", "1969-12-31 23:59:59.999"),
    (logical("long", "local-timestamp-micros"), 1, "timestamp_ntz", "1970-01-01 00:00:00.000001"),
    (logical("string", "invented"), "x", "string", "x"),
    (["null", "int", "long"], 4, "bigint", "4"),
    (["float", "double"], 0.5, "double", "0.5"),
    (["int", "null", "string"], "a", "struct<member0:int,member1:string>", "{null, a}"),
    ({"type": "map", "values": ["null", "int"]}, {"k": None}, "map<string,int>", "{k -> null}"),
]


def test_types(spark, put):
    schema = record(**{f"c{at}": case[0] for at, case in enumerate(TYPES)})
    df = spark.read.load(
        put(schema, [{f"c{at}": case[1] for at, case in enumerate(TYPES)}]), "avro"
    )
    assert [type for _, type in df.dtypes] == [case[2] for case in TYPES]
    assert texts(df) == ["{" + ", ".join(case[3] for case in TYPES) + "}"]


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "bzip2", "xz", "zstandard"])
def test_each_block_is_read_by_one_split(spark, put, codec):
    path = put(record(n="long"), [{"n": n} for n in range(3000)], codec=codec, sync_interval=200)
    spark.conf.set("spark.sql.files.maxPartitionBytes", 171)
    df = spark.read.load(path, "avro")
    assert df.select(F.spark_partition_id()).distinct().count() > 10
    assert sorted(row.n for row in df.collect()) == list(range(3000))


def test_evolution_by_a_readers_schema(spark, put):
    old = record(a="int", gone={"type": "array", "items": "string"}, suit=SUIT, raw="bytes")
    path = put(old, [{"a": 1, "gone": ["x"], "suit": "HEARTS", "raw": b"r"}])
    point = record("Point", x="int", y=("double", {"default": 2}))
    new = record(
        suit={**SUIT, "symbols": ["CLUBS", "OTHER"], "default": "OTHER"},
        b=(["null", "double"], {"aliases": ["a"]}),
        raw="string",
        added=({"type": "array", "items": point}, {"default": [{"x": 1}]}),
    )
    df = spark.read.load(path, "avro", avroSchema=json.dumps(new))
    assert texts(df) == ["{OTHER, 1.0, r, [{1, 2.0}]}"]
    with fails("FAILED_READ_FILE", "no default"):
        spark.read.load(path, "avro", avroSchema=json.dumps(record(z="int"))).collect()
    with open(path + ".avsc", "w") as file:
        json.dump(new, file)
    assert texts(spark.read.load(path, "avro", avroSchemaUrl=file.name)) == texts(df)


def test_evolution_by_sparks_schema(spark, put):
    money = logical("bytes", "decimal", precision=3, scale=2)
    path = put(record(a="int", b=money, c="long"), [{"a": 1, "b": Decimal("1.25"), "c": 2}])

    def read(schema, **options):
        return texts(spark.read.load(path, "avro", schema, **options))

    assert read("C timestamp, z int, a double") == ["{1970-01-01 00:00:00.002, null, 1.0}"]
    assert read("x long, y decimal(2,1)", positionalFieldMatching=True) == ["{1, 1.3}"]
    for schema, reason in [("c int", "long cannot be read as INT"), ("b decimal(2,2)", "wrong")]:
        with fails("FAILED_READ_FILE", reason):
            read(schema)


def test_stable_names_for_union_members(spark, put):
    path = put(record(u=["int", SUIT]), [])
    reader = spark.read.option("enableStableIdentifiersForUnionType", True)
    assert reader.load(path, "avro").dtypes == [("u", "struct<member_int:int,member_Suit:string>")]
    df = reader.load(path, "avro", stableIdentifierPrefixForUnionType="")
    assert df.select("u.*").columns == ["int", "Suit"]


def test_recursive_schemas(spark, put):
    path = put(LINKED, [{"n": 1, "next": {"n": 2, "next": {"n": 3, "next": None}}}] * 2)
    assert texts(spark.read.load(path, "avro", recursiveFieldMaxDepth=1)) == ["{1}"] * 2
    assert texts(spark.read.load(path, "avro", recursiveFieldMaxDepth=2)) == ["{1, {2}}"] * 2
    with fails("FAVILLA_INVALID_AVRO_SCHEMA", "recursiveFieldMaxDepth"):
        spark.read.load(path, "avro").collect()
    with fails("STDS_INVALID_OPTION_VALUE"):
        spark.read.load(path, "avro", recursiveFieldMaxDepth=16).collect()


def test_other_extensions_can_be_left_out(spark, put, tmp_path):
    for name in ["a.avro", "b.bin"]:
        put(record(n="int"), [{"n": 1}], name)
    assert spark.read.load(str(tmp_path), "avro").count() == 2
    assert spark.read.load(str(tmp_path), "avro", ignoreExtension=False).count() == 1


def test_old_calendar(spark, put, saved):
    schema, rows = record(d=logical("int", "date")), [{"d": -719164}]
    path = put(schema, rows)
    assert texts(spark.read.load(path, "avro", datetimeRebaseMode="legacy")) == ["{0001-01-01}"]
    with fails("INCONSISTENT_BEHAVIOR_CROSS_VERSION.READ_ANCIENT_DATETIME"):
        spark.read.load(path, "avro", datetimeRebaseMode="EXCEPTION").collect()
    path = put(schema, rows, "old.avro", metadata={"org.apache.spark.version": "2.4.6"})
    assert texts(spark.read.load(path, "avro")) == ["{0001-01-01}"]

    df = spark.sql("SELECT DATE'1000-01-01' AS d")
    spark.conf.set("spark.sql.avro.datetimeRebaseModeInWrite", "LEGACY")
    assert list(saved(df)) == [{"d": dt.date(1000, 1, 6)}]
    spark.conf.set("spark.sql.avro.datetimeRebaseModeInWrite", "EXCEPTION")
    with pytest.raises(PySparkException, match="datetimeRebaseModeInWrite"):
        saved(df)


def test_written_schema(spark, saved):
    df = spark.sql("SELECT named_struct('d', 1.5) AS s, nullif(INTERVAL '2' YEAR, NULL) AS i")
    reader = saved(df, recordName="Sale", recordNamespace="shop")
    digits = logical("fixed", "decimal", name="fixed", namespace="shop.Sale.s.d", size=1)
    inner = record("s", d={**digits, "precision": 2, "scale": 1})
    years = {"type": "int", "spark.sql.catalyst.type": "interval year"}
    expected = record("Sale", s={**inner, "namespace": "shop.Sale"}, i=[years, "null"])
    assert json.loads(reader.metadata["avro.schema"]) == {**expected, "namespace": "shop"}
    assert (reader.codec, list(reader)) == ("snappy", [{"s": {"d": Decimal("1.5")}, "i": 24}])


def test_writing_with_a_given_schema(spark, saved):
    schema = record(
        extra=["null", "int"],
        suit=SUIT,
        u=["null", "int", "string"],
        price=logical("bytes", "decimal", precision=3, scale=2),
    )
    df = spark.sql(
        "SELECT 1.28 AS PRICE, 'HEARTS' AS suit, "
        "named_struct('member0', cast(NULL AS INT), 'member1', 'x') AS u"
    )
    expected = {"extra": None, "suit": "HEARTS", "u": "x", "price": Decimal("1.28")}
    assert list(saved(df, avroSchema=json.dumps(schema))) == [expected]
    for changed, reason in [
        (df.withColumn("suit", F.lit("SPADES")), "the enum lacks"),
        (df.withColumn("suit", F.lit(None).cast("string")), "AVRO_CANNOT_WRITE_NULL_FIELD"),
        (df.withColumn("more", F.lit(1)), "no such field"),
        (df.drop("suit"), "cannot be null"),
    ]:
        with pytest.raises(PySparkException, match=reason):
            saved(changed, avroSchema=json.dumps(schema))


def test_refused_writes(spark, saved):
    for column, options, condition in [
        ("1 AS `a b`", {}, "INVALID_COLUMN_NAME_AS_PATH"),
        ("map(1, 2) AS m", {}, "FAVILLA_INCOMPATIBLE_AVRO_SCHEMA"),
        ("parse_json('1') AS v", {}, "UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE"),
        ("1 AS n", {"compression": "gzip"}, "CODEC_SHORT_NAME_NOT_FOUND"),
    ]:
        with fails(condition):
            saved(spark.sql(f"SELECT {column}"), **options)


def test_functions(spark):
    schema = record(n="long", tags={"type": "array", "items": SUIT})
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, schema, {"n": -70, "tags": ["HEARTS"]})
    df = spark.createDataFrame([(stream.getvalue(),), (None,)], "b binary")
    decoded = df.select(from_avro("b", json.dumps(schema)).alias("v"))
    assert texts(decoded) == ["{{-70, [HEARTS]}}", "{null}"]
    assert decoded.select(to_avro("v", json.dumps(schema))).collect() == df.collect()
    later = {"avroSchema": json.dumps(record(n="double", m=("int", {"default": 3})))}
    assert texts(df.limit(1).select(from_avro("b", json.dumps(schema), later))) == ["{{-70.0, 3}}"]
    # A nullable column is a union with null.
    assert spark.createDataFrame([("a",)], "s string").select(to_avro("s")).first() == (b"\0\2a",)


def test_malformed_values(spark):
    schema = json.dumps(record(n="int", nulls={"type": "array", "items": "null"}))
    endless = b"\2\xfe\xff\xff\xff\xff\xff\x7f"
    df = spark.createDataFrame([(b"\2\2",), (b"\4\2\0",), (endless,)], "b binary")
    lenient = df.select(from_avro("b", schema, {"mode": "PERMISSIVE"}))
    assert texts(lenient) == ["{{null, null}}", "{{2, [null]}}", "{{null, null}}"]
    with fails("FAVILLA_MALFORMED_AVRO"):
        df.select(from_avro("b", schema)).collect()
    with fails("PARSE_MODE_UNSUPPORTED"):
        df.select(from_avro("b", schema, {"mode": "DROPMALFORMED"})).collect()


def test_a_schema_that_explodes_is_refused(spark):
    schema = record("R0", a="int")
    for level in range(1, 30):
        schema = record(f"R{level}", a=schema, b=f"R{level - 1}")
    with fails("FAVILLA_LIMIT_EXCEEDED"):
        spark.sql("SELECT schema_of_avro(?)", [json.dumps(schema)]).collect()
