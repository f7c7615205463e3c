"""Seeded queries that make every operator spill under a small limit, and servers with one."""

import random
from contextlib import contextmanager

from scripts import servers
from tests.sqltest import runner

ROWS = 24_000
PAIR_JOINS = ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]
HINTS = ["", *(f"/*+ {hint}({side}) */" for hint in ["BROADCAST", "SHUFFLE_HASH"] for side in "ab")]


@contextmanager
def limited(region_bytes, master="local[2]", **settings):
    """A session whose operators may hold only so much."""
    heap = 256 << 20
    settings |= {"spark.memory.fraction": region_bytes / (heap - (64 << 20))}
    settings |= {"spark.driver.memory": "256m", "spark.executor.memory": "256m"}
    flags = [f"--conf={key}={value}" for key, value in settings.items()]
    with servers.favilla(None, master, flags) as server, runner.session(server.url) as spark:
        yield spark


def digest(query):
    """Depends on all values of all rows, but not on their order."""
    return f"SELECT count(*), sum(hash(*)) FROM ({query})"


class Queries:
    """Each method writes one query, whose rows do not depend on the plan."""

    KINDS = (
        *("pairs", "existence", "one_key", "no_key", "after_grouping", "after_sorting", "grouped"),
        *("collected", "one_group", "ordered", "top", "windowed", "set_operation", "exploded"),
    )

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def table(self, rows=ROWS, text_key=False):
        """`k` is a key with NULLs, `skew` is mostly one value, and `text` is wide."""
        salt, keys = self.random.randrange(99), self.pick([ROWS // 3, ROWS])
        key = f"nullif(pmod(hash(id, {salt}), {keys}), 7)"
        columns = [
            "id",
            f"concat('a key that is not inline ', {key}) k" if text_key else f"{key} k",
            "if(id % 10 > 0, 0, id) skew",
            f"repeat(string(hash(id)), {self.pick([1, 6])}) text",
        ]
        return f"(SELECT {', '.join(columns)} FROM range(0, {rows}, 1, {self.pick([1, 2, 3])}))"

    def joined(self, kind, condition, columns, left=None):
        text_key = left is None and self.pick([False, True])
        condition += self.pick(["", " AND (a.id + b.id) % 3 > 0"])
        sides = (
            f"{left or self.table(text_key=text_key)} a {kind} {self.table(text_key=text_key)} b"
        )
        return f"SELECT {self.pick(HINTS)} {columns} FROM {sides} ON {condition}"

    def pairs(self, condition="a.k = b.k", left=None):
        condition = self.pick([condition, condition.replace("=", "<=>")])
        columns = "a.id x, b.id y, a.text p, b.text q"
        return digest(self.joined(self.pick(PAIR_JOINS), condition, columns, left))

    def existence(self):
        if self.pick([True, False, False]):
            test = f"EXISTS (SELECT 1 FROM {self.table()} b WHERE a.k = b.k AND a.text < b.text)"
            return digest(f"SELECT id, text FROM {self.table()} a WHERE id % 5 = 0 OR {test}")
        kind = self.pick(["LEFT SEMI JOIN", "LEFT ANTI JOIN"])
        return digest(self.joined(kind, "a.k = b.k AND a.text < b.text", "a.*"))

    def one_key(self):
        return self.pairs("a.id = b.skew")

    def no_key(self):
        return self.pairs("a.id * 3 > b.id % 11 + 4", left=self.table(rows=self.pick([0, 4])))

    def after_grouping(self):
        """The second aggregate relies on the partitions of the first."""
        left = f"(SELECT k, max(id) id FROM {self.table()} GROUP BY k)"
        joined = f"{left} a {self.pick(PAIR_JOINS[:2])} {self.table()} b ON a.id = b.k"
        return digest(f"SELECT /*+ BROADCAST(b) */ a.k, max(b.text) FROM {joined} GROUP BY a.k")

    def after_sorting(self):
        """The second window relies on the order of the first."""
        window = "OVER (PARTITION BY a.skew ORDER BY a.id)"
        left = f"(SELECT *, rank() {window} first FROM {self.table()} a)"
        joined = f"{left} a {self.pick(PAIR_JOINS[:2])} {self.table()} b ON a.k = b.k"
        return digest(f"SELECT /*+ BROADCAST(b) */ first, b.text, rank() {window} FROM {joined}")

    def grouped(self):
        calls = ["sum(id)", "count(DISTINCT k), count(DISTINCT text)", "max_by(text, id)"]
        calls += ["min(text) FILTER (WHERE id % 2 = 0)", "sort_array(collect_set(k))", "avg(k)"]
        keys = self.pick(["k", "text", "skew, text", "struct(k, skew)"])
        calls = ", ".join(self.random.sample(calls, 3))
        return digest(f"SELECT {keys}, {calls} FROM {self.table()} GROUP BY ALL")

    def collected(self):
        calls = "sort_array(collect_list(text)), median(k), count(*)"
        return digest(f"SELECT {self.pick(['k', 'skew'])}, {calls} FROM {self.table()} GROUP BY 1")

    def one_group(self):
        value = "CASE id % 50 WHEN 0 THEN double('NaN') WHEN 1 THEN NULL ELSE (k - 900) / 7D END"
        many = ", ".join(str(step / 20) for step in range(21))
        calls = f"percentile({value}, array({self.pick(['0, 0.31, 1', many])}), id % 3), sum(k)"
        calls += f", percentile_disc(0.4) WITHIN GROUP (ORDER BY {value} DESC)"
        return digest(f"SELECT {calls} FROM {self.table()}")

    def order(self):
        direction = self.pick(["", "DESC", "NULLS LAST", "DESC NULLS FIRST"])
        return f"{self.pick(['k', 'skew', 'text', 'array(k)'])} {direction}"

    def ordered(self):
        """Ties keep the order of the input."""
        return f"SELECT id, text FROM {self.table()} ORDER BY {self.order()}"

    def top(self):
        return f"{self.ordered()} LIMIT {self.pick([3, 2000, ROWS // 2])}"

    def windowed(self):
        over = f"OVER ({self.pick(['', 'PARTITION BY skew'])} ORDER BY {self.order()}, id)"
        calls = f"ntile(7) {over}, lag(text, 3) {over}, sum(k) {over}"
        return digest(f"SELECT id, {calls} FROM {self.table()}")

    def set_operation(self):
        operation = self.pick(["UNION", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"])
        left, right = (f"SELECT k % 2, text FROM {self.table()}" for _ in range(2))
        return digest(f"{left} {operation} {right}")

    def exploded(self):
        wide = f"SELECT id, array_repeat(text, if(id = 5, 3000, 2)) texts FROM {self.table()}"
        rows = f"SELECT texts, explode(sequence(1, if(id = 5, 60, 2))) n FROM ({wide})"
        return digest(f"SELECT DISTINCT * FROM ({rows})")


def check_same_rows(seed, unlimited, master="local[2]"):
    queries = Queries(seed)
    region_bytes = int(2 ** queries.random.uniform(15, 21))
    with limited(region_bytes, master) as spark:
        for kind in Queries.KINDS:
            query = getattr(queries, kind)()
            found, expected = (session.sql(query).toArrow() for session in (spark, unlimited))
            assert found == expected, f"with {region_bytes} bytes: {query}"
