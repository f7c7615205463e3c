//! The window operator and the window functions.
//!
//! A *group* is the rows that share their `PARTITION BY` keys, and *peers* also share their `ORDER BY` keys. The
//! operator cuts its sorted input into *tables* of whole groups. A table that fits in memory is one *page*, so that many
//! small groups cost no more than one large one. A group that does not fit is a table of many stored pages. Each
//! function is computed once for each page, and reaches other rows by their position in the table.
//!
//! Start reading at [`window()`].

mod aggregate;
mod chunk;
mod counter;
mod function;
mod leaders;
mod offset;
mod operator;
mod output;
mod paged;
mod ranking;
mod strides;
mod table;

use std::cell::Cell;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;
use chunk::Chunk;
use favilla_common::Result;
use favilla_plan::{Expr, Frame};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
pub use leaders::keep_leaders;
pub use operator::window;
use paged::Paged;

/// How errors name the operator.
const OWNER: &str = "a window";

/// A function's values in the order of the rows, in pieces of any length.
pub type Results = BoxStream<'static, Result<ArrayRef>>;

fn at_once(values: ArrayRef) -> Results {
    stream::iter([Ok(values)]).boxed()
}

fn joined(pieces: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?)
}

/// One call's input for one page.
pub struct WindowArgs<'a> {
    chunk: Chunk<'a>,
    function: &'a Expr,
    frame: &'a Frame,
    inputs: &'a [Arc<Paged>],
    /// The values of the frame's offsets, if it is a range.
    bounds: &'a [Arc<Paged>],
    /// The start and end of the last frame so far, from which the search for the next ones goes on.
    reached: &'a Cell<(u32, u32)>,
}

impl WindowArgs<'_> {
    /// The values of an argument in the rows of this page.
    fn input(&self, position: usize) -> Result<ArrayRef> {
        self.inputs[position].page(self.chunk.page)
    }

    /// The frame of each row.
    fn frames(&self) -> Result<Vec<crate::accumulator::Frame>> {
        let frames = self.chunk.frames(self.frame, self.bounds, self.reached.get())?;
        self.reached.set(frames.last().map_or((0, 0), |last| (last.start, last.end)));
        Ok(frames)
    }

    /// An argument that the resolver made an integer literal.
    fn integer(&self, position: usize) -> i64 {
        self.function.args()[position].as_literal().and_then(|value| value.as_int()).unwrap_or_default()
    }
}
