"""Sends each part of a large plan to the engine once, and a reference to it from then on.

The stock client serializes the whole plan, recursively, for every call. Here a node is stored
on the engine when its schema is asked for, or when the unsent plan below it grows large. So no
message is deep, and a loop that builds a plan sends each step once.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from pyspark.sql.connect import plan as stock
from pyspark.sql.connect import proto
from pyspark.sql.connect.plan import LogicalPlan

from favilla._pyspark import nesting

if TYPE_CHECKING:
    from pyspark import StorageLevel

    from favilla._pyspark.client import Client

# Each node copies the messages below it, so the cost of sending grows with the square of this.
_MAX_UNSENT_NODES = 24
_RELEASE_BATCH = 64


class PlanStore:
    """The nodes that the engine holds for one session."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._stored: dict[int, tuple[str, weakref.ref[LogicalPlan]]] = {}
        self._dead_hold_rows = False
        self._ids = itertools.count()
        self._dead: collections.deque[str] = collections.deque()
        self._thread = threading.local()
        self._analyzed: set[int] = set()
        # The ids of the nodes that are cached for RDDs, and of those that have died since.
        self._kept: set[str] = set()
        self._dead_kept: collections.deque[str] = collections.deque()

    def schema(self, node: LogicalPlan) -> proto.DataType:
        """Analyzes the node, and stores it in the same call."""
        if id(node) in self._stored:
            return self._client.schema_message(node.plan(self._client))
        schema = self._store(node, "favilla/store")
        self._analyzed.add(id(node))
        return schema

    def is_analyzed(self, node: object) -> bool:
        return id(node) in self._analyzed

    def keep(self, node: LogicalPlan, level: StorageLevel) -> None:
        """Caches the node's rows from their first use until it is released or dies."""
        if id(node) not in self._stored:
            self._store(node, "favilla/store-quietly")
        self._client._analyze("persist", relation=node.plan(self._client), storage_level=level)
        self._kept.add(self._stored[id(node)][0])

    def compute_once(self, node: LogicalPlan) -> None:
        """Makes a new node a leaf of later plans. Its rows are held from their first use."""
        self._remember(node, self._client.lazy_checkpoint(node.plan(self._client)), holds_rows=True)

    def release(self, node: LogicalPlan) -> None:
        if stored := self._stored.get(id(node)):
            self._unpersist(stored[0])

    def release_unused(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                relation_id = self._dead_kept.popleft()
                self._unpersist(relation_id)
                self._dead.append(relation_id)
        self._release_dead(1 if self._dead_hold_rows else _RELEASE_BATCH)

    def _unpersist(self, relation_id: str) -> None:
        if relation_id in self._kept:
            self._kept.discard(relation_id)
            reference = proto.Relation()
            reference.cached_remote_relation.relation_id = relation_id
            self._client._analyze("unpersist", relation=reference)

    def relation(self, node: LogicalPlan, serialize: Callable[..., Any]) -> proto.Relation:
        """The node's message: a reference if the node is stored, else what `serialize` gives."""
        if stored := self._stored.get(id(node)):
            reference = proto.Relation()
            reference.common.plan_id = node._plan_id
            reference.cached_remote_relation.relation_id = stored[0]
            return reference
        if getattr(self._thread, "serializing", False):
            return serialize(node, self._client)
        self._thread.serializing = True
        try:
            with nesting.raised_limits():
                self._store_large_inputs(node)
                return serialize(node, self._client)
        finally:
            self._thread.serializing = False

    def _store_large_inputs(self, root: LogicalPlan) -> None:
        # A node counts once for each use, as it would be serialized.
        unsent: dict[int, int] = {}
        for node, inputs in _bottom_up(root, lambda node: id(node) in self._stored):
            size = 1
            for child in inputs:
                # The engine reads the names of a query's views from their messages.
                is_view = isinstance(node, stock.SQL)
                if unsent.get(id(child), 1) >= _MAX_UNSENT_NODES and not is_view:
                    self._store(child, "favilla/store-quietly")
                    del unsent[id(child)]
                size += unsent.get(id(child), 1)
            unsent[id(node)] = size

    def _store(self, node: LogicalPlan, type_url: str) -> proto.DataType:
        self._release_dead(_RELEASE_BATCH)
        relation_id = f"plan-{next(self._ids)}"
        payload = proto.SubqueryAlias(alias=relation_id)
        payload.input.CopyFrom(node.plan(self._client))
        request = proto.Relation()
        request.extension.type_url = type_url
        request.extension.value = payload.SerializeToString()
        schema = self._client.schema_message(request)
        self._remember(node, relation_id)
        return schema

    def _remember(self, node: LogicalPlan, relation_id: str, holds_rows: bool = False) -> None:
        key = id(node)

        def forget(_: object) -> None:
            # This may run inside any allocation, so it must not call the engine.
            self._stored.pop(key, None)
            self._analyzed.discard(key)
            (self._dead_kept if relation_id in self._kept else self._dead).append(relation_id)
            self._dead_hold_rows |= holds_rows

        self._stored.setdefault(key, (relation_id, weakref.ref(node, forget)))

    def _release_dead(self, at_least: int) -> None:
        if len(self._dead) < at_least:
            return
        self._dead_hold_rows = False
        dead, self._dead = self._dead, collections.deque()
        command = proto.Command()
        command.remove_cached_remote_relation_command.relation.relation_id = ",".join(dead)
        self._client.execute_command(command)


def _inputs(node: LogicalPlan) -> list[LogicalPlan]:
    """The plans that a node holds. Each class has its own names for them, some more than one."""
    held = (value for value in vars(node).values() if isinstance(value, LogicalPlan))
    return list({id(child): child for child in (*held, *node._references)}.values())


def nodes(root: LogicalPlan) -> Iterator[LogicalPlan]:
    return (node for node, _ in _bottom_up(root, lambda _: False))


def _bottom_up(
    root: LogicalPlan, skip: Callable[[LogicalPlan], bool]
) -> Iterator[tuple[LogicalPlan, list[LogicalPlan]]]:
    """Each node once, with its inputs and after them, without recursion."""
    seen = set()
    stack: list[tuple[LogicalPlan, list[LogicalPlan] | None]] = [(root, None)]
    while stack:
        node, inputs = stack.pop()
        if inputs is not None:
            yield node, inputs
        elif id(node) not in seen and not skip(node):
            seen.add(id(node))
            inputs = _inputs(node)
            stack.append((node, inputs))
            stack.extend((child, None) for child in inputs)


def _observations(root: LogicalPlan) -> dict[str, Any]:
    """Replaces a property that recurses over the whole plan for every action."""
    for node, inputs in _bottom_up(root, lambda node: "_all_observations" in vars(node)):
        found = {name: o for child in inputs for name, o in child._all_observations.items()}
        if isinstance(node, stock.CollectMetrics) and not isinstance(node._observation, str):
            found[str(node._observation._name)] = node._observation
        node._all_observations = found
    return dict(root._all_observations)


def through_store(serialize: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(serialize)
    def plan(node: LogicalPlan, session: Any) -> Any:
        # A client of some other server has no store.
        store = getattr(session, "plans", None)
        return store.relation(node, serialize) if store else serialize(node, session)

    return plan


def install() -> None:
    for member in vars(stock).values():
        if isinstance(member, type) and issubclass(member, LogicalPlan):
            if "plan" in vars(member):
                member.plan = through_store(member.plan)
            if "observations" in vars(member):
                member.observations = property(_observations)
