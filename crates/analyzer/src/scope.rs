//! The columns that a relation offers by name.
//!
//! Later stages compare ids only, because Spark allows duplicate names. Start reading at [`Scope::resolve`].

pub mod file_metadata;

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use favilla_common::{Error, Field, Result, names};
use favilla_plan::{Column, ColumnId, Expr, Named};
use itertools::Itertools;

use crate::errors;

/// A column under the name that the user sees.
pub struct Attribute {
    pub name: Arc<str>,
    pub qualifier: Arc<[String]>,
    pub metadata: Option<Arc<str>>,
    pub column: Column,
    /// A reference to `column`, kept so that passing it through a projection allocates nothing.
    pub expr: Expr,
    /// Whether a set operation made this from a second use of a column. The name then means the first.
    pub is_repeat: bool,
}

pub type Attributes = Vec<Arc<Attribute>>;

impl Attribute {
    pub fn new(column: Column, metadata: Option<Arc<str>>) -> Arc<Self> {
        let (name, expr) = (column.name.clone(), Expr::column(&column));
        Arc::new(Self { name, qualifier: Arc::default(), metadata, column, expr, is_repeat: false })
    }

    pub fn of(column: &Column) -> Arc<Self> {
        Self::new(column.clone(), None)
    }

    pub fn with_column(&self, column: Column) -> Arc<Self> {
        Arc::new(Self { expr: Expr::column(&column), column, ..self.copy() })
    }

    pub fn with_name(&self, name: Arc<str>) -> Arc<Self> {
        Arc::new(Self { name, ..self.copy() })
    }

    pub fn with_qualifier(&self, qualifier: Arc<[String]>) -> Arc<Self> {
        Arc::new(Self { qualifier, ..self.copy() })
    }

    pub fn as_repeat(&self) -> Arc<Self> {
        Arc::new(Self { is_repeat: true, ..self.copy() })
    }

    fn copy(&self) -> Self {
        let Self { name, qualifier, metadata, column, expr, is_repeat } = self;
        let (name, qualifier, metadata) = (name.clone(), qualifier.clone(), metadata.clone());
        Self { name, qualifier, metadata, column: column.clone(), expr: expr.clone(), is_repeat: *is_repeat }
    }

    pub fn field(&self) -> Field {
        Field { name: self.name.clone(), metadata: self.metadata.clone(), ..self.column.field() }
    }

    pub fn pass_through(&self) -> Named {
        Named { column: self.column.clone(), expr: self.expr.clone() }
    }

    pub fn qualified_name(&self) -> Vec<&str> {
        self.qualifier.iter().map(String::as_str).chain([&*self.name]).collect()
    }

    /// Whether `qualifier` is the end of this column's own.
    pub fn is_qualified_by(&self, qualifier: &[String], case_sensitive: bool) -> bool {
        qualifier.len() <= self.qualifier.len()
            && qualifier.iter().rev().zip(self.qualifier.iter().rev()).all(|(a, b)| names::same(a, b, case_sensitive))
    }
}

/// The column that a dotted name starts with.
pub struct Found {
    pub attribute: Arc<Attribute>,
    /// How many parts of the name it took; the rest are fields.
    pub parts: usize,
}

/// One column may be listed twice, as after `SELECT a, a`.
#[derive(Default)]
pub struct Scope {
    pub visible: Attributes,
    /// The keys of a `USING` join that only a qualifier or a DataFrame reaches, and the `_metadata` of files.
    pub hidden: Attributes,
    lookups: AtomicUsize,
    positions: OnceLock<HashMap<String, Vec<usize>>>,
    by_id: OnceLock<HashMap<ColumnId, Arc<Attribute>>>,
}

/// Most scopes are asked for a name or two, which is cheaper without an index.
const LOOKUPS_WITHOUT_INDEX: usize = 8;

impl Scope {
    pub fn new(visible: Attributes, hidden: Attributes) -> Self {
        Self { visible, hidden, ..Self::default() }
    }

    pub fn map(&self, rewrite: impl Fn(&Arc<Attribute>) -> Arc<Attribute>) -> Self {
        Self::new(self.visible.iter().map(&rewrite).collect(), self.hidden.iter().map(&rewrite).collect())
    }

    pub fn by_id(&self, id: ColumnId) -> Option<&Arc<Attribute>> {
        let mut all = self.visible.iter().chain(&self.hidden);
        if !self.is_busy() {
            return all.find(|attribute| attribute.column.id == id);
        }
        self.by_id
            .get_or_init(|| all.rev().map(|attribute| (attribute.column.id, attribute.clone())).collect())
            .get(&id)
    }

    fn is_busy(&self) -> bool {
        self.lookups.fetch_add(1, Ordering::Relaxed) >= LOOKUPS_WITHOUT_INDEX
    }

    /// The positions of the visible columns with this name.
    pub fn positions(&self, name: &str, case_sensitive: bool) -> Vec<usize> {
        let matches = |position: &usize| same_name(&self.visible[*position].name, name, case_sensitive);
        if !self.is_busy() {
            return (0..self.visible.len()).filter(matches).collect();
        }
        let index = self.positions.get_or_init(|| {
            self.visible.iter().enumerate().map(|(at, a)| (names::fold(&a.name).into_owned(), at)).into_group_map()
        });
        index.get(&*names::fold(name)).into_iter().flatten().copied().filter(matches).collect()
    }

    /// Finds the column that `name` starts with. The reading with the longest qualifier wins.
    pub fn resolve(&self, name: &[String], case_sensitive: bool) -> Result<Option<Found>> {
        const LONGEST_QUALIFIER: usize = 3;
        for at in (0..name.len().min(LONGEST_QUALIFIER + 1)).rev() {
            let qualified = |attribute: &&Arc<Attribute>| attribute.is_qualified_by(&name[..at], case_sensitive);
            let named = self.positions(&name[at], case_sensitive).into_iter().map(|position| &self.visible[position]);
            let mut matches = named.filter(qualified).unique_by(|attribute| attribute.column.id).collect_vec();
            if matches.is_empty() {
                let reached = self.hidden.iter().filter(|hidden| at > 0 || hidden.is_file_metadata());
                let named = reached.filter(|hidden| same_name(&hidden.name, &name[at], case_sensitive));
                matches.extend(named.filter(qualified).unique_by(|attribute| attribute.column.id));
            }
            if matches.iter().any(|attribute| !attribute.is_repeat) {
                matches.retain(|attribute| !attribute.is_repeat);
            }
            match matches[..] {
                [] => {}
                [attribute] => return Ok(Some(Found { attribute: attribute.clone(), parts: at + 1 })),
                _ => {
                    let spelt = matches.iter().map(|attribute| names::quote_parts(&attribute.qualified_name()));
                    return Err(errors::ambiguous_reference(name, format_args!("[{}]", spelt.sorted().join(", "))));
                }
            }
        }
        Ok(None)
    }

    /// The error for a name that is not here, with the names most like it.
    pub fn unresolved(&self, name: &[String]) -> Error {
        let spell = |attribute: &Arc<Attribute>| match name.len() {
            1 => names::quote(&attribute.name),
            _ => names::quote_parts(&attribute.qualified_name()),
        };
        let closest = names::closest(&names::quote_parts(name), self.visible.iter().map(spell), String::clone);
        if closest.is_empty() {
            errors::unresolved_column(name)
        } else {
            errors::misspelt_column(name, closest.join(", "))
        }
    }
}

/// [`names::same`], without folding the many ASCII names that a scan passes over.
pub fn same_name(a: &str, b: &str, case_sensitive: bool) -> bool {
    if !case_sensitive && a.is_ascii() && b.is_ascii() {
        a.eq_ignore_ascii_case(b)
    } else {
        names::same(a, b, case_sensitive)
    }
}
