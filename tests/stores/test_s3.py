"""Reading and writing on S3."""

import io
import json
import os
import subprocess
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from tests.cluster.harness import wait_for
from tests.sqltest import runner
from tests.stores.s3 import ACCESS_KEY, SECRET_KEY


def numbers(spark, start, stop, parts=2):
    return spark.range(start, stop, 1, parts).withColumn("k", (F.col("id") % 3).cast("int"))


def ids(frame):
    return sorted(row.id for row in frame.collect())


def failure(action) -> PySparkException:
    with pytest.raises(PySparkException) as caught:
        action()
    return caught.value


def parquet(table, **options) -> bytes:
    pq.write_table(table, buffer := io.BytesIO(), **options)
    return buffer.getvalue()


@pytest.mark.parametrize("format", ["parquet", "csv", "json", "orc", "avro"])
def test_a_format_goes_there_and_back(spark, bucket, format):
    numbers(spark, 0, 50).write.partitionBy("k").save(f"{bucket}/t", format, header=True)
    frame = spark.read.load(f"{bucket}/t", format, header=True, inferSchema=True)
    assert sorted(map(tuple, frame.collect())) == [(i, i % 3) for i in range(50)]


def test_a_finished_write_is_plain_files(spark, s3, bucket):
    numbers(spark, 0, 5, 1).write.parquet(f"{bucket}/a b#%41+é")
    marker, part = s3.keys(f"{bucket}/a b#%41+é")
    assert marker == "_SUCCESS"
    table = pq.read_table(io.BytesIO(s3.get(f"{bucket}/a b#%41+é/{part}")))
    assert table["id"].to_pylist() == list(range(5))
    name = spark.read.parquet(f"{bucket}/a b#%41+é").select(F.input_file_name()).first()[0]
    assert name == f"{bucket}/a%20b%23%2541+é/{part}"


def test_save_modes(spark, s3, bucket):
    path = f"{bucket}/t"
    s3.put(f"{bucket}/t2/neighbour", b"stays")
    numbers(spark, 0, 3).write.mode("ignore").parquet(path)
    assert failure(lambda: numbers(spark, 3, 6).write.parquet(path)).getCondition() == (
        "PATH_ALREADY_EXISTS"
    )
    numbers(spark, 3, 6).write.mode("ignore").parquet(path)
    numbers(spark, 6, 8).write.mode("append").parquet(path)
    assert ids(spark.read.parquet(path)) == [0, 1, 2, 6, 7]
    spark.read.parquet(path).where("id > 1").write.mode("overwrite").parquet(path)
    assert ids(spark.read.parquet(path.replace("s3a:", "s3:"))) == [2, 6, 7]
    assert s3.keys(f"{bucket}/t2") == ["neighbour"]


def test_an_overwrite_replaces_a_plain_file(spark, s3, bucket):
    s3.put(f"{bucket}/t", b"old")
    numbers(spark, 0, 3, 1).write.mode("overwrite").parquet(f"{bucket}/t")
    assert [key[:7] for key in s3.keys(bucket)] == ["t/_SUCC", "t/part-"]


@pytest.mark.parametrize(("mode", "left"), [("static", [9]), ("dynamic", [1, 2, 4, 5, 9])])
def test_partition_overwrite(spark, bucket, mode, left):
    numbers(spark, 0, 6).write.partitionBy("k").parquet(f"{bucket}/t")
    writer = numbers(spark, 9, 10).write.option("partitionOverwriteMode", mode)
    writer.parquet(f"{bucket}/t", mode="overwrite", partitionBy="k")
    assert ids(spark.read.parquet(f"{bucket}/t")) == left


def test_a_failed_overwrite_keeps_the_old_files(spark, s3, bucket):
    numbers(spark, 0, 6).write.parquet(f"{bucket}/t")
    before = s3.keys(bucket)
    rows = spark.range(0, 10, 1, 1).select((1 / (F.col("id") - 9)).alias("x"))
    error = failure(lambda: rows.write.mode("overwrite").parquet(f"{bucket}/t"))
    assert error.getCondition() == "DIVIDE_BY_ZERO"
    assert s3.keys(bucket) == before


def test_catalog_tables(spark, s3, bucket):
    database = bucket.removeprefix("s3a://")
    spark.sql(f"CREATE DATABASE {database} LOCATION '{bucket}/db'")
    spark.sql(f"USE {database}")
    numbers(spark, 0, 6).write.partitionBy("k").saveAsTable("t")
    spark.sql("INSERT OVERWRITE t PARTITION (k = 0) VALUES (30)")
    spark.conf.set("spark.sql.sources.partitionOverwriteMode", "dynamic")
    numbers(spark, 31, 32).write.insertInto("t", overwrite=True)
    spark.sql("INSERT INTO t VALUES (40, 7)")
    assert ids(spark.table("t")) == [2, 5, 30, 31, 40]

    spark.sql("ALTER TABLE t DROP PARTITION (k = 2)")
    spark.sql("ALTER TABLE t PARTITION (k = 7) RENAME TO PARTITION (k = 8)")
    spark.sql("ALTER TABLE t RENAME TO u")
    assert {key.rpartition("/")[0] for key in s3.keys(f"{bucket}/db")} - {"u"} == {
        "u/k=0",
        "u/k=1",
        "u/k=8",
    }
    spark.sql(f"CREATE TABLE outside USING parquet LOCATION '{bucket}/db/u'")
    spark.sql("MSCK REPAIR TABLE outside SYNC PARTITIONS")
    assert ids(spark.table("outside")) == [30, 31, 40]
    spark.sql("DROP TABLE outside")
    spark.sql("TRUNCATE TABLE u")
    assert ids(spark.table("u")) == []
    spark.sql(f"DROP DATABASE {database} CASCADE")
    assert s3.keys(bucket) == []


def test_patterns_and_filters(spark, s3, bucket):
    for key in ["a/1.txt", "a/2.log", "a/_3.txt", "a/deep/4.txt", "b/5.txt", "ab/6.txt"]:
        s3.put(f"{bucket}/{key}", key.encode())

    def found(path, **options):
        return sorted(row.value for row in spark.read.options(**options).text(path).collect())

    assert found(f"{bucket}/a") == ["a/1.txt", "a/2.log"]
    assert found(f"{bucket}/?/*.txt") == ["a/1.txt", "b/5.txt"]
    assert found(f"{bucket}/{{b,ab,none}}") == ["ab/6.txt", "b/5.txt"]
    assert found(f"{bucket}/*/deep") == ["a/deep/4.txt"]
    assert found([f"{bucket}/a/2.log", f"{bucket}/b"]) == ["a/2.log", "b/5.txt"]
    assert found(bucket, recursiveFileLookup=True, pathGlobFilter="[14].*") == [
        "a/1.txt",
        "a/deep/4.txt",
    ]
    assert found(f"{bucket}/b", modifiedAfter="2001-01-01T00:00:00") == ["b/5.txt"]
    assert found(f"{bucket}/b", modifiedBefore="2001-01-01T00:00:00") == []
    for path in ["a/1", "none/*"]:
        assert failure(lambda p=path: found(f"{bucket}/{p}")).getCondition() == "PATH_NOT_FOUND"


def test_hadoops_folder_markers_are_not_files(spark, s3, bucket):
    for key in ["t/", "t/a=1/", "t/a=1/b=1/", "t/a=1/b=2/", "t/a=2_$folder$"]:
        s3.put(f"{bucket}/{key}", b"")
    s3.put(f"{bucket}/t/a=1/b=1/part", b"x")
    assert spark.read.text(f"{bucket}/t").collect() == [("x", 1, 1)]


def test_a_missing_file_is_an_error_unless_ignored(spark, s3, bucket):
    for name in "ab":
        s3.put(f"{bucket}/t/{name}", name.encode())
    strict = spark.read.text(f"{bucket}/t")
    lenient = spark.read.option("ignoreMissingFiles", True).text(f"{bucket}/t")
    strict.createTempView("strict"), lenient.createTempView("lenient")
    s3.client.delete_object(Bucket=bucket[6:], Key="t/a")
    error = failure(spark.table("strict").collect)
    assert error.getCondition() == "FAILED_READ_FILE.FILE_NOT_EXIST"
    assert spark.table("lenient").collect() == [("b",)]


def test_listings_are_flat_and_paged_and_a_filter_opens_only_its_partition(
    spark, s3, bucket, monkeypatch
):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "25")
    for n in range(60):
        s3.put(f"{bucket}/t/k={n % 30}/{n}.txt", b"x")
    with s3.watch() as requests:
        assert spark.read.text(f"{bucket}/t").where("k = 9").count() == 2
    opened = {r.path.partition("/t/")[2] for r in requests if r.path.endswith(".txt")}
    assert opened == {"k=9/9.txt", "k=9/39.txt"}
    assert any("continuation-token" in request.query for request in requests)
    assert len(requests) < 30


def test_parquet_fetches_only_its_columns_in_few_requests(spark, s3, bucket):
    rows = 200_000
    noise = pa.array([os.urandom(40) for _ in range(rows)])
    table = pa.table({"id": range(rows), "noise": noise})
    content = parquet(table, row_group_size=rows // 2, use_dictionary=False, data_page_size=8192)
    s3.put(f"{bucket}/t.parquet", content)
    frame = spark.read.schema("id long, noise binary").parquet(f"{bucket}/t.parquet")
    with s3.watch() as requests:
        assert frame.agg(F.sum("id")).first()[0] == sum(range(rows))
    ranges = [r.environ["HTTP_RANGE"][6:].split("-") for r in requests if r.method == "GET"]
    assert len(ranges) < 12
    assert sum(int(last) - int(first) for first, last in ranges) < len(content) / 3


def test_a_file_that_is_replaced_within_a_second_is_read_afresh(spark, s3, bucket):
    for value in range(3):
        s3.put(f"{bucket}/t.parquet", parquet(pa.table({"id": [value]})))
        assert ids(spark.read.parquet(f"{bucket}/t.parquet").where(f"id = {value}")) == [value]


def long_lines(spark, value="id"):
    """About 12 MB."""
    spark.conf.set("fs.s3a.multipart.size", "5M")
    return spark.range(0, 30_000, 1, 1).select(F.expr(f"lpad(string({value}), 400, '0')"))


def test_a_large_file_goes_up_in_parts_and_is_read_in_splits(spark, s3, bucket):
    with s3.watch() as requests:
        long_lines(spark).write.text(f"{bucket}/t")
    assert sum("partNumber" in request.query for request in requests) == 3
    spark.conf.set("spark.sql.files.maxPartitionBytes", "5m")
    with s3.watch() as requests:
        lines = spark.read.text(f"{bucket}/t")
        assert lines.selectExpr("count(*)", "sum(int(value))").first() == (30_000, 449_985_000)
    assert len(requests) < 40


@pytest.mark.parametrize("fault", ["query", "store"])
def test_the_upload_of_a_failed_write_is_aborted(spark, s3, bucket, fault):
    def refuse(request):
        return "400 Bad Request" if fault == "store" and "partNumber=2" in request.query else None

    value = "id div (29999 - id)" if fault == "query" else "id"
    with s3.watch(refuse) as requests:
        failure(lambda: long_lines(spark, value).write.text(f"{bucket}/t"))
    assert any("partNumber" in request.query for request in requests)
    uploads = lambda: s3.client.list_multipart_uploads(Bucket=bucket[6:]).get("Uploads")  # noqa: E731
    wait_for(lambda: not uploads(), "the abort", 10)
    assert s3.keys(bucket) == []


def test_requests_are_retried(spark, s3, bucket):
    tries = Counter()

    def fail_first(request):
        tries[kind := (request.method, request.is_copy, request.is_listing)] += 1
        return "503 Slow Down" if tries[kind] == 1 else None

    with s3.watch(fail_first):
        numbers(spark, 0, 5).write.parquet(f"{bucket}/t")
        assert ids(spark.read.parquet(f"{bucket}/t")) == list(range(5))
    assert len(tries) >= 6


def test_a_commit_whose_answer_is_lost_counts_once(spark, s3, bucket):
    lost = []

    def store_and_fail(request):
        if request.method == "PUT" and request.path.endswith(".outcome") and not lost:
            lost.append(request)
            s3.put(f"s3a:/{request.path}", request.environ["wsgi.input"].read())
            return "500 Internal Server Error"

    with s3.watch(store_and_fail):
        numbers(spark, 0, 5).write.mode("append").parquet(f"{bucket}/t")
    assert lost
    assert ids(spark.read.parquet(f"{bucket}/t")) == list(range(5))


def test_an_outage_is_not_a_corrupt_file(spark, s3, bucket):
    s3.put(f"{bucket}/t/a.csv", b"1\n" * 1_000_000)
    s3.put(f"{bucket}/t/a.parquet", parquet(pa.table({"id": range(400_000)})))
    spark.conf.set("fs.s3a.retry.limit", "0")
    spark.conf.set("spark.sql.files.ignoreCorruptFiles", "true")
    with s3.watch(lambda r: "500 Internal Server Error" if "HTTP_RANGE" in r.environ else None):
        for format in ["csv", "parquet"]:
            frame = spark.read.schema("id long").load(f"{bucket}/t/a.{format}", format)
            assert "500" in str(failure(frame.agg(F.sum("id")).collect))


def test_a_store_that_ignores_conditions_is_refused(spark, s3, bucket):
    with s3.watch(lambda request: request.environ.pop("HTTP_IF_NONE_MATCH", None) and None):
        error = failure(lambda: numbers(spark, 0, 3).write.parquet(f"{bucket}/t"))
        assert "fs.s3a.create.conditional.enabled" in str(error)
        assert s3.keys(bucket) == []
        spark.conf.set("fs.s3a.create.conditional.enabled", "false")
        numbers(spark, 0, 3).write.parquet(f"{bucket}/t")
    assert ids(spark.read.parquet(f"{bucket}/t")) == [0, 1, 2]


def test_a_missing_bucket_is_named(spark):
    assert "NoSuchBucket" in str(failure(lambda: spark.read.text("s3a://absent/t").collect()))


def test_keys_serve_only_their_own_session(spark, server_url, s3, bucket):
    numbers(spark, 0, 3).write.parquet(f"{bucket}/t")
    spark.read.parquet(f"{bucket}/t").createGlobalTempView(view := bucket[6:])
    assert spark.table(f"global_temp.{view}").count() == 3
    with runner.session(server_url) as other:
        for key, value in {**s3.settings(), "fs.s3a.access.key": "OTHER"}.items():
            other.conf.set(key, value)
        error = failure(lambda: other.read.parquet(f"{bucket}/t").count())
        assert error.getCondition() == "FAVILLA_STORAGE_ERROR.ACCESS_DENIED"
        assert "403" in str(failure(other.table(f"global_temp.{view}").count))

        options = {"fs.s3a.access.key": ACCESS_KEY}
        numbers(other, 3, 4).write.options(**options).parquet(f"{bucket}/t", mode="append")
        assert ids(other.read.options(**options).parquet(f"{bucket}/t")) == [0, 1, 2, 3]
        failure(lambda: other.read.parquet(f"{bucket}/t").count())
        other.conf.set(f"fs.s3a.bucket.{bucket[6:]}.access.key", ACCESS_KEY)
        assert other.read.parquet(f"{bucket}/t").count() == 4
    spark.catalog.dropGlobalTempView(view)


def test_the_environment_gives_the_endpoint_and_keys(cluster, s3, bucket):
    cluster.settings = {}
    cluster.environment |= {
        "AWS_ENDPOINT_URL_S3": s3.endpoint,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
    }
    application = cluster.start_application(master="local-cluster[1,1,1024]")
    with application.session() as spark:
        numbers(spark, 0, 3).write.parquet(f"{bucket}/t")
        assert ids(spark.read.parquet(f"{bucket}/t")) == [0, 1, 2]


def test_credentials_are_shown_nowhere(cluster, s3, bucket, capsys):
    token, shown = "favilla-test-token", []
    options = {**s3.settings(), "fs.s3a.session.token": token}
    settings = {
        "spark.sql.catalogImplementation": "hive",
        "spark.favilla.eventLog.errorMessages": True,
    }
    application = cluster.start_application(settings, master="local-cluster[1,1,1024]")
    with application.session() as spark:
        spark.sql(f"SET fs.s3a.session.token={token}")
        numbers(spark, 0, 3).write.options(**options).parquet(f"{bucket}/t")
        frame = spark.read.options(**options).parquet(f"{bucket}/t")
        for mode in ["extended", "formatted"]:
            frame.explain(mode=mode)
        with s3.watch(lambda request: "403 Forbidden" if ".parquet" in request.path else None):
            shown.append(failure(frame.collect))
            shown.append(failure(lambda: frame.write.parquet(f"{bucket}/u")))
        writer = frame.write.options(**options)
        shown.append(failure(lambda: writer.saveAsTable("t", path=f"{bucket}/v")))
        assert shown[-1].getCondition() == "FAVILLA_STORED_CREDENTIAL"
        frame.write.saveAsTable("t", path=f"{bucket}/v")
        spark.sql("CREATE VIEW v AS SELECT * FROM t")
        for statement in ["SET", "DESCRIBE EXTENDED t", "SHOW CREATE TABLE t"]:
            shown.append(spark.sql(statement).collect())
    application.driver.terminate()
    shown += [path.read_bytes() for path in cluster.folder.rglob("*") if path.is_file()]
    text = json.dumps([capsys.readouterr().out, *map(str, shown)])
    assert [secret for secret in [ACCESS_KEY, SECRET_KEY, token] if secret in text] == []


def test_a_rehearsal_sends_the_store_no_change(spark, s3, bucket, favilla_binary, tmp_path):
    numbers(spark, 0, 6).write.parquet(f"{bucket}/t")
    numbers(spark, 0, 6).write.format("delta").save(f"{bucket}/d")
    (tmp_path / "job.py").write_text(f"""
from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
for format, path in [("parquet", "{bucket}/t"), ("delta", "{bucket}/d")]:
    old = spark.read.load(path, format)
    old.where("id < 2").write.save(path, format, "append")
    assert spark.read.load(path, format).count() == 8
    spark.createDataFrame([(1, 1)], old.schema).write.save(path, format, "overwrite")
    assert spark.read.load(path, format).count() == 1
Path = spark._jvm.org.apache.hadoop.fs.Path
fs = Path("{bucket}").getFileSystem(spark._jsc.hadoopConfiguration())
assert fs.rename(Path("{bucket}/d"), Path("{bucket}/moved"))
assert spark.read.load("{bucket}/moved", "delta", versionAsOf=0).count() == 6
""")
    flags = [f"-c{key}={value}" for key, value in s3.settings("spark.hadoop.fs.s3a.").items()]
    with s3.watch() as requests:
        subprocess.run(
            [favilla_binary, "submit", "--rehearse", *flags, tmp_path / "job.py"], check=True
        )
    assert requests and not [request for request in requests if request.changes]
