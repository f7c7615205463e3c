"""UPDATE, DELETE and MERGE on Delta tables, with their deletion vectors and their change feed."""

import random

import deltalake
import pyarrow as pa
import pytest
from pyspark.sql import Row
from pyspark.sql import functions as F

from tests.python.delta_tables import fails, rows

FEED = "delta.enableChangeDataFeed = true"
VECTORS = "delta.enableDeletionVectors = true"
LAYOUTS = {
    "plain": f"TBLPROPERTIES ({FEED})",
    "vectors": f"PARTITIONED BY (p) TBLPROPERTIES ({FEED}, {VECTORS})",
    "by name": f"PARTITIONED BY (p) TBLPROPERTIES ({FEED}, delta.columnMapping.mode = 'name')",
    "by id": f"TBLPROPERTIES ({FEED}, {VECTORS}, delta.columnMapping.mode = 'id')",
}
START = "(1, 'a', 10), (2, 'a', 20), (3, 'b', 30), (4, 'b', NULL)"


def changes(table, version):
    return table.sql(f"SELECT k, v, _change_type FROM table_changes('{{t}}', {version}, {version})")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_kind_of_clause(table, layout):
    table.create("k INT, p STRING, v INT", LAYOUTS[layout], START)
    counts = table.sql("""
        MERGE INTO {t} t USING (VALUES (1, 11), (2, 0), (5, 50), (6, -1), (7, 0)) s(k, v)
        ON t.k = s.k
        WHEN MATCHED AND s.v = 0 THEN DELETE
        WHEN MATCHED THEN UPDATE SET t.v = t.v + s.v, p = 'c'
        WHEN NOT MATCHED AND v > 0 THEN INSERT (k, v) VALUES (k, v)
        WHEN NOT MATCHED AND v != 0 THEN INSERT (k, p) VALUES (s.k, 'negative')
        WHEN NOT MATCHED BY SOURCE AND v > 0 THEN UPDATE SET v = -v""")
    assert counts == [(5, 2, 1, 2)]
    table.holds((1, "c", 21), (3, "b", -30), (4, "b", None), (5, None, 50), (6, "negative", None))
    assert changes(table, 2) == [
        (1, 10, "update_preimage"),
        (1, 21, "update_postimage"),
        (2, 20, "delete"),
        (3, -30, "update_postimage"),
        (3, 30, "update_preimage"),
        (5, 50, "insert"),
        (6, None, "insert"),
    ]
    marked = [add for add in table.actions("add") if "deletionVector" in add]
    assert len(marked) == (VECTORS in LAYOUTS[layout])
    table.sql("RESTORE {t} TO VERSION AS OF 1")
    table.holds((1, "a", 10), (2, "a", 20), (3, "b", 30), (4, "b", None))


@pytest.mark.parametrize("layout", ["plain", "vectors"])
def test_random_changes_match_a_model(table, layout):
    chance, model = random.Random(5), {k: k for k in range(40)}
    table.create("k INT, p INT, v INT", LAYOUTS[layout])
    table.sql("INSERT INTO {t} SELECT id, id % 3, id FROM range(0, 40, 1, 2)")
    for step in range(8):
        low, modulus = chance.randrange(45), chance.randrange(2, 5)
        keys = [k for k in range(low, low + 15) if k % modulus == 0]
        chosen = f"k IN ({', '.join(map(str, keys))})"
        if step % 4 == 0:
            table.sql(f"DELETE FROM {{t}} WHERE {chosen}")
            model = {k: v for k, v in model.items() if k not in keys}
        elif step % 4 == 1:
            table.sql(f"UPDATE {{t}} SET v = v + 100 WHERE {chosen}")
            model = {k: v + 100 * (k in keys) for k, v in model.items()}
        elif step % 4 == 2:
            source = f"SELECT k, k % 3 AS p, {step} AS v FROM range(99) r(k) WHERE {chosen}"
            clauses = "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
            table.sql(f"MERGE INTO {{t}} t USING ({source}) s ON t.k = s.k {clauses}")
            model |= dict.fromkeys(keys, step)
        else:
            table.sql("OPTIMIZE {t}" if step == 3 else "RESTORE {t} VERSION AS OF 2")
            model = model if step == 3 else {k: v for k, _, v in table.theirs(2)}
        table.holds(*[(k, k % 3, v) for k, v in model.items()])
    replayed = """
        SELECT k, p, v FROM table_changes('{t}', 0) GROUP BY ALL
        HAVING sum(if(_change_type IN ('insert', 'update_postimage'), 1, -1)) != 0"""
    assert table.sql(replayed) == table.rows()


def test_only_the_touched_files_are_rewritten(table):
    table.write("SELECT id, id DIV 20 AS p FROM range(0, 40, 1, 4)", by=("p",))
    assert table.sql("UPDATE {t} SET id = -1 WHERE id = 5") == [(1,)]
    assert len(table.actions("remove")) == len(table.actions("add")) == 1
    for file in (table.folder / "p=1").iterdir():
        file.write_text("never opened")
    assert table.sql("DELETE FROM {t} x WHERE x.p = 1") == [(20,)]
    assert table.sql("DELETE FROM {t} WHERE id > 99") == [(0,)]
    assert table.version() == 2


def test_subqueries_and_nested_fields(table):
    table.create("k INT, s STRUCT<a: INT, b: STRUCT<c: STRING>>", values="(1, (1, struct('x')))")
    table.sql("INSERT INTO {t} VALUES (2, NULL), (3, NULL)")
    table.sql("WITH gone AS (SELECT 3) DELETE FROM {t} WHERE k IN (SELECT * FROM gone)")
    table.sql("UPDATE {t} SET s.b.c = :c, k = k + (SELECT max(k) FROM {t})", c="y")
    assert table.rows() == [(3, Row(a=1, b=Row(c="y"))), (4, Row(a=None, b=Row(c="y")))]


@pytest.mark.parametrize(
    ("statement", "condition"),
    [
        ("UPDATE {t} SET v = 1, v = 2", "DELTA_CONFLICT_SET_COLUMN"),
        ("UPDATE {t} SET w = 1 WHERE false", "DELTA_COLUMN_NOT_FOUND_IN_SCHEMA"),
        ("UPDATE {t} SET v = 1e20", "CAST_OVERFLOW_IN_TABLE_INSERT"),
        ("UPDATE {t} SET k = max(k), p = '', v = 0", "DELTA_AGGREGATION_NOT_SUPPORTED"),
        ("UPDATE {t} SET v = explode(array(1, 2))", "DELTA_AGGREGATION_NOT_SUPPORTED"),
        ("UPDATE {t} SET k = NULL", "DELTA_NOT_NULL_CONSTRAINT_VIOLATED"),
        (
            "MERGE INTO {t} USING (VALUES 1, 1) s(n) ON k = n WHEN MATCHED THEN UPDATE SET v = 0",
            "DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE",
        ),
        (
            "MERGE INTO {t} t USING (SELECT 9 k) s ON t.k = s.k WHEN NOT MATCHED THEN INSERT *",
            "DELTA_MERGE_UNRESOLVED_EXPRESSION",
        ),
        (
            "MERGE INTO {t} USING (SELECT 9 n) ON rand() < 0.5 WHEN MATCHED THEN DELETE",
            "INVALID_NON_DETERMINISTIC_EXPRESSIONS",
        ),
    ],
)
def test_a_wrong_change_is_refused(table, statement, condition):
    table.create("k INT NOT NULL, p STRING, v INT", values=START)
    with fails(condition):
        table.sql(statement)
    assert table.version() == 1


def test_a_skipped_file_is_not_optimized_away(spark, table):
    table.write("SELECT id FROM range(0, 9, 1, 3)")
    (table.folder / table.actions("add")[0]["path"]).write_text("damaged")
    spark.conf.set("spark.sql.files.ignoreCorruptFiles", True)
    with fails("FAVILLA_DELTA_ROWS_MISSING"):
        table.sql("OPTIMIZE {t}")


def test_cached_versions_with_the_same_files_differ(table):
    table.create("k INT", f"TBLPROPERTIES ({VECTORS})", "1, 2")
    table.sql("DELETE FROM {t} WHERE k = 1")
    assert table.read(versionAsOf=1).cache().count() == 2
    assert table.rows(versionAsOf=2) == [(2,)]
    table.spark.catalog.clearCache()


def test_a_source_is_computed_once(table):
    table.create("k INT, v DOUBLE", f"TBLPROPERTIES ({FEED})")
    table.sql("INSERT INTO {t} SELECT id * 2, 0 FROM range(100)")
    [(affected, *_)] = table.sql("""
        MERGE INTO {t} t USING (SELECT DISTINCT int(rand() * 200) AS k FROM range(99)) s
        ON t.k = s.k
        WHEN MATCHED THEN UPDATE SET v = rand() + 1
        WHEN NOT MATCHED THEN INSERT (k, v) VALUES (k, rand() + 1)""")
    assert table.sql("SELECT count(*) - count(DISTINCT k), count_if(v > 0) FROM {t}") == [
        (0, affected)
    ]
    recorded = [(k, v) for k, v, kind in changes(table, 2) if kind != "update_preimage"]
    assert recorded == table.sql("SELECT * FROM {t} WHERE v > 0")


def test_a_table_is_merged_into_itself(table):
    table.create("k INT", values="1, 2")
    table.sql("""
        MERGE INTO {t} t USING (SELECT k + 1 AS k FROM {t}, range(2)) s ON t.k = s.k
        WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT *""")
    table.holds((1,), (3,), (3,))


def test_a_merge_adds_columns(spark, table):
    table.create("k INT, v STRING, s STRUCT<a: INT>", values="(1, 'x', struct(1)), (2, 'y', NULL)")
    source = spark.sql("SELECT explode(array(1L, 3L)) AS k, named_struct('b', 2, 'a', 5) s, 7 AS w")
    writer = source.alias("src").mergeInto(table.name, F.expr("src.k = 1 AND v = 'x'"))
    writer.whenMatched().updateAll().whenNotMatched().insertAll().withSchemaEvolution().merge()
    new = Row(a=5, b=2)
    assert table.rows() == [(1, "x", new, 7), (2, "y", None, None), (3, None, new, 7)]


def test_change_feeds_go_both_ways(table):
    data, feed = pa.table({"k": [1, 2], "v": [10, 20]}), {"delta.enableChangeDataFeed": "true"}
    deltalake.write_deltalake(table.path, data, configuration=feed)
    deltalake.DeltaTable(table.path).update({"v": "v + 1"}, predicate="k = 1")
    table.sql("DELETE FROM {t} WHERE k = 2")
    table.write("SELECT 3L AS k, 30L AS v", "overwrite")
    ours = table.read(readChangeFeed=True, startingVersion=0).drop("_commit_timestamp")
    theirs = pa.table(deltalake.DeltaTable(table.path).load_cdf(0).read_all()).select(ours.columns)
    assert rows(ours) == sorted((tuple(row.values()) for row in theirs.to_pylist()), key=repr)
    assert ours.count() == 7
    table.sql("ALTER TABLE {t} UNSET TBLPROPERTIES (delta.enableChangeDataFeed)")
    with fails("DELTA_MISSING_CHANGE_DATA"):
        table.rows(readChangeFeed=True, startingVersion=2)


def test_an_inline_vector_is_read(table):
    table.write("SELECT id FROM range(0, 30, 1, 1)")
    [add] = table.actions("add")
    features = {"readerFeatures": ["deletionVectors"], "writerFeatures": ["deletionVectors"]}
    vector = {"storageType": "i", "sizeInBytes": 44, "cardinality": 6}
    vector["pathOrInlineDv"] = "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"
    table.add_commit(
        {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}},
        {"add": {**add, "deletionVector": vector}},
        {"remove": {"path": add["path"], "dataChange": True}},
    )
    table.holds(*[(n,) for n in range(30) if n not in (3, 4, 7, 11, 18, 29)])
