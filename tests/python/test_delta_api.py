"""The package `delta`, and the settings with which programs ask for it."""

import sys

import pytest

USUAL_START = """
    from delta import *
    from delta.tables import *

    catalog = "org.apache.spark.sql.delta.catalog.DeltaCatalog"
    packages = ["org.apache.hadoop:hadoop-aws:3.4.1"]
    builder = (
        SparkSession.builder.master("local[2]")
        .config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
        .config("spark.sql.catalog.spark_catalog", catalog)
    )
    spark = configure_spark_with_delta_pip(builder, packages).getOrCreate()

    def rows(table):
        return sorted(map(tuple, table.toDF().collect()))
"""
PACKAGES = "io.delta:delta-spark_2.13:4.0.0,org.apache.spark:spark-avro_2.13:4.0.0"


def test_a_table_at_a_path(favilla):
    job = """
    assert not DeltaTable.isDeltaTable(spark, "t")
    spark.range(4).withColumn("v", F.lit("old")).write.format("delta").save("t")
    assert DeltaTable.isDeltaTable(spark, "t")
    table = DeltaTable.forPath(spark, "t")
    table.delete("id = 0")
    table.update(table.toDF()["id"] == 1, {"v": F.upper("v")})
    new = spark.createDataFrame([(2, "new"), (4, "new"), (5, "skipped")], "id LONG, v STRING")
    counts = (
        table.alias("t").merge(new.alias("s"), "t.id = s.id")
        .whenMatchedUpdate(set={"t.v": "concat(t.v, s.v)"})
        .whenNotMatchedInsertAll(F.col("s.v") == "new")
        .whenNotMatchedBySourceDelete("id = 3")
        .execute()
    )
    assert tuple(counts.first()) == (3, 1, 1, 1)
    assert rows(table) == [(1, "OLD"), (2, "oldnew"), (4, "new")]
    table.merge(new, table.toDF().id == new.id).whenMatchedUpdate(set={"v": new.v}).execute()
    assert rows(table) == [(1, "OLD"), (2, "new"), (4, "new")]
    assert [row.operation for row in table.history(3).collect()] == ["MERGE", "MERGE", "UPDATE"]
    table.optimize().executeZOrderBy("id")
    assert table.detail().first().numFiles == 1
    table.restoreToVersion(0)
    table.vacuum()
    assert len(rows(table)) == 4
    """
    favilla.lines("submit", "--packages", PACKAGES, favilla.script(USUAL_START + job))


def test_builders_and_exceptions(favilla):
    job = """
    from delta.exceptions import ConcurrentTransactionException, MetadataChangedException
    from pyspark.sql.types import IntegerType

    table = (
        DeltaTable.createIfNotExists(spark).tableName("events")
        .addColumns(StructType([StructField("a", IntegerType(), False)]))
        .addColumn("b", "INT", generatedAlwaysAs="a % 2", comment="it's ${odd}")
        .partitionedBy("b").property("delta.appendOnly", "false").comment("all").execute()
    )
    spark.sql("INSERT INTO events (a) VALUES (3)")
    assert rows(DeltaTable.forName(spark, "events")) == [(3, 1)]
    assert table.toDF().schema["b"].metadata == {"comment": "it's ${odd}"}
    table.addFeatureSupport("deletionVectors")
    assert table.detail().first().minReaderVersion == 3

    spark.range(2).write.parquet("plain")
    assert rows(DeltaTable.convertToDelta(spark, "parquet.`./plain`")) == [(0,), (1,)]
    assert rows(DeltaTable.replace().location("plain").addColumn("c", "INT").execute()) == []

    @F.udf("int")
    def replace_table(n):
        import shutil
        shutil.rmtree(log, ignore_errors=True)
        return n

    log = __import__("os").path.abspath("plain/_delta_log")
    try:
        spark.range(1).select(replace_table("id").alias("c")).write.save("plain", "delta", "append")
        raise SystemExit("The write went into a table that was deleted.")
    except MetadataChangedException as error:
        assert not isinstance(error, ConcurrentTransactionException)
    """
    favilla.lines("run", favilla.script(USUAL_START + job))


@pytest.mark.parametrize("first", ["", "from delta import DeltaTable;"])
def test_an_installed_delta_spark_gives_way(favilla, first):
    favilla.write("delta/__init__.py", "class DeltaTable:\n  @classmethod\n  def forPath(cls): ...")
    favilla.write("delta/pip_utils.py", "")
    last = "" if first else "from delta import DeltaTable;"
    code = (
        f"{first} import favilla; favilla.activate(); {last} print(DeltaTable.forPath.__module__)"
    )
    assert favilla.lines("-c", code.strip(), program=sys.executable) == ["favilla._delta.tables"]


def test_a_module_of_the_program_keeps_its_name(favilla):
    favilla.write("delta.py", "OWN = 1")
    assert favilla.lines("run", favilla.script("import delta; print(delta.OWN)")) == ["1"]


def test_other_extensions_are_refused(favilla):
    flag = "spark.sql.extensions=org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"
    job = favilla.script("SparkSession.builder.getOrCreate()")
    assert "IcebergSparkSessionExtensions" in favilla.failure("submit", "--conf", flag, job)
