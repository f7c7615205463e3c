"""Finds the uses of Spark in Python code. It knows no types, so it goes by imports and names."""

import ast
import collections
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

from favilla._check import classic
from favilla._check.findings import Finding, Place, Question, Use
from favilla._check.texts import HOLE, Texts, sql_uses

_STREAMING = "Favilla does not support streaming."
_NEEDS_JVM = "{} needs a JVM, and Favilla has none."
_LACKING_MODULES = {
    "pyspark.streaming": _STREAMING,
    "pyspark.sql.streaming": _STREAMING,
    **dict.fromkeys(("pyspark.ml", "pyspark.mllib"), "Favilla does not support MLlib."),
    **dict.fromkeys(("awsglue", "graphframes", "pydeequ", "sparknlp", "synapse.ml"), _NEEDS_JVM),
    "pyspark.dbutils": "{} is part of Databricks, not of Spark.",
}
_UNJUDGED_MODULES = ("pyspark.pandas", "databricks.koalas")
_LACKING_MEMBERS = {
    **dict.fromkeys(("readStream", "writeStream", "dropDuplicatesWithinWatermark"), _STREAMING),
    **dict.fromkeys(("_jdf", "_jconf", "_jsparkSession"), _NEEDS_JVM),
    **dict.fromkeys(("registerJavaFunction", "registerJavaUDAF"), _NEEDS_JVM),
}
_FUNCTION_MODULES = tuple(f"pyspark.sql.{part}functions." for part in ("", "avro.", "protobuf."))
_READERS_AND_WRITERS = {"read", "write", "writeTo", "readStream", "writeStream"}
_PATH_METHODS = {"load", "save", "parquet", "csv", "json", "orc", "text", "xml"}
_SETTING_PREFIXES = ("spark.", "hive.", "javax.jdo.")


class Program:
    """A file, or the cells of a notebook, which share their names."""

    def __init__(self, parts: Sequence[tuple[str, Place]]) -> None:
        self._failures: list[Finding] = []
        self._places: dict[ast.AST, Place] = {}
        for text, start in parts:
            self._parse(text, start)
        self._imports = dict(pair for node in self._places for pair in _imported(node))
        self._libraries = {name.partition(".")[0] for name in self._imports.values()} - {"pyspark"}
        self._constants = _constants(list(self._places))
        self._texts = Texts(self._constants)

    def _parse(self, text: str, start: Place) -> None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # About the program's escapes, for one.
                tree = ast.parse(text)
        except SyntaxError as error:
            message = f"The Python does not parse: {error.msg}."
            place = start.down((error.lineno or 1) - 1)
            self._failures.append(Finding(place, "file", message, lacks=False))
            return
        for node in ast.walk(tree):
            # A chain of calls starts at its first line, so an attribute is where it ends.
            line = (
                node.end_lineno if isinstance(node, ast.Attribute) else getattr(node, "lineno", 1)
            )
            self._places[node] = start.down((line or 1) - 1)

    def uses(self) -> Iterator[Use]:
        yield from self._failures
        for node, place in self._places.items():
            for _, module in _imported(node):
                yield from _module_uses(module, place)
            if isinstance(node, ast.Attribute):
                yield from self._attribute(node, place)
            elif isinstance(node, ast.Call):
                yield from self._call(node)
            elif isinstance(node, ast.Dict):
                for key, value in zip(node.keys, node.values, strict=True):
                    yield from self._setting(key, value) if key else ()

    def _chain(self, node: ast.expr) -> list[str]:
        """The names from a receiver to its last attribute, with `()` for each call."""
        names: list[str] = []
        followed = set()
        while True:
            if isinstance(node, ast.Attribute):
                names.append(node.attr)
                node = node.value
            elif isinstance(node, ast.Call):
                names.append("()")
                node = node.func
            elif (
                isinstance(node, ast.Name)
                and node.id in self._constants
                and node.id not in followed
            ):
                followed.add(node.id)
                node = self._constants[node.id]
            else:
                root = self._imports.get(node.id, node.id) if isinstance(node, ast.Name) else "?"
                return [*root.split("."), *reversed(names)]

    def _attribute(self, node: ast.Attribute, place: Place) -> Iterator[Use]:
        chain = self._chain(node)
        if reason := _LACKING_MEMBERS.get(node.attr):
            yield Finding(place, "call", reason.format(node.attr))
        elif chain[0] not in self._libraries and node.attr in classic.refused_members():
            yield Finding(place, "call", classic.refused_members()[node.attr])
        elif chain[0] == "dbutils" and len(chain) == 2:
            yield Finding(place, "call", "dbutils is part of Databricks, not of Spark.")
        for root in {"_jvm", "_jsc"}.intersection(chain[:-1]):
            names = chain[chain.index(root) + 1 :]
            # Each attribute is judged once: when it is the first that fails.
            if "()" not in names and not classic.java_refusal(root, names[:-1]):
                reason = classic.java_refusal(root, names)
                yield from [Finding(place, "call", reason)] if reason else ()

    def _call(self, call: ast.Call) -> Iterator[Use]:
        chain, place = self._chain(call.func), self._places[call.func]
        name, dotted = chain[-1], ".".join(chain)
        given = {keyword.arg: keyword.value for keyword in call.keywords}
        first = call.args[0] if call.args else None
        is_function = any(dotted == module + name for module in _FUNCTION_MODULES) or (
            len(chain) == 1 and any(f"{module}*" in self._imports for module in _FUNCTION_MODULES)
        )
        is_spark = chain[0] not in self._libraries or "spark" in dotted.lower()
        if is_function and name == "expr" and first:
            yield from self._sql("expression", first)
        elif is_function and name != "pandas_udf":
            yield Question(place, "function", name)
        elif len(chain) == 1 or not is_spark:
            return
        elif name == "sql" and (query := first or given.get("sqlQuery")):
            yield from self._sql("statement", query)
        elif name in ("selectExpr", "where", "filter"):
            for argument in call.args:
                # Columns are passed here too, and other libraries have methods of these names.
                if isinstance(self._texts.origin(argument), ast.Constant | ast.JoinedStr):
                    yield from self._sql("expression", argument, must_parse=name == "selectExpr")
        elif name in ("master", "setMaster") and first:
            yield from self._setting(ast.Constant("spark.master"), first)
        elif name in ("config", "set", "setIfMissing", "setConf") and len(call.args) == 2:
            yield from self._setting(*call.args)
        elif _READERS_AND_WRITERS.intersection(chain):
            yield from self._data(name, first, given.get("format"), place)

    def _data(
        self, method: str, first: ast.expr | None, format_given: ast.expr | None, place: Place
    ) -> Iterator[Use]:
        chosen = first if method in ("format", "using") else format_given
        name = self._texts.of(chosen) if chosen else "jdbc" if method == "jdbc" else None
        if name and HOLE in name:
            yield Finding(place, "format", "The format is known only when the program runs.", False)
        elif name:
            yield Question(place, "format", name)
        if method in _PATH_METHODS and first:
            scheme, separator, _ = self._texts.of(first).partition(":/")
            if separator and scheme.isalnum():
                yield Question(place, "path", self._texts.of(first))

    def _sql(self, kind: str, node: ast.expr, must_parse: bool = True) -> Iterator[Use]:
        text, origin = self._texts.of(node), self._texts.origin(node)
        if text == HOLE:
            message = "The SQL is known only when the program runs."
            yield Finding(self._places[node], "sql", message, lacks=False)
        else:
            extent = (origin.end_lineno or origin.lineno) - origin.lineno
            for question in sql_uses(kind, text, self._places[origin], extent):
                yield replace(question, must_parse=must_parse)

    def _setting(self, key: ast.expr, value: ast.expr) -> Iterator[Use]:
        name, text, place = self._texts.of(key), self._texts.of(value), self._places[value]
        if name.startswith(_SETTING_PREFIXES) and HOLE not in name:
            yield Question(place, "setting", (name, text), has_holes=HOLE in text)


def _imported(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Each name that an import binds, with the dotted name that it stands for."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            yield alias.asname or alias.name, alias.name
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
        for alias in node.names:
            dotted = f"{node.module}.{alias.name}"
            yield dotted if alias.name == "*" else alias.asname or alias.name, dotted


def _module_uses(module: str, place: Place) -> Iterator[Finding]:
    for known, reason in _LACKING_MODULES.items():
        if f"{module}.".startswith(f"{known}."):
            yield Finding(place, "call", reason.format(known))
    for known in _UNJUDGED_MODULES:
        if f"{module}.".startswith(f"{known}."):
            yield Finding(place, "call", f"{known} builds its queries as it runs.", lacks=False)


def _constants(nodes: Sequence[ast.AST]) -> dict[str, ast.expr]:
    """The values of the names that are bound once in all scopes together."""
    bindings = collections.Counter(
        node.arg if isinstance(node, ast.arg) else node.id
        for node in nodes
        if isinstance(node, ast.arg)
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    )
    constants = {}
    for node in nodes:
        match node:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ) if bindings[name] == 1:
                constants[name] = value
    return constants
