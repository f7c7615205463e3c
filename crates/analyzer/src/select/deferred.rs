//! The columns that a clause needs computed before its own expressions can be, and the operators that compute them.
//!
//! While a clause is resolved, each aggregate, window function and generator is replaced by a column and set aside
//! here. So is each item of a select list, which lets later items refer to it. [`Builder`] then stacks operators in
//! order of need.

use std::collections::{BTreeMap, HashMap, HashSet};

use favilla_plan::{Column, ColumnId, Expr, Generate, Named, Plan, SortKey, Window, WindowCall};
use indexmap::IndexMap;
use itertools::Itertools;

use crate::correlation::referenced;
use crate::resolved::project;
use crate::scope::Attributes;

#[derive(Clone, Default)]
pub struct Deferred {
    pub time_window: Option<TimeWindow>,
    pub aggregates: IndexMap<Expr, Column>,
    pub grouping_calls: Vec<GroupingCall>,
    /// Each refers only to those before it.
    definitions: Vec<Definition>,
    positions: HashMap<ColumnId, usize>,
}

/// A call of `window`, which is computed below everything else.
#[derive(Clone)]
pub struct TimeWindow {
    pub column: Column,
    /// The windows that a row may belong to.
    pub candidates: Expr,
    pub sliding: bool,
    /// Whether it does belong to the one in `column`.
    pub condition: Expr,
}

/// `grouping(key)` or `grouping_id(keys)`.
#[derive(Clone)]
pub struct GroupingCall {
    pub column: Column,
    pub keys: Vec<Expr>,
    pub label: String,
    pub whole_id: bool,
}

#[derive(Clone)]
pub enum Definition {
    Value(Named),
    Window { partition_by: Vec<Expr>, order_by: Vec<SortKey>, call: WindowCall },
    Generator { collection: Expr, outer: bool, position: Option<Column>, columns: Vec<Column> },
}

impl Definition {
    pub fn columns(&self) -> Vec<&Column> {
        match self {
            Self::Value(Named { column, .. }) | Self::Window { call: WindowCall { column, .. }, .. } => vec![column],
            Self::Generator { position, columns, .. } => position.iter().chain(columns).collect(),
        }
    }

    pub fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Value(Named { expr, .. }) | Self::Generator { collection: expr, .. } => vec![expr],
            Self::Window { partition_by, order_by, call: WindowCall { function, frame, .. } } => {
                let keys = partition_by.iter_mut().chain(order_by.iter_mut().map(|key| &mut key.expr));
                keys.chain([function]).chain(frame.start.offset_mut()).chain(frame.end.offset_mut()).collect()
            }
        }
    }
}

impl Deferred {
    pub fn define(&mut self, definition: Definition) {
        self.positions.extend(definition.columns().into_iter().map(|column| (column.id, self.definitions.len())));
        self.definitions.push(definition);
    }

    pub fn definition(&self, column: &Column) -> Option<&Definition> {
        self.positions.get(&column.id).map(|&at| &self.definitions[at])
    }

    pub fn definitions(&self) -> &[Definition] {
        &self.definitions
    }

    pub fn aggregate(&mut self, function: &Expr, label: &str) -> &Column {
        let column = || Column::new(label, function.data_type().clone(), function.nullable());
        self.aggregates.entry(function.clone()).or_insert_with(column)
    }

    /// `expr` with the items that it names replaced by their expressions.
    pub fn inline(&self, expr: &Expr) -> Expr {
        expr.replace(&mut |expr| match self.definition(expr.as_column()?)? {
            Definition::Value(item) => Some(self.inline(&item.expr)),
            _ => None,
        })
    }

    /// The first aggregate that `expr` uses directly.
    pub fn find_aggregate(&self, expr: &Expr) -> Option<Column> {
        let is_aggregate = |column: &Column| self.aggregates.values().any(|aggregate| aggregate == column);
        referenced(expr).into_iter().find(is_aggregate)
    }

    /// The first window function that `expr` uses directly.
    pub fn find_window<'a>(&self, expr: &'a Expr) -> Option<&'a Column> {
        expr.columns().find(|column| matches!(self.definition(column), Some(Definition::Window { .. })))
    }

    pub fn has_window(&self) -> bool {
        self.definitions.iter().any(|definition| matches!(definition, Definition::Window { .. }))
    }
}

impl TimeWindow {
    pub fn apply(&self, input: Plan) -> Plan {
        let (column, expr) = (self.column.clone(), self.candidates.clone());
        let windowed = match self.sliding {
            true => Generate { input, collection: expr, outer: false, position: None, columns: vec![column] }.into(),
            false => append(input, vec![Named { column, expr }]),
        };
        windowed.filter(self.condition.clone())
    }
}

/// `input` with more columns.
pub fn append(input: Plan, items: Vec<Named>) -> Plan {
    if items.is_empty() {
        return input;
    }
    let items = input.output().iter().map(Named::pass_through).chain(items).collect();
    input.project(items)
}

/// Adds definitions to a plan, each only when something needs it.
pub struct Builder {
    plan: Plan,
    pending: Vec<Option<Definition>>,
    positions: HashMap<ColumnId, usize>,
}

impl Builder {
    pub fn new(plan: Plan, definitions: Vec<Definition>) -> Self {
        let mut positions = HashMap::new();
        for (at, definition) in definitions.iter().enumerate() {
            positions.extend(definition.columns().into_iter().map(|column| (column.id, at)));
        }
        Self { plan, pending: definitions.into_iter().map(Some).collect(), positions }
    }

    /// Computes the window functions and generators, so that a filter does not change the rows that they see.
    pub fn compute_across_rows(&mut self) {
        let is_across_rows = |pending: &Option<Definition>| !matches!(pending, None | Some(Definition::Value(_)));
        let values = self.provide(self.pending.iter().positions(is_across_rows).collect());
        self.plan = append(self.plan.clone(), values);
    }

    pub fn filter(&mut self, conditions: Vec<Expr>) {
        if conditions.is_empty() {
            return;
        }
        let condition = Expr::and(conditions);
        let wanted =
            referenced(&condition).iter().filter_map(|column| self.positions.get(&column.id)).copied().collect();
        let values = self.provide(wanted);
        self.plan = append(self.plan.clone(), values).filter(condition);
    }

    /// Computes all that is left, and outputs `attributes`.
    pub fn project(mut self, attributes: &Attributes) -> Plan {
        let values = self.provide((0..self.pending.len()).collect());
        project(self.plan, attributes.iter(), &values.into_iter().map(|item| (item.column.id, item)).collect())
    }

    /// Computes the wanted definitions and those they need, but returns the values that none of them needs.
    fn provide(&mut self, mut wanted: Vec<usize>) -> Vec<Named> {
        let mut taken = BTreeMap::new();
        let mut needed = HashSet::new();
        while let Some(at) = wanted.pop() {
            let Some(mut definition) = self.pending[at].take() else { continue };
            let columns = definition.expressions_mut().into_iter().flat_map(|expr| referenced(expr));
            let needs: Vec<usize> = columns.filter_map(|column| self.positions.get(&column.id).copied()).collect();
            wanted.extend(&needs);
            needed.extend(needs.iter().copied());
            taken.insert(at, (definition, needs));
        }
        let mut depths = HashMap::new();
        let mut layers = BTreeMap::<usize, Vec<Definition>>::new();
        let mut last = Vec::new();
        for (at, (definition, needs)) in taken {
            match definition {
                Definition::Value(item) if !needed.contains(&at) => last.push(item),
                definition => {
                    let depth = needs.iter().filter_map(|need| depths.get(need)).max().map_or(0, |depth| depth + 1);
                    depths.insert(at, depth);
                    layers.entry(depth).or_default().push(definition);
                }
            }
        }
        for layer in layers.into_values() {
            self.plan = stack(self.plan.clone(), layer);
        }
        last
    }
}

/// Adds definitions that do not need each other. Window functions see the rows that generators make.
fn stack(mut input: Plan, layer: Vec<Definition>) -> Plan {
    let mut values = Vec::new();
    let mut windows = IndexMap::<_, Vec<WindowCall>>::new();
    for definition in layer {
        match definition {
            Definition::Value(item) => values.push(item),
            Definition::Window { partition_by, order_by, call } => {
                windows.entry((partition_by, order_by)).or_default().push(call);
            }
            Definition::Generator { collection, outer, position, columns } => {
                input = Generate { input, collection, outer, position, columns }.into();
            }
        }
    }
    windows.into_iter().fold(append(input, values), |input, ((partition_by, order_by), functions)| {
        Window { input, partition_by, order_by, functions }.into()
    })
}
