//! KLL sketches, which estimate quantiles and ranks.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::marker::PhantomData;

use arrow::buffer::OffsetBuffer;
use datasketches::codec::{BytesReader, BytesWriter, Value as Encoded};
use datasketches::common::{NonNanFloat, SearchCriteria};
use datasketches::kll::KllSketch;
use favilla_functions::errors::unexpected_null;
use favilla_functions::prelude::*;
use favilla_functions::{arrays, rows, text};

use super::{build_named, called_name, errors, map_sketches, unexpected};
use crate::accumulator::numbers::Number;
use crate::accumulator::{Accumulator, Adder, Stored, storing};
use crate::functions::require_type;
use crate::registry::{Aggregate, aggregate};

const DEFAULT_K: u16 = 200;
const MIN_K: u16 = 8;

/// Compaction tosses a coin. A fixed seed lets a retried task give the same sketch.
const SEED: u64 = 0;

trait Item: Encoded + Copy + Ord + Send + 'static {
    type Wide: Number;
    const TYPE: DataType;
    /// In the name of Java's class.
    const PLURAL: &str;

    /// NaN is no item.
    fn narrow(number: Self::Wide) -> Option<Self>;
    fn widen(self) -> Self::Wide;
    /// The last of the items that are equal to this one as numbers.
    fn last_equal(self) -> Self {
        self
    }
    fn print(self, out: &mut String);
}

impl Item for i64 {
    type Wide = Self;
    const TYPE: DataType = DataType::Long;
    const PLURAL: &str = "Longs";

    fn narrow(number: Self) -> Option<Self> {
        Some(number)
    }

    fn widen(self) -> Self {
        self
    }

    fn print(self, out: &mut String) {
        text::write_integer(self, out);
    }
}

/// Sorts -0.0 before 0.0, as Java does.
#[derive(Clone, Copy)]
struct Signed<F>(NonNanFloat<F>);

macro_rules! float_item {
    ($float:ty, $type:ident, $plural:literal, $print:path) => {
        impl Item for Signed<$float> {
            type Wide = f64;
            const TYPE: DataType = DataType::$type;
            const PLURAL: &str = $plural;

            fn narrow(number: f64) -> Option<Self> {
                NonNanFloat::<$float>::new(number as $float).ok().map(Self)
            }

            fn widen(self) -> f64 {
                self.0.into_inner().into()
            }

            fn last_equal(self) -> Self {
                Self::narrow(self.widen() + 0.0).unwrap_or(self)
            }

            fn print(self, out: &mut String) {
                $print(self.0.into_inner(), out);
            }
        }

        impl Encoded for Signed<$float> {
            fn encode(&self, writer: &mut BytesWriter) {
                self.0.encode(writer);
            }

            fn decode(reader: &mut BytesReader<'_>) -> Result<Self, datasketches::error::Error> {
                Encoded::decode(reader).map(Self)
            }
        }

        impl Ord for Signed<$float> {
            fn cmp(&self, other: &Self) -> Ordering {
                self.0.total_cmp(&other.0)
            }
        }

        impl PartialOrd for Signed<$float> {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl PartialEq for Signed<$float> {
            fn eq(&self, other: &Self) -> bool {
                self.cmp(other).is_eq()
            }
        }

        impl Eq for Signed<$float> {}
    };
}

float_item!(f32, Float, "Floats", text::write_f32);
float_item!(f64, Double, "Doubles", text::write_f64);

fn item_type(function: &str) -> DataType {
    match function.rsplit('_').next() {
        Some("bigint") => DataType::Long,
        Some("float") => DataType::Float,
        _ => DataType::Double,
    }
}

/// Calls a generic function with the item type that a function's name ends in.
macro_rules! for_item_of {
    ($name:expr, $function:ident($argument:expr)) => {
        match item_type($name) {
            DataType::Long => $function::<i64>($argument),
            DataType::Float => $function::<Signed<f32>>($argument),
            _ => $function::<Signed<f64>>($argument),
        }
    };
}

fn read<T: Item>(function: &str, bytes: &[u8]) -> Result<KllSketch<T>> {
    let sketch = KllSketch::deserialize(bytes).ok();
    let sketch = sketch.or_else(|| KllSketch::deserialize(&with_unsigned_zeros::<T>(bytes)?).ok());
    sketch.map(|sketch| sketch.with_random_seed(SEED)).ok_or_else(|| errors::invalid_kll(function))
}

/// A writer that takes the two zeros as equal leaves them in any order, which the library refuses as unsorted.
fn with_unsigned_zeros<T: Item>(bytes: &[u8]) -> Option<Vec<u8>> {
    let levels = usize::from(*bytes.get(18).filter(|_| T::TYPE.is_floating())?);
    let mut bytes = bytes.to_vec();
    for item in bytes.get_mut(20 + 4 * levels..)?.chunks_exact_mut(size_of::<T>()) {
        if item.split_last().is_some_and(|(sign, rest)| *sign == 0x80 && rest.iter().all(|byte| *byte == 0)) {
            item.fill(0);
        }
    }
    Some(bytes)
}

fn empty<T: Item>(k: u16) -> Result<KllSketch<T>> {
    Ok(KllSketch::new(k).map_err(unexpected)?.with_random_seed(SEED))
}

fn merge<T: Item>(function: &str, sketch: &mut KllSketch<T>, other: &KllSketch<T>) -> Result<()> {
    // The library panics on a count that overflows.
    let count = sketch.total_weight().checked_add(other.total_weight()).filter(|count| i64::try_from(*count).is_ok());
    count.map(|_| sketch.merge(other)).ok_or_else(|| errors::invalid_kll(function))
}

/// Returns a KLL sketch of the values, or with `kll_merge_agg` of all values in such sketches. A larger `k`, from 8 to
/// 65535, is more exact. It is 200 by default, or that of the first sketch.
///
/// ```sql
/// SELECT kll_sketch_get_quantile_bigint(kll_sketch_agg_bigint(id), 0.5) FROM range(5); -- 2
/// SELECT kll_sketch_get_quantile_float(kll_sketch_agg_float(float(id)), 0.5) FROM range(5); -- 2.0
/// SELECT kll_sketch_get_quantile_double(kll_sketch_agg_double(double(id)), 0.5) FROM range(5); -- 2.0
/// SELECT kll_sketch_get_n_bigint(kll_merge_agg_bigint(s)) FROM (SELECT kll_sketch_agg_bigint(id) s FROM range(5) GROUP BY id % 2); -- 5
/// SELECT kll_sketch_get_n_float(kll_merge_agg_float(s)) FROM (SELECT kll_sketch_agg_float(float(id)) s FROM range(5) GROUP BY id % 2); -- 5
/// SELECT kll_sketch_get_n_double(kll_merge_agg_double(s)) FROM (SELECT kll_sketch_agg_double(double(id)) s FROM range(5) GROUP BY id % 2); -- 5
/// ```
#[resolver(
    "kll_sketch_agg_bigint",
    "kll_sketch_agg_float",
    "kll_sketch_agg_double",
    "kll_merge_agg_bigint",
    "kll_merge_agg_float",
    "kll_merge_agg_double",
    aggregate
)]
fn kll_agg(call: &mut Invocation) -> Result<Expr> {
    use DataType::*;
    call.arity(1..=2)?;
    let accepted: &[_] = match item_type(call.name) {
        _ if call.name.starts_with("kll_merge") => &[Binary],
        Long => &[Byte, Int, Long, Short],
        Float => &[Float],
        _ => &[Float, Double],
    };
    require_type(call, 0, accepted)?;
    if call.args.len() == 1 {
        call.push_hidden(Value::Null, Int);
    } else {
        require_type(call, 1, &[Int])?;
        let k = call.constant(1, "k")?.as_int().ok_or_else(|| unexpected_null(call.sql(), "k"))?;
        if !u16::try_from(k).is_ok_and(|k| k >= MIN_K) {
            return Err(errors::rejected(
                call.sql(),
                format_args!("k must be from {MIN_K} to {}, not {k}.", u16::MAX),
                "",
            ));
        }
    }
    Ok(call.build_aggregate(call.name, Binary, false))
}

aggregate!(
    "kll_sketch_agg_bigint" | "kll_sketch_agg_float" | "kll_sketch_agg_double" | "kll_merge_agg_bigint"
        | "kll_merge_agg_float" | "kll_merge_agg_double",
    constants = 1 => |aggregate| for_item_of!(aggregate.name(), sketching(aggregate))
);

fn sketching<T: Item>(aggregate: &Aggregate) -> Result<Box<dyn Accumulator>> {
    let k = aggregate.constants[0].as_int().map(|k| k as u16);
    storing(Sketching::<T> { function: aggregate.name().into(), k, item: PhantomData })
}

struct Sketching<T> {
    function: String,
    k: Option<u16>,
    item: PhantomData<T>,
}

impl<T: Item> Stored for Sketching<T> {
    /// `None` while `k` is unknown.
    type Summary = Option<KllSketch<T>>;

    fn start(&self) -> Result<Self::Summary> {
        self.k.or(self.function.starts_with("kll_sketch").then_some(DEFAULT_K)).map(empty).transpose()
    }

    fn adder<'a>(&'a self, inputs: &'a [ArrayRef]) -> Result<Adder<'a, Self::Summary>> {
        if self.function.starts_with("kll_merge") {
            return Ok(self.merger(inputs));
        }
        let numbers = T::Wide::read(&inputs[0]);
        Ok(Box::new(move |sketch, row| {
            if let Some((sketch, item)) = sketch.as_mut().zip(T::narrow(numbers[row])) {
                sketch.update(item);
            }
            Ok(())
        }))
    }

    fn merge(&self, sketch: &mut Self::Summary, bytes: &[u8]) -> Result<()> {
        let other = read(&self.function, bytes)?;
        match sketch {
            Some(sketch) => merge(&self.function, sketch, &other)?,
            None => *sketch = Some(other),
        }
        Ok(())
    }

    fn write(&self, sketch: Self::Summary) -> Result<Vec<u8>> {
        Ok(sketch.map_or_else(|| empty(DEFAULT_K), Ok)?.serialize())
    }

    fn size(sketch: &Self::Summary) -> usize {
        sketch.as_ref().map_or(0, |sketch| 2 * sketch.num_retained() * size_of::<T>())
    }
}

/// Returns the number of values that a KLL sketch has seen, or with `to_string` a description of it.
///
/// ```sql
/// SELECT kll_sketch_get_n_bigint(kll_sketch_agg_bigint(id)) FROM range(5); -- 5
/// SELECT kll_sketch_get_n_float(kll_sketch_agg_float(float(id))) FROM range(5); -- 5
/// SELECT kll_sketch_get_n_double(kll_sketch_agg_double(double(id))) FROM range(5); -- 5
/// SELECT contains(kll_sketch_to_string_bigint(kll_sketch_agg_bigint(id)), 'Max Item') FROM range(5); -- true
/// SELECT contains(kll_sketch_to_string_float(kll_sketch_agg_float(float(id))), 'Max Item') FROM range(5); -- true
/// SELECT contains(kll_sketch_to_string_double(kll_sketch_agg_double(double(id))), 'Max Item') FROM range(5); -- true
/// ```
#[resolver(
    "kll_sketch_get_n_bigint",
    "kll_sketch_get_n_float",
    "kll_sketch_get_n_double",
    "kll_sketch_to_string_bigint",
    "kll_sketch_to_string_float",
    "kll_sketch_to_string_double"
)]
fn property(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=1)?;
    call.coerce(0, &DataType::Binary)?;
    Ok(build_named(call, "kll property", if call.name.contains("get_n") { DataType::Long } else { DataType::String }))
}

#[kernel("kll property")]
fn properties(args: &Args) -> Result<ArrayRef> {
    fn of<T: Item>(args: &Args) -> Result<ArrayRef> {
        let read = |bytes: &[u8]| read::<T>(called_name(args), bytes);
        match args.result_type() {
            DataType::Long => map_sketches(args, |bytes, _| Ok(read(bytes)?.total_weight() as i64)),
            _ => {
                let (sketches, mut epsilons) = (args.reader::<&[u8]>(0), BTreeMap::new());
                rows::write(args, args.nulls(), |row, out: &mut String| {
                    describe(&read(sketches.get(row))?, &mut epsilons, out);
                    Ok(Some(()))
                })
            }
        }
    }
    for_item_of!(called_name(args), of(args))
}

/// The text that the Java library prints. Some of its figures show only in the serialized form.
///
/// `epsilons` keeps the error bounds for each least `k`, since they are slow to print.
fn describe<T: Item>(sketch: &KllSketch<T>, epsilons: &mut BTreeMap<u16, [String; 2]>, out: &mut String) {
    const SORTED: u8 = 2;
    let (bytes, retained) = (sketch.serialize(), sketch.num_retained());
    let (levels, free) = match bytes.get(18..24).filter(|_| sketch.total_weight() > 1) {
        Some(&[levels, _, a, b, c, d]) => (usize::from(levels), u32::from_le_bytes([a, b, c, d]) as usize),
        _ => (1, usize::from(sketch.k()) - retained),
    };
    let [epsilon, epsilon_pmf] = &*epsilons.entry(sketch.min_k()).or_insert_with(|| {
        [sketch.normalized_rank_error(), sketch.normalized_pmf_error()].map(|error| format!("{:.3}%", 100.0 * error))
    });
    let lines: [(_, &dyn std::fmt::Display); _] = [
        ("K", &sketch.k()),
        ("Dynamic min K", &sketch.min_k()),
        ("M", &MIN_K),
        ("N", &sketch.total_weight()),
        ("Epsilon", epsilon),
        ("Epsilon PMF", epsilon_pmf),
        ("Empty", &sketch.is_empty()),
        ("Estimation Mode", &sketch.is_estimation_mode()),
        ("Levels", &levels),
        ("Level 0 Sorted", &(bytes[3] & SORTED != 0)),
        ("Capacity Items", &(free + retained)),
        ("Retained Items", &retained),
        ("Free Space", &free),
        ("ReadOnly", &false),
        ("Updatable Storage Bytes", &(20 + 4 * (levels + 1) + (free + retained + 2) * size_of::<T>())),
        ("Compact Storage Bytes", &bytes.len()),
    ];
    let start_line = |name: &str, out: &mut String| {
        out.extend(["\n   ", name, &"                       : "[name.len()..]]);
    };
    out.extend(["\n### KllKll", T::PLURAL, "Sketch Summary:"]);
    for (name, value) in lines {
        start_line(name, out);
        _ = write!(out, "{value}");
    }
    for (name, item) in [("Min Item", sketch.min_item()), ("Max Item", sketch.max_item())] {
        start_line(name, out);
        match item {
            Some(item) => item.print(out),
            None => out.push_str("NaN"),
        }
    }
    out.push_str("\n### End sketch summary\n");
}

/// Returns a KLL sketch of the values in two.
///
/// ```sql
/// SELECT kll_sketch_get_n_bigint(kll_sketch_merge_bigint(kll_sketch_agg_bigint(id), kll_sketch_agg_bigint(-id))) FROM range(5); -- 10
/// SELECT kll_sketch_get_n_float(kll_sketch_merge_float(kll_sketch_agg_float(float(id)), kll_sketch_agg_float(float(-id)))) FROM range(5); -- 10
/// SELECT kll_sketch_get_n_double(kll_sketch_merge_double(kll_sketch_agg_double(double(id)), kll_sketch_agg_double(double(-id)))) FROM range(5); -- 10
/// ```
#[resolver("kll_sketch_merge_bigint", "kll_sketch_merge_float", "kll_sketch_merge_double")]
fn kll_sketch_merge(call: &mut Invocation) -> Result<Expr> {
    call.arity(2..=2)?;
    call.all().try_for_each(|position| call.coerce(position, &DataType::Binary))?;
    Ok(build_named(call, "kll merge", DataType::Binary))
}

#[kernel("kll merge")]
fn merges(args: &Args) -> Result<ArrayRef> {
    fn of<T: Item>(args: &Args) -> Result<ArrayRef> {
        let (name, others) = (called_name(args), args.reader::<&[u8]>(1));
        map_sketches(args, |bytes, row| {
            let mut sketch = read::<T>(name, bytes)?;
            merge(name, &mut sketch, &read(name, others.get(row))?).map(|()| sketch.serialize())
        })
    }
    for_item_of!(called_name(args), of(args))
}

/// Returns the value at a constant rank from 0 to 1 in a KLL sketch, or with `get_rank` the share of its values that are
/// at most a constant. An array gives an array.
///
/// ```sql
/// SELECT kll_sketch_get_rank_bigint(kll_sketch_agg_bigint(id), array(0L, 2L)) FROM range(4); -- [0.25, 0.75]
/// SELECT kll_sketch_get_rank_float(kll_sketch_agg_float(float(id)), array(0F, 2F)) FROM range(4); -- [0.25, 0.75]
/// SELECT kll_sketch_get_rank_double(kll_sketch_agg_double(double(id)), array(0D, 2D)) FROM range(4); -- [0.25, 0.75]
/// SELECT kll_sketch_get_quantile_bigint(kll_sketch_agg_bigint(id), array(0.25D, 1D)) FROM range(4); -- [0, 3]
/// SELECT kll_sketch_get_quantile_float(kll_sketch_agg_float(float(id)), array(0.25D, 1D)) FROM range(4); -- [0.0, 3.0]
/// SELECT kll_sketch_get_quantile_double(kll_sketch_agg_double(double(id)), array(0.25D, 1D)) FROM range(4); -- [0.0, 3.0]
/// ```
#[resolver(
    "kll_sketch_get_quantile_bigint",
    "kll_sketch_get_quantile_float",
    "kll_sketch_get_quantile_double",
    "kll_sketch_get_rank_bigint",
    "kll_sketch_get_rank_float",
    "kll_sketch_get_rank_double"
)]
fn lookup(call: &mut Invocation) -> Result<Expr> {
    call.arity(2..=2)?;
    let (parameter, given, found) = match call.name.contains("rank") {
        true => ("quantile", item_type(call.name), DataType::Double),
        false => ("rank", DataType::Double, item_type(call.name)),
    };
    // Folding the constant forgets whether it could have been NULL.
    let nullable = call.any_nullable();
    call.constant(1, parameter)?;
    call.coerce(0, &DataType::Binary)?;
    let choices = [given.clone(), DataType::array(given, false)].map(Accepts::Type);
    let many = matches!(call.data_type(1), DataType::Array(_));
    if matches!(call.data_type(1), DataType::Array(array) if array.contains_null) {
        return Err(call.unexpected_type(1, Accepts::describe(&choices)));
    }
    call.expect(1, &choices)?;
    call.constant(1, parameter)?;
    call.push_hidden(call.name, DataType::String);
    let result = if many { DataType::array(found, false) } else { found };
    Ok(call.build("kll lookup", result, nullable || call.any_nullable()))
}

#[kernel("kll lookup")]
fn lookups(args: &Args) -> Result<ArrayRef> {
    for_item_of!(called_name(args), look_up(args))
}

fn look_up<T: Item>(args: &Args) -> Result<ArrayRef> {
    let name = called_name(args);
    if name.contains("rank") {
        return answer(args, &DataType::Double, |sketch: &KllSketch<T>, number: T::Wide| {
            Ok(T::narrow(number).and_then(|item| sketch.rank(&item.last_equal(), SearchCriteria::Inclusive)))
        });
    }
    answer(args, &T::TYPE, |sketch: &KllSketch<T>, rank: f64| {
        let quantile = sketch.quantile(rank, SearchCriteria::Inclusive).map_err(|_| errors::rank_out_of_range(name))?;
        Ok(quantile.map(T::widen))
    })
}

/// Asks each sketch about each of the constants. A question without an answer is an error.
fn answer<T: Item, Q: Number, A: Number>(
    args: &Args,
    element: &DataType,
    ask: impl Fn(&KllSketch<T>, Q) -> Result<Option<A>>,
) -> Result<ArrayRef> {
    let (name, sketches, nulls) = (called_name(args), args.reader::<&[u8]>(0), args.nulls());
    let given = args.values[1].inner().slice(0, 1);
    let list = given.as_list_opt::<i32>().map(|lists| lists.value(0));
    let (questions, mut answers) = (Q::read(list.as_ref().unwrap_or(&given)), Vec::new());
    for row in 0..args.rows {
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            let sketch = read(name, sketches.get(row))?;
            for question in &questions {
                answers.push(ask(&sketch, *question)?.ok_or_else(|| errors::invalid_kll(name))?);
            }
        }
        answers.resize((row + 1) * questions.len(), A::default());
    }
    if list.is_none() {
        return Ok(A::write(answers, nulls, element));
    }
    arrays::list(
        OffsetBuffer::from_repeated_length(questions.len(), args.rows),
        A::write(answers, None, element),
        nulls,
    )
}
