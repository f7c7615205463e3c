"""`badRecordsPath`, which keeps the records that a query leaves out."""

import gzip

import pytest


def kept(spark, folder):
    table = spark.read.json(str(folder)).orderBy("line")
    return [(row.line, row.record, row.reason) for row in table.collect()]


@pytest.mark.parametrize("name", ["data.csv", "data.csv.gz"])
@pytest.mark.parametrize("multi_line", [False, True])
def test_each_record_is_kept_once_whatever_the_queries(spark, tmp_path, name, multi_line):
    content = b"id,n\r\n1,5\r\n\r\n2,five\r\n3\r\n4,8\r\n"
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    reader = spark.read.options(badRecordsPath=str(tmp_path / "bad"), multiLine=multi_line)
    df = reader.csv(str(tmp_path / name), "id int, n int", header=True)
    assert df.count() == 2
    assert [row.id for row in df.select("id").collect()] == [1, 4]
    assert kept(spark, tmp_path / "bad") == [
        (4, "2,five", '"five" in `n` is not of type int'),
        (5, "3", "1 field(s) instead of 2"),
    ]
    assert spark.read.json(str(tmp_path / "bad")).first().path.endswith(str(tmp_path / name))


def test_json_and_xml_records_are_kept(spark, tmp_path):
    (tmp_path / "a.json").write_text('{"a": 1}\n{"a": \n{"a": 3}\n')
    df = spark.read.option("badRecordsPath", str(tmp_path / "j")).json(str(tmp_path / "a.json"))
    assert [tuple(row) for row in df.collect()] == [(1,), (3,)]
    assert kept(spark, tmp_path / "j") == [(2, '{"a": ', "invalid JSON at byte 6")]

    (tmp_path / "a.xml").write_text("<x>\n<r><a>1</a></r>\n<r>\n<a>2</b></r>\n<r><a>3</a></r></x>")
    reader = spark.read.options(badRecordsPath=str(tmp_path / "x"), rowTag="r")
    assert [tuple(row) for row in reader.xml(str(tmp_path / "a.xml")).collect()] == [(1,), (3,)]
    assert [found[:2] for found in kept(spark, tmp_path / "x")] == [(3, "<r>\n<a>2</b></r>")]


def test_lines_and_files_do_not_depend_on_the_splits(spark, tmp_path):
    lines = [f"{'bad' if n % 100 == 7 else n},{'x' * 50_000}\n" for n in range(720)]
    (tmp_path / "data.csv").write_text("".join(lines))
    reader = spark.read.option("badRecordsPath", str(tmp_path / "bad"))
    for split_bytes in ["5m", "23m"]:
        spark.conf.set("spark.sql.files.maxPartitionBytes", split_bytes)
        assert reader.csv(str(tmp_path / "data.csv"), "n int, s string").count() == 712
    assert [line for line, *_ in kept(spark, tmp_path / "bad")] == list(range(8, 720, 100))


def test_an_explicit_mode_still_decides_about_the_rows(spark, tmp_path):
    (tmp_path / "data.csv").write_text("1\nx\n")
    reader = spark.read.options(badRecordsPath=str(tmp_path / "bad"), mode="PERMISSIVE")
    df = reader.csv(str(tmp_path / "data.csv"), "n int")
    assert [row.n for row in df.collect()] == [1, None]
    assert [line for line, *_ in kept(spark, tmp_path / "bad")] == [2]


@pytest.mark.parametrize("name", ["data.json", "data.json.gz"])
@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_a_written_replacement_character_is_not_taken_for_a_bad_byte(spark, tmp_path, name, mark):
    content = mark + b'{"a":"x\xef\xbf\xbd"}\n{"a":"\xff"}\n'
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    df = spark.read.json(str(tmp_path / name)).selectExpr("a", "CAST(_corrupt_record AS BINARY)")
    assert [tuple(row) for row in df.collect()] == [("x\ufffd", None), (None, b'{"a":"\xff"}')]
    df = spark.read.option("badRecordsPath", str(tmp_path / "bad")).json(str(tmp_path / name))
    assert [row.a for row in df.collect()] == ["x\ufffd"]
    assert [found[:2] for found in kept(spark, tmp_path / "bad")] == [(2, '{"a":"\ufffd"}')]
