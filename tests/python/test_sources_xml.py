"""XML files. How elements become values is in the SQL tests of `from_xml`."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from pyspark.errors import AnalysisException, PySparkException

SCHEMA = "a int, b string, _corrupt_record string"


@pytest.fixture
def read(spark, tmp_path):
    def read(content, schema=None, **options):
        path = tmp_path / "data.xml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return spark.read.options(**{"rowTag": "r", **options}).xml(str(path), schema=schema)

    return read


def rows(df):
    return [tuple(row) for row in df.collect()]


def test_records_are_the_outermost_row_elements(read):
    df = read(
        '<?xml version="1.0"?>\n<!DOCTYPE x [<!ENTITY e "<r>">]><x><!-- <r><a>9</a></r> -->'
        '<r id="1"><a>1</a></r><rr><a>5</a></rr><g><r><a>2</a><r><a>7</a></r></r></g>'
        '<r/><r id="3" /><![CDATA[<r><a>8</a></r>]]></x>'
    )
    assert df.schema.simpleString() == "struct<_id:bigint,a:bigint,r:struct<a:bigint>>"
    assert rows(df) == [(1, 1, None), (None, 2, (7,)), (None, None, None), (3, None, None)]


def test_the_row_tag_is_required(spark, tmp_path):
    with pytest.raises(AnalysisException, match="XML_ROW_TAG_MISSING"):
        spark.range(1).write.xml(str(tmp_path / "out"))
    with pytest.raises(AnalysisException, match="XML_ROW_TAG_MISSING"):
        spark.read.xml(str(tmp_path)).collect()


def test_options_choose_the_records(read):
    prefixed = '<x xmlns:n="u"><n:r><n:a>1</n:a></n:r><r><n:a>2</n:a></r></x>'
    assert rows(read(prefixed)) == [(2,)]
    assert rows(read(prefixed, ignoreNamespace=True)) == [(1,), (2,)]
    assert rows(read("<r><a>1</a></r>\n<q><a>2</a></q>\n", multiLine=False)) == [(1,), (2,)]
    single = read("<x><r><a>1</a></r></x>", singleVariantColumn="v")
    assert rows(single.selectExpr("to_json(v)")) == [('{"a":1}',)]
    strings = read("<x><r><a>01</a></r></x>", singleVariantColumn="v", inferSchema=False)
    assert rows(strings.selectExpr("to_json(v)")) == [('{"a":"01"}',)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "windows-1252"])
def test_a_document_tells_its_encoding(read, encoding):
    text = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>\r\n<x><r>é€</r></x>'
    assert rows(read(text.encode(encoding))) == [("é€",)]


def test_a_small_malformed_file_reads_as_in_spark(read):
    misfit = "<x><r><a>x</a><b>k</b></r><r><a>3</a></r></x>"
    assert rows(read(misfit, SCHEMA)) == [(None, None, misfit), (3, None, None)]
    assert rows(read(misfit, SCHEMA, mode="DROPMALFORMED")) == [(3, None, None)]
    with pytest.raises(PySparkException, match=r"(?s)data\.xml.*MALFORMED_RECORD"):
        read(misfit, SCHEMA, mode="FAILFAST").collect()
    for broken in ["<r><a>2</b></r><r><a>3</a></r></x>", "</x><r><a>3</a></r>", "<r><a>2</a>"]:
        text = "<x><r><a>1</a></r>" + broken
        assert rows(read(text)) == [(None, 1), (text, None)]


def test_the_legacy_parser_goes_on_after_a_broken_record(read):
    df = read("<r><a>1</a></r><r><a>2</b></r><r><a>3</a></r>", SCHEMA, useLegacyXMLParser=True)
    assert rows(df) == [(1, None, None), (None, None, "<r><a>2</b></r>"), (3, None, None)]


def test_splits_agree_on_records_among_nested_tags_and_comments(spark, read):
    spark.conf.set("spark.sql.files.maxPartitionBytes", 700_001)
    decoys = "<r><a>-1</a></r>" * 3
    record = "<r><a>{}</a><r><r/></r><!--" + decoys + "--><![CDATA[" + "x" * 9000 + "</r>]]></r>\n"
    between = f"<!-- {decoys * 100} -->"
    text = "<x>" + between.join(record.format(n) for n in range(400)) + "<r><a>1</b></r></x>"
    df = read(text, "a int, _corrupt_record string")
    assert df.selectExpr("spark_partition_id()").distinct().count() > 4
    assert sorted(row.a for row in df.where("a IS NOT NULL").collect()) == list(range(400))
    assert rows(df.where("a IS NULL")) == [(None, "<r><a>1</b></r>")]


def test_written_documents_are_spark_s_and_read_back(spark, tmp_path):
    df = spark.range(0, 2, 1, 1).selectExpr(
        "id AS _id", "named_struct('c', array(1, 2), 'd', 'a<€') AS s", "1.50 AS n"
    )
    df.limit(1).write.xml(str(tmp_path / "one"), rowTag="r", rootTag="all v='1'", encoding="ascii")
    assert next(Path(tmp_path / "one").glob("*.xml")).read_text() == (
        '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n<all v="1">\n    <r id="0">\n'
        "        <s>\n            <c>1</c>\n            <c>2</c>\n"
        "            <d>a&lt;&#x20ac;</d>\n        </s>\n        <n>1.50</n>\n    </r>\n</all>"
    )
    df.write.xml(str(tmp_path / "all"), rowTag="r")
    root = ElementTree.parse(next(Path(tmp_path / "all").glob("*.xml"))).getroot()
    assert [(r.get("id"), r.findtext("s/d")) for r in root] == [("0", "a<€"), ("1", "a<€")]
    assert rows(spark.read.xml(str(tmp_path / "all"), rowTag="r", schema=df.schema)) == rows(df)


@pytest.mark.client(4, 2)
def test_a_column_of_strings_reads_as_records(spark):
    texts = ["<r><a>1</a></r>", "<q><a>2</a><b>x</b></q>", "<r><a>"]
    df = spark.read.xml(spark.createDataFrame([(text,) for text in texts], "value string"))
    assert df.columns == ["_corrupt_record", "a", "b"]
    assert rows(df) == [(None, 1, None), (None, 2, "x"), ("<r><a>", None, None)]
