"""Draws docs/images/tpc.svg from the first table of docs/performance.md."""

from itertools import dropwhile, takewhile

from scripts.venvs import ROOT

_PANEL, _LABEL, _BAR, _ROW = 300, 64, 170, 24


def draw(page: str) -> str:
    table = takewhile(str.strip, dropwhile(lambda line: line[:1] != "|", page.splitlines()))
    header, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table)
    columns = [at for at, title in enumerate(header) if title.startswith("TPC")]
    parts = []
    for panel, at in enumerate(columns):
        left, longest = 12 + panel * _PANEL, max(float(row[at]) for row in rows)
        parts.append(f'<text x="{left}" y="20" font-weight="bold">{header[at]}</text>')
        for number, row in enumerate(rows):
            top, width = 32 + number * _ROW, round(_BAR * float(row[at]) / longest)
            color = "#c2410c" if row[0] == "Favilla" else "#9ca3af"
            parts += [
                f'<text x="{left}" y="{top + 13}">{row[0]}</text>',
                f'<rect x="{left + _LABEL}" y="{top}" width="{width}" height="17" fill="{color}"/>',
                f'<text x="{left + _LABEL + width + 6}" y="{top + 13}">{row[at]} s</text>',
            ]
    size = f'width="{12 + len(columns) * _PANEL}" height="{40 + len(rows) * _ROW}"'
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([start, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


if __name__ == "__main__":
    (ROOT / "docs/images/tpc.svg").write_text(draw((ROOT / "docs/performance.md").read_text()))
