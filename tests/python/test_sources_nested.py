"""Reads only the used fields of nested columns, and gives the same rows as reading them all."""

import random
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

RULES = "read_fields_as_columns,prune_nested_fields"
POINT = pa.struct([("x", pa.int32()), ("label", pa.string()), ("y", pa.float64())])
STOP = pa.struct([("name", pa.string()), ("at", POINT), ("tags", pa.list_(POINT))])
SCHEMA = pa.schema(
    [
        ("id", pa.int64()),
        ("a", STOP),
        ("b", pa.struct([("stops", pa.list_(STOP)), ("flag", pa.bool_()), ("p", POINT)])),
        ("c", pa.map_(pa.string(), STOP)),
    ]
)


def random_value(of, draw):
    if draw.random() < 0.2:
        return None
    if pa.types.is_struct(of):
        return {field.name: random_value(field.type, draw) for field in of}
    if pa.types.is_map(of):
        return [(key, random_value(of.item_type, draw)) for key in "pq"[: draw.randrange(3)]]
    if pa.types.is_list(of):
        return [random_value(of.value_type, draw) for _ in range(draw.randrange(3))]
    number = draw.randrange(5)
    return {pa.string(): f"s{number}", pa.bool_(): number < 2}.get(of, number)


def random_access(text, of, draw):
    """An expression that reaches some way into a value, and its type."""
    while draw.random() < 0.88:
        if pa.types.is_struct(of):
            field = of.field(draw.randrange(of.num_fields))
            text, of = f"{text}.{field.name}", field.type
        elif pa.types.is_map(of):
            if draw.random() < 0.5:
                text, of = f"{text}['p']", of.item_type
            else:
                text, of = f"map_values({text})", pa.list_(of.item_type)
        elif pa.types.is_list(of) and pa.types.is_struct(of.value_type) and draw.random() < 0.5:
            field = of.value_type.field(draw.randrange(of.value_type.num_fields))
            text, of = f"{text}.{field.name}", pa.list_(field.type)
        elif pa.types.is_list(of):
            text = draw.choice([f"get({text}, 0)", f"try_element_at({text}, -1)"])
            of = of.value_type
    return text, of


def random_query(draw):
    columns = [(field.name, field.type) for field in SCHEMA][1:]
    query = "SELECT * FROM t"
    for step in range(draw.randrange(4)):
        text, of = random_access(*draw.choice(columns), draw)
        name = f"v{step}"
        if pa.types.is_list(of) and draw.random() < 0.7:
            explode = draw.choice(["explode", "explode_outer"])
            query = f"SELECT *, {explode}({text}) AS {name} FROM ({query})"
            columns.append((name, of.value_type))
        elif of == pa.int32():
            query = f"SELECT * FROM ({query}) WHERE {text} {draw.choice(['= 1', '> 2', '<=> 0'])}"
        elif draw.random() < 0.3:
            query = f"SELECT * FROM ({query}) WHERE {text} IS {draw.choice(['', 'NOT'])} NULL"
        elif draw.random() < 0.4:
            query = f"SELECT q.* FROM range(50) r LEFT JOIN ({query}) q ON r.id = q.id * 2"
        elif draw.random() < 0.2:
            query = f"({query}) UNION ALL ({query})"
        else:
            query = f"SELECT *, {text} AS {name} FROM ({query}) ORDER BY id LIMIT 10000"
            columns.append((name, of))
    items = [random_access(*draw.choice(columns), draw) for _ in range(draw.randint(1, 3))]
    forms = ["{}", "{}", "{}", "{} IS NULL"]
    texts = [draw.choice(forms + ["size({})"] * pa.types.is_list(of)).format(t) for t, of in items]
    fields = ", ".join(f"{text} AS c{n}" for n, text in enumerate(texts))
    return f"SELECT to_json(struct(id, {fields})) FROM ({query})"


@pytest.fixture
def table(spark, tmp_path):
    draw = random.Random(1)
    rows = [{f.name: random_value(f.type, draw) for f in SCHEMA} | {"id": n} for n in range(60)]
    pq.write_table(pa.Table.from_pylist(rows, SCHEMA), tmp_path / "t", row_group_size=7)
    return spark.read.parquet(str(tmp_path / "t"))


@pytest.mark.parametrize(("format", "queries"), [("parquet", 70), ("json", 20), ("orc", 20)])
def test_pruning_changes_no_row(spark, table, tmp_path, format, queries):
    if format != "parquet":
        table.write.format(format).save(str(tmp_path / format))
        table = spark.read.format(format).schema(table.schema).load(str(tmp_path / format))
    table.createTempView("t")
    draw = random.Random(format)
    texts = [random_query(draw) for _ in range(queries)]
    pruned = [sorted(spark.sql(text).collect()) for text in texts]
    spark.conf.set("spark.sql.optimizer.excludedRules", RULES)
    for text, rows in zip(texts, pruned, strict=True):
        assert sorted(spark.sql(text).collect()) == rows, text


def plan(df):
    return df._explain_string()


@pytest.mark.parametrize(
    ("items", "read"),
    [
        (["a.at.x"], "struct<a:struct<at:struct<x:int>>>"),
        (["b.stops.at.y"], "struct<b:struct<stops:array<struct<at:struct<y:double>>>>>"),
        (["c['p'].name"], "struct<c:map<string,struct<name:string>>>"),
        (["size(a.tags)"], "struct<a:struct<tags:array<struct<x:int>>>>"),
    ],
)
def test_the_scan_reads_only_what_is_used(table, items, read):
    assert re.search(r"ReadSchema: (\S+)", plan(table.selectExpr(*items)))[1] == read


def test_fields_of_exploded_elements_are_pruned(table):
    names = table.selectExpr("explode(b.stops) stop").select("stop.name")
    assert "ReadSchema: struct<b:struct<stops:array<struct<name:string>>>>" in plan(names)


def test_statistics_of_a_field_skip_row_groups(spark, tmp_path):
    path = tmp_path / "data"
    rows = pa.table({"s": [{"n": n, "text": str(n)} for n in range(200)]})
    pq.write_table(rows, path, row_group_size=100, use_dictionary=False)
    content, second = bytearray(path.read_bytes()), pq.read_metadata(path).row_group(1).column(0)
    content[second.data_page_offset : second.data_page_offset + 40] = b"\xff" * 40
    path.write_bytes(content)
    found = spark.read.parquet(str(path)).where("s.n = 7")
    assert "PushedFilters: [EqualTo(s.n,7)]" in plan(found)
    assert [row.s.text for row in found.collect()] == ["7"]


def test_a_struct_whose_wanted_fields_are_all_missing_is_still_there(spark, tmp_path):
    pq.write_table(pa.table({"s": [{"a": 1}, None]}), tmp_path / "data")
    df = spark.read.schema("s struct<a:long, b:int>").parquet(str(tmp_path / "data"))
    assert df.selectExpr("s IS NULL", "s.b").collect() == [(False, None), (True, None)]
