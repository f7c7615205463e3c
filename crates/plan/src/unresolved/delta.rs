//! Commands that only a Delta table can carry out. SQL, the DataFrame writers and `DeltaTable` all become these.

use favilla_common::Options;

use super::catalog::{CatalogCommand, ColumnDefinition, CreateTable, TableInsert};
use super::routine::Written;
use super::{Cte, Expr, Name, PlanId, Relation};

/// The options of a read that choose a version, or a range of changes.
pub const VERSION_OPTION: &str = "versionAsOf";
pub const TIMESTAMP_OPTION: &str = "timestampAsOf";
/// Holds the SQL text of an expression that gives the timestamp.
pub const TIME_EXPRESSION_OPTION: &str = "__timestampAsOf";
pub const CHANGES_OPTION: &str = "readChangeFeed";

/// The key in a column's metadata of the SQL text that generates it.
pub const GENERATION_KEY: &str = "delta.generationExpression";

pub fn reads_history(options: &Options) -> bool {
    [VERSION_OPTION, TIMESTAMP_OPTION, TIME_EXPRESSION_OPTION].iter().any(|key| options.get(key).is_some())
        || options.get(CHANGES_OPTION).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// The option and its value for what follows `@` in a name: `v3`, or a time as `yyyyMMddHHmmssSSS`.
pub fn version_suffix(text: &str) -> Option<(&'static str, String)> {
    let digits = text.strip_prefix(['v', 'V']).unwrap_or(text);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    } else if digits.len() < text.len() {
        return Some((VERSION_OPTION, digits.into()));
    }
    let mut time = (digits.len() == 17).then(|| digits.to_owned())?;
    [(14, '.'), (12, ':'), (10, ':'), (8, ' '), (6, '-'), (4, '-')]
        .into_iter()
        .for_each(|(at, mark)| time.insert(at, mark));
    Some((TIMESTAMP_OPTION, time))
}

pub type Condition = Option<Written<Expr>>;

#[derive(Clone, Debug)]
pub struct DeltaCommand {
    /// A table, or `delta` and a path.
    pub name: Name,
    pub action: DeltaAction,
    /// What the statement means for a table of plain files, if anything.
    pub otherwise: Option<CatalogCommand>,
}

#[derive(Clone, Debug)]
pub enum DeltaAction {
    Create {
        table: CreateTable,
        replacement: Replacement,
    },
    Insert {
        insert: TableInsert,
        query: Relation,
        scope: Overwritten,
    },
    Change(RowChange),
    Alter(Alteration),
    Optimize {
        condition: Condition,
        z_order: Vec<Name>,
    },
    /// Rewrites the files that have deletion vectors.
    Purge {
        condition: Condition,
    },
    Vacuum {
        hours: Option<f64>,
        dry_run: bool,
    },
    /// To the version that these options of a read choose.
    Restore(Options),
    History {
        limit: Option<usize>,
    },
    Detail,
    Convert {
        partitions: Vec<ColumnDefinition>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// The table's save mode decides.
    None,
    IfExists,
    Required,
}

/// The rows that a write replaces.
#[derive(Clone, Debug)]
pub enum Overwritten {
    Nothing,
    All,
    /// Those of the partitions that get rows.
    Partitions,
    Where(Written<Expr>),
}

/// `UPDATE`, `DELETE` or `MERGE`.
#[derive(Clone, Debug)]
pub struct RowChange {
    pub alias: Option<String>,
    /// The DataFrames that stand for the table, outermost last.
    pub frames: Vec<PlanId>,
    /// What subqueries and the source may read, and whether it is recursive.
    pub with: Option<(Vec<Cte>, bool)>,
    pub kind: ChangeKind,
}

#[derive(Clone, Debug)]
pub enum ChangeKind {
    Single(Clause),
    Merge(Merge),
}

#[derive(Clone, Debug)]
pub struct Merge {
    pub source: Relation,
    pub condition: Written<Expr>,
    pub matched: Vec<Clause>,
    pub not_matched: Vec<Clause>,
    pub not_matched_by_source: Vec<Clause>,
    pub evolves_schema: bool,
}

#[derive(Clone, Debug)]
pub struct Clause {
    pub condition: Condition,
    pub effect: Effect,
}

#[derive(Clone, Debug)]
pub enum Effect {
    Delete,
    /// Updates or inserts each column from the source's column of that name.
    AssignAll,
    Assign(Vec<(Name, Expr)>),
}

#[derive(Clone, Debug)]
pub enum Alteration {
    /// Each with the struct that gets it, or an empty name.
    AddColumns(Vec<(Name, ColumnDefinition, Option<Position>)>),
    DropColumns {
        columns: Vec<Name>,
        if_exists: bool,
    },
    RenameColumn {
        column: Name,
        to: String,
    },
    MoveColumn {
        column: Name,
        to: Position,
    },
    AddConstraint {
        name: String,
        check: String,
    },
    DropConstraint {
        name: String,
        if_exists: bool,
    },
}

#[derive(Clone, Debug)]
pub enum Position {
    First,
    After(String),
}

impl RowChange {
    pub fn new(alias: Option<String>, kind: ChangeKind) -> Self {
        Self { alias, frames: vec![], with: None, kind }
    }
}

impl From<DeltaCommand> for CatalogCommand {
    fn from(command: DeltaCommand) -> Self {
        Self::Delta(command.into())
    }
}

impl DeltaCommand {
    /// For a table of plain files it fails, and the error names the `operation`.
    pub fn instead_of(operation: &str, name: Name, action: DeltaAction) -> Self {
        let otherwise = Some(CatalogCommand::Unavailable { name: name.clone(), operation: operation.into() });
        Self { name, action, otherwise }
    }

    pub fn query_mut(&mut self) -> Option<&mut Relation> {
        match &mut self.action {
            DeltaAction::Create {
                table: CreateTable { content: super::catalog::Content::Query(query), .. }, ..
            }
            | DeltaAction::Insert { query, .. }
            | DeltaAction::Change(RowChange { kind: ChangeKind::Merge(Merge { source: query, .. }), .. }) => {
                Some(query)
            }
            _ => None,
        }
    }
}
