"""What each function's and setting's one definition promises."""

import re

import pytest
from pyspark.errors import PySparkException

EXAMPLE = re.compile(r"(SELECT .*?); -- ([^\n]*)", re.DOTALL)


def test_the_examples_of_every_function_hold(spark):
    examples = set()
    for (name,) in spark.sql("SHOW FUNCTIONS").collect():
        description = spark.sql(f"DESCRIBE FUNCTION EXTENDED `{name}`").collect()
        examples.update(EXAMPLE.findall(description[-1][0]))
    assert len(examples) > 200

    def answer(query):
        try:
            rows = spark.sql(query).selectExpr("string(struct(*))").collect()
        except PySparkException as error:
            return error.getCondition()
        return ", ".join(text[1:-1] for (text,) in rows)

    # Examples spell a nested NULL as `show` does, and a cast spells it in lower case.
    answers = {query: answer(query).replace("null", "NULL") for query, _ in examples}
    assert answers == {query: want.replace("null", "NULL") for query, want in examples}


def test_each_setting_is_declared_once_with_its_meaning(spark):
    settings = spark.sql("SET -v").collect()
    keys = [setting.key for setting in settings]
    assert [key for key in keys if keys.count(key) > 1] == []
    assert "overflow" in settings[keys.index("spark.sql.ansi.enabled")].meaning


def test_a_setting_that_we_would_ignore_is_refused(spark):
    spark.conf.set("spark.sql.legacy.doLooseUpcast", "FALSE")
    with pytest.raises(PySparkException, match=r"does not support .*doLooseUpcast=true"):
        spark.conf.set("spark.sql.legacy.doLooseUpcast", "true")
