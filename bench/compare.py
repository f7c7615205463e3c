"""Decides whether an answer is Spark's, allowing for float noise and for ties in a sort.

The reference is Spark's answer with a wider LIMIT. Where the limit cuts through a run of tied
rows, any of them is right, and the extra rows prove that those returned belong to the run.
"""

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from bench import ordering

ROWS_PAST_LIMIT = 1000
_FLOAT_TOLERANCE = 1e-9

Row = list[Any]


@dataclass(frozen=True)
class Answer:
    columns: list[list[str]]
    """The name and Spark type of each column; empty from engines with types of their own."""
    rows: list[Row]
    """As JSON holds them: decimals and dates are strings."""


def difference(sql: str, reference: Answer, answer: Answer, exact: bool) -> str | None:
    """How `answer` differs from Spark's, if it does.

    With `exact`, names, types and every digit of a decimal must match. Without, a decimal may be
    off by one in Spark's last digit, as other engines round differently or divide in floats.
    """
    if exact and answer.columns != reference.columns:
        return f"columns are {answer.columns}, Spark's are {reference.columns}"
    count = len(reference.rows[: ordering.limit(sql)])
    if len(answer.rows) != count:
        return f"{len(answer.rows)} rows, Spark has {count}"
    types = [column[1] for column in reference.columns]
    keys = ordering.key_columns(sql, [column[0] for column in reference.columns])

    def same_row(want: Row, got: Row) -> bool:
        return len(want) == len(got) and all(
            _same(*values, exact) for values in zip(want, got, types, strict=True)
        )

    position = 0
    for tied in _runs_of_ties(reference.rows, keys, types):
        for row in answer.rows[position : position + len(tied)]:
            match = next((want for want in tied if same_row(want, row)), None)
            if match is None:
                return f"row {position + 1} is {row}, Spark's is {reference.rows[position]}"
            tied.remove(match)
            position += 1
    return None


def _runs_of_ties(rows: list[Row], keys: list[int], types: list[str]) -> list[list[Row]]:
    runs: list[list[Row]] = []
    for row in rows:
        if runs and all(_same(runs[-1][0][k], row[k], types[k], exact=True) for k in keys):
            runs[-1].append(row)
        else:
            runs.append([row])
    return runs


def _same(want: Any, got: Any, spark_type: str, exact: bool) -> bool:
    if want == got or want is None or got is None:
        return bool(want == got)
    if spark_type in ("double", "float"):
        want, got = float(want), float(got)
        both_nan = math.isnan(want) and math.isnan(got)
        return both_nan or math.isclose(want, got, rel_tol=_FLOAT_TOLERANCE)
    if exact or not spark_type.startswith(("decimal", "int", "bigint")):
        return False
    scale = int(spark_type.rstrip(")").partition(",")[2] or 0)
    error = abs(Decimal(want) - Decimal(str(got)))
    if not error.is_finite():
        return False
    allowed = Decimal(1).scaleb(-scale) if scale else 0
    return error <= allowed or (
        isinstance(got, float) and math.isclose(float(want), got, rel_tol=_FLOAT_TOLERANCE)
    )
