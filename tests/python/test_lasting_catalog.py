"""The catalog that outlives an application, and the catalogs that we refuse to stand in for."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from pyspark.errors import PySparkException
from pyspark.sql.connect.session import SparkSession

from scripts import servers

HIVE = "spark.sql.catalogImplementation=hive"
DEFINITIONS = [
    "CREATE DATABASE shop COMMENT 'The shop' WITH DBPROPERTIES (team = 'sales')",
    """CREATE TABLE shop.orders (
        id int COMMENT 'The key', name string COLLATE de_CI, code varchar(3) DEFAULT 'new',
        lines array<struct<price: decimal(9, 2), due: timestamp_ntz>>, day date
    ) USING parquet PARTITIONED BY (day) TBLPROPERTIES (tier = 'gold')""",
    "ALTER TABLE shop.orders ADD PARTITION (day = '2024-02-29')",
    "SET spark.sql.ansi.enabled = false",
    "CREATE VIEW shop.lenient (n) AS SELECT int('x')",
    "CREATE FUNCTION shop.scaled(x string, factor int DEFAULT 2) RETURNS long "
    "RETURN int(x) * factor",
    "CREATE FUNCTION shop.twice(n int) RETURNS TABLE (i long) RETURN SELECT n UNION ALL SELECT n",
]


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (
        "SPARK_HOME",
        "SPARK_CONF_DIR",
        "HADOOP_CONF_DIR",
        "YARN_CONF_DIR",
        "HIVE_CONF_DIR",
    ):
        monkeypatch.delenv(name, raising=False)


@contextmanager
def application(*settings):
    with servers.favilla(
        arguments=[f"--conf={setting}" for setting in settings], folder=Path.cwd()
    ) as server:
        spark = SparkSession.builder.remote(server.url).create()
        try:
            yield spark
        finally:
            spark.stop()


def rows(spark, query):
    return sorted(tuple(row) for row in spark.sql(query).collect())


def check_definitions(spark):
    assert spark.catalog.getDatabase("shop").description == "The shop"
    assert [row[:3] for row in spark.sql("DESCRIBE shop.orders").take(5)] == [
        ("id", "int", "The key"),
        ("name", "string collate de_CI", None),
        ("code", "varchar(3)", None),
        ("lines", "array<struct<price:decimal(9,2),due:timestamp_ntz>>", None),
        ("day", "date", None),
    ]
    assert "DEFAULT 'new'" in spark.sql("SHOW CREATE TABLE shop.orders").first()[0]
    assert rows(spark, "SHOW TBLPROPERTIES shop.orders") == [("tier", "gold")]
    assert rows(spark, "SHOW PARTITIONS shop.orders") == [("day=2024-02-29",)]
    assert rows(spark, "SELECT n FROM shop.lenient") == [(None,)]
    assert rows(spark, "SELECT shop.scaled('4'), shop.scaled('x', 3)") == [(8, None)]
    assert rows(spark, "SELECT i, typeof(i) FROM shop.twice(3)") == [(3, "bigint")] * 2


def test_definitions_and_rows_outlive_the_application():
    with application(HIVE) as spark:
        for statement in DEFINITIONS:
            spark.sql(statement)
        spark.range(3).write.saveAsTable("numbers")
    with application(HIVE) as spark:
        check_definitions(spark)
        assert spark.table("numbers").count() == 3
        spark.sql("DROP DATABASE shop CASCADE")
        spark.sql("CREATE DATABASE shop")
        assert (
            rows(spark, "SHOW TABLES IN shop") == rows(spark, "SHOW USER FUNCTIONS IN shop") == []
        )
    with application() as spark:
        assert not spark.catalog.tableExists("numbers")


def test_a_catalog_of_format_1_opens_whole():
    Path("old").mkdir()
    with closing(sqlite3.connect("old/catalog.sqlite")) as file:
        file.executescript(Path(__file__).with_name("catalog_format_1.sql").read_text())
    with application("spark.favilla.catalog.path=old") as spark:
        check_definitions(spark)


def test_applications_share_a_catalog():
    def race(spark):
        wins = 0
        for n in range(10):
            spark.sql(f"INSERT INTO log PARTITION (n = {n}) VALUES (1)")
            try:
                spark.range(5).write.saveAsTable(f"t{n}")
                wins += 1
            except PySparkException as error:
                assert error.getCondition() == "TABLE_OR_VIEW_ALREADY_EXISTS"
        return wins

    with application(HIVE) as first, application(HIVE) as second:
        first.sql("CREATE TABLE log (x int, n int) USING parquet PARTITIONED BY (n)")
        log = second.table("log")
        assert log.count() == 0
        with ThreadPoolExecutor() as pool:
            assert sum(pool.map(race, [first, second])) == 10
        first.sql("INSERT INTO log VALUES (1, 99)")
        assert log.count() == 21
        assert {second.table(f"t{n}").count() for n in range(10)} == {5}


def test_a_hive_table_keeps_the_partitions_that_an_overwrite_leaves_out():
    with application(HIVE) as spark:
        spark.sql("CREATE TABLE t (x int) PARTITIONED BY (p int) STORED AS PARQUET")
        spark.sql("INSERT INTO t VALUES (1, 1), (2, 2)")
        spark.sql("INSERT OVERWRITE t PARTITION (p) VALUES (3, 2)")
        assert rows(spark, "TABLE t") == [(1, 1), (3, 2)]
        with pytest.raises(PySparkException, match="needs Hive"):
            spark.sql("CREATE TABLE u (x int) STORED AS TEXTFILE")


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("PRAGMA application_id = 1178687049; PRAGMA user_version = 2", "has format 2"),
        ("CREATE TABLE theirs (x)", "another program's"),
        (None, "not a database"),
    ],
)
def test_a_file_that_we_cannot_read_is_named_and_left_alone(script, cause):
    path = Path("favilla_catalog/catalog.sqlite")
    path.parent.mkdir()
    if script:
        with closing(sqlite3.connect(path)) as file:
            file.executescript(script)
    else:
        path.write_text("id,name\n" * 100)
    before = path.read_bytes()
    with application(HIVE) as spark:
        with pytest.raises(PySparkException, match=f"catalog.sqlite .*{cause}"):
            spark.catalog.tableExists("t")
        assert spark.range(2).count() == 2
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("sign", "cause"),
    [
        ("spark.hadoop.hive.metastore.uris=thrift://localhost:1", "hive.metastore.uris"),
        ("spark.hadoop.hive.metastore.client.factory.class=a.Factory", "Glue"),
        ("spark.sql.catalog.spark_catalog=org.apache.iceberg.spark.SparkSessionCatalog", "iceberg"),
        ("metastore_db", "metastore_db"),
        ("hive-site.xml", "hive-site.xml"),
    ],
)
def test_another_catalog_is_refused_by_name(sign, cause, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", ".")
    if "=" not in sign:
        Path(sign).touch()
    with application(HIVE, sign if "=" in sign else HIVE) as spark:
        spark.range(2).createTempView("v")
        assert spark.table("v").count() == 2
        for needs_it in (
            spark.catalog.listTables,
            lambda: spark.catalog.tableExists("sales.orders"),
        ):
            with pytest.raises(PySparkException, match=cause):
                needs_it()
    assert not Path("favilla_catalog").exists()


def test_a_second_catalog_is_refused_and_leaves_ours_alone():
    with application("spark.sql.catalog.lake=org.apache.iceberg.spark.SparkCatalog") as spark:
        assert spark.catalog.listTables() == []
        for statement in ("TABLE lake.sales.orders", "SHOW TABLES IN lake", "SET CATALOG lake"):
            with pytest.raises(PySparkException, match=r"iceberg.*spark\.sql\.catalog\.lake"):
                spark.sql(statement).collect()
