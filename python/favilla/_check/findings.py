"""What reading a source gives: findings, and questions that only the engine can answer."""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True, order=True)
class Place:
    file: str
    # In a notebook, counted from 1. The line is then within the cell.
    cell: int | None = None
    line: int = 1

    def down(self, lines: int) -> Place:
        return replace(self, line=self.line + lines)

    def __str__(self) -> str:
        cell = "" if self.cell is None else f":cell {self.cell}"
        return f"{self.file}{cell}:{self.line}"


@dataclass(frozen=True, order=True)
class Finding:
    place: Place
    kind: str
    message: str
    # False if it could not be judged.
    lacks: bool = True


@dataclass(frozen=True)
class Question:
    place: Place
    # One of the engine's: statement, expression, function, format, path or setting.
    kind: str
    subject: str | tuple[str, str]
    # How many lines the source has after `place`, where the text may have more.
    extent: int = 0
    # Whether parts of the text are known only when the program runs.
    has_holes: bool = False
    # False if the text may be something other than SQL.
    must_parse: bool = True


Use = Finding | Question
