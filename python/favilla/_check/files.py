"""Finds a project's sources, and reads each by its kind."""

import json
import os
import re
import tokenize
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from favilla._check.code import Program
from favilla._check.findings import Finding, Place, Question, Use
from favilla._check.texts import sql_uses
from favilla._statements import split_statements

_SKIPPED_FOLDERS = {"__pycache__", "node_modules", "site-packages"}
_JVM_LANGUAGES = {"scala": "Scala", "java": "Java", "r": "R", "sparkr": "R"}
_MAGIC = re.compile(r"\s*%%?(\w+)")
_SHELL_LINE = re.compile(r"^([ \t]*)(?:%\w|!).*", re.MULTILINE)
# Databricks saves a notebook as a script, with the cells of other languages in comments.
_COMMENTED_CELL = re.compile(r"^(?:(?:#|--) MAGIC\b.*\n?)+", re.MULTILINE)
_COMMENT_PREFIX = re.compile(r"^(?:#|--) MAGIC ?", re.MULTILINE)
_PROPERTY = re.compile(r"\s*(spark\.[^\s=]+)[\s=]+(.*\S)")


def find(paths: Iterable[str]) -> list[Path]:
    def fail(error: OSError) -> None:
        raise error

    found = []
    for path in paths:
        if os.path.isfile(path):
            found.append(Path(path))
            continue
        for folder, folders, names in os.walk(path, onerror=fail):
            folders[:] = [name for name in folders if not _is_skipped(Path(folder, name))]
            found += [Path(folder, name) for name in names if Path(name).suffix.lower() in _READERS]
    return sorted(set(found))


def _is_skipped(folder: Path) -> bool:
    is_environment = (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
    return is_environment or folder.name.startswith(".") or folder.name in _SKIPPED_FOLDERS


def read(path: Path) -> list[Use]:
    place, reader = Place(str(path)), _READERS.get(path.suffix.lower())
    if reader is None:
        return [Finding(place, "file", f"Only {', '.join(_READERS)} files are read.", lacks=False)]
    try:
        return list(reader(path, place))
    except (OSError, ValueError, SyntaxError, RecursionError, LookupError, TypeError) as error:
        return [Finding(place, "file", f"The file cannot be read: {error}", lacks=False)]


def _python_file(path: Path, place: Place) -> Iterator[Use]:
    with tokenize.open(path) as file:
        text = file.read()
    yield from Program([(text, place)]).uses()
    yield from _commented_cells(text, place)


def _sql_file(path: Path, place: Place) -> Iterator[Use]:
    text = path.read_text(encoding="utf-8-sig")
    # In a notebook, a cell's last statement needs no semicolon.
    yield from _script(re.sub(r"(?m)^-- COMMAND -+$", ";", text), place)
    yield from _commented_cells(text, place)


def _script(text: str, place: Place) -> Iterator[Use]:
    statements, rest = split_statements(text)
    # The statements of a compound block parse only together.
    is_block = statements and re.match(r"(?is)(\s|--[^\n]*\n)*BEGIN\b", statements[0])
    start = 0
    for statement in [text] if is_block else filter(None, [*statements, rest]):
        found = text.index(statement, start)
        place, start = place.down(text.count("\n", start, found)), found
        yield from sql_uses("statement", statement, place, statement.count("\n"))
        place, start = place.down(statement.count("\n")), found + len(statement)


def _commented_cells(text: str, place: Place) -> Iterator[Use]:
    for cell in _COMMENTED_CELL.finditer(text):
        start = place.down(text.count("\n", 0, cell.start()))
        yield from _cells([(_COMMENT_PREFIX.sub("", cell[0]), start)], "markdown")


def _notebook(path: Path, place: Place) -> Iterator[Use]:
    notebook = json.loads(path.read_bytes())
    cells = [
        ("".join(cell["source"]), Place(place.file, number))
        for number, cell in enumerate(notebook["cells"], 1)
        if cell["cell_type"] == "code"
    ]
    kernel = dict(notebook).get("metadata", {}).get("kernelspec", {})
    return _cells(cells, kernel.get("language", "python").lower())


def _cells(cells: list[tuple[str, Place]], default_language: str) -> Iterator[Use]:
    python = []
    for text, place in cells:
        language = default_language
        magic = _MAGIC.match(text)
        if magic and magic[1].lower() in {"sql", "sparksql", "python", "pyspark", *_JVM_LANGUAGES}:
            language = magic[1].lower()
            place, text = place.down(magic[0].count("\n")), text[magic.end() :].lstrip(" ")
        elif magic and ("%%" in magic[0] or magic[1] in ("md", "sh", "fs")):
            language = language if magic[1] in ("time", "capture") else "other"
        if language in ("python", "pyspark"):
            python.append(
                (_SHELL_LINE.sub(r"\1pass", text.replace("%%", "%", 1) if magic else text), place)
            )
        elif language.endswith("sql"):
            yield from _script(text, place)
        elif language in _JVM_LANGUAGES:
            message = f"Favilla runs Python and SQL, and this is {_JVM_LANGUAGES[language]}."
            yield Finding(place, "file", message)
    yield from Program(python).uses()


def _properties(path: Path, place: Place) -> Iterator[Use]:
    for number, line in enumerate(path.read_text(encoding="latin-1").splitlines()):
        if setting := _PROPERTY.match(line):
            yield Question(place.down(number), "setting", (setting[1], setting[2]))


def _jvm_source(path: Path, place: Place) -> Iterator[Use]:
    if b"org.apache.spark" in path.read_bytes():
        yield Finding(place, "file", "Favilla has no JVM, so it cannot run this Spark code.")


_READERS: dict[str, Callable[[Path, Place], Iterator[Use]]] = {
    ".py": _python_file,
    ".ipynb": _notebook,
    ".sql": _sql_file,
    ".hql": _sql_file,
    ".conf": _properties,
    ".scala": _jvm_source,
    ".java": _jvm_source,
}
