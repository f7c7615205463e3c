"""Logs, metrics and traces reach an OTLP receiver, and logs can be JSON."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

REQUESTS = {
    "logs": ExportLogsServiceRequest,
    "metrics": ExportMetricsServiceRequest,
    "trace": ExportTraceServiceRequest,
}
LOGGERS = "spark.favilla.log.loggers=favilla_operators.stages=DEBUG,billing.noise=ERROR"
JOB = """
    spark = SparkSession.builder.appName("nightly").getOrCreate()
    loggers = spark._jvm.org.apache.log4j.LogManager
    loggers.getLogger("billing.invoices").warn('3 are "late"')
    loggers.getLogger("billing.noise.detail").warn("hidden")
    spark.range(0, 1000, 1, 4).repartition(3).write.parquet("out")
    print(spark.sparkContext.applicationId)
"""


class Receiver(grpc.GenericRpcHandler):
    def __init__(self):
        self.requests = {signal: [] for signal in REQUESTS}

    def take(self, path, body):
        (signal,) = (signal for signal in REQUESTS if signal in path)
        self.requests[signal].append(REQUESTS[signal].FromString(body))
        return b""

    def service(self, call):
        return grpc.unary_unary_rpc_method_handler(lambda body, _: self.take(call.method, body))

    def items(self, signal, group, kind):
        resources = (r for own in self.requests[signal] for r in getattr(own, f"resource_{group}"))
        scopes = (scope for own in resources for scope in getattr(own, f"scope_{group}"))
        return [item for scope in scopes for item in getattr(scope, kind)]


@pytest.fixture(params=["http/protobuf", "grpc"])
def receiver(request, favilla):
    receiver = Receiver()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            receiver.take(self.path, self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    if request.param == "grpc":
        server = grpc.server(ThreadPoolExecutor(2), [receiver])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        request.addfinalizer(lambda: server.stop(0))
    else:
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        port = server.server_port
        threading.Thread(target=server.serve_forever, daemon=True).start()
        request.addfinalizer(server.shutdown)
    favilla.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{port}"
    favilla.env["OTEL_EXPORTER_OTLP_PROTOCOL"] = request.param
    favilla.env["no_proxy"] = "127.0.0.1"
    return receiver


def attributes(item):
    return {pair.key: pair.value.string_value or pair.value.int_value for pair in item.attributes}


def test_all_three_signals_arrive_from_a_cluster(favilla, receiver):
    flags = ["--master", "local-cluster[1,1,512]", "-c", LOGGERS, "-c", "spark.ui.enabled=false"]
    (application,) = favilla.lines("submit", *flags, favilla.script(JOB))

    records = receiver.items("logs", "logs", "log_records")
    logs = [(own.severity_text, own.body.string_value, attributes(own)) for own in records]
    driver = {"app_id": application, "app_name": "nightly", "executor_id": "driver"}
    own = [log for log in logs if log[2]["logger"].startswith("billing")]
    assert own == [("WARN", '3 are "late"', {**driver, "logger": "billing.invoices"})]
    tasks = [context for _, _, context in logs if "task_id" in context]
    assert {(task["app_id"], task["executor_id"]) for task in tasks} == {(application, "0")}
    assert len({task["task_id"] for task in tasks}) == 7

    metrics = {metric.name: metric for metric in receiver.items("metrics", "metrics", "metrics")}
    points = metrics["spark.executor.completedTasks"].sum.data_points
    assert {attributes(point)["executor_id"]: point.as_double for point in points}["0"] == 7

    spans = receiver.items("trace", "spans", "spans")
    (query,) = (span for span in spans if not span.parent_span_id)
    stages = [attributes(span) for span in spans if span.parent_span_id == query.span_id]
    assert "job.py" in query.name
    assert [stage["tasks"] for stage in stages] == [4, 3]
    assert stages[0]["shuffle_write_bytes"] == stages[1]["shuffle_read_bytes"] > 0


def test_a_silent_receiver_costs_only_a_warning(favilla):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        favilla.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        favilla.env["no_proxy"] = "127.0.0.1"
        result = favilla.run("submit", favilla.script(JOB))
    assert result.returncode == 0
    assert result.stderr.count("An export over OTLP has failed") == 1


def test_logs_can_be_json_lines(favilla):
    flags = ["-c", "spark.log.structuredLogging.enabled=true", "-c", LOGGERS]
    result = favilla.run("submit", *flags, favilla.script(JOB))
    lines = [json.loads(line) for line in result.stderr.splitlines() if line.startswith("{")]
    assert {line["context"]["app_id"] for line in lines} == {result.stdout.strip()}
    assert {(line["logger"], line["level"], line["msg"]) for line in lines} == {
        ("billing.invoices", "WARN", '3 are "late"'),
        ("favilla_operators.stages", "DEBUG", "The task starts."),
    }
