"""The benchmark's comparison accepts every right answer and no wrong one."""

import pytest

from bench import ordering
from bench.compare import Answer, difference

TOP_THREE = "SELECT name, t.score AS points FROM t ORDER BY t.score DESC NULLS LAST LIMIT 3"
COLUMNS = [["name", "string"], ["points", "int"]]
REFERENCE = Answer(COLUMNS, [["a", 9], ["b", 9], ["c", 5], ["d", 5], ["e", 1]])


@pytest.mark.parametrize(
    ("rows", "right"),
    [
        ([["b", 9], ["a", 9], ["d", 5]], True),
        ([["a", 9], ["c", 5], ["b", 9]], False),
        ([["a", 9], ["a", 9], ["c", 5]], False),
        ([["a", 9], ["b", 9], ["x", 5]], False),
        ([["a", 9], ["b", 9], ["e", 1]], False),
        ([["a", 9], ["b", 9]], False),
    ],
)
def test_only_tied_rows_may_trade_places(rows, right):
    assert (difference(TOP_THREE, REFERENCE, Answer(COLUMNS, rows), exact=True) is None) == right


@pytest.mark.parametrize(
    ("spark_type", "want", "got", "exact", "right"),
    [
        ("double", 0.3, 0.1 + 0.2, True, True),
        ("double", 0.3, 0.3001, False, False),
        ("double", 0.0, None, False, False),
        ("decimal(9,2)", "0.67", "0.66", True, False),
        ("decimal(9,2)", "0.67", 2 / 3, False, True),
        ("decimal(9,2)", "0.58", 0.57, False, True),
        ("decimal(9,2)", "0.67", "0.65", False, False),
        ("bigint", 10, 11, False, False),
    ],
)
def test_tolerance(spark_type, want, got, exact, right):
    reference, answer = (Answer([["x", spark_type]], [[value]]) for value in (want, got))
    assert (difference("SELECT x FROM t", reference, answer, exact) is None) == right


def test_types_count_only_in_exact_comparisons():
    answer = Answer([["name", "string"], ["points", "bigint"]], REFERENCE.rows[:3])
    assert "bigint" in difference(TOP_THREE, REFERENCE, answer, exact=True)
    assert difference(TOP_THREE, REFERENCE, answer, exact=False) is None


@pytest.mark.parametrize(
    ("sql", "columns"),
    [
        ("SELECT a, rank() OVER (ORDER BY a) b FROM t", []),
        ("WITH t AS (SELECT b, a FROM u) SELECT a, sum(c) b FROM t ORDER BY sum(c) DESC", [1]),
        ("SELECT * FROM t ORDER BY 2, A", [1, 0]),
        ("SELECT x.a, x.b FROM x, y ORDER BY y.a", [0, 1]),
    ],
)
def test_sort_keys(sql, columns):
    assert ordering.key_columns(sql, ["a", "b"]) == columns
