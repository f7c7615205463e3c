//! Window functions of a row's place in its group.

use favilla_functions::arrays::primitive;
use favilla_functions::prelude::*;

use super::{Results, WindowArgs, at_once};
use crate::functions::positive_constant;
use crate::registry::window_function;

fn integers(values: Vec<i32>) -> Result<Results> {
    Ok(at_once(primitive(values, None, &DataType::Int)))
}

fn doubles(values: Vec<f64>) -> Result<Results> {
    Ok(at_once(primitive(values, None, &DataType::Double)))
}

/// Spark accepts arguments to its ranks, and ignores them.
fn rank_of_type(call: &mut Invocation, data_type: DataType) -> Result<Expr> {
    call.args.clear();
    Ok(call.build_window(call.name, data_type, false))
}

/// Returns the row's position in its partition, from 1.
///
/// ```sql
/// SELECT row_number() OVER (ORDER BY x) FROM VALUES (7) t(x); -- 1
/// ```
#[resolver("row_number", window)]
fn row_number(call: &mut Invocation) -> Result<Expr> {
    call.arity(0..=0)?;
    Ok(call.build_window(call.name, DataType::Int, false))
}

window_function!("row_number" => |args| integers(args.chunk.map_rows(|row, group| (row - group.start + 1) as i32)));

/// Returns one more than the number of rows that sort before this one, so ties leave gaps.
///
/// ```sql
/// SELECT max(r) FROM (SELECT rank() OVER (ORDER BY x) r FROM VALUES (7), (7), (9) t(x)); -- 3
/// ```
#[resolver("rank", window, label = "RANK")]
fn rank(call: &mut Invocation) -> Result<Expr> {
    rank_of_type(call, DataType::Int)
}

window_function!("rank" => |args| integers(args.chunk.map_peers(|peers, group| (peers.start - group.start + 1) as i32)?));

/// Returns one more than the number of distinct keys that sort before this row's, so ties leave no gaps.
///
/// ```sql
/// SELECT max(r) FROM (SELECT dense_rank() OVER (ORDER BY x) r FROM VALUES (7), (7), (9) t(x)); -- 2
/// ```
#[resolver("dense_rank", window, label = "DENSE_RANK")]
fn dense_rank(call: &mut Invocation) -> Result<Expr> {
    rank_of_type(call, DataType::Int)
}

window_function!("dense_rank" => |args| {
    let mut rank = args.chunk.earlier_peers() as i32;
    integers(args.chunk.map_peers(|peers, group| {
        rank = if peers.start == group.start { 1 } else { rank + 1 };
        rank
    })?)
});

/// Returns the fraction of the partition's other rows that sort before this one.
///
/// ```sql
/// SELECT max(r) FROM (SELECT percent_rank() OVER (ORDER BY x) r FROM VALUES (7), (9), (9) t(x)); -- 0.5
/// ```
#[resolver("percent_rank", window, label = "PERCENT_RANK")]
fn percent_rank(call: &mut Invocation) -> Result<Expr> {
    rank_of_type(call, DataType::Double)
}

window_function!("percent_rank" => |args| {
    doubles(args.chunk.map_peers(|peers, group| (peers.start - group.start) as f64 / (group.len() - 1).max(1) as f64)?)
});

/// Returns the fraction of the partition's rows that do not sort after this one.
///
/// ```sql
/// SELECT min(r) FROM (SELECT cume_dist() OVER (ORDER BY x) r FROM VALUES (7), (9) t(x)); -- 0.5
/// ```
#[resolver("cume_dist", window)]
fn cume_dist(call: &mut Invocation) -> Result<Expr> {
    call.arity(0..=0)?;
    Ok(call.build_window(call.name, DataType::Double, false))
}

window_function!("cume_dist" => |args| {
    doubles(args.chunk.map_peers(|peers, group| (peers.end - group.start) as f64 / group.len() as f64)?)
});

/// Cuts the partition into this many buckets, the larger ones first, and returns the row's bucket, from 1.
///
/// ```sql
/// SELECT sum(r) FROM (SELECT ntile(2) OVER (ORDER BY x) r FROM VALUES (7), (8), (9) t(x)); -- 4
/// ```
#[resolver("ntile", window)]
fn ntile(call: &mut Invocation) -> Result<Expr> {
    call.arity(0..=1)?;
    call.default(0, 1, DataType::Int);
    let is_null = call.constant(0, "buckets")?.is_null();
    call.require(0, &[Accepts::Type(DataType::Int)])?;
    if is_null {
        // Spark reads NULL as zero.
        call.args[0].expr = Expr::literal(0, DataType::Int);
    }
    positive_constant(call, 0, "buckets", i32::MAX.into(), &DataType::Int)?;
    Ok(call.build_window(call.name, DataType::Int, false))
}

window_function!("ntile" => buckets);

fn buckets(args: &WindowArgs) -> Result<Results> {
    let count = args.integer(0) as usize;
    integers(args.chunk.map_rows(|row, group| {
        let (position, size, larger) = (row - group.start, group.len() / count, group.len() % count);
        let bucket = if position < larger * (size + 1) { position / (size + 1) } else { (position - larger) / size };
        bucket as i32 + 1
    }))
}
