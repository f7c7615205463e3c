"""Reads a query's outermost ORDER BY and LIMIT, which say how far two right answers may differ."""

import re

_LIMIT = re.compile(r"\bLIMIT\s+(\d+)\s*$", re.IGNORECASE)
_DIRECTION = re.compile(r"( (asc|desc))?( nulls (first|last))?$")
_ALIASED = re.compile(r"(.*[\w)'])(?: as)? (\w+|\"[^\"]*\")")


def limit(sql: str) -> int | None:
    match = _LIMIT.search(sql)
    return int(match[1]) if match else None


def with_more_rows(sql: str, extra: int) -> str:
    return _LIMIT.sub(lambda match: f"LIMIT {int(match[1]) + extra}", sql)


def key_columns(sql: str, names: list[str]) -> list[int]:
    """Output columns such that rows which agree on them may come in any order.

    A sort key that is not an output column gives all the columns, which allows no freedom.
    """
    text = " ".join(_LIMIT.sub("", sql).lower().split())
    outer = _blank_nested(text)
    order_by = re.search(r"\border by (.*)", outer)
    if not order_by:
        return []
    select = re.search(r"\bselect (?:distinct )?(.*?) from\b", outer)
    items = _items(text, outer, select) if select else []
    lowered = [name.lower() for name in names]
    expressions = [_without_alias(item) for item in items] if len(items) == len(names) else []
    columns = []
    for item in _items(text, outer, order_by):
        key = _DIRECTION.sub("", item)
        if key.isdigit():
            columns.append(int(key) - 1)
        elif lowered.count(key) == 1:
            columns.append(lowered.index(key))
        elif key in expressions:
            columns.append(expressions.index(key))
        else:
            return list(range(len(names)))
    return columns


def _without_alias(item: str) -> str:
    match = _ALIASED.fullmatch(item)
    return match[1].removesuffix(" as") if match else item


def _items(text: str, outer: str, clause: re.Match[str]) -> list[str]:
    pieces = re.compile(r"[^,]+").finditer(outer, *clause.span(1))
    return [text[piece.start() : piece.end()].strip() for piece in pieces]


def _blank_nested(text: str) -> str:
    """Overwrites quoted and parenthesized text, keeping every position."""
    for nested in (r"'[^']*'|\"[^\"]*\"", r"\([^()]*\)"):
        replaced = 1
        while replaced:
            text, replaced = re.subn(nested, lambda match: "~" * len(match[0]), text)
    return text
