"""What each function's and setting's one definition promises."""

import re

import pytest
from pyspark.errors import PySparkException
from pyspark.sql.connect.session import SparkSession

from scripts import servers

EXAMPLE = re.compile(r"(SELECT .*?); -- ([^\n]*)", re.DOTALL)


def test_the_examples_of_every_function_hold(spark):
    examples = set()
    for (name,) in spark.sql("SHOW FUNCTIONS").collect():
        description = spark.sql(f"DESCRIBE FUNCTION EXTENDED `{name}`").collect()
        examples.update(EXAMPLE.findall(description[-1][0]))
    assert len(examples) > 200

    def answer(query):
        try:
            df = spark.sql(query)
            names = [f"c{at}" for at in range(len(df.columns))]
            rows = df.toDF(*names).selectExpr(*(f"string({name})" for name in names)).collect()
        except PySparkException as error:
            return error.getCondition()
        return ", ".join("NULL" if value is None else value for row in rows for value in row)

    wrong = {query: (want, got) for query, want in examples if (got := answer(query)) != want}
    assert wrong == {}


def test_a_setting_that_we_would_ignore_is_refused(spark):
    spark.conf.set("spark.sql.legacy.integerGroupingId", "FALSE")
    with pytest.raises(PySparkException, match=r"does not support .*integerGroupingId=true"):
        spark.conf.set("spark.sql.legacy.integerGroupingId", "true")


def test_hive_support_works_until_the_metastore_is_needed():
    with servers.favilla(arguments=["--conf", "spark.sql.catalogImplementation=hive"]) as server:
        spark = SparkSession.builder.remote(server.url).create()
        spark.range(2).createTempView("v")
        assert spark.table("v").count() == 2
        for needs_it in (lambda: spark.table("sales.orders").count(), spark.catalog.listTables):
            with pytest.raises(PySparkException, match="Hive metastore"):
                needs_it()
        spark.stop()
