//! Reads no more of a file's nested columns than the query uses.

mod extract;
mod narrow;

pub use extract::read_fields_as_columns;
use favilla_plan::{Column, Node, Plan};
pub use narrow::prune_nested_fields;

use crate::traverse::nodes;

/// The nested columns that the scans of one part define.
fn scanned_columns(part: &Plan) -> impl Iterator<Item = &Column> {
    let scans = nodes(part).filter(|plan| matches!(plan.node(), Node::Scan(_)));
    scans.flat_map(Plan::output).filter(|column| column.data_type.is_nested())
}

/// Whether a node uses its inputs' columns only in its expressions. The others take all of them by position.
fn reads_by_id(node: &Node) -> bool {
    matches!(
        node,
        Node::Project(_)
            | Node::Filter(_)
            | Node::Aggregate(_)
            | Node::Expand(_)
            | Node::Window(_)
            | Node::Generate(_)
            | Node::Join(_)
            | Node::Sort(_)
            | Node::Limit(_)
            | Node::Python(_)
            | Node::Sample(_)
            | Node::Repartition(_)
    )
}
