//! DataFrame methods that the other kinds of relation cannot spell.

use favilla_common::{Fields, Options};

use super::{Expr, Relation};

/// Columns given as strings are parsed as `col` parses them.
#[derive(Clone, Debug)]
pub enum FrameMethod {
    /// The column whose values name the new columns; by default the first.
    Transpose(Vec<Expr>),
    Crosstab([String; 2]),
    Covariance([String; 2]),
    Correlation([String; 2]),
    Quantiles {
        columns: Vec<String>,
        probabilities: Vec<f64>,
        relative_error: f64,
    },
    FrequentItems {
        columns: Vec<String>,
        support: f64,
    },
    /// Each stratum is a literal, with the fraction of its rows to keep.
    SampleBy {
        column: Expr,
        strata: Vec<(Expr, f64)>,
        seed: Option<i64>,
    },
    /// Checks the metrics of `observe`, and passes the rows on.
    Observe(Vec<Expr>),
    /// Adds a column that numbers the rows from zero, as the first or the last.
    WithIndex {
        name: String,
        first: bool,
    },
    /// Sends each row to the partition `id` modulo `partitions`.
    RepartitionById {
        partitions: usize,
        id: Expr,
    },
    /// Reads the first column's strings as the records of a file.
    Parse {
        format: RecordFormat,
        schema: Fields,
        options: Options,
    },
    /// Appends the columns of another projection of the same rows.
    Zip(Relation),
    NearestBy(NearestBy),
    AsOf(AsOf),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordFormat {
    Csv,
    Json,
    Xml,
}

/// Joins each row with the rows of `right` that rank best.
#[derive(Clone, Debug)]
pub struct NearestBy {
    pub right: Relation,
    pub ranking: Expr,
    pub count: i64,
    /// True for a similarity, and false for a distance.
    pub largest_first: bool,
    /// Whether a row without a match is kept.
    pub outer: bool,
}

/// Joins each row with the row of `right` whose key is nearest to its own.
#[derive(Clone, Debug)]
pub struct AsOf {
    pub right: Relation,
    pub left_key: Expr,
    pub right_key: Expr,
    pub condition: Option<Expr>,
    /// Columns that must be equal. Both sides keep their copy.
    pub using: Vec<String>,
    pub tolerance: Option<Expr>,
    pub exact_matches: bool,
    pub direction: Direction,
    pub outer: bool,
}

/// Where the right side's key may lie, seen from the left side's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Backward,
    Forward,
    Nearest,
}
