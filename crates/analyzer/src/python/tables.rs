//! Python table functions, with their `analyze` methods and their `TABLE` arguments.

use std::sync::Arc;

use favilla_common::errors::internal;
use favilla_common::{DataType, ErrorClass, Field, Result, type_json};
use favilla_functions::is_foldable;
use favilla_plan::unresolved::{self, ExprKind, TableArgument};
use favilla_plan::{Convention, Expr, Plan, PythonCall, PythonFunction, Role, SortKey, SortOrder};
use itertools::Itertools;
use serde::Deserialize;

use super::maps::numbered;
use super::{Arguments, errors, split_keyword};
use crate::analyzer::Analyzer;
use crate::correlation::outer_column;
use crate::expr::Bound;
use crate::resolved::Resolved;

/// What an `analyze` method returned. Expressions are SQL text.
#[derive(Deserialize)]
struct Analysis {
    schema: String,
    /// The whole result, for the function's constructor.
    pickle: Arc<str>,
    single_partition: bool,
    partition_by: Vec<String>,
    /// Each key, whether it descends, and whether NULLs come first.
    order_by: Vec<(String, bool, bool)>,
    /// Each expression and its alias, which may be empty.
    select: Vec<(String, String)>,
}

/// A `TABLE` argument, and its position among the arguments.
struct Table {
    position: usize,
    rows: Resolved,
    written: TableArgument,
}

impl Analyzer<'_> {
    pub fn python_table(&mut self, function: &Arc<PythonFunction>, written: &[unresolved::Expr]) -> Result<Resolved> {
        let (mut args, mut table) = self.table_arguments(function, written)?;
        let (returns, analysis) = match &function.returns {
            Some(returns) => (returns.clone(), None),
            None => {
                let analysis = self.ask_analyze(function, &args, table.as_ref().map(|table| table.position))?;
                if let Some(table) = &mut table {
                    self.follow_analysis(function, &analysis, table, &mut args)?;
                }
                (type_json::from_json(&analysis.schema)?.without_char_lengths(), Some(analysis.pickle))
            }
        };
        let mut exprs = args.exprs();
        let is_lateral = exprs.iter().flat_map(Expr::descendants).any(|expr| outer_column(expr).is_some());
        let input = match &table {
            _ if is_lateral && function.convention == Convention::Arrow => return Err(errors::lateral_arrow_function()),
            None if is_lateral => {
                let label = args.label(function);
                let call = PythonCall::new(function, Role::Lateral { analysis }, args.keywords);
                let rows = Bound::new(call.over(exprs, DataType::array(returns, false)), "");
                return self.select_with(&Resolved::one_row(), |this| {
                    Ok((
                        this.inline(&label, &rows, false)?.into_iter().map(|column| this.output(column)).collect(),
                        None,
                    ))
                });
            }
            None => Plan::one_row(),
            Some(Table { rows, written, .. }) if written.partition_by.is_empty() && !written.single_partition => {
                rows.plan.clone()
            }
            Some(Table { rows, written, .. }) => {
                let keys = self.group_keys(rows, &written.partition_by)?;
                let order = self.scalars("Sort", rows, |this| this.sort_keys(&written.order_by))?;
                let (plan, leading) =
                    numbered(rows.plan.clone(), keys, order.into_iter().map(|(key, _)| key).collect());
                exprs.insert(0, leading[0].clone());
                plan
            }
        };
        self.forbid_outer_in(&exprs)?;
        let role = Role::Table { analysis, table: table.map(|table| table.position) };
        self.replace_rows(input, PythonCall::new(function, role, args.keywords), exprs, returns)
    }

    /// A table stands in the arguments as a struct of its columns.
    fn table_arguments(
        &mut self,
        function: &PythonFunction,
        written: &[unresolved::Expr],
    ) -> Result<(Arguments, Option<Table>)> {
        let (mut args, mut tables) = (Arguments::default(), vec![]);
        for (position, (keyword, value)) in written.iter().map(split_keyword).enumerate() {
            let value = match &*value.kind {
                ExprKind::Table(table) => {
                    let rows = self.relation(&table.query)?;
                    let row = self.structure(rows.attributes().iter().map(Bound::from).collect());
                    tables.push(Table { position, rows, written: table.clone() });
                    row
                }
                _ => self.scalars("Generate", &Resolved::one_row(), |this| this.expr(value))?,
            };
            args.push(&function.name, keyword, value)?;
        }
        if tables.len() > 1 { Err(errors::too_many_tables(tables.len())) } else { Ok((args, tables.pop())) }
    }

    fn ask_analyze(&self, function: &Arc<PythonFunction>, args: &Arguments, table: Option<usize>) -> Result<Analysis> {
        let mut exprs = args.exprs();
        let constant = exprs.iter().enumerate().map(|(at, expr)| is_foldable(expr) && table != Some(at)).collect_vec();
        for (expr, _) in exprs.iter_mut().zip(&constant).filter(|(_, constant)| !**constant) {
            *expr = Expr::null(expr.data_type().clone());
        }
        let question = serde_json::json!({"ask": "analyze", "constant": constant, "table": table});
        let call = PythonCall::new(function, Role::Inquiry(question.to_string().into()), args.keywords.clone());
        let answer = DataType::structure([Field::new("answer", DataType::String, true)]);
        let answers = self.run(&self.replace_rows(Plan::one_row(), call, exprs, answer)?.plan).map_err(|error| {
            if error.class == ErrorClass::Python { errors::analyze_failed(&error.message) } else { error }
        })?;
        serde_json::from_str(answers.first().and_then(|answer| answer.as_str()).unwrap_or_default()).map_err(internal)
    }

    /// Partitions, orders and narrows the table as the function asks.
    fn follow_analysis(
        &mut self,
        function: &PythonFunction,
        analysis: &Analysis,
        Table { position, rows, written }: &mut Table,
        args: &mut Arguments,
    ) -> Result<()> {
        let name = &function.name;
        let partitions = analysis.single_partition || !analysis.partition_by.is_empty();
        if analysis.single_partition && !analysis.partition_by.is_empty() {
            return Err(errors::invalid_analysis(name, "it has both withSinglePartition and partitionBy"));
        } else if !partitions && !analysis.order_by.is_empty() {
            return Err(errors::invalid_analysis(name, "orderBy needs withSinglePartition or partitionBy"));
        } else if partitions && (written.single_partition || !written.partition_by.is_empty()) {
            return Err(errors::arranged_twice(
                name,
                "a partitioning of its own",
                "PARTITION BY or WITH SINGLE PARTITION",
            ));
        }
        let parse = |text: &String| favilla_sql::parse_expression(text, self.config);
        if partitions {
            let key = |(text, descending, nulls_first): &(String, bool, bool)| -> Result<_> {
                let order = SortOrder { descending: *descending, nulls_first: *nulls_first };
                Ok(SortKey { expr: parse(text)?, order })
            };
            written.single_partition = analysis.single_partition;
            written.partition_by = analysis.partition_by.iter().map(parse).try_collect()?;
            written.order_by = analysis.order_by.iter().map(key).try_collect()?;
        }
        if !analysis.select.is_empty() {
            let item = |(text, alias): &(String, String)| match parse(text)? {
                expr if !alias.is_empty() => Ok(expr.alias(alias)),
                expr if matches!(*expr.kind, ExprKind::Column { .. }) => Ok(expr),
                _ => Err(errors::unnamed_selection(text)),
            };
            let items: Vec<_> = analysis.select.iter().map(item).try_collect()?;
            let members = self.scalars("Project", rows, |this| this.exprs(&items))?;
            args.values[*position] = self.structure(members);
        }
        Ok(())
    }
}
