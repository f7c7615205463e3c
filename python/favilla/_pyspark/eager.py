"""Analyzes each DataFrame as it is made, so that an error is raised at the line that causes it.

The engine stores what it has analyzed (see `plans`), so a step costs one small call however long
the plan is, and later steps see the views, files and settings that this one saw.
"""

import inspect
import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql.connect import plan as stock
from pyspark.sql.connect.column import Column
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.expressions import Expression

from favilla._pyspark.client import Client

# The transformations that can fail. The other nodes cannot, or else are the actions' own.
_CHECKED_NAMES = """
    Aggregate AsOfJoin CoGroupMap CollectMetrics CommonInlineUserDefinedTableFunction DataSource
    Deduplicate Drop Filter GroupMap Hint Join LateralJoin MapPartitions NADrop NAFill NAReplace
    NearestByJoin Parse Project Read RepartitionByExpression Sample SetOperation Sort StatCrosstab
    StatDescribe StatFreqItems StatSampleBy StatSummary ToDF ToSchema Transpose Unpivot
    UnresolvedTableValuedFunction WithColumns WithColumnsRenamed Zip
"""
_CHECKED = {getattr(stock, name) for name in _CHECKED_NAMES.split() if hasattr(stock, name)}
_ACTIONS = {inspect.unwrap(action).__code__ for action in (DataFrame.count, DataFrame.isEmpty)}
_OUTER_MARK = "_is_outer"


def is_ours(frame: DataFrame) -> bool:
    return isinstance(getattr(frame._session, "client", None), Client)


def schema_message(frame: DataFrame) -> Any:
    # Through `vars`, because a DataFrame takes an unknown attribute for a column.
    state = vars(frame)
    if "_schema_message" not in state:
        state["_schema_message"] = frame._session.client.plans.schema(frame._plan)
    return state["_schema_message"]


def analyzed(frame: DataFrame) -> DataFrame:
    schema_message(frame)
    return frame


def try_analysis(frame: DataFrame) -> bool:
    """False if the frame has to wait for the query that its `outer()` columns belong to."""
    try:
        schema_message(frame)
    except AnalysisException as error:
        if _has_outer_column(frame._plan, frame._session.client):
            return False
        raise error.with_traceback(None) from None
    return True


def _has_outer_column(root: stock.LogicalPlan, client: Client) -> bool:
    """Each class keeps its expressions in its own way, so this looks through every attribute."""
    pending: list[Any] = [root]
    seen = set()
    while pending:
        value = pending.pop()
        if id(value) in seen or client.plans.is_analyzed(value):
            continue
        seen.add(id(value))
        if type(value).__module__.startswith("pyspark.sql.connect") and _is_syntax(value):
            if _OUTER_MARK in vars(value):
                return True
            pending += vars(value).values()
        elif isinstance(value, list | tuple | dict):
            members: Iterable[Any] = value.values() if isinstance(value, dict) else value
            pending += members
    return False


def _is_syntax(value: object) -> bool:
    return isinstance(value, stock.LogicalPlan | Expression | Column) or (
        type(value).__name__ in ("TableArg", "WindowSpec")
    )


def _is_made_by_action() -> bool:
    """Whether the frame under construction will be run at once, which checks it too."""
    caller: FrameType | None = sys._getframe(2)
    while caller and caller.f_globals.get("__name__", "").startswith("pyspark.sql.connect"):
        if caller.f_code in _ACTIONS:
            return True
        caller = caller.f_back
    return False


def install() -> None:
    stock_init, stock_outer = DataFrame.__init__, Column.outer

    def init(frame: DataFrame, plan: Any, session: Any) -> None:
        stock_init(frame, plan, session)
        if type(plan) in _CHECKED and is_ours(frame) and not _is_made_by_action():
            try_analysis(frame)

    def outer(column: Column) -> Any:
        marked = object.__new__(type(column._expr))
        vars(marked).update(vars(column._expr), **{_OUTER_MARK: True})
        return Column(marked)

    outer.__doc__ = stock_outer.__doc__
    DataFrame.__init__, Column.outer = init, outer
