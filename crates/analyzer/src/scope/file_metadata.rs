//! The `_metadata` column of a file read. It is hidden: `*` leaves it out, and any visible column of its name wins.

use std::sync::Arc;

use favilla_plan::{Column, FileTable, Plan};

use crate::lineage::Lineage;
use crate::resolved::{Parts, Resolved};
use crate::scope::{Attribute, Attributes, Scope, same_name};

pub const NAME: &str = "_metadata";
const MARK: &str = r#"{"__file_source_metadata_col":true,"__metadata_col":"_metadata"}"#;

/// The column and its position in a scan. Its name gains underscores until the table has no other like it.
pub fn column(table: &FileTable, case_sensitive: bool) -> (usize, Column) {
    let mut name = NAME.to_owned();
    while table.data_schema.iter().chain(&*table.partition_schema).any(|f| same_name(&f.name, &name, case_sensitive)) {
        name.insert(0, '_');
    }
    (table.width(), Column::new(name, table.metadata_type(), false))
}

/// A relation over a plan whose last column is `_metadata`.
pub fn leaf(plan: Plan, visible: Attributes) -> Resolved {
    let hidden = plan.output().last().map(|column| Attribute::new(column.clone(), Some(MARK.into())));
    Parts::new(plan, Scope::new(visible, hidden.into_iter().collect()), Lineage::default()).into()
}

impl Attribute {
    pub fn is_file_metadata(&self) -> bool {
        self.metadata.as_deref() == Some(MARK)
    }
}

impl Scope {
    /// The hidden columns that an alias keeps, under its name.
    pub fn file_metadata(&self, qualifier: &Arc<[String]>) -> Attributes {
        let kept = self.hidden.iter().filter(|attribute| attribute.is_file_metadata());
        kept.map(|attribute| attribute.with_qualifier(qualifier.clone())).collect()
    }
}
