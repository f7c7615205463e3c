//! Makes a field of a scanned struct a column of the scan.
//!
//! Such a column is filtered, skipped by statistics and decoded like any other. It is NULL wherever its struct is, as
//! the field would be, so the rewrite also holds above an outer join.

use favilla_common::DataType;
use favilla_common::stack::grow;
use favilla_plan::{Column, ColumnId, Expr, Kind, Named, Node, Plan};
use hashbrown::{HashMap, HashSet};
use itertools::Itertools;

use super::{reads_by_id, scanned_columns};
use crate::construct::select;
use crate::prune::prune_columns;
use crate::schedule::Context;
use crate::traverse::{nodes, rewrite_parts};

/// For each scanned struct, the paths that are read in it, and the column for each.
type Extracted = HashMap<ColumnId, Vec<(Vec<usize>, Column)>>;

pub fn read_fields_as_columns(plan: &Plan, context: &Context) -> Plan {
    let mut is_changed = false;
    let rewritten = rewrite_parts(plan, |part, _| {
        let extracted = choose(part);
        is_changed |= !extracted.is_empty();
        if extracted.is_empty() { part.clone() } else { select(rewrite(part, &extracted), part.output()) }
    });
    if is_changed { prune_columns(&rewritten, context) } else { plan.clone() }
}

/// A struct that is also used whole is read once, so only the filter on its scan gets fields of their own.
fn choose(part: &Plan) -> Extracted {
    let scanned: HashSet<_> = scanned_columns(part).collect();
    let mut extracted = Extracted::new();
    if scanned.is_empty() {
        return extracted;
    }
    let (mut whole, mut fields): (HashSet<_>, _) = (part.output().iter().collect(), Vec::new());
    for node in nodes(part).map(Plan::node) {
        let mut pending = match node {
            Node::Project(project) => {
                project.items.iter().filter(|it| !it.is_pass_through()).map(|it| &it.expr).collect()
            }
            _ => node.expressions(),
        };
        if !reads_by_id(node) {
            whole.extend(node.inputs().into_iter().flat_map(Plan::output));
        }
        let filters_scan = matches!(node, Node::Filter(filter) if matches!(filter.input.node(), Node::Scan(_)));
        while let Some(expr) = pending.pop() {
            match field_path(expr) {
                Some((base, path)) if path.is_empty() => drop(whole.insert(base)),
                Some((base, path)) => fields.push((base, path, filters_scan)),
                None if expr.kind() == &Kind::IsNull && expr.args()[0].as_column().is_some() => {}
                None => pending.extend(expr.args()),
            }
        }
    }
    let fields =
        fields.into_iter().filter(|(base, _, filters)| scanned.contains(base) && (*filters || !whole.contains(base)));
    for (base, path) in fields.map(|(base, path, _)| (base, path)).unique() {
        let column = field_column(scanned.get(base).unwrap_or(&base), &path);
        extracted.entry(base.id).or_default().push((path, column));
    }
    extracted
}

/// The column and the path of fields that `expr` reads, if that is all that it does.
fn field_path(mut expr: &Expr) -> Option<(&Column, Vec<usize>)> {
    let mut path = Vec::new();
    while let Kind::GetField(position) = expr.kind() {
        path.insert(0, *position);
        expr = &expr.args()[0];
    }
    Some((expr.as_column()?, path))
}

fn field_column(base: &Column, path: &[usize]) -> Column {
    path.iter().fold(base.clone(), |outer, &position| {
        let DataType::Struct(fields) = &outer.data_type else { return outer };
        let field = &fields[position];
        Column::new(format!("{}.{}", outer.name, field.name), field.data_type.clone(), outer.nullable || field.nullable)
    })
}

fn rewrite(plan: &Plan, extracted: &Extracted) -> Plan {
    let parts = |column: &Column| extracted.get(&column.id).into_iter().flatten();
    if let Node::Scan(old) = plan.node() {
        let mut scan = old.clone();
        for (position, base) in &old.columns {
            for (path, column) in parts(base) {
                scan.fields.push([&old.path(*position)[..], path].concat().into());
                scan.columns.push((scan.table.width() + scan.fields.len(), column.clone()));
            }
        }
        return scan.into();
    }
    let plan = plan.map_inputs(|input| match grow(|| rewrite(input, extracted)) {
        new if reads_by_id(plan.node()) => new,
        new => select(new, input.output()),
    });
    let available: HashSet<_> = plan.node().inputs().into_iter().flat_map(Plan::output).collect();
    let mut column_for = |expr: &Expr| {
        let (base, path) = field_path(expr)?;
        let (_, column) = parts(base).find(|(own, _)| *own == path)?;
        available.get(column).map(|column| Expr::column(column))
    };
    let replaced = plan.map_expressions(|expr| expr.replace(&mut column_for));
    let Node::Project(project) = replaced.node() else { return replaced };
    let passed = project.items.iter().filter(|item| item.is_pass_through()).flat_map(|item| parts(&item.column));
    let added = passed.filter_map(|(_, column)| available.get(column)).map(|column| Named::pass_through(column));
    project.input.clone().project(project.items.iter().cloned().chain(added).collect())
}
