//! Expressions.

use favilla_common::Result;
use favilla_common::errors::unsupported;
use favilla_common::stack::grow;
use favilla_plan::unresolved::{Expr, ExprKind, FunctionCall, Name, WindowSpec};
use favilla_plan::{EvalMode, Frame, FrameBound, FrameUnit, SortKey, SortOrder};
use favilla_proto::expression::cast::{CastToType, EvalMode as CastMode};
use favilla_proto::expression::sort_order::{NullOrdering, SortDirection};
use favilla_proto::expression::window::window_frame::frame_boundary::Boundary;
use favilla_proto::expression::window::window_frame::{FrameBoundary, FrameType};
use favilla_proto::expression::{self as p, ExprType};
use favilla_proto::subquery_expression::SubqueryType;
use favilla_proto::{Expression, SubqueryExpression};
use favilla_sql::{parse_column_name, parse_data_type, parse_expression_with, parse_name};
use itertools::Itertools;

use super::{Decoder, origin, required, variant_name};
use crate::types;

impl Decoder<'_> {
    pub(super) fn expression(&self, expression: Expression) -> Result<Expr> {
        let origin = origin(expression.common.and_then(|common| common.origin));
        let kind = match required(expression.expr_type, "an expression")? {
            ExprType::Literal(literal) => return self.literal(literal),
            ExprType::ExpressionString(text) => {
                return parse_expression_with(
                    &text.expression,
                    self.config(),
                    &self.context.parameters(Default::default()),
                );
            }
            other => grow(|| self.expression_kind(other)).map_err(|error| error.at(&origin))?,
        };
        Ok(Expr::new(kind, origin))
    }

    pub(super) fn expressions(&self, expressions: Vec<Expression>) -> Result<Vec<Expr>> {
        expressions.into_iter().map(|expression| self.expression(expression)).collect()
    }

    pub(super) fn operand_of(&self, operand: Option<impl Into<Box<Expression>>>) -> Result<Expr> {
        self.expression(*required(operand, "an expression")?.into())
    }

    pub(super) fn sort_keys(&self, keys: Vec<p::SortOrder>) -> Result<Vec<SortKey<Expr>>> {
        keys.into_iter().map(|key| self.sort_key(key)).collect()
    }

    pub(super) fn alias(&self, alias: p::Alias) -> Result<ExprKind> {
        required(alias.name.first(), "an alias's name")?;
        Ok(ExprKind::Alias { expr: self.operand_of(alias.expr)?, names: alias.name, metadata: alias.metadata })
    }

    fn expression_kind(&self, expression: ExprType) -> Result<ExprKind> {
        Ok(match expression {
            ExprType::UnresolvedAttribute(column) if column.is_metadata_column() => ExprKind::Metadata {
                name: column.unparsed_identifier,
                plan_id: required(column.plan_id, "a DataFrame's id")?,
            },
            ExprType::UnresolvedAttribute(column) => {
                ExprKind::Column { name: parse_column_name(&column.unparsed_identifier)?, plan_id: column.plan_id }
            }
            ExprType::UnresolvedNamedLambdaVariable(variable) => {
                required(variable.name_parts.first(), "a variable's name")?;
                ExprKind::Column { name: variable.name_parts, plan_id: None }
            }
            ExprType::UnresolvedStar(star) => {
                let qualifier =
                    star.unparsed_target.as_deref().and_then(|target| target.strip_suffix(".*")).map(parse_column_name);
                ExprKind::Star {
                    qualifier: qualifier.transpose()?.unwrap_or_default(),
                    plan_id: star.plan_id,
                    except: vec![],
                }
            }
            ExprType::UnresolvedRegex(regex) => {
                match regex.col_name.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')) {
                    Some(pattern) => ExprKind::Regex { pattern: pattern.into(), plan_id: regex.plan_id },
                    None => ExprKind::Column { name: parse_column_name(&regex.col_name)?, plan_id: regex.plan_id },
                }
            }
            ExprType::UnresolvedFunction(call) if call.is_user_defined_function => {
                self.call(parse_name(&call.function_name, self.config())?, call.arguments, call.is_distinct)?
            }
            ExprType::UnresolvedFunction(call) => {
                self.call(vec![call.function_name], call.arguments, call.is_distinct)?
            }
            ExprType::CallFunction(call) => {
                self.call(parse_name(&call.function_name, self.config())?, call.arguments, false)?
            }
            ExprType::NamedArgumentExpression(named) => {
                ExprKind::NamedArgument { name: named.key, value: self.operand_of(named.value)? }
            }
            ExprType::Alias(alias) => self.alias(*alias)?,
            ExprType::Cast(cast) => self.cast(*cast)?,
            ExprType::SortOrder(key) => self.sort_key(*key).map(|key| ExprKind::Sorted(key.expr, key.order))?,
            ExprType::LambdaFunction(lambda) => ExprKind::Lambda {
                parameters: lambda.arguments.into_iter().map(|variable| variable.name_parts.join(".")).collect(),
                body: self.operand_of(lambda.function)?,
            },
            ExprType::UnresolvedExtractValue(extract) => {
                ExprKind::Extract { base: self.operand_of(extract.child)?, index: self.operand_of(extract.extraction)? }
            }
            ExprType::UpdateFields(update) => ExprKind::UpdateField {
                base: self.operand_of(update.struct_expression)?,
                path: if update.field_name.is_empty() {
                    vec![String::new()]
                } else {
                    parse_column_name(&update.field_name)?
                },
                value: update.value_expression.map(|value| self.expression(*value)).transpose()?,
            },
            ExprType::Window(window) => self.window(*window)?,
            ExprType::SubqueryExpression(subquery) => self.subquery(subquery)?,
            ExprType::CommonInlineUserDefinedFunction(udf) => self.python_call(udf)?,
            other => return Err(unsupported(format_args!("the expression {}", variant_name(&other)))),
        })
    }

    fn call(&self, name: Name, arguments: Vec<Expression>, distinct: bool) -> Result<ExprKind> {
        Ok(ExprKind::Call(FunctionCall { name, args: self.expressions(arguments)?, distinct, ..Default::default() }))
    }

    fn cast(&self, cast: p::Cast) -> Result<ExprKind> {
        let mode = match cast.eval_mode() {
            CastMode::Unspecified => None,
            CastMode::Legacy => Some(EvalMode::Legacy),
            CastMode::Ansi => Some(EvalMode::Ansi),
            CastMode::Try => Some(EvalMode::Try),
        };
        let to = match required(cast.cast_to_type, "a cast's type")? {
            CastToType::Type(data_type) => types::decode(data_type, self.config())?,
            CastToType::TypeStr(text) => parse_data_type(&text, self.config())?,
        };
        Ok(ExprKind::Cast { expr: self.operand_of(cast.expr)?, to, mode })
    }

    fn sort_key(&self, key: p::SortOrder) -> Result<SortKey<Expr>> {
        let descending = key.direction() == SortDirection::Descending;
        let nulls_first = match key.null_ordering() {
            NullOrdering::SortNullsUnspecified => !descending,
            ordering => ordering == NullOrdering::SortNullsFirst,
        };
        Ok(SortKey { expr: self.operand_of(key.child)?, order: SortOrder { descending, nulls_first } })
    }

    fn window(&self, window: p::Window) -> Result<ExprKind> {
        let frame = window.frame_spec.map(|frame| -> Result<_> {
            Ok(Frame {
                unit: if frame.frame_type() == FrameType::Range { FrameUnit::Range } else { FrameUnit::Rows },
                start: self.frame_bound(frame.lower, FrameBound::UnboundedPreceding)?,
                end: self.frame_bound(frame.upper, FrameBound::UnboundedFollowing)?,
            })
        });
        let spec = WindowSpec {
            partition_by: self.expressions(window.partition_spec)?,
            order_by: self.sort_keys(window.order_spec)?,
            frame: frame.transpose()?,
        };
        Ok(ExprKind::Window { function: self.operand_of(window.window_function)?, spec })
    }

    /// The client gives a signed offset, and a negative one that follows precedes.
    fn frame_bound(&self, bound: Option<Box<FrameBoundary>>, unbounded: FrameBound<Expr>) -> Result<FrameBound<Expr>> {
        Ok(match required(bound.and_then(|bound| bound.boundary), "a frame's bound")? {
            Boundary::CurrentRow(_) => FrameBound::CurrentRow,
            Boundary::Unbounded(_) => unbounded,
            Boundary::Value(offset) => FrameBound::Following(self.expression(*offset)?),
        })
    }

    fn subquery(&self, subquery: SubqueryExpression) -> Result<ExprKind> {
        let query = required(self.references.get(&subquery.plan_id), "the plan of a subquery")?.clone();
        Ok(match subquery.subquery_type() {
            SubqueryType::Scalar => ExprKind::ScalarSubquery(query),
            SubqueryType::Exists => ExprKind::Exists(query),
            SubqueryType::In => {
                let values =
                    subquery.in_subquery_values.into_iter().map(|value| self.expression(value)).try_collect()?;
                ExprKind::InSubquery { values, query }
            }
            SubqueryType::TableArg => self.table_argument(query, subquery.table_arg_options.unwrap_or_default())?,
            SubqueryType::Unknown => return Err(unsupported("a subquery of an unknown kind")),
        })
    }
}
