"""Which column `df["c"]` means, and the methods that add, rename and drop columns."""

import pytest
from pyspark.errors import AnalysisException
from pyspark.sql import functions as F


@pytest.fixture
def people(spark):
    return spark.createDataFrame(
        [(1, None, 30), (2, 1, 20), (3, 1, 10)], "id int, boss int, age int"
    )


def rows(df):
    return sorted(map(tuple, df.collect()), key=repr)


def condition(action):
    with pytest.raises(AnalysisException) as raised:
        action().collect()
    return raised.value.getCondition()


def test_a_frame_joins_one_derived_from_it(people):
    reports = people.groupBy("boss").agg(F.count("*").alias("n"))
    joined = people.join(reports, people.id == reports.boss)
    assert rows(joined.select(people.id, people.boss, reports.boss, reports.n)) == [(1, None, 1, 2)]


def test_aliases_tell_the_sides_of_a_self_join_apart(people):
    staff, bosses = people.alias("staff"), people.alias("bosses")
    joined = staff.join(bosses, staff.boss == bosses.id)
    assert rows(joined.select(staff.age, F.col("bosses.age"), bosses["*"])) == [
        (10, 30, 1, None, 30),
        (20, 30, 1, None, 30),
    ]
    assert joined.drop(bosses.id, staff.boss).columns == ["id", "age", "boss", "age"]


def test_a_column_on_both_sides_is_ambiguous(people):
    young, old = people.filter("age < 25"), people.filter("age > 15")
    assert condition(lambda: young.crossJoin(old).select(people.id)) == "AMBIGUOUS_COLUMN_REFERENCE"
    assert condition(lambda: young.crossJoin(old).select("id")) == "AMBIGUOUS_REFERENCE"


def test_equating_a_column_with_itself_takes_it_from_each_side(people):
    assert people.join(people, people.id == people.id).count() == 3


def test_the_hidden_key_of_a_using_join_is_reachable(spark, people):
    other = spark.createDataFrame([(3,), (4,)], "id int")
    joined = people.join(other, "id", "full")
    assert rows(joined.filter(people.id.isNull()).select("id", people.id, other.id)) == [
        (4, None, 4)
    ]


def test_filter_and_sort_reach_dropped_columns(people):
    ids = people.withColumnRenamed("boss", "manager").select("id").limit(5)
    assert [row.id for row in ids.filter(people.boss == 1).orderBy("age").collect()] == [3, 2]
    assert ids.filter("age > 10").repartition("boss").columns == ["id"]
    assert [row.id for row in ids.distinct().orderBy(people.age).collect()] == [3, 2, 1]
    assert rows(people.drop("age").dropDuplicates(["id"]).filter(people.age < 15)) == [(3, 1)]
    assert condition(lambda: ids.select("age")) == "UNRESOLVED_COLUMN.WITH_SUGGESTION"


def test_a_replaced_or_foreign_column_is_refused(spark, people):
    assert (
        condition(lambda: people.withColumn("id", F.lit(0)).select(people.id))
        == "CANNOT_RESOLVE_DATAFRAME_COLUMN"
    )
    assert condition(lambda: people.select(spark.range(1).id)) == "CANNOT_RESOLVE_DATAFRAME_COLUMN"


def test_columns_are_followed_through_unions_rollups_and_deduplication(people):
    assert rows(people.union(people).select(people.id).distinct()) == [(1,), (2,), (3,)]
    assert rows(people.rollup("boss").count().filter(people.boss == 1)) == [(1, 2)]
    assert rows(people.dropDuplicates(["id"]).select(people.age)) == [(10,), (20,), (30,)]


def test_a_subquery_over_the_same_frame(people):
    assert rows(people.filter(people.age == people.select(F.max("age")).scalar()).select("id")) == [
        (1,)
    ]
    bosses = people.alias("b").filter(
        people.alias("s").filter(F.col("s.boss") == F.col("b.id").outer()).exists()
    )
    assert rows(bosses.select("id")) == [(1,)]


def test_with_columns_replaces_in_place_and_appends(people):
    changed = people.withColumns({"AGE": people.age + 1, "x": F.col("age"), "y": F.col("x") * 2})
    assert changed.columns == ["id", "boss", "AGE", "x", "y"]
    assert rows(changed.filter("id = 1")) == [(1, None, 31, 30, 60)]
    assert rows(people.limit(1).withColumn("id", F.explode(F.array(F.lit(7), F.lit(8))))) == [
        (7, None, 30),
        (8, None, 30),
    ]


def test_renames_apply_in_order_and_keep_metadata(people):
    tagged = people.withMetadata("id", {"unit": "none"}).withColumnsRenamed(
        {"id": "a", "a": "b", "nope": "c"}
    )
    assert tagged.columns == ["b", "boss", "age"]
    assert tagged.toDF("x", "y", "z").schema["x"].metadata == {"unit": "none"}
    assert people.select(people.colRegex("`(BOSS)?+.+`")).drop("nope").columns == ["id", "age"]


def test_fields_are_added_and_dropped_at_depth(spark):
    df = spark.createDataFrame([((1, (2, 3)),), (None,)], "s struct<a:int, b:struct<c:int, d:int>>")
    changed = df.select(
        df.s.withField("b.c", F.lit("x")).dropFields("b.d", "a").withField("e", F.lit(5)).alias("s")
    )
    assert changed.schema.simpleString() == "struct<s:struct<b:struct<c:string>,e:int>>"
    assert rows(changed) == [(None,), ((("x",), 5),)]


def test_a_frame_joined_with_itself_in_a_loop_stays_small(spark):
    df = spark.range(3).withColumn("v", F.lit(1))
    for _ in range(7):
        df = df.join(df.select("id", F.col("v").alias("w")), "id").select(
            "id", (F.col("v") + F.col("w")).alias("v")
        )
    assert rows(df) == [(0, 128), (1, 128), (2, 128)]
