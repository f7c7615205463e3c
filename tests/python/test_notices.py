"""Messages about files that are probably misread, and how they reach the client."""

import warnings

import pytest
from pyspark.errors import AnalysisException

from favilla._messages import listen

HEADER = {"header": True}
INFER = {"header": True, "inferSchema": True}
SAMPLE = {"samplingRatio": 0.01, "inferSchema": True}
NUMBERS = "".join(f"{n}\n" for n in range(300))


@pytest.fixture
def told(spark, tmp_path, capsys):
    """The messages that reading a file three times prints."""
    listen(spark.client)

    def told(file_format, content, options):
        (tmp_path / "data").write_bytes(content.encode() if isinstance(content, str) else content)
        df = spark.read.load(str(tmp_path / "data"), file_format, **options)
        df.count()
        assert df.collect() == df.collect()
        return capsys.readouterr().err.splitlines()

    return told


@pytest.mark.parametrize(
    ("file_format", "content", "options", "advice"),
    [
        ("csv", "a;b\n1;2\n", HEADER, "option sep"),
        ("csv", "a;b\n1,5;2\n", {"schema": "a double, b int"}, "option sep"),
        ("csv", "Sales\nExported today\na,b\n1,2\n", HEADER, "title above the header"),
        ("csv", "Sales,,\na,b,c\n", HEADER, "title above the header"),
        ("csv", "b,a\n1,2\n", {"schema": "a int, b int", **HEADER}, "option enforceSchema"),
        ("csv", "a,b\n1,2\n", {"schema": "a int, b int"}, "option header"),
        ("csv", "a,b\n1,2\n3,4\n", {"inferSchema": True}, "option header"),
        ("csv", 'a,b\n1,"x\ny"\n', HEADER, "option multiLine"),
        ("csv", 'a,b\n1,"x ""y"" z"\n', HEADER, "option escape"),
        ("csv", "a,é\n".encode("latin-1"), {}, "Set the option encoding"),
        ("csv", "a,b\n1,2\n".encode("utf-16"), {}, "looks like UTF-16"),
        ("csv", "a,é\n", {"encoding": "ISO-8859-1"}, "looks like UTF-8"),
        ("csv", "k,w\n,kg\nx,1\ny,2\n", INFER, "row of units"),
        ("csv", "k,w\nx,1\ny,2\nTotal,3\n", INFER, "row of totals"),
        ("csv", "k;w\nx;1,5\ny;2\n", {"sep": ";", **INFER}, "option locale"),
        ("csv", "k,d\nx,31/01/2024\ny,01/02/2024\n", INFER, "option dateFormat"),
        ("csv", "k,d\nx,31 Jan 2024\ny,1 Feb 2024\n", INFER, "option dateFormat"),
        ("csv", "a, b\n1, x\n", HEADER, "option ignoreLeadingWhiteSpace"),
        ("csv", "a,b,c\n1,2,3\n,,\n", HEADER, "row of NULLs"),
        ("csv", "k,n\nx,1\ny,n/a\n", INFER, "option nullValue"),
        ("csv", "1\nNA\n", {"schema": "n int"}, "option nullValue"),
        ("csv", NUMBERS + "1.5\n", SAMPLE, "option samplingRatio"),
        ("json", '{"a": 1}\n' * 300 + '{"b": 1}\n', SAMPLE, "option samplingRatio"),
        ("json", '{\n  "a": 1\n}\n', {}, "set the option multiLine"),
        ("json", '[\n  {\n    "a": 1\n  }\n]\n', {"schema": "a int"}, "set the option multiLine"),
        ("json", '{"a": 1}\n{"a": 2}\n', {"multiLine": True}, "remove the option multiLine"),
        ("xml", "<x><R><a>1</a></R></x>", {"rowTag": "r"}, "option rowTag"),
        ("xml", "<x><r><a>1</a></r>", {"rowTag": "r"}, "cut short"),
        ("text", "é\n".encode("latin-1"), {}, "Set the option encoding"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_misread_gets_one_message(told, file_format, content, options, advice):
    [message] = told(file_format, content, options)
    assert message.startswith("favilla: file:") and "/data " in message and advice in message


@pytest.mark.parametrize(
    ("file_format", "content", "options"),
    [
        ("csv", "\ufeff,a,a\r\n\r\n0,2,3\r\n1,4,5\r\n", INFER),
        ("csv", "a,b,\n1,2,\n3,4,\n", INFER),
        ("csv", "id,tags\n1,x;y\n2,y;z\n", INFER),
        ("csv", 'name\n"Ode; to joy"\n"Lo, there"\n', INFER),
        ("csv", "f,n\nsum,1\nmax,2\nsum,3\n", INFER),
        ("csv", "k,n\nx,unknown\ny,2\nz,3\n", INFER),
        ("csv", "1\nx\n", {"schema": "n int, _corrupt_record string"}),
        ("csv", "1\nx\n", {"schema": "n int", "mode": "DROPMALFORMED"}),
        ("csv", "é,1\n".encode("latin-1"), {"encoding": "ISO-8859-1"}),
        ("json", '{"a": 1}\n\n{"b": [2]}\r\n', {}),
        ("json", '{"a": 1, "b": 2}\n', {"schema": "a int"}),
        ("xml", "<x><r><a>1</a></r></x>\n", {"rowTag": "r"}),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_sound_read_gets_none(told, file_format, content, options):
    assert told(file_format, content, options) == []


def test_many_tasks_on_a_cluster_give_one_message(favilla):
    for number in range(6):
        favilla.write(f"data/day={number}/a.csv", f"1\nbad {number}\n")
    code = """
        spark = SparkSession.builder.master("local-cluster[2,1,1024]").getOrCreate()
        spark.sparkContext.setLogLevel("OFF")
        spark.conf.set("spark.sql.files.maxPartitionBytes", 100)
        df = spark.read.csv("data", "n int")
        print(len(df.collect()), len(df.collect()))
    """
    result = favilla.run("run", favilla.script(code))
    assert result.stdout == "12 12\n"
    assert result.stderr.count("is read as NULL") == 1


def test_a_stock_client_hears_with_its_next_error_or_setting(spark, tmp_path):
    (tmp_path / "a.csv").write_text("a;b\n1;2\n")
    with pytest.raises(AnalysisException, match=r"(?s)UNRESOLVED_COLUMN.*noticed.*option sep"):
        spark.read.csv(str(tmp_path / "a.csv"), header=True).select("a").collect()

    (tmp_path / "b.csv").write_text("c;d\n1;2\n")
    spark.read.csv(str(tmp_path / "b.csv"), header=True).collect()
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        for _ in range(2):
            spark.conf.set("spark.sql.ansi.enabled", "true")
    assert ["option sep" in str(warning.message) for warning in shown] == [True]
