//! Finds functions by name. The attributes submit entries, which are gathered on first use.

use std::collections::HashMap;
use std::sync::LazyLock;

use favilla_common::{Field, Result, errors, names};
use favilla_plan::{Expr, Kind};
use itertools::Itertools;

use crate::signature::{Overload, Overloads};
use crate::{Invocation, Kernel, operators, strays};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Category {
    #[default]
    Scalar,
    Aggregate,
    /// Allowed only with `OVER`.
    Window,
    Generator,
}

/// Gives the types of a lambda's parameters; their names are ignored.
///
/// The invocation holds the arguments before the lambda, earlier lambdas included, and the number is how many
/// parameters the user wrote. The caller raises the error if the result has another length.
pub type LambdaTyper = fn(&mut Invocation, usize) -> Result<Vec<Field>>;

/// One use of an attribute.
pub struct Entry {
    pub names: &'static [&'static str],
    pub doc: &'static str,
    pub label: Option<&'static str>,
    pub internal: bool,
    /// The file and line, which order overloads.
    pub place: (&'static str, u32),
    pub item: Item,
}

pub enum Item {
    Overloads(Overloads),
    Resolver(Resolver),
    Kernel(fn(&Expr) -> Result<Kernel>),
}

pub struct Resolver {
    pub category: Category,
    pub parameters: Option<&'static str>,
    pub lambda: Option<LambdaTyper>,
    pub resolve: fn(&mut Invocation) -> Result<Expr>,
}

inventory::collect!(Entry);

/// All that is registered under one name.
#[derive(Default)]
pub struct Definition {
    pub name: &'static str,
    pub category: Category,
    /// Markdown; examples are in `sql` code blocks.
    pub doc: &'static str,
    public: bool,
    pub(crate) resolver: Option<(&'static Entry, &'static Resolver)>,
    pub(crate) overloads: Vec<Overload>,
    kernel: Option<fn(&Expr) -> Result<Kernel>>,
}

impl Definition {
    pub fn is_higher_order(&self) -> bool {
        self.resolver.is_some_and(|(_, resolver)| resolver.lambda.is_some())
    }

    /// The ways to call it, where they are declared.
    pub fn signatures(&self) -> Vec<String> {
        match self.resolver {
            Some((_, resolver)) => resolver.parameters.iter().map(|list| format!("{}({list})", self.name)).collect(),
            None => self.overloads.iter().map(|overload| format!("{}{}", self.name, overload.text)).collect(),
        }
    }

    fn add(&mut self, entry: &'static Entry) {
        match &entry.item {
            Item::Kernel(kernel) => return self.kernel = Some(*kernel),
            Item::Overloads(overloads) => self.overloads.extend(overloads.named(self.name, entry)),
            Item::Resolver(resolver) => (self.resolver, self.category) = (Some((entry, resolver)), resolver.category),
        }
        self.public |= !entry.internal;
        if self.doc.is_empty() || (matches!(entry.item, Item::Resolver(_)) && !entry.doc.is_empty()) {
            self.doc = entry.doc;
        }
    }
}

static DEFINITIONS: LazyLock<HashMap<&str, Definition>> = LazyLock::new(|| {
    let mut definitions = HashMap::new();
    for entry in inventory::iter::<Entry>.into_iter().sorted_by_key(|entry| entry.place) {
        for &name in entry.names {
            definitions.entry(name).or_insert_with(|| Definition { name, ..Default::default() }).add(entry);
        }
    }
    definitions
});

/// The function that users call by this name, in any case.
pub fn lookup(name: &str) -> Option<&'static Definition> {
    lookup_internal(name).filter(|definition| definition.public)
}

pub(crate) fn lookup_internal(name: &str) -> Option<&'static Definition> {
    DEFINITIONS.get(names::fold(name).as_ref())
}

/// The functions that users can call, by name.
pub fn definitions() -> impl Iterator<Item = &'static Definition> {
    DEFINITIONS.values().filter(|definition| definition.public).sorted_by_key(|definition| definition.name)
}

pub(crate) fn kernel_for(name: &str, call: &Expr) -> Result<Kernel> {
    let found = overload_for(name, call).map(|overload| overload.definition.kernel);
    let found = found.or_else(|| DEFINITIONS.get(name)?.kernel);
    let types = || call.args().iter().map(Expr::data_type).join(", ");
    let prepare = found.ok_or_else(|| errors::internal(format_args!("No kernel computes {name}({})", types())))?;
    Ok(strays::adapt(name, prepare(call)?))
}

/// Whether a call or a cast gives NULL whenever one of its arguments is NULL. False when that is not known.
pub fn is_strict(expr: &Expr) -> bool {
    const STRICT_KERNELS: [&str; 4] = ["substring", "split", "regexp_extract_all", "slice"];
    match expr.kind() {
        Kind::Call(call) if STRICT_KERNELS.contains(&&*call.name) => true,
        Kind::Call(call) => overload_for(&call.name, expr).map_or_else(
            || operators::can_fail(&call.name, expr, call.semantics.mode).is_some(),
            |overload| overload.definition.strict,
        ),
        kind => matches!(kind, Kind::Cast(_)),
    }
}

/// Whether a call or a cast may itself raise an error, apart from its arguments. True when that is not known.
pub fn can_fail(expr: &Expr) -> bool {
    match expr.kind() {
        Kind::Call(call) => overload_for(&call.name, expr).map_or_else(
            || operators::can_fail(&call.name, expr, call.semantics.mode).unwrap_or(true),
            |overload| overload.definition.fallible,
        ),
        Kind::Cast(semantics) => crate::cast::can_fail(expr.args()[0].data_type(), expr.data_type(), semantics.mode),
        _ => false,
    }
}

fn overload_for(name: &str, call: &Expr) -> Option<&'static Overload> {
    DEFINITIONS.get(name)?.overloads.iter().find(|overload| overload.runs(call))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_has_two_resolvers_or_two_kernels() {
        let entries = inventory::iter::<Entry>.into_iter().filter(|entry| !matches!(entry.item, Item::Overloads(_)));
        let keys = entries.flat_map(|e| e.names.iter().map(|name| (name, matches!(e.item, Item::Kernel(_)))));
        assert_eq!(keys.duplicates().collect_vec(), []);
    }
}
