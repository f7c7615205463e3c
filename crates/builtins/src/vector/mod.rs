//! Lengths of, and distances between, vectors of floats. A vector that holds a NULL gives NULL.
//!
//! Sums are of doubles and in the order of the elements, which gives Spark's result to the last bit.

use arrow::buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use favilla_common::errors::dimensions_differ;
use favilla_functions::prelude::*;
use favilla_functions::{arrays, rows, text};

use crate::array::lists::{Lists, check_batch, is_valid};

favilla_common::conditions! {
    invalid_degree(functionName: Id, degree: Text) = Runtime, "INVALID_VECTOR_NORM_DEGREE", "22023",
        "The degree of {functionName} is 1, 2 or infinity, not {degree}.";
}

struct Vectors {
    lists: Lists,
    values: ScalarBuffer<f32>,
    nulls: Option<NullBuffer>,
}

impl Vectors {
    fn new(datum: &Datum) -> Result<Self> {
        let lists = Lists::new(datum)?;
        let nulls = lists.items.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        Ok(Self { values: arrays::values(&lists.items), nulls, lists })
    }

    fn get(&self, row: usize) -> Option<&[f32]> {
        let range = self.lists.range(row);
        let mut range = range.start as usize..range.end as usize;
        let values = &self.values[range.clone()];
        self.nulls.as_ref().is_none_or(|nulls| range.all(|at| nulls.is_valid(at))).then_some(values)
    }
}

fn require_vector(call: &Invocation, position: usize) -> Result<DataType> {
    call.require(position, &[Accepts::Type(DataType::array(DataType::Float, true))])
}

/// Compares two vectors of floats: by the cosine of their angle, their dot product or their Euclidean distance.
///
/// ```sql
/// SELECT vector_inner_product(array(1F, 2F), array(3F, 4F)); -- 11.0
/// ```
#[resolver("vector_cosine_similarity", "vector_inner_product", "vector_l2_distance")]
fn compare_vectors(call: &mut Invocation) -> Result<Expr> {
    call.arity(2..=2)?;
    require_vector(call, 0).and(require_vector(call, 1))?;
    Ok(call.build(call.name, DataType::Float, true))
}

#[kernel("vector_inner_product")]
fn inner_product(args: &Args) -> Result<ArrayRef> {
    fold_pairs(args, "vector_inner_product", |a, b| [a * b], |[product]| Some(product))
}

#[kernel("vector_l2_distance")]
fn distance(args: &Args) -> Result<ArrayRef> {
    fold_pairs(args, "vector_l2_distance", |a, b| [(a - b) * (a - b)], |[squares]| Some(squares.sqrt()))
}

#[kernel("vector_cosine_similarity")]
fn cosine(args: &Args) -> Result<ArrayRef> {
    let finish = |[product, left, right]: [f64; 3]| (left * right != 0.0).then(|| product / (left * right).sqrt());
    fold_pairs(args, "vector_cosine_similarity", |a, b| [a * b, a * a, b * b], finish)
}

/// Sums the `terms` of each pair of elements.
fn fold_pairs<const N: usize>(
    args: &Args,
    name: &str,
    terms: impl Fn(f64, f64) -> [f64; N],
    finish: impl Fn([f64; N]) -> Option<f64>,
) -> Result<ArrayRef> {
    let (left, right) = (Vectors::new(&args.values[0])?, Vectors::new(&args.values[1])?);
    rows::collect(args, args.nulls(), |row| {
        let lengths = (left.lists.range(row).len(), right.lists.range(row).len());
        if lengths.0 != lengths.1 {
            return Err(dimensions_differ(name, lengths.0, lengths.1));
        }
        let Some((left, right)) = left.get(row).zip(right.get(row)) else { return Ok(None) };
        let mut sums = [0.0; N];
        for (a, b) in left.iter().zip(right) {
            sums.iter_mut().zip(terms((*a).into(), (*b).into())).for_each(|(sum, term)| *sum += term);
        }
        Ok(finish(sums).map(|result| result as f32))
    })
}

/// Returns a vector's norm of degree 1, 2 or infinity (`vector_norm`), or the vector divided by it.
///
/// ```sql
/// SELECT vector_norm(array(3F, 4F)), vector_normalize(array(1F, 3F), 1F); -- 5.0, [0.25, 0.75]
/// ```
#[resolver("vector_norm", "vector_normalize")]
fn measure_vector(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=2)?;
    call.default(1, Value::float(2.0), DataType::Float);
    require_vector(call, 0).and(call.require(1, &[Accepts::Type(DataType::Float)]))?;
    let data_type = if call.name == "vector_norm" { DataType::Float } else { DataType::array(DataType::Float, true) };
    Ok(call.build(call.name, data_type, true))
}

fn norm(vector: Option<&[f32]>, degree: f32, name: &str) -> Result<Option<f64>> {
    let sizes = vector.unwrap_or_default().iter().map(|element| f64::from(element.abs()));
    let norm = match degree {
        1.0 => sizes.fold(0.0, |sum, size| sum + size),
        2.0 => sizes.fold(0.0, |sum, size| sum + size * size).sqrt(),
        f32::INFINITY => sizes.max_by(f64::total_cmp).unwrap_or(0.0),
        _ => {
            let shown = text::value_text(&Value::float(degree.into()), &DataType::Float, &Zone::UTC);
            return Err(invalid_degree(name, shown));
        }
    };
    Ok(vector.map(|_| norm))
}

#[kernel("vector_norm")]
fn norms(args: &Args) -> Result<ArrayRef> {
    let (vectors, degrees) = (Vectors::new(&args.values[0])?, args.reader::<f32>(1));
    rows::collect(args, args.nulls(), |row| {
        Ok(norm(vectors.get(row), degrees.get(row), "vector_norm")?.map(|norm| norm as f32))
    })
}

#[kernel("vector_normalize")]
fn normalize(args: &Args) -> Result<ArrayRef> {
    let (vectors, degrees, nulls) = (Vectors::new(&args.values[0])?, args.reader::<f32>(1), args.nulls());
    let (mut values, mut offsets, mut valid) = (Vec::with_capacity(vectors.values.len()), vec![0], vec![]);
    for row in 0..args.rows {
        let vector = vectors.get(row);
        let norm = if is_valid(&nulls, row) { norm(vector, degrees.get(row), "vector_normalize")? } else { None };
        let scalable = vector.zip(norm).filter(|(vector, norm)| *norm != 0.0 || vector.is_empty());
        if let Some((vector, norm)) = scalable {
            values.extend(vector.iter().map(|element| (f64::from(*element) / norm) as f32));
        }
        valid.push(scalable.is_some());
        offsets.push(check_batch(values.len())? as i32);
    }
    let values = arrays::primitive(values, None, &DataType::Float);
    arrays::list(OffsetBuffer::new(offsets.into()), values, Some(valid.into()))
}
