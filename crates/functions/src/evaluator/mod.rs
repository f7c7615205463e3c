//! The one evaluator, for constant folding, operators and sources alike.
//!
//! Expressions compile to a graph in which equal subexpressions are one node. A [`Frame`] evaluates nodes for a set of
//! rows: the batch, the rows that take a branch, or the elements that a lambda sees. A node runs only when asked for,
//! and never on zero rows, so no error comes from a row that does not need it.

mod conditional;
mod membership;

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array, new_empty_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use favilla_common::layout::arrow_type;
use favilla_common::stack::grow;
use favilla_common::{DataType, Result, Value, errors};
use favilla_plan::{Column, ColumnId, Comparison, Expr, Kind, Semantics};
use hashbrown::HashMap;

use self::membership::ValueSet;
use crate::cast::Caster;
use crate::datetime::Zone;
use crate::{Args, Datum, Kernel, TaskState, arrays, compare, operators, registry};

/// Computes one or more expressions over batches whose columns are given at construction.
pub struct Evaluator {
    nodes: Vec<Node>,
    roots: Vec<usize>,
}

struct Node {
    expr: Expr,
    operation: Operation,
    args: Vec<usize>,
    /// Whether its value is worth keeping within a frame.
    shared: bool,
    /// Whether computing it for all rows costs less than selecting the rows that need it.
    cheap: bool,
}

enum Operation {
    Input(usize),
    /// Set by the frame of a lambda's call.
    Parameter,
    Literal(Datum),
    Cast(Caster),
    InSet(ValueSet),
    Call {
        kernel: Kernel,
        semantics: Semantics,
        zone: Zone,
        deterministic: bool,
        site: usize,
    },
    Lambda {
        parameters: Vec<usize>,
    },
    /// The expression's kind says it all.
    Plain,
}

/// Whether an expression has the same value for every row and every run.
pub fn is_foldable(expr: &Expr) -> bool {
    let computable =
        |part: &Expr| !matches!(part.kind(), Kind::Outer(_) | Kind::Aggregate(_) | Kind::WindowFunction { .. });
    expr.is_deterministic()
        && !expr.has_subquery()
        && !expr.has_python()
        && expr.columns().next().is_none()
        && expr.descendants().all(computable)
}

/// The value of an expression that reads no column.
pub fn evaluate_constant(expr: &Expr) -> Result<Value> {
    if let Some(value) = expr.as_literal() {
        return Ok(value.clone());
    }
    let (evaluator, task) = (Evaluator::new(expr, &[])?, TaskState::default());
    Ok(evaluator.frame(&[], 1, &task).evaluate(evaluator.roots[0])?.value(0))
}

impl Evaluator {
    pub fn new(expr: &Expr, input: &[Column]) -> Result<Self> {
        Self::for_all(std::slice::from_ref(expr), input)
    }

    /// Evaluates what the expressions have in common once.
    pub fn for_all(exprs: &[Expr], input: &[Column]) -> Result<Self> {
        let input = input.iter().enumerate().map(|(position, column)| (column.id, position)).collect();
        let mut compiler = Compiler { input, ..Default::default() };
        let roots = exprs.iter().map(|expr| compiler.compile(expr)).collect::<Result<_>>()?;
        Ok(Self { nodes: compiler.nodes, roots })
    }

    /// The values of the first expression.
    pub fn evaluate(&self, batch: &RecordBatch, task: &TaskState) -> Result<Datum> {
        self.frame(batch.columns(), batch.num_rows(), task).evaluate(self.roots[0])
    }

    pub fn evaluate_all(&self, batch: &RecordBatch, task: &TaskState) -> Result<Vec<ArrayRef>> {
        let frame = self.frame(batch.columns(), batch.num_rows(), task);
        self.roots.iter().map(|root| frame.evaluate(*root)?.to_array(frame.rows)).collect()
    }

    /// The rows for which the first expression, a predicate, is true.
    pub fn select(&self, batch: &RecordBatch, task: &TaskState) -> Result<BooleanBuffer> {
        let frame = self.frame(batch.columns(), batch.num_rows(), task);
        frame.select(self.roots[0], &BooleanBuffer::new_set(frame.rows))
    }

    fn frame<'a>(&'a self, columns: &'a [ArrayRef], rows: usize, task: &'a TaskState) -> Frame<'a> {
        Frame {
            nodes: &self.nodes,
            task,
            rows,
            source: Source::Batch(columns),
            known: RefCell::default(),
            retrying: false,
        }
    }
}

#[derive(Default)]
struct Compiler {
    nodes: Vec<Node>,
    input: HashMap<ColumnId, usize>,
    parameters: HashMap<ColumnId, usize>,
    seen: HashMap<Expr, usize>,
}

impl Compiler {
    /// The largest expression that is tried on rows that do not need it, which also bounds the cost of retries.
    const MAX_CHEAP_SIZE: usize = 32;

    fn compile(&mut self, expr: &Expr) -> Result<usize> {
        if let Some(&node) = expr.as_column().and_then(|column| self.parameters.get(&column.id)) {
            return Ok(node);
        }
        if let Some(&node) = self.seen.get(expr) {
            self.nodes[node].shared = true;
            return Ok(node);
        }
        let (operation, args) = grow(|| self.operation(expr)).map_err(|error| error.at(expr.origin()))?;
        let cheap = expr.size() <= Self::MAX_CHEAP_SIZE
            && args.iter().all(|arg| self.nodes[*arg].cheap)
            && match expr.kind() {
                Kind::Call(call) => operators::is_cheap(&call.name),
                Kind::Cast(_) => expr.data_type().is_numeric() && expr.args()[0].data_type().is_numeric(),
                _ => true,
            };
        let node = self.push(expr, operation, args, cheap);
        if expr.is_deterministic() && !matches!(expr.kind(), Kind::Lambda(_)) {
            self.seen.insert(expr.clone(), node);
        }
        Ok(node)
    }

    fn push(&mut self, expr: &Expr, operation: Operation, args: Vec<usize>, cheap: bool) -> usize {
        self.nodes.push(Node { expr: expr.clone(), operation, args, shared: false, cheap });
        self.nodes.len() - 1
    }

    fn operation(&mut self, expr: &Expr) -> Result<(Operation, Vec<usize>)> {
        static SITES: AtomicUsize = AtomicUsize::new(0);
        let mut args = expr.args();
        let operation = match expr.kind() {
            Kind::Column(column) => match self.input.get(&column.id) {
                Some(position) => Operation::Input(*position),
                None => return Err(errors::internal(format_args!("The input has no column {column}"))),
            },
            Kind::Literal(value) => Operation::Literal(Datum::constant(value, expr.data_type())),
            Kind::Cast(semantics) => Operation::Cast(Caster::new(semantics)?),
            Kind::Call(call) => Operation::Call {
                kernel: registry::kernel_for(&call.name, expr)?,
                zone: Zone::parse(&call.semantics.time_zone)?,
                semantics: call.semantics.clone(),
                deterministic: call.deterministic,
                site: SITES.fetch_add(1, Ordering::Relaxed),
            },
            Kind::Lambda(parameters) => return self.lambda(parameters, &args[0]),
            Kind::In => ValueSet::new(&args[1..])?.map_or(Operation::Plain, |set| {
                args = &args[..1];
                Operation::InSet(set)
            }),
            Kind::Python(_) => return Err(errors::unsupported("a Python function in this place")),
            Kind::Outer(_) | Kind::Aggregate(_) | Kind::WindowFunction { .. } | Kind::Subquery(..) => {
                return Err(errors::internal("An aggregate, a window or a subquery has reached the evaluator"));
            }
            _ => Operation::Plain,
        };
        Ok((operation, args.iter().map(|arg| self.compile(arg)).collect::<Result<_>>()?))
    }

    fn lambda(&mut self, declared: &[Column], body: &Expr) -> Result<(Operation, Vec<usize>)> {
        // A rewrite may have copied a lambda, even into itself. Each copy gets its own parameters and body.
        let fresh: HashMap<_, _> = declared.iter().map(|column| (column.id, column.with_fresh_id())).collect();
        let body = body.replace(&mut |expr| match expr.kind() {
            Kind::Column(column) => fresh.get(&column.id).map(Expr::column),
            Kind::Lambda(inner) if inner.iter().any(|column| fresh.contains_key(&column.id)) => Some(expr.clone()),
            _ => None,
        });
        let mut parameters = vec![];
        for column in declared.iter().map(|column| &fresh[&column.id]) {
            parameters.push(self.push(&Expr::column(column), Operation::Parameter, vec![], true));
            self.parameters.insert(column.id, self.nodes.len() - 1);
        }
        Ok((Operation::Lambda { parameters }, vec![self.compile(&body)?]))
    }
}

/// A set of rows, and the values already computed for it.
struct Frame<'a> {
    nodes: &'a [Node],
    task: &'a TaskState,
    rows: usize,
    source: Source<'a>,
    known: RefCell<HashMap<usize, Datum>>,
    /// Whether an error on rows that may not need the value has led here; see [`Frame::argument`].
    retrying: bool,
}

enum Source<'a> {
    Batch(&'a [ArrayRef]),
    /// Row `i` is the parent's row `indices[i]`.
    Rows {
        parent: &'a Frame<'a>,
        indices: &'a UInt32Array,
    },
}

impl<'a> Frame<'a> {
    fn child(&'a self, indices: &'a UInt32Array) -> Self {
        let source = Source::Rows { parent: self, indices };
        Frame {
            nodes: self.nodes,
            task: self.task,
            rows: indices.len(),
            source,
            known: RefCell::default(),
            retrying: self.retrying,
        }
    }

    fn evaluate(&self, id: usize) -> Result<Datum> {
        let node = &self.nodes[id];
        if self.rows == 0 {
            return Ok(Datum::Array(new_empty_array(&arrow_type(node.expr.data_type()))));
        }
        if let Operation::Literal(value) = &node.operation {
            return Ok(value.clone());
        }
        if let Some(known) = self.recall(id)? {
            return Ok(known);
        }
        let value = grow(|| self.compute(node)).map_err(|error| error.at(node.expr.origin()))?;
        if node.shared {
            self.known.borrow_mut().insert(id, value.clone());
        }
        Ok(value)
    }

    /// The value of an input, or of a node that this frame or one around it has computed.
    fn recall(&self, id: usize) -> Result<Option<Datum>> {
        let node = &self.nodes[id];
        if !node.shared && !matches!(node.operation, Operation::Input(_) | Operation::Parameter) {
            return Ok(None);
        }
        if let Some(known) = self.known.borrow().get(&id) {
            return Ok(Some(known.clone()));
        }
        match (&self.source, &node.operation) {
            (Source::Batch(columns), Operation::Input(position)) => Ok(Some(Datum::Array(columns[*position].clone()))),
            (Source::Batch(_), _) => Ok(None),
            (Source::Rows { parent, indices }, _) => {
                let taken = grow(|| parent.recall(id))?.map(|outer| outer.take(indices)).transpose()?;
                Ok(taken.inspect(|value| drop(self.known.borrow_mut().insert(id, value.clone()))))
            }
        }
    }

    fn compute(&self, node: &Node) -> Result<Datum> {
        let first = || self.evaluate(node.args[0]);
        match (&node.operation, node.expr.kind()) {
            (Operation::Call { .. }, _) => self.call(node),
            (Operation::Cast(caster), _) => {
                first()?.map(|array| caster.cast(array, node.expr.args()[0].data_type(), node.expr.data_type()))
            }
            (Operation::InSet(set), _) => first()?.map(|array| set.contains(array)),
            (Operation::Lambda { .. }, _) => Ok(Datum::null(&DataType::Null)),
            (_, Kind::Compare(comparison)) => {
                let left = first()?;
                let right = self.argument(node, std::slice::from_ref(&left))?;
                let constant = left.is_constant() && right.is_constant();
                let rows = if constant { 1 } else { self.rows };
                let result = Arc::new(compare::compare(*comparison, &left, &right, rows)?);
                Ok(if constant { Datum::Constant(result) } else { Datum::Array(result) })
            }
            (_, Kind::Not) => first()?.map(|array| Ok(Arc::new(arrow::compute::not(array.as_boolean())?))),
            (_, Kind::IsNull) => first()?.map(|array| Ok(Arc::new(arrow::compute::is_null(array)?))),
            (_, Kind::GetField(position)) => first()?.map(|array| arrays::field(array, *position)),
            (_, Kind::And) => self.connect(&node.args, false),
            (_, Kind::Or) => self.connect(&node.args, true),
            (_, Kind::In) => self.search(&first()?, &node.args[1..]),
            (_, Kind::Case) => self.case(&node.args),
            (_, Kind::Coalesce) => self.coalesce(&node.args),
            _ => Err(errors::internal("A lambda's parameter is used outside it")),
        }
    }

    /// The argument after `earlier`. Where one of those is NULL and so decides the result, Spark does not evaluate it.
    /// That shows only in errors, so all rows are tried first.
    fn argument(&self, node: &Node, earlier: &[Datum]) -> Result<Datum> {
        let id = node.args[earlier.len()];
        let needed = || {
            let each = earlier.iter().map(|value| value.nulls(self.rows));
            let valid = each.fold(None, |all, nulls| NullBuffer::union(all.as_ref(), nulls.as_ref()))?;
            let is_strict = matches!(node.expr.kind(), Kind::Compare(comparison) if *comparison != Comparison::NullSafeEq)
                || registry::is_strict(&node.expr);
            let argument = &self.nodes[id].expr;
            (is_strict && argument.is_deterministic() && !is_foldable(argument)).then_some(valid)
        };
        let valid = match self.retrying.then(needed).flatten() {
            Some(valid) => valid,
            None => match self.evaluate(id) {
                Err(error) => needed().ok_or(error)?,
                value => return value,
            },
        };
        let indices = arrays::positions(valid.inner());
        let values = Frame { retrying: true, ..self.child(&indices) }.evaluate(id)?;
        let nulls = Datum::null(self.nodes[id].expr.data_type());
        let pieces = [(!valid.inner(), nulls), (valid.into_inner(), values)];
        arrays::merge(&pieces.map(|(rows, values)| arrays::Piece { rows, values, dense: true }), self.rows)
            .map(Datum::Array)
    }

    fn call(&self, node: &Node) -> Result<Datum> {
        let Operation::Call { kernel, semantics, zone, deterministic, site } = &node.operation else {
            unreachable!("the node is a call")
        };
        let mut values = Vec::with_capacity(node.args.len());
        for _ in &node.args {
            values.push(self.argument(node, &values)?);
        }
        let lambda = |(position, id): (usize, &usize)| match &self.nodes[*id] {
            Node { operation: Operation::Lambda { parameters }, args, .. } => {
                Some((position, Lambda { frame: self, parameters, body: args[0] }))
            }
            _ => None,
        };
        let lambdas: Vec<_> = node.args.iter().enumerate().filter_map(lambda).collect();
        let constant = *deterministic && lambdas.is_empty() && values.iter().all(Datum::is_constant);
        let rows = if constant { 1 } else { self.rows };
        let (call, task) = (&node.expr, self.task);
        let result =
            kernel(&Args { values: &values, rows, call, semantics, zone, task, lambdas: &lambdas, site: *site })?;
        if result.len() != rows || (cfg!(debug_assertions) && *result.data_type() != arrow_type(call.data_type())) {
            let (kind, length, layout) = (call.kind(), result.len(), result.data_type());
            return Err(errors::internal(format_args!("{kind:?} gave {length} of {rows} rows, as {layout}")));
        }
        Ok(if constant { Datum::Constant(result) } else { Datum::Array(result) })
    }
}

/// A lambda argument of a running call.
pub struct Lambda<'a> {
    frame: &'a Frame<'a>,
    parameters: &'a [usize],
    body: usize,
}

impl Lambda<'_> {
    pub fn arity(&self) -> usize {
        self.parameters.len()
    }

    /// Evaluates the body for many items at once. Item `i` belongs to the call's row `parents[i]`, from which it takes
    /// the columns that the body mentions. Parameters beyond [`Lambda::arity`] are ignored.
    pub fn call(&self, parameters: &[ArrayRef], parents: &UInt32Array) -> Result<ArrayRef> {
        favilla_common::interrupt::check()?;
        let frame = self.frame.child(parents);
        let values = parameters.iter().map(|values| Datum::Array(values.clone()));
        frame.known.borrow_mut().extend(self.parameters.iter().copied().zip(values));
        frame.evaluate(self.body)?.to_array(frame.rows)
    }
}
