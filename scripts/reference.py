"""Writes docs/functions.md from the doc comments of the functions."""

from collections import defaultdict

from scripts import registry, venvs
from scripts.registry import Function, Registry

PAGE = venvs.ROOT / "docs" / "functions.md"

_INTRODUCTION = """\
# Functions

`make reference` generates this page from the definitions, and the tests run every example.
`DESCRIBE FUNCTION EXTENDED name` shows the same text. [compatibility.md](compatibility.md) lists
the differences from Spark."""
_HEADINGS = {
    "scalar": "Scalar functions and operators",
    "aggregate": "Aggregate functions",
    "window": "Window functions",
    "generator": "Generators",
    "form": "Special forms and table functions",
}


def page(defined: Registry) -> str:
    parts = [_INTRODUCTION]
    for kind, heading in _HEADINGS.items():
        # Names that one definition gives share an entry.
        entries: defaultdict[tuple[str, str], list[Function]] = defaultdict(list)
        for function in defined.functions + defined.forms:
            if function.kind == kind:
                entries[function.doc or function.name, function.examples].append(function)
        if entries:
            parts += [f"## {heading}", *map(_entry, entries.values())]
    return "\n\n".join(parts) + "\n"


def _entry(functions: list[Function]) -> str:
    first = functions[0]
    parts = [
        "### " + ", ".join(f"`{function.name}`" for function in functions),
        "\n".join(f"- `{each}`" for function in functions for each in function.signatures),
        first.doc,
        first.examples and f"```sql\n{first.examples}\n```",
    ]
    return "\n\n".join(filter(None, parts))


if __name__ == "__main__":
    PAGE.write_text(page(registry.load()), encoding="utf-8")
