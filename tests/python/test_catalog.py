"""Tables through the DataFrame API, what happens to their folders, and several sessions at once."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyspark.errors import PySparkException

from tests.sqltest import runner


@pytest.fixture
def database(spark, tmp_path):
    name = f"db_{uuid.uuid4().hex}"
    spark.sql(f"CREATE DATABASE {name} LOCATION '{tmp_path}/db'")
    spark.catalog.setCurrentDatabase(name)
    yield name
    spark.sql(f"DROP DATABASE IF EXISTS {name} CASCADE")


def rows(frame):
    return sorted(tuple(row) for row in frame.collect())


@pytest.mark.client(4, 2)
def test_save_modes_and_insert_into(spark, database):
    first = spark.createDataFrame([(1, "a")], "k int, v string")
    first.write.partitionBy("k").saveAsTable("t")
    with pytest.raises(PySparkException, match="TABLE_OR_VIEW_ALREADY_EXISTS"):
        first.write.saveAsTable("t")
    first.write.mode("ignore").saveAsTable("t")
    first.write.partitionBy("k").mode("append").saveAsTable("t")
    spark.createDataFrame([("b", 2)], "x string, y int").write.insertInto("t")
    assert rows(spark.table("t")) == [("a", 1), ("a", 1), ("b", 2)]
    spark.range(1).write.format("json").mode("overwrite").saveAsTable("t")
    assert rows(spark.table("t")) == [(0,)]
    spark.range(2).writeTo("u").using("csv").tableProperty("k", "v").create()
    assert rows(spark.table("u")) == [(0,), (1,)]
    assert spark.catalog.getTableProperties("u") == {"k": "v"}


@pytest.mark.client(4, 2)
def test_the_catalog_api_describes_tables(spark, database, tmp_path):
    frame = spark.createDataFrame([(1, "a")], "k int, v string")
    frame.write.partitionBy("k").parquet(f"{tmp_path}/files")
    catalog = spark.catalog
    assert catalog.createTable("e", path=f"{tmp_path}/files", description="about").count() == 0
    catalog.recoverPartitions("e")
    assert [part.partition for part in catalog.listPartitions("e")] == ["k=1"]
    assert [(c.name, c.isPartition) for c in catalog.listColumns("e")] == [
        ("v", False),
        ("k", True),
    ]
    table = catalog.getTable(f"{database}.e")
    assert (table.namespace, table.description, table.tableType) == (
        [database],
        "about",
        "EXTERNAL",
    )
    spark.sql("CREATE VIEW v AS SELECT * FROM e")
    assert [view.name for view in catalog.listViews()] == ["v"]
    assert [table.name for table in catalog.listTables(database)] == ["e", "v"]
    assert catalog.getDatabase(database).locationUri == f"file:{tmp_path}/db"
    assert catalog.tableExists("e") and not catalog.tableExists("e", "default")


def test_a_view_of_a_data_frame_sees_later_inserts(spark, database):
    spark.sql("CREATE TABLE t AS SELECT 1 AS a")
    spark.sql("SELECT a, (SELECT max(a) FROM t) FROM t").createTempView("v")
    spark.sql("INSERT INTO t VALUES (2)")
    assert rows(spark.table("v")) == [(1, 2), (2, 2)]


def test_a_failed_overwrite_keeps_the_table(spark, database):
    spark.range(2).write.saveAsTable("t")
    with pytest.raises(PySparkException, match="DIVIDE_BY_ZERO"):
        spark.range(2).selectExpr("1 / id AS q").write.mode("overwrite").saveAsTable("t")
    assert rows(spark.table("t")) == [(0,), (1,)]


def test_dropping_removes_only_the_folders_of_managed_tables(spark, database, tmp_path):
    precious = [tmp_path / "db" / "taken" / "a", tmp_path / "moved" / "a", tmp_path / "part" / "a"]
    for file in precious:
        file.parent.mkdir()
        file.write_text("keep")
    with pytest.raises(PySparkException, match="LOCATION_ALREADY_EXISTS"):
        spark.sql("CREATE TABLE taken (a INT)")
    spark.sql("CREATE TABLE t PARTITIONED BY (p) AS SELECT 1 AS a, '..' AS p")
    spark.sql(f"ALTER TABLE t ADD PARTITION (p = 'x') LOCATION '{tmp_path}/part'")
    spark.sql("ALTER TABLE t DROP PARTITION (p = 'x'), PARTITION (p = '..')")
    spark.sql(f"ALTER TABLE t SET LOCATION '{tmp_path}/moved'")
    (tmp_path / "db" / "t" / "link").symlink_to(tmp_path / "part")
    spark.sql(f"DROP DATABASE {database} CASCADE")
    assert not (tmp_path / "db" / "t").exists()
    assert [file.read_text() for file in precious] == ["keep"] * 3


def test_an_overwrite_cannot_take_other_tables_with_it(spark, database, tmp_path):
    spark.sql("CREATE TABLE t AS SELECT 1 AS a")
    spark.sql(f"CREATE TABLE above (a INT) LOCATION '{tmp_path}/db'")
    for target in ["above", f"DIRECTORY '{tmp_path}' USING csv"]:
        with pytest.raises(PySparkException, match="FAVILLA_SHARED_LOCATION"):
            spark.sql(f"INSERT OVERWRITE {target} VALUES (2)")
    assert rows(spark.table("t")) == [(1,)]


@pytest.mark.client(4, 2)
def test_sessions_that_race_lose_nothing(spark, database, server_url):
    def work(worker):
        with runner.session(server_url) as session:
            session.sql(f"USE {database}")
            session.sql("CREATE TABLE IF NOT EXISTS t PARTITIONED BY (p) AS SELECT 0 AS a, -1 AS p")
            for step in range(5):
                session.sql(f"INSERT INTO t VALUES ({step}, {worker})")
                session.sql(f"ALTER TABLE t SET TBLPROPERTIES (k{worker}_{step} 1)")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    expected = [(0, -1)] + [(step, worker) for step in range(5) for worker in range(4)]
    assert rows(spark.table("t")) == expected
    assert len(spark.catalog.getTableProperties("t")) == 20
