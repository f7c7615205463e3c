"""Variants and spatial values on their way to and from clients and Parquet files."""

import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType, VariantVal

NO_KEYS = b"\x01\x00\x00"
POINT = struct.pack("<BIdd", 1, 1, 1.0, 2.5)


def texts(df):
    return [row[0] and row[0].toJson() for row in df.collect()]


def condition(df):
    with pytest.raises(PySparkException) as caught:
        df.collect()
    return caught.value.getCondition()


def test_variants_have_sparks_bytes(spark):
    value = spark.sql("""SELECT parse_json('{"b": 300, "a": [1.50, "x"]}')""").first()[0]
    assert value.metadata.hex() == "01020001026261"
    assert value.value.hex() == "02020100030010" + "102c01" + "0302000608" + "200296000000" + "0578"


@pytest.mark.client(4, 2)
def test_a_variant_from_the_client_is_checked_when_it_is_read(spark):
    cut_short = [b"", b"\xff", b"\x10\x01", b"\x03\x01\x09\x00", b"\x02\x01\x07\x00\x01\x00"]
    df = spark.createDataFrame(
        [(VariantVal(value, NO_KEYS),) for value in [b"\x0c\x01", *cut_short]], "v variant"
    )
    assert [row[0] for row in df.select(F.is_valid_variant("v")).collect()] == [True] + [False] * 5
    assert condition(df.select(F.col("v").cast("string"))) == "MALFORMED_VARIANT"


def test_a_huge_index_is_refused_before_it_is_padded(spark):
    assert (
        condition(spark.sql("SELECT variant_set(parse_json('[]'), '$[2000000000]', 1)"))
        == "VARIANT_SIZE_LIMIT"
    )


def test_variants_go_through_parquet(spark, tmp_path):
    rows = spark.createDataFrame([('{"a":[1,null]}',), (None,), ("null",)], "j string").coalesce(1)
    df = rows.select(F.parse_json("j").alias("v")).select(
        "v", F.struct(F.array("v").alias("all")).alias("s")
    )
    df.write.parquet(str(tmp_path / "out"))
    back = spark.read.parquet(str(tmp_path / "out"))
    assert back.dtypes == df.dtypes
    assert (
        texts(back.select("v"))
        == texts(back.select(back.s.all[0]))
        == ['{"a":[1,null]}', None, "null"]
    )
    assert (
        str(pq.ParquetFile(next((tmp_path / "out").glob("*.parquet"))).schema).count("(Variant")
        == 2
    )


def test_a_shredded_variant_is_put_together(spark, tmp_path):
    def level(typed):
        return pa.struct([("value", pa.binary()), ("typed_value", typed)])

    fields = pa.struct([("n", level(pa.int16())), ("tags", level(pa.list_(level(pa.string()))))])
    other = VariantVal.parseJson('{"other": true}')
    rows = [
        {
            "metadata": other.metadata,
            "value": other.value,
            "typed_value": {
                "n": {"typed_value": 7},
                "tags": {"typed_value": [{"typed_value": "x"}, {"value": b"\0"}]},
            },
        },
        {"metadata": NO_KEYS, "typed_value": {"n": {"value": b"\x05y"}, "tags": {}}},
        {"metadata": NO_KEYS, "value": b"\x0c\x05"},
        None,
    ]
    column = pa.array(rows, pa.struct([("metadata", pa.binary()), *level(fields)]))
    pq.write_table(pa.table({"v": column}), tmp_path / "data")
    df = spark.read.schema("v variant").parquet(str(tmp_path / "data"))
    assert texts(df) == ['{"n":7,"other":true,"tags":["x",null]}', '{"n":"y"}', "5", None]


@pytest.mark.client(4, 1)
def test_geometries_go_from_the_client_through_parquet_and_back(spark, tmp_path):
    from pyspark.sql.types import Geometry, GeometryType

    values = [Geometry.fromWKB(POINT, 3857), None]
    df = spark.createDataFrame(
        [(value,) for value in values], StructType([StructField("g", GeometryType(3857))])
    )
    df.coalesce(1).write.parquet(str(tmp_path / "out"))
    back = spark.read.parquet(str(tmp_path / "out"))
    assert back.schema == df.schema
    assert [row.g for row in back.collect()] == values


@pytest.mark.client(4, 1)
def test_show_prints_a_geometry_as_text(spark, capsys):
    spark.range(1).select(F.st_geogfromwkb(F.lit(POINT))).show(truncate=False)
    assert "|SRID=4326;POINT(1 2.5) " in capsys.readouterr().out
