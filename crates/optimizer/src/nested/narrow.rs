//! Drops the struct fields that nothing uses from the types of scanned columns, also inside arrays and maps.
//!
//! One walk from the root learns what is used of each column. A second, from the scans, gives the expressions that
//! reach into those columns their new types and positions.

use std::collections::BTreeMap;

use favilla_common::stack::grow;
use favilla_common::{DataType, Field};
use favilla_plan::{Column, ColumnId, Expr, Kind, Node, Plan};
use hashbrown::HashMap;
use itertools::Itertools;

use super::{reads_by_id, scanned_columns};
use crate::schedule::Context;
use crate::traverse::{map_nodes, nodes, rewrite_parts};

/// What is used of a value.
#[derive(Clone)]
enum Usage {
    Whole,
    /// Whether it is NULL, its size and its keys, and this much of these fields or of its [`ENTRIES`].
    Parts(BTreeMap<usize, Usage>),
}

/// Stands for the elements of an array, or the values of a map.
const ENTRIES: usize = 0;
const SHAPE: Usage = Usage::Parts(BTreeMap::new());

impl Usage {
    fn inside(self, part: usize) -> Self {
        Self::Parts([(part, self)].into())
    }

    fn part(&self, part: usize) -> Self {
        match self {
            Self::Whole => Self::Whole,
            Self::Parts(parts) => parts.get(&part).cloned().unwrap_or(SHAPE),
        }
    }

    fn add(&mut self, other: Self) {
        match (&mut *self, other) {
            (Self::Parts(own), Self::Parts(others)) => {
                others.into_iter().for_each(|(part, usage)| own.entry(part).or_insert(SHAPE).add(usage))
            }
            _ => *self = Self::Whole,
        }
    }

    fn narrowed(&self, full: &DataType) -> DataType {
        let Self::Parts(parts) = self else { return full.clone() };
        match full {
            // Fields are told apart by name from here on.
            DataType::Struct(fields) if fields.iter().map(|field| &field.name).all_unique() => {
                // A file shows whether a struct is NULL only through one of its fields.
                let cost = |field: &&Field| (field.data_type.is_nested(), !field.data_type.is_numeric());
                let cheapest = fields.iter().position_min_by_key(cost).filter(|_| parts.is_empty());
                let field = |at: usize| Field {
                    data_type: self.part(at).narrowed(&fields[at].data_type),
                    ..fields[at].clone()
                };
                DataType::structure(parts.keys().copied().chain(cheapest).map(field))
            }
            DataType::Array(array) => DataType::array(self.part(ENTRIES).narrowed(&array.element), array.contains_null),
            DataType::Map(map) => {
                DataType::map(map.key.clone(), self.part(ENTRIES).narrowed(&map.value), map.value_contains_null)
            }
            _ => full.clone(),
        }
    }
}

/// How an expression reaches into its first argument, whatever the rest of that is.
enum Access {
    Field(usize),
    /// This field of each element.
    FieldOfEach(usize),
    Entry,
    /// The values of a map, as an array.
    Entries,
    Shape,
}

fn access(expr: &Expr) -> Option<Access> {
    Some(match (expr.kind(), expr.args()) {
        (Kind::GetField(position), _) => Access::Field(*position),
        (Kind::IsNull, _) => Access::Shape,
        (Kind::Call(call), [_, rest @ ..]) => match &*call.name {
            "array_field" => Access::FieldOfEach(rest.first()?.as_literal()?.as_int()? as usize),
            "array_item" | "element_at" | "map_value" => Access::Entry,
            "map_values" => Access::Entries,
            "size" | "map_keys" => Access::Shape,
            _ => return None,
        },
        _ => return None,
    })
}

pub fn prune_nested_fields(plan: &Plan, _: &Context) -> Plan {
    rewrite_parts(plan, |part, _| {
        if scanned_columns(part).next().is_none() {
            return part.clone();
        }
        let (usages, mut types) = (Usages::of(part), HashMap::new());
        map_nodes(part, &mut |plan| retype_node(&plan, &usages, &mut types))
    })
}

#[derive(Default)]
struct Usages(HashMap<ColumnId, Usage>);

impl Usages {
    /// A column's users all lie above the node that defines it, so they are seen first.
    fn of(part: &Plan) -> Self {
        let mut usages = Self::default();
        usages.note_whole(part);
        for node in nodes(part).map(Plan::node) {
            match node {
                Node::Project(project) => {
                    for item in project.items.iter().filter(|item| !item.is_pass_through()) {
                        usages.note(&item.expr, usages.get(&item.column));
                    }
                }
                Node::Generate(generate) => {
                    let entries = generate.columns.last().map_or(Usage::Whole, |column| usages.get(column));
                    usages.note(&generate.collection, entries.inside(ENTRIES));
                }
                _ => node.expressions().into_iter().for_each(|expr| usages.note(expr, Usage::Whole)),
            }
            if !reads_by_id(node) {
                node.inputs().into_iter().for_each(|input| usages.note_whole(input));
            }
        }
        usages
    }

    fn get(&self, column: &Column) -> Usage {
        self.0.get(&column.id).cloned().unwrap_or(SHAPE)
    }

    fn note_whole(&mut self, plan: &Plan) {
        self.0.extend(plan.output().iter().map(|column| (column.id, Usage::Whole)));
    }

    fn note(&mut self, expr: &Expr, usage: Usage) {
        if let Some(column) = expr.as_column() {
            return self.0.entry(column.id).or_insert(SHAPE).add(usage);
        }
        let mut first = Some(match access(expr) {
            Some(Access::Field(position)) => usage.inside(position),
            Some(Access::FieldOfEach(position)) => usage.part(ENTRIES).inside(position).inside(ENTRIES),
            Some(Access::Entry) => usage.inside(ENTRIES),
            Some(Access::Entries) => usage,
            Some(Access::Shape) => SHAPE,
            None => Usage::Whole,
        });
        grow(|| expr.args().iter().for_each(|arg| self.note(arg, first.take().unwrap_or(Usage::Whole))));
    }
}

/// `types` has the new type of each column below that changed, and gets those of this node.
fn retype_node(plan: &Plan, usages: &Usages, types: &mut HashMap<ColumnId, DataType>) -> Plan {
    let mut node = plan.map_expressions(|expr| retype(expr, types)).node().clone();
    let mut set = |column: &mut Column, data_type: &DataType| {
        if column.data_type.is_nested() && column.data_type != *data_type {
            column.data_type = data_type.clone();
            types.insert(column.id, data_type.clone());
        }
    };
    match &mut node {
        Node::Scan(scan) => {
            // The fields of `_metadata` cost nothing to read, and are known by position.
            for (_, column) in scan.columns.iter_mut().filter(|(position, _)| *position != scan.table.width()) {
                set(column, &usages.get(column).narrowed(&column.data_type));
            }
        }
        Node::Project(project) => {
            let Node::Project(old) = plan.node() else { return plan.clone() };
            for (item, _) in project.items.iter_mut().zip(&old.items).filter(|(new, old)| !new.expr.ptr_eq(&old.expr)) {
                set(&mut item.column, item.expr.data_type());
            }
        }
        Node::Generate(generate) => {
            if let Some((column, data_type)) = generate.columns.last_mut().zip(generate.collection.data_type().entry())
            {
                set(column, data_type);
            }
        }
        _ => {}
    }
    Plan::new(node)
}

fn retype(expr: &Expr, types: &HashMap<ColumnId, DataType>) -> Expr {
    if let Some(column) = expr.as_column() {
        let retyped = |data_type: &DataType| Expr::column(&Column { data_type: data_type.clone(), ..column.clone() });
        return types.get(&column.id).map_or_else(|| expr.clone(), retyped);
    }
    let args = grow(|| expr.args().iter().map(|arg| retype(arg, types)).collect_vec());
    reaching_into(expr, &args).unwrap_or_else(|| expr.with_args(args))
}

/// `expr` over `args`, if it reaches into the first and that has lost fields.
fn reaching_into(expr: &Expr, args: &[Expr]) -> Option<Expr> {
    let (old, new) = (expr.args().first()?.data_type(), args.first()?.data_type());
    if args[0].ptr_eq(&expr.args()[0]) || old == new {
        return None;
    }
    let moved = |old: &DataType, new: &DataType, position: usize| {
        let (DataType::Struct(old), DataType::Struct(new)) = (old, new) else { return None };
        let at =
            if old.len() == new.len() { position } else { new.iter().position(|it| it.name == old[position].name)? };
        Some((at, new[at].data_type.clone()))
    };
    let array_of = |element| {
        let DataType::Array(array) = expr.data_type() else { return None };
        Some(DataType::array(element, array.contains_null))
    };
    let (mut kind, mut args) = (expr.kind().clone(), args.to_vec());
    let data_type = match access(expr)? {
        Access::Field(position) => {
            let (position, data_type) = moved(old, new, position)?;
            kind = Kind::GetField(position);
            data_type
        }
        Access::FieldOfEach(position) => {
            let (position, data_type) = moved(old.entry()?, new.entry()?, position)?;
            args[1] = Expr::literal(position as i64, DataType::Int);
            array_of(data_type)?
        }
        Access::Entry => new.entry()?.clone(),
        Access::Entries => array_of(new.entry()?.clone())?,
        Access::Shape => return None,
    };
    Some(Expr::new(kind, args, data_type, expr.nullable()).at(expr.origin()))
}
