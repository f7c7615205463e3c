"""Collects measurements and prints them as a table."""

import sys
from dataclasses import dataclass, field


@dataclass
class Results:
    """One engine's measurements, by query or job."""

    engine: str
    seconds: dict[str, float] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    peak_bytes: int = 0
    digits: int = 2

    def add(self, name: str, seconds: float | None, problem: str | None = None) -> None:
        if seconds is not None:
            self.seconds[name] = seconds
        if problem:
            self.problems[name] = problem
        print(f"{self.engine} {name}: {self.cell(name)}", file=sys.stderr)

    def cell(self, name: str) -> str:
        if name not in self.seconds:
            return "failed" if name in self.problems else "-"
        return f"{'wrong ' if name in self.problems else ''}{self.seconds[name]:.{self.digits}f}"


def print_table(title: str, names: list[str], results: list[Results], totals: bool) -> None:
    """Ratios are to the first engine, over the queries that both finished."""
    base, *others = results

    def ratios(among: list[str]) -> list[str]:
        return [_ratio(other, base, among) for other in others]

    rows = [[title, *(r.engine for r in results), *(f"{r.engine}/{base.engine}" for r in others)]]
    rows += [[name, *(r.cell(name) for r in results), *ratios([name])] for name in names]
    if totals:
        rows += [
            ["total seconds", *(f"{sum(r.seconds.values()):.2f}" for r in results), *ratios(names)],
            ["passed", *(f"{len(names) - len(r.problems)}/{len(names)}" for r in results)],
            ["peak MiB", *(str(r.peak_bytes >> 20 or "") for r in results)],
        ]
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(len(rows[0]))]
    print()
    for label, *cells in rows:
        print(label.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")
    for result in results:
        for name, problem in result.problems.items():
            print(f"{result.engine} {name}: {problem}")
    sys.stdout.flush()


def _ratio(other: Results, base: Results, among: list[str]) -> str:
    both = [name for name in among if name in other.seconds and name in base.seconds]
    if not both:
        return ""
    return f"{sum(other.seconds[n] for n in both) / sum(base.seconds[n] for n in both):.2f}x"
