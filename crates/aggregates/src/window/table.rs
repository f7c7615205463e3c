//! Whole groups, as one page in memory or as many in a store.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::{Field, Schema, SchemaRef};
use favilla_common::errors::{internal, limit_exceeded};
use favilla_common::{Result, layout};
use favilla_functions::{Evaluator, TaskState};
use favilla_operators::Batches;
use favilla_operators::batches::{assemble, schema_of, used_bytes};
use favilla_operators::disk::Disk;
use favilla_operators::memory::{Reservation, buffer_bytes};
use favilla_operators::store::{Block, Store};
use favilla_operators::weights::bounded;
use favilla_plan::{Column, Expr, SortKey, SortOrder, WindowCall};
use futures::{StreamExt, stream};

use super::chunk::runs;
use super::paged::{Paged, RECENT_PAGES};
use super::{OWNER, joined};

/// Row numbers and ranks are 32-bit integers.
const MAX_ROWS: usize = i32::MAX as usize;

/// About what one function needs for each row while it runs: a frame and a state.
const SCRATCH_BYTES: usize = 48;

/// About what a computed column takes for each row.
const VALUE_BYTES: usize = 24;

const PAGE_BYTES: usize = 4 << 20;

/// What a block takes in memory while its rows are on disk.
const BLOCK_BYTES: usize = 256;

/// The distinct expressions that a window reads. Each becomes a column of its tables.
#[derive(Default)]
pub struct Operands(Vec<Expr>);

impl Operands {
    /// Adds those that are new, and gives the number of each.
    pub fn add<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> Vec<usize> {
        let number = |expr: &Expr| {
            let known = self.0.iter().position(|own| own == expr).filter(|_| expr.is_deterministic());
            known.unwrap_or_else(|| {
                self.0.push(expr.clone());
                self.0.len() - 1
            })
        };
        exprs.into_iter().map(number).collect()
    }
}

/// What all tables of one window have in common.
pub struct Shape {
    schema: SchemaRef,
    operands: Evaluator,
    operand_schemas: Vec<SchemaRef>,
    /// For each input column, the operand that is the same. The other columns are stored together.
    stand_ins: Vec<Option<usize>>,
    /// The operands that are the partition keys, then the order keys.
    pub keys: Vec<usize>,
    pub orders: Vec<SortOrder>,
    /// How many times the rows may be in memory: as they came, joined, and in each result that copies collections.
    copies: usize,
    row_bytes: usize,
}

impl Shape {
    pub fn new(
        mut operands: Operands,
        columns: &[Column],
        partition_by: &[Expr],
        order_by: &[SortKey],
        calls: &[WindowCall],
    ) -> Result<Self> {
        let keys = operands.add(partition_by.iter().chain(order_by.iter().map(|key| &key.expr)));
        let Operands(operands) = operands;
        let stand_in = |column: &Column| {
            operands.iter().position(|operand| operand.as_column().is_some_and(|own| own.id == column.id))
        };
        let computed = calls.len() + operands.iter().filter(|operand| operand.as_column().is_none()).count();
        Ok(Self {
            schema: schema_of(columns),
            operands: Evaluator::for_all(&operands, columns)?,
            operand_schemas: operands.iter().map(|operand| layout::batch_schema([operand.data_type()])).collect(),
            stand_ins: columns.iter().map(stand_in).collect(),
            keys,
            orders: order_by.iter().map(|key| key.order).collect(),
            copies: 2 + calls.iter().filter(|call| layout::arrow_type(&call.column.data_type).is_nested()).count(),
            row_bytes: SCRATCH_BYTES + VALUE_BYTES * computed,
        })
    }

    /// About the memory that it takes to compute the functions for these rows at once.
    pub fn weight(&self, batch: &RecordBatch) -> usize {
        self.copies * used_bytes(batch) + self.row_bytes * batch.num_rows()
    }

    fn keys_among(&self, operands: &[ArrayRef]) -> Vec<ArrayRef> {
        self.keys.iter().map(|&key| operands[key].clone()).collect()
    }
}

/// How a page's peers go on in the pages around it.
pub struct Peers {
    /// From the first peer of its first row to the last peer of its last row.
    pub span: Range<usize>,
    /// How many sets of peers lie before that.
    pub earlier: usize,
}

pub struct Table {
    pub shape: Arc<Shape>,
    /// Where each page starts, and the last one ends.
    pub starts: Vec<usize>,
    /// Only one, unless there is only one page.
    pub groups: Vec<Range<usize>>,
    /// For each page.
    pub peers: Vec<Peers>,
    pub operands: Vec<Arc<Paged>>,
    _memory: Reservation,
}

/// A table, and the rows of its pages.
pub type Filled = (Arc<Table>, Batches);

fn check_rows(rows: usize) -> Result<()> {
    if rows > MAX_ROWS { Err(limit_exceeded("number of rows in a window's partition", MAX_ROWS)) } else { Ok(()) }
}

/// Columns of any types as a batch.
pub fn batch_of(columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let fields: Vec<_> = columns.iter().map(|column| Field::new("", column.data_type().clone(), true)).collect();
    assemble(&Arc::new(Schema::new(fields)), columns, rows)
}

impl Table {
    /// `memory` holds the weight of the batches.
    pub fn in_memory(
        shape: &Arc<Shape>,
        batches: Vec<RecordBatch>,
        memory: Reservation,
        state: &TaskState,
    ) -> Result<Filled> {
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        check_rows(rows)?;
        let batch = concat_batches(&shape.schema, &batches)?;
        drop(batches);
        let operands = shape.operands.evaluate_all(&batch, state)?;
        let groups = runs(&shape.keys_among(&operands)[..shape.keys.len() - shape.orders.len()], rows)?;
        let table = Self {
            shape: shape.clone(),
            starts: vec![0, rows],
            groups,
            peers: vec![Peers { span: 0..rows, earlier: 0 }],
            operands: operands.into_iter().map(|values| Arc::new(Paged::in_memory(values))).collect(),
            _memory: memory,
        };
        Ok((Arc::new(table), stream::iter([Ok(batch)]).boxed()))
    }

    pub fn pages(&self) -> usize {
        self.peers.len()
    }

    /// The input's columns in a page, given those that no operand stands in for.
    fn rows_of(&self, page: usize, others: Option<&Block>) -> Result<RecordBatch> {
        let others = others.map(Block::read).transpose()?;
        let mut others = others.iter().flat_map(RecordBatch::columns).cloned();
        let column = |stand_in: &Option<usize>| match stand_in {
            Some(operand) => self.operands[*operand].page(page),
            None => others.next().ok_or_else(|| internal("A window's page lacks a column")),
        };
        let columns = self.shape.stand_ins.iter().map(column).collect::<Result<_>>()?;
        assemble(&self.shape.schema, columns, self.starts[page + 1] - self.starts[page])
    }
}

/// Stores one group page by page.
pub struct Pager {
    shape: Arc<Shape>,
    store: Store,
    /// The rows of the next page.
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
    starts: Vec<usize>,
    operands: Vec<Paged>,
    /// For each page, the columns that no operand stands in for, if there are any.
    others: Vec<Block>,
    peers: Vec<Peers>,
    /// The keys of the last row, where its peers start, and how many sets lie before them.
    last_keys: Vec<ArrayRef>,
    last_peers: (usize, usize),
    /// The first page whose last peers may go on.
    open_page: usize,
    /// What it takes to work on the largest page.
    work_bytes: usize,
    memory: Reservation,
}

impl Pager {
    pub fn new(shape: &Arc<Shape>, disk: &Disk) -> Self {
        let operand = |schema: &SchemaRef| Paged::new(schema.field(0).data_type().clone());
        Self {
            shape: shape.clone(),
            store: Store::new(OWNER, disk),
            waiting: vec![],
            waiting_bytes: 0,
            starts: vec![0],
            operands: shape.operand_schemas.iter().map(operand).collect(),
            others: vec![],
            peers: vec![],
            last_keys: vec![],
            last_peers: (0, 0),
            open_page: 0,
            work_bytes: 0,
            memory: Reservation::new(OWNER),
        }
    }

    pub fn push(&mut self, batch: RecordBatch, state: &TaskState) -> Result<()> {
        let (limit, row_bytes) = (buffer_bytes(PAGE_BYTES), self.shape.row_bytes / 4);
        let size = |batch: &RecordBatch| used_bytes(batch) + row_bytes * batch.num_rows();
        let page_rows = (limit * batch.num_rows() / size(&batch).max(1)).max(1);
        for piece in bounded(batch, page_rows) {
            let bytes = size(&piece);
            if self.waiting_bytes + bytes > limit {
                self.end_page(state)?;
            }
            self.waiting.push(piece);
            self.waiting_bytes += bytes;
        }
        Ok(())
    }

    pub fn finish(mut self, state: &TaskState) -> Result<Filled> {
        self.end_page(state)?;
        self.end_peers(self.rows());
        let (groups, others) = (std::iter::once(0..self.rows()).collect(), self.others);
        let table = Arc::new(Table {
            shape: self.shape,
            starts: self.starts,
            groups,
            peers: self.peers,
            operands: self.operands.into_iter().map(Arc::new).collect(),
            _memory: self.memory,
        });
        let (own, mut others) = (table.clone(), others.into_iter());
        let rows = stream::iter(0..table.pages()).map(move |page| own.rows_of(page, others.next().as_ref()));
        Ok((table, rows.boxed()))
    }

    fn rows(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    fn end_page(&mut self, state: &TaskState) -> Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        let (shape, start) = (self.shape.clone(), self.rows());
        let batch = concat_batches(&shape.schema, &std::mem::take(&mut self.waiting))?;
        let rows = batch.num_rows();
        check_rows(start + rows)?;
        self.waiting_bytes = 0;
        self.work_bytes = self.work_bytes.max(shape.weight(&batch) + (RECENT_PAGES - 1) * used_bytes(&batch));
        self.memory.resize(self.work_bytes + BLOCK_BYTES * (self.operands.len() + 1) * self.starts.len())?;

        let operands = shape.operands.evaluate_all(&batch, state)?;
        for ((column, values), schema) in self.operands.iter_mut().zip(&operands).zip(&shape.operand_schemas) {
            column.push(values, self.store.write(assemble(schema, vec![values.clone()], rows)?)?);
        }
        let others: Vec<_> = (0..batch.num_columns()).filter(|&column| shape.stand_ins[column].is_none()).collect();
        if !others.is_empty() {
            self.others.push(self.store.write(batch.project(&others)?)?);
        }
        self.follow_peers(&shape.keys_among(&operands), start..start + rows)?;
        self.starts.push(start + rows);
        Ok(())
    }

    fn follow_peers(&mut self, keys: &[ArrayRef], rows: Range<usize>) -> Result<()> {
        let seam = self.last_keys.iter().zip(keys).map(|(last, key)| joined(&[last.clone(), key.slice(0, 1)]));
        if runs(&seam.collect::<Result<Vec<_>>>()?, 2)?.len() > 1 {
            self.end_peers(rows.start);
        }
        let (start, earlier) = self.last_peers;
        for run in &runs(keys, rows.len())?[1..] {
            self.end_peers(rows.start + run.start);
        }
        self.peers.push(Peers { span: start..rows.end, earlier });
        self.last_keys = keys.iter().map(|key| key.slice(rows.len() - 1, 1)).collect();
        Ok(())
    }

    fn end_peers(&mut self, end: usize) {
        self.peers[self.open_page..].iter_mut().for_each(|peers| peers.span.end = end);
        (self.open_page, self.last_peers) = (self.peers.len(), (end, self.last_peers.1 + 1));
    }
}
