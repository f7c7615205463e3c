"""Runs generated queries on both engines and gathers the differences. Start at `Tester.test`.

Spark is slow for each request and quick for each expression. So Favilla runs every query alone
first; those that it answers share one request to Spark, and only the others cost one each.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from tests.differential import accepted, differences
from tests.differential.differences import Difference
from tests.differential.engine import Engine
from tests.differential.queries import Query

_Cause = tuple[str, str]


class Tester:
    def __init__(
        self, spark: Engine, favilla: Engine, on_agreement: Callable[[Query], None]
    ) -> None:
        self.queries = 0
        self.compared: set[str] = set()
        self.answered: set[str] = set()
        """The functions and casts for which Spark gave values, not just errors."""
        self.accepted: Counter[str] = Counter()
        self.found: Counter[_Cause] = Counter()
        self.examples: dict[_Cause, Difference] = {}
        self._spark, self._favilla, self._on_agreement = spark, favilla, on_agreement
        self._shrunk: dict[_Cause, _Cause] = {}

    def test(self, batch: list[Query]) -> None:
        self.queries += len(batch)
        requests: defaultdict[object, list[Query]] = defaultdict(list)
        for drawn in batch:
            for query, fails in self._separate_failures(drawn):
                is_alone = fails or query.setup.shape in ("generator", "relation")
                requests[query if is_alone else query.setup].append(query)
        for request in requests.values():
            answers = self._spark.answers(request), self._favilla.answers(request)
            for query, spark, favilla in zip(request, *answers, strict=True):
                self.compared.add(query.root.name)
                if spark.rows:
                    self.answered.add(query.root.name)
                if not (difference := differences.compare(query, spark, favilla)):
                    if not spark.error:
                        self._on_agreement(query)
                elif reason := accepted.reason(query, spark, favilla):
                    self.accepted[reason] += 1
                elif difference.kind == "values" and self._is_unsteady(query):
                    self.accepted[accepted.UNSTEADY] += 1
                elif self._depends_on_plan(difference):
                    self.accepted[accepted.OTHER_PLAN] += 1
                else:
                    self._record(difference)

    def _separate_failures(self, query: Query) -> Iterator[tuple[Query, bool]]:
        """Queries that together test `query`, and whether Favilla fails on each.

        One bad row would hide the values of the rest, and two would make the error depend on which
        comes first. So the good rows make one query, and one bad row another.
        """
        is_total = query.setup.shape in ("aggregate", "grouped")
        if is_total and self._depends_on_order(query):
            query = query.with_setup(shape="aggregate", partitions=1, size="short")
            query = replace(query, type_only=query.type_only or _reorders(query))
        if not self._favilla.answer(query).error:
            yield query, False
        elif query.root.type and query.setup.shape == "scalar":
            rows = {row: replace(query, rows=(row,)) for row in query.rows}
            rows = {row: q.with_setup(partitions=0, size="short") for row, q in rows.items()}
            good = [row for row, single in rows.items() if not self._favilla.answer(single).error]
            if good:
                yield replace(query, rows=tuple((good * len(rows))[: len(rows)])), False
            yield next((single for row, single in rows.items() if row not in good), query), True
        else:
            yield query, True

    def _depends_on_order(self, query: Query) -> bool:
        plain = query.with_setup(shape="aggregate", partitions=1, size="short")
        orders = [query.rows, query.rows[::-1], query.rows[1::2] + query.rows[::2]]
        return len({self._favilla.answer(replace(plain, rows=rows)) for rows in orders}) > 1

    def _is_unsteady(self, query: Query) -> bool:
        return self._spark.answer(query) != self._spark.answer(query)

    def _depends_on_plan(self, found: Difference) -> bool:
        """Whether Spark gives Favilla's answer for the same rows under another plan."""
        query = found.query
        # The first is the query alone: others in its request, such as a DISTINCT, change the plan.
        plans: list[dict[str, object]] = [{}]
        if query.setup.shape in ("scalar", "generator"):
            plans += [{"partitions": 0}, {"partitions": 1}, {"partitions": 1, "folds": False}]
        answers = map(self._spark.answer, dict.fromkeys(query.with_setup(**p) for p in plans))
        return any(not differences.compare(query, spark, found.favilla) for spark in answers)

    def _record(self, difference: Difference) -> None:
        if difference.cause not in self._shrunk:
            small = differences.shrink(difference, self._check)
            self._shrunk[difference.cause] = small.cause
            self.examples.setdefault(small.cause, small)
        self.found[self._shrunk[difference.cause]] += 1

    def _check(self, query: Query) -> Difference | None:
        spark, favilla = self._spark.answer(query), self._favilla.answer(query)
        difference = differences.compare(query, spark, favilla)
        if not difference or accepted.reason(query, spark, favilla):
            return None
        return None if self._depends_on_plan(difference) else difference


def _reorders(query: Query) -> bool:
    """Whether an aggregate meets its rows in an order that the engine chooses, at least in ties."""
    return "(DISTINCT " in query.root.template or "WITHIN GROUP" in query.root.template
