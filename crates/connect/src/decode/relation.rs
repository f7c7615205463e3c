//! Relations: the DataFrame methods that transform another DataFrame.

use favilla_common::errors::unsupported;
use favilla_common::stack::grow;
use favilla_common::{DataType, Result};
use favilla_engine::{ShowStyle, Table};
use favilla_plan::unresolved::{Expr, ExprKind, JoinCriteria, Relation, RelationKind, SetOperator, Unpivot};
use favilla_plan::{JoinKind, Partitioning, SortKey, SortOrder};
use favilla_proto as proto;
use favilla_proto::join::JoinType;
use favilla_proto::relation::RelType;
use favilla_proto::set_operation::SetOpType;
use itertools::Itertools;

use super::{Decoder, frame, origin, required, variant_name};
use crate::errors::{self, invalid_request};
use crate::stored::StoredPlan;
use crate::types;

pub(super) type Input = Option<Box<proto::Relation>>;

/// What `describe` reports.
const DESCRIBED: [&str; 5] = ["count", "mean", "stddev", "min", "max"];
/// What `summary` reports by default.
const SUMMARIZED: [&str; 8] = ["count", "mean", "stddev", "min", "25%", "50%", "75%", "max"];

impl Decoder<'_> {
    pub fn relation(&mut self, relation: proto::Relation) -> Result<Relation> {
        if let Some(cached) = self.client.stored.cached(&relation) {
            return self.stored_relation(cached);
        }
        let common = relation.common.unwrap_or_default();
        let kind = match required(relation.rel_type, "a relation")? {
            RelType::CachedRemoteRelation(reference) => {
                return self.stored_relation(self.client.stored.get(&reference.relation_id)?);
            }
            RelType::Catalog(call) => self.catalog_relation(call, common.plan_id)?,
            RelType::CollectMetrics(observe) => grow(|| self.observe(*observe, common.plan_id))?,
            other => grow(|| self.relation_kind(other))?,
        };
        Ok(Relation::new(kind, common.plan_id, origin(common.origin)))
    }

    fn stored_relation(&mut self, stored: StoredPlan) -> Result<Relation> {
        stored.observed.into_iter().try_for_each(|observed| self.observations.add(observed, self.context))?;
        Ok(stored.relation)
    }

    pub(super) fn input(&mut self, input: Input) -> Result<Relation> {
        self.relation(*required(input, "an input")?)
    }

    fn relation_kind(&mut self, relation: RelType) -> Result<RelationKind> {
        use RelationKind as R;
        let count = |count: i32| Expr::literal(i64::from(count), DataType::Int);
        Ok(match relation {
            RelType::Read(read) => self.read(read)?,
            RelType::LocalRelation(local) => self.local(local.data.as_slice(), local.schema.as_deref())?,
            RelType::CachedLocalRelation(cached) => self.uploaded(&cached.hash)?,
            RelType::ChunkedCachedLocalRelation(chunked) => self.uploaded_in_chunks(chunked)?,
            RelType::Range(range) => R::Range {
                start: range.start.unwrap_or(0),
                end: range.end,
                step: range.step,
                partitions: range.num_partitions.map(partition_count).transpose()?,
            },
            RelType::UnresolvedTableValuedFunction(call) => R::TableFunction {
                name: favilla_sql::parse_name(&call.function_name, self.config())?,
                args: self.expressions(call.arguments)?,
            },
            RelType::Sql(sql) => self.sql(sql, vec![])?,
            RelType::WithRelations(with) => self.with_relations(*with)?,
            RelType::Project(project) if let Some(method) = frame::indexing(&project) => {
                frame::applied(self.input(project.input)?, method)
            }
            RelType::Project(project) => R::Project {
                input: project.input.map_or(Ok(R::OneRow.into()), |input| self.relation(*input))?,
                items: self.expressions(project.expressions)?,
            },
            RelType::Filter(filter) => {
                R::Filter { input: self.input(filter.input)?, condition: self.operand_of(filter.condition)? }
            }
            RelType::Join(join) => self.join(*join, false)?,
            RelType::LateralJoin(join) => {
                let proto::LateralJoin { left, right, join_condition, join_type } = *join;
                self.join(proto::Join { left, right, join_condition, join_type, ..Default::default() }, true)?
            }
            RelType::SetOp(operation) => self.set_operation(*operation)?,
            RelType::Aggregate(aggregate) => self.aggregate(*aggregate)?,
            RelType::Sort(sort) => self.sort(*sort)?,
            RelType::Limit(limit) => R::Limit { input: self.input(limit.input)?, count: count(limit.limit) },
            RelType::Offset(offset) => R::Offset { input: self.input(offset.input)?, count: count(offset.offset) },
            RelType::Tail(tail) => match usize::try_from(tail.limit) {
                Ok(count) => R::Tail { input: self.input(tail.input)?, count },
                // It fails as a negative limit does.
                Err(_) => R::Limit { input: self.input(tail.input)?, count: count(tail.limit) },
            },
            RelType::Sample(sample) => R::Sample {
                lower: sample.lower_bound,
                upper: sample.upper_bound,
                with_replacement: sample.with_replacement(),
                seed: sample.seed,
                input: self.sample_input(sample.input, sample.deterministic_order)?,
            },
            RelType::Deduplicate(distinct) if distinct.within_watermark() => return Err(unsupported("streaming")),
            RelType::Deduplicate(distinct) if !distinct.all_columns_as_keys() && distinct.column_names.is_empty() => {
                return Err(errors::no_keys());
            }
            RelType::Deduplicate(distinct) => {
                let on = (!distinct.all_columns_as_keys()).then_some(distinct.column_names);
                R::Distinct { input: self.input(distinct.input)?, on }
            }
            RelType::SubqueryAlias(alias) => {
                let name = alias.qualifier.into_iter().chain([alias.alias]).collect();
                R::Alias { input: self.input(alias.input)?, name, columns: vec![] }
            }
            RelType::Repartition(repartition) => R::Repartition {
                method: if repartition.shuffle() { Partitioning::RoundRobin } else { Partitioning::Coalesce },
                partitions: Some(partition_count(repartition.num_partitions)?),
                input: self.input(repartition.input)?,
            },
            RelType::RepartitionByExpression(repartition) if frame::partition_id(&repartition).is_some() => {
                self.repartition_by_id(*repartition)?
            }
            RelType::RepartitionByExpression(repartition) => R::Repartition {
                input: self.input(repartition.input)?,
                partitions: repartition.num_partitions.map(partition_count).transpose()?,
                method: partitioning(self.expressions(repartition.partition_exprs)?)?,
            },
            RelType::Hint(hint) => {
                R::Hint { input: self.input(hint.input)?, name: hint.name, args: self.expressions(hint.parameters)? }
            }
            RelType::ToDf(rename) => R::RenameAll { input: self.input(rename.input)?, names: rename.column_names },
            RelType::WithColumnsRenamed(rename) => R::Rename {
                input: self.input(rename.input)?,
                renames: rename.renames.into_iter().map(|rename| (rename.col_name, rename.new_col_name)).collect(),
            },
            RelType::WithColumns(with) => R::WithColumns {
                input: self.input(with.input)?,
                items: with.aliases.into_iter().map(|alias| self.alias(alias).map(Expr::from)).try_collect()?,
            },
            RelType::Drop(drop) => R::Drop {
                input: self.input(drop.input)?,
                names: drop.column_names,
                columns: self.expressions(drop.columns)?,
            },
            RelType::ToSchema(to) => match types::decode(required(to.schema, "a schema")?, self.config())? {
                DataType::Struct(schema) => R::ToSchema { input: self.input(to.input)?, schema },
                other => return Err(invalid_request(format_args!("{other} is not a schema"))),
            },
            RelType::Unpivot(unpivot) => self.unpivot(*unpivot)?,
            RelType::FillNa(fill) => {
                R::FillNa { input: self.input(fill.input)?, columns: fill.cols, values: self.literals(fill.values)? }
            }
            RelType::DropNa(drop) => R::DropNa {
                input: self.input(drop.input)?,
                columns: drop.cols,
                min_non_nulls: drop.min_non_nulls.map(|count| count.max(0) as usize),
            },
            RelType::Replace(replace) => self.replace(*replace)?,
            RelType::Describe(describe) => R::Summary {
                input: self.input(describe.input)?,
                columns: describe.cols,
                statistics: DESCRIBED.map(String::from).into(),
            },
            RelType::Summary(summary) => R::Summary {
                input: self.input(summary.input)?,
                columns: vec![],
                statistics: if summary.statistics.is_empty() {
                    SUMMARIZED.map(String::from).into()
                } else {
                    summary.statistics
                },
            },
            RelType::ShowString(show) => {
                self.show(show.input, style(show.num_rows, show.truncate, show.vertical, false))?
            }
            RelType::HtmlString(show) => self.show(show.input, style(show.num_rows, show.truncate, false, true))?,
            RelType::MapPartitions(map) => self.map_partitions(*map)?,
            RelType::GroupMap(map) => self.map_groups(*map)?,
            RelType::CoGroupMap(map) => self.map_cogroups(*map)?,
            RelType::CommonInlineUserDefinedTableFunction(call) => self.python_table(call)?,
            RelType::Parse(parse) => self.parse(*parse)?,
            other => self.frame_method(other)?,
        })
    }

    fn sort(&mut self, sort: proto::Sort) -> Result<RelationKind> {
        let global = sort.is_global();
        let mut keys = self.sort_keys(sort.order)?;
        if self.config().get(favilla_sql::settings::ORDER_BY_ORDINAL) {
            keys.iter_mut().for_each(|key| key.expr = key.expr.clone().into_ordinal());
        }
        Ok(RelationKind::Sort { input: self.input(sort.input)?, keys, global })
    }

    fn join(&mut self, join: proto::Join, lateral: bool) -> Result<RelationKind> {
        let kind = match join.join_type() {
            JoinType::Unspecified | JoinType::Inner | JoinType::Cross => JoinKind::Inner,
            JoinType::FullOuter => JoinKind::Full,
            JoinType::LeftOuter => JoinKind::Left,
            JoinType::RightOuter => JoinKind::Right,
            JoinType::LeftAnti => JoinKind::Anti,
            JoinType::LeftSemi => JoinKind::Semi,
        };
        let criteria = match join.join_condition {
            Some(condition) => JoinCriteria::On(self.expression(condition)?),
            None if join.using_columns.is_empty() => JoinCriteria::None,
            None => JoinCriteria::Using(join.using_columns),
        };
        Ok(RelationKind::Join { left: self.input(join.left)?, right: self.input(join.right)?, kind, criteria, lateral })
    }

    fn set_operation(&mut self, operation: proto::SetOperation) -> Result<RelationKind> {
        let (all, by_name, allow_missing) =
            (operation.is_all(), operation.by_name(), operation.allow_missing_columns());
        let operator = match operation.set_op_type() {
            SetOpType::Union => SetOperator::Union,
            SetOpType::Intersect => SetOperator::Intersect,
            SetOpType::Except => SetOperator::Except,
            SetOpType::Unspecified => return Err(invalid_request("it lacks a set operator")),
        };
        let (left, right) = (self.input(operation.left_input)?, self.input(operation.right_input)?);
        Ok(match (by_name, all) {
            (false, _) => RelationKind::SetOperation { left, right, operator, all },
            (true, true) => RelationKind::UnionByName { left, right, allow_missing },
            (true, false) => RelationKind::Distinct {
                input: RelationKind::UnionByName { left, right, allow_missing }.into(),
                on: None,
            },
        })
    }

    /// The parts of a `randomSplit` must see the rows in one order, or they would overlap.
    fn sample_input(&mut self, input: Input, fixed_order: bool) -> Result<Relation> {
        let input = self.input(input)?;
        if !fixed_order {
            return Ok(input);
        }
        let schema = self.context.analyze(&input)?.schema();
        let positions = (1..).zip(schema.iter()).filter(|(_, field)| field.data_type.is_orderable());
        let keys = positions
            .map(|(at, _)| SortKey { expr: ExprKind::Ordinal(at).into(), order: SortOrder::ASCENDING })
            .collect_vec();
        Ok(if keys.is_empty() { input } else { RelationKind::Sort { input, keys, global: false }.into() })
    }

    fn unpivot(&mut self, unpivot: proto::Unpivot) -> Result<RelationKind> {
        let values = unpivot.values.map(|values| self.expressions(values.values)).transpose()?;
        Ok(RelationKind::Unpivot(Unpivot {
            input: self.input(unpivot.input)?,
            ids: Some(self.expressions(unpivot.ids)?),
            values: values.map(|values| values.into_iter().map(|value| (vec![value], None)).collect()),
            label_column: unpivot.variable_column_name,
            value_columns: vec![unpivot.value_column_name],
            include_nulls: true,
        }))
    }

    fn replace(&mut self, replace: proto::NaReplace) -> Result<RelationKind> {
        let literal = |literal| self.literal(required(literal, "a replacement's value")?);
        let pair = |pair: proto::na_replace::Replacement| Ok((literal(pair.old_value)?, literal(pair.new_value)?));
        let replacements = replace.replacements.into_iter().map(pair).collect::<Result<_>>()?;
        Ok(RelationKind::Replace { input: self.input(replace.input)?, columns: replace.cols, replacements })
    }

    fn show(&mut self, input: Input, style: ShowStyle) -> Result<RelationKind> {
        let query = self.context.analyze(&self.input(input)?)?;
        Ok(local(self.context.show(&query, style)?))
    }
}

pub(super) fn local(Table { schema, data }: Table) -> RelationKind {
    RelationKind::Local { schema, data }
}

fn style(rows: i32, truncate: i32, vertical: bool, html: bool) -> ShowStyle {
    ShowStyle { rows: rows.max(0) as usize, truncate: truncate.max(0) as usize, vertical, html }
}

pub(super) fn partition_count(count: i32) -> Result<usize> {
    usize::try_from(count).ok().filter(|count| *count > 0).ok_or_else(|| errors::no_partitions(count))
}

/// `repartitionByRange` sends sort keys, and `repartition` plain expressions.
fn partitioning(keys: Vec<Expr>) -> Result<Partitioning<Expr>> {
    let sort_key = |key: &Expr| match &*key.kind {
        ExprKind::Sorted(expr, order) => Some(SortKey { expr: expr.clone(), order: *order }),
        _ => None,
    };
    match keys.iter().filter_map(sort_key).collect_vec() {
        _ if keys.is_empty() => Ok(Partitioning::RoundRobin),
        sorted if sorted.is_empty() => Ok(Partitioning::Hash(keys)),
        sorted if sorted.len() == keys.len() => Ok(Partitioning::Range(sorted)),
        _ => Err(errors::mixed_partitioning()),
    }
}

/// What users call a relation that we lack.
pub(super) fn feature_name(relation: &RelType) -> String {
    let name = match relation {
        RelType::WithWatermark(_) | RelType::ApplyInPandasWithState(_) => "streaming",
        RelType::RelationChanges(_) => "reading a table's changes",
        RelType::MlRelation(_) => "MLlib",
        other => return format!("the DataFrame operation {}", variant_name(other)),
    };
    name.into()
}
