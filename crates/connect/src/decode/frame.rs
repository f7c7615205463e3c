//! The DataFrame methods that become a [`FrameMethod`].

use favilla_common::errors::unsupported;
use favilla_common::{Error, Result};
use favilla_plan::unresolved::frame::{AsOf, Direction, FrameMethod, NearestBy};
use favilla_plan::unresolved::{Grouping, PlanId, Relation, RelationKind};
use favilla_proto as proto;
use favilla_proto::expression::ExprType;
use favilla_proto::relation::RelType;

use super::relation::{feature_name, local, partition_count};
use super::{Decoder, decode_message, required};
use crate::errors::{self, invalid_request};
use crate::observed::Observed;
use crate::stored::pinned;

const DEFAULT_SUPPORT: f64 = 0.01;
/// Our extension for `df.rdd.getNumPartitions()`. Its value is a `Relation`.
const PARTITION_COUNT: &str = "favilla/partition-count";

pub(super) fn applied(input: Relation, method: FrameMethod) -> RelationKind {
    RelationKind::Method { input, method: method.into() }
}

/// The method, if this is how `zipWithIndex` or the pandas API numbers rows: `*` and a call, in either order.
pub(super) fn indexing(project: &proto::Project) -> Option<FrameMethod> {
    let [a, b] = &project.expressions[..] else { return None };
    let (star, alias, first) = match (a.expr_type.as_ref()?, b.expr_type.as_ref()?) {
        (ExprType::UnresolvedStar(star), ExprType::Alias(alias)) => (star, alias, false),
        (ExprType::Alias(alias), ExprType::UnresolvedStar(star)) => (star, alias, true),
        _ => return None,
    };
    let ExprType::UnresolvedFunction(call) = alias.expr.as_ref()?.expr_type.as_ref()? else { return None };
    let numbers_rows = star.unparsed_target.is_none() && call.function_name == "distributed_sequence_id";
    Some(FrameMethod::WithIndex { name: alias.name.first().filter(|_| numbers_rows)?.clone(), first })
}

/// The id, if this is `repartitionById`.
pub(super) fn partition_id(repartition: &proto::RepartitionByExpression) -> Option<&proto::Expression> {
    match repartition.partition_exprs.first()?.expr_type.as_ref()? {
        ExprType::DirectShufflePartitionId(id) => id.child.as_deref(),
        // For the RDDs of a 4.0 client, whose protocol lacks the expression.
        ExprType::UnresolvedFunction(call) if call.function_name == "direct_shuffle_partition_id" => {
            call.arguments.first()
        }
        _ => None,
    }
}

impl Decoder<'_> {
    pub(super) fn frame_method(&mut self, relation: RelType) -> Result<RelationKind> {
        use FrameMethod as M;
        let (input, method) = match relation {
            RelType::Transpose(transpose) => {
                (transpose.input, M::Transpose(self.expressions(transpose.index_columns)?))
            }
            RelType::Crosstab(table) => (table.input, M::Crosstab([table.col1, table.col2])),
            RelType::Cov(cov) => (cov.input, M::Covariance([cov.col1, cov.col2])),
            RelType::Corr(corr) => (corr.input, M::Correlation([corr.col1, corr.col2])),
            RelType::ApproxQuantile(request) => {
                let proto::StatApproxQuantile { input, cols: columns, probabilities, relative_error } = *request;
                (input, M::Quantiles { columns, probabilities, relative_error })
            }
            RelType::FreqItems(items) => (
                items.input,
                M::FrequentItems { columns: items.cols, support: items.support.unwrap_or(DEFAULT_SUPPORT) },
            ),
            RelType::SampleBy(sample) => {
                let stratum = |part: proto::stat_sample_by::Fraction| {
                    Ok((self.literal(required(part.stratum, "a stratum")?)?, part.fraction))
                };
                let strata = sample.fractions.into_iter().map(stratum).collect::<Result<_>>()?;
                (sample.input, M::SampleBy { column: self.operand_of(sample.col)?, strata, seed: sample.seed })
            }
            RelType::Extension(any) if any.type_url == PARTITION_COUNT => {
                let query = self.analyze(decode_message(any.value.into())?)?;
                return Ok(local(self.context.partition_count(&query)?));
            }
            RelType::Zip(zip) => (zip.left, M::Zip(self.input(zip.right)?)),
            RelType::NearestByJoin(mut join) => (join.left.take(), M::NearestBy(self.nearest_by(*join)?)),
            RelType::AsOfJoin(mut join) => (join.left.take(), M::AsOf(self.as_of(*join)?)),
            other => return Err(unsupported(feature_name(&other))),
        };
        Ok(applied(self.input(input)?, method))
    }

    pub(super) fn repartition_by_id(&mut self, repartition: proto::RepartitionByExpression) -> Result<RelationKind> {
        let id = self.operand_of(partition_id(&repartition).cloned())?;
        let partitions = partition_count(repartition.num_partitions())?;
        Ok(applied(self.input(repartition.input)?, FrameMethod::RepartitionById { partitions, id }))
    }

    pub(super) fn observe(&mut self, observe: proto::CollectMetrics, plan_id: Option<PlanId>) -> Result<RelationKind> {
        // The metrics and the action must see one analysis, with the same files and seeds.
        let (input, items) = (pinned(self.input(observe.input)?), self.expressions(observe.metrics)?);
        let checked = applied(input.clone(), FrameMethod::Observe(items.clone()));
        let metrics =
            RelationKind::Aggregate { input: checked.clone().into(), grouping: Grouping::Elements(vec![]), items };
        self.observations.add(Observed { name: observe.name, plan_id, metrics: metrics.into() }, self.context)?;
        Ok(checked)
    }

    fn nearest_by(&mut self, join: proto::NearestByJoin) -> Result<NearestBy> {
        Ok(NearestBy {
            largest_first: match &*join.direction.to_lowercase() {
                "similarity" => true,
                "distance" => false,
                other => return Err(invalid_request(format_args!("{other} is no direction of a nearest-by join"))),
            },
            outer: is_outer(&join.join_type).ok_or_else(|| join_type(&join.join_type))?,
            count: join.num_results.into(),
            ranking: self.operand_of(join.ranking_expression)?,
            right: self.input(join.right)?,
        })
    }

    fn as_of(&mut self, join: proto::AsOfJoin) -> Result<AsOf> {
        Ok(AsOf {
            direction: match &*join.direction.to_lowercase() {
                "backward" => Direction::Backward,
                "forward" => Direction::Forward,
                "nearest" => Direction::Nearest,
                _ => return Err(errors::as_of_direction(&join.direction, "'forward', 'backward', 'nearest'")),
            },
            outer: is_outer(&join.join_type).ok_or_else(|| join_type(&join.join_type))?,
            left_key: self.operand_of(join.left_as_of)?,
            right_key: self.operand_of(join.right_as_of)?,
            condition: join.join_expr.map(|condition| self.expression(condition)).transpose()?,
            tolerance: join.tolerance.map(|tolerance| self.expression(tolerance)).transpose()?,
            using: join.using_columns,
            exact_matches: join.allow_exact_matches,
            right: self.input(join.right)?,
        })
    }
}

/// `None` for a join that is neither an inner nor a left one.
fn is_outer(join_type: &str) -> Option<bool> {
    match &*join_type.to_lowercase().replace('_', "") {
        "inner" => Some(false),
        "left" | "leftouter" => Some(true),
        _ => None,
    }
}

fn join_type(name: &str) -> Error {
    invalid_request(format_args!("this join is an inner or a left one, not {name}"))
}
