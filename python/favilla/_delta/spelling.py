"""Spells names, strings and types as SQL."""

import os
from collections.abc import Iterable

from pyspark.sql.types import ArrayType, DataType, MapType, StructField, StructType


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def string(text: object) -> str:
    # A backslash before the brace keeps `${name}` from being taken for a variable.
    return "'" + str(text).replace("\\", "\\\\").replace("'", "\\'").replace("${", "$\\{") + "'"


def path_name(path: str | os.PathLike[str]) -> str:
    text = os.fspath(path)
    return "delta." + quoted(text if "/" in text else f"./{text}")


def names(columns: Iterable[str | Iterable[str]]) -> list[str]:
    """The columns of a call that takes them one by one, or as one list."""
    return [name for item in columns for name in ([item] if isinstance(item, str) else item)]


def data_type(spelt: DataType | str) -> str:
    if isinstance(spelt, StructType):
        return f"STRUCT<{', '.join(map(column, spelt.fields))}>"
    if isinstance(spelt, ArrayType):
        return f"ARRAY<{data_type(spelt.elementType)}>"
    if isinstance(spelt, MapType):
        return f"MAP<{data_type(spelt.keyType)}, {data_type(spelt.valueType)}>"
    return spelt if isinstance(spelt, str) else spelt.simpleString()


def column(field: StructField) -> str:
    notes = field.metadata
    generated = notes.get("delta.generationExpression")
    return declaration(field.name, field.dataType, field.nullable, generated, notes.get("comment"))


def declaration(
    name: str, of: DataType | str, nullable: bool, generated: str | None, comment: str | None
) -> str:
    parts = [
        f"{quoted(name)} {data_type(of)}",
        not nullable and "NOT NULL",
        generated and f"GENERATED ALWAYS AS ({generated})",
        comment is not None and f"COMMENT {string(comment)}",
    ]
    return " ".join(part for part in parts if part)
