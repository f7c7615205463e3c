"""The Connect client, without the round trips that only a distant server needs."""

import contextlib
import functools
import json
import pickle
import uuid
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, NoReturn

import grpc
from pyspark.sql.connect import proto
from pyspark.sql.connect.client.artifact import Artifact, InMemory, LocalFile
from pyspark.sql.connect.client.core import ChannelBuilder, SparkConnectClient

from favilla._classic import jobs
from favilla._engine import Engine, EngineError
from favilla._messages import listen
from favilla._pyspark import library
from favilla._pyspark.plans import PlanStore

_CONFIG_READS = ("get", "get_with_default", "get_option", "get_all", "is_modifiable")
_ACCUMULATORS = "__favilla_accumulators__"
# The engine applies spark.driver.maxResultSize to the requests without this tag.
STREAMED = "favilla.streamed"
_WRITES = ("write_operation", "write_operation_v2")
_CHANNEL_OPTIONS = [
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    # Reads results on the calling thread, where gRPC would start a thread for each query.
    ("SingleThreadedUnaryStream", 1),
]


class _Loopback(ChannelBuilder):
    """Sends the token as a plain header. gRPC's own credentials start a thread for each call."""

    def __init__(self, engine: Engine, session_id: str | None) -> None:
        super().__init__(params={self.PARAM_SESSION_ID: session_id} if session_id else None)
        self._target = f"ipv4:127.0.0.1:{engine.port}"
        self._headers = [("authorization", f"Bearer {engine.token}")]

    @property
    def host(self) -> str:
        return "localhost"

    @functools.cached_property
    def userAgent(self) -> str:
        return super().userAgent

    def metadata(self) -> list[tuple[str, str]]:
        return self._headers

    def toChannel(self) -> grpc.Channel:
        return grpc.insecure_channel(self._target, options=_CHANNEL_OPTIONS)


class Client(SparkConnectClient):
    """Talks to a child process, so a call that fails would fail again: nothing is retried,
    and results need not be acknowledged for reattaching."""

    def __init__(self, engine: Engine, session_id: str | None, status: jobs.StatusTracker) -> None:
        super().__init__(_Loopback(engine, session_id), use_reattachable_execute=False)
        self._engine, self._status = engine, status
        self._running_jobs: dict[str, jobs.Job] = {}
        self._plan_compression_threshold, self._plan_compression_algorithm = -1, "NONE"
        # Replies that depend on the session's settings alone, which only this client changes.
        self._replies: dict[Hashable, Any] = {}
        self.plans = PlanStore(self)
        listen(self)

    def config(self, operation: proto.ConfigRequest.Operation) -> Any:
        send = super().config
        if operation.WhichOneof("op_type") in _CONFIG_READS:
            return self._cached(operation.SerializeToString(), lambda: send(operation))
        try:
            return send(operation)
        finally:
            self._replies = {}

    def execute_command(self, command: proto.Command, observations: Any = None) -> Any:
        try:
            return super().execute_command(command, observations)
        finally:
            if command.HasField("sql_command"):
                self._replies = {}

    def _analyze(self, method: str, **kwargs: Any) -> Any:
        send = super()._analyze
        if method != "ddl_parse":
            return send(method, **kwargs)
        # Callers may change the type, and unpickling copies it many times faster than `deepcopy`.
        text = kwargs["ddl_string"]
        return pickle.loads(self._cached(text, lambda: pickle.dumps(send(method, **kwargs))))

    def _cached(self, key: Hashable, fetch: Callable[[], Any]) -> Any:
        # If another thread changes a setting meanwhile, the reply lands in a discarded cache.
        replies = self._replies
        if key not in replies:
            replies[key] = fetch()
        return replies[key]

    def schema_message(self, relation: proto.Relation) -> proto.DataType:
        """Like `schema`, but leaves the costly conversion to Python types to the caller."""
        request = self._analyze_plan_request_with_metadata()
        request.schema.plan.root.CopyFrom(relation)
        try:
            response = self._stub.AnalyzePlan(request, metadata=self._builder.metadata())
        except Exception as error:
            self._handle_error(error)
        self._verify_response_integrity(response)
        schema: proto.DataType = response.schema.schema
        return schema

    def _execute_plan_request_with_metadata(self, *args: Any, **kwargs: Any) -> Any:
        request = super()._execute_plan_request_with_metadata(*args, **kwargs)
        # Ctrl-C interrupts by this id, which the 4.0 client sets only when it can reattach.
        request.operation_id = request.operation_id or str(uuid.uuid4())
        request.tags.extend([STREAMED, *jobs.request_tags()])
        return request

    def _execute_and_fetch(self, req: Any, *args: Any, **kwargs: Any) -> Any:
        req.tags.remove(STREAMED)
        return super()._execute_and_fetch(req, *args, **kwargs)

    def _execute_and_fetch_as_iterator(self, req: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        results = super()._execute_and_fetch_as_iterator(req, *args, **kwargs)
        is_query = req.plan.HasField("root") and not req.plan.root.HasField("extension")
        if not is_query and req.plan.command.WhichOneof("command_type") not in _WRITES:
            yield from results
            return
        job = self._running_jobs[req.operation_id] = self._status._begin()
        succeeded = False
        try:
            yield from results
            succeeded = True
        finally:
            job.end(succeeded)
            del self._running_jobs[req.operation_id]

    def _verify_response_integrity(self, response: Any) -> None:
        """Every response passes here, with the parts that the stock client would drop."""
        super()._verify_response_integrity(response)
        if not isinstance(response, proto.ExecutePlanResponse):
            return
        for metrics in response.observed_metrics:
            if metrics.name == _ACCUMULATORS:
                for updates in metrics.values:
                    library.add_to_accumulators(updates.binary)
        job = self._running_jobs.get(response.operation_id)
        if job and response.HasField("execution_progress"):
            progress = response.execution_progress
            job.tasks = sum(stage.num_tasks for stage in progress.stages)
            job.finished_tasks = sum(stage.num_completed_tasks for stage in progress.stages)
            job.running_tasks = progress.num_inflight_tasks

    def lazy_checkpoint(self, relation: proto.Relation) -> str:
        """The checkpoint's id. The stock call wraps it in an object with a costly finalizer."""
        request = self._execute_plan_request_with_metadata()
        request.plan.command.checkpoint_command.relation.CopyFrom(relation)
        request.plan.command.checkpoint_command.local = True
        try:
            responses = list(self._stub.ExecutePlan(request, metadata=self._builder.metadata()))
        except Exception as error:
            self._handle_error(error)
        ids = (response.checkpoint_command_result.relation.relation_id for response in responses)
        return str(next(filter(None, ids)))

    def upload(self, artifacts: Mapping[str, bytes | str]) -> None:
        """Each artifact's name, with its content or its file."""
        manager = self._artifact_manager
        requests = manager._add_artifacts(
            Artifact(name, LocalFile(given) if isinstance(given, str) else InMemory(given))
            for name, given in artifacts.items()
        )
        try:
            manager._request_add_artifacts(requests)
        except Exception as error:
            self._handle_error(error)

    def file_operation(self, operation: dict[str, Any]) -> Any:
        request = self._execute_plan_request_with_metadata()
        request.plan.command.extension.type_url = "favilla/filesystem"
        request.plan.command.extension.value = json.dumps(operation).encode()
        table = self._execute_and_fetch(request, {})[0]
        assert table is not None
        return json.loads(table.column(0)[0].as_py())

    def _retrying(self) -> Any:
        return [contextlib.nullcontext()]

    def _handle_rpc_error(self, rpc_error: grpc.RpcError) -> NoReturn:
        unavailable = rpc_error.code() == grpc.StatusCode.UNAVAILABLE
        if unavailable and (message := self._engine.exit_message()):
            raise EngineError(message) from None
        super()._handle_rpc_error(rpc_error)

    def _on_exit(self) -> None:
        """The engine exits with this process, so there is nothing on it to clean up."""

    _cleanup_ml = _cleanup_ml_cache = _on_exit
