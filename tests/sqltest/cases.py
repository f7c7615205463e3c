"""Reads a `.test` file into cases, and writes new expected text back into it."""

import re
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

SQL_TESTS = Path(__file__).resolve().parent.parent / "sql"

_SEPARATOR = "----"
_DIRECTIVE = re.compile(
    r"statement|explain|query( ordered| unsupported)?|plan (fires|skips)=\S+( ordered)?"
)


@dataclass(frozen=True)
class Case:
    path: Path
    line: int
    """Of the directive, counted from 1."""
    kind: str
    options: dict[str, str]
    sql: str
    expected: str | None
    """None until it is recorded."""
    answer_lines: slice
    """Where the separator and the expected text are, or would be, among the file's lines."""

    @property
    def source(self) -> str | None:
        """The engine that writes this case's expected text."""
        if self.kind == "statement":
            return None
        return "spark" if self.kind == "query" and "unsupported" not in self.options else "favilla"


def find(paths: list[Path]) -> list[Path]:
    """The given files, and the test files under the given folders."""
    return [
        file
        for path in paths
        for file in (sorted(path.rglob("*.test")) if path.is_dir() else [path])
    ]


def read(path: Path) -> list[Case]:
    cases = []
    for is_blank, group in groupby(enumerate(_lines(path)), lambda line: not line[1].strip()):
        block = list(group)
        while block and block[0][1].startswith("#"):
            del block[0]
        if block and not is_blank:
            cases.append(_parse(path, block[0][0], [text for _, text in block]))
    return cases


def rewrite(path: Path, answers: list[tuple[Case, str]]) -> None:
    """Replaces the expected text of some cases, given in file order, and keeps all else."""
    lines = _lines(path)
    for case, answer in reversed(answers):
        lines[case.answer_lines] = [_SEPARATOR, answer]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _lines(path: Path) -> list[str]:
    # Not `splitlines`, which also splits at characters that string literals may hold.
    return path.read_text(encoding="utf-8").rstrip("\n").split("\n")


def _parse(path: Path, start: int, block: list[str]) -> Case:
    directive = block[0].strip()
    end_of_sql = block.index(_SEPARATOR) if _SEPARATOR in block else len(block)
    if not _DIRECTIVE.fullmatch(directive) or end_of_sql < 2:
        raise ValueError(f"{path}:{start + 1}: expected a directive and SQL, found {directive!r}")
    if directive == "statement" and end_of_sql < len(block):
        raise ValueError(f"{path}:{start + 1}: a statement has no expected text; use `query`")
    kind, *options = directive.split()
    return Case(
        path=path,
        line=start + 1,
        kind=kind,
        options=dict(option.partition("=")[::2] for option in options),
        sql="\n".join(block[1:end_of_sql]),
        expected="\n".join(block[end_of_sql + 1 :]) or None,
        answer_lines=slice(start + end_of_sql, start + len(block)),
    )
