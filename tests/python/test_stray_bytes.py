"""Strings that are not UTF-8, on their way to files and to the client."""

import pytest

BYTES = ["61FF80", "EFBFBD", "F48FBBBF", "FE"]


@pytest.fixture
def strings(spark):
    rows = ", ".join(f"(X'{each}')" for each in BYTES)
    return spark.sql(f"SELECT string(b) AS value FROM VALUES {rows} t(b)")


@pytest.mark.parametrize("format", ["text", "parquet", "orc"])
def test_files_keep_the_bytes(spark, strings, tmp_path, format):
    strings.write.format(format).save(str(tmp_path / "out"))
    read = spark.read.format(format).load(str(tmp_path / "out"))
    assert sorted(row[0] for row in read.selectExpr("hex(value)").collect()) == BYTES
    assert read.where("value = string(X'61FF80')").count() == 1


@pytest.mark.parametrize("format", ["csv", "json"])
def test_formats_of_characters_get_replacements(strings, tmp_path, format):
    strings.where("value LIKE 'a%'").write.format(format).save(str(tmp_path / "out"))
    written = b"".join(part.read_bytes() for part in (tmp_path / "out").glob("part-*"))
    assert "a\ufffd\ufffd" in written.decode()


def test_the_client_gets_replacements(strings):
    expected = [bytes.fromhex(each).decode(errors="replace") for each in BYTES]
    assert [row[0] for row in strings.collect()] == expected
    assert [row[0][0] for row in strings.selectExpr("array(value)").collect()] == expected


def test_a_private_code_point_from_the_client_stays_itself(spark):
    frame = spark.createDataFrame([("\U0010feff",)], "s string")
    assert tuple(frame.selectExpr("s", "hex(s)").first()) == ("\U0010feff", "F48FBBBF")
    assert frame.where(frame.s == "\U0010feff").count() == 1
