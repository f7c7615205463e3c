"""The text of a Python expression or of a SQL template, as far as it is known before a run."""

import ast
import re
from collections.abc import Iterator, Mapping

from favilla._check.findings import Place, Question

# Stands for an unknown part. To SQL it is a name, which parses in most places.
HOLE = "__unknown__"

_TEMPLATE_FIELD = re.compile(r"\$\{[^{}\s]+\}|\{\{.*?\}\}|\{[A-Za-z_][\w.]*\}")
_FORMAT_FIELD = re.compile(r"\{[^{}]*\}")
_PERCENT_FIELD = re.compile(r"%(?:\(\w+\))?[sdfr]")
# Text that doubles at each assignment would otherwise fill the memory.
_MAX_LENGTH = 1 << 20


def sql_uses(kind: str, text: str, place: Place, extent: int) -> Iterator[Question]:
    text = _TEMPLATE_FIELD.sub(HOLE, text)
    yield Question(place, kind, text, extent, has_holes=HOLE in text)


class Texts:
    """`constants` holds the value of each name that is assigned only once."""

    def __init__(self, constants: Mapping[str, ast.expr]) -> None:
        self._constants = constants
        self._known: dict[str, str] = {}

    def origin(self, node: ast.expr) -> ast.expr:
        """Where the text is written."""
        return self._constants.get(node.id, node) if isinstance(node, ast.Name) else node

    def of(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(value=str() as text):
                return text
            case ast.Constant(value=bool() | int() | float() as value):
                return str(value)
            case ast.Name(id=name) if name in self._constants:
                if name not in self._known:
                    self._known[name] = HOLE  # For a value that refers to itself.
                    text = self.of(self._constants[name])
                    self._known[name] = text if len(text) <= _MAX_LENGTH else HOLE
                return self._known[name]
            case ast.JoinedStr(values=parts):
                return "".join(map(self.of, parts))
            case ast.FormattedValue(value=inner, conversion=-1, format_spec=None):
                return self.of(inner)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return self.of(left) + self.of(right)
            case ast.BinOp(left=left, op=ast.Mod()):
                return _PERCENT_FIELD.sub(HOLE, self.of(left))
            case ast.Call(func=ast.Attribute(value=template, attr="format")):
                return _FORMAT_FIELD.sub(HOLE, self.of(template))
            case ast.Call(func=ast.Attribute(value=inner, attr="strip"), args=[]):
                return self.of(inner)
            case ast.Call(func=ast.Name(id="dedent") | ast.Attribute(attr="dedent"), args=[inner]):
                return self.of(inner)
        return HOLE
