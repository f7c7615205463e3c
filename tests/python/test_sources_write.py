"""Writes files, and looks at them as another tool would."""

import json
import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException


@pytest.fixture
def out(tmp_path):
    return tmp_path / "a" / "out"


def tree(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def ids(spark, path):
    return sorted(row.id for row in spark.read.parquet(str(path)).collect())


def keyed(spark, start, end):
    return spark.range(start, end, numPartitions=2).selectExpr("id", "int(id % 3) AS k")


def test_names_and_footer(spark, out):
    spark.range(10, numPartitions=2).write.parquet(str(out))
    names = [re.sub(r"[0-9a-f-]{36}-c", "-c", name) for name in tree(out)]
    assert names == [
        "_SUCCESS",
        "part-00000--c000.snappy.parquet",
        "part-00001--c000.snappy.parquet",
    ]
    assert pq.read_table(out)["id"].to_pylist() == list(range(10))
    footer = pq.read_metadata(next(out.glob("part-*"))).metadata
    stored = json.loads(footer[b"org.apache.spark.sql.parquet.row.metadata"])
    assert stored == spark.range(1).schema.jsonValue()


def test_every_type_comes_back(spark, out):
    df = spark.sql(
        """SELECT true a, 1Y b, 2S c, 1.5F d, 1.5 e, 1BD f, 12345678901234567890.12 g, 'é' h,
        X'41' i, DATE'0001-01-01' j, TIMESTAMP'9999-12-31 01:02:03.456789' k,
        TIMESTAMP_NTZ'1500-01-01' l,
        INTERVAL '-1 2' DAY TO HOUR m, array(INTERVAL '1-2' YEAR TO MONTH) n, NULL o,
        map('k', array(named_struct('x y', 1, 'z', CAST(NULL AS STRING)))) p"""
    )
    df.write.parquet(str(out))
    back = spark.read.parquet(str(out))
    as_text = [f"string({name})" for name in df.columns]
    assert back.schema.simpleString() == df.schema.simpleString()
    assert back.selectExpr(*as_text).collect() == df.selectExpr(*as_text).collect()
    assert pq.read_table(out)["p"].to_pylist() == [[("k", [{"x y": 1, "z": None}])]]


@pytest.mark.parametrize(
    ("codec", "ending"),
    [
        ("none", "c000"),
        ("GZIP", "gz"),
        ("zstd", "zstd"),
        ("lz4", "lz4hadoop"),
        ("lz4_raw", "lz4raw"),
    ],
)
def test_codecs(spark, out, codec, ending):
    spark.range(100, numPartitions=1).write.parquet(str(out), compression=codec)
    assert pq.read_table(next(out.glob(f"*{ending}.parquet"))).num_rows == 100
    assert ids(spark, out) == list(range(100))


def test_save_modes(spark, out):
    spark.range(1).write.mode("ignore").parquet(str(out))
    spark.range(1, 2).write.mode("ignore").parquet(str(out))
    spark.range(2, 3).write.mode("append").parquet(str(out))
    with pytest.raises(PySparkException, match="PATH_ALREADY_EXISTS"):
        spark.range(3, 4).write.parquet(str(out))
    assert ids(spark, out) == [0, 2]
    (out / "_notes").write_text("")
    spark.range(4, 5).write.mode("overwrite").parquet(str(out))
    assert ids(spark, out) == [4]
    assert not (out / "_notes").exists()


def test_an_empty_result_keeps_its_schema(spark, out):
    keyed(spark, 0, 9).where("id < 0").write.parquet(str(out))
    back = spark.read.parquet(str(out))
    assert (back.columns, back.count(), len(tree(out))) == (["id", "k"], 0, 2)


def test_odd_partition_values(spark, out):
    values = ["a b", "a/b=c:%#?*", "é", "..", "\n", "", None]
    df = spark.createDataFrame(list(enumerate(values)), "id int, K string")
    df.write.partitionBy("k").parquet(str(out))
    folders = ["%0A", "..", "__HIVE_DEFAULT_PARTITION__", "a b", "a%2Fb%3Dc%3A%25%23%3F%2A", "é"]
    assert sorted(path.name for path in out.glob("*=*")) == [f"k={name}" for name in folders]
    back = spark.read.parquet(str(out)).orderBy("id")
    assert [row.k for row in back.collect()] == [value or None for value in values]


def test_more_partitions_than_open_files(spark, out):
    df = spark.range(3000, numPartitions=1).selectExpr("id % 100 AS a", "id", "id % 200 < 100 AS b")
    df.write.partitionBy("a", "b").parquet(str(out))
    assert len(list(out.glob("a=*/b=*/*.parquet"))) == 200
    assert pq.read_table(next(out.glob("a=7/b=true/*.parquet"))).to_pydict() == {
        "id": list(range(7, 3000, 200))
    }


def test_max_records_per_file(spark, out):
    spark.range(25, numPartitions=1).write.option("maxRecordsPerFile", 10).parquet(str(out))
    assert [pq.read_metadata(path).num_rows for path in sorted(out.glob("part-*"))] == [10, 10, 5]


@pytest.mark.parametrize(("mode", "left"), [("static", [9]), ("dynamic", [1, 2, 4, 5, 9])])
def test_partition_overwrite(spark, out, mode, left):
    keyed(spark, 0, 6).write.partitionBy("k").parquet(str(out))
    writer = keyed(spark, 9, 10).write.option("partitionOverwriteMode", mode)
    writer.parquet(str(out), mode="overwrite", partitionBy="k")
    assert ids(spark, out) == left
    assert len(list(out.glob("k=*"))) == len({i % 3 for i in left})


@pytest.mark.parametrize(
    ("columns", "partition_by", "condition"),
    [
        ("1 a, 2 A", [], "COLUMN_ALREADY_EXISTS"),
        ("make_interval(1) a", [], "UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE"),
        ("struct() a", [], "EMPTY_SCHEMA_NOT_SUPPORTED_FOR_DATASOURCE"),
        ("1 a", ["a"], "ALL_PARTITION_COLUMNS_NOT_ALLOWED"),
        ("1 a, array(1) b", ["b"], "INVALID_PARTITION_COLUMN_DATA_TYPE"),
        ("1 a", ["b"], "_LEGACY_ERROR_TEMP_1155"),
    ],
)
def test_refused_writes_touch_nothing(spark, out, tmp_path, columns, partition_by, condition):
    with pytest.raises(PySparkException) as caught:
        spark.sql(f"SELECT {columns}").write.partitionBy(*partition_by).parquet(str(out))
    assert caught.value.getCondition() == condition
    assert tree(tmp_path) == []


@pytest.mark.parametrize("mode", ["append", "overwrite"])
@pytest.mark.parametrize("exists", [True, False])
def test_a_failed_write_changes_nothing(spark, out, tmp_path, mode, exists):
    if exists:
        keyed(spark, 0, 6).write.partitionBy("k").parquet(str(out))
    before = tree(tmp_path)
    failing = keyed(spark, 0, 30_000).selectExpr("id DIV (29999 - id) AS id", "k")
    with pytest.raises(PySparkException, match="DIVIDE_BY_ZERO"):
        failing.write.parquet(str(out), mode=mode, partitionBy="k")
    assert tree(tmp_path) == before


def test_overwriting_what_the_query_reads(spark, out):
    spark.range(3).write.parquet(str(out))
    spark.read.parquet(str(out)).selectExpr("id + 10 AS id").write.parquet(str(out), "overwrite")
    assert ids(spark, out) == [10, 11, 12]


def test_overwriting_a_plain_file(spark, tmp_path):
    path = tmp_path / "single.parquet"
    pq.write_table(spark.range(3).toArrow(), path)
    spark.read.parquet(str(path)).where("id > 0").write.parquet(str(path), "overwrite")
    assert ids(spark, path) == [1, 2]
    assert list(tmp_path.iterdir()) == [path]


def test_an_overwrite_removes_a_link_but_not_its_target(spark, out, tmp_path):
    spark.range(1).write.parquet(str(tmp_path / "kept"))
    out.mkdir(parents=True)
    (out / "link").symlink_to(tmp_path / "kept")
    spark.range(1, 2).write.parquet(str(out), "overwrite")
    assert (ids(spark, out), ids(spark, tmp_path / "kept")) == ([1], [0])
    assert not (out / "link").is_symlink()


def test_appends_run_side_by_side(spark, out):
    def append(i):
        keyed(spark, 10 * i, 10 * i + 10).write.parquet(str(out), "append", partitionBy="k")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, range(12)))
    assert ids(spark, out) == list(range(120))
    assert not (out / "_favilla_journal").exists()


def test_a_version_1_journal_is_honoured_and_finished(spark, out):
    write = out / "_favilla_journal" / f"_{uuid.uuid4()}"
    write.mkdir(parents=True)
    pq.write_table(spark.range(1).toArrow(), out / "old")
    pq.write_table(spark.range(1, 2).toArrow(), write / "new")
    write.with_suffix(".begin").write_text('{"version": 1, "replaces": true, "created_folders": 0}')
    assert ids(spark, out) == [0]
    commit = {"add": ["new"], "remove": ["old"], "prune": [], "mark_success": True}
    write.with_suffix(".outcome").write_text(
        json.dumps({"version": 1, "outcome": "commit", **commit})
    )
    assert ids(spark, out) == [1]
    spark.range(1).write.parquet(str(out), "ignore")
    assert tree(out) == ["_SUCCESS", "new"]
