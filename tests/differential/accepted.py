"""Every difference from Spark that the tester lets pass, with its reason. A run counts each."""

import math
import re
from collections.abc import Callable
from decimal import Context

from tests.differential.engine import Answer
from tests.differential.queries import Constant, Query, sql, walk

# These tell of the moment, the machine or the plan, so only their types are compared. So are those
# of the functions that the analyzer calls nondeterministic.
_VOLATILE = re.compile(
    r"current_(date|time|timestamp|user)|curdate|now|local(time|timestamp)|(session_)?user|version"
)
_LIBM = re.compile(
    r"a?(sin|cos|tan)h?|atan2|cot|csc|sec|exp|expm1|ln|log(2|10|1p)?|pow(er)?|cbrt|hypot"
)
_MOMENTS = re.compile(r"std(dev.*)?|var(iance|_pop|_samp)|skewness|kurtosis|corr|covar_.*|regr_.*")
_HASH_ORDER = re.compile(r"collect_(set|union)")
_UNSORTED_SKETCH = re.compile(
    r"(kll_sketch|kll_merge|tuple_intersection)_agg_\w+|approx_top_k_(accumulate|combine)"
)
# The tester finds these two by asking Spark again.
OTHER_PLAN = "Spark gives Favilla's answer under another plan, such as one that folds nothing"
UNSTEADY = "Spark's own answer changes from run to run, as with a random initialization vector"
_FLOAT = re.compile(r"-?\d+\.\d+(?:[eE][-+]?\d+)?|-?\d+e[-+]\d+")


def is_volatile(name: str, arguments: int) -> bool:
    return bool(_VOLATILE.fullmatch(name)) or (name == "unix_timestamp" and arguments == 0)


def is_inexact(name: str) -> bool:
    return bool(_LIBM.fullmatch(name))


def _last_digit(query: Query, spark: Answer, favilla: Answer) -> bool:
    return is_inexact(query.root.name) and _same_but_floats(spark, favilla, 1e-15)


def _moments(query: Query, spark: Answer, favilla: Answer) -> bool:
    return bool(_MOMENTS.fullmatch(query.root.name)) and _same_but_floats(spark, favilla, 1e-12)


def _float_text(query: Query, spark: Answer, favilla: Answer) -> bool:
    parts = list(walk(query.root))
    has_floats = any(re.search("float|double", part.type) for part in parts)
    in_text = "string" in spark.type and any("E" in value for _, value in spark.rows)
    return has_floats and in_text and _same_but_floats(spark, favilla, 0)


def _hash_order(query: Query, spark: Answer, favilla: Answer) -> bool:
    def unordered(answer: Answer) -> object:
        return [(key, sorted(re.split(r", |[][]", value))) for key, value in answer.rows]

    is_set = _HASH_ORDER.fullmatch(query.root.name)
    return bool(is_set) and _same_type(spark, favilla) and unordered(spark) == unordered(favilla)


def _tied_mode(query: Query, spark: Answer, favilla: Answer) -> bool:
    root = query.root
    breaks_ties = "WITHIN" in root.template or Constant("boolean", "true") in root.arguments[1:]
    nulls = [[value == "NULL" for _, value in answer.rows] for answer in (spark, favilla)]
    is_alike = _same_type(spark, favilla) and nulls[0] == nulls[1]
    return root.name == "mode" and not breaks_ties and is_alike


def _sketch_order(query: Query, spark: Answer, favilla: Answer) -> bool:
    def unordered(answer: Answer) -> object:
        def sort(digits: re.Match[str]) -> str:
            return bytes(sorted(bytes.fromhex(digits[1]))).hex()

        return [(key, re.sub(r"0x(\w+)", sort, value)) for key, value in answer.rows]

    is_sketch = _UNSORTED_SKETCH.fullmatch(query.root.name) and _same_type(spark, favilla)
    return bool(is_sketch) and unordered(spark) == unordered(favilla)


def _merged_histogram(query: Query, spark: Answer, favilla: Answer) -> bool:
    is_split = query.root.name == "histogram_numeric" and query.setup.partitions > 1
    return is_split and _same_type(spark, favilla)


def _pruned_aggregate(query: Query, spark: Answer, favilla: Answer) -> bool:
    is_empty = query.setup.shape == "aggregate" and query.setup.size == "empty"
    breaks_type = spark.type.endswith(" not null") and [v for _, v in spark.rows] == ["NULL"]
    return is_empty and breaks_type and _same_type(spark, favilla)


def _java_object(query: Query, spark: Answer, favilla: Answer) -> bool:
    return not spark.error and "%s for a value of type" in favilla.message


def _closing_brackets(query: Query, spark: Answer, favilla: Answer) -> bool:
    after_type_word = r"(?is)\b(map|array|struct)\b.*>>"
    return spark.error == "PARSE_SYNTAX_ERROR" and bool(re.search(after_type_word, sql([query])))


def _alias_list(query: Query, spark: Answer, favilla: Answer) -> bool:
    return spark.error == "MULTI_ALIAS_WITHOUT_GENERATOR" and bool(favilla.error)


def _foreign_sketch(query: Query, spark: Answer, favilla: Answer) -> bool:
    names = (node.name for node in query.nodes())
    summaries = {name.rpartition("_")[2] for name in names if name.startswith("tuple_")}
    is_mixed = len(summaries) > 1 and favilla.error == "TUPLE_INVALID_INPUT_SKETCH_BUFFER"
    is_wider = query.root.name.endswith("float") and "KLL_INVALID_INPUT" in (favilla.error or "")
    return not spark.error and (is_mixed or is_wider)


def _null_bound(query: Query, spark: Answer, favilla: Answer) -> bool:
    is_null = {value for _, value in spark.rows} == {"NULL"} and spark.rows == favilla.rows
    return query.root.name == "uniform" and is_null and spark.type == f"{favilla.type} not null"


def _time_in_variant(query: Query, spark: Answer, favilla: Answer) -> bool:
    is_tried = query.root.template.startswith("TRY_CAST") and not spark.error
    return is_tried and bool(re.search(r"time\(\d\) in a variant", favilla.message))


def _rounded_negation(query: Query, spark: Answer, favilla: Answer) -> bool:
    def rounded(answer: Answer) -> object:
        return [v if v == "NULL" else Context(prec=34).create_decimal(v) for _, v in answer.rows]

    negates = query.root.name in ("negative", "abs", "-") and len(query.root.arguments) == 1
    is_decimal = spark.type.startswith("decimal") and _same_type(spark, favilla)
    return negates and is_decimal and rounded(spark) == rounded(favilla)


def _no_avro(query: Query, spark: Answer, favilla: Answer) -> bool:
    return (spark.error or "").startswith("AVRO_NOT_LOADED")


def _spark_fault(query: Query, spark: Answer, favilla: Answer) -> bool:
    return (spark.error or "").startswith("INTERNAL_ERROR")


_REASONS: dict[str, Callable[[Query, Answer, Answer], bool]] = {
    "Java's math library and ours round the last digit differently": _last_digit,
    "moments agree to 12 digits, as they are summed in another order": _moments,
    "Java 17 prints some doubles with more digits than they need": _float_text,
    "a set comes in the JVM's hash order": _hash_order,
    "`mode` may give any of the values that tie, unless asked for the least": _tied_mode,
    "a sketch has the same bytes in an order that each merge in a plan changes": _sketch_order,
    "a histogram depends on how the plan splits its input": _merged_histogram,
    "in some plans over no rows, Spark gives NULL for a result that cannot be": _pruned_aggregate,
    "`%s` of a binary or nested value prints a Java object, which the plan chooses": _java_object,
    "Spark's lexer reads `>>` as brackets after the word map, array or struct": _closing_brackets,
    "both refuse `current_time(column)`, but Spark takes the argument for an alias": _alias_list,
    "Spark misreads a sketch of another type, where Favilla refuses it": _foreign_sketch,
    "Spark types `uniform` with a NULL bound as not null, and gives NULL": _null_bound,
    "Spark fails inside on a TIME in a variant, which TRY_CAST turns into NULL": _time_in_variant,
    "Spark keeps only 34 digits of a decimal that it negates": _rounded_negation,
    "this Spark lacks the Avro module": _no_avro,
    "Spark reports a fault of its own": _spark_fault,
}


def reason(query: Query, spark: Answer, favilla: Answer) -> str | None:
    if (favilla.error or "").startswith("INTERNAL_ERROR"):
        return None
    return next((text for text, fits in _REASONS.items() if fits(query, spark, favilla)), None)


def _same_type(spark: Answer, favilla: Answer) -> bool:
    return not spark.error and not favilla.error and spark.type == favilla.type


def _same_but_floats(spark: Answer, favilla: Answer, tolerance: float) -> bool:
    want, got = str(spark.rows), str(favilla.rows)
    if not _same_type(spark, favilla) or _FLOAT.split(want) != _FLOAT.split(got):
        return False
    return all(
        a.startswith("-") == b.startswith("-")
        and math.isclose(float(a), float(b), rel_tol=tolerance)
        for a, b in zip(_FLOAT.findall(want), _FLOAT.findall(got), strict=True)
    )
