"""The few relations that RDDs compile to. Their rows are blocks; see `favilla._rdd`."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyspark import StorageLevel, cloudpickle
from pyspark.errors import PySparkException
from pyspark.sql.connect import plan as stock
from pyspark.sql.connect import proto
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.types import pyspark_types_to_proto_types
from pyspark.sql.types import BinaryType, IntegerType, StructType
from pyspark.util import PythonEvalType

from favilla._classic.py4j import also_java
from favilla._pyspark import plans
from favilla._pyspark.client import STREAMED

if TYPE_CHECKING:
    from favilla._pyspark.session import Session

_BLOCKS = StructType().add("target", IntegerType()).add("data", BinaryType())
_BLOCKS_MESSAGE = pyspark_types_to_proto_types(_BLOCKS)
# Functions have names of their own, so that the cache never takes one RDD for another.
_function_ids = itertools.count()


class Unary(stock.LogicalPlan):
    """A node that not every client has a class for: its message, but for the input."""

    def __init__(self, child: stock.LogicalPlan, message: proto.Relation, needs: Any = None):
        super().__init__(child)
        self._message, self.needs = message, needs

    @plans.through_store
    def plan(self, session: Any) -> proto.Relation:
        assert self._child is not None
        relation = self._create_proto_relation()
        relation.MergeFrom(self._message)
        kind = self._message.WhichOneof("rel_type")
        getattr(relation, kind).input.CopyFrom(self._child.plan(session))
        return relation


class Relation:
    def __init__(self, session: Session, node: stock.LogicalPlan) -> None:
        self._session, self._node = session, node

    @classmethod
    def of_tasks(cls, session: Session, count: int) -> Relation:
        return cls(session, stock.Range(0, count, 1, count))

    @classmethod
    def of_frame(cls, frame: DataFrame) -> Relation:
        return cls(frame._session, frame._plan)

    def _with(self, node: stock.LogicalPlan) -> Relation:
        return Relation(self._session, node)

    def mapped(self, task: Callable[..., Any], schema: StructType | None, needs: Any) -> Relation:
        message = proto.Relation()
        function = message.map_partitions.func
        function.function_name, function.deterministic = f"rdd_{next(_function_ids)}", True
        udf = function.python_udf
        udf.eval_type = PythonEvalType.SQL_MAP_ARROW_ITER_UDF
        udf.python_ver = "{}.{}".format(*sys.version_info)
        udf.command = cloudpickle.dumps((task, _BLOCKS if schema is None else schema))
        udf.output_type.CopyFrom(
            _BLOCKS_MESSAGE if schema is None else pyspark_types_to_proto_types(schema)
        )
        return self._with(Unary(self._node, message, needs))

    def union(self, others: Sequence[Relation]) -> Relation:
        nodes = [relation._node for relation in (self, *others)]
        while len(nodes) > 1:
            pairs = zip(nodes[::2], nodes[1::2], strict=False)
            odd = nodes[-1:] * (len(nodes) % 2)
            nodes = [*(stock.SetOperation(a, b, "union") for a, b in pairs), *odd]
        # A DataFrame's plan may name the views of its own session.
        sessions = (relation._session for relation in others)
        first = self._session._context._first_session
        return Relation(next((s for s in sessions if s is not first), self._session), nodes[0])

    def shuffled(self, count: int) -> Relation:
        message = proto.Relation()
        message.repartition_by_expression.num_partitions = count
        call = message.repartition_by_expression.partition_exprs.add().unresolved_function
        call.function_name = "direct_shuffle_partition_id"
        call.arguments.add().unresolved_attribute.unparsed_identifier = "target"
        return self._computed_once(Unary(self._node, message))

    def dealt(self, count: int) -> Relation:
        return self._computed_once(stock.Repartition(self._node, count, shuffle=True))

    def _computed_once(self, shuffle: stock.LogicalPlan) -> Relation:
        """Later jobs skip a shuffle, as in Spark. It also keeps the plans of a loop small."""
        self._session.client.plans.compute_once(shuffle)
        return self._with(shuffle)

    def coalesced(self, count: int) -> Relation:
        return self._with(stock.Repartition(self._node, count, shuffle=False))

    def kept(self, level: StorageLevel) -> Relation:
        """Computed once, and held until it is released or nothing refers to it."""
        self._session.client.plans.keep(self._node, level)
        return self

    def release(self) -> None:
        self._session.client.plans.release(self._node)

    def checkpointed(self, local: bool) -> Relation:
        frame = DataFrame(self._node, self._session)
        return self._with((frame.localCheckpoint() if local else frame.checkpoint())._plan)

    def partition_count(self) -> int | None:
        """None if a cluster will choose it as the query runs."""
        request = proto.Relation()
        request.extension.type_url = "favilla/partition-count"
        request.extension.value = self._node.plan(self._session.client).SerializeToString()
        (batch,) = self._batches(request, {})
        count: int | None = batch.column(0)[0].as_py()
        return count

    def blocks(self, streamed: bool) -> Iterator[tuple[int, bytes]]:
        node = self._node
        try:
            for batch in self._batches(
                node.plan(self._session.client), node.observations, streamed
            ):
                yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)
        except PySparkException as error:
            error.__class__ = also_java(type(error))
            raise

    def _batches(
        self, root: proto.Relation, observations: dict[str, Any], streamed: bool = False
    ) -> Iterator[Any]:
        client = self._session.client
        client.plans.release_unused()
        request = client._execute_plan_request_with_metadata()
        if not streamed:
            request.tags.remove(STREAMED)
        request.plan.root.CopyFrom(root)
        results = client._execute_and_fetch_as_iterator(request, observations)
        return (result for result in results if isinstance(result, pa.RecordBatch))

    def as_frame(self, session: Session) -> DataFrame:
        # A view can keep the plan when no Python object does.
        for node in plans.nodes(self._node):
            if isinstance(node, Unary) and node.needs is not None:
                node.needs.keep()
        return DataFrame(self._node, session)
