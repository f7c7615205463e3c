"""CSV, JSON and text files. Quoting and single values are in the SQL tests of their functions."""

import bz2
import gzip
import json
import random
from decimal import Decimal

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

PEOPLE = 'id,name,born\n1,"Zoë, B",1990-01-02\n2,,\n'
BROKEN = "1,5\n2,five\n3\n4,8,extra\n"


@pytest.fixture
def file(tmp_path):
    def write(content, name="data"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return write


def rows(df):
    return [tuple(row) for row in df.collect()]


@pytest.mark.parametrize("multi_line", [False, True])
@pytest.mark.parametrize(
    ("content", "name", "options"),
    [
        (PEOPLE, "a.csv", {}),
        (PEOPLE.rstrip(), "a.csv", {}),
        ("\ufeff" + PEOPLE, "a.csv", {}),
        (PEOPLE.replace("\n", "\r\n"), "a.csv", {}),
        (PEOPLE.replace("\n", "\r"), "a.csv", {}),
        ("\n" + PEOPLE.replace("\n", "\n\n"), "a.csv", {}),
        ("#title\n" + PEOPLE, "a.csv", {"comment": "#"}),
        (PEOPLE.encode("latin-1"), "a.csv", {"encoding": "ISO-8859-1"}),
        (PEOPLE.encode("utf-16"), "a.csv", {"encoding": "UTF-16"}),
        (PEOPLE.encode("utf-32"), "a.csv", {"encoding": "UTF-32"}),
        (PEOPLE.replace("\n", "|"), "a.csv", {"lineSep": "|"}),
        (gzip.compress(PEOPLE.encode(), mtime=0), "a.csv.gz", {}),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_csv_reads_the_same_however_it_was_saved(spark, file, content, name, options, multi_line):
    reader = spark.read.options(header=True, inferSchema=True, multiLine=multi_line, **options)
    df = reader.csv(file(content, name))
    assert df.schema.simpleString() == "struct<id:int,name:string,born:date>"
    assert rows(df.selectExpr("id", "name", "year(born)")) == [(1, "Zoë, B", 1990), (2, None, None)]


def test_csv_header_names_are_made_unique(spark, file):
    assert spark.read.csv(file("a,,A,b\n"), header=True).columns == ["a0", "_c1", "A2", "b"]


@pytest.mark.parametrize("split_bytes", [97, 1000, 4096])
def test_each_line_belongs_to_one_split(spark, file, split_bytes):
    spark.conf.set("spark.sql.files.maxPartitionBytes", split_bytes)
    lines = "".join(f"{n},{'é' * (n % 70)}\r\n" for n in range(300))
    df = spark.read.csv(file("n,s\r\n" + lines), header=True, inferSchema=True)
    assert sorted(row.n for row in df.collect()) == list(range(300))


def test_a_quoted_value_may_span_lines_and_chunks(spark, file):
    note = "x,\n" * 200_000
    df = spark.read.csv(file(f'1,"{note}"\r\n2,"a\r\nb"\r\n'), "n int, s string", multiLine=True)
    assert rows(df) == [(1, note), (2, "a\nb")]


def test_malformed_csv_follows_the_mode(spark, file):
    def read(mode, schema="id int, n int"):
        return spark.read.csv(file(BROKEN), schema, mode=mode)

    assert rows(read("PERMISSIVE", "id int, _corrupt_record string, n int")) == [
        (1, None, 5),
        (2, "2,five", None),
        (3, "3", None),
        (4, "4,8,extra", 8),
    ]
    assert rows(read("DROPMALFORMED")) == [(1, 5)]
    # As in Spark, only the columns that a query reads can make a record malformed.
    assert rows(read("DROPMALFORMED").select("id")) == [(1,), (2,), (3,), (4,)]
    with pytest.raises(PySparkException, match=r"(?s)data.*2,five"):
        read("FAILFAST").collect()


def test_json_inference_merges_all_records(spark, file):
    records = [{"b": 1, "a": {"x": [1]}}, {"b": 2.5, "c": None}, [{"a": {"y": "s"}}, {"b": 3}]]
    df = spark.read.json(file("\n".join(map(json.dumps, records)) + '\n\n{"b": \n'))
    assert df.schema.simpleString() == (
        "struct<_corrupt_record:string,a:struct<x:array<bigint>,y:string>,b:double,c:string>"
    )
    assert rows(df.select("_corrupt_record", "a.y", "b")) == [
        (None, None, 1.0),
        (None, None, 2.5),
        (None, "s", None),
        (None, None, 3.0),
        ('{"b": ', None, None),
    ]


def test_json_may_span_lines(spark, file):
    path = file("\ufeff" + json.dumps([{"a": 1}, {"a": 2}], indent=2))
    assert rows(spark.read.json(path, multiLine=True)) == [(1,), (2,)]


def test_a_truncated_archive_is_an_error_that_names_it(spark, file):
    path = file(gzip.compress(PEOPLE.encode() * 1000)[:-20], "cut.csv.gz")
    with pytest.raises(PySparkException, match=r"FAILED_READ_FILE.*cut\.csv\.gz"):
        spark.read.csv(path).count()


def test_text_keeps_empty_lines(spark, file):
    path = file("a\n\nb")
    assert rows(spark.read.text(path)) == [("a",), ("",), ("b",)]
    assert rows(spark.read.text(path, wholetext=True)) == [("a\n\nb",)]


@pytest.mark.parametrize("compression", ["none", "gzip", "bzip2", "deflate", "snappy", "lz4"])
@pytest.mark.parametrize("file_format", ["csv", "json"])
def test_written_files_read_back(spark, tmp_path, file_format, compression):
    df = spark.range(50).selectExpr(
        "id",
        "if(id % 5 = 0, NULL, concat('a,\"', id)) AS s",
        "id / 7 AS d",
        "timestamp_millis(id * 1000003) AS t",
        "int(id % 2) AS part",
    )
    options = {"format": file_format, "header": True}
    df.write.save(str(tmp_path / "out"), partitionBy="part", compression=compression, **options)
    back = spark.read.load(str(tmp_path / "out"), schema=df.schema, **options)
    assert sorted(rows(back)) == rows(df)


def test_input_file_name_follows_each_row(spark, file, tmp_path):
    file("1\n2\n", "a b.csv")
    file("3\n", "c.csv")
    df = spark.read.csv(str(tmp_path)).where("_c0 > 1").union(spark.sql("SELECT '4'"))
    expected = [("", 1), (f"file://{tmp_path}/a%20b.csv", 1), (f"file://{tmp_path}/c.csv", 1)]
    assert sorted(rows(df.groupBy(F.input_file_name()).count())) == expected
    assert rows(df.where("input_file_name() LIKE '%c.csv'")) == [("3",)]
    assert rows(df.repartition(2).select(F.input_file_name())) == [("",)] * 3


def test_a_header_that_differs_is_refused_only_on_request(spark, file):
    path = file("b,a\n1,2\n")
    assert rows(spark.read.csv(path, "a int, b int", header=True)) == [(1, 2)]
    with pytest.raises(PySparkException, match="does not match the schema"):
        spark.read.csv(path, "a int, b int", header=True, enforceSchema=False).collect()


@pytest.mark.parametrize("separator", ["|", "\r\n", "<>", "||"])
def test_a_separator_of_its_own_ends_lines_in_any_split(spark, file, separator):
    spark.conf.set("spark.sql.files.maxPartitionBytes", 101)
    lines = [f"{n}>\n" + "é" * (n % 9) for n in range(200)]
    df = spark.read.text(file(separator.join(lines)), lineSep=separator)
    assert sorted(row.value for row in df.collect()) == sorted(lines)


@pytest.mark.parametrize("split_bytes", [9_001, 70_001])
def test_bzip2_is_split_between_its_blocks(spark, file, split_bytes):
    spark.conf.set("spark.sql.files.maxPartitionBytes", split_bytes)
    noise = random.Random(3)
    lines = [f"{n} {noise.randbytes(120_000 if n == 90 else 600).hex()}\n" for n in range(300)]
    content = b"".join(bz2.compress("".join(part).encode(), 1) for part in (lines[:99], lines[99:]))
    df = spark.read.text(file(content, "a.bz2"))
    assert sorted(row.value + "\n" for row in df.collect()) == sorted(lines)
    assert df.select(F.spark_partition_id()).distinct().count() > 2
    with pytest.raises(PySparkException, match=r"FAILED_READ_FILE.*cut\.bz2"):
        spark.read.text(file(content[:-5000], "cut.bz2")).count()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.snappy", b"\0\0\0\x18\0\0\0\r\x18\x14hello B\x06\0\0\n"),
        ("a.lz4", b"\0\0\0\x18\0\0\0\x0fihello \x06\0Pello\n"),
    ],
    ids=["snappy", "lz4"],
)
def test_blocks_that_spark_compressed_are_read(spark, file, name, content):
    assert rows(spark.read.text(file(content * 2, name))) == [("hello hello hello hello",)] * 2
    with pytest.raises(PySparkException, match=f"FAILED_READ_FILE.*{name}"):
        spark.read.text(file(content[:-2], name)).count()


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [
        ("ISO-8859-1", b"\xe9?\n"),
        ("windows-1252", b"\xe9\x80\n"),
        ("UTF-16", b"\xfe\xff" + "é€\n".encode("utf-16-be")),
        ("UTF-32", "é€\n".encode("utf-32-be")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_csv_is_written_in_any_encoding(spark, tmp_path, encoding, expected):
    writer = spark.sql("SELECT 'é€'").write.options(encoding=encoding, extension="tsv")
    writer.csv(str(tmp_path / "out"))
    assert [path.read_bytes() for path in (tmp_path / "out").glob("*.tsv")] == [expected]


def test_text_keeps_bytes_that_are_not_utf8(spark, file, tmp_path):
    spark.read.text(file(b"a\xe9\n")).write.text(str(tmp_path / "out"))
    assert [path.read_bytes() for path in (tmp_path / "out").glob("*.txt")] == [b"a\xe9\n"]


def test_the_locale_spells_decimals(spark, file):
    df = spark.read.csv(file("1.234,5;1,5\n"), "a decimal(9,2), b double", sep=";", locale="de-DE")
    assert rows(df) == [(Decimal("1234.50"), None)]
    with pytest.raises(PySparkException, match=r"FAVILLA_UNSUPPORTED.*MMMM"):
        spark.read.csv(file("1 März\n"), "d date", locale="de", dateFormat="d MMMM").collect()


@pytest.mark.parametrize("limit", [{"maxColumns": 2}, {"maxCharsPerColumn": 3}])
def test_csv_limits_fail_in_every_mode(spark, file, limit):
    assert spark.read.csv(file("1,abc\n"), **limit).count() == 1
    with pytest.raises(PySparkException, match="MALFORMED_CSV_RECORD"):
        spark.read.csv(file("1,abcd,3\n"), **limit).count()


def test_records_may_be_variants(spark, file):
    reader = spark.read.option("singleVariantColumn", "v")
    df = reader.csv(file("a,b\n1,x\n1.5,2\n"), header=True)
    assert rows(df.selectExpr("to_json(v)")) == [('{"a":1,"b":"x"}',), ('{"a":1.5,"b":"2"}',)]
    df = spark.read.option("explodeEmbeddedArray", "d").json(file('{"k": 1,\n"d": [1, {"a": 2}]}'))
    assert rows(df.selectExpr("to_json(d)")) == [("1",), ('{"a":2}',)]


def test_json_keys_may_come_in_any_order_and_spelling(spark, file):
    lines = [
        '{"a":1,"ab":{"x":[1.5]},"s":"p"}',
        '{"ab":{"y":0,"x":[]},"a":-2}',
        '{"a":3,"a":4,"\\u0073":"q\\n"}',
        "{ 's' : 5 , \"a\" : null }",
        '{"a":01}',
        '{"a":5,}',
        '{"a":6,"ab":{"x":[1e2,"x"]}}',
    ]
    df = spark.read.json(file("\n".join(lines)), "a int, ab struct<x:array<double>>, s string")
    assert rows(df) == [
        (1, ([1.5],), "p"),
        (-2, ([],), None),
        (4, None, "q\n"),
        (None, None, "5"),
        (None, None, None),
        (None, None, None),
        (6, (None,), None),
    ]


def test_a_repeated_json_key_is_two_fields(spark, file):
    inferred = spark.sql("""SELECT schema_of_json('[{"a":1,"a":2.5},{"a":"x"}]')""").first()[0]
    assert inferred == "ARRAY<STRUCT<a: STRING, a: DOUBLE>>"
    with pytest.raises(PySparkException, match="COLUMN_ALREADY_EXISTS"):
        spark.read.json(file('{"a":1,"a":2}')).collect()
