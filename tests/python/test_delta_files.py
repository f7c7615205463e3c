"""Reading and writing Delta tables at paths, both ways with `deltalake`."""

import datetime as dt
import json
import os
import shutil
from decimal import Decimal

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import Row

from tests.python.delta_tables import fails, rows

CLASH = "DELTA_INCOMPATIBLE_DATAFRAME_OPTIONS"
UTC = dt.timezone.utc
MOMENT = dt.datetime(2024, 2, 29, 23, 59, 58, 123456)
VALUES = {
    "b": (pa.bool_(), True),
    "i8": (pa.int8(), -8),
    "i64": (pa.int64(), 2**62 + 1),
    "f": (pa.float32(), 1.5),
    "dec": (pa.decimal128(38, 10), Decimal("1234567890123456789012345678.0123456789")),
    "s": (pa.string(), "a b/%:é" + "x" * 40),
    "bin": (pa.binary(), b"\x00\xff"),
    "d": (pa.date32(), dt.date(1969, 12, 31)),
    "ts": (pa.timestamp("us", "UTC"), MOMENT.replace(tzinfo=UTC)),
    "ntz": (pa.timestamp("us"), MOMENT),
    "a": (pa.list_(pa.struct([("x", pa.int32())])), [{"x": 1}, None]),
    "m": (pa.map_(pa.string(), pa.decimal128(5, 2)), [("k", Decimal("1.25"))]),
    "st": (pa.struct([("y", pa.list_(pa.date32())), ("z", pa.int16())]), {"y": [], "z": 3}),
}
EVERYTHING = pa.table(
    {"id": [1, 2], **{name: pa.array([value, None], of) for name, (of, value) in VALUES.items()}}
)


@pytest.mark.parametrize("by", [[], ["b", "i8", "i64", "f", "dec", "d", "ts", "ntz"], ["s"]])
def test_all_types_go_both_ways(spark, table, tmp_path, by):
    spark.conf.set("spark.sql.session.timeZone", "UTC")
    deltalake.write_deltalake(tmp_path / "theirs", EVERYTHING, partition_by=by)
    frame = spark.read.format("delta").load(str(tmp_path / "theirs"))
    assert frame.orderBy("id").toArrow().to_pylist() == EVERYTHING.to_pylist()
    spark.conf.set("spark.sql.session.timeZone", "Asia/Kolkata")
    frame.write.format("delta").partitionBy(*by).save(table.path)
    assert table.read().orderBy("id").toArrow().to_pylist() == EVERYTHING.to_pylist()
    assert table.theirs() == [tuple(row.values()) for row in EVERYTHING.to_pylist()]


def test_statistics_skip_files_but_no_rows(spark, table, tmp_path):
    deltalake.write_deltalake(tmp_path / "theirs", EVERYTHING)
    theirs = spark.read.format("delta").load(str(tmp_path / "theirs"))
    theirs.write.format("delta").save(table.path)
    for name in ["i8", "i64", "f", "dec", "s", "d", "ts", "ntz", "st.z"]:
        value = theirs.where("id = 1").select(name).first()[0]
        for frame in theirs, table.read():
            exact = f"ntz = TIMESTAMP_NTZ '{MOMENT}'" if name == "ntz" else frame[name] == value
            assert frame.where(exact).count() == 1, name
    kept = {add["path"] for add in table.actions("add")}
    table.write("SELECT 100L AS id, named_struct('z', 9S) AS st")
    for path in kept:
        (table.folder / path).write_text("never opened")
    assert table.sql("SELECT id FROM {t} WHERE id > 2") == [(100,)]
    assert table.sql("SELECT id FROM {t} WHERE st.z = 9") == [(100,)]


def test_nan_is_found(table):
    table.write("SELECT /*+ COALESCE(1) */ explode(array(1d, double('nan'))) AS x")
    assert json.loads(table.actions("add")[0]["stats"])["maxValues"] == {}
    assert table.sql("SELECT count(*) FROM {t} WHERE x > 5") == [(1,)]


def test_save_modes(table):
    table.write("SELECT 1 AS a", "error")
    with fails("DELTA_PATH_EXISTS"):
        table.write("SELECT 2 AS a", "error")
    table.write("SELECT 2 AS a", "ignore")
    table.write("SELECT 3 AS A")
    table.holds((1,), (3,))
    table.write(f"SELECT a + 1 AS a FROM {table.name}", "overwrite")
    table.holds((2,), (4,))


def test_schema_is_enforced_and_evolves(table):
    table.write("SELECT 1 AS a, named_struct('x', 1) AS s")
    with fails("DELTA_METADATA_MISMATCH"):
        table.write("SELECT 2 AS a, 'new' AS b")
    with fails("DELTA_FAILED_TO_MERGE_FIELDS"):
        table.write("SELECT '2' AS a", mergeSchema=True)
    with fails("DELTA_METADATA_MISMATCH"):
        table.write("SELECT 2 AS a", by=("a",))
    table.write("SELECT 'new' AS b, named_struct('y', 2) AS s", mergeSchema=True)
    assert table.read().schema.simpleString() == "struct<a:int,s:struct<x:int,y:int>,b:string>"
    assert table.rows() == [(1, Row(x=1, y=None), None), (None, Row(x=None, y=2), "new")]
    table.write("SELECT 'p' AS p, 1.5d AS a, NULL AS v", "overwrite", ("p",), overwriteSchema=True)
    assert table.rows() == [("p", 1.5, None)]
    table.write("SELECT 'p' AS p, 2.5d AS a, 7 AS v", mergeSchema=True)
    table.holds(("p", 1.5, None), ("p", 2.5, 7))
    assert table.read(versionAsOf=0).columns == ["a", "s"]


@pytest.mark.parametrize(
    ("query", "condition"),
    [
        ("SELECT 1 AS `a b`", "DELTA_INVALID_CHARACTERS_IN_COLUMN_NAMES"),
        ("SELECT 1 AS a, 2 AS A", "DELTA_DUPLICATE_COLUMNS_FOUND"),
        ("SELECT INTERVAL 1 DAY AS a", "DELTA_UNSUPPORTED_DATA_TYPES"),
    ],
)
def test_what_a_table_cannot_hold(table, query, condition):
    with fails(condition):
        table.write(query)
    assert not table.folder.exists()


def test_partial_overwrites(table):
    table.write("SELECT * FROM VALUES ('a', 1), ('a', 2), ('b', 3), (NULL, 4) t(p, n)", by=("p",))
    table.write("SELECT 'b' AS p, 5 AS n", "overwrite", replaceWhere="p = 'b'")
    table.write("SELECT 'c' AS p, 0 AS n", "overwrite", replaceWhere="n < 2")
    table.holds(("a", 2), ("b", 5), ("c", 0), (None, 4))
    with fails("DELTA_REPLACE_WHERE_MISMATCH"):
        table.write("SELECT 'a' AS p, 9 AS n", "overwrite", replaceWhere="p = 'b'")
    table.write("SELECT string(NULL) AS p, 6 AS n", "overwrite", partitionOverwriteMode="dynamic")
    table.holds(("a", 2), ("b", 5), ("c", 0), (None, 6))


@pytest.mark.parametrize(
    ("options", "condition"),
    [
        ({"mergeSchema": True, "replaceUsing": "p"}, "FAVILLA_UNSUPPORTED"),
        ({"overwriteSchema": True, "replaceWhere": "p = 2"}, CLASH),
        ({"overwriteSchema": True, "partitionOverwriteMode": "dynamic"}, CLASH),
        ({"mergeSchema": True, "dataChange": False}, CLASH),
    ],
)
def test_an_unclear_overwrite_is_refused(table, options, condition):
    table.write("SELECT 1 AS p, 1 AS a", by=("p",))
    with fails(condition):
        table.write("SELECT 2 AS p, 2 AS b", "overwrite", **options)
    assert table.version() == 0


def test_a_failed_write_changes_nothing(table):
    broken = "SELECT 1 DIV (id - 90000) AS a FROM range(0, 100000, 1, 4)"
    with fails("DIVIDE_BY_ZERO"):
        table.write(broken)
    table.write("SELECT 1L AS a", "error")
    with fails("DIVIDE_BY_ZERO"):
        table.write(broken, "overwrite")
    table.holds((1,))


def test_a_repeated_write_is_made_once(table):
    for version in [1, 1, 2, 0]:
        table.write(f"SELECT {version} AS a", txnAppId="job", txnVersion=version)
    table.holds((1,), (2,))
    assert deltalake.DeltaTable(table.path).transaction_version("job") == 2


def test_time_travel(spark, table):
    spark.conf.set("spark.sql.session.timeZone", "UTC")
    for day in range(3):
        table.write(f"SELECT {day} AS a", "overwrite")
        os.utime(table.commit(day), (day * 86400,) * 2)
    assert table.rows(versionAsOf=1) == table.rows(timestampAsOf="1970-01-02 12:00:00") == [(1,)]
    assert rows(spark.read.format("delta").load(f"{table.path}@v1")) == [(1,)]
    for clause in [
        " VERSION AS OF 1",
        " FOR TIMESTAMP AS OF '1970-01-02'",
        " TIMESTAMP AS OF date_add('1970-01-01', 1)",
        "@v1",
        "@19700102000000000",
    ]:
        assert table.sql("SELECT x.a FROM {t}" + clause + " x") == [(1,)]
    for options, condition in [
        ({"versionAsOf": 3}, "DELTA_VERSION_NOT_FOUND"),
        ({"timestampAsOf": "1971"}, "DELTA_TIMESTAMP_GREATER_THAN_COMMIT"),
        ({"timestampAsOf": "1969"}, "DELTA_TIMESTAMP_EARLIER_THAN_COMMIT_RETENTION"),
        ({"timestampAsOf": "noon"}, "DELTA_TIMESTAMP_INVALID"),
    ]:
        with fails(condition):
            table.rows(**options)
    with fails("UNSUPPORTED_FEATURE.TIME_TRAVEL"):
        spark.sql(f"SELECT * FROM parquet.`{table.path}` VERSION AS OF 0")


def test_a_frame_follows_its_table(spark, table):
    table.write("SELECT 1 AS a")
    table.read().createOrReplaceTempView("followed")
    table.read().cache().count()
    deltalake.write_deltalake(table.path, pa.table({"a": pa.array([2], pa.int32())}), mode="append")
    assert rows(spark.table("followed")) == [(1,), (2,)]
    table.write("SELECT 3 AS a, 4 AS b", mergeSchema=True)
    assert rows(spark.table("followed")) == [(1,), (2,), (3,)]
    shutil.rmtree(table.folder)
    table.write("SELECT 'x' AS a")
    assert table.rows() == [("x",)]
    with fails("DELTA_SCHEMA_CHANGE_SINCE_ANALYSIS"):
        rows(spark.table("followed"))
    spark.catalog.clearCache()


def without_commits(table, tmp_path):
    """A copy that nobody has read before, with only the checkpoints and the last commit."""
    copy = type(table)(table.spark, shutil.copytree(table.folder, tmp_path / "copy"))
    for version in range(copy.version()):
        copy.commit(version).unlink()
    return copy


@pytest.mark.parametrize("policy", ["classic", "v2"])
def test_our_checkpoints(table, tmp_path, policy):
    properties = f"delta.checkpointInterval = 3, delta.checkpointPolicy = '{policy}'"
    table.create("a INT, p INT", f"PARTITIONED BY (p) TBLPROPERTIES ({properties})", "(1, 1)")
    table.write("SELECT 2 AS a, int(NULL) AS p", txnAppId="job", txnVersion=5)
    table.sql("UPDATE {t} SET a = 3 WHERE p = 1")
    copy = without_commits(table, tmp_path)
    copy.write("SELECT 9 AS a", txnAppId="job", txnVersion=5)
    copy.holds((2, None), (3, 1))


@pytest.mark.parametrize("kind", ["classic", "parts", "v2"])
def test_their_checkpoints(table, tmp_path, kind):
    for a in range(3):
        data = pa.table({"a": [a], "p": pa.array([str(a) if a else None], pa.string())})
        deltalake.write_deltalake(table.path, data, mode="append", partition_by="p")
    deltalake.DeltaTable(table.path).delete("a = 1")
    deltalake.DeltaTable(table.path).create_checkpoint()
    copy = without_commits(table, tmp_path)
    log, stem = copy.commit(0).parent, f"{3:020}.checkpoint"
    whole = pq.read_table(log / f"{stem}.parquet")
    if kind != "classic":
        (log / f"{stem}.parquet").unlink()
    if kind == "parts":
        pq.write_table(whole[:2], log / f"{stem}.{1:010}.{2:010}.parquet")
        pq.write_table(whole[2:], log / f"{stem}.{2:010}.{2:010}.parquet")
        pq.write_table(whole[:1], log / f"{stem}.{1:010}.{3:010}.parquet")
    if kind == "v2":
        (log / "_sidecars").mkdir()
        pq.write_table(whole.select(["add", "remove"]), log / "_sidecars" / "files.parquet")
        actions = [{name: table.actions(name, 0)[0]} for name in ["protocol", "metaData"]]
        actions += [{"checkpointMetadata": {"version": 3}}, {"sidecar": {"path": "files.parquet"}}]
        manifest = log / f"{stem}.80a083e8-7026-4e79-81be-64bd76c43a11.json"
        manifest.write_text("\n".join(map(json.dumps, actions)))
    assert copy.rows() == [(0, None), (2, "2")]


def test_the_expired_log_is_removed(table):
    table.create("a INT", "TBLPROPERTIES (delta.checkpointInterval = 2)")
    for version in range(1, 5):
        os.utime(table.commit(version - 1), (version, version))
        table.write(f"SELECT {version} AS a")
    assert [row[0] for row in table.sql("DESCRIBE HISTORY {t}")] == [2, 3, 4]
    assert table.rows(versionAsOf=2) == table.theirs(2) == [(1,), (2,)]


def test_features_that_we_lack_are_named(table):
    def protocol(readers, writers):
        versions = {"minReaderVersion": 3, "minWriterVersion": 7}
        return {"protocol": {**versions, "readerFeatures": readers, "writerFeatures": writers}}

    table.write("SELECT 1 AS a")
    table.add_commit(protocol([], ["rowTracking"]))
    assert table.rows() == [(1,)]
    for statement in ["INSERT INTO {t} VALUES (2)", "DELETE FROM {t}", "VACUUM {t}"]:
        with fails("DELTA_UNSUPPORTED_FEATURES_FOR_WRITE", "rowTracking"):
            table.sql(statement)
    table.add_commit(protocol(["typeWidening"], ["typeWidening"]))
    with fails("DELTA_UNSUPPORTED_FEATURES_FOR_READ", "typeWidening"):
        table.rows()


@pytest.mark.parametrize("damage", ["", '{"add": {"path"', '{"add": {"size": "x"}}'])
def test_a_damaged_log_is_an_error(table, damage):
    table.write("SELECT 1 AS a")
    table.commit(1).write_text(damage)
    with fails("FAVILLA_DELTA_LOG_DAMAGED", "0001.json"):
        table.rows()


def test_plain_files_and_delta_do_not_mix(spark, table):
    spark.sql("SELECT 1 AS a, 'x' AS p").write.partitionBy("p").parquet(table.path)
    with fails("DELTA_MISSING_DELTA_TABLE"):
        table.rows()
    with fails("DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION", "CONVERT TO DELTA"):
        table.write("SELECT 2 AS a")
    with fails("DELTA_UNEXPECTED_NUM_PARTITION_COLUMNS_FROM_FILE_NAME"):
        spark.sql(f"CONVERT TO DELTA parquet.`{table.path}`")
    spark.sql(f"CONVERT TO DELTA parquet.`{table.path}` PARTITIONED BY (p STRING)")
    for mode, path in [("append", table.path), ("overwrite", f"{table.path}/p=x")]:
        with fails("FAVILLA_DELTA_PLAIN_WRITE"):
            spark.range(1).write.mode(mode).parquet(path)
    table.sql("UPDATE {t} SET a = 2")
    table.holds((2, "x"))
