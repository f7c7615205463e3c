"""Steps of everyday jobs, with the results that Spark gives."""

import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F


def rows(df):
    return [tuple(row) for row in df.collect()]


def written_text(folder):
    return "".join(path.read_text() for path in sorted(folder.glob("part-*")))


def test_the_largest_csv_file_names_the_columns(spark, tmp_path):
    (tmp_path / "1.csv").write_text("a,b\n1,2\n")
    (tmp_path / "2.csv").write_text("a,b,added\n3,4,5\n")
    df = spark.read.csv(str(tmp_path), header=True)
    assert df.columns == ["a", "b", "added"]
    assert rows(df.orderBy("a")) == [("1", "2", None), ("3", "4", "5")]


def test_empty_files_are_a_table_without_columns(spark, tmp_path):
    (tmp_path / "part-0").touch()
    for df in [spark.read.json(str(tmp_path)), spark.read.csv(str(tmp_path), header=True)]:
        assert (df.columns, df.collect(), df.count()) == ([], [], 0)


def test_csv_has_no_line_for_a_lone_null(spark, tmp_path):
    df = spark.createDataFrame([("a",), (None,), ("",)], "s string")
    df.coalesce(1).write.csv(str(tmp_path / "out"))
    assert written_text(tmp_path / "out") == 'a\n""\n'


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"emptyValue": "E", "quoteAll": True}, '"E"\n""\n'),
        ({"emptyValue": "", "quoteAll": True}, '""\n""\n'),
        ({"emptyValue": "a,b", "nullValue": '""'}, '"a,b"\n""\n'),
    ],
)
def test_csv_quotes_the_markers_of_empty_and_null(spark, tmp_path, options, expected):
    df = spark.createDataFrame([("",), (None,)], "s string")
    df.coalesce(1).write.csv(str(tmp_path / "out"), **options)
    assert written_text(tmp_path / "out") == expected


@pytest.mark.parametrize("schema", ["id: int, tags: array<string>", "id:int, tags array<string>"])
def test_a_schema_may_have_colons(spark, schema):
    df = spark.createDataFrame([(1, ["a"])], schema)
    assert df.schema.simpleString() == "struct<id:int,tags:array<string>>"


def test_csv_spells_binary_as_show_does(spark, tmp_path):
    spark.sql("SELECT X'0061' AS b, CAST(NULL AS BINARY) AS n").write.csv(str(tmp_path / "out"))
    assert written_text(tmp_path / "out") == "[00 61],\n"
    read = spark.read.csv(str(tmp_path / "out"), schema="b binary, n binary")
    assert rows(read) == [(b"[00 61]", None)]


def test_a_map_from_json_is_named_entries(spark):
    df = spark.range(1).select(F.from_json(F.lit('{"k": 1}'), "map<string, int>"))
    assert df.columns == ["entries"]


def test_a_dictionary_translates_a_column(spark):
    names = {float(n): f"n{n}" for n in range(20)} | {float("nan"): "nan"}
    lookup = F.create_map(*[F.lit(part) for entry in names.items() for part in entry])
    keys = [-0.0, 19.0, 20.0, float("nan"), None] * 20
    df = spark.createDataFrame([(key,) for key in keys], "k double").coalesce(1)
    assert rows(df.select(lookup[df.k])) == [("n0",), ("n19",), (None,), ("nan",), (None,)] * 20


def test_character_classes_clean_text_in_any_script(spark):
    df = spark.createDataFrame([("(12) 3-4",), ("é1  ß\t2\n",), ("",)], "s string")
    cleaned = [F.regexp_replace("s", r"\D", ""), F.regexp_replace("s", "[^a-z0-9]+", "_")]
    assert rows(df.select(*cleaned, F.split("s", r"\s+"))) == [
        ("1234", "_12_3_4", ["(12)", "3-4"]),
        ("12", "_1_2_", ["é1", "ß", "2", ""]),
        ("", "", [""]),
    ]


def test_events_fall_into_sessions_across_batches(spark):
    # Each of 7 users has runs of 10 events, with an hour between runs.
    second = F.expr("id div 7 + id div 70 * 3600")
    events = spark.range(0, 21_000, 1, 3).select((F.col("id") % 7).alias("user"), second.alias("t"))
    by_user = Window.partitionBy("user").orderBy("t")
    starts = F.coalesce(F.col("t") - F.lag("t").over(by_user) > 1800, F.lit(True)).cast("int")
    sessions = events.withColumn("session", F.sum(starts).over(by_user))
    sizes = sessions.groupBy("user", "session").agg(F.count("*").alias("events"))
    assert rows(sizes.groupBy("events").count()) == [(10, 2100)]


@pytest.mark.parametrize("folders", [5, 100])
def test_a_sorted_task_writes_one_ordered_file_in_each_folder(spark, tmp_path, folders):
    text = "concat(repeat('x', 40), id * 7919 % 60000) AS s"
    df = spark.range(0, 60_000, 1, 1).selectExpr(f"id % {folders} AS part", text)
    df.sortWithinPartitions("part", "s").write.partitionBy("part").parquet(str(tmp_path / "out"))
    assert len(list(tmp_path.glob("out/*/*.parquet"))) == folders
    expected = sorted("x" * 40 + str(n * 7919 % 60_000) for n in range(3, 60_000, folders))
    assert [row.s for row in spark.read.parquet(str(tmp_path / "out/part=3")).collect()] == expected
