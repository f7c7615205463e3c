"""Runs the cases of a `.test` file in one session. Start reading at `check` and `update`."""

import difflib
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pyspark.errors.exceptions.connect import SparkConnectGrpcException
from pyspark.sql.connect.session import SparkSession

from tests.sqltest import cases, render
from tests.sqltest.cases import Case

_EXCLUDED_RULES = "spark.sql.optimizer.excludedRules"
_UNNAMED_ERROR = "error: unnamed"
_NOT_SUPPORTED_STATE = "(0A000)"
_NO_REPLY = {"CANCELLED", "DEADLINE_EXCEEDED", "UNAUTHENTICATED", "UNAVAILABLE", "UNIMPLEMENTED"}


class CaseError(Exception):
    """A case went wrong in a way that no expected text can allow."""


@dataclass(frozen=True)
class Answer:
    text: str
    error_message: str | None = None


@contextmanager
def session(url: str) -> Iterator[SparkSession]:
    """A fresh session in UTC."""
    # The client converts timestamps to the zone of its process.
    os.environ["TZ"] = "UTC"
    time.tzset()
    spark = SparkSession.builder.remote(url).create()
    # With retries, a dead server would stall each call for minutes.
    spark.client.set_retry_policies([])
    try:
        spark.conf.set("spark.sql.session.timeZone", "UTC")
        yield spark
    finally:
        with suppress(SparkConnectGrpcException):
            spark.stop()


def check(path: Path, url: str) -> list[str]:
    """Describes each case whose answer is not the expected one."""
    problems: list[str] = []
    for case, answer in _run(cases.read(path), url, problems):
        if case.source and not _matches(case, answer):
            problems.append(_describe(case, _difference(case, answer)))
    return problems


def update(path: Path, url: str, source: str) -> list[str]:
    """Rewrites the cases that `source` answers; describes those that it could not."""
    problems: list[str] = []
    chosen = [case for case in cases.read(path) if case.source in (source, None)]
    if any(case.source for case in chosen):
        answers = [(case, a.text) for case, a in _run(chosen, url, problems) if case.source]
        cases.rewrite(path, answers)
    return problems


def _run(chosen: list[Case], url: str, problems: list[str]) -> Iterator[tuple[Case, Answer]]:
    with tempfile.TemporaryDirectory() as scratch, session(url) as spark:
        for case in chosen:
            try:
                answer = _answer(spark, case, case.sql.replace("${TMP}", scratch))
            except Exception as error:  # The client raises all sorts on values it cannot convert.
                problems.append(_describe(case, f"{type(error).__name__}: {_summary(error)}"))
            else:
                yield case, Answer(answer.text.replace(scratch, "${TMP}"), answer.error_message)


def _answer(spark: SparkSession, case: Case, sql: str) -> Answer:
    match case.kind:
        case "statement":
            spark.sql(sql).collect()
            return Answer("")
        case "explain":
            return Answer(render.plan(spark.sql(f"EXPLAIN {sql}").collect()[0][0], "Physical Plan"))
        case "plan":
            return Answer(_plan_of_rule(spark, case, sql))
    answer = _query(spark, case, sql)
    refused = answer.error_message is not None and answer.text.endswith(_NOT_SUPPORTED_STATE)
    if "unsupported" in case.options and not refused:
        raise CaseError(f"expected a refusal {_NOT_SUPPORTED_STATE}, got\n{answer.text}")
    return answer


def _query(spark: SparkSession, case: Case, sql: str) -> Answer:
    try:
        return Answer(_rows(spark, case, sql))
    except SparkConnectGrpcException as error:
        condition = error.getCondition() or ""
        if condition.startswith("INTERNAL_ERROR") or error.getGrpcStatusCode().name in _NO_REPLY:
            raise
        if not condition or condition.startswith("_LEGACY"):
            return Answer(_UNNAMED_ERROR, _summary(error))
        return Answer(f"error: {condition} ({error.getSqlState()})", _summary(error))


def _rows(spark: SparkSession, case: Case, sql: str) -> str:
    frame = spark.sql(sql)
    return render.table(frame.schema, frame.collect(), "ordered" in case.options)


def _plan_of_rule(spark: SparkSession, case: Case, sql: str) -> str:
    def plan_and_rows() -> tuple[str, str]:
        explained = spark.sql(f"EXPLAIN EXTENDED {sql}").collect()[0][0]
        return render.plan(explained, "Optimized Logical Plan"), _rows(spark, case, sql)

    fires = "fires" in case.options
    rule = case.options["fires" if fires else "skips"]
    plan, rows = plan_and_rows()
    excluded = spark.conf.get(_EXCLUDED_RULES, None) or ""
    spark.conf.set(_EXCLUDED_RULES, f"{excluded},{rule}".lstrip(","))
    try:
        plan_without, rows_without = plan_and_rows()
    finally:
        spark.conf.set(_EXCLUDED_RULES, excluded)
    if rows != rows_without:
        raise CaseError(f"{rule} changes the answer\n{_diff(rows_without, rows)}")
    if fires and plan == plan_without:
        raise CaseError(f"{rule} does not change the plan\n{plan}")
    if not fires and plan != plan_without:
        raise CaseError(f"{rule} changes the plan\n{_diff(plan_without, plan)}")
    return plan


def _matches(case: Case, answer: Answer) -> bool:
    if case.expected == _UNNAMED_ERROR:
        return answer.error_message is not None
    return answer.text == case.expected


def _difference(case: Case, answer: Answer) -> str:
    if case.expected is None:
        target = "record" if case.source == "spark" else "plans"
        return f"no expected text; run `make {target}`"
    return "\n".join(filter(None, [_diff(case.expected, answer.text), answer.error_message]))


def _diff(before: str, after: str) -> str:
    lines = difflib.unified_diff(before.split("\n"), after.split("\n"), lineterm="")
    return "\n".join(line for line in list(lines)[2:] if not line.startswith("@@"))


def _summary(error: Exception) -> str:
    return str(error).partition("\n\nJVM stacktrace")[0].strip()


def _describe(case: Case, problem: str) -> str:
    return f"{os.path.relpath(case.path)}:{case.line}: {case.kind}\n{case.sql}\n----\n{problem}\n"
