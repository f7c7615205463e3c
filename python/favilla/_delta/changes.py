"""Sends `UPDATE`, `DELETE` and `MERGE`, whose parts may be Columns.

`crates/connect/src/decode/delta.rs` describes the message.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import Column
from pyspark.sql.connect import proto
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.plan import CachedRelation

Expression = str | Column
Assignments = Mapping[str, Expression]
_Action = proto.MergeAction


@dataclass(frozen=True)
class Target:
    spark: Any
    name: str
    # The table as a DataFrame, and then under each alias. Conditions may name their columns.
    frames: tuple[Any, ...]
    alias: str | None = None


@dataclass(frozen=True)
class Clause:
    action: "proto.MergeAction.ActionType.ValueType"
    condition: Expression | None
    assignments: Assignments | None = None


def assigning(
    action: "proto.MergeAction.ActionType.ValueType",
    condition: Expression | None,
    assignments: Assignments | None,
    parameter: str,
) -> Clause:
    if assignments is None:
        raise ValueError(f"'{parameter}' cannot be None: it says which columns get which values.")
    if not isinstance(assignments, Mapping) or not all(isinstance(k, str) for k in assignments):
        raise TypeError(f"'{parameter}' must be a dict from column names to expressions.")
    return Clause(action, condition, dict(assignments))


class Message:
    def __init__(self, target: Target):
        self._target, self._client = target, target.spark.client
        self._texts: list[str] = []
        self.body = proto.MergeIntoTableCommand(target_table_name=target.name)

    def _expression(self, value: object) -> proto.Expression:
        if isinstance(value, str):
            sql = proto.Expression.ExpressionString(expression=value)
            return proto.Expression(expression_string=sql)
        if not isinstance(value, Column):
            raise TypeError(f"Expected a Column or SQL text, not {type(value).__name__}.")
        return value.to_plan(self._client)  # type: ignore[operator]

    def condition(self, value: Expression) -> proto.Expression:
        self._texts.append(str(value).removeprefix("Column<'").removesuffix("'>"))
        return self._expression(value)

    def clause(self, clause: Clause) -> proto.Expression:
        action = _Action(action_type=clause.action)
        if clause.condition is not None:
            action.condition.CopyFrom(self.condition(clause.condition))
        for key, value in (clause.assignments or {}).items():
            action.assignments.add(key=self._expression(key), value=self._expression(value))
        return proto.Expression(merge_action=action)

    def send(self) -> DataFrame:
        frames = [frame._plan._plan_id for frame in self._target.frames]
        header = json.dumps([self._target.alias, frames, self._texts])
        command = proto.Command()
        command.extension.type_url = "favilla/delta.Change"
        command.extension.value = header.encode() + b"\n" + self.body.SerializeToString()
        result = self._client.execute_command(command)[1]["sql_command_result"]
        return DataFrame(CachedRelation(result), self._target.spark)


def change_rows(target: Target, clause: Clause) -> DataFrame:
    message = Message(target)
    message.body.match_actions.append(message.clause(clause))
    return message.send()


@dataclass(frozen=True)
class DeltaMergeBuilder:
    """The clauses of a merge. Each call gives a new builder."""

    _target: Target
    _source: Any
    _condition: Expression
    _matched: tuple[Clause, ...] = ()
    _not_matched: tuple[Clause, ...] = ()
    _by_source: tuple[Clause, ...] = ()
    _evolves: bool = False

    def whenMatchedUpdate(
        self, condition: Expression | None = None, set: Assignments | None = None
    ) -> "DeltaMergeBuilder":
        clause = assigning(_Action.ACTION_TYPE_UPDATE, condition, set, "set")
        return replace(self, _matched=(*self._matched, clause))

    def whenMatchedUpdateAll(self, condition: Expression | None = None) -> "DeltaMergeBuilder":
        clause = Clause(_Action.ACTION_TYPE_UPDATE_STAR, condition)
        return replace(self, _matched=(*self._matched, clause))

    def whenMatchedDelete(self, condition: Expression | None = None) -> "DeltaMergeBuilder":
        clause = Clause(_Action.ACTION_TYPE_DELETE, condition)
        return replace(self, _matched=(*self._matched, clause))

    def whenNotMatchedInsert(
        self, condition: Expression | None = None, values: Assignments | None = None
    ) -> "DeltaMergeBuilder":
        clause = assigning(_Action.ACTION_TYPE_INSERT, condition, values, "values")
        return replace(self, _not_matched=(*self._not_matched, clause))

    def whenNotMatchedInsertAll(self, condition: Expression | None = None) -> "DeltaMergeBuilder":
        clause = Clause(_Action.ACTION_TYPE_INSERT_STAR, condition)
        return replace(self, _not_matched=(*self._not_matched, clause))

    def whenNotMatchedBySourceUpdate(
        self, condition: Expression | None = None, set: Assignments | None = None
    ) -> "DeltaMergeBuilder":
        clause = assigning(_Action.ACTION_TYPE_UPDATE, condition, set, "set")
        return replace(self, _by_source=(*self._by_source, clause))

    def whenNotMatchedBySourceDelete(
        self, condition: Expression | None = None
    ) -> "DeltaMergeBuilder":
        clause = Clause(_Action.ACTION_TYPE_DELETE, condition)
        return replace(self, _by_source=(*self._by_source, clause))

    def withSchemaEvolution(self) -> "DeltaMergeBuilder":
        return replace(self, _evolves=True)

    def execute(self) -> DataFrame:
        """Runs the merge, and gives the numbers of rows that it changed."""
        message = Message(self._target)
        body = message.body
        body.source_table_plan.CopyFrom(self._source._plan.plan(self._target.spark.client))
        body.merge_condition.CopyFrom(message.condition(self._condition))
        body.match_actions.extend(map(message.clause, self._matched))
        body.not_matched_actions.extend(map(message.clause, self._not_matched))
        body.not_matched_by_source_actions.extend(map(message.clause, self._by_source))
        body.with_schema_evolution = self._evolves
        return message.send()
