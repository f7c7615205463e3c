"""Delta tables with odd values, odd logs and unlucky timing."""

import datetime as dt
import json
import os
import shutil
import time
import uuid
from decimal import Decimal
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.python.delta_tables import Table, fails, rows

FEED = "TBLPROPERTIES (delta.enableChangeDataFeed = true)"
CHECKPOINTS = "TBLPROPERTIES (delta.checkpointInterval = 2, delta.enableDeletionVectors = true)"


def copy_of(table):
    """The same table at a place of which the server remembers nothing."""
    return Table(table.spark, shutil.copytree(table.folder, table.folder.with_name("copy")))


def checkpoint(table, version):
    return table.commit(version).with_suffix(".checkpoint.parquet")


def vacuum_all(table):
    table.sql("ALTER TABLE {t} SET TBLPROPERTIES (delta.deletedFileRetentionDuration = '0 days')")
    table.sql("VACUUM {t}")


@pytest.mark.parametrize(
    "spelling", ["./{name}", "x/../{name}", "file:{at}", "file://{at}", "{at}"]
)
def test_vacuum_knows_a_file_by_any_spelling(spark, tmp_path, spelling):
    table = Table(spark, tmp_path / "a b%20c#+").create("id INT", values="(1)")
    [file] = table.actions("add")
    (table.folder / "x").mkdir()
    path = spelling.format(name=file["path"], at=f"{quote(table.path)}/{file['path']}")
    table.add_commit({"remove": file}, {"add": {**file, "path": path}})
    vacuum_all(table)
    assert table.rows() == [(1,)]


def test_vacuum_honours_a_retention_beyond_the_tables(table):
    table.create("id INT", CHECKPOINTS, "(1)")
    [file] = table.actions("add")
    long_ago, last_week = time.time() - 100 * 86400, time.time() - 8 * 86400
    os.utime(table.folder / file["path"], (long_ago, long_ago))
    table.add_commit({"remove": {**file, "deletionTimestamp": int(last_week * 1000)}})
    table.sql("INSERT INTO {t} VALUES (2)")
    table.sql("INSERT INTO {t} VALUES (3)")
    table = copy_of(table)
    table.sql("VACUUM {t} RETAIN 720 HOURS")
    assert table.rows(versionAsOf=1) == [(1,)]
    table.sql("VACUUM {t}")
    with fails("FAVILLA_DELTA_RESTORE_LACKS_FILE"):
        table.sql("RESTORE {t} TO VERSION AS OF 1")


def test_odd_partition_values_outlast_vacuum(table):
    values = ["a b", "%41", "a+b", "é/..", "x=y", "#?", " ", "a:/b", "\\", "null", "\n"]
    frame = table.spark.createDataFrame(list(enumerate(values)), "id INT, _p STRING")
    frame.write.format("delta").partitionBy("_p").save(table.path)
    vacuum_all(table)
    table.holds(*enumerate(values))


def test_a_binary_partition_value_is_kept_or_refused(table):
    table.create("id INT, p BINARY", "PARTITIONED BY (p)", "(1, X'01C3A9')")
    with fails("DELTA_VIOLATE_CONSTRAINT_WITH_VALUES"):
        table.sql("INSERT INTO {t} VALUES (2, X'FF')")
    assert table.sql("SELECT hex(p) FROM {t}") == [("01C3A9",)]


@pytest.mark.parametrize("value", ["", "__HIVE_DEFAULT_PARTITION__"])
def test_a_partition_value_that_becomes_null_is_checked_as_null(table, value):
    table.create("id INT, p STRING NOT NULL", "PARTITIONED BY (p)")
    with fails("DELTA_NOT_NULL_CONSTRAINT_VIOLATED"):
        table.sql(f"INSERT INTO {{t}} VALUES (1, '{value}')")


def test_a_damaged_checkpoint_is_passed_over(table):
    table.create("id INT", CHECKPOINTS)
    for number in range(4):
        table.sql(f"INSERT INTO {{t}} VALUES ({number})")
    table = copy_of(table)
    checkpoint(table, 4).write_bytes(checkpoint(table, 4).read_bytes()[:100])
    table.commit(0).unlink()
    assert table.rows() == [(0,), (1,), (2,), (3,)]
    checkpoint(table, 2).unlink()
    with fails("FAVILLA_DELTA_LOG_DAMAGED"):
        table.rows(versionAsOf=4)


def test_statistics_that_a_checkpoint_has_only_as_a_struct(table):
    big = Decimal("12345678901234567890.123")
    table.create("id INT, d DECIMAL(23, 3)", CHECKPOINTS, f"(1, {big}), (2, {big})")
    table.sql("DELETE FROM {t} WHERE id = 1")
    old = pq.read_table(checkpoint(table, 2))
    adds = old["add"].combine_chunks()
    ends = pa.struct([("id", pa.int32()), ("d", pa.decimal128(23, 3))])
    kind = pa.struct([("numRecords", pa.int64()), ("minValues", ends), ("maxValues", ends)])
    stats = {"numRecords": 2, "minValues": {"id": 1, "d": big}, "maxValues": {"id": 2, "d": big}}
    parts = {field.name: adds.field(field.name) for field in adds.type if field.name != "stats"}
    parts["stats_parsed"] = pa.array([stats] * len(adds), kind)
    adds = pa.StructArray.from_arrays(list(parts.values()), list(parts), mask=adds.is_null())
    pq.write_table(old.drop_columns("add").append_column("add", adds), checkpoint(table, 2))
    table = copy_of(table)
    table.sql("ALTER TABLE {t} SET TBLPROPERTIES (a = 1)")
    table.sql("ALTER TABLE {t} SET TBLPROPERTIES (a = 2)")
    [file] = pq.read_table(checkpoint(table, 4))["add"].drop_null().to_pylist()
    assert json.loads(file["stats"], parse_float=Decimal) == stats
    table.holds((2, big))


def test_a_merge_that_only_copied_rows_has_no_changes(table):
    table.create("id INT", FEED, "(1)")
    [file] = table.actions("add")
    shutil.copy(table.folder / file["path"], table.folder / "copy.parquet")
    counts = {f"numTargetRows{kind}": "0" for kind in ("Inserted", "Updated", "Deleted")}
    information = {"commitInfo": {"operation": "MERGE", "operationMetrics": counts}}
    table.add_commit(information, {"remove": file}, {"add": {**file, "path": "copy.parquet"}})
    assert table.rows(readChangeFeed=True, startingVersion=2) == []


@pytest.mark.parametrize("mode", ["name", "id"])
def test_changes_of_a_mapped_table(table, mode):
    properties = f"delta.enableChangeDataFeed = true, delta.columnMapping.mode = '{mode}'"
    table.create("a INT, b INT, p INT", f"PARTITIONED BY (p) TBLPROPERTIES ({properties})")
    table.sql("INSERT INTO {t} VALUES (1, 2, 3)")
    for change in ["RENAME COLUMN p TO q", "DROP COLUMN b", "ADD COLUMN b INT"]:
        table.sql(f"ALTER TABLE {{t}} {change}")
    table.sql("UPDATE {t} SET q = 4 WHERE b IS NULL")
    changes = table.read(readChangeFeed=True, startingVersion=5).select(
        "a", "b", "q", "_change_type"
    )
    assert rows(changes) == [(1, None, 3, "update_preimage"), (1, None, 4, "update_postimage")]


def test_a_struct_may_have_the_name_of_its_table(table):
    table.create("s STRUCT<x: INT>", values="(named_struct('x', 1))")
    table.sql("UPDATE {t} s SET s.x = 2")
    assert table.sql("SELECT s.x FROM {t}") == [(2,)]


def test_a_cached_frame_follows_each_change(table):
    table.create("id INT", CHECKPOINTS, "(1), (2), (3)")
    frame = table.read().where("id > 0").cache()
    assert frame.count() == 3
    table.sql("DELETE FROM {t} WHERE id = 1")
    assert rows(frame) == [(2,), (3,)]
    table.sql("RESTORE {t} TO VERSION AS OF 1")
    assert frame.count() == 3
    table.add_commit({"remove": table.actions("add", 1)[0]})
    assert rows(frame) == []
    frame.unpersist()


@pytest.mark.parametrize("key", ["id", "CAST(rand() * 1e15 AS LONG) * 100 + id"])
def test_a_large_source_is_the_same_for_each_clause(table, key):
    table.create("id LONG, size INT", values="(-1L, 0)")
    text = "repeat(CAST(id % 10 AS STRING), 1000000)"
    source = f"SELECT if(id = 0, -1, {key}) id, {text} text FROM range(0, 50, 1, 10) LIMIT 50"
    counts = table.sql(
        f"""MERGE INTO {{t}} t USING ({source}) s ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET size = length(text)
        WHEN NOT MATCHED AND s.id % 2 = 0 THEN INSERT (id, size) VALUES (s.id, length(text))
        WHEN NOT MATCHED THEN INSERT (id, size) VALUES (s.id, length(text))"""
    )
    assert counts == [(50, 1, 0, 49)]
    assert table.sql("SELECT count(DISTINCT id), min(size) FROM {t}") == [(50, 1000000)]


@pytest.mark.parametrize("size", [2**63, 2**64 - 1])
def test_an_impossible_file_size_is_an_error(table, size):
    table.create("id INT", values="(1)")
    table.add_commit({"add": {"path": "other.parquet", "size": size}})
    with fails("FAVILLA_DELTA_LOG_DAMAGED"):
        table.sql("DESCRIBE DETAIL {t}")


def test_an_impossible_row_count_is_not_believed(table):
    table.create("id INT", values="(1)")
    [file] = table.actions("add")
    table.sql("INSERT INTO {t} VALUES (2)")
    table.add_commit({"add": {**file, "stats": json.dumps({"numRecords": 2**64 - 1})}})
    assert table.sql("DELETE FROM {t}") == [(2,)]


def test_a_merge_reads_the_clock_once(table):
    table.create("id INT, a TIMESTAMP, b TIMESTAMP", values="(1, NULL, NULL)")
    table.sql(
        """MERGE INTO {t} USING (SELECT id k, now() t FROM range(1, 3)) ON id = k AND t = now()
        WHEN MATCHED THEN UPDATE SET a = t, b = now()
        WHEN NOT MATCHED THEN INSERT (id, a, b) VALUES (k, t, now())"""
    )
    assert table.sql("SELECT id, a = b AND b < now() FROM {t}") == [(1, True), (2, True)]


def test_changes_are_not_read_with_another_partitioning(table):
    table.create("a INT, p INT", f"PARTITIONED BY (p) {FEED}", "(1, 2)")
    table.write("SELECT 5 AS a, 6 AS p", "overwrite", overwriteSchema=True)
    with fails("DELTA_CHANGE_DATA_FEED_INCOMPATIBLE_SCHEMA_CHANGE"):
        table.rows(readChangeFeed=True, startingVersion=2)


@pytest.mark.parametrize("size", [{"size": 0}, {}])
def test_a_file_without_a_size_is_still_read(table, size):
    table.create("id INT", values="(1), (2)")
    [file] = table.actions("add")
    table.add_commit({"add": {"path": file["path"], **size}})
    assert table.rows() == [(1,), (2,)]
    table.add_commit({"add": {"path": "other.parquet", **size}})
    with fails("FAILED_READ_FILE.FILE_NOT_EXIST", "other.parquet"):
        table.rows()
    (table.folder / "other.parquet").touch()
    with fails("FAILED_READ_FILE.NO_HINT", "other.parquet"):
        table.rows()


def test_replace_where_reads_the_clock_once(table):
    each_millisecond = "timestamp_micros(unix_micros(now()) + id * 1000)"
    table.write(f"SELECT {each_millisecond} AS t, false AS new FROM range(30000)")
    table.write("SELECT now() AS t, true AS new", "overwrite", replaceWhere="t <= now()")
    gap = "min(unix_micros(t)) FILTER (WHERE NOT new) - min(unix_micros(t)) FILTER (WHERE new)"
    [(micros,)] = table.sql(f"SELECT {gap} FROM {{t}}")
    assert 0 < micros <= 1000


def test_a_checkpoint_has_typed_statistics_if_the_table_asks(table):
    big = Decimal("12345678901234567890.123")
    table.create(
        "d DECIMAL(23, 3), s STRUCT<t: TIMESTAMP, x: STRING>, a ARRAY<INT>, p DATE",
        "PARTITIONED BY (p) TBLPROPERTIES "
        "(delta.checkpointInterval = 1, delta.checkpoint.writeStatsAsStruct = true)",
        f"({big}, (timestamp'2020-01-02 03:04:05Z', 'x'), NULL, date'2021-02-03')",
    )
    [file] = pq.read_table(checkpoint(table, 1))["add"].drop_null().to_pylist()
    ends = {
        "d": big,
        "s": {"t": dt.datetime(2020, 1, 2, 3, 4, 5, tzinfo=dt.timezone.utc), "x": "x"},
    }
    assert file["partitionValues_parsed"] == {"p": dt.date(2021, 2, 3)}
    assert file["stats_parsed"] == {
        "numRecords": 1,
        "minValues": ends,
        "maxValues": ends,
        "nullCount": {"d": 0, "s": {"t": 0, "x": 0}, "a": 1},
        "tightBounds": None,
    }
    copy = copy_of(table)
    assert [row[0] for row in copy.rows() + copy.theirs()] == [big, big]


def test_sidecars_go_with_the_last_checkpoint_that_names_them(table):
    def name_sidecars(version, *names):
        """Adds a second checkpoint of the version."""
        adds = pq.read_table(checkpoint(table, version)).select(["add"])
        actions = [{kind: table.actions(kind, 0)[0]} for kind in ["protocol", "metaData"]]
        for name in names:
            pq.write_table(adds, sidecars / name)
            os.utime(sidecars / name, (1, 1))
            actions.append({"sidecar": {"path": name}})
        manifest = checkpoint(table, version).with_suffix(f".{uuid.uuid4()}.json")
        manifest.write_text("\n".join(map(json.dumps, actions)))

    table.create("a INT", "TBLPROPERTIES (delta.checkpointInterval = 1)", "(1)")
    table.write("SELECT 2 AS a")
    sidecars = table.commit(0).with_name("_sidecars")
    sidecars.mkdir()
    name_sidecars(1, "expired.parquet", "shared.parquet")
    name_sidecars(2, "shared.parquet")
    (sidecars / "young.parquet").touch()
    for version in range(3):
        os.utime(table.commit(version), (1, 1))
    table.write("SELECT 3 AS a")
    assert sorted(os.listdir(sidecars)) == ["shared.parquet", "young.parquet"]
    assert table.rows(versionAsOf=2) == [(1,), (2,)]
