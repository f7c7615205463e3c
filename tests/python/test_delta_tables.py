"""Delta tables in the catalog: their definition, their constraints and their upkeep."""

import json
from pathlib import Path

import deltalake
import pytest
from pyspark.sql import functions as F

from tests.python.delta_tables import Table, fails, rows


@pytest.fixture
def sql(spark, tmp_path):
    spark.sql(f"CREATE DATABASE delta_tests LOCATION '{tmp_path}/db'")
    spark.sql("USE delta_tests")
    yield lambda text: rows(spark.sql(text))
    spark.sql("DROP DATABASE delta_tests CASCADE")


def test_inserts(sql, tmp_path):
    sql("CREATE TABLE t (p STRING, a BIGINT, c CHAR(3)) USING delta PARTITIONED BY (p)")
    sql("INSERT INTO t VALUES ('x', 1, 'a'), ('y', 2, 'b')")
    sql("INSERT INTO t (a, p) VALUES (3, 'z')")
    sql("INSERT OVERWRITE t PARTITION (p = 'x') VALUES (4, 'c')")
    sql("INSERT INTO t REPLACE WHERE a = 2 VALUES ('w', 2, 'd')")
    sql("INSERT INTO t BY NAME SELECT 5 AS a")
    expected = [("w", 2, "d  "), ("x", 4, "c  "), ("z", 3, None), (None, 5, None)]
    assert sql("SELECT t.p, delta_tests.t.a, c FROM t") == expected
    assert sql("SELECT count(*) FROM t VERSION AS OF 1") == [(2,)]
    assert ("p=w",) in sql("SHOW PARTITIONS t")
    sql("ALTER TABLE t RENAME TO u")
    sql("TRUNCATE TABLE u")
    assert sql("SELECT * FROM u") == []
    sql("DROP TABLE u")
    assert not list((tmp_path / "db").iterdir())


def test_the_dataframe_writers(spark, sql):
    def frame(*values):
        return spark.createDataFrame(values, "a INT, p STRING")

    frame((1, "x")).write.format("delta").partitionBy("p").saveAsTable("t")
    with fails("TABLE_OR_VIEW_ALREADY_EXISTS"):
        frame((1, "x")).write.format("delta").saveAsTable("t")
    with fails("DELTA_TABLE_FORMAT_MISMATCH"):
        frame((1, "x")).write.format("parquet").mode("overwrite").saveAsTable("t")
    frame((2, "x")).write.format("delta").mode("overwrite").saveAsTable("t")
    frame((3, "y")).select("p", "a").write.mode("append").saveAsTable("t")
    frame((4, "z")).toDF("p", "a").write.insertInto("t")
    frame((5, "w")).writeTo("t").append()
    frame((6, "x")).writeTo("t").overwritePartitions()
    frame((7, "y")).writeTo("t").overwrite(F.col("p") == "y")
    assert sql("SELECT * FROM t") == [(4, "z"), (5, "w"), (6, "x"), (7, "y")]
    assert [column.isPartition for column in spark.catalog.listColumns("t")] == [False, True]
    with fails("DELTA_CANNOT_REPLACE_MISSING_TABLE"):
        spark.range(1).writeTo("u").using("delta").replace()
    spark.range(1).writeTo("u").using("delta").tableProperty("team", "a").create()
    spark.range(2).writeTo("t").using("delta").createOrReplace()
    assert sql("SELECT * FROM t") == [(0,), (1,)]
    assert len(sql("DESCRIBE HISTORY t")) == 8
    assert sql("SHOW TBLPROPERTIES u (team)") == [("team", "a")]


def test_the_log_is_the_truth_about_an_external_table(sql, table):
    table.write("SELECT 1 AS a")
    with fails("DELTA_CREATE_TABLE_SCHEME_MISMATCH"):
        sql(f"CREATE TABLE t (b INT) USING delta LOCATION '{table.path}'")
    sql(f"CREATE TABLE t USING delta LOCATION '{table.path}'")
    table.write("SELECT 2 AS a, 'x' AS b", mergeSchema=True)
    assert (
        sql("DESCRIBE t")
        == table.sql("DESCRIBE {t}")
        == [("a", "int", None), ("b", "string", None)]
    )
    sql("CREATE TABLE u LIKE t")
    sql("INSERT INTO u SELECT * FROM t")
    sql("DELETE FROM u WHERE a = 1")
    sql("DROP TABLE t")
    table.holds((1, None), (2, "x"))


def test_a_temporary_view_of_a_path_can_be_changed(spark, table):
    table.create("a INT, c VARCHAR(1)", values="(1, 'x')")
    spark.sql(f"CREATE TEMPORARY VIEW v USING delta OPTIONS (path '{table.path}')")
    table.sql("ALTER TABLE {t} ALTER COLUMN c TYPE VARCHAR(2)")
    with fails("DELTA_UNSUPPORTED_ALTER_TABLE_CHANGE_COL_OP"):
        table.sql("ALTER TABLE {t} ALTER COLUMN c TYPE VARCHAR(1)")
    spark.sql("INSERT INTO v VALUES (2, 'yy')")
    table.read().createOrReplaceTempView("frame")
    spark.sql("DELETE FROM frame WHERE a = 1")
    table.read().select("a").createOrReplaceTempView("part")
    with fails("EXPECT_TABLE_NOT_VIEW.NO_ALTERNATIVE"):
        spark.sql("DELETE FROM part")
    assert rows(spark.table("v")) == [(2, "yy")]


def test_an_insert_through_a_view_does_not_misplace_values(spark, tmp_path):
    path = str(tmp_path / "table")
    spark.sql("SELECT 1 AS a, 2 AS b").write.format("delta").partitionBy("a").save(path)
    frame = spark.read.format("delta").load(path)
    frame.select("b", "a").createOrReplaceTempView("swapped")
    with fails("FAVILLA_UNSUPPORTED"):
        spark.sql("INSERT INTO swapped VALUES (10, 20)")
    frame.createOrReplaceTempView("whole")
    spark.sql("INSERT INTO whole VALUES (3, 4)")
    assert rows(frame) == [(1, 2), (3, 4)]


def test_a_failed_creation_leaves_the_name_free(sql):
    with fails("DIVIDE_BY_ZERO"):
        sql("CREATE TABLE t USING delta AS SELECT 1 / id AS a FROM range(9)")
    sql("CREATE TABLE t USING parquet PARTITIONED BY (p) AS SELECT 1 AS a, 2 AS p")
    with fails("UNSUPPORTED_FEATURE.TIME_TRAVEL"):
        sql("SELECT * FROM t VERSION AS OF 0")
    sql("CONVERT TO DELTA t")
    sql("UPDATE t SET a = p")
    assert sql("SELECT * FROM t") == [(2, 2)]


def test_columns_change_under_column_mapping(table):
    table.create("a INT, s STRUCT<x: INT>, p INT", "PARTITIONED BY (p)", "(1, struct(2), 3)")
    with fails("DELTA_UNSUPPORTED_RENAME_COLUMN"):
        table.sql("ALTER TABLE {t} RENAME COLUMN a TO b")
    for change in [
        "SET TBLPROPERTIES (delta.columnMapping.mode = 'name')",
        "RENAME COLUMN s.x TO y",
        "RENAME COLUMN p TO `p q`",
        "DROP COLUMN a",
        "ADD COLUMNS (a STRING COMMENT 'new' FIRST, s.z INT AFTER y)",
        "ALTER COLUMN s AFTER `p q`",
    ]:
        table.sql("ALTER TABLE {t} " + change)
    table.sql("INSERT INTO {t} VALUES ('a', 4, (5, 6))")
    assert table.sql("SELECT a, `p q`, s.y, s.z FROM {t}") == [("a", 4, 5, 6), (None, 3, 2, None)]
    assert table.theirs() == [("a", 4, {"y": 5, "z": 6}), (None, 3, {"y": 2, "z": None})]
    assert table.read().schema["a"].metadata == {"comment": "new"}


def test_constraints(table):
    table.create("a INT NOT NULL, s STRUCT<x: INT NOT NULL>", values="(1, NULL)")
    with fails("DELTA_NEW_CHECK_CONSTRAINT_VIOLATION"):
        table.sql("ALTER TABLE {t} ADD CONSTRAINT big CHECK (a > 1)")
    table.sql("ALTER TABLE {t} ADD CONSTRAINT small CHECK (a < 9)")
    with fails("DELTA_VIOLATE_CONSTRAINT_WITH_VALUES", "small .* a = 9"):
        table.write("SELECT 9 AS a")
    for values in ["(NULL, NULL)", "(2, struct(NULL))"]:
        with fails("DELTA_NOT_NULL_CONSTRAINT_VIOLATED"):
            table.sql("INSERT INTO {t} VALUES " + values)
    table.sql("ALTER TABLE {t} DROP CONSTRAINT SMALL")
    table.write("SELECT 9 AS a")
    deltalake.DeltaTable(table.path).alter.add_constraint({"odd": "a % 2 = 1"})
    with fails("DELTA_VIOLATE_CONSTRAINT_WITH_VALUES", "odd"):
        table.sql("UPDATE {t} SET a = a + 1")
    table.holds((1, None), (9, None))


def test_an_invariant_is_enforced(table):
    table.write("SELECT 5 AS a")
    [metadata] = table.actions("metaData")
    schema, rule = json.loads(metadata["schemaString"]), {"expression": {"expression": "a > 3"}}
    schema["fields"][0]["metadata"]["delta.invariants"] = json.dumps(rule)
    table.add_commit({"metaData": {**metadata, "schemaString": json.dumps(schema)}})
    with fails("DELTA_VIOLATE_CONSTRAINT_WITH_VALUES"):
        table.write("SELECT 3 AS a")


def test_generated_columns(table):
    table.create("a INT, twice INT GENERATED ALWAYS AS (a * 2)", "PARTITIONED BY (twice)")
    table.write("SELECT 1 AS a")
    table.sql("INSERT INTO {t} VALUES (2, 4)")
    with fails("DELTA_VIOLATE_CONSTRAINT_WITH_VALUES"):
        table.sql("INSERT INTO {t} VALUES (3, 7)")
    table.sql("UPDATE {t} SET a = 5 WHERE a = 1")
    table.sql("MERGE INTO {t} USING (SELECT 6 AS a) ON false WHEN NOT MATCHED THEN INSERT *")
    table.holds((2, 4), (5, 10), (6, 12))


def test_an_append_only_table(table):
    table.create("a INT", "TBLPROPERTIES (delta.appendOnly = true)", "1")
    for statement in ["DELETE FROM {t}", "INSERT OVERWRITE {t} VALUES 2", "TRUNCATE TABLE {t}"]:
        with fails("DELTA_CANNOT_MODIFY_APPEND_ONLY"):
            table.sql(statement)
    table.sql("MERGE INTO {t} USING (SELECT 2 AS a) ON false WHEN NOT MATCHED THEN INSERT *")
    table.sql("OPTIMIZE {t}")
    table.holds((1,), (2,))


@pytest.mark.parametrize(
    ("clause", "condition"),
    [
        ("TBLPROPERTIES (delta.apendOnly = true)", "DELTA_UNKNOWN_CONFIGURATION"),
        ("TBLPROPERTIES (delta.enableRowTracking = true)", "FAVILLA_UNSUPPORTED"),
        ("TBLPROPERTIES (delta.feature.liquid = 'supported')", "FAVILLA_UNSUPPORTED"),
        ("CLUSTER BY (a)", "FAVILLA_UNSUPPORTED"),
        ("PARTITIONED BY (a)", "DELTA_CANNOT_USE_ALL_COLUMNS_FOR_PARTITION"),
    ],
)
def test_a_wrong_definition_is_refused(table, clause, condition):
    with fails(condition):
        table.create("a INT", clause)


def test_optimize_merges_files_in_the_chosen_partitions(table):
    table.write("SELECT id, id % 3 AS p FROM range(0, 99, 1, 4)", by=("p",))
    before = table.rows()
    [(_, metrics)] = table.sql("OPTIMIZE {t} WHERE p < 2")
    assert (metrics.numFilesRemoved, metrics.numFilesAdded) == (8, 2)
    assert not any(action["dataChange"] for action in table.actions("add"))
    table.holds(*before)
    with fails("DELTA_NON_PARTITION_COLUMN_REFERENCE"):
        table.sql("OPTIMIZE {t} WHERE id = 1")


def test_zorder_narrows_the_files_in_each_column(spark, table):
    table.write("SELECT id % 100 AS x, string(100 + id DIV 100) AS y FROM range(10000)")
    size = sum(add["size"] for add in table.actions("add"))
    spark.conf.set("spark.databricks.delta.optimize.maxFileSize", size // 16 + 1)
    table.sql("OPTIMIZE {t} ZORDER BY (x, y)")
    files = [json.loads(add["stats"]) for add in table.actions("add")]
    assert len(files) > 12
    for name, value in [("x", 10), ("y", "110")]:
        holding = [f for f in files if f["minValues"][name] <= value <= f["maxValues"][name]]
        assert len(holding) <= len(files) // 2
    assert table.sql("SELECT count(DISTINCT x, y), count(*) FROM {t}") == [(10000, 10000)]


def test_vacuum_keeps_what_is_needed(spark, table):
    table.create("a INT", "TBLPROPERTIES (delta.enableDeletionVectors = true)", "0")
    [old] = table.actions("add")
    table.write("SELECT int(id) AS a FROM range(0, 3, 1, 1)", "overwrite")
    table.sql("DELETE FROM {t} WHERE a = 1")
    inner = Table(spark, table.folder / "inner").create("b INT", values="1")
    with fails("DELTA_VACUUM_RETENTION_PERIOD_TOO_SHORT"):
        table.sql("VACUUM {t} RETAIN 1 HOURS")
    spark.sql(f"VACUUM '{table.path}'")
    assert table.rows(versionAsOf=1) == [(0,)]
    spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", False)
    [(path,)] = table.sql("VACUUM {t} RETAIN 0 HOURS DRY RUN")
    assert Path(path).name == old["path"]
    table.sql("VACUUM {t} RETAIN 0 HOURS")
    with fails("FAVILLA_DELTA_RESTORE_LACKS_FILE"):
        table.sql("RESTORE TABLE {t} TO VERSION AS OF 1")
    table.holds((0,), (2,))
    inner.holds((1,))
    table.sql("REORG TABLE {t} APPLY (PURGE)")
    assert "deletionVector" not in table.actions("add")[0]


def test_history_and_detail(spark, table):
    table.write("SELECT 1 AS a, 2 AS p", by=("p",), userMetadata="first")
    table.sql("UPDATE {t} SET a = 3 WHERE a < 2")
    update, write = spark.sql(f"DESCRIBE HISTORY {table.name}").collect()
    assert (write.version, write.operation, write.userMetadata) == (0, "WRITE", "first")
    assert update.operationParameters == {"predicate": '["a < 2"]'}
    assert update.operationMetrics["numUpdatedRows"] == "1"
    assert next(iter(deltalake.DeltaTable(table.path).history()))["operation"] == "UPDATE"
    detail = spark.sql(f"DESCRIBE DETAIL {table.name}").first()
    assert (detail.numFiles, detail.partitionColumns, detail.minWriterVersion) == (1, ["p"], 2)
