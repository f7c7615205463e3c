"""Spark Connect itself, through a plain client and through raw calls."""

import threading
import time
import uuid

import grpc
import pyarrow as pa
import pytest
from pyspark.errors import AnalysisException, ArithmeticException, PySparkException
from pyspark.sql import functions as F
from pyspark.sql.connect import proto
from pyspark.sql.connect.client.core import DefaultChannelBuilder
from pyspark.sql.connect.session import SparkSession

from scripts import servers

ENDLESS = "SELECT count(*) FROM range(1000000000000000) WHERE id % 7 = 1"


def rows_in(responses):
    batches = [r.arrow_batch.data for r in responses if r.HasField("arrow_batch")]
    return [n for data in batches for n in pa.ipc.open_stream(data).read_all()[0].to_pylist()]


def start(spark, df):
    request = spark.client._execute_plan_request_with_metadata()
    request.operation_id = str(uuid.uuid4())
    request.plan.CopyFrom(df._plan.to_proto(spark.client))
    request.request_options.add().reattach_options.reattachable = True
    return request, spark.client._stub.ExecutePlan(request)


def about(request, message, **fields):
    ids = {name: getattr(request, name) for name in ("session_id", "user_context", "operation_id")}
    return message(**ids, **fields)


def run_until_interrupted(spark, interrupt, tag=None):
    errors = []

    def run():
        if tag:
            spark.addTag(tag)
        try:
            spark.sql(ENDLESS).collect()
        except PySparkException as error:
            errors.append(error.getCondition())

    thread = threading.Thread(target=run)
    thread.start()
    while thread.is_alive():
        time.sleep(0.2)
        interrupt()
    return errors


@pytest.mark.parametrize("metadata", [[], [("authorization", "Bearer wrong")]])
def test_a_call_without_the_token_is_refused(server_url, metadata):
    with grpc.insecure_channel(DefaultChannelBuilder(server_url).endpoint) as channel:
        stub = proto.base_pb2_grpc.SparkConnectServiceStub(channel)
        request = proto.AnalyzePlanRequest(session_id=str(uuid.uuid4()), spark_version={})
        with pytest.raises(grpc.RpcError) as refusal:
            stub.AnalyzePlan(request, metadata=metadata)
    assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_a_broken_stream_resumes_with_every_row_once(spark):
    request, stream = start(spark, spark.range(200_000))
    seen = [next(stream), next(stream), next(stream)][:2]
    stream.cancel()
    last = seen[-1].response_id
    rest = list(
        spark.client._stub.ReattachExecute(
            about(request, proto.ReattachExecuteRequest, last_response_id=last)
        )
    )
    assert rows_in(seen + rest) == list(range(200_000))
    assert rest[-1].HasField("result_complete")


def test_released_results_cannot_be_read_or_run_again(spark):
    request, stream = start(spark, spark.range(3))
    [first, *_], stub = stream, spark.client._stub
    until = {"response_id": first.response_id}
    stub.ReleaseExecute(about(request, proto.ReleaseExecuteRequest, release_until=until))
    with pytest.raises(grpc.RpcError, match="POSITION_NOT_AVAILABLE"):
        list(stub.ReattachExecute(about(request, proto.ReattachExecuteRequest)))
    stub.ReleaseExecute(about(request, proto.ReleaseExecuteRequest, release_all={}))
    with pytest.raises(grpc.RpcError, match="OPERATION_ABANDONED"):
        list(stub.ExecutePlan(request))


@pytest.mark.client(4, 2)
def test_a_query_waits_for_a_client_that_does_not_read(spark):
    request, stream = start(spark, spark.range(50_000_000))
    next(stream)
    time.sleep(2)
    state = spark.client._get_operation_statuses([request.operation_id]).operation_statuses[0]
    assert state.state == state.OPERATION_STATE_RUNNING
    assert spark.interruptOperation(request.operation_id) == [request.operation_id]


def test_interrupt_by_tag_stops_only_that_tag(spark):
    def interrupt():
        assert spark.interruptTag("other") == []
        spark.interruptTag("mine")

    assert run_until_interrupted(spark, interrupt, tag="mine") == ["OPERATION_CANCELED"]
    assert spark.range(3).count() == 3


def test_a_long_query_reports_progress(spark):
    reports = []
    spark.registerProgressHandler(lambda stages, **_: reports.extend(stages or []))
    run_until_interrupted(spark, lambda: reports and spark.interruptAll())
    assert reports[0].num_tasks > 0


def test_an_error_carries_its_condition_parameters_and_place(spark):
    with pytest.raises(ArithmeticException) as raised:
        spark.sql("SELECT 'é',\n  10 / id FROM range(2)").collect()
    error = raised.value
    assert (error.getCondition(), error.getSqlState()) == ("DIVIDE_BY_ZERO", "22012")
    assert error.getMessageParameters() == {"config": '"spark.sql.ansi.enabled"'}
    [context] = error.getQueryContext()
    assert (context.fragment(), context.startIndex(), context.stopIndex()) == ("10 / id", 14, 20)


def test_a_long_error_arrives_whole(spark):
    name = "é" * 20_000
    with pytest.raises(AnalysisException) as raised:
        spark.range(1).select(name).collect()
    assert raised.value.getMessageParameters()["objectName"] == f"`{name}`"


def test_large_local_data_is_uploaded_in_chunks(spark):
    spark.conf.set("spark.sql.session.localRelationChunkSizeBytes", 100_000)
    table = pa.table({"n": range(200_000), "s": [f"row {n}" for n in range(200_000)]})
    df = spark.createDataFrame(table)
    assert type(df._plan).__name__ != "LocalRelation"
    assert df.toArrow().to_pydict() == table.to_pydict()


@pytest.mark.client(4, 1)
def test_a_large_plan_is_compressed(spark):
    spark.conf.set("spark.connect.session.planCompression.threshold", 100)
    df = spark.range(1).select(F.length(F.lit("x" * 100_000)))
    assert df._plan.to_proto(spark.client).HasField("compressed_operation")
    assert df.first()[0] == 100_000


@pytest.mark.client(4, 1)
def test_a_row_larger_than_a_message_arrives_in_chunks(spark):
    [[text]] = spark.sql("SELECT repeat(string(id), 140000000) FROM range(1)").collect()
    assert len(text) == 140_000_000


def test_a_deep_plan_works_from_a_plain_client(spark):
    df = spark.range(1)
    for step in range(300):
        df = df.withColumn(f"c{step}", F.col("id") + step)
    assert df.first()["c299"] == 299


def test_files_are_taken_and_jars_refused(spark, tmp_path):
    for name in ("data.txt", "code.jar"):
        (tmp_path / name).write_bytes(b"x" * 100_000)
    spark.addArtifact(str(tmp_path / "data.txt"), file=True)
    ask = proto.ArtifactStatusesRequest(
        session_id=spark.session_id,
        user_context={"user_id": spark.client._user_id},
        names=["files/data.txt", "files/other.txt"],
    )
    statuses = spark.client._stub.ArtifactStatus(ask).statuses
    assert [statuses[name].exists for name in ask.names] == [True, False]
    with pytest.raises(Exception, match="JVM code"):
        spark.addArtifact(str(tmp_path / "code.jar"))


@pytest.mark.client(4, 3)
def test_sessions_share_only_global_views(spark, server_url):
    spark.range(1).createTempView("mine")
    spark.range(2).createOrReplaceGlobalTempView("ours")
    spark.conf.set("my.key", "set")
    other, clone = SparkSession.builder.remote(server_url).create(), spark.cloneSession()
    assert (other.catalog.tableExists("mine"), other.conf.get("my.key", None)) == (False, None)
    assert (clone.catalog.tableExists("mine"), clone.conf.get("my.key")) == (True, "set")
    assert other.table("global_temp.ours").count() == 2
    assert other.catalog.dropGlobalTempView("ours")
    assert [table.name for table in spark.catalog.listTables("global_temp")] == ["mine"]
    other.stop()
    clone.stop()


def test_an_idle_session_expires():
    timeout = "spark.connect.session.manager.defaultSessionTimeout=1s"
    with servers.favilla(arguments=["--conf", timeout]) as server:
        spark = SparkSession.builder.remote(server.url).create()
        spark.range(1).createTempView("v")
        time.sleep(3.5)
        with pytest.raises(PySparkException, match="SESSION_CLOSED"):
            spark.table("v").count()
        spark.stop()


def test_show_prints_as_spark_does(spark, capsys):
    df = spark.sql("SELECT id, 'é漢\\n' AS s, array(struct(NULL)) AS nested FROM range(2)")
    df.show(1)
    df.show(1, truncate=4, vertical=True)
    assert capsys.readouterr().out == (
        "+---+-----+--------+\n"
        "| id|    s|  nested|\n"
        "+---+-----+--------+\n"
        "|  0|é漢\\n|[{NULL}]|\n"
        "+---+-----+--------+\n"
        "only showing top 1 row\n"
        "-RECORD 0-------\n"
        " id     | 0     \n"
        " s      | é漢\\n \n"
        " nested | [...  \n"
        "only showing top 1 row\n"
    )


@pytest.mark.parametrize(
    ("name", "action"),
    [
        ("Java and Scala functions", lambda df: df.sparkSession.udf.registerJavaUDAF("f", "a.F")),
    ],
)
def test_what_is_missing_is_refused_by_name(spark, name, action):
    with pytest.raises(PySparkException, match=name) as raised:
        action(spark.range(1))
    assert raised.value.getSqlState() == "0A000"
