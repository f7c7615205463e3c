"""Draws batches of queries. Start reading at `Generator.batches`.

Functions and cast pairs are dealt from shuffled decks, so a long run covers them all: 20,000
queries hold every cast pair with ANSI mode on and off. A call is one of the function's examples
with other values, types, or more or fewer arguments. Favilla's analyzer types it, and most calls
that it refuses are drawn again; the rest test the refusal.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from random import Random
from typing import TypeVar

from scripts.calls import Argument, Call, Finder, call_template
from scripts.registry import Function, Registry
from tests.differential import accepted, relations, values
from tests.differential.engine import Engine
from tests.differential.queries import (
    ROWS,
    Column,
    Constant,
    Expression,
    Node,
    Query,
    Setup,
    is_readable,
    walk,
)

_T = TypeVar("_T")

_BATCH_QUERIES = 40
# Of a batch's queries, the share that may be ones that the analyzer refuses.
REFUSED_SHARE = 0.12
_MAX_NESTED_PARTS = 8
_BOUNDED_FRAMES = ["ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING", "RANGE 2 PRECEDING"]
_BOUNDED_FRAMES += ["ROWS BETWEEN 1 FOLLOWING AND 2 FOLLOWING"]
_FRAMES = [*_BOUNDED_FRAMES, "", "ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING"]
_SHAPES = {
    "scalar": ["scalar"],
    "aggregate": ["aggregate", "grouped", "grouped", "window"],
    "window": ["window"],
    "generator": ["generator"],
}
_USUAL_TYPES = ["int", "int", "string", "string", "boolean", "double"]
# The types that `values.draw_small` knows, with which a costly function stays cheap.
_SMALL_TYPES = ["tinyint", "smallint", "int", "bigint", "date", "timestamp", "timestamp_ntz"]
_NONDETERMINISTIC = "AGGREGATE_FUNCTION_WITH_NONDETERMINISTIC_EXPRESSION"


def cast_name(source: str, target: str) -> str:
    return f"cast {source} to {target}"


class Generator:
    def __init__(
        self,
        seed: int,
        registry: Registry,
        favilla: Engine,
        only: Sequence[str],
        refused_share: float = REFUSED_SHARE,
    ) -> None:
        """`only` holds patterns for function names, `cast` and `relation`; empty means all."""

        def wanted(name: str) -> bool:
            return not only or any(name == p or re.fullmatch(_glob(p), name) for p in only)

        self._random = Random(seed)
        self._favilla = favilla
        self._refused_share = refused_share
        self._finder = Finder(registry.functions, favilla.first_value)
        self._types = registry.types
        self._calls: dict[str, list[Call]] = {}
        self._volatile: dict[str, bool] = {}
        self._agreed: defaultdict[tuple[bool, str], list[Node]] = defaultdict(list)
        self._ansi = True
        self.functions = [function for function in registry.functions if wanted(function.name)]
        self.casts = list(product(self._types, repeat=2)) if wanted("cast") else []
        kinds = {kind: [f for f in self.functions if f.kind == kind] for kind in _SHAPES}
        self._decks = {kind: self._deal(functions) for kind, functions in kinds.items()}
        self._cast_decks = {ansi: self._deal(self.casts) for ansi in (True, False)}
        # A function has more to vary than a cast, and a relation costs Spark a job of its own.
        self._weights = {kind: 3 * len(functions) for kind, functions in kinds.items()}
        self._weights |= {"cast": len(self.casts) // 2, "relation": 50 * wanted("relation")}

    def batches(self, count: int) -> Iterator[list[Query]]:
        """Lists of queries with one setup, `count` queries in all."""
        dealt = dict.fromkeys((kind for kind, weight in self._weights.items() if weight), 0)
        if not dealt:
            raise ValueError("No function has such a name.")
        barren = 0
        while count > 0 and barren < 20:
            kind = min(dealt, key=lambda kind: dealt[kind] / self._weights[kind])
            size = min(count, max(4, min(_BATCH_QUERIES, self._weights[kind] // 5)))
            setup = self._setup(kind)
            self._ansi = setup.ansi
            batch = list(filter(None, (self._query(kind, setup) for _ in range(size))))
            dealt[kind] += size
            count -= len(batch)
            barren = 0 if batch else barren + 1
            yield batch

    def reuse(self, query: Query) -> None:
        """Lets later queries nest one on which the engines agree, so each has one new cause."""
        root = query.root
        is_whole = query.rows == tuple(range(ROWS)) and query.setup.size != "empty"
        is_small = len(list(walk(root))) <= _MAX_NESTED_PARTS
        is_exact = not (query.type_only or accepted.is_inexact(root.name))
        if query.setup.shape == "scalar" and is_whole and is_small and is_exact:
            self._agreed[query.setup.ansi, root.type].append(root)

    def _deal(self, cards: list[_T]) -> Iterator[_T]:
        while cards:
            yield from self._random.sample(cards, len(cards))

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _setup(self, kind: str) -> Setup:
        pick = self._random.choice
        shape = pick(_SHAPES.get(kind, ["relation" if kind == "relation" else "scalar"]))
        size = pick(["short"] * 18 + ["empty", "short" if shape == "relation" else "long"])
        zone = pick(["UTC", *values.ZONES])
        # The order of an aggregate's input is defined only within one partition.
        partitions = pick([1, 1, 1, 3] if kind == "aggregate" else [0, 0, 0, 1, 3])
        return Setup(shape, self._chance(0.55), zone, partitions, size)

    def _query(self, kind: str, setup: Setup) -> Query | None:
        if kind == "cast":
            return self._typed(Query(self._cast(*next(self._cast_decks[setup.ansi])), setup))
        if kind == "relation":
            return self._typed(Query(self._relation(), setup))
        function = next(self._decks[kind])
        if not (calls := self._calls_of(function)):
            return None
        may_be_refused = self._chance(self._refused_share)
        for daring in (1, 1, 0.5, 0):
            node = self._call(self._random.choice(calls), setup, daring)
            query = self._typed(Query(node, setup))
            if query and (query.root.type or may_be_refused):
                return self._mark_volatile(query)
        return query

    def _calls_of(self, function: Function) -> list[Call]:
        if function.name not in self._calls:
            self._calls[function.name] = self._finder.calls(function)
        return self._calls[function.name]

    def _typed(self, query: Query) -> Query | None:
        types = self._favilla.result_types(query)
        if query.setup.shape in ("generator", "relation"):
            return query if all(map(is_readable, types)) else None
        if not types:
            return query
        # An unknown type was taken to be readable, so this is the type of the bare expression.
        return replace(query, root=replace(query.root, type=types[0]))

    def _mark_volatile(self, query: Query) -> Query:
        root = query.root
        volatile = accepted.is_volatile(root.name, len(root.arguments))
        if root.type and query.setup.shape == "scalar" and not volatile:
            if root.name not in self._volatile:
                probe = Query(Node("", "count({0})", (root,)), Setup("aggregate"))
                self._volatile[root.name] = self._favilla.answer(probe).error == _NONDETERMINISTIC
            volatile = self._volatile[root.name]
        return replace(query, type_only=volatile)

    def _cast(self, source: str, target: str) -> Node:
        keyword = "TRY_CAST" if self._chance(0.25) else "CAST"
        argument = self._argument(Argument(source, None), column=self._chance(0.9))
        return Node(cast_name(source, target), f"{keyword}({{0}} AS {target})", (argument,))

    def _relation(self) -> Node:
        types = [type for type in self._types if is_readable(type) and type != "void"]
        left = self._random.choice(types)
        right = self._random.choice(types) if self._chance(0.2) else left
        # Few distinct values, so that keys meet.
        keys = {type: [self._value(type, None) for _ in range(4)] for type in (left, right)}
        sides = (Column(t, tuple(self._random.choices(keys[t], k=ROWS))) for t in (left, right))
        return Node(*relations.draw(self._random), tuple(sides))

    def _call(self, call: Call, setup: Setup, daring: float) -> Node:
        """`daring` scales how far the call strays from its example."""
        name, template, arguments = call.function.name, call.template, list(call.arguments)
        types = _SMALL_TYPES if call.costly else self._types
        is_plain = name.isidentifier() and template == call_template(name, len(arguments))
        if is_plain and self._chance(0.2 * daring):
            if arguments and self._chance(0.35):
                arguments.pop()
            else:
                extra = Argument("int" if call.costly else self._random.choice(_USUAL_TYPES), None)
                arguments.append(self._random.choice([extra, *arguments[-2:]]))
            template = call_template(name, len(arguments))
        if arguments and self._chance(0.5 * daring):
            arguments = self._retyped(arguments, self._random.choice(types))
        if arguments and self._chance(0.2 * daring):
            arguments[self._random.randrange(len(arguments))] = Argument(
                self._random.choice(types), None
            )
        built = []
        for place, argument in enumerate(arguments):
            is_first = place == 0
            column = self._chance(daring * (0.85 if is_first else 0.55))
            # The first argument is the data, but for `sequence` and its like.
            bounded = call.costly and not (is_first and argument.type not in _SMALL_TYPES)
            keeps = 0.15 if is_first else 1 - 0.6 * daring
            if bounded:
                built.append(self._bounded(argument, column, keeps))
            else:
                built.append(self._argument(argument, column, keeps, nests=0.2 * daring))
        if call.function.kind in ("aggregate", "window"):
            template = self._with_clauses(template, call.function.kind, setup, daring)
        return Node(name, template, tuple(built))

    def _retyped(self, arguments: list[Argument], new: str) -> list[Argument]:
        """Replaces one type wherever it occurs, as an element too."""
        chosen = self._random.choice(arguments).type
        old = self._random.choice([chosen, *re.findall(r"(?<=[<,])\w+(?=>)", chosen) * 3])
        pattern = re.compile(rf"(?<![\w ]){re.escape(old)}(?![\w (])")
        return [
            Argument(pattern.sub(new, each.type), None) if pattern.search(each.type) else each
            for each in arguments
        ]

    def _with_clauses(self, template: str, kind: str, setup: Setup, daring: float) -> str:
        if kind == "aggregate" and self._chance(0.15 * daring):
            template = template.replace("(", "(DISTINCT ", 1)
        if kind == "aggregate" and self._chance(0.15 * daring):
            template += " FILTER (WHERE i % 3 > 0)"
        if self._chance((0.3 if kind == "window" else 0.05) * daring):
            template += " IGNORE NULLS"
        if setup.shape != "window":
            return template
        frames = _BOUNDED_FRAMES if setup.size == "long" else _FRAMES
        frame = self._random.choice(frames) if kind == "aggregate" or self._chance(0.2) else ""
        return f"{template} OVER ({f'PARTITION BY i % 7 > 3 ORDER BY i {frame}'.strip()})"

    def _argument(
        self, example: Argument, column: bool, keeps: float = 0, nests: float = 0.1
    ) -> Expression:
        if (agreed := self._agreed.get((self._ansi, example.type))) and self._chance(nests):
            return self._random.choice(agreed)
        drawn = [
            example.constant
            if example.constant and self._chance(keeps)
            else self._value(example.type, example.constant)
            for _ in range(ROWS)
        ]
        if self._chance(0.25):
            drawn = self._random.choices(drawn[:3], k=ROWS)
        return Column(example.type, tuple(drawn)) if column else Constant(example.type, drawn[0])

    def _bounded(self, example: Argument, column: bool, keeps: float) -> Expression:
        drawn = [
            (None if self._chance(keeps) else values.draw_small(self._random, example.type))
            or example.constant
            or values.draw_small(self._random, example.type)
            or values.null(example.type)
            for _ in range(ROWS)
        ]
        return Column(example.type, tuple(drawn)) if column else Constant(example.type, drawn[0])

    def _value(self, type: str, like: str | None) -> str:
        if self._chance(0.1):
            return values.null(type)
        return values.draw(self._random, type, like) or like or values.null(type)


def _glob(pattern: str) -> str:
    return "(?!)" if pattern == "*" else re.escape(pattern).replace(r"\*", ".*")
