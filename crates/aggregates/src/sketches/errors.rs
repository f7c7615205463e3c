//! The conditions that sketches raise.

pub use favilla_functions::errors::rejected;

favilla_common::conditions! {
    invalid_hll(function: Id) = Runtime, "HLL_INVALID_INPUT_SKETCH_BUFFER", "22546",
        "{function} was given a binary that is not an HLL sketch. `hll_sketch_agg` makes one.";

    hll_size_out_of_range(function: Id, min: Text, max: Text, value: Text) = Runtime, "HLL_INVALID_LG_K", "22546",
        "In {function}, lgConfigK must be from {min} to {max}, not {value}.";

    hll_size_not_constant(function: Id) = Runtime, "HLL_K_MUST_BE_CONSTANT", "42K0E",
        "In {function}, lgConfigK must be a constant.";

    hll_sizes_differ(left: Text, right: Text, function: Id) = Runtime, "HLL_UNION_DIFFERENT_LG_K", "22000",
        "One sketch has lgConfigK {left} and another {right}. Give {function} a last argument of true to allow that.";

    entries_out_of_range(function: Id, min: Text, max: Text, value: Text)
        = Runtime, "SKETCH_INVALID_LG_NOM_ENTRIES", "22003",
        "In {function}, lgNomEntries must be from {min} to {max}, not {value}.";

    entries_not_constant(function: Id) = Runtime, "THETA_LG_NOM_ENTRIES_MUST_BE_CONSTANT", "42K0E",
        "In {function}, lgNomEntries must be a constant.";

    invalid_theta(function: Id) = Runtime, "THETA_INVALID_INPUT_SKETCH_BUFFER", "22000",
        "{function} was given a binary that is not a theta sketch. `theta_sketch_agg` makes one.";

    not_theta(function: Id, expectedFamily: Text, actualFamily: Text)
        = Runtime, "THETA_INVALID_INPUT_SKETCH_BUFFER_FAMILY", "22000",
        "{function} needs a theta sketch, of the family {expectedFamily}, but was given one of {actualFamily}.";

    invalid_tuple(function: Id) = Runtime, "TUPLE_INVALID_INPUT_SKETCH_BUFFER", "22000",
        "{function} was given a binary that is not a tuple sketch with its type of summary.";

    not_tuple(function: Id, expectedFamily: Text, actualFamily: Text)
        = Runtime, "TUPLE_INVALID_INPUT_SKETCH_BUFFER_FAMILY", "22000",
        "{function} needs a sketch of the family {expectedFamily}, but was given one of {actualFamily}.";

    invalid_mode(function: Id, mode: Text, validModes: Text) = Runtime, "TUPLE_INVALID_SKETCH_MODE", "22023",
        "{function} has no mode '{mode}'. It has {validModes}.";

    invalid_kll(function: Id) = Runtime, "KLL_INVALID_INPUT_SKETCH_BUFFER", "22000",
        "{function} was given a binary that is not a KLL sketch of its type, or one that cannot answer it.";

    rank_out_of_range(functionName: Id) = Runtime, "KLL_SKETCH_INVALID_QUANTILE_RANGE", "22003",
        "In {functionName}, a rank must be from 0.0 to 1.0.";

    bit_out_of_range(bitPosition: Text, bitmapNumBytes: Text, bitmapNumBits: Text)
        = ArrayIndexOutOfBounds, "INVALID_BITMAP_POSITION", "22003",
        "A bitmap has {bitmapNumBits} bits in {bitmapNumBytes} bytes, counted from zero, so it has no bit {bitPosition}.";

    top_k_null(argName: Id) = Runtime, "APPROX_TOP_K_NULL_ARG", "22004", "In `approx_top_k`, {argName} cannot be NULL.";

    top_k_not_positive(argName: Id, argValue: Text) = Runtime, "APPROX_TOP_K_NON_POSITIVE_ARG", "22023",
        "In `approx_top_k`, {argName} must be above zero, not {argValue}.";

    too_many_tracked(maxItemsTracked: Text, limit: Text) = Runtime, "APPROX_TOP_K_MAX_ITEMS_TRACKED_EXCEEDS_LIMIT", "22023",
        "`approx_top_k` can track at most {limit} items, not {maxItemsTracked}.";

    too_few_tracked(maxItemsTracked: Text, k: Text) = Runtime, "APPROX_TOP_K_MAX_ITEMS_TRACKED_LESS_THAN_K", "22023",
        "`approx_top_k` cannot return {k} items if it tracks only {maxItemsTracked}.";

    tracked_differ(size1: Text, size2: Text) = Runtime, "APPROX_TOP_K_SKETCH_SIZE_NOT_MATCH", "42846",
        "One sketch tracks {size1} items and another {size2}. Give `approx_top_k_combine` a size to combine them.";

    item_types_differ(type1: Quoted, type2: Quoted) = Runtime, "APPROX_TOP_K_SKETCH_TYPE_NOT_MATCH", "42846",
        "A sketch of {type1} cannot be used with one of {type2}.";

    /// Spark lets the library's own exception through, so there is no condition.
    invalid_top_k() = Runtime, "_LEGACY_INVALID_TOP_K_SKETCH", "",
        "The sketch is not one that `approx_top_k_accumulate` made from values of this type.";
}
