//! Identifiers that depend on the partition and on a row's place in it.

use std::fmt::Write;

use favilla_functions::errors::value_out_of_range;
use favilla_functions::prelude::*;
use favilla_functions::random::{XorShift, fresh_seed};
use favilla_functions::{arrays, rows};

favilla_common::conditions! {
    invalid_seed(functionName: Id, parameter: Id, invalidValue: Quoted) = Analysis, "INVALID_PARAMETER_VALUE.LONG", "22023",
        "The {parameter} of {functionName} must be a constant integer, unlike {invalidValue}.";
}

/// Returns the index of the partition that holds the row.
///
/// ```sql
/// SELECT max(id) FROM (SELECT spark_partition_id() AS id FROM range(0, 8, 1, 4)); -- 3
/// ```
#[resolver("spark_partition_id", label = "SPARK_PARTITION_ID")]
fn spark_partition_id(call: &mut Invocation) -> Result<Expr> {
    call.arity(0..=0)?;
    Ok(call.build_nondeterministic(call.name, DataType::Int, false))
}

#[kernel("spark_partition_id")]
fn partition_ids(args: &Args) -> Result<ArrayRef> {
    Ok(arrays::primitive(vec![args.task.partition as i32; args.rows], None, &DataType::Int))
}

/// Returns a unique, increasing number: the partition's index in the upper 31 bits, and the row's in the lower 33.
///
/// ```sql
/// SELECT max(id) FROM (SELECT monotonically_increasing_id() AS id FROM range(0, 4, 1, 2)); -- 8589934593
/// ```
#[resolver("monotonically_increasing_id")]
fn monotonically_increasing_id(call: &mut Invocation) -> Result<Expr> {
    call.arity(0..=0)?;
    Ok(call.build_nondeterministic(call.name, DataType::Long, false))
}

#[kernel("monotonically_increasing_id")]
fn increasing_ids(args: &Args) -> Result<ArrayRef> {
    let rows = args.rows as i64;
    let first = args.with_state(|| (args.task.partition as i64) << 33, |next| std::mem::replace(next, *next + rows));
    Ok(arrays::primitive((first..first + rows).collect(), None, &DataType::Long))
}

/// Makes the argument at `position` a `bigint` literal, drawn now if the user gave none, so a retried task repeats itself.
pub(crate) fn fix_seed(call: &mut Invocation, position: usize) -> Result<()> {
    call.default(position, fresh_seed(), DataType::Long);
    let is_literal = call.expr(position).as_literal().is_some()
        && matches!(call.data_type(position), DataType::Null | DataType::Int | DataType::Long);
    let is_allowed = is_literal || !matches!(call.name, "uuid" | "shuffle");
    let seed = match call.try_constant(position)?.filter(|_| is_allowed) {
        Some(Value::Null) => 0,
        Some(Value::Int(seed)) if call.data_type(position).is_integral() => seed,
        _ => return Err(invalid_seed(call.name.to_uppercase(), "seed", &call.args[position].label)),
    };
    call.args[position].expr = Expr::literal(seed, DataType::Long);
    Ok(())
}

/// Spark looks at the type of a seed before it asks whether any argument is constant.
pub(crate) fn check_seed_type(call: &Invocation, position: usize) -> Result<()> {
    if position < call.args.len() && call.data_type(position) != DataType::Null {
        call.require(position, &[DataType::Int, DataType::Long].map(Accepts::Type))?;
    }
    Ok(())
}

pub(crate) fn task_seed(args: &Args, position: usize) -> i64 {
    args.reader::<i64>(position).get(0).wrapping_add(args.task.partition as i64)
}

/// Returns a random UUID. With a seed, the sequence in each partition is Spark's.
///
/// ```sql
/// SELECT uuid(1); -- 1ced31d7-59ef-4bbc-aaf6-d506ef49e4d2
/// ```
#[resolver("uuid")]
fn uuid(call: &mut Invocation) -> Result<Expr> {
    call.arity(0..=1)?;
    call.label = Some("uuid()".into());
    fix_seed(call, 0)?;
    Ok(call.build_nondeterministic("uuid", DataType::String, false))
}

#[kernel("uuid")]
fn uuids(args: &Args) -> Result<ArrayRef> {
    args.with_state(
        || MersenneTwister::new(task_seed(args, 0)),
        |random| {
            rows::write(args, None, |_, out: &mut String| {
                let bits = (0..4).fold(0_u128, |bits, _| bits << 32 | u128::from(random.next()));
                let _ = write!(out, "{}", uuid::Builder::from_random_bytes(bits.to_be_bytes()).into_uuid());
                Ok(Some(()))
            })
        },
    )
}

/// Returns `length` random letters and digits. With a seed, the sequence in each partition is Spark's.
///
/// ```sql
/// SELECT randstr(5, 0); -- ceV0P
/// ```
#[resolver("randstr")]
fn randstr(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=2)?;
    call.freeze_label();
    call.coerce(0, &DataType::Int)?;
    check_seed_type(call, 1)?;
    if let Some(length @ ..0) = call.constant(0, "length")?.as_int() {
        return Err(value_out_of_range(call.sql(), "`length`", format_args!("[0, {}]", i32::MAX), length));
    }
    if call.args.len() == 2 {
        call.constant(1, "seed")?;
    }
    fix_seed(call, 1)?;
    Ok(call.build_nondeterministic("randstr", DataType::String, false))
}

#[kernel("randstr")]
fn random_strings(args: &Args) -> Result<ArrayRef> {
    const ALPHABET: &[u8; 62] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    let length = args.reader::<Option<i32>>(0).get(0).unwrap_or(0);
    args.with_state(
        || XorShift::new(task_seed(args, 1)),
        |random| {
            rows::write(args, None, |_, out: &mut String| {
                out.extend((0..length).map(|_| char::from(ALPHABET[(random.next_i32() % 62).unsigned_abs() as usize])));
                Ok(Some(()))
            })
        },
    )
}

/// MT19937, from which Spark draws its UUIDs.
pub(crate) struct MersenneTwister {
    state: [u32; Self::WORDS],
    at: usize,
}

impl MersenneTwister {
    const WORDS: usize = 624;

    /// The generator's standard start from an array, here the seed's upper and lower half.
    pub(crate) fn new(seed: i64) -> Self {
        let key = [(seed >> 32) as u32, seed as u32];
        let spread = |word: u32, factor: u32| (word ^ (word >> 30)).wrapping_mul(factor);
        let mut state = [19_650_218; Self::WORDS];
        for at in 1..Self::WORDS {
            state[at] = spread(state[at - 1], 1_812_433_253).wrapping_add(at as u32);
        }
        for (step, at) in (1..Self::WORDS).cycle().take(2 * Self::WORDS - 1).enumerate() {
            state[at] = match step < Self::WORDS {
                true => (state[at] ^ spread(state[at - 1], 1_664_525))
                    .wrapping_add(key[step % 2])
                    .wrapping_add(step as u32 % 2),
                false => (state[at] ^ spread(state[at - 1], 1_566_083_941)).wrapping_sub(at as u32),
            };
            if at == Self::WORDS - 1 {
                state[0] = state[at];
            }
        }
        state[0] = 1 << 31;
        Self { state, at: 0 }
    }

    pub(crate) fn next(&mut self) -> u32 {
        let word = |ahead: usize| self.state[(self.at + ahead) % Self::WORDS];
        let joined = (word(0) & 1 << 31) | (word(1) & !(1 << 31));
        let mut value = word(397) ^ (joined >> 1) ^ ((joined & 1) * 0x9908_B0DF);
        self.state[self.at] = value;
        self.at = (self.at + 1) % Self::WORDS;
        value ^= value >> 11;
        value ^= (value << 7) & 0x9D2C_5680;
        value ^= (value << 15) & 0xEFC6_0000;
        value ^ (value >> 18)
    }
}

/// Returns the URL of the file that the row was read from, or an empty string if no file is being read.
///
/// ```sql
/// SELECT length(input_file_name()) FROM range(1); -- 0
/// ```
#[resolver("input_file_name")]
fn input_file_name(call: &mut Invocation) -> Result<Expr> {
    // The planner replaces the call with a column of the scan.
    call.arity(0..=0)?;
    Ok(call.build_nondeterministic("input_file_name", DataType::String, false))
}

/// Returns where the part of a file that holds the row starts, or its length, in bytes; -1 if no file is being read.
///
/// ```sql
/// SELECT input_file_block_start() FROM range(1); -- -1
/// ```
#[resolver("input_file_block_start", "input_file_block_length")]
fn input_file_block(call: &mut Invocation) -> Result<Expr> {
    call.arity(0..=0)?;
    Ok(call.build_nondeterministic(call.name, DataType::Long, false))
}
