"""Which files a read finds, and the columns that their folders give."""

import datetime as dt
import os
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException


@pytest.fixture
def put(tmp_path):
    """Writes files that each hold their own name in the column `f`."""

    def write(*names):
        for name in names:
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                pq.write_table(pa.table({"f": [name]}), file)
        return str(tmp_path)

    return write


def found(df):
    return sorted(row.f for row in df.collect())


def condition(action):
    with pytest.raises(PySparkException) as caught:
        action()
    return caught.value.getCondition()


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("", ["top"]),
        ("/a", ["a/1", "a/2"]),
        ("/a/../b/", ["b/1"]),
        ("/*/1", ["a/1", "b/1"]),
        ("/?", ["a/1", "a/2", "b/1"]),
        ("/[^a]", ["b/1"]),
        ("/{a/2,b,nowhere}", ["a/2", "b/1"]),
        ("/a/*", ["a/1", "a/2", "a/_tmp/4", "a/deep/3"]),
    ],
)
def test_paths_and_patterns(spark, put, pattern, expected):
    root = put("top", "a/1", "a/2", "a/deep/3", "b/1", "a/_hidden", "a/.hidden", "a/_tmp/4")
    assert found(spark.read.parquet(root + pattern)) == expected


@pytest.mark.parametrize("name", ["a b", "a%20b", "a#1", "é日本", "a+b&c", "a[1]"])
@pytest.mark.parametrize("scheme", ["", "file:", "file://"])
def test_odd_names(spark, put, scheme, name):
    root = put(f"{name}/{name}")
    path = f"{scheme}{root}/" + name.replace("[", "\\[").replace("]", "\\]")
    assert found(spark.read.parquet(path)) == [f"{name}/{name}"]


def test_input_file_name_is_an_escaped_url(spark, put):
    root = put("é 1%")
    name = spark.read.parquet(root).selectExpr("input_file_name()").first()[0]
    assert name == f"file://{root}/é%201%25"


def test_options_choose_files(spark, put, tmp_path):
    root = put("k=1/a.parquet", "x/y/b.parquet", "c.other")
    os.utime(tmp_path / "c.other", (1e9, 1e9))

    def read(**options):
        return spark.read.options(recursiveFileLookup=True, **options).parquet(root)

    assert read().columns == ["f"]
    assert found(read(pathGlobFilter="*.parquet")) == ["k=1/a.parquet", "x/y/b.parquet"]
    assert found(read(modifiedBefore="2010-01-01T00:00:00")) == ["c.other"]
    assert len(found(read(modifiedAfter="2010-01-01T00:00:00"))) == 2


@pytest.mark.parametrize(
    ("folders", "data_type", "values"),
    [
        (["+1", "007", "__HIVE_DEFAULT_PARTITION__"], "int", [1, 7, None]),
        (["1", "3000000000"], "bigint", [1, 3000000000]),
        (["1", "2.5"], "double", [1.0, 2.5]),
        (["1e3"], "decimal(4,0)", [Decimal(1000)]),
        (["1", "9" * 23], "decimal(23,0)", [Decimal(1), Decimal("9" * 23)]),
        (["1.5", "3000000000"], "string", ["1.5", "3000000000"]),
        (["2020-01-31"], "date", [dt.date(2020, 1, 31)]),
        (["2020-01-31", "2020-02-31"], "string", ["2020-01-31", "2020-02-31"]),
        (["2020-1-1", "true"], "string", ["2020-1-1", "true"]),
        (["a%2Fb+c%zz"], "string", ["a/b+c%zz"]),
        (["__HIVE_DEFAULT_PARTITION__"], "void", [None]),
    ],
)
def test_partition_types(spark, put, folders, data_type, values):
    df = spark.read.parquet(put(*[f"k={folder}/x" for folder in folders]))
    assert df.dtypes == [("f", "string"), ("k", data_type)]
    assert [row.k for row in df.orderBy("f").collect()] == values


def test_timestamp_partitions_are_in_the_given_zone(spark, put):
    root = put("k=2020-01-01/x", "k=2020-01-01 10%3A00%3A00/x")
    df = spark.read.option("timeZone", "+01:00").parquet(root)
    seconds = [row[0] for row in df.selectExpr("unix_seconds(k)").collect()]
    assert sorted(seconds) == [1577833200, 1577869200]


def test_base_path_keeps_partition_columns(spark, put):
    root = put("a=1/b=x/f", "a=2/b=y/f")
    assert spark.read.parquet(f"{root}/a=1").columns == ["f", "b"]
    df = spark.read.option("basePath", root).parquet(f"{root}/a=1")
    assert [tuple(row) for row in df.collect()] == [("a=1/b=x/f", 1, "x")]


def test_a_schema_types_partition_columns_and_puts_them_last(spark, put):
    df = spark.read.schema("k string, f string").parquet(put("k=007/x"))
    assert [row.asDict() for row in df.collect()] == [{"f": "k=007/x", "k": "007"}]
    assert df.columns == ["f", "k"]


def test_folders_win_over_a_stored_column_of_the_same_name(spark, put):
    df = spark.read.parquet(put("f=5/k=6/x"))
    assert df.dtypes == [("f", "int"), ("k", "int")]
    assert [tuple(row) for row in df.where("f = 5").collect()] == [(5, 6)]


def test_pruned_partitions_are_never_opened(spark, put, tmp_path):
    root = put("k=1/x", "k=2/x", "k=3/x")
    (tmp_path / "k=3/x").write_text("not Parquet")
    df = spark.read.parquet(root)
    assert found(df.where("k * 2 < 5")) == ["k=1/x", "k=2/x"]
    assert found(df.where("k < 3 AND (k = 1 OR f = 'none')")) == ["k=1/x"]
    assert found(df.where("k > 7")) == []
    df.createOrReplaceTempView("t")
    assert found(spark.sql("FROM t SELECT f WHERE k + 1 = (SELECT max(id) FROM range(3))")) == [
        "k=1/x"
    ]


@pytest.mark.parametrize(
    ("files", "path", "expected"),
    [
        ([], "/nowhere", "PATH_NOT_FOUND"),
        (["x"], "/y*", "PATH_NOT_FOUND"),
        (["_x", "sub/x"], "", "UNABLE_TO_INFER_SCHEMA"),
        (["a=1/x", "b=1/x"], "", "CONFLICTING_PARTITION_COLUMN_NAMES"),
        (["p/a=1/x", "q/a=1/x"], "", "CONFLICTING_DIRECTORY_STRUCTURES"),
        (["a=/x"], "", "EMPTY_PARTITION_COLUMN_VALUE"),
    ],
)
def test_bad_layouts(spark, put, files, path, expected):
    root = put(*files)
    assert condition(lambda: spark.read.parquet(root + path).collect()) == expected


def test_a_partition_value_of_the_wrong_type(spark, put):
    reader = spark.read.schema("f string, k int")
    assert condition(lambda: reader.parquet(put("k=x/f")).collect()) == "INVALID_PARTITION_VALUE"


def test_unsupported_sources_are_named(spark, put):
    root = put("x")
    with pytest.raises(PySparkException, match="nofs://"):
        spark.read.parquet("nofs://localhost/x").collect()
    assert (
        condition(lambda: spark.read.format("nix").load(root).collect()) == "DATA_SOURCE_NOT_FOUND"
    )


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("", [".b", "_a", "tmp/c", "x"]), ("mp|^x", [".b", "_a"]), ("^[._]", ["tmp/c", "x"])],
)
def test_a_pattern_chooses_the_hidden_names(spark, put, pattern, expected):
    root = put("_a", ".b", "tmp/c", "x", "_metadata", "y._COPYING_")
    reader = spark.read.options(recursiveFileLookup=True, ignoredPathSegmentRegex=pattern)
    assert found(reader.parquet(root)) == expected


def test_many_folders_and_files_are_listed_whole_and_in_order(spark, tmp_path):
    names = [f"k={n:02}/x" for n in range(80)] + [f"k=80/{n:04}" for n in range(1200)]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name.ljust(9))
    assert [row.value.strip() for row in spark.read.text(str(tmp_path)).collect()] == names
