//! The rule for each kind of relation.

mod as_of;
mod collations;
mod columns;
mod cte;
mod dropped;
mod frame;
mod hint;
mod join;
mod json_table;
mod keywords;
mod leaf;
mod na;
mod order;
mod pipe;
mod pivot;
mod placement;
mod set;
mod summary;
mod table;
mod to_schema;
mod unnest;
mod unpivot;

pub use cte::NamedQuery;
use favilla_common::Result;
use favilla_plan::unresolved::{Relation, RelationKind};

use crate::analyzer::Analyzer;
use crate::expr::ClauseKind;
use crate::resolved::Resolved;

impl Analyzer<'_> {
    pub fn apply_rule(&mut self, relation: &Relation) -> Result<Resolved> {
        use RelationKind as R;
        match relation.kind() {
            R::Table { name, options } => self.table(name, options),
            R::Read(request) => self.read(request),
            R::Method { input, method } => self.over(input, |this, input| this.frame_method(input, method)),
            R::Pinned(input) => self.relation(input),
            R::Local { schema, data } => Ok(leaf::local(schema, data)),
            R::OneRow => Ok(Resolved::one_row()),
            R::Values(rows) => self.values(rows),
            R::Range { start, end, step, partitions } => leaf::range(*start, *end, *step, *partitions),
            R::TableFunction { name, args } => self.table_function(&Resolved::one_row(), name, args, false),
            R::Unnest { arrays, ordinality } => self.unnest(arrays, *ordinality),
            R::Python(relation) => self.python_relation(relation),
            R::JsonTable(table) => self.json_table(table),
            R::With { ctes, recursive, body } => self.with(ctes, *recursive, body),
            R::RecursionLevels { input, .. } => self.relation(input),
            R::Pipe { input, operator } => self.over(input, |this, input| this.pipe(input, operator)),
            R::LimitAll(input) => self.over(input, |_, input| Ok(Self::limit_all(input))),
            R::Alias { input, name, columns } => {
                self.over(input, |this, of| this.alias_table(of, name, columns, input))
            }
            R::Project { input, items } => self.over(input, |this, input| this.select(input, items, None)),
            R::Aggregate { input, grouping, items } => {
                self.over(input, |this, input| this.select(input, items, Some(grouping)))
            }
            R::Filter { input, condition } => {
                self.over(input, |this, input| this.filter(input, condition, ClauseKind::Where))
            }
            R::Having { input, condition } => {
                self.over(input, |this, input| this.filter(input, condition, ClauseKind::Having))
            }
            R::Qualify { input, condition } => {
                self.over(input, |this, input| this.filter(input, condition, ClauseKind::Qualify))
            }
            R::Pivot { input, groups, column, values, aggregates } => {
                self.over(input, |this, input| this.pivot(input, groups.as_deref(), column, values, aggregates))
            }
            R::Unpivot(unpivot) => self.over(&unpivot.input, |this, input| {
                this.forbid_outer_below(&input.plan, "Expand")?;
                this.unpivot(input, unpivot)
            }),
            R::Generate { input, generator, outer, alias, columns } => {
                self.over(input, |this, input| this.lateral_view(input, generator, *outer, alias.as_deref(), columns))
            }
            R::Join { left, right, kind, criteria, lateral } => self.join(left, right, kind, criteria, *lateral),
            R::AsOfJoin { left, join } => self.over(left, |this, left| this.as_of(left, join)),
            R::SetOperation { left, right, operator, all } => {
                let (left, right) = self.pair(left, right)?;
                self.set_operation(&left, &right, *operator, *all)
            }
            R::UnionByName { left, right, allow_missing } => {
                let (left, right) = self.pair(left, right)?;
                self.union_by_name(&left, &right, *allow_missing)
            }
            R::Distinct { input, on } => {
                self.over(input, |this, input| this.distinct(input, on.as_deref(), relation.plan_id().is_some()))
            }
            R::Sort { input, keys, global } => self.over(input, |this, input| this.sort(input, keys, *global)),
            R::Limit { input, count } => self.over(input, |this, input| this.limit(input, count)),
            R::Offset { input, count } => self.over(input, |this, input| this.offset(input, count)),
            R::Tail { input, count } => self.over(input, |this, input| this.tail(input, *count)),
            R::Sample { input, lower, upper, with_replacement, seed } => self.over(input, |this, input| {
                this.forbid_outer_below(&input.plan, "Sample")?;
                order::sample(input, *lower, *upper, *with_replacement, *seed)
            }),
            R::Repartition { input, partitions, method } => {
                self.over(input, |this, input| this.repartition(input, *partitions, method))
            }
            R::Hint { input, name, args } => self.hint(input, name, args),
            R::WithColumns { input, items } => self.over(input, |this, input| this.with_columns(input, items)),
            R::Rename { input, renames } => self.over(input, |this, input| Ok(this.rename(input, renames))),
            R::RenameAll { input, names } => self.over(input, |_, input| columns::rename_all(input, names)),
            R::Drop { input, names, columns } => {
                self.over(input, |this, input| this.drop_columns(input, names, columns))
            }
            R::ToSchema { input, schema } => self.over(input, |this, input| this.conform(input, schema)),
            R::FillNa { input, columns, values } => {
                self.over(input, |this, input| this.fill_na(input, columns, values))
            }
            R::DropNa { input, columns, min_non_nulls } => {
                self.over(input, |this, input| this.drop_na(input, columns, *min_non_nulls))
            }
            R::Replace { input, columns, replacements } => {
                self.over(input, |this, input| this.replace(input, columns, replacements))
            }
            R::Summary { input, columns, statistics } => {
                self.over(input, |this, input| this.summary(input, columns, statistics))
            }
        }
    }

    fn over(
        &mut self,
        input: &Relation,
        rule: impl FnOnce(&mut Self, &Resolved) -> Result<Resolved>,
    ) -> Result<Resolved> {
        let input = self.relation(input)?;
        rule(self, &input)
    }
}
