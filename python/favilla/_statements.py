"""Cuts SQL text into statements."""

import re

# An open quote runs to the end of the text, which leaves its statement unfinished.
_TOKEN = re.compile(
    r"""--[^\n]* | /\* | ;
      | \b[rR]'[^']*'? | \b[rR]"[^"]*"?
      | '(?:[^'\\]|\\.)*'? | "(?:[^"\\]|\\.)*"? | `[^`]*`?
      | \w+ | \S""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")


def split_statements(text: str) -> tuple[list[str], str]:
    """The statements that a semicolon ends, and the unfinished one after them, if any."""
    statements: list[str] = []
    start = position = 0
    has_code = False
    while token := _TOKEN.search(text, position):
        position = token.end()
        if token[0] == "/*":
            end = _comment_end(text, position)
            if end is None:
                return statements, text[start:].lstrip()
            position = end
        elif token[0] == ";":
            if has_code:
                statements.append(text[start : token.start()].strip())
            start, has_code = position, False
        elif not token[0].startswith("--"):
            has_code = True
    return statements, text[start:].lstrip() if has_code else ""


def _comment_end(text: str, position: int) -> int | None:
    depth = 1  # Spark's comments nest.
    for mark in _COMMENT_MARK.finditer(text, position):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    return None
